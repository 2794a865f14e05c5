"""A whole row of spines, from masks that may be rough, merged, broken or missing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.shelf.spines import Spine, full_height, outline_points, outline_spine, snap
from spaniel.manipulation.shelf.view import Picture, View
from spaniel.manipulation.shelf.workcell import Deck

_LEAST_GAP = 0.01
_BEYOND_END = 0.07
_SLIVER = 0.0135
_LOWEST_BOOK = 0.17
_SIDE = 9
"""The millimetres of top that must be seen on each side of a step."""
_BAND = 0.045
"""Half the height of the band in which a missed book is looked for."""


def fit_spines(view: View, masks: Iterable[Array], deck: Deck | None = None) -> list[Spine]:
    """One spine for each book, from left to right. If the deck is known, only those that stand on it.

    Masks say where books are, and of two that overlap the earlier counts. Edges come from the image, and so
    do books that the masks leave out.
    """
    floor = -math.inf if deck is None else 0.004
    rough = [spine for mask in masks if (spine := outline_spine(view, mask)) and _fits(spine, deck)]
    spines: list[Spine] = []
    for guess in rough:
        for part in snap(view, full_height(view, guess, floor)):
            if all(part.overlap(other) < 0.5 for other in spines):
                spines.append(full_height(view, part, floor))
    spines = sorted((each for each in spines if _fits(each, deck)), key=lambda spine: -spine.centre)
    place = 0
    while spines and place <= len(spines):
        missed = [spine for spine in _missed(view, spines, place, floor) if _fits(spine, deck)]
        spines[place:place] = missed
        place += not missed
    for place in range(len(spines) - 2, -1, -1):
        spines[place : place + 2] = _joined(view, *spines[place : place + 2])
    spines = [part for spine in spines for part in _parted(view, spine, floor)]
    if deck is None:
        # Where depth is sparse or out of register with the colours, a mask's outline is all that there is.
        for guess in rough:
            slender = guess.top - guess.bottom > max(0.1, 4 * guess.width)
            if slender and all(guess.overlap(other) < 0.1 for other in spines):
                spines.append(guess)
    return tidied(spines)


def tidied(spines: Iterable[Spine]) -> list[Spine]:
    """A row from the left, without its bookends and the slivers that a long title's edge cuts from a spine."""
    row = sorted(spines, key=lambda spine: -spine.centre)
    for place in range(len(row) - 2, -1, -1):
        left, right = row[place : place + 2]
        sliver, whole = sorted((left, right), key=lambda spine: spine.width)
        width = left.centre - right.centre + (left.width + right.width) / 2
        gap = width - left.width - right.width
        alike = np.linalg.norm(left.colour - right.colour) < 0.15 * np.linalg.norm(whole.colour)
        level = abs(left.top - right.top) < 0.012
        if sliver.width < _SLIVER < whole.width and (
            gap < -sliver.width / 2 or (gap < 0.004 and level and alike)
        ):
            row[place : place + 2] = [
                replace(whole, centre=left.centre + (left.width - width) / 2, width=width)
            ]
    for end, inner in ((0, 1), (-1, -2)):
        if len(row) > 1 and _is_bookend(row[end], row[inner]):
            del row[end]
    return row


def may_hide_a_book(view: Picture, spines: Sequence[Spine], place: int) -> bool:
    """Whether a thin book could stand just before `place`, as far back as any other, and no ray pass through it."""
    first, deepest = max(place - 1, 0), max(spine.front for spine in spines)
    beside = spines[first : place + 1]
    for number, spine in enumerate(beside, first):
        lefts = (spine.width / 2 + np.linspace(0.003, _SLIVER - 0.002, 5)) * (1 if number == place else -1)
        heights = spine.bottom + np.linspace(0.02, _LOWEST_BOOK, 24)
        points = replace(spine, front=deepest).lattice(lefts, heights)
        room = not any(other.covers(point) for other in beside for point in points[2::6, -1])
        if room and (view.sample(points)[1] > deepest + 0.006).mean() < 0.05:
            return True
    return False


def _joined(view: View, left: Spine, right: Spine) -> list[Spine]:
    """One spine, if the two are pieces of one face of which a segmenter took only a part or a stripe."""
    width = left.centre - right.centre + (left.width + right.width) / 2
    level = abs(left.top - right.top) < 0.005 and abs(left.front - right.front) < 0.004
    weak = min(left.width, right.width) < _SLIVER or left.mask is None or right.mask is None
    if level and weak and width < left.width + right.width + 0.004:
        larger = max(left, right, key=lambda spine: spine.width)
        whole = snap(view, replace(larger, centre=left.centre + (left.width - width) / 2, width=width))
        if len(whole) == 1 and whole[0].width > width - 0.004:
            return whole
    return [left, right]


def _parted(view: View, spine: Spine, floor: float) -> list[Spine]:
    """Split a spine where its top has a step. Two books of one colour may show no seam."""
    lefts = np.arange(spine.width / 2 - 0.003, 0.003 - spine.width / 2, -0.001)
    if len(lefts) < 2 * _SIDE:
        return [spine]
    heights = np.arange(max(spine.top - 0.1, spine.bottom + 0.02), spine.top + 0.1, 0.002)
    behind = view.sample(spine.lattice(lefts, heights))[1] - spine.front
    shown = (np.abs(behind[0]) < 0.006) & (behind > 0.008).any(axis=0)
    lefts, tops = lefts[shown], heights[(behind > 0.008).argmax(axis=0)][shown]
    cuts = range(_SIDE, len(tops) - _SIDE + 1)
    cut = min(cuts, key=lambda k: k * tops[:k].var() + (len(tops) - k) * tops[k:].var(), default=None)
    if cut is None or abs(np.median(tops[cut - _SIDE : cut]) - np.median(tops[cut : cut + _SIDE])) < 0.011:
        return [spine]
    seam, half = (lefts[cut - 1] + lefts[cut]) / 2, spine.width / 2
    parts = []
    for right, left in ((seam, half), (-half, seam)):
        part = replace(spine, centre=spine.centre + (left + right) / 2, width=left - right)
        parts.append(full_height(view, part, floor))
    return parts


def _is_bookend(last: Spine, book: Spine) -> bool:
    behind = last.front - book.front
    return bool(
        last.top < book.top - 0.02 and behind > 0.02 and last.width < (0.017 if behind > 0.04 else 0.014)
    )


def _fits(spine: Spine, deck: Deck | None) -> bool:
    """Segmenters also take the case's sides, its back and the robot's own fingers for books."""
    if deck is None:
        return True
    inside = abs(spine.centre) < deck.width / 2 - 0.005 and spine.top < deck.height
    return bool(inside and -0.07 < spine.front < (deck.depth or math.inf) - 0.04)


def _missed(view: View, spines: Sequence[Spine], place: int, floor: float) -> list[Spine]:
    """Books that have no spine yet, just before `place`: in a gap, or next to an end and level with it."""
    beside = spines[max(place - 1, 0) : place + 1]
    height = min(spine.bottom for spine in beside) + _BAND + 0.02
    left = beside[0].point(height, -beside[0].width / 2)[1]
    right = beside[-1].point(height, beside[-1].width / 2)[1]
    if place == 0:
        left = right + _BEYOND_END
    elif place == len(spines):
        right = left - _BEYOND_END
    if left - right < _LEAST_GAP:
        return []
    x, y, z = (points := view.near(np.array([0, (left + right) / 2, height]), left - right + _BAND)).T
    y = y - np.mean([spine.slope for spine in beside]) * (z - height)
    # Bookends stand further back than the last book, and the case's side is further forward or taller.
    fronts, slack = [spine.front for spine in beside], 0.01 if len(beside) == 1 else 0.08
    inside = (y > right + 0.001) & (y < left - 0.001) & (np.abs(z - height) < _BAND)
    inside &= (x > min(fronts) - slack) & (x < max(fronts) + slack)
    if (guess := outline_points(points[inside], view.T_deck_camera.position)) is None:
        return []
    parts = [full_height(view, part, floor) for part in snap(view, full_height(view, guess, floor))]
    tallest = max(spine.top - spine.bottom for spine in beside)
    return [
        part
        for part in reversed(parts)
        if right < part.point(height)[1] < left
        and part.width > _LEAST_GAP
        and tallest / 2 < part.top - part.bottom < tallest + 0.1
        and all(part.overlap(other) < 0.3 for other in spines)
    ]
