"""Choose the device and the precision."""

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
