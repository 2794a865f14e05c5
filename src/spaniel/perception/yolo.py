"""Runs the ONNX exports of Ultralytics: YOLO11 and YOLO26, for detection and for segmentation."""

import ast
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from spaniel.errors import BadFileError
from spaniel.geometry import Array
from spaniel.perception.boxes import LEAST_SCORE, MOST_DETECTIONS, as_box, clipped
from spaniel.perception.detection import Detection

_SAME_OBJECT = 0.7
_BORDER = (114, 114, 114)


class YoloDetector:
    """A `Detector` that prepares images and reads outputs as Ultralytics does.

    Exports of different meaning share a shape, so the metadata decides how the output is read.
    """

    def __init__(self, session: Any, path: Path) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        self._session, self._input = session, session.get_inputs()[0]
        try:
            names, options = ast.literal_eval(metadata["names"]), ast.literal_eval(metadata.get("args", "{}"))
            self.labels = tuple(str(names[number]) for number in range(len(names)))
            self._height, self._width = map(int, ast.literal_eval(metadata["imgsz"]))
            self._stride, self._channels = int(metadata.get("stride", 32)), int(metadata.get("channels", 3))
            self._ready_made = metadata.get("end2end") == "True" or bool(options.get("nms"))
            task = metadata["task"]
        except (KeyError, ValueError, SyntaxError, TypeError, AttributeError):
            outputs = ", ".join(f"{output.name} {output.shape}" for output in session.get_outputs())
            raise BadFileError(
                path,
                f"unknown model layout (outputs: {outputs}). It has neither the metadata of `spaniel train` "
                "nor that of an Ultralytics export",
            ) from None
        if task not in ("detect", "segment") or "RTDETR" in metadata.get("head", ""):
            kind = metadata.get("head", task)
            raise BadFileError(path, f"is a {kind} model; only YOLO detect and segment exports can be used")
        shapes = [output.shape for output in session.get_outputs()]
        self._segments = task == "segment"
        fits = [len(shape) for shape in shapes] == [3, 4][: 1 + self._segments] and len(
            self._input.shape
        ) == 4
        if fits and isinstance(extra := shapes[1][1] if self._segments else 0, int):
            columns = shapes[0][2 if self._ready_made else 1]
            fits = not isinstance(columns, int) or columns - extra == (
                6 if self._ready_made else 4 + len(names)
            )
        if not fits:
            raise BadFileError(
                path, f"unknown model layout: outputs {shapes} do not fit its {len(names)} classes"
            )
        if isinstance(batch := self._input.shape[0], int) and batch != 1:
            raise BadFileError(path, f"takes batches of {batch} images; export it again with batch=1")

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        height, width = image.shape[:2]
        tensor, scale, (left, top) = self._letterbox(image)
        outputs = self._session.run(None, {self._input.name: tensor})
        boxes, scores, classes, coefficients = self._rows(outputs[0][0].astype(np.float32, copy=False))
        boxes = clipped((boxes - (left, top, left, top)) / scale, width, height)
        shapes: list[Array | None] = [None] * len(boxes)
        if masks and self._segments:
            step = outputs[1].shape[3] / tensor.shape[3]
            maps = np.tensordot(coefficients, outputs[1][0].astype(np.float32), 1)
            shapes = [
                _mask(each, box, scale * step, np.array([left, top]) * step, (height, width))
                for each, box in zip(maps, boxes, strict=True)
            ]
        return [
            Detection(self.labels[int(kind)], float(score), as_box(box), shape)
            for kind, score, box, shape in zip(classes, scores, boxes, shapes, strict=True)
        ]

    def _letterbox(self, image: Array) -> tuple[Array, float, tuple[int, int]]:
        if image.ndim == 2:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        scale = min(self._height / image.shape[0], self._width / image.shape[1])
        width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
        spare_x, spare_y = self._width - width, self._height - height
        if not isinstance(self._input.shape[2], int):
            spare_x, spare_y = spare_x % self._stride, spare_y % self._stride
        left, top = spare_x // 2, spare_y // 2
        boxed = cv2.copyMakeBorder(
            cv2.resize(image, (width, height)),
            top,
            spare_y - top,
            left,
            spare_x - left,
            cv2.BORDER_CONSTANT,
            value=_BORDER,
        )
        planes = cv2.split(boxed) if self._channels == 3 else [cv2.cvtColor(boxed, cv2.COLOR_RGB2GRAY)]
        tensor = np.multiply(np.stack(planes)[None], 1 / 255, dtype=np.float32)
        return tensor.astype(np.float16) if "16" in self._input.type else tensor, scale, (left, top)

    def _rows(self, output: Array) -> tuple[Array, Array, Array, Array]:
        """Boxes in the input's pixels, scores, classes and mask coefficients, best first."""
        if self._ready_made:
            rows = output[output[:, 4] >= LEAST_SCORE]
            rows = rows[np.argsort(-rows[:, 4], kind="stable")]
            return rows[:, :4], rows[:, 4], rows[:, 5], rows[:, 6:]
        end = 4 + len(self.labels)
        rows = output[:, output[4:end].max(axis=0) >= LEAST_SCORE].T
        scores, classes = rows[:, 4:end].max(axis=1), rows[:, 4:end].argmax(axis=1)
        corners = rows[:, :2] - rows[:, 2:4] / 2
        rectangles = np.hstack([corners, rows[:, 2:4]]).tolist()
        chosen = cv2.dnn.NMSBoxesBatched(rectangles, scores.tolist(), classes.tolist(), 0.0, _SAME_OBJECT)
        kept = np.array(chosen, int)[:MOST_DETECTIONS]
        return (
            np.hstack([corners, corners + rows[:, 2:4]])[kept],
            scores[kept],
            classes[kept],
            rows[kept, end:],
        )


def _mask(logits: Array, box: Array, scale: float, offset: Array, shape: tuple[int, int]) -> Array:
    """Enlarge only the part of a coarse map that lies in the box. Map = image * scale + offset."""
    x0, y0, x1, y1 = np.rint(box).astype(int)
    mask = np.zeros(shape, bool)
    if x1 > x0 and y1 > y0:
        warp = np.column_stack([np.eye(2) * scale, (np.array([x0, y0]) + 0.5) * scale + offset - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mask[y0:y1, x0:x1] = (
            cv2.warpAffine(logits, warp, (x1 - x0, y1 - y0), flags=flags, borderMode=cv2.BORDER_REPLICATE) > 0
        )
    return mask
