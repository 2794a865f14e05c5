"""Training examples from a user's photographs, varied so that a few dozen go a long way."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from spaniel.formats.annotations import Photo
from spaniel.formats.images import image_size, read_image
from spaniel.geometry import Array
from spaniel.perception.boxes import area, clipped
from spaniel.perception.network import GRAIN, shrunk
from spaniel.sim.pictures import photographed
from spaniel.training.examples import CANVAS, Batch, Example, mosaic, stacked

_MEMORY = 1_500_000_000
_CANVASES = 3
_CIRCLE = np.array(
    [[math.cos(turn), math.sin(turn)] for turn in np.linspace(0, math.tau, 16, endpoint=False)]
)


def _object_sides(photos: Sequence[Photo]) -> Array:
    """Each object's shorter and longer side (N, 2), as shares of its image's longer side."""
    sides = []
    for photo in photos:
        size = image_size(photo.path)
        sides += [np.sort((each.box[2:] - each.box[:2]) * size) / max(size) for each in photo.objects]
    return np.array(sides).clip(1e-3)


def working_size(photos: Sequence[Photo]) -> int:
    """The longer side at which objects are about 48 pixels across, and thin ones still 12."""
    sides = _object_sides(photos)
    wanted = max(48 / np.median(np.sqrt(sides.prod(axis=1))), 12 / np.quantile(sides[:, 0], 0.1))
    native = max(max(image_size(photo.path)) for photo in photos)
    return GRAIN * math.ceil(max(min(wanted, native, 1280), 256) / GRAIN)


class Photos(Iterator[Batch]):
    """An endless supply of batches."""

    def __init__(
        self, photos: Sequence[Photo], labels: Sequence[str], size: int, rng: np.random.Generator
    ) -> None:
        self._photos, self._labels, self._rng = photos, labels, rng
        self._image = lru_cache(_MEMORY // (3 * size**2))(lambda path: shrunk(read_image(path), size))
        self._large = float(np.mean(_object_sides(photos)[:, 1] * size > 0.7 * CANVAS / 2))
        """The share of objects that do not fit into a quarter of a canvas."""

    def __next__(self) -> Batch:
        canvases = []
        for _ in range(_CANVASES):
            rows, columns = (
                (1, self._rng.integers(1, 3)) if self._rng.random() < 0.1 + self._large else (2, 2)
            )
            size = CANVAS // int(columns), CANVAS // rows
            canvases.append(mosaic([[self._tile(size) for _ in range(columns)] for _ in range(rows)]))
        return stacked(canvases)

    def _warp(self, photo: Photo, shape: Array, size: tuple[int, int]) -> Array:
        """A random map (2, 3) from the photograph's pixels to the tile's, most often round an object."""
        rng, centre = self._rng, self._rng.random(2)
        if photo.objects and rng.random() < 0.75:
            centre = photo.objects[rng.integers(len(photo.objects))].box.reshape(2, 2).mean(axis=0)
        # The box of a turned object is known only from its outline.
        turn = rng.normal(
            0, 0.1 if all(each.outline is not None for each in photo.objects) else 0.05
        ) * rng.integers(2)
        stretch = 2 ** (rng.uniform(-0.65, 0.65) + rng.normal(0, 0.1, 2)) * np.array([rng.choice([-1, 1]), 1])
        linear = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]) * stretch
        # Keep the tile on the photograph, as far as it fits.
        reach = np.minimum(np.divide(size, 2) / np.abs(stretch), shape / 2)
        centre = np.clip(centre * shape + rng.uniform(-0.6, 0.6, 2) * reach, reach, shape - reach)
        return np.column_stack([linear, np.divide(size, 2) + rng.normal(0, 4, 2) - linear @ centre])

    def _tile(self, size: tuple[int, int]) -> Example:
        photo = self._photos[int(self._rng.integers(len(self._photos)))]
        source = self._image(photo.path)
        shape = np.array(source.shape[1::-1])
        warp = self._warp(photo, shape, size)
        between_centres = np.column_stack([warp[:, :2], warp @ (0.5, 0.5, 1) - 0.5])
        image = cv2.warpAffine(self._recoloured(source), between_centres, size, borderValue=(128, 128, 128))
        if self._rng.random() < 0.6:
            image = photographed(image, self._rng)

        objects = sorted((each for each in photo.objects if not each.crowd), key=lambda each: -area(each.box))
        owners, boxes = np.zeros(size[::-1], np.int16), np.zeros((len(objects), 4))
        frame = np.array([[0, 0], [size[0], 0], size, [0, size[1]]], np.float32)
        for index, each in enumerate(objects):
            low, high = each.box[:2], each.box[2:]
            outline = (low + high + _CIRCLE * (high - low)) / 2 if each.outline is None else each.outline
            points = (outline * shape) @ warp[:, :2].T + warp[:, 2]
            whole = np.concatenate([points.min(axis=0), points.max(axis=0)])
            boxes[index] = clipped(whole, *size)
            if area(boxes[index]) > 0:
                cv2.fillPoly(owners, [np.rint((points - 0.5) * 16).astype(np.int32)], index + 1, shift=4)
                if each.outline is not None and (boxes[index] != whole).any():
                    _, seen = cv2.intersectConvexConvex(cv2.convexHull(points.astype(np.float32)), frame)
                    if seen is not None:
                        boxes[index] = np.concatenate([seen.min(axis=0), seen.max(axis=0)]).ravel()
        classes = np.array([self._labels.index(each.label) for each in objects], int)
        return Example(
            image, owners, boxes, classes, np.array([each.outline is not None for each in objects], bool)
        )

    def _recoloured(self, image: Array) -> Array:
        """Hue changes little, since a class may be a colour."""
        vividness, brightness = 2 ** self._rng.uniform(-0.6, 0.5, 2)
        mix = vividness * np.eye(3) + (1 - vividness) / 3 + self._rng.normal(0, 0.03, (3, 3))
        return cv2.transform(image, brightness * mix)
