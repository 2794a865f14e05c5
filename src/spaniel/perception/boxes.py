"""Arithmetic on boxes, which are x0, y0, x1, y1 in pixels."""

import numpy as np

from spaniel.geometry import Array

LEAST_SCORE = 0.05
MOST_DETECTIONS = 300


def overlap(a: Array, b: Array) -> Array:
    """The intersection over union of boxes (..., 4) that broadcast against each other."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    ratio: Array = shared / np.maximum(area(a) + area(b) - shared, 1e-6)
    return ratio


def area(boxes: Array) -> Array:
    product: Array = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return product


def clipped(boxes: Array, width: int, height: int) -> Array:
    inside: Array = np.clip(boxes, 0, (width, height, width, height))
    return inside


def as_box(values: Array) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = map(float, values)
    return x0, y0, x1, y1
