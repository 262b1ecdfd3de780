"""Ranking losses. Each case has its own target, and as a rule all cases of a batch share the negatives."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from nextitem.base.errors import InputError
from nextitem.models.layers.basic import inner_products
from nextitem.models.neural import Match
from nextitem.training.settings import TrainSettings

_TILE_CASES, _TILE_NEGATIVES = 1024, 1024
_LARGEST_LOGIT = 60  # above the target's; keeps sums finite


@dataclass(frozen=True)
class Contrast:
    queries: Tensor  # [C, d]
    positives: Tensor  # [C, d]
    negatives: Tensor  # [n, d] where the batch shares them, or else [C, n, d]
    log_chances: Tensor  # [n] or [C, n]: how likely each negative was to be drawn
    own_columns: Tensor  # [C]: where a case's target lies among its negatives, or -1


def ranking_loss(contrast: Contrast, settings: TrainSettings, dtype: torch.dtype, match: Match | None = None) -> Tensor:
    """The mean over the cases. The large matrix products run in `dtype`."""
    queries, shared = contrast.queries, contrast.negatives.ndim == 2
    if settings.loss == "softmax" and shared and not match:
        return _Softmax.apply(*vars(contrast).values(), dtype)
    if settings.loss == "mse":
        if contrast.positives.requires_grad:
            raise InputError("train.loss mse needs frozen item vectors, or all would shrink to one point. See pdnn.")
        return (queries - contrast.positives).square().sum(1).mean()
    score = match or inner_products
    positive = score(queries[:, None], contrast.positives[:, None])[:, 0]  # [C, 1]
    if shared:
        with torch.autocast(queries.device.type, dtype) if dtype == torch.bfloat16 else nullcontext():
            negative = score(queries, contrast.negatives)  # [C, n]
    else:
        negative = score(queries[:, None], contrast.negatives)[:, 0]
    if settings.loss == "softmax":
        return softplus(_LogSumExp.apply(negative, contrast.log_chances, contrast.own_columns) - positive[:, 0]).mean()
    own = contrast.own_columns[:, None] == torch.arange(negative.shape[1], device=negative.device)
    negative = negative.to(positive.dtype)
    if settings.loss == "bpr-max":
        log_weights = negative.masked_fill(own, -1e4).log_softmax(1)
        penalty = settings.bpr_max_penalty * (log_weights.exp() * negative**2).sum(1)
        return (penalty - (log_weights + logsigmoid(positive - negative)).logsumexp(1)).mean()
    weights = ~own / (~own).sum(1, keepdim=True).clamp_min(1)
    if settings.loss == "bpr":
        return -(weights * logsigmoid(positive - negative)).sum(1).mean()
    return -(logsigmoid(positive[:, 0]) + (weights * logsigmoid(-negative)).sum(1)).mean()


class _LogSumExp(torch.autograd.Function):
    """Of a case's negatives other than its target, each counted as 1 / its chance; in half of autograd's passes."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, log_chances: Tensor, own_columns: Tensor) -> Tensor:
        weights, own = logits - log_chances, own_columns[:, None]
        weights.scatter_add_(1, own.clamp_min(0), (own >= 0).to(weights.dtype) * -1e4)
        highest = weights.amax(1, keepdim=True)
        totals = weights.sub_(highest).exp_().sum(1, keepdim=True)
        ctx.save_for_backward(weights, totals)
        return (highest + totals.log())[:, 0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        weights, totals = ctx.saved_tensors
        return weights * (gradient[:, None] / totals), None, None


class _Softmax(torch.autograd.Function):
    """Cross-entropy of the target against the negatives, each counted as 1 / its chance.

    The gradients are made in the forward pass, a tile at a time, while the logits are still in cache. Two extra
    columns let the matrix products add each negative's correction, subtract the target's logit and sum the rows.
    """

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        positives: Tensor,
        negatives: Tensor,
        log_chances: Tensor,
        own_columns: Tensor,
        dtype: torch.dtype,
    ) -> Tensor:
        d, on_cpu = queries.shape[1], queries.device.type == "cpu"
        rows, tile = (_TILE_CASES, _TILE_NEGATIVES) if on_cpu else (len(queries), len(negatives))
        logits = (queries * positives).sum(1, keepdim=True)
        left = _side_by_side(queries, torch.ones_like(logits), -logits).to(dtype)
        right = _side_by_side(negatives, -log_chances[:, None], torch.ones_like(log_chances)[:, None]).to(dtype)
        own_weight = (logits + left[:, d + 1, None]).exp()  # 1, but for rounding to `dtype`
        sums, d_negatives = queries.new_zeros(left.T.shape).T, torch.zeros_like(_side_by_side(negatives))
        buffer = _scratch((len(right) + 1) * rows, dtype, left.device)
        for first in range(0, len(left), rows):
            cases = slice(first, first + rows)
            block, width = left[cases], len(left[cases])
            # Row 0 is spare: it takes the cases whose target is not among the negatives.
            weights = buffer[: (len(right) + 1) * width].view(-1, width)[1:].split(tile)
            own = (own_columns[cases] + 1) * width + torch.arange(width, device=left.device)
            for part, weight in zip(right.split(tile), weights, strict=True):
                torch.mm(part, block.T, out=weight).clamp_max_(_LARGEST_LOGIT).exp_()
                buffer.index_fill_(0, own, 0)
                _add_product(sums[cases].T, part.T, weight)
            shares = _side_by_side(queries[cases] / (own_weight[cases] + sums[cases, d + 1, None])).to(dtype)
            for d_part, weight in zip(d_negatives.split(tile), weights, strict=True):
                _add_product(d_part, weight, shares)
        total = own_weight + sums[:, d + 1, None]
        d_logits = -sums[:, d + 1, None] / total
        d_queries = (positives * d_logits).addcdiv_(sums[:, :d], total)
        ctx.save_for_backward(d_queries, queries * d_logits, d_negatives[:, :d])
        return (total / own_weight).log().mean()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scale = gradient / len(ctx.saved_tensors[0])
        return *(saved * scale for saved in ctx.saved_tensors), None, None, None


@lru_cache(maxsize=1)
def _scratch(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Kept from step to step: touching fresh pages would cost as much as the product that fills them."""
    return torch.empty(size, dtype=dtype, device=device)


def _side_by_side(*columns: Tensor) -> Tensor:
    """Padded with zeros to a multiple of 8 columns, which matrix kernels handle a fifth faster."""
    padding = columns[0].new_zeros(len(columns[0]), -sum(part.shape[1] for part in columns) % 8)
    return torch.cat([*columns, padding], 1)


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    else:
        total.add_(left @ right)
