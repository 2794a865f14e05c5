"""What the glance should say about a picture, and the loss that measures how far off it is."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from spaniel.perception.network import CELL
from spaniel.training.examples import SLOTS, Batch

_THINNEST = 3.0
"""Slivers under this many pixels across count neither as objects nor as background."""


class Targets(NamedTuple):
    """A row for each cell of each picture."""

    on_object: Tensor
    sides: Tensor
    """(M, 4), in cells."""
    middle: Tensor
    """1 in the middle of the object, and falling to 0 at its edge."""
    weights: Tensor
    """Lower on large objects, which have many cells, and 0 on the background."""


def cell_centres(maps: Tensor) -> Tensor:
    """x and y (H * W, 2), in cells, for maps (..., H, W)."""
    rows, columns = (torch.arange(count, device=maps.device) + 0.5 for count in maps.shape[-2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2).flatten(0, 1)


def targets_of(batch: Batch) -> Targets:
    grid = batch.owners[:, CELL // 2 :: CELL, CELL // 2 :: CELL]
    owner = (grid + SLOTS * torch.arange(len(grid), device=grid.device)[:, None, None]).flatten()
    centres, on_object = cell_centres(grid).repeat(len(grid), 1), grid.flatten() > 0

    def summed(values: Tensor) -> Tensor:
        return values.new_zeros(SLOTS * len(grid), values.shape[1]).index_add_(0, owner, values)[owner]

    # The middle is judged by each object's own second moments, so that a leaning spine has it along its axis.
    counts = summed(torch.ones_like(centres[:, :1]))
    dx, dy = (centres - summed(centres) / counts).unbind(1)
    xx, xy, yy = (summed(torch.stack([dx * dx + 0.15, dx * dy, dy * dy + 0.15], 1)) / counts).unbind(1)
    distance = ((yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)).clamp(min=0).sqrt()
    low, high = (batch.boxes.flatten(0, 1)[owner] / CELL).chunk(2, 1)
    return Targets(
        on_object,
        torch.cat([centres - low, high - centres], 1),
        ((1.9 - distance) / 0.9).clamp(0, 1) * on_object,
        ((16 / counts[:, 0]) ** 0.7).clamp(max=2) * ((high - low).amin(1) >= _THINNEST / CELL),
    )


def glance_losses(outputs: Sequence[Tensor], targets: Targets) -> Tensor:
    """The losses of presence and of boxes, (2,). A cell should score the overlap that its box earns."""
    logits, raw = (maps.permute(0, 2, 3, 1).flatten(0, 2).float() for maps in outputs)
    logits, reach = logits[:, 0], raw.clamp(-3, 8).sinh()
    span = (targets.sides[:, :2] + targets.sides[:, 2:]).clamp(min=0.5)
    error = ((reach - targets.sides).abs() / span.repeat(1, 2)).sum(1)
    # The second term draws in guesses that are far too small, where the first has little slope.
    misfit = error.log1p() + 0.05 * (raw - targets.sides.asinh()).abs().sum(1)
    share = targets.weights * (targets.middle + 0.15)

    with torch.no_grad():
        least = torch.minimum(reach, targets.sides)
        shared, guessed = ((part[:, :2] + part[:, 2:]).clamp(min=0).prod(1) for part in (least, reach))
        wanted = targets.middle * shared / (guessed + span.prod(1) - shared)
        # Easy background gets little heed.
        weights = torch.where(targets.on_object, targets.weights, 0.5 * logits.sigmoid() + 0.05)
    presence = functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")
    return torch.stack([2 * presence, 3 * (misfit * share).sum()]) / share.sum().clamp(min=50)
