"""Ranking losses. Each case has its own target, and all cases of a batch share the negatives."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from nextitem.training.settings import TrainSettings

_BLOCK_LOGITS, _BLOCK_ROWS = 2**19, 256


@dataclass(frozen=True)
class Contrast:
    queries: Tensor  # [C, d]
    positives: Tensor  # [C, d]
    negatives: Tensor  # [n, d]
    log_chances: Tensor  # [n]: how likely each negative was to be drawn
    own_columns: Tensor  # [C]: where a case's target lies among the negatives, or -1


def ranking_loss(contrast: Contrast, settings: TrainSettings, dtype: torch.dtype) -> Tensor:
    """The mean over the cases. The large matrix products run in `dtype`."""
    if settings.loss == "softmax":
        return _Softmax.apply(*vars(contrast).values(), dtype)
    positive = (contrast.queries * contrast.positives).sum(1, keepdim=True)  # [C, 1]
    negative = (contrast.queries.to(dtype) @ contrast.negatives.to(dtype).T).float()  # [C, n]
    own = contrast.own_columns[:, None] == torch.arange(negative.shape[1], device=negative.device)
    if settings.loss == "bpr-max":
        log_weights = negative.masked_fill(own, -1e4).log_softmax(1)
        penalty = settings.bpr_max_penalty * (log_weights.exp() * negative**2).sum(1)
        return (penalty - (log_weights + logsigmoid(positive - negative)).logsumexp(1)).mean()
    weights = ~own / (~own).sum(1, keepdim=True).clamp_min(1)
    if settings.loss == "bpr":
        return -(weights * logsigmoid(positive - negative)).sum(1).mean()
    return -(logsigmoid(positive[:, 0]) + (weights * logsigmoid(-negative)).sum(1)).mean()


class _Softmax(torch.autograd.Function):
    """Cross-entropy of the target against the negatives, each counted as 1 / its chance.

    The gradients are made in the forward pass, a block of cases at a time, while the logits are still in cache.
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
        # Column 0 has a zero vector, and takes the target's logit.
        table, bias = pad(negatives, (0, 0, 1, 0)).to(dtype), pad(-log_chances, (1, 0)).to(dtype)
        target_logits = (queries * positives).sum(1, keepdim=True)
        target_chances, d_queries = torch.empty_like(target_logits), torch.empty_like(queries)
        d_table = torch.zeros_like(table, dtype=torch.float32)
        rows = max(_BLOCK_ROWS, _BLOCK_LOGITS // len(negatives)) if queries.device.type == "cpu" else len(queries)
        buffer = table.new_empty(min(rows, len(queries)), len(table))
        columns = queries.to(dtype), own_columns[:, None] + 1, target_logits, target_chances, d_queries
        for block, own, logit, chance, d_block in zip(*(column.split(rows) for column in columns), strict=True):
            logits = torch.addmm(bias, block, table.T, out=buffer[: len(block)])
            logits.scatter_(1, own, -torch.inf)[:, :1] = logit
            chances = torch.softmax(logits, 1, out=logits)
            chance.copy_(chances[:, :1])
            d_block.copy_(chances @ table)
            if dtype == torch.float32:
                d_table.addmm_(chances.T, block)
            else:
                d_table.add_(chances.T @ block)
        d_logit = target_chances - 1
        ctx.save_for_backward(d_queries.addcmul_(positives, d_logit), queries * d_logit, d_table[1:])
        return -target_chances.clamp_min(1e-30).log().mean()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scale = gradient / len(ctx.saved_tensors[0])
        return *(saved * scale for saved in ctx.saved_tensors), None, None, None
