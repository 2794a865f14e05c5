"""What the glance should say about a picture, and the loss that measures how far off it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spaniel.geometry import Array
from spaniel.perception.network import CELL

CANVAS = 384
"""The side of a training picture."""
_THINNEST = 3.0
"""Slivers under this many pixels across count neither as objects nor as background."""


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


@dataclass(frozen=True, eq=False)
class Batch:
    images: Tensor
    """uint8 (B, H, W, 3)."""
    cells: Tensor
    """(M,): the flat indices of the cells that lie on an object. The rest describe those."""
    sides: Tensor
    """(M, 4), in cells."""
    middle: Tensor
    """1 in the middle of the object, and falling to 0 at its edge."""
    weights: Tensor
    """Lower on large objects, which have many cells."""


def _middle(owner: Array, x: Array, y: Array, counts: Array) -> Array:
    """Judged by each object's own second moments, so that a leaning spine has its middle along its axis."""

    def mean(values: Array) -> Array:
        means: Array = np.bincount(owner, values)[owner] / counts
        return means

    dx, dy = x - mean(x), y - mean(y)
    xx, xy, yy = mean(dx * dx) + 0.15, mean(dx * dy), mean(dy * dy) + 0.15
    distance = np.sqrt((yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy))
    middle: Array = ((1.9 - distance) / 0.9).clip(0, 1)
    return middle


def batch_of(examples: Sequence[Example], device: torch.device) -> Batch:
    """Stack examples of one size."""
    tall = mosaic([[example] for example in examples])
    grid = tall.owners[CELL // 2 :: CELL, CELL // 2 :: CELL]
    y, x = np.nonzero(grid)
    owner = grid[y, x].astype(np.intp) - 1
    counts = np.bincount(owner)[owner]
    boxes = tall.boxes[owner]
    sides = (boxes / CELL - np.column_stack([x, y, x, y]) - 0.5) * (-1, -1, 1, 1)
    weights = np.minimum((16 / counts) ** 0.7, 2) * ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _THINNEST)

    def real(values: Array) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(device)

    return Batch(
        torch.from_numpy(tall.image.reshape(len(examples), -1, *tall.image.shape[1:])).to(device),
        torch.from_numpy(y * grid.shape[1] + x).to(device),
        real(sides),
        real(_middle(owner, x, y, counts)),
        real(weights),
    )


def glance_losses(outputs: Sequence[Tensor], batch: Batch) -> Tensor:
    """The losses of presence and of boxes, (2,). A cell should score the overlap that its box earns."""
    logits, sides = (maps.permute(0, 2, 3, 1).flatten(0, 2) for maps in outputs)
    logits, raw = logits.float()[:, 0], sides[batch.cells].float()
    reach = raw.clamp(-3, 8).sinh()
    span = (batch.sides[:, :2] + batch.sides[:, 2:]).clamp(min=0.5)
    error = ((reach - batch.sides).abs() / span.repeat(1, 2)).sum(1)
    # The second term draws in guesses that are far too small, where the first has little slope.
    misfit = error.log1p() + 0.05 * (raw - batch.sides.asinh()).abs().sum(1)
    share = batch.weights * (batch.middle + 0.15)
    total = share.sum().clamp(min=50)

    with torch.no_grad():
        least = torch.minimum(reach, batch.sides)
        shared, guessed = ((part[:, :2] + part[:, 2:]).clamp(min=0).prod(1) for part in (least, reach))
        wanted = torch.zeros_like(logits)
        wanted[batch.cells] = batch.middle * shared / (guessed + span.prod(1) - shared)
        weights = 0.5 * logits.sigmoid() + 0.05  # Easy background gets little heed.
        weights[batch.cells] = batch.weights
    presence = functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")
    return torch.stack([2 * presence, 3 * (misfit * share).sum()]) / total
