"""PDNN: an LSTM over the latest items for the short term, and a BiLSTM over earlier liked ones for the long term.

Shen Dongdong, Wang Haitao, Jiang Ying and Chen Xing, next-item recommendation that fuses a knowledge graph with long-
and short-term preference (in Chinese). Section numbers are that paper's. Its item vectors (3.2) come from the embed
stage.
"""

from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nextitem.base.errors import unknown
from nextitem.base.settings import Names, Need, Rate
from nextitem.base.storage import Arrays
from nextitem.data.arrays import changes, offsets_of, owners_of, ranges, unit_rows
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import PaperConfig, Profile, Range
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Dropout, unit
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.neural import Length, NeuralConfig, NeuralModel

# Models saved by 0.1.0 learned to seek liked items among only this many times `long_length` events, and still do.
_OLD_LOOK_BACK = 4
_ROWS = 16  # rows come in multiples of this, since the LSTM's kernel is compiled and kept for each shape


class Config(NeuralConfig, PaperConfig):
    dim: PositiveInt = 96  # of the short term's state
    short_length: PositiveInt = 10
    long_length: NonNegativeInt = 30  # 0 leaves the short term alone
    long_dim: PositiveInt = 32  # for each direction
    long_layers: PositiveInt = 2
    min_rating: float = 4  # an event shows preference unless its rating is lower,
    liked_actions: Names | None = None  # or its action is not among these
    # In training, this many cases in a row share their long term, and unless `exact` one pass of the LSTM as well.
    max_length: Length = 20
    exact: bool = False
    frozen: bool = False  # keep the pretrained item vectors as they are
    dropout: Rate = 0.1
    scale: PositiveFloat | None = 15  # the logit is the cosine times this; null leaves the prediction's length alone

    def needs(self) -> list[Need]:
        long_term = ("long_dim", "long_layers", "min_rating", "liked_actions")
        return [Need(long_term, "a `long_length` above 0", self.long_length > 0)]


class BiLSTM(nn.Module):
    """Over rows that are padded on the right, since torch's fast kernels take no packed sequences on a CPU."""

    def __init__(self, input_dim: int, dim: int, layers: int) -> None:
        super().__init__()
        widths = [input_dim] + [2 * dim] * (layers - 1)
        self.ahead, self.back = (nn.ModuleList(nn.LSTM(width, dim) for width in widths) for _ in range(2))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """[steps, rows, input_dim] -> [rows, 2 * dim]: the mean over each row's steps, or 0 if it has none."""
        steps, rows = torch.arange(len(x), device=x.device)[:, None], torch.arange(x.shape[1], device=x.device)
        real = steps < lengths
        mirror = (torch.where(real, lengths - 1 - steps, steps) * len(rows) + rows).flatten()

        def mirrored(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror).view_as(values)

        for ahead, back in zip(self.ahead, self.back, strict=True):
            x = torch.cat([ahead(x)[0], mirrored(back(mirrored(x))[0])], 2)
        return (x * (real / lengths.clamp_min(1).to(x.dtype))[..., None]).sum(0)


class PDNN(NeuralModel):
    config: Config
    name = "pdnn"
    citation = "Shen et al., Next-Item Recommendation with a Knowledge Graph and Long- and Short-Term Preference"
    search_space = {"dim": [64, 96, 128], "short_length": [5, 10, 20], "dropout": Range(0, 0.4), "scale": Range(8, 20)}
    requires = frozenset({"vectors"})
    embedding = {"method": "kg-item2vec", "dim": 64}
    paper = {
        **{"max_length": 10, "exact": True, "frozen": True, "dropout": 0, "scale": None},
        "train": {"loss": "mse", "optimizer": "adagrad", "learning_rate": 0.05, "rate_decay": False},
    }
    stored = ("liked", "look_back")

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"epochs": profile.epochs(6), "learning_rate": 0.008} | profile.long_schedule(10)}

    @classmethod
    def data_needs(cls, view: View) -> list[Need]:
        return [Need(("min_rating",), "events with ratings", view.log.ratings is not None)]

    @property
    def reads(self) -> set[str]:
        signals = {"ratings"} if self.config.liked_actions is None else {"ratings", "actions"}
        return signals if self.config.long_length else set()

    def build(self) -> None:
        config, width = self.config, self.sizes.vector_dim
        # The scale is that of the content, which would be lost beside pretrained vectors of length 0.5.
        self.items = ItemTable(self.sizes.items, width, scale=0.35).requires_grad_(not config.frozen)
        self.dropout = Dropout(config.dropout)
        self.short = nn.LSTM(width, config.dim)
        self.long = BiLSTM(width, config.long_dim, config.long_layers) if config.long_length else None
        self.fuse = nn.Linear(config.dim + (2 * config.long_dim if config.long_length else 0), width)
        self.liked = np.ones(self.sizes.actions + 1, bool)  # the last is for unknown
        self.look_back = np.array([np.iinfo(np.int32).max])  # in events: the whole history

    def learn(self, inputs: Inputs) -> None:
        assert inputs.vectors is not None
        super().learn(inputs)
        known = np.flatnonzero(inputs.vectors.any(1))
        vectors = inputs.vectors[known]
        if not self.config.frozen:
            vectors = vectors - vectors.mean(0)
        self.items.weight.data[torch.from_numpy(known)] = torch.from_numpy(unit_rows(vectors)) * 0.5
        if self.config.liked_actions is not None:
            actions = inputs.view.rules.actions
            liked = [name.strip().lower() for name in self.config.liked_actions]
            for name in set(liked) - set(actions):
                raise unknown("action in model.liked_actions", name, actions)
            self.liked[:-1] = [name in liked for name in actions]

    def restore(self, state: Arrays) -> None:
        super().restore({"look_back": np.array([_OLD_LOOK_BACK * self.config.long_length])} | state)

    def item_vectors(self, items: Tensor) -> Tensor:
        return unit(self.items(items))

    def encode(self, batch: Batch) -> Tensor:
        config, queries = self.config, batch.queries
        own = np.maximum(queries.starts, queries.ends - config.short_length)
        shared = np.maximum(queries.starts, queries.ends - batch.case_lengths + 1 - config.short_length)
        divides = shared if self.training else own  # where the long term ends and the short term begins
        starts = own if config.exact else divides

        # The short term (3.3.1).
        firsts = changes(starts)
        rows = np.cumsum(firsts) - 1
        lengths = np.maximum.reduceat(queries.ends - starts, np.flatnonzero(firsts))
        steps = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        states = self.short(self._read(batch, starts[firsts] + steps))[0]
        ends = (queries.ends - starts - 1) * states.shape[1] + rows
        preference = states.flatten(0, 1).index_select(0, batch.tensor(ends))

        if self.long is not None:  # the long term (3.3.2)
            firsts = changes(divides)
            events, lengths = self._liked_before(queries, queries.starts[firsts], divides[firsts])
            long = self.long(self._read(batch, events), batch.tensor(np.pad(lengths, (0, -len(lengths) % _ROWS))))
            preference = torch.cat([preference, long.index_select(0, batch.tensor(np.cumsum(firsts) - 1))], 1)
        predicted = self.fuse(preference)
        return unit(predicted) * config.scale if config.scale else predicted

    def _read(self, batch: Batch, events: np.ndarray) -> Tensor:
        """[steps, rows] -> [steps, rows and their padding, width]"""
        items, places = np.unique(batch.queries.log.items[events], return_inverse=True)
        places = np.pad(places, ((0, 0), (0, -events.shape[1] % _ROWS)))
        vectors = self.item_vectors(batch.tensor(items)) * self.items.embedding_dim**0.25
        return self.dropout(vectors.index_select(0, batch.tensor(places.ravel()))).unflatten(0, places.shape)

    def _liked_before(self, queries: Queries, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latest liked events of each stretch, oldest first, as [steps, stretches]; and how many each has."""
        log, most = queries.log, self.config.long_length
        spans = np.minimum(ends - starts, self.look_back)
        events = ranges(ends - spans, spans)
        liked = np.ones(len(events), bool)
        if log.ratings is not None:
            liked &= ~(log.ratings[events] < self.config.min_rating)
        if log.actions is not None:
            liked &= self.liked[log.actions[events]]
        counts = np.bincount(owners_of(offsets_of(spans))[liked], minlength=len(spans))
        lengths = np.minimum(counts, most)
        found = np.tile(starts, (max(1, lengths.max()), 1))  # a stretch's first event pads it
        steps = ranges(np.zeros_like(lengths), lengths)
        found[steps, owners_of(offsets_of(lengths))] = events[liked][ranges(counts.cumsum() - lengths, lengths)]
        return found, lengths
