"""The crops from which the close look learns, and its loss. All of it runs on the training device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from spaniel.perception.crops import CONTEXT, CROP, FINE, LEAST_SPREAD, OUTSIDE, RIM
from spaniel.perception.network import CELL, STEP
from spaniel.training.examples import SLOTS, Batch
from spaniel.training.targets import cell_centres

_OBJECTS, _PROPOSALS, _PEAKS = 22, 14, 96
"""For each picture of a batch."""
_MATCH = 0.35


class Looks(NamedTuple):
    crops: Tensor
    """(N, 4, CROP, CROP)."""
    matched: Tensor
    """bool (N,): whether the crop is of an object. The rest mean nothing where it is not."""
    classes: Tensor
    corrections: Tensor
    """(N, 4), in shares of the proposed box's size."""
    shapes: Tensor
    """(N, 16, 8, 8), as the network gives them."""
    outlined: Tensor


def _size(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)


def _overlap(a: Tensor, b: Tensor) -> Tensor:
    inner = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = inner.clamp(min=0).prod(-1)
    return shared / (_size(a).prod(-1) + _size(b).prod(-1) - shared).clamp(min=1e-6)


def true_boxes(batch: Batch) -> tuple[Tensor, Tensor]:
    """Objects' boxes, a little displaced, and the picture of each. Rare classes come more often."""
    boxes, classes = batch.boxes.flatten(0, 1), batch.classes.flatten()
    areas = _size(boxes).prod(1)
    seen = ((_size(boxes).amin(1) >= 3) & (areas >= 36)).nonzero()[:, 0]
    weights = classes[seen].bincount()[classes[seen]] ** -0.5 * (areas[seen] / 64).clamp(max=1)
    count = min(2 * len(seen), _OBJECTS * len(batch.boxes))
    # Evenly spaced marks give as few repeats as the weights allow.
    marks = (torch.arange(count, device=boxes.device) + torch.rand(())) * weights.sum() / count
    chosen = seen[torch.searchsorted(weights.cumsum(0)[:-1], marks)]
    boxes = boxes[chosen]
    slips = torch.empty_like(boxes[:, :1]).uniform_(0.02, 0.13) * torch.randn_like(boxes).clamp(-2.5, 2.5)
    return boxes + slips * _size(boxes).repeat(1, 2), chosen // SLOTS


def proposed_boxes(batch: Batch, glance: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """What the glance proposes, above all where it is sure and wrong, and the picture of each."""
    presence, sides = (maps.detach().float() for maps in glance)
    peaks = presence.sigmoid() * (presence == functional.max_pool2d(presence, 3, 1, 1))
    chances, cells = peaks.flatten(1).topk(_PEAKS)
    reach = sides.flatten(2).mT.take_along_dim(cells[..., None], 1).clamp(0.25, 8).sinh()
    centres = cell_centres(presence)[cells]
    boxes = CELL * torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
    fits = _overlap(boxes[:, :, None], batch.boxes[:, None]).amax(2)
    weights = (chances**1.3 * (1.1 - fits) * _size(boxes).prod(2) ** 0.2).flatten()
    chosen = (weights / torch.empty_like(weights).exponential_()).topk(_PROPOSALS * len(boxes)).indices
    return boxes.flatten(0, 1)[chosen], chosen // _PEAKS


def looks_at(batch: Batch, boxes: Tensor, pictures: Tensor) -> Looks:
    """The crops are those of `crops_of`, had the tile under each box been the whole image."""
    count, height, width = batch.owners.shape
    tiles = batch.tiles[pictures]
    low = ((boxes[:, :2] + boxes[:, 2:]) / 2).clamp(0, max(width, height) - 1) // tiles * tiles
    high = low + tiles
    boxes = boxes.clamp(low.repeat(1, 2), high.repeat(1, 2))
    window = CONTEXT * _size(boxes) + RIM
    steps = (torch.arange(CROP * FINE, device=boxes.device) + 0.5) / (CROP * FINE) - 0.5
    places = (boxes[:, :2] + boxes[:, 2:])[..., None] / 2 + window[..., None] * steps
    low, high = low[..., None], high[..., None]
    across, down = (torch.minimum(places - low, high - places) + 0.5).clamp(0, 1).unbind(1)
    inside = down[:, :, None] * across[:, None]

    # The pictures stand one under another, so that one call samples them all.
    x, y = places.clamp(low + 0.5, high - 0.5).unbind(1)
    x, y = 2 * x / width - 1, 2 * (y / height + pictures[:, None]) / count - 1
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3).flatten(0, 1)[None]

    def sampled(planes: Tensor, mode: str) -> Tensor:
        samples = functional.grid_sample(planes[None].float(), grid, mode, align_corners=False)
        return torch.unflatten(samples[0], 1, (len(boxes), -1))

    colours = sampled(batch.images.flatten(0, 1).permute(2, 0, 1), "bilinear").sub_(OUTSIDE).mul_(inside)
    colours = functional.avg_pool2d(colours, FINE).transpose(0, 1)
    spread, mean = torch.std_mean(colours, (1, 2, 3), correction=0, keepdim=True)
    stretch = (window[:, 0] / window[:, 1]).log()[:, None, None, None].expand(-1, 1, CROP, CROP)
    crops = torch.cat([(colours - mean) / (spread + LEAST_SPREAD), stretch], 1)

    fits, owner = _overlap(boxes[:, None], batch.boxes[pictures]).max(1)
    own = sampled(batch.owners.flatten(0, 1)[None], "nearest")[0] == owner[:, None, None]
    shapes = functional.avg_pool2d((own & (inside > 0.5))[:, None].float(), FINE)
    return Looks(
        crops.contiguous(memory_format=torch.channels_last),
        fits >= _MATCH,
        batch.classes[pictures, owner],
        (batch.boxes[pictures, owner] - boxes) / _size(boxes).clamp(min=1).repeat(1, 2),
        functional.pixel_unshuffle(shapes, CELL),
        batch.outlined[pictures, owner],
    )


def look_losses(outputs: Sequence[Tensor], looks: Looks) -> Tensor:
    """The losses of classes, boxes, expected overlaps and masks, (4,)."""
    classes, fit, shapes = (each.float() for each in outputs)
    corrections, quality = STEP * fit[:, :4, 0, 0], fit[:, 4, 0, 0]
    with torch.no_grad():
        unit = torch.arange(4, device=fit.device) // 2
        overlaps = _overlap(unit + corrections, unit + looks.corrections) * looks.matched
        # The score to be earned rises steeply past the overlap at which a detection counts.
        earned = ((overlaps - 0.3) / 0.68).clamp(0, 1).sqrt() * (overlaps / 0.6).clamp(max=1) ** 2
    surprise = functional.binary_cross_entropy_with_logits
    losses = (
        looks.matched
        * functional.cross_entropy(
            classes.flatten(1), looks.classes, reduction="none", label_smoothing=0.003
        ),
        looks.matched * 0.6 * (5 * (corrections - looks.corrections).abs()).log1p().sum(1),
        2 * surprise(quality, earned, reduction="none"),
        (looks.matched & looks.outlined)
        * 4
        * surprise(shapes, looks.shapes, reduction="none").mean((1, 2, 3)),
    )
    return torch.stack(losses).mean(1)
