"""Ways of finding one mask for each book spine in an image."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array
from spaniel.perception.detection import Detection, Detector

type Segmenter = Callable[[Array], list[Array]]
"""From a uint8 RGB image to bool masks of its size, the likeliest first."""

_LEAST_SCORE = 0.25
_BLOB_WIDTH = 640


class BookDetector:
    """Keeps a detector to its books."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._labels = [
            label for label in detector.labels if "book" in label.lower() or "spine" in label.lower()
        ]
        if not self._labels:
            raise SpanielError(f"This model knows no books. It finds: {', '.join(detector.labels)}.")

    def books(self, image: Array, masks: bool) -> Sequence[Detection]:
        found = self._detector.detect(image, masks=masks)
        return [book for book in found if book.label in self._labels and book.score >= _LEAST_SCORE]

    def __call__(self, image: Array) -> list[Array]:
        books = self.books(image, masks=True)
        if any(book.mask is None for book in books):
            raise SpanielError("This model gives boxes, and the shelf needs masks.")
        return [book.mask for book in books if book.mask is not None and book.mask.any()]


def colour_blobs(image: Array) -> list[Array]:
    """The tall patches of one colour. Books of like colour merge unless a line shows between them."""
    height, width, _ = image.shape
    scale = min(_BLOB_WIDTH / max(width, height), 1.0)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    smooth = cv2.blur(small.astype(np.float32), (1, 5))
    change = cv2.absdiff(smooth, np.roll(smooth, 1, axis=1)) + cv2.absdiff(smooth, np.roll(smooth, 1, axis=0))
    flat = change.max(axis=2) < 6 + 0.06 * smooth.max(axis=2)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(flat.view(np.uint8), connectivity=4)
    masks = []
    for label in (
        np.flatnonzero((stats[1:, cv2.CC_STAT_AREA] > 80) & (stats[1:, cv2.CC_STAT_HEIGHT] > 35)) + 1
    ):
        x, y, across, down, _ = stats[label]
        hull = cv2.convexHull(np.argwhere(label == labels[y : y + down, x : x + across].T)) + np.array([x, y])
        if 3 < cv2.contourArea(hull) / down < down / 2:
            mask = cv2.fillConvexPoly(np.zeros(small.shape[:2], np.uint8), hull, 1)
            mask = cv2.dilate(mask, np.ones((1, 2), np.uint8), anchor=(0, 0))
            masks.append(cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST).view(bool))
    return sorted(masks, key=np.count_nonzero, reverse=True)


def centroid(mask: Array) -> tuple[float, float]:
    """The pixel (x, y) in the middle of a mask that is not empty."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = np.nonzero(mask[y : y + height, x : x + width])
    return x + float(columns.mean()) + 0.5, y + float(rows.mean()) + 0.5
