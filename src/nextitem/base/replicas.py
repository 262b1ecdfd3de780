"""Keep the copies of a model equal: each process learns from its share of a batch, and all take the mean step."""

from collections.abc import Iterable

import torch
from torch import Tensor, distributed

from nextitem.base import processes


def average_gradients(dense: Iterable[Tensor], tables: Iterable[Tensor] = ()) -> None:
    """The same weights must have a gradient in every process."""
    if processes.count() == 1:
        return
    if gradients := [weight.grad for weight in dense if weight.grad is not None]:
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(flat)
        for gradient, total in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
            gradient.copy_(total.view_as(gradient) / processes.count())
    for table in tables:
        if table.grad is not None:
            table.grad = _all_rows(table.grad.coalesce() if table.is_cpu else table.grad)  # a GPU would have to stop


def _all_rows(gradient: Tensor) -> Tensor:
    """NCCL cannot reduce a sparse tensor, so the rows travel as they are, padded with zeros to one length."""
    rows, values = gradient._indices()[0], gradient._values() / processes.count()
    most = torch.tensor(len(rows))
    distributed.all_reduce(most, distributed.ReduceOp.MAX)
    gathered = []
    for part in rows, values:
        padded = torch.cat([part, part.new_zeros(int(most) - len(part), *part.shape[1:])])
        shares = [torch.empty_like(padded) for _ in range(processes.count())]
        distributed.all_gather(shares, padded)
        gathered.append(torch.cat(shares))
    return torch.sparse_coo_tensor(gathered[0][None], gathered[1], gradient.shape, check_invariants=False)
