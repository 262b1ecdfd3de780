"""torchvision's ResNet-50, up to its last hidden layer."""

from itertools import pairwise
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from nextitem.base.errors import InputError
from nextitem.features.pictures import SIDE, middle

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None] * 255


class PictureEncoder(nn.Module):
    """Called on [n, height, width, 3] bytes, it gives a float32 vector for each picture."""

    recipe = f"the middle {SIDE} pixels"  # what the vectors depend on, besides the weights

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.device, self.dtype = device, dtype

    def pixels(self, picture: Image.Image) -> np.ndarray:
        return middle(picture)

    def scaled(self, pixels: np.ndarray) -> Tensor:
        return ((torch.from_numpy(pixels).permute(0, 3, 1, 2) - _MEAN) / _DEVIATION).to(self.device, self.dtype)

    def readied(self, network: nn.Module) -> nn.Module:
        """With each batch norm folded into the convolution before it, and in the layout that convolves fastest."""
        for module in list(network.modules()):
            for (_, layer), (name, norm) in pairwise(list(module.named_children())):
                if isinstance(layer, nn.Conv2d) and "running_var" in (given := norm.state_dict()):
                    moments = given["running_mean"], given["running_var"], getattr(norm, "eps", 1e-5)
                    affine = given["weight"], given["bias"]
                    layer.weight, layer.bias = fuse_conv_bn_weights(layer.weight, layer.bias, *moments, *affine)
                    setattr(module, name, nn.Identity())
        return network.eval().to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


class ResNet(PictureEncoder):
    def __init__(self, weights: str, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        self.layers = self.readied(load_resnet(weights))

    @torch.inference_mode()
    def forward(self, pixels: np.ndarray) -> np.ndarray:
        return self.layers(self.scaled(pixels)).float().cpu().numpy()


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
    return load_weights(model, path, "ResNet-50")


def load_weights(model: nn.Module, path: Path, name: str) -> nn.Module:
    """The file may also hold layers that the model has dropped."""
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        fits = not model.load_state_dict(dict(state), strict=False, assign=True).missing_keys
    except (SafetensorError, UnpicklingError, RuntimeError, EOFError, TypeError, ValueError):
        fits = False
    if not fits:
        raise InputError(f"{path} does not hold the weights of torchvision's {name}.")
    return model.eval().requires_grad_(False)
