"""A GRU over unpadded windows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nextitem.data.arrays import offsets_of
from nextitem.models.layers.batch import Batch


class _Recurrence(torch.autograd.Function):
    """The steps of `nn.GRU` on tokens in step order, where the windows still running come first in each step.

    Autograd would record a dozen small operations a step. Here all that does not depend on the next step's gradient
    is done once, on all tokens together.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, running: list[int]) -> Tensor:
        d = weight.shape[1]
        previous = inputs.new_zeros(len(inputs), d)
        hidden = bias.repeat(len(inputs), 1)  # [T, 3d]: becomes reset, update, and the state's share of `new`
        new, states = torch.empty_like(previous), torch.empty_like(previous)
        columns = inputs[:, : 2 * d], inputs[:, 2 * d :], hidden, hidden[:, : 2 * d], *hidden.chunk(3, 1)
        steps = zip(*(column.split(running) for column in (*columns, previous, new, states)), strict=True)
        last, transposed = None, weight.T
        for x_gates, x_new, h, gates, reset, update, h_new, before, candidate, state in steps:
            if last is not None:
                h.addmm_(before.copy_(last[: len(before)]), transposed)
            gates.add_(x_gates).sigmoid_()
            torch.addcmul(x_new, reset, h_new, out=candidate).tanh_()
            last = torch.lerp(candidate, before, update, out=state)
        ctx.save_for_backward(weight, previous, hidden, new)
        ctx.running = running
        return states

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, previous, hidden, new = ctx.saved_tensors
        reset, update, h_new = hidden.chunk(3, 1)
        # The derivatives of a state by its step's three pre-activations.
        by_new = torch.ops.aten.tanh_backward(1 - update, new)
        by_reset = torch.ops.aten.sigmoid_backward(by_new * h_new, reset)
        by_update = torch.ops.aten.sigmoid_backward(previous - new, update)
        d_hidden = torch.stack([by_reset, by_update, by_new * reset], 1)  # [T, 3, d]
        d_states = gradient.clone()
        columns = d_states, d_states[:, None], d_hidden, d_hidden.flatten(1), update
        steps = list(zip(*(column.split(ctx.running) for column in columns), strict=True))
        for step in reversed(range(len(steps))):
            d_state, d_state_per_gate, d_gates, d_flat, kept = steps[step]
            d_gates.mul_(d_state_per_gate)
            if step:
                steps[step - 1][0][: len(d_state)].addcmul_(d_state, kept).addmm_(d_flat, weight)
        d_hidden, first = d_hidden.flatten(1), ctx.running[0]
        d_weight, d_bias = d_hidden[first:].T @ previous[first:], d_hidden.sum(0)
        torch.mul(d_states, by_new, out=d_hidden[:, -new.shape[1] :])  # inputs reach `new` without the reset gate
        return d_hidden, d_weight, d_bias, None


class GRU(nn.Module):
    """A one-layer GRU that starts afresh in each window of a batch.

    Args:
        input_dim: The size of a token's vector.
        dim: The size of the state.
    """

    def __init__(self, input_dim: int, dim: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(input_dim, 3 * dim)
        self.from_state = nn.Linear(dim, 3 * dim)

    def forward(self, tokens: Tensor, batch: Batch) -> Tensor:
        """Return the state after each token, [T, dim].

        Args:
            tokens: A vector for each token, [T, input_dim].
            batch: Says which window each token belongs to.
        """
        running = np.bincount(batch.steps)
        place = np.argsort(np.argsort(-batch.lengths, kind="stable"))  # longest window first
        slots = offsets_of(running)[batch.steps] + np.repeat(place, batch.lengths)
        inputs = self.from_input(tokens.index_select(0, batch.tensor(np.argsort(slots))))
        states = _Recurrence.apply(inputs, self.from_state.weight, self.from_state.bias, running.tolist())
        return states.index_select(0, batch.tensor(slots))
