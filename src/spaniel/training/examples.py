"""Labelled pictures, singly and stacked into tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from spaniel.geometry import Array
from spaniel.perception.boxes import area

CANVAS = 384
"""The side of a training picture."""
SLOTS = 256
"""A stacked picture has this many rows for objects. The first stands for the background."""


@dataclass(frozen=True, eq=False)
class Example:
    image: Array
    """uint8 RGB (H, W, 3)."""
    owners: Array
    """int16 (H, W): one more than the index of the object at each pixel, or 0."""
    boxes: Array
    """(N, 4)."""
    classes: Array
    """(N,)."""
    outlined: Array
    """bool (N,): whether `owners` follows the object's outline, or is only a shape within its box."""
    tile: tuple[int, int] = (CANVAS, CANVAS)
    """The width and height of the pictures of which it is joined."""


def mosaic(rows: Sequence[Sequence[Example]]) -> Example:
    """Join equally sized examples into one. Small tiles put many objects into few pixels."""
    height, width = rows[0][0].owners.shape
    owners = np.empty((height * len(rows), width * len(rows[0])), np.int16)
    boxes, count = [], 0
    for down, row in enumerate(rows):
        for across, tile in enumerate(row):
            x, y = across * width, down * height
            owners[y : y + height, x : x + width] = tile.owners + (tile.owners > 0) * np.int16(count)
            boxes.append(np.add(tile.boxes, (x, y, x, y)))
            count += len(tile.boxes)
    tiles = [tile for row in rows for tile in row]
    return Example(
        cv2.vconcat([cv2.hconcat([tile.image for tile in row]) for row in rows]),
        owners,
        np.concatenate(boxes),
        np.concatenate([tile.classes for tile in tiles]),
        np.concatenate([tile.outlined for tile in tiles]),
        (width, height),
    )


class Batch(NamedTuple):
    """The members of `Example` for B pictures. `owners` indexes the rows of the three that follow it."""

    images: Tensor
    owners: Tensor
    """uint8 (B, H, W)."""
    boxes: Tensor
    """(B, SLOTS, 4), and empty in the rows that hold no object."""
    classes: Tensor
    outlined: Tensor
    tiles: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device) for part in self))

    def mirrored(self) -> "Batch":
        left, top, right, bottom = self.boxes.unbind(2)
        width = self.owners.shape[2]
        boxes = torch.stack([width - right, top, width - left, bottom], 2)
        return self._replace(images=self.images.flip(2), owners=self.owners.flip(2), boxes=boxes)


def stacked(examples: Sequence[Example]) -> Batch:
    """Examples of one size. Where one shows more objects than there are slots, it keeps the largest."""
    rows = []
    for example in examples:
        areas = area(example.boxes)
        kept = np.argsort(-areas, kind="stable")[: min(np.count_nonzero(areas > 0), SLOTS - 1)]
        slots, spare = np.zeros(len(areas) + 1, np.uint8), (1, SLOTS - 1 - len(kept))
        slots[kept + 1] = np.arange(1, len(kept) + 1)
        rows.append(
            (
                example.image,
                slots.take(example.owners),
                np.pad(example.boxes[kept].astype(np.float32), (spare, (0, 0))),
                np.pad(example.classes[kept].astype(np.int64), spare),
                np.pad(example.outlined[kept], spare),
                np.array(example.tile, np.float32),
            )
        )
    return Batch(*(torch.from_numpy(np.stack(part)) for part in zip(*rows, strict=True)))
