"""Runs Spaniel's own network.

Each cell of 4 x 4 pixels gives:
- `scores`: a logit for each class, high in the middle of an object if the cell's box is good;
- `sides`: the distances from the cell's centre to the left, top, right and bottom of its object, as
  asinh(pixels / 4), which is fine for small objects and still reaches across large ones;
- `interior`: a logit for each of its 16 pixels, high where the pixel and its neighbours share one object.
"""

from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, Field

from spaniel.geometry import Array
from spaniel.perception.boxes import LEAST_SCORE, MOST_DETECTIONS, as_box, clipped, overlap
from spaniel.perception.detection import Detection

CELL = 4
GRAIN = 32
"""The network's input has sides that are multiples of this."""
OUTPUTS = ("scores", "sides", "interior")
_SAME_OBJECT = 0.55
_MOST_VOTES = 6000
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Card(BaseModel, frozen=True):
    """What a model file says about itself."""

    labels: tuple[str, ...]
    hidden: tuple[str, ...] = ()
    """Look-alikes that the network learned to tell from the labels, and never reports."""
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
    """A `Detector` over an ONNX Runtime session. Cells vote for boxes, and then form their object's mask."""

    def __init__(self, session: Any, card: Card) -> None:
        self.labels = card.labels
        self.card = card
        self._session = session

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        small = shrunk(image, self.card.size)
        height, width = small.shape[:2]
        logits, sides, interior = (maps[0] for maps in self._session.run(OUTPUTS, {"image": _tensor(small)}))
        boxes, scores = _elect(logits, sides, width, height)
        shown = scores[:, : len(self.labels)]
        best = shown.max(axis=1)
        owners = None
        if masks and self.card.masks and len(boxes):
            owners = _owners(boxes, scores.max(axis=1), sides, interior)[:height, :width]
            owners = cv2.resize(owners, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        boxes = boxes * np.tile(np.divide(image.shape[1::-1], (width, height)), 2)
        return [
            Detection(
                self.labels[shown[index].argmax()],
                float(best[index]),
                as_box(boxes[index]),
                None if owners is None else owners == index + 1,
            )
            for index in np.argsort(-best, kind="stable")
            if best[index] >= LEAST_SCORE
        ]


def _tensor(image: Array) -> Array:
    height, width = image.shape[:2]
    tensor = np.zeros((1, 3, height + -height % GRAIN, width + -width % GRAIN), np.float32)
    for plane, colour in zip(tensor[0], cv2.split(image) if image.ndim == 3 else [image] * 3, strict=True):
        plane[:height, :width] = colour
        plane[:height, :width] *= 1 / 127.5
        plane[:height, :width] -= 1
    return tensor


def _cell_boxes(sides: Array, rows: Array, columns: Array) -> Array:
    centres = np.column_stack([columns, rows, columns, rows]).astype(np.float32) + 0.5
    reach = np.sinh(sides[:, rows, columns].T.clip(-1, 8))
    boxes: Array = CELL * (centres + reach * np.array([-1, -1, 1, 1], np.float32))
    return boxes


def _elect(logits: Array, sides: Array, width: int, height: int) -> tuple[Array, Array]:
    """Boxes (N, 4) and class scores (N, classes): the best cell left, averaged with those that agree."""
    strongest = logits.max(axis=0)
    rows, columns = np.nonzero(strongest > np.log(LEAST_SCORE / (1 - LEAST_SCORE)))
    order = np.argsort(-strongest[rows, columns], kind="stable")[:_MOST_VOTES]
    rows, columns = rows[order], columns[order]
    votes = clipped(_cell_boxes(sides, rows, columns), width, height)
    chances = 1 / (1 + np.exp(-logits[:, rows, columns].T.clip(-30, 30)))
    weights = chances.max(axis=1) ** 4
    left = np.flatnonzero((votes[:, 2:] - votes[:, :2]).min(axis=1) >= 1)
    boxes: list[Array] = []
    scores = []
    while len(left) and len(boxes) < MOST_DETECTIONS:
        agree = overlap(votes[left[0]], votes[left]) > _SAME_OBJECT
        voters, left = left[agree], left[~agree]
        share = weights[voters] / weights[voters].sum()
        boxes.append(share @ votes[voters])
        mean = share @ chances[voters]
        scores.append(mean * (chances[voters[0]].max() / mean.max()))
    return np.reshape(boxes, (-1, 4)), np.reshape(scores, (-1, len(logits)))


def _owners(boxes: Array, scores: Array, sides: Array, interior: Array) -> Array:
    """For each pixel, one more than the index of the box whose object covers it, or 0.

    A cell belongs to the box that is most like its own. From the middles of the cells, ownership spreads
    through interior pixels, so it stops at the seam between two objects wherever in a cell that lies.
    """
    _, height, width = interior.shape
    inside = (interior > 0).reshape(CELL, CELL, height, width)
    rows, columns = np.nonzero(inside[2, 2])
    fit = overlap(_cell_boxes(sides, rows, columns)[:, None], boxes.astype(np.float32)[None])
    winner = (fit * np.sqrt(scores, dtype=np.float32)).argmax(axis=1)
    owners = np.zeros((height * CELL, width * CELL), np.uint16)
    owners[rows * CELL + 2, columns * CELL + 2] = (winner + 1) * (fit[np.arange(len(fit)), winner] > 0.2)
    free = inside.transpose(2, 0, 3, 1).reshape(owners.shape)
    for _ in range(CELL + 1):
        np.copyto(owners, cv2.dilate(owners, _CROSS), where=free & (owners == 0))
    np.copyto(owners, cv2.dilate(owners, _CROSS), where=owners == 0)  # The rim, which is not interior.
    return owners
