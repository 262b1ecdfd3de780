"""Choose the device and the precision, and make a GPU's results repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from nextitem.core.errors import InputError
from nextitem.core.settings import DeviceSettings, HardwareSettings


def choose_device(settings: DeviceSettings) -> torch.device:
    if settings.device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if settings.device == "cuda":
        raise InputError("The device is set to cuda, but torch finds no GPU. Set it to auto or cpu.")
    return torch.device("cpu")


def choose_dtype(settings: HardwareSettings, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware multiplies it natively: emulated, it is far slower than float32."""
    if settings.precision != "auto":
        return getattr(torch, settings.precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Use deterministic kernels on a GPU, whose usual ones add in whatever order their threads finish.

    The switches belong to the whole process, so they are put back for the program that imported nextitem.
    """
    if device.type != "cuda":
        yield
        return
    memory: Any = torch.utils.deterministic  # torch adds the attributes of these two at run time
    rnn: Any = torch.backends.cudnn.rnn
    mode = torch.get_deterministic_debug_mode()
    fills = memory.fill_uninitialized_memory
    lstm_precision = rnn.fp32_precision
    # `use_deterministic_algorithms` sets the same switch, but spends seconds importing the compiler.
    torch.set_deterministic_debug_mode("error")
    # Nothing reads a tensor before writing it, and each fill would cost a kernel launch.
    memory.fill_uninitialized_memory = False
    # In TF32, cuDNN's default, an LSTM's scores would stray from those that the saved model gives on a CPU.
    rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        memory.fill_uninitialized_memory = fills
        rnn.fp32_precision = lstm_precision
