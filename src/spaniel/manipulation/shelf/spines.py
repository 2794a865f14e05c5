"""Spines as flat faces in the deck frame, first from a mask and then from the RGB-D image itself."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise

import cv2
import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.shelf.view import Picture, View

_STEP = 0.001
_ON_FACE = 0.006
_THINNEST, _THICKEST, _SHORTEST = 0.006, 0.12, 0.04
_STEEPEST = math.tan(math.radians(35))
_SNAP = 0.003
"""How far a mask's edge is expected to be from the true one."""
_TURNS = np.linspace(-0.03, 0.03, 5)
"""How far the slope of a leaning book's mask may be from the true one."""
_STRIPE = 0.0125
"""A narrower part of a mask is taken for printing, not for a book of its own."""
_FAINT, _CLEAR = 0.025, 0.1
"""Edge strengths, as shares of the brightness: above the noise, and beyond doubt."""


@dataclass(frozen=True, eq=False)
class Spine:
    """A parallelogram that faces the robot."""

    front: float
    """Its x."""
    centre: float
    """Its y at half its height."""
    width: float
    """Along y."""
    bottom: float
    top: float
    slope: float
    """The change of y with z."""
    colour: Array = field(default_factory=lambda: np.zeros(3))
    """RGB in 0..1."""
    mask: Array | None = None
    """The segmenter's pixels, if a mask led to it."""

    @property
    def lean(self) -> float:
        """The turn about the deck's x axis from upright."""
        return -math.atan(self.slope)

    @property
    def thickness(self) -> float:
        return self.width * math.cos(self.lean)

    def point(self, z: float, left: float = 0.0) -> Array:
        """The point at a height, some way to the left of the centre line."""
        return np.array([self.front, self.centre + left + self.slope * (z - (self.bottom + self.top) / 2), z])

    def covers(self, point: Array, margin: float = 0.0) -> bool:
        """Whether a point lies straight before or behind it."""
        across = abs(point[1] - self.point(point[2])[1]) < self.width / 2 + margin
        return bool(across and self.bottom - margin < point[2] < self.top + margin)

    def lattice(self, lefts: Array, heights: Array) -> Array:
        """Points (len(heights), len(lefts), 3) of its plane."""
        line = self.point(0.0) + heights[:, None, None] * np.array([0.0, self.slope, 1.0])
        points: Array = line + lefts[:, None] * np.array([0.0, 1.0, 0.0])
        return points

    def corners(self) -> Array:
        """Its corners (4, 3), clockwise from the top left."""
        corners = self.lattice(np.array([0.5, -0.5]) * self.width, np.array([self.top, self.bottom]))
        return corners.reshape(4, 3)[[0, 1, 3, 2]]

    def picture(self, view: Picture) -> Array:
        """The spine as if seen square on, at about a millimetre a pixel."""
        lefts = np.arange(self.width / 2 - _STEP / 2, -self.width / 2, -_STEP)
        return view.sample(self.lattice(lefts, np.arange(self.top, self.bottom, -_STEP)))[0]

    def overlap(self, other: "Spine") -> float:
        """The share of the narrower one's width that both cover, or 0 if one is above the other."""
        low, high = max(self.bottom, other.bottom), min(self.top, other.top)
        apart = abs(self.point((low + high) / 2)[1] - other.point((low + high) / 2)[1])
        shared = (self.width + other.width) / 2 - apart
        return float(np.clip(shared / min(self.width, other.width), 0, 1)) if high > low else 0.0


def _nearest_face(x: Array) -> float:
    """The x of the nearest large surface: a mask may also cover a book's top and side, which lie behind."""
    front = float(np.percentile(x, 20))
    for _ in range(3):
        front = (
            float(np.median(x[np.abs(x - front) < _ON_FACE])) if np.abs(x - front).min() < _ON_FACE else front
        )
    return front


def outline_spine(view: View, mask: Array) -> Spine | None:
    """The spine that a mask outlines, with the mask's mean colour; None if that is no book's shape."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    spine = outline_points(view.grid[box][mask[box] & (view.depth[box] > 0)], view.T_deck_camera.position)
    return spine and replace(spine, colour=view.image[box][mask[box]].mean(axis=0) / 255, mask=mask)


def outline_points(points: Array, eye: Array) -> Spine | None:
    """The spine among points (N, 3) that were seen from `eye`; None if they have no book's shape."""
    if len(points) < 40:
        return None
    front = _nearest_face(points[:, 0])
    points = points[np.abs(points[:, 0] - front) < _ON_FACE]
    # Sliding the points along their rays onto the face rids them of depth noise.
    points = eye + (points - eye) * ((front - eye[0]) / (points[:, :1] - eye[0]))
    if len(points) < 40 or np.ptp(points[:, 2]) < _SHORTEST:
        return None
    _, across, up = points[np.argsort(points[:, 2])].T
    slices = np.linspace(0, len(up), 13).astype(int)[:-1]
    middles = (np.minimum.reduceat(across, slices) + np.maximum.reduceat(across, slices)) / 2
    levels = up[slices + len(up) // 24]
    first, second = np.triu_indices(len(slices), 3)
    slope = float(np.median((middles[second] - middles[first]) / (levels[second] - levels[first] + 1e-9)))
    upright = across - slope * (up - (up[0] + up[-1]) / 2)
    right, left = (np.median(extreme.reduceat(upright, slices)) for extreme in (np.minimum, np.maximum))
    if abs(slope) > _STEEPEST or not _THINNEST / 2 < left - right < min(_THICKEST, 1.5 * np.ptp(up)):
        return None
    return Spine(front, float(left + right) / 2, float(left - right), up[0], up[-1], slope)


def _behind(view: View, spine: Spine, lefts: Array, heights: Array) -> tuple[Array, Array]:
    """Colours on a lattice of the spine's plane, and how far behind that plane each surface is."""
    colours, x = view.sample(spine.lattice(lefts, heights))
    return colours.astype(np.float32), np.nan_to_num(x - spine.front, nan=0.05)


def full_height(view: View, spine: Spine, floor: float) -> Spine:
    """Make a spine as tall as its face, since a mask may be broken by printing or run over the book's top."""
    heights = np.arange(max(spine.bottom - 0.25, floor), spine.top + 0.25, 2 * _STEP)
    behind = view.sample(spine.lattice(np.linspace(-0.3, 0.3, 5) * spine.width, heights))[1] - spine.front
    # Within the mask, neither a hole in the depth nor something in front ends the face.
    masked = (heights > spine.bottom + 0.01) & (heights < spine.top - 0.01)
    ended = np.where(masked[:, None], behind > _ON_FACE, ~(np.abs(behind) <= _ON_FACE))
    off = np.convolve(ended.sum(axis=1) > 2, np.ones(3), "same") > 1.5
    middle = (spine.bottom + spine.top) / 2
    bottom = heights[off & ~masked & (heights < middle)].max(initial=heights[0])
    top = heights[off & (heights > middle)].min(initial=heights[-1]) - _ON_FACE / 2
    return replace(spine, bottom=bottom, top=top, centre=spine.point((bottom + top) / 2)[1])


def _edge_strength(view: View, spine: Spine, lefts: Array, heights: Array) -> tuple[Array, Array, Array]:
    """At each offset: how clear an edge is at most heights, and at nearly all; and whether the face is there.

    A median along the spine cancels the noise and most lettering, but a long title may cover half the height.
    """
    colours, behind = _behind(view, spine, lefts, heights)
    changes = np.sort(np.roll(colours, -1, axis=1) - np.roll(colours, 1, axis=1), axis=0)
    low, median, high = changes[[len(changes) // 6, len(changes) // 2, -1 - len(changes) // 6]]
    brightness = np.median(colours.max(axis=2), axis=0)
    on_face = np.abs(np.median(behind, axis=0)) < _ON_FACE / 2 + _STEP
    strengths = np.linalg.norm([median, np.clip(0, low, high)], axis=2) / (brightness + 40)
    strengths[:, [0, -1]] = 0
    return strengths[0], strengths[1], on_face


def _edge(strength: Array, on_face: Array, lefts: Array, guess: float) -> float:
    """The edge on the left of the centre line, which the mask puts at `guess`."""
    peaks = (strength >= np.roll(strength, 1)) & (strength >= np.roll(strength, -1)) & (lefts > _THINNEST / 3)
    ends = ~on_face & ~np.roll(on_face, -1) & (lefts > 0)
    end = lefts[ends].min(initial=lefts[-1])
    peaks &= lefts < end + 2 * _STEP
    close = peaks & (strength > _FAINT) & (np.abs(lefts - guess) < 2 * _SNAP)
    if close.any():
        belief = strength * np.exp(-0.5 * ((lefts - guess) / _SNAP) ** 2)
        return float(lefts[np.argmax(belief * close)])
    further = lefts[peaks & (strength > _CLEAR) & (lefts > guess)].min(initial=end)
    return float(further if further < guess + 0.02 else guess)


def snap(view: View, spine: Spine, lowest: float = -math.inf) -> list[Spine]:
    """Move a spine's edges to where the image has them, and split it if it holds several books.

    Only the part above `lowest` is looked at.
    """
    half = round(spine.width / 2 / _STEP) + 22
    lefts = np.arange(-half, half + 1) * _STEP
    low = min(max(spine.bottom, lowest), spine.top - _SHORTEST / 2)
    heights = np.linspace(low + 0.005, spine.top - 0.005, 61)
    about = np.abs(lefts) < spine.width / 2 + 2 * _SNAP
    slopes = [0.0, *(spine.slope + (_TURNS if abs(spine.slope) > 0.06 else np.zeros(1)))]
    trials = [(slope, *_edge_strength(view, replace(spine, slope=slope), lefts, heights)) for slope in slopes]
    slope, strength, steady, on_face = max(trials, key=lambda trial: float((trial[1][about] ** 2).sum()))
    edges = [-_edge(strength[::-1], on_face[::-1], lefts, spine.width / 2)]
    edges.append(_edge(strength, on_face, lefts, spine.width / 2))
    for index in np.argsort(-strength)[: np.count_nonzero(strength > _CLEAR)]:
        inside = min(edges) < lefts[index] < max(edges)
        if inside and steady[index] > _FAINT and np.abs(np.subtract(edges, lefts[index])).min() > _STRIPE:
            edges.append(lefts[index])
    parts = []
    for right, left in pairwise(sorted(edges)):
        part = replace(
            spine, centre=spine.centre + (left + right) / 2, width=left - right, slope=float(slope)
        )
        colours, behind = _behind(view, part, np.linspace(-0.36, 0.36, 8) * part.width, heights)
        colour, front = np.median(colours, axis=(0, 1)) / 255, part.front + float(np.median(behind))
        if part.width > _THINNEST and abs(front - part.front) < _ON_FACE:
            parts.append(replace(part, colour=colour, front=front))
    return parts


def follow(view: View, spine: Spine, lowest: float = -math.inf) -> Spine | None:
    """The same book in a later view, found from its place and checked by its colour; None if it is gone.

    A book slides in and out of its slot but hardly along the row, so this holds among identical books.
    """
    points = view.near(spine.point((spine.bottom + spine.top) / 2), (spine.top - spine.bottom) / 2 - 0.015)
    aside = points[:, 1] - spine.point(0.0)[1] - spine.slope * points[:, 2]
    column = (
        (np.abs(aside) < 0.3 * spine.width) & (points[:, 2] > lowest) & (points[:, 0] > spine.front - 0.06)
    )
    if np.count_nonzero(column) < 20:
        return None
    parts = snap(view, replace(spine, front=_nearest_face(points[column, 0])), lowest)
    alike = [part for part in parts if part.overlap(spine) > 0.6 and same_hue(part.colour, spine.colour)]
    return max(alike, key=lambda part: part.width, default=None)


def same_hue(a: Array, b: Array) -> bool:
    """Whether two colours differ by no more than a change of exposure."""
    gain = np.clip(a @ b / (b @ b + 1e-9), 0.6, 1.6)
    return bool(np.linalg.norm(a - gain * b) < 0.2)
