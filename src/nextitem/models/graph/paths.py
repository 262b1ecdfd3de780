"""Paths through the knowledge graph from a history to an item, weighed by a model's attention."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nextitem.base.hardware import repeatable
from nextitem.base.storage import Arrays
from nextitem.data.arrays import NO_ITEMS, offsets_of
from nextitem.data.queries import Queries
from nextitem.models.evidence import Evidence, Namer, latest_items, of_losses, removal_losses, strongest
from nextitem.models.graph.triples import Field, Triples
from nextitem.models.neural import Folded

_PREFIX, _HISTORY = "links.", 200


class Attended(NamedTuple):
    triples: Triples
    field: Field  # its first layer has every item among its heads
    weights: Tensor  # one for each edge of that layer


class Links(NamedTuple):
    """Each item's triples to items and entities, with their shares of the attention that those get."""

    offsets: np.ndarray
    relations: np.ndarray
    tails: np.ndarray  # the entities are numbered after the items
    shares: np.ndarray

    def of(self, item: int) -> dict[int, tuple[int, float]]:
        """For each tail, its strongest relation and that one's share."""
        places = np.arange(self.offsets[item], self.offsets[item + 1])
        ascending = places[np.argsort(self.shares[places])]
        return {int(self.tails[n]): (int(self.relations[n]), float(self.shares[n])) for n in ascending}


def _links(attended: Attended | None, items: int) -> Links:
    if attended is None:
        return Links(np.zeros(items + 1, np.int64), NO_ITEMS, NO_ITEMS, NO_ITEMS)
    triples, (nodes, (edges, *_)), weights = attended
    columns = edges.heads[edges.owners], edges.tails, edges.run_relations[edges.runs], weights
    heads, tails, relations, shares = (column.cpu().numpy() for column in columns)
    heads, tails, first = nodes[heads], nodes[tails], triples.ids - len(triples.entity_names)
    kept = (heads < items) & (tails != heads) & ((tails < items) | ((tails >= first) & (tails < triples.ids)))
    heads, tails, shares = heads[kept], np.where(tails < items, tails, tails - first + items)[kept], shares[kept]
    shares = (shares / np.bincount(heads, shares).clip(1e-30)[heads]).astype(np.float32)
    offsets = offsets_of(np.bincount(heads, minlength=items))
    return Links(offsets, relations[kept].astype(np.int32), tails.astype(np.int32), shares)


class GraphModel(Folded):
    """Keeps its first layer's attention when it is saved, since the layers themselves are not."""

    _links: Links

    @abstractmethod
    def attended(self) -> Attended | None:
        """Called while the model still has its training network."""

    @torch.no_grad()
    def state(self) -> Arrays:
        if self.training_network:
            with repeatable(self.device):
                attended = self.attended()
            self._links = _links(attended, self.sizes.items)
            if attended:
                triples = attended.triples
                self.names |= {"entities": list(triples.entity_names), "relations": list(triples.relation_names)}
        return super().state() | {_PREFIX + name: array for name, array in self._links._asdict().items()}

    def restore(self, state: Arrays) -> None:
        self._links = Links(*(state[_PREFIX + name] for name in Links._fields))
        super().restore({name: array for name, array in state.items() if not name.startswith(_PREFIX)})

    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        def node(number: int) -> str:
            return name(number) if number < self.sizes.items else self.names["entities"][number - self.sizes.items]

        def path(start: int, weight: float, *steps: tuple[int, int]) -> Evidence:
            label = name(start) + "".join(f" -[{self.names['relations'][by]}]- {node(to)}" for by, to in steps)
            return Evidence("Attention along this path", label, weight, (start,))

        # A path is no reason if its start lowers the score. Where a user's own vector hides that, likeness decides.
        losses = removal_losses(self.score, self.sizes.items, query, item)
        pulls = losses
        if not any(losses.values()):
            history = latest_items(query, _HISTORY)
            vectors = self.item_vectors(torch.tensor([*history, item])).detach().numpy()
            pulls = dict(zip(history, (vectors[:-1] - vectors[:-1].mean(0)) @ vectors[-1], strict=True))
        ends, paths = self._links.of(item), []
        for seen in (seen for seen, pull in pulls.items() if pull > 0 and seen != item):
            for middle, (relation, share) in self._links.of(seen).items():
                if middle == item:
                    paths.append(path(seen, share, (relation, item)))
                elif middle in ends:
                    paths.append(path(seen, share * ends[middle][1], (relation, middle), (ends[middle][0], item)))
        return strongest(paths) + of_losses(losses, name)
