"""A picture of a recording from above: the camera's path, its rays and the objects."""

import colorsys
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from spaniel.geometry import Array, Intrinsics
from spaniel.localization.crossings import GAP, Crossings
from spaniel.localization.localizer import Localizer, MapObject
from spaniel.localization.ranging import centre_ray
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

if TYPE_CHECKING:
    from PIL import Image, ImageDraw

_SIDE, _BAND, _RIM, _FINE = 1200, 60, 70, 2
"""Pixels. It is drawn `_FINE` times as large and then reduced, to smooth the lines."""
_INK, _PATH, _RAY = (40, 44, 52), (70, 130, 220), (215, 60, 50)
_MOST_CROSSINGS = 20_000
type _ToPixels = Callable[[Array], list[tuple[float, float]]]


class _Sample[Item]:
    """At most `size` items, spread evenly over all that were added."""

    def __init__(self, size: int) -> None:
        self.items: list[Item] = []
        self._size, self._stride, self._count = size, 1, 0

    def add(self, item: Item) -> None:
        if self._count % self._stride == 0:
            self.items.append(item)
            if len(self.items) > self._size:
                self.items, self._stride = self.items[::2], 2 * self._stride
        self._count += 1


class Trace:
    """What the picture needs of a recording, in bounded memory."""

    def __init__(self) -> None:
        self._path: _Sample[tuple[str, Array]] = _Sample(2000)
        self._rays: _Sample[tuple[Frame, Detection]] = _Sample(700)

    def add(self, frame: Frame, camera: Intrinsics, detections: Sequence[Detection]) -> None:
        """`frame` has no pixels, and the boxes are in those of `camera`."""
        self._path.add((frame.camera, frame.T_world_camera.position))
        frame = replace(frame, intrinsics=camera)
        for found in detections:
            self._rays.add((frame, found))

    def paths(self) -> list[Array]:
        names = dict.fromkeys(name for name, _ in self._path.items)
        return [np.array([point for name, point in self._path.items if name == camera]) for camera in names]

    def rays(self) -> list[tuple[Array, Array]]:
        return [
            (frame.T_world_camera.position, centre_ray(frame, found)) for frame, found in self._rays.items
        ]


def draw_objects(
    trace: Trace, objects: Sequence[MapObject], localizer: Localizer, title: str
) -> "Image.Image":
    """Seen along z, unless the scene is much flatter along another axis, as where y points down."""
    from PIL import Image, ImageDraw, ImageFont

    centres = np.reshape([each.position for each in objects], (-1, 3))
    paths = trace.paths()
    points = np.concatenate([*paths, centres]) if paths else np.zeros((1, 3))
    extent = np.ptp(points, axis=0)
    axes = [0, 2] if extent[2] > 3 * extent[1] and extent[0] > extent[1] else [0, 1]
    low, high = points[:, axes].min(0), points[:, axes].max(0)
    scale = _FINE * (_SIDE - 2 * _RIM) / max(float((high - low).max()), 0.1)
    width, height = np.maximum(
        (high - low) * scale + 2 * _RIM * _FINE, np.multiply((760, 300), _FINE)
    ).astype(int)
    middle = np.array([width / 2, _BAND * _FINE + height / 2])

    def pixels(places: Array) -> list[tuple[float, float]]:
        flat = (np.atleast_2d(places)[:, axes] - (low + high) / 2) * (scale, -scale) + middle
        return [(x, y) for x, y in flat.tolist()]

    image = Image.new("RGB", (width, height + _BAND * _FINE), "white")
    pen = ImageDraw.Draw(image, "RGBA")
    _draw_rays(pen, pixels, trace, objects, 60 * _FINE / scale)
    crossed = isinstance(localizer, Crossings)
    if isinstance(localizer, Crossings):
        places, gaps = localizer.crossings()
        stride = 1 + len(gaps) // _MOST_CROSSINGS
        for place, gap in zip(pixels(places[::stride]), gaps[::stride].tolist(), strict=True):
            pen.circle(place, _FINE, (245, round(215 * (1 - gap / GAP)), 0))
    for path in paths:
        pen.line(pixels(path), _PATH, 2 * _FINE, "curve")
        pen.circle(pixels(path[0])[0], 5 * _FINE, _PATH)
    _draw_entries(pen, pixels, objects, 0.0 if crossed else scale)

    pen.rectangle((0, 0, width, _BAND * _FINE), "white")
    font, left, right = ImageFont.load_default(14 * _FINE), 12 * _FINE, width - 12 * _FINE
    heading = f"{' '.join(title.split())[:60]}: {len(objects)} found"
    pen.text((left, 18 * _FINE), heading, _INK, ImageFont.load_default(19 * _FINE), "lm")
    key = f"x right, {'xyz'[axes[1]]} up. Blue: the camera's path. Red: rays. "
    key += "Yellow to red: crossings, by their gap." if crossed else "Discs: size. Rings: 2 sigma."
    pen.text((left, 44 * _FINE), key, _INK, font, "lm")
    metres = 10.0 ** math.floor(math.log10(200 * _FINE / scale))
    pen.line((right - metres * scale, 28 * _FINE, right, 28 * _FINE), _INK, 3 * _FINE)
    pen.text((right, 16 * _FINE), f"{metres:g} m", _INK, font, "rm")
    return image.reduce(_FINE)


def _draw_rays(
    pen: "ImageDraw.ImageDraw", pixels: _ToPixels, trace: Trace, objects: Sequence[MapObject], stub: float
) -> None:
    """A ray ends at the object that it meets. One that meets none is a short arrow."""
    centres = np.reshape([each.position for each in objects], (-1, 3))
    sizes = np.array([each.size for each in objects])
    for origin, direction in trace.rays():
        along = (centres - origin) @ direction
        misses = np.linalg.norm(np.cross(centres - origin, direction), axis=1)
        hits = np.flatnonzero((along > 0) & (misses < sizes / 2))
        length = along[hits[np.argmin(misses[hits] / along[hits])]] if len(hits) else stub
        start, end = pixels(np.array([origin, origin + length * direction]))
        pen.line([start, end], (*_RAY, 60), _FINE)
        if not len(hits):
            heading = math.degrees(math.atan2(start[1] - end[1], end[0] - start[0]))
            pen.regular_polygon((end, 3 * _FINE), 3, heading - 90, (*_RAY, 90))


def _draw_entries(
    pen: "ImageDraw.ImageDraw", pixels: _ToPixels, objects: Sequence[MapObject], scale: float
) -> None:
    """The best supported objects are named first, and a name that would cover another is left out."""
    from PIL import ImageFont

    labels, font = sorted({each.label for each in objects}), ImageFont.load_default(14 * _FINE)
    for each in sorted(objects, key=lambda each: -each.size):
        colour = colorsys.hsv_to_rgb((0.36 + 0.618 * labels.index(each.label)) % 1, 0.75, 0.7)
        red, green, blue = (round(255 * part) for part in colour)
        (place,) = pixels(each.position)
        pen.circle(place, each.size / 2 * scale, (red, green, blue, 70))
        pen.circle(place, 2 * each.sigma * scale, outline=(red, green, blue), width=_FINE)
        pen.circle(place, 4 * _FINE, (red, green, blue), _INK)
    taken: list[tuple[float, float, float, float]] = []
    for each in sorted(objects, key=lambda each: -each.sightings):
        ((x, y),), name = pixels(each.position), " ".join(each.label.split())[:30]
        for anchor, shift in (("lm", 7 * _FINE), ("rm", -7 * _FINE)):
            x0, y0, x1, y1 = pen.textbbox((x + shift, y), name, font, anchor, stroke_width=_FINE)
            if x1 < pen.im.size[0] and not any(
                x0 < u1 and u0 < x1 and y0 < v1 and v0 < y1 for u0, v0, u1, v1 in taken
            ):
                pen.text((x + shift, y), name, _INK, font, anchor, stroke_width=_FINE, stroke_fill="white")
                taken.append((x0, y0, x1, y1))
                break
