"""Square crops round boxes of any size and shape, and the way back into the image."""

import cv2
import numpy as np

from spaniel.geometry import Array

CROP = 32
FINE = 3
"""A crop's pixel is the mean of this many samples each way."""
CONTEXT, RIM = 1.4, 2.0
"""A crop shows this many times its box, and this many pixels more."""
OUTSIDE = 128
LEAST_SPREAD = 3.0


def sizes(boxes: Array) -> Array:
    """Width, height, width, height (..., 4)."""
    return np.tile(boxes[..., 2:] - boxes[..., :2], 2)


def _window(boxes: Array) -> tuple[Array, Array]:
    """The corner and the size (..., 2) of what the crop shows."""
    size = CONTEXT * (boxes[..., 2:] - boxes[..., :2]) + RIM
    return (boxes[..., :2] + boxes[..., 2:] - size) / 2, size


def in_crop(pixels: Array, boxes: Array) -> Array:
    """Where pixels (..., 2) of the image lie in the crops of boxes (..., 4)."""
    corner, size = _window(boxes)
    inside: Array = CROP * (pixels - corner) / size
    return inside


def crops_of(image: Array, boxes: Array) -> Array:
    """(N, CROP, CROP, 4): RGB at a standard brightness and contrast, and how far the crop was stretched."""
    side, flags = CROP * FINE, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    samples, (corners, extents) = np.empty((len(boxes), side, side, 3), np.uint8), _window(boxes)
    for sample, (x, y), (across, down) in zip(
        samples, corners.tolist(), (extents / side).tolist(), strict=True
    ):
        warp = np.array([[across, 0, x + across / 2 - 0.5], [0, down, y + down / 2 - 0.5]])
        cv2.warpAffine(image, warp, (side, side), sample, flags, borderValue=(OUTSIDE,) * 3)
    small = cv2.resize(samples.reshape(-1, side, 3), (CROP, CROP * len(boxes)), interpolation=cv2.INTER_AREA)
    colours = small.reshape(-1, CROP, CROP, 3).astype(np.float32)
    colours -= colours.mean(axis=(1, 2, 3), keepdims=True)
    crops = np.empty((len(boxes), CROP, CROP, 4), np.float32)
    crops[..., :3] = colours / (colours.std(axis=(1, 2, 3), keepdims=True) + LEAST_SPREAD)
    crops[..., 3] = np.log(np.divide(*extents.T))[:, None, None]
    return crops


def pasted(logits: Array, box: Array, shape: tuple[int, ...]) -> Array:
    """The bool mask of an image of this shape, from the logits (CROP, CROP) of the box's crop."""
    (corner, size), mask = _window(box), np.zeros(shape, bool)
    (x0, y0), (x1, y1) = np.rint([corner, corner + size]).astype(int).clip(0, shape[::-1])
    if x1 > x0 and y1 > y0:
        warp = np.column_stack([np.diag(CROP / size), in_crop(np.array([x0, y0]) + 0.5, box) - 0.5])
        flags, edge = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        shares = (1 + np.tanh(logits / 2)) / 2  # Shares of a pixel place an edge better than logits do.
        mask[y0:y1, x0:x1] = cv2.warpAffine(shares, warp, (x1 - x0, y1 - y0), None, flags, edge) > 0.5
    return mask
