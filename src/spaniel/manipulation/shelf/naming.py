"""The ways of saying which book is wanted. Each picks one spine, or says why it cannot."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array, Intrinsics
from spaniel.manipulation.shelf.rows import may_hide_a_book
from spaniel.manipulation.shelf.spines import Spine, same_hue
from spaniel.manipulation.shelf.view import Picture
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.colours import COLOURS, colour_gap, lab


def _best(spines: Sequence[Spine], misfits: Array, worst: float, tie: float, what: str) -> Spine:
    """The spine of least misfit, if that is under `worst` and no other comes within `tie` of it."""
    order = np.argsort(misfits)
    if misfits[order[0]] > worst:
        raise GaveUp(
            "not_found", f"No spine matches {what}; the nearest is number {order[0] + 1} from the left."
        )
    rivals = np.flatnonzero(misfits < misfits[order[0]] + tie) + 1
    if len(rivals) > 1:
        places = " and ".join(map(str, rivals))
        raise GaveUp(
            "ambiguous",
            f"Spines {places} from the left match {what} equally well. Name one by its place or a pixel.",
        )
    return spines[int(order[0])]


@dataclass(frozen=True)
class ByColour:
    colour: str = "red"
    strict: bool = False
    """Whether a spine must be of that very colour, and not merely the nearest. The light must be known."""

    def choose(self, view: Picture, spines: Sequence[Spine]) -> Spine:
        colours = [spine.colour for spine in spines]
        if self.strict:
            return _best(spines, colour_gap(colours, self.colour, (0.78, 1.22)), 14.0, 7.0, self.colour)
        gaps = {name: colour_gap(colours, name) for name in COLOURS}
        own = gaps.pop(self.colour)
        # Real covers are far from the pure colours, so a spine also counts if no other name suits it as well.
        plausible = (own < 16.0) | (own + 4.0 < np.min(list(gaps.values()), axis=0))
        return _best(spines, own + 100 * ~plausible, 40.0, 7.0, self.colour)


@dataclass(frozen=True)
class ByPixel:
    """A pixel of the first image."""

    x: float
    y: float

    def check_inside(self, lens: Intrinsics) -> None:
        if not (0 <= self.x < lens.width and 0 <= self.y < lens.height):
            raise SpanielError(
                f"Pixel {self.x:g},{self.y:g} is outside the {lens.width} x {lens.height} image."
            )

    def choose(self, view: Picture, spines: Sequence[Spine]) -> Spine:
        self.check_inside(view.lens)
        outlines = [view.pixels(spine.corners()).astype(np.float32) for spine in spines]
        centre = (int(self.x) + 0.5, int(self.y) + 0.5)
        outside = np.array([-cv2.pointPolygonTest(outline, centre, True) for outline in outlines])
        if outside.min() > 1.0:
            masked = [spine.mask is not None and spine.mask[int(self.y), int(self.x)] for spine in spines]
            outside = np.where(masked, outside - outside.min(), outside)
        return _best(spines, outside, 1.0, 3.0, f"pixel {self.x:g},{self.y:g}")


@dataclass(frozen=True)
class ByPlace:
    place: int
    """1 is the leftmost book, and -1 the rightmost."""

    @property
    def index(self) -> int:
        return self.place - (self.place > 0)

    def choose(self, view: Picture, spines: Sequence[Spine]) -> Spine:
        if abs(self.place) > len(spines):
            raise GaveUp("not_found", f"There is no place {self.place}: {len(spines)} books are in view.")
        number = self.index % len(spines)
        passed = range(number + 1) if self.place > 0 else range(number + 1, len(spines) + 1)
        for slot in passed:
            if may_hide_a_book(view, spines, slot):
                side, beside = ("right", slot) if slot else ("left", 1)
                raise GaveUp(
                    "ambiguous",
                    f"A book may be hidden to the {side} of spine {beside} from the left, so places cannot be "
                    "counted past it. Count from the other end, or name the book by colour or a pixel.",
                )
        return spines[number]


@dataclass(frozen=True, eq=False)
class ByPhoto:
    """A photograph that is cropped to the spine. It may lie on its side or be upside down."""

    image: Array
    strict: bool = False

    def upright(self) -> Array:
        height, width, _ = self.image.shape
        return np.ascontiguousarray(np.rot90(self.image, -1 if width > height else 0))

    def choose(self, view: Picture, spines: Sequence[Spine]) -> Spine:
        photos = [_thumbnail(np.rot90(self.upright(), turns)) for turns in (0, 2)]
        seen = [_thumbnail(spine.picture(view)) for spine in spines]
        misfits = np.array([min(_photo_misfit(photo, picture) for photo in photos) for picture in seen])
        return _best(spines, misfits, 0.4 if self.strict else 1.0, 0.2, "the photograph")


def _thumbnail(image: Array) -> Array:
    small = cv2.resize(np.ascontiguousarray(image), (16, 96), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small.astype(np.float32) / 255, (0, 0), 1.0)


def _photo_misfit(photo: Array, seen: Array) -> float:
    """The lack of correlation between the two printings, plus the difference of the two covers' colours."""
    correlation = max(
        cv2.matchTemplate(seen, cv2.resize(photo, (16, rows))[5:-5, 3:-3], cv2.TM_CCOEFF_NORMED).max()
        for rows in (92, 96, 100)
    )
    cover, seen_cover = (np.median(picture[:, 3:-3], axis=(0, 1)) for picture in (photo, seen))
    gaps = np.linalg.norm(lab(np.outer(np.linspace(0.5, 1.5, 21), cover)) - lab(seen_cover), axis=1)
    return float(2 * (1 - correlation) + gaps.min() / 40)


@dataclass(frozen=True, eq=False)
class AsBefore:
    """A spine that was read earlier, with its row. The robot's pose may have slipped by more than a book since."""

    spine: Spine
    row: Sequence[Spine]

    def slip(self, spines: Sequence[Spine]) -> float:
        """How far to the left the row now seems to be."""
        now, then = (
            np.reshape([(s.centre, s.width, s.top) for s in row], (-1, 3)) for row in (spines, self.row)
        )
        slips = np.arange(-0.06, 0.06, 0.0005)
        gaps = np.abs(now[:, None] - then - slips[:, None, None, None] * (1, 0, 0)) / (0.012, 0.02, 0.04)
        misfits = gaps.sum(axis=3).min(axis=2).clip(max=1).sum(axis=1) + len(now) * 4 * np.abs(slips)
        if misfits.min() >= 0.9 * len(now):
            raise GaveUp("lost", "The row is not as it was read, and no book is taken from it.")
        return float(slips[misfits.argmin()])

    def choose(self, view: Picture, spines: Sequence[Spine]) -> Spine:
        middle = self.spine.point((self.spine.bottom + self.spine.top) / 2, self.slip(spines))
        for spine in spines:
            if spine.covers(middle, -0.003) and same_hue(spine.colour, self.spine.colour):
                return spine
        raise GaveUp("lost", "The book is no longer where it was read, and no other is taken in its place.")


Wanted = ByColour | ByPixel | ByPlace | ByPhoto | AsBefore


def choose(wanted: Wanted, view: Picture, spines: Sequence[Spine]) -> Spine:
    """The wanted one of a row's spines, which are in order from the left."""
    if not spines:
        raise GaveUp("not_found", "No book is in view.")
    return wanted.choose(view, spines)


def parse_wanted(text: str) -> Wanted | None:
    """A colour (`red`), a place (`3`, `-1`) or a pixel (`310,240`); None if the text is none of them."""
    text = text.strip().lower().replace("gray", "grey")
    if text in COLOURS:
        return ByColour(text)
    if re.fullmatch(r"[+-]?\d{1,9}", text):
        if int(text) == 0:
            raise SpanielError(
                "Places count from 1 on the left, or from -1 on the right; there is no place 0."
            )
        return ByPlace(int(text))
    if pixel := re.fullmatch(r"\(?\s*(-?\d+\.?\d*)\s*,\s*(-?\d+\.?\d*)\s*\)?", text):
        return ByPixel(*map(float, pixel.groups()))
    return None
