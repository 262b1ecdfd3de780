"""Between the host and the device, without making the host wait for a GPU to finish its work."""

import numpy as np
import torch
from torch import Tensor


class Indices(Tensor):
    """Integers on a device, with the array that they came from. An operation on them gives a plain tensor."""

    array: np.ndarray
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


def send(tensor: Tensor, device: torch.device) -> Tensor:
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def on_device(indices: np.ndarray, device: torch.device) -> Tensor:
    tensor = send(torch.from_numpy(indices.astype(np.int64, copy=False)), device).as_subclass(Indices)
    tensor.array = indices
    return tensor


def on_host(indices: Tensor) -> np.ndarray:
    return indices.array if isinstance(indices, Indices) else indices.cpu().numpy()


def distinct(indices: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each index once, and the place of each given one among those."""
    values, places = np.unique(indices, return_inverse=True)
    return on_device(values, device), on_device(places, device)
