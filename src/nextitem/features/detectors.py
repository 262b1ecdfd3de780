"""Pretrained detectors. Both have a ResNet-50 inside, whose last feature map describes the boxes that they find."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d, box_convert, nms, roi_align

from nextitem.base.errors import InputError
from nextitem.features.resnet import PictureEncoder, load_weights

MASK_RCNN = "mask-rcnn"
_OVERLAP = 0.6  # a box that overlaps a surer one by more comes after all others


class Found(NamedTuple):
    boxes: Tensor  # [n, 4]: x1, y1, x2, y2 as shares of the picture's sides
    scores: Tensor
    labels: Tensor


class Detector(PictureEncoder):
    """A picture's vector is a row for the whole and one for each region: box, score, label and 2,048 features."""

    def __init__(self, count: int, size: int, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        self._count, self._size, self.recipe = count, size, f"{count} regions at {size} pixels"

    @abstractmethod
    def detect(self, pixels: np.ndarray) -> list[Found]: ...

    def watch(self, last_stage: nn.Module) -> None:
        last_stage.register_forward_hook(lambda _module, _inputs, maps: setattr(self, "_maps", maps.float()))

    def pixels(self, picture: Image.Image) -> np.ndarray:
        return np.asarray(picture.resize((self._size, self._size), Image.Resampling.BILINEAR))

    @torch.inference_mode()
    def forward(self, pixels: np.ndarray) -> np.ndarray:
        facts = torch.stack([self._surest(found) for found in self.detect(pixels)])
        maps: Any = self._maps
        pooled = roi_align(maps, list(facts[..., :4]), 1, spatial_scale=maps.shape[-1], aligned=True)
        return torch.cat([facts, pooled.view(*facts.shape[:2], -1)], 2).flatten(1).cpu().numpy()

    def _surest(self, found: Found) -> Tensor:
        rows = torch.column_stack([found.boxes.float().clamp(0, 1), found.scores.float(), found.labels.float()])
        merits = rows[:, 4].clone()
        merits[nms(rows[:, :4], rows[:, 4], _OVERLAP)] += 1
        rows = rows[merits.argsort(descending=True, stable=True)[: self._count]]
        whole = rows.new_tensor([[0, 0, 1, 1, 0, -1]])
        return torch.cat([whole, rows, whole.expand(self._count - len(rows), -1)])


class Detr(Detector):
    def load(self, name: str) -> None:
        from transformers import DetrForObjectDetection
        from transformers.utils.logging import disable_progress_bar, set_verbosity_error

        disable_progress_bar()
        set_verbosity_error()
        try:
            model, report = DetrForObjectDetection.from_pretrained(name, output_loading_info=True)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Could not load the detector {name}: {str(error).strip().splitlines()[0]} "
                "If it cannot be downloaded here, give a folder that holds it as regions.detector."
            ) from None
        if report["missing_keys"]:
            raise InputError(f"{name} does not hold the weights of a DETR detector.")
        self.model = self.readied(model)
        self.watch(next(layer for key, layer in model.named_modules() if key.endswith(("layer4", "stages.3"))))

    def detect(self, pixels: np.ndarray) -> list[Found]:
        outputs = self.model(self.scaled(pixels))
        scores, labels = outputs.logits.float().softmax(-1)[..., :-1].max(-1)  # the last class is "no object"
        return list(map(Found, box_convert(outputs.pred_boxes.float(), "cxcywh", "xyxy"), scores, labels))


class MaskRcnn(Detector):
    def load(self, name: str) -> None:
        from torchvision.models.detection import MaskRCNN, MaskRCNN_ResNet50_FPN_Weights, maskrcnn_resnet50_fpn
        from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

        self.dtype = torch.float32  # its box arithmetic is too coarse in bfloat16
        sizes = {"min_size": self._size, "max_size": self._size, "rpn_post_nms_top_n_test": 100, "box_score_thresh": 0}
        if name == MASK_RCNN:
            try:
                model = maskrcnn_resnet50_fpn(weights=MaskRCNN_ResNet50_FPN_Weights.COCO_V1, progress=False, **sizes)
            except (OSError, RuntimeError) as error:
                raise InputError(
                    f"Could not download Mask R-CNN's weights ({error}). Give a file of them as regions.detector."
                ) from None
        else:
            # The COCO weights were trained without an epsilon. torchvision removes it only when it downloads them.
            norm = partial(FrozenBatchNorm2d, eps=0.0)
            backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, norm_layer=norm, trainable_layers=0)
            model = MaskRCNN(backbone, 91, **sizes)
            load_weights(model, Path(name), "Mask R-CNN")
        model.roi_heads.mask_roi_pool = None  # only the boxes are needed
        self.model = self.readied(model)
        self.watch(model.backbone.body.layer4)

    def detect(self, pixels: np.ndarray) -> list[Found]:
        outputs = self.model(list(torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2) / 255))
        return [Found(found["boxes"] / self._size, found["scores"], found["labels"]) for found in outputs]


def load_detector(name: str, count: int, size: int, device: torch.device, dtype: torch.dtype) -> Detector:
    detector = (MaskRcnn if name == MASK_RCNN or Path(name).is_file() else Detr)(count, size, device, dtype)
    detector.load(name)
    return detector
