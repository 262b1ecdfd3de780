"""MMKS's item-similarity gate, which weighs the local and the global preference anew for each candidate."""

from typing import Literal

from torch import Tensor, nn

from nextitem.models.layers.basic import inner_products

GateKind = Literal["full", "without-global", "without-local", "per-dimension"]


class SimilarityGate(nn.Module):
    """g = sigmoid([l; s; e] w + b), and the score is (g l + (1 - g) s) . e.

    The logit of g is a query's part plus an item's, so a scalar gate needs only matrices of queries x items.
    """

    def __init__(self, dim: int, kind: GateKind) -> None:
        super().__init__()
        self._read = {"without-global": slice(dim), "without-local": slice(dim, None)}.get(kind, slice(None))
        gates = dim if kind == "per-dimension" else 1
        self.of_query = nn.Linear(len(range(2 * dim)[self._read]), gates)
        self.of_item = nn.Linear(dim, gates, bias=False)

    def forward(self, queries: Tensor, items: Tensor, scale: float) -> Tensor:
        """[..., C, 2d] as [l; s], and [..., n, d] -> [..., C, n]"""
        by_query, by_item = self.of_query(queries[..., self._read]), self.of_item(items)
        local, overall = (queries * scale).chunk(2, -1)
        if by_item.shape[-1] == 1:
            gates, lead = (by_query + by_item.mT).sigmoid_(), inner_products(local - overall, items)
            return inner_products(overall, items).addcmul_(gates, lead)
        gated = (by_query[..., None, :] + by_item[..., None, :, :]).sigmoid_() * items[..., None, :, :]
        return inner_products(overall, items) + (gated @ (local - overall)[..., None])[..., 0]

    def openness(self, query: Tensor, item: Tensor) -> Tensor:
        """g for one query and one item; its mean, where each dimension has its own."""
        return (self.of_query(query[self._read]) + self.of_item(item)).sigmoid().mean()
