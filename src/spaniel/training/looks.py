"""The crops from which the close look learns, and its loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spaniel.geometry import Array
from spaniel.perception.boxes import area, overlap
from spaniel.perception.crops import CROP, averaged, crops_of, sampled, sizes
from spaniel.perception.network import CELL, STEP, peaks, strongest
from spaniel.training.targets import Example

_MOST_OBJECTS, _MOST_PROPOSALS = 72, 40
_MATCH = 0.35


@dataclass(frozen=True, eq=False)
class Looks:
    crops: Tensor
    """(N, 4, CROP, CROP)."""
    matched: Tensor
    """bool (N,): whether the crop is of an object. The rest have a row for each of those."""
    classes: Tensor
    corrections: Tensor
    """(M, 4), in shares of the proposed box's size."""
    shapes: Tensor
    """(M, 16, 8, 8), as the network gives them."""
    outlined: Tensor


def _draw(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices, with as few repeats as the weights allow."""
    marks: Array = (np.arange(count) + rng.random()) * weights.sum() / count
    return np.searchsorted(np.cumsum(weights), marks)


def _fits(boxes: Array, example: Example) -> Array:
    """The overlap (N, 1 + objects) of each box with no object, which is 0, and with each object."""
    return np.column_stack([np.zeros(len(boxes)), overlap(boxes[:, None], example.boxes[None])])


def _objects(examples: Sequence[Example], rng: np.random.Generator) -> tuple[Array, Array]:
    """True boxes, a little displaced, and the example of each. Rare classes come more often."""
    sources = np.repeat(np.arange(len(examples)), [len(each.boxes) for each in examples])
    boxes, classes = (
        np.vstack([each.boxes for each in examples]),
        np.hstack([each.classes for each in examples]),
    )
    seen = (sizes(boxes).min(axis=1) >= 3) & (area(boxes) >= 36)
    if not seen.any():
        return boxes[seen], sources[seen]
    boxes, sources, classes = boxes[seen], sources[seen], classes[seen]
    weights = np.bincount(classes)[classes] ** -0.3 * np.minimum(area(boxes) / 150, 1) ** 0.5
    chosen = _draw(weights, min(2 * len(boxes), _MOST_OBJECTS), rng)
    slips = rng.uniform(0.02, 0.13, (len(chosen), 1)) * rng.normal(size=(len(chosen), 4)).clip(-2.5, 2.5)
    return boxes[chosen] + slips * sizes(boxes[chosen]), sources[chosen]


def _proposals(
    examples: Sequence[Example], presence: Array, sides: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """What the glance proposes, above all where it is sure and wrong, and the example of each."""
    found = []
    for number, example in enumerate(examples):
        boxes, chances = strongest(*peaks(presence[number, 0], sides[number], *example.owners.shape[::-1]))
        weights = chances * (1.1 - _fits(boxes, example).max(axis=1)) * area(boxes) ** 0.2
        found.append(np.column_stack([boxes, np.full(len(boxes), number), weights]))
    rows = np.vstack(found)
    rows = rows[np.argsort(rng.exponential(size=len(rows)) / rows[:, 5])[:_MOST_PROPOSALS]]
    return rows[:, :4], rows[:, 4]


def looks_at(examples: Sequence[Example], glance: Sequence[Tensor], rng: np.random.Generator) -> Looks:
    presence, sides = (maps.detach().float().cpu().numpy() for maps in glance)
    anywhere = np.tile(rng.uniform(0, min(examples[0].owners.shape) - 24, (2, 2)), 2) + np.array(
        [0, 0, 24, 24]
    )
    drawn = _objects(examples, rng), _proposals(examples, presence, sides, rng), (anywhere, np.zeros(2))
    every_box, sources = (np.concatenate(parts) for parts in zip(*drawn, strict=True))
    parts = []
    for number in np.unique(sources).astype(int):
        example = examples[number]
        boxes = every_box[sources == number]
        last = np.subtract(example.owners.shape[::-1], example.tile)
        corners = ((boxes[:, :2] + boxes[:, 2:]) / 2 // example.tile * example.tile).clip(0, last)
        frames = np.hstack([corners, corners + example.tile])
        boxes = boxes.clip(np.tile(frames[:, :2], 2), np.tile(frames[:, 2:], 2))
        fits = _fits(boxes, example)
        matched = fits.max(axis=1) >= _MATCH
        near, owner = boxes[matched], fits[matched].argmax(axis=1)
        shapes: Array = np.empty((0, CROP, CROP, 1), np.float32)
        if len(near):
            owners = sampled(example.owners, near, cv2.INTER_NEAREST, 0)
            own = owners.reshape(len(near), -1) == owner[:, None].astype(np.int16)
            shapes = averaged(own.view(np.uint8).reshape(owners.shape) * np.uint8(255)) / 255
        parts.append(
            (
                crops_of(example.image, boxes, frames),
                matched,
                example.classes[owner - 1].astype(np.int64),
                ((example.boxes[owner - 1] - near) / sizes(near)).astype(np.float32),
                shapes[..., 0],
                example.outlined[owner - 1],
            )
        )
    crops, *known, masks, outlined = (
        torch.from_numpy(np.concatenate(each)).to(glance[0].device) for each in zip(*parts, strict=True)
    )
    cells = masks.unflatten(2, (-1, CELL)).unflatten(1, (-1, CELL)).permute(0, 2, 4, 1, 3).flatten(1, 2)
    return Looks(crops.permute(0, 3, 1, 2), known[0], known[1], known[2], cells, outlined)


def look_losses(outputs: Sequence[Tensor], looks: Looks) -> Tensor:
    """The losses of classes, boxes, expected overlaps and masks, (4,)."""
    classes, fit, shapes = (each.float() for each in outputs)
    classes, fit = classes.flatten(1)[looks.matched], fit.flatten(1)
    corrections = STEP * fit[looks.matched, :4]
    with torch.no_grad():
        unit = fit.new_tensor([0, 0, 1, 1])
        guess, truth = unit + corrections, unit + looks.corrections
        inner = torch.minimum(guess[:, 2:], truth[:, 2:]) - torch.maximum(guess[:, :2], truth[:, :2])
        shared, guessed, true = (
            part.clamp(min=0).prod(1)
            for part in (inner, *(box[:, 2:] - box[:, :2] for box in (guess, truth)))
        )
        # The score to be earned rises steeply past the overlap at which a detection counts.
        earned, overlaps = torch.zeros_like(fit[:, 4]), shared / (guessed + true - shared)
        earned[looks.matched] = ((overlaps - 0.3) / 0.68).clamp(0, 1).sqrt() * (overlaps / 0.6).clamp(
            max=1
        ) ** 2
    outlined = shapes[looks.matched][looks.outlined], looks.shapes[looks.outlined]
    sums = (
        functional.cross_entropy(classes, looks.classes, reduction="sum", label_smoothing=0.005),
        1.5 * (5 * (corrections - looks.corrections).abs()).log1p().sum() / 2,
        2 * functional.binary_cross_entropy_with_logits(fit[:, 4], earned, reduction="sum"),
        4 * functional.binary_cross_entropy_with_logits(*outlined, reduction="sum") / CROP**2,
    )
    return torch.stack(sums) / max(len(fit), 16)
