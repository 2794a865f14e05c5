"""Pretrained segmenters that need the `models` extra, and seconds an image on a CPU."""

import pickle
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from spaniel.errors import BadFileError, MissingExtraError, SpanielError
from spaniel.geometry import Array
from spaniel.perception.hugging_face import Sam
from spaniel.perception.segmenters import BookDetector

_LEAST_SCORE = 0.3
_SAME_BOOK = 0.5


class PromptedSam:
    """SAM 2.1 tiny, prompted by the boxes of a detector's books, and first by a pixel if one is given."""

    def __init__(self, prompter: BookDetector, point: tuple[float, float] | None = None) -> None:
        self._sam, self._prompter, self._point = Sam(), prompter, point

    def __call__(self, image: Array) -> list[Array]:
        encoded = self._sam.encode(image)
        masks = [self._sam.masks(encoded, book.box)[0] for book in self._prompter.books(image, masks=False)]
        if self._point is not None:
            # A click may mean a letter, the spine or the whole row.
            readings = [mask for mask in self._sam.masks(encoded, self._point) if mask.any()]
            masks[:0] = [mask for mask in readings if _is_slender(mask)][:1] or readings[:1]
        return [mask for mask in masks if mask.any()]


def _is_slender(mask: Array) -> bool:
    _, sides, _ = cv2.minAreaRect(cv2.findNonZero(mask.view(np.uint8)))
    return max(sides) > max(2.5 * min(sides), mask.shape[0] / 12)


class MaskRcnn:
    """torchvision's Mask R-CNN R50-FPN, kept to COCO's books, with NMS.

    Args:
        weights: a file with the model's state; by default torchvision downloads its COCO weights.
    """

    def __init__(self, weights: Path | None = None) -> None:
        try:
            import torch
            from torchvision.models import detection
            from torchvision.ops import FrozenBatchNorm2d
        except ImportError as error:
            raise MissingExtraError("The segmenter mask-rcnn", "models") from error
        coco = detection.MaskRCNN_ResNet50_FPN_Weights.COCO_V1
        self._book = coco.meta["categories"].index("book")
        if weights is None:
            try:
                state = coco.get_state_dict(progress=False, check_hash=True)
            except OSError as error:
                raise SpanielError(
                    f"Cannot download the COCO weights ({error}). Save {coco.url} and give it as --model."
                ) from error
        else:
            state = _read_state(weights)
        # Built as torchvision builds it for these weights, which it would fetch even when given a file.
        backbone = detection.backbone_utils.resnet_fpn_backbone(
            backbone_name="resnet50", weights=None, norm_layer=lambda size: FrozenBatchNorm2d(size, eps=0.0)
        )
        model = detection.MaskRCNN(
            backbone, len(coco.meta["categories"]), box_score_thresh=_LEAST_SCORE, box_nms_thresh=_SAME_BOOK
        )
        try:
            model.load_state_dict(state)
        except (RuntimeError, TypeError, AttributeError) as error:
            raise BadFileError(
                weights or coco.url, "does not hold the state of torchvision's maskrcnn_resnet50_fpn for COCO"
            ) from error
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.to(self._device).eval().requires_grad_(False)

    def __call__(self, image: Array) -> list[Array]:
        import torch

        (found,) = self._model([torch.tensor(image, device=self._device).permute(2, 0, 1) / 255])
        masks = (found["masks"][found["labels"] == self._book, 0] > 0.5).cpu().numpy()
        return [mask for mask in masks if mask.any()]


def _read_state(path: Path) -> Any:
    import torch

    if not path.is_file():
        raise BadFileError(path, "no such weights file")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        raise BadFileError(path, "not a PyTorch file of plain weights") from error
