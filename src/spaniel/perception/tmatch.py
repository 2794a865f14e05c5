"""T-Match: keeping hold of one mask from image to image, by its place and its printing."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from spaniel.geometry import Array

CROP = (16, 32)
"""The width and height to which a spine is shrunk."""


def _crop(image: Array, mask: Array) -> Array:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    small = cv2.resize(image[box] * mask[box][..., None], CROP, interpolation=cv2.INTER_AREA)
    return small.astype(np.float32) / 255


class TMatch:
    """Follows the object that `mask` shows in `image`.

    Args:
        memory: how many of its masks the buffer keeps.
        weight: of the crop's error, beside the masks'.
    """

    def __init__(self, image: Array, mask: Array, memory: int = 5, weight: float = 0.2) -> None:
        self._buffer = deque([mask], maxlen=memory)
        self._crop, self._weight = _crop(image, mask), weight

    def error(self, image: Array, mask: Array) -> float:
        """The mean squared error against the buffer, plus the weighted one of the crop."""
        place = np.mean([np.count_nonzero(mask != earlier) for earlier in self._buffer]) / mask.size
        return float(place + self._weight * np.mean((_crop(image, mask) - self._crop) ** 2))

    def match(self, image: Array, masks: Sequence[Array]) -> int:
        """The index of the mask of least error, which joins the buffer."""
        best = int(np.argmin([self.error(image, mask) for mask in masks]))
        self._buffer.append(masks[best])
        return best
