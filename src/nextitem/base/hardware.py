"""Choose the device and the precision, and make a GPU's results repeatable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.settings import DeviceSettings, HardwareSettings


def choose_device(settings: DeviceSettings) -> torch.device:
    """Nothing else selects a GPU, so `cpu` leaves them all alone. Under torchrun, each process takes the next one."""
    if settings.device == "cpu":
        return torch.device("cpu")
    problem = "torch finds no GPU"
    if torch.cuda.is_available():
        number = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())) % torch.cuda.device_count()
        if _has_kernels_for(torch.cuda.get_device_capability(number)):
            torch.cuda.set_device(number)
            return torch.device("cuda")
        problem = f"this build of torch does not support the {torch.cuda.get_device_name(number)}"
        if settings.device == "auto":
            notes.warning("Using the CPU, since %s.", problem)
    if settings.device == "cuda":
        raise InputError(f"The device is set to cuda, but {problem}. Set it to auto or cpu.")
    return torch.device("cpu")


def _has_kernels_for(capability: tuple[int, int]) -> bool:
    """A binary (`sm_80`) runs on the later GPUs of its generation, and PTX (`compute_80`) on all later ones."""
    if torch.version.hip:  # ROCm names its targets otherwise
        return True
    for target in torch.cuda.get_arch_list():
        kind, _, number = target.partition("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= capability and (kind == "compute" or built[0] == capability[0]):
            return True
    return False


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
