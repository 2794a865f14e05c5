"""Pretrained models from the Hugging Face hub: a detector of everyday objects, and SAM."""

import os
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from spaniel.errors import MissingExtraError, SpanielError
from spaniel.geometry import Array
from spaniel.perception.boxes import LEAST_SCORE, as_box, clipped
from spaniel.perception.detection import Detection

SAM = "facebook/sam2.1-hiera-tiny"


def _load(name: str, processor: str, model: str, purpose: str) -> tuple[Any, Any]:
    """The processor and the model, of these `transformers` classes. Code in a repository is never run."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # It would ask a service to convert them.
    try:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        loaded = [
            getattr(transformers, kind).from_pretrained(name, trust_remote_code=False)
            for kind in (processor, model)
        ]
    except ImportError as error:
        raise MissingExtraError(f'The model "{name}"', "models") from error
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise SpanielError(
            f'"{name}" is not a file, and cannot be loaded from Hugging Face as {purpose}: {cause}'
        ) from error
    return loaded[0], loaded[1].to("cuda" if torch.cuda.is_available() else "cpu").eval().requires_grad_(
        False
    )


def _rgb(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else np.ascontiguousarray(image)


class HuggingFaceDetector:
    """A `Detector` over any model that `transformers` offers for object detection. It gives no masks."""

    def __init__(self, name: str) -> None:
        self._processor, self._model = _load(
            name, "AutoImageProcessor", "AutoModelForObjectDetection", "an object detector"
        )
        self._names = self._model.config.id2label
        self.labels = tuple(dict.fromkeys(label for label in self._names.values() if label != "N/A"))

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        height, width = image.shape[:2]
        inputs = self._processor(images=_rgb(image), return_tensors="pt", input_data_format="channels_last")
        outputs = self._model(**inputs.to(self._model.device))
        found = self._processor.post_process_object_detection(
            outputs, threshold=LEAST_SCORE, target_sizes=[(height, width)]
        )[0]
        rows = zip(*(found[key].tolist() for key in ("scores", "labels", "boxes")), strict=True)
        return [
            Detection(self._names[kind], score, as_box(clipped(np.array(box), width, height)))
            for score, kind, box in sorted(rows, reverse=True)
            if self._names.get(kind) in self.labels
        ]


class Sam:
    """Turns a click or a rough box into a mask. Encoding an image takes seconds, and each prompt then little.

    sam = Sam()
    mask = sam.masks(sam.encode(image), [120, 80])[0]
    """

    def __init__(self, name: str = SAM) -> None:
        self._processor, self._model = _load(name, "Sam2Processor", "Sam2Model", "a SAM 2 model")

    def encode(self, image: Array) -> Any:
        """What `masks` needs to know of a uint8 image."""
        inputs = self._processor(images=_rgb(image), return_tensors="pt", input_data_format="channels_last")
        return self._model.get_image_embeddings(inputs["pixel_values"].to(self._model.device)), image.shape[
            :2
        ]

    def masks(self, encoded: Any, prompt: Sequence[float]) -> list[Array]:
        """The readings (bool, H x W) of a click (x, y) or a box (x0, y0, x1, y1), the likeliest first."""
        embeddings, (height, width) = encoded
        values = [float(value) for value in prompt]
        prompts = (
            {"input_boxes": [[values]]}
            if len(values) == 4
            else {"input_points": [[[values]]], "input_labels": [[[1]]]}
        )
        inputs = self._processor(original_sizes=[[height, width]], return_tensors="pt", **prompts).to(
            self._model.device
        )
        outputs = self._model(
            image_embeddings=embeddings, multimask_output=True, **{key: inputs[key] for key in prompts}
        )
        logits = (
            outputs.pred_masks[0, 0, outputs.iou_scores[0, 0].argsort(descending=True)].float().cpu().numpy()
        )
        return [_without_specks(cv2.resize(each, (width, height)) > 0) for each in logits]


def _without_specks(mask: Array) -> Array:
    """Stray islands would stretch the box."""
    _, pieces, figures, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = figures[1:, cv2.CC_STAT_AREA]
    kept: Array = np.r_[False, areas >= 0.1 * areas.max(initial=0)][pieces]
    return kept
