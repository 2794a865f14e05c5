"""Square crops round boxes of any size and shape, and the way back into the image."""

import cv2
import numpy as np

from spaniel.geometry import Array

CROP = 32
FINE = 3
"""A crop's pixel is the mean of this many samples each way."""
_CONTEXT = 1.4
_RIM = 2.0
_OUTSIDE = 128


def sizes(boxes: Array) -> Array:
    """Width, height, width, height (..., 4)."""
    return np.tile(boxes[..., 2:] - boxes[..., :2], 2)


def _window(boxes: Array) -> tuple[Array, Array]:
    """The corner and the size (..., 2) of what the crop shows."""
    size = _CONTEXT * (boxes[..., 2:] - boxes[..., :2]) + _RIM
    return (boxes[..., :2] + boxes[..., 2:] - size) / 2, size


def in_crop(pixels: Array, boxes: Array) -> Array:
    """Where pixels (..., 2) of the image lie in the crops of boxes (..., 4)."""
    corner, size = _window(boxes)
    inside: Array = CROP * (pixels - corner) / size
    return inside


def sampled(image: Array, boxes: Array, interpolation: int, border: int) -> Array:
    """The windows of the boxes, one under another, each CROP * FINE pixels square."""
    side = CROP * FINE
    samples = np.empty((len(boxes), side, side, *image.shape[2:]), image.dtype)
    corners, extents = _window(boxes)
    for sample, (x, y), (across, down) in zip(
        samples, corners.tolist(), (extents / side).tolist(), strict=True
    ):
        warp = np.array([[across, 0, x + across / 2 - 0.5], [0, down, y + down / 2 - 0.5]])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(image, warp, (side, side), sample, flags, borderValue=(border,) * 3)
    return samples.reshape(-1, *samples.shape[2:])


def averaged(samples: Array) -> Array:
    """float32 (N, CROP, CROP, channels) from uint8 samples."""
    small = cv2.resize(samples, (CROP, len(samples) // FINE), interpolation=cv2.INTER_AREA)
    return small.reshape(len(small) // CROP, CROP, CROP, -1).astype(np.float32)


def crops_of(image: Array, boxes: Array, frames: Array | None = None) -> Array:
    """(N, CROP, CROP, 4): RGB at a standard brightness and contrast, and how far the crop was stretched.

    Args:
        frames: (N, 4), the part of the image at which each crop ends as if the image did.
    """
    colours = averaged(sampled(image, boxes, cv2.INTER_LINEAR, _OUTSIDE)) - _OUTSIDE
    if frames is not None:
        low, high = (in_crop(corner, boxes)[..., None] for corner in (frames[:, :2], frames[:, 2:]))
        steps = np.arange(CROP)
        inside = np.minimum(steps + 1 - low, high - steps).clip(0, 1).astype(np.float32)
        colours *= inside[:, 0, None, :, None] * inside[:, 1, :, None, None]
    colours -= colours.mean(axis=(1, 2, 3), keepdims=True)
    crops = np.empty((len(boxes), CROP, CROP, 4), np.float32)
    crops[..., :3] = colours / (colours.std(axis=(1, 2, 3), keepdims=True) + 3)
    crops[..., 3] = np.log(np.divide(*_window(boxes)[1].T))[:, None, None]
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
