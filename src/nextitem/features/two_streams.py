"""ViLBERT's layers: Lu et al., NeurIPS 2019. Pretraining uses them all, and a recommender the last three."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

TUNED_LAYERS = 3
BELOW, WEIGHTS, SHAPE = "below.safetensors", "layers.safetensors", "shape.json"


class Shape(NamedTuple):
    text_dim: int
    text_heads: int
    text_wide: int
    text_eps: float
    visual_dim: int
    visual_heads: int


class States(NamedTuple):
    words: Tensor  # [n, T, text_dim], CLS first
    regions: Tensor  # [n, 1 + R, visual_dim], IMG first
    is_word: Tensor  # [n, T]: false for padding
    paired: Tensor | None  # [n]: where false, or for all if None, the streams pass co-attention unchanged

    def take(self, rows: Tensor) -> States:
        width = int(self.is_word[rows].sum(1).max())
        words, is_word = self.words[rows, :width].float(), self.is_word[rows, :width]
        return States(words, self.regions[rows].float(), is_word, None if self.paired is None else self.paired[rows])


class Layer(nn.Module):
    """Attention to a context, then a feed-forward layer.

    With BERT's `eps` it normalises after each, as BERT does. Otherwise it normalises before, and starts as the
    identity, so that it does not upset the pretrained layers above it.
    """

    def __init__(self, dim: int, context_dim: int, inner: int, heads: int, wide: int, eps: float | None = None) -> None:
        super().__init__()
        self.heads, self.like_bert = heads, eps is not None
        self.query, self.key, self.value = (nn.Linear(width, inner) for width in (dim, context_dim, context_dim))
        self.merge, self.widen, self.narrow = nn.Linear(inner, dim), nn.Linear(dim, wide), nn.Linear(wide, dim)
        self.first_norm, self.second_norm = nn.LayerNorm(dim, eps or 1e-5), nn.LayerNorm(dim, eps or 1e-5)
        for weight in *self.merge.parameters(), *self.narrow.parameters():
            nn.init.zeros_(weight)

    def forward(self, x: Tensor, context: Tensor, visible: Tensor | None = None) -> Tensor:
        if self.like_bert:
            x = self.first_norm(x + self._attend(x, context, visible))
            return self.second_norm(x + self._feed(x))
        x = x + self._attend(self.first_norm(x), context, visible)
        return x + self._feed(self.second_norm(x))

    def _attend(self, x: Tensor, context: Tensor, visible: Tensor | None) -> Tensor:
        parts = self.query(x), self.key(context), self.value(context)
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        found = scaled_dot_product_attention(queries, keys, values, None if visible is None else visible[:, None, None])
        return self.merge(found.transpose(1, 2).flatten(2))

    def _feed(self, x: Tensor) -> Tensor:
        return self.narrow(nn.functional.gelu(self.widen(x)))


class CoAttention(nn.Module):
    """Each stream's queries attend to the other's keys and values."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        text, visual, heads = shape.text_dim, shape.visual_dim, shape.visual_heads
        self.text, self.visual = Layer(text, visual, visual, heads, visual), Layer(visual, text, visual, heads, visual)

    def forward(self, states: States, kept: slice) -> States:
        words, regions, is_word, paired = states
        if paired is None:
            return states
        return states._replace(
            words=torch.where(paired[:, None, None], self.text(words, regions), words),
            regions=torch.where(paired[:, None, None], self.visual(regions, words, is_word), regions),
        )


class SelfAttention(nn.Module):
    """Each stream attends to itself. The text's side is a layer of the pretrained BERT."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        text, visual = shape.text_dim, shape.visual_dim
        self.text = Layer(text, text, text, shape.text_heads, shape.text_wide, shape.text_eps)
        self.visual = Layer(visual, visual, visual, shape.visual_heads, 2 * visual)

    def forward(self, states: States, kept: slice) -> States:
        words, regions, is_word, _ = states
        words, regions = self.text(words[:, kept], words, is_word), self.visual(regions[:, kept], regions)
        return states._replace(words=words, regions=regions)


def stack(shape: Shape, layers: int) -> nn.ModuleList:
    """Co-attention and self-attention in turn, ending with self-attention."""
    return nn.ModuleList((CoAttention if left % 2 else SelfAttention)(shape) for left in reversed(range(layers)))


def through(layers: Iterable[nn.Module], states: States, only_first: bool = False) -> States:
    """With `only_first`, the last layer computes CLS and IMG alone."""
    *lower, last = layers
    for layer in lower:
        states = layer(states, slice(None))
    return last(states, slice(1 if only_first else None))
