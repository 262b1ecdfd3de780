"""LSTMs over rows of different lengths, padded on the right. torch's fast kernels take no packed sequences on a CPU."""

import torch
from torch import Tensor, nn


class BiLSTM(nn.Module):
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
