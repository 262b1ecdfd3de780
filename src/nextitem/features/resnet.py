"""torchvision's ResNet-50, up to its last hidden layer."""

from itertools import pairwise
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from nextitem.core.errors import InputError

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None] * 255


class ResNet(nn.Module):
    def __init__(self, weights: str, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.device, self.dtype = device, dtype
        self.layers = _folded(load_resnet(weights)).to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def forward(self, pixels: np.ndarray) -> np.ndarray:
        """[n, height, width, 3] bytes -> [n, 2048]"""
        scaled = (torch.from_numpy(pixels).permute(0, 3, 1, 2) - _MEAN) / _DEVIATION
        return self.layers(scaled.to(self.device, self.dtype)).float().cpu().numpy()


def load_resnet(weights: str) -> nn.Module:
    """`weights` is a file, or the name of a repository on Hugging Face."""
    from huggingface_hub import hf_hub_download
    from torchvision.models import resnet50

    try:
        path = Path(weights if Path(weights).is_file() else hf_hub_download(weights, "model.safetensors"))
    except Exception as error:  # the hub's client passes on its HTTP library's own
        raise InputError(
            f"{weights} is not a file, and could not be downloaded from Hugging Face ({type(error).__name__}). "
            "Give a file of ResNet-50's weights as image.weights."
        ) from None
    with torch.device("meta"):
        model = resnet50()
    model.fc = nn.Identity()
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        model.load_state_dict({name: value for name, value in state.items() if not name.startswith("fc.")}, assign=True)
    except (SafetensorError, UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise InputError(f"{path} does not hold the weights of torchvision's ResNet-50.") from None
    return model.eval().requires_grad_(False)


def _folded(model: nn.Module) -> nn.Module:
    """Fold each batch norm into the convolution before it."""
    for module in list(model.modules()):
        for (name, layer), (next_name, following) in pairwise(list(module.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(layer, following))
                setattr(module, next_name, nn.Identity())
    return model
