"""The whole front of a bookcase, put together from close views of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spaniel.geometry import Array, Intrinsics
from spaniel.manipulation.shelf.case import Case
from spaniel.manipulation.shelf.naming import ByColour, ByPhoto, ByPlace, Wanted, choose
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.view import View

PIXEL, TOP = 0.002, 1.6
"""A front's picture has pixels of this size. It starts at the left inner side, this far above the floor."""
_WHITE = 1.05
_MOST_TINT = 0.06
"""More than this is a coloured cover, taken for white."""


class Front:
    """A `Picture` in the case frame, square on, with the light's level and tint taken out."""

    def __init__(self, case: Case, views: Sequence[View]) -> None:
        """`views` are in the case frame."""
        self.case, self._views = case, views
        self.lens = Intrinsics.centred(round(case.width / PIXEL), round(TOP / PIXEL), 1.0)
        self._aims = np.array([view.on_plane((view.lens.cx, view.lens.cy), 0.0)[1:] for view in views])
        self._places = [(row, spine) for row, spines in enumerate(case.rows) for spine in spines]
        self._spines = [_raised(spine, case.openings[row][0]) for row, spine in self._places]
        self._gain = np.ones(3)
        if self._spines:
            # Among so many spines there is white lettering, or a white cover.
            pixels = np.vstack([spine.picture(self).reshape(-1, 3) for spine in self._spines])
            gain = 255 * _WHITE / np.maximum(np.percentile(pixels, 99.7, axis=0), 40)
            self._gain = gain.clip(*gain.mean() * np.array([1 - _MOST_TINT, 1 + _MOST_TINT]))

    def pixels(self, points: Array) -> Array:
        pixels: Array = (np.array([self.case.width / 2, TOP]) - points[..., 1:]) / PIXEL
        return pixels

    def sample(self, points: Array) -> tuple[Array, Array]:
        """From the view that was aimed nearest to them."""
        middle = points.mean(axis=(0, 1))[1:]
        colours, x = self._views[int(np.linalg.norm(self._aims - middle, axis=1).argmin())].sample(points)
        return (colours * self._gain).clip(0, 255).astype(np.uint8), x

    def image(self) -> Array:
        """uint8 RGB of the rows that were read, on grey."""
        image = np.full((self.lens.height, self.lens.width, 3), 128, np.uint8)
        front = np.median([spine.front for spine in self._spines] or [0.0])
        for height, clear in self.case.openings:
            rows = np.arange(max(int((TOP - height - clear) / PIXEL), 0), int((TOP - height) / PIXEL))
            for columns in np.array_split(np.arange(self.lens.width), 24) if len(rows) else ():
                y, z = np.meshgrid(self.case.width / 2 - (columns + 0.5) * PIXEL, TOP - (rows + 0.5) * PIXEL)
                image[np.ix_(rows, columns)] = self.sample(np.dstack([np.full_like(y, front), y, z]))[0]
        return image

    def find(self, wanted: Wanted) -> tuple[int, Spine]:
        """The row and the spine that a name picks. Places count along the lowest row.

        The book may well be in another case, so the nearest match is not enough: it must be a close one.
        """
        if isinstance(wanted, ByPlace):
            lowest = self._spines[: len(self.case.rows[0])]
            return self._places[lowest.index(choose(wanted, self, lowest))]
        if isinstance(wanted, ByColour | ByPhoto):
            wanted = replace(wanted, strict=True)
        spines = [replace(spine, colour=spine.colour * self._gain) for spine in self._spines]
        return self._places[spines.index(choose(wanted, self, spines))]


def _raised(spine: Spine, height: float) -> Spine:
    return replace(spine, bottom=spine.bottom + height, top=spine.top + height)
