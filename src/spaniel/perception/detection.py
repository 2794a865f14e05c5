"""What a detector returns, and the edge margin."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spaniel.geometry import Array, Intrinsics

MARGIN = 0.1
"""While searching, boxes whose centre is within this share of the image's size from an edge are dropped."""


@dataclass(frozen=True, eq=False, slots=True)
class Detection:
    label: str
    score: float
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1 in pixels."""
    mask: Array | None = None
    """bool, the size of the whole image; None if the detector gives boxes alone or was not asked."""

    @property
    def centre(self) -> Array:
        x0, y0, x1, y1 = self.box
        return np.array([(x0 + x1) / 2, (y0 + y1) / 2])


class Detector(Protocol):
    @property
    def labels(self) -> Sequence[str]:
        """The classes that it can report."""

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        """Find objects in an upright uint8 image, RGB (H, W, 3) or grey (H, W), best first.

        Masks cost time, so a detector that has them makes them only when `masks` is set.
        """


def inside_margin(pixels: Array, intrinsics: Intrinsics, margin: float = MARGIN) -> Array:
    """Which of the pixels (..., 2) keep the margin from every edge."""
    across, down = pixels[..., 0] / intrinsics.width, pixels[..., 1] / intrinsics.height
    inside: Array = (np.abs(across - 0.5) <= 0.5 - margin) & (np.abs(down - 0.5) <= 0.5 - margin)
    return inside


def drop_at_edges(detections: Iterable[Detection], intrinsics: Intrinsics) -> list[Detection]:
    return [found for found in detections if inside_margin(found.centre, intrinsics)]
