"""Each prefix as a directed graph of its items, and a gated step over it."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from nextitem.data.arrays import changes, offsets_of, ranges
from nextitem.models.layers.batch import Batch, Prefixes


class SessionGraphs:
    """The nodes of all cases' graphs. Edges weigh their counts, normalised by in- and by out-degree.

    One more event changes two nodes' edges, and every other node stays as it was in the shorter prefix. So there are
    about two distinct nodes for each token, however long the prefixes are, and each is computed once.
    """

    def __init__(self, batch: Batch, pairs: Prefixes, by_action: bool = False) -> None:
        """With `by_action`, a node is an item with an action."""
        log, tokens = batch.queries.log, len(batch.events)
        items = log.items[batch.events].astype(np.int64)
        if by_action and log.actions is not None:
            items = np.unique((items << 16) + log.actions[batch.events], return_inverse=True)[1]
        windows = np.repeat(np.arange(len(batch.lengths)), batch.lengths)
        _, first_visit, group = np.unique(windows << 32 | items, return_index=True, return_inverse=True)
        visits = np.argsort(group, kind="stable")  # each item's tokens within a window, oldest first
        visit_offsets, visit_keys = offsets_of(np.bincount(group)), group[visits] * tokens + visits

        # A node is its latest visit in the prefix, and whether the prefix goes on after that.
        ends = batch.case_tokens[pairs.cases]
        latest = np.searchsorted(visit_keys, group[pairs.tokens] * tokens + ends, "right") - 1
        nodes, of_pairs = np.unique(latest * 2 + (visits[latest] < ends), return_inverse=True)
        latest, goes_on = nodes // 2, nodes % 2
        first = visit_offsets[group[visits[latest]]]

        starts_window = batch.steps[visits[first]] == 0
        self.incoming = _Bags(batch, first_visit[group], visits, first + starts_window, latest + 1, step=-1)
        self.outgoing = _Bags(batch, first_visit[group], visits, first, latest + goes_on, step=1)
        self.tokens = batch.tensor(visits[first])  # [nodes]: a token with the node's item
        self.of_pairs = batch.tensor(of_pairs)  # [P]
        self.last = batch.tensor(of_pairs[np.roll(changes(pairs.cases), -1)])  # [C]


class _Bags:
    """For each node, the tokens one step from its visits `low:high`."""

    def __init__(
        self, batch: Batch, first_visit: np.ndarray, visits: np.ndarray, low: np.ndarray, high: np.ndarray, step: int
    ) -> None:
        self._tokens = batch.tensor(first_visit[visits[ranges(low, high - low)] + step])
        self._offsets = batch.tensor(offsets_of(high - low)[:-1])

    def mean(self, values: Tensor) -> Tensor:
        """[T, d] -> [nodes, d]; zero for a node with no such edge."""
        return embedding_bag(self._tokens, values, self._offsets, mode="mean")


class GatedStep(nn.Module):
    """a = [A_in X W_in; A_out X W_out] + b, and then x' = GRUCell(a, x)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.incoming, self.outgoing = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.bias = nn.Parameter(torch.zeros(2 * dim))
        self.cell = nn.GRUCell(2 * dim, dim)

    def forward(self, tokens: Tensor, graphs: SessionGraphs) -> Tensor:
        """[T, d] -> [nodes, d]"""
        messages = graphs.incoming.mean(self.incoming(tokens)), graphs.outgoing.mean(self.outgoing(tokens))
        return self.cell(torch.cat(messages, 1) + self.bias, tokens.index_select(0, graphs.tokens))
