"""Small layers that many models use."""

import numpy as np
import torch
from torch import Tensor, nn


class Table(nn.Embedding):
    """An embedding table of which a training step reads and updates only the rows that it uses."""

    def __init__(self, rows: int, dim: int, scale: float = 0.1) -> None:
        super().__init__(rows, dim, sparse=True, _weight=torch.randn(rows, dim) * scale / dim**0.5)


class _Unit(torch.autograd.Function):
    """`F.normalize`, with a backward pass that goes over the vectors three times, not eight."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, vectors: Tensor) -> Tensor:
        inverse = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min_(1e-12).reciprocal_()
        units = vectors * inverse
        ctx.save_for_backward(units, inverse)
        return units

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, gradient: Tensor) -> Tensor:
        units, inverse = ctx.saved_tensors  # type: ignore[attr-defined]
        along = (gradient * units).sum(-1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1).mul_(inverse)


def unit(vectors: Tensor) -> Tensor:
    """Scale each vector to length 1."""
    return _Unit.apply(vectors)


def inner_products(queries: Tensor, items: Tensor) -> Tensor:
    """[..., C, d] and [..., n, d] -> [..., C, n]. Thousands of one-row matrix products are slower than a sum."""
    if queries.ndim > 2 and queries.shape[-2] == 1:
        return (queries * items).sum(-1).unsqueeze(-2)
    return queries @ items.mT


class Dropout(nn.Dropout):
    """Dropout with a mask cut from raw random bits. On a CPU, torch draws a whole number for each element."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p or input.device.type != "cpu":
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(input.numel() // 4 + 1)
        kept = bits.view(np.uint16)[: input.numel()] >= round(self.p * 65535)
        return input * torch.from_numpy(kept * np.float32(1 / (1 - self.p))).view(input.shape)
