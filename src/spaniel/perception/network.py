"""Runs Spaniel's own network, which first glances over the image and then looks closely at what it noticed.

The glance gives, for each cell of 4 x 4 pixels:
- `presence`: a logit, high in the middle of any object if the cell's box is good;
- `sides`: the distances from the cell's centre to the left, top, right and bottom of that object, as
  asinh(pixels / 4), which is fine for small objects and still reaches across large ones.

The close look takes a crop round each proposed box, always of one size and contrast, and gives:
- `classes`: a logit for each class;
- `fit`: four corrections to the box, in tenths of its size, and a logit of the overlap that it then earns;
- `shape`: a logit for each pixel of the crop, high on the object, as 8 x 8 cells of 4 x 4.
"""

import math
from typing import Any, Self

import cv2
import numpy as np
from pydantic import BaseModel, Field

from spaniel.geometry import Array
from spaniel.perception.boxes import LEAST_SCORE, as_box, clipped, overlap
from spaniel.perception.crops import CROP, crops_of, in_crop, pasted, sizes
from spaniel.perception.detection import Detection

CELL = 4
GRAIN = 32
"""The image that the network takes has sides that are multiples of this."""
GLANCE, LOOK = ("presence", "sides"), ("classes", "fit", "shape")
STEP = 0.1
_LEAST_PRESENCE = 0.18
_MOST_PROPOSALS = 200
_MOST_SECOND_LOOKS = 12
"""So many of the best objects are looked at again, through a crop that their first look has centred."""
_COARSE = 4
"""A second glance, at the image shrunk this many times, takes in objects that are too large for the first."""
_LARGE = 44
_NO_IMAGE, _NO_CROPS = np.zeros((0, 3, GRAIN, GRAIN), np.float32), np.zeros((0, 4, CROP, CROP), np.float32)


class Card(BaseModel, frozen=True):
    """What a model file says about itself."""

    labels: tuple[str, ...]
    hidden: tuple[str, ...] = ()
    """Look-alikes that the network learned to tell from the labels, and leaves out of its reports."""
    size: int = Field(default=640, ge=GRAIN)
    """Images with a longer side than this are shrunk to it."""
    masks: bool = True
    """False if it learned from boxes alone."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.labels + self.hidden


def shrunk(image: Array, size: int) -> Array:
    """The image with no side longer than `size`."""
    height, width = image.shape[:2]
    if (scale := size / max(height, width)) >= 1:
        return image
    shape = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image, shape, interpolation=cv2.INTER_AREA)


class NetworkDetector:
    """A `Detector` over an ONNX Runtime session. Each half of the graph idles while it is given nothing."""

    def __init__(self, session: Any, card: Card) -> None:
        self.labels = card.labels
        self.card = card
        self._session = session

    def with_look_alikes(self) -> Self:
        """The same network, reporting its hidden classes too."""
        return type(self)(
            self._session, self.card.model_copy(update={"labels": self.card.classes, "hidden": ()})
        )

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        small = shrunk(image, self.card.size)
        small = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB) if small.ndim == 2 else np.ascontiguousarray(small)
        proposed, presence = self._propose(small)
        if not len(proposed):
            return []
        boxes, quality, chances, shapes = self._look(small, proposed)
        prior = presence**0.35
        kept = _distinct(boxes, quality * prior, proposed, shapes if self.card.masks else None)
        shown = (quality * prior * chances[:, : len(self.labels)].max(axis=1))[kept]
        if len(again := kept[shown > 0.15][:_MOST_SECOND_LOOKS]):
            proposed[again] = boxes[again]
            closer, sure, likely, shapes[again] = self._look(small, proposed[again])
            boxes[again] += 0.65 * (closer - boxes[again])
            quality[again], chances[again] = (quality[again] + sure) / 2, (chances[again] + likely) / 2
        scores = (quality * prior)[:, None] * chances[:, : len(self.labels)]
        best, scale = scores.max(axis=1), _scale(small, image)
        return [
            Detection(
                self.labels[scores[index].argmax()],
                float(best[index]),
                as_box(boxes[index] * scale),
                pasted(shapes[index], proposed[index] * scale, image.shape[:2])
                if masks and self.card.masks
                else None,
            )
            for index in sorted(kept, key=lambda index: -best[index])
            if best[index] >= LEAST_SCORE
        ]

    def _look(self, image: Array, proposed: Array) -> tuple[Array, Array, Array, Array]:
        """Better boxes, their quality, the chance of each class, and the logits of the masks."""
        inputs = {"image": _NO_IMAGE, "crops": crops_of(image, proposed).transpose(0, 3, 1, 2)}
        classes, fit, cells = self._session.run(LOOK, inputs)
        classes, fit = classes[..., 0, 0], fit[..., 0, 0]
        boxes = clipped(proposed + STEP * fit[:, :4] * sizes(proposed), *image.shape[1::-1])
        odds = np.exp(classes - classes.max(axis=1, keepdims=True))
        shapes = cells.reshape(-1, CELL, CELL, *cells.shape[2:]).transpose(0, 3, 1, 4, 2)
        return (
            boxes,
            _chance(fit[:, 4]) * (sizes(boxes).min(axis=1) >= 1),
            odds / odds.sum(axis=1, keepdims=True),
            shapes.reshape(-1, CROP, CROP),
        )

    def _propose(self, image: Array) -> tuple[Array, Array]:
        coarse = shrunk(image, math.ceil(max(image.shape[:2]) / _COARSE))
        (boxes, chances), (more, theirs) = self._glance(image), self._glance(coarse)
        more = more * _scale(coarse, image)
        large = sizes(more).min(axis=1) > _LARGE
        return strongest(np.vstack([boxes, more[large]]), np.hstack([chances, theirs[large]]))

    def _glance(self, image: Array) -> tuple[Array, Array]:
        height, width, _ = image.shape
        tensor = np.zeros((1, 3, height + -height % GRAIN, width + -width % GRAIN), np.float32)
        for plane, colour in zip(tensor[0, :, :height, :width], cv2.split(image), strict=True):
            cv2.addWeighted(colour, 1 / 127.5, colour, 0, -1, plane, cv2.CV_32F)
        presence, sides = self._session.run(GLANCE, {"image": tensor, "crops": _NO_CROPS})
        return peaks(presence[0, 0], sides[0], width, height)


def _scale(small: Array, large: Array) -> Array:
    return np.tile(np.divide(large.shape[1::-1], small.shape[1::-1]), 2)


def _chance(logits: Array) -> Array:
    chances: Array = 1 / (1 + np.exp(-logits.clip(-30, 30)))
    return chances


def peaks(presence: Array, sides: Array, width: int, height: int) -> tuple[Array, Array]:
    """The boxes (N, 4) and chances (N,) of the cells that outdo their neighbours."""
    least = np.log(_LEAST_PRESENCE / (1 - _LEAST_PRESENCE))
    rows, columns = np.nonzero((presence > least) & (presence == cv2.dilate(presence, np.ones((3, 3)))))
    reach = np.sinh(sides[:, rows, columns].T.clip(-1, 8)) * (-1, -1, 1, 1)
    boxes = clipped(CELL * (np.column_stack([columns, rows, columns, rows]) + 0.5 + reach), width, height)
    real = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 2
    return boxes[real], _chance(presence[rows, columns])[real]


def strongest(boxes: Array, chances: Array) -> tuple[Array, Array]:
    """Those that no better one resembles."""
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    kept = np.array(cv2.dnn.NMSBoxes(rectangles, chances.tolist(), 0, 0.6), int)[:_MOST_PROPOSALS]
    return boxes[kept], chances[kept]


def _distinct(boxes: Array, quality: Array, proposed: Array, shapes: Array | None) -> Array:
    """One index for each object. Leaning books share most of a box, so masks decide where there are any."""
    shared = overlap(boxes[:, None], boxes[None])
    same = shared > 0.55
    if shapes is not None:
        x, y = np.moveaxis(in_crop((boxes[:, :2] + boxes[:, 2:]) / 2, proposed[:, None]), 2, 0)
        x, y = (each.astype(int).clip(0, CROP - 1) for each in (x, y))
        same = (shared > 0.75) | ((shared > 0.15) & (shapes[np.arange(len(boxes))[:, None], y, x] > 0))
    kept, left = [], quality >= LEAST_SCORE
    for index in np.argsort(-quality, kind="stable").tolist():
        if left[index]:
            kept.append(index)
            left &= ~same[index]
    return np.array(kept, int)
