"""VMKGAT: MKGAT with TransR, whose picture and text entities come from a ViLBERT that it fine-tunes.

Li Zeyu and Wang Zixin, a news recommendation method that combines ViLBERT with a multimodal knowledge graph attention
network (in Chinese). Section numbers are that paper's. This file has its embedding layer (3.3). The attentive
propagation (3.4) and the prediction (3.5) are in collaborative.py, and the graph's loss (3.6) in translation.py.
"""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from nextitem.base.settings import Need
from nextitem.features.two_streams import TUNED_LAYERS, Shape, States, stack, through
from nextitem.models.graph.collaborative import Collaborative, MultimodalConfig, MultimodalPropagation
from nextitem.models.graph.entities import Modalities, chosen_features
from nextitem.models.inputs import Inputs, Pairs
from nextitem.models.layers.basic import unit
from nextitem.models.layers.device import send


class Config(MultimodalConfig):
    translation: Literal["transe", "transr"] = "transr"
    kg_depth: int = Field(0, ge=0, le=4)
    tuned_items: PositiveInt = 32  # encoded afresh, with gradients, in each step
    tuning_pace: NonNegativeFloat = 0.02  # ViLBERT's learning rate as a share of the others'; 0 freezes it

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need(("tuned_items",), "a `tuning_pace` above 0", self.tuning_pace > 0),
            Need(("tuned_items", "tuning_pace"), "`text: true` or `image: true`", self.text or self.image),
        ]


class TunedStreams(Modalities):
    """ViLBERT's last layers, over the cached states below them, with a detached table of every item's CLS and IMG."""

    def __init__(self, pairs: Pairs, config: Config, fixed: list[np.ndarray]) -> None:
        shape = Shape(**pairs.shape)
        has = [np.append(pairs.below[f"has_{kind}"], False) for kind in ("text", "image")]
        wanted = config.text, config.image
        self._streams = [n for n in range(2) if wanted[n] and has[n][pairs.rows].any()]
        widths = shape.text_dim, shape.visual_dim
        super().__init__([np.outer(has[n][pairs.rows], np.ones(widths[n], np.float32)) for n in self._streams] + fixed)
        self.layers = stack(shape, TUNED_LAYERS).requires_grad_(config.tuning_pace > 0)
        self.layers.load_state_dict({name: torch.from_numpy(array) for name, array in pairs.weights.items()})
        self.rate_factor = config.tuning_pace
        self._sample = config.tuned_items
        words, regions, is_word = (torch.from_numpy(pairs.below[name]) for name in ("words", "regions", "is_word"))
        paired = has[0] & has[1]
        self._below = States(words, regions, is_word, torch.from_numpy(paired) if paired.any() else None)
        self._rows = torch.tensor(pairs.rows).long()
        self._items = torch.from_numpy(np.flatnonzero(pairs.rows >= 0))
        self._renew()

    def _encode(self, items: Tensor) -> list[Tensor]:
        device = next(self.parameters()).device
        states: Any = (part if part is None else send(part, device) for part in self._below.take(self._rows[items]))
        outputs = through(self.layers, States(*states), only_first=True)
        return [outputs[:2][stream][:, 0] for stream in self._streams]

    def _placed(self, items: Tensor, outputs: list[Tensor]) -> list[Tensor]:
        """Centred, since all of a transformer's outputs point much the same way."""
        tables = super().forward()
        for number, new in enumerate(outputs):
            mean = self.get_buffer(f"mean{number}")
            tables[number] = tables[number].index_copy(0, send(items, new.device), unit(new - mean))
        return tables

    @torch.no_grad()
    def _renew(self) -> None:
        outputs = [torch.cat(parts) for parts in zip(*map(self._encode, self._items.split(64)), strict=True)]
        for number, new in enumerate(outputs):
            self.register_buffer(f"mean{number}", new[self.present[number][self._items]].mean(0), persistent=False)
        for number, table in enumerate(self._placed(self._items, outputs)):
            setattr(self, f"features{number}", table)

    def refresh(self) -> None:
        if self.rate_factor:
            self._renew()

    def forward(self, tune: bool = False) -> list[Tensor]:
        if not (tune and self.rate_factor and self._streams):
            return super().forward()
        items = self._items[torch.randperm(len(self._items))[: self._sample]]
        return self._placed(items, self._encode(items))


class Layers(MultimodalPropagation):
    def __init__(self, config: Config, inputs: Inputs, people: int) -> None:
        assert inputs.pairs
        super().__init__(config, inputs, people, TunedStreams(inputs.pairs, config, chosen_features(inputs, config)))


class VMKGAT(Collaborative):
    config: Config
    name = "vmkgat"
    citation = "Li and Wang, News Recommendation with ViLBERT and a Multimodal Knowledge Graph Attention Network"
    requires = frozenset({"graph", "vilbert"})
    paper = Collaborative.paper | {"hide_targets": False}
    network_class = Layers
