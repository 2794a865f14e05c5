"""A bookcase, measured from depth.

The case frame has its origin on the floor under the middle of the front edge, x into the case and z up.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from spaniel.geometry import Array, Pose
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.workcell import Deck

_BIN = 0.005
_FOREMOST = 0.01
"""How far behind the front a point still counts as the edge of a board."""
_LEAST_OPENING = 0.18
_THICKEST_BOARD = 0.06
_SHALLOWEST = 0.18


@dataclass(eq=False)
class Case:
    T_world_case: Pose
    width: float
    depth: float
    """To the back wall; 0 if that was not seen."""
    openings: list[tuple[float, float]]
    """Each deck's height above the floor, and the clear height above it, from the lowest."""
    rows: list[list[Spine]] = field(default_factory=list)
    """What was read on each deck from the left, in that deck's frame."""

    def holds(self, point: Array) -> bool:
        x, y, _ = self.T_world_case.inverse().apply(point)
        return bool(-0.03 < x < (self.depth or 0.3) and abs(y) < self.width / 2)

    def deck(self, row: int) -> Deck:
        height, clear = self.openings[row]
        return Deck(self.T_world_case.shifted((0, 0, height)), self.width, clear, self.depth)


def measure_case(points: Array, T_world_guess: Pose) -> Case | None:
    """The case among world points (N, 3), given its frame to within some centimetres and degrees.

    Boards are told from books by standing further forward along their whole length.
    """
    if (front := _front(points, T_world_guess)) is None:
        return None
    T_world_front, lean, pivot = front
    x, y, z = T_world_front.inverse().apply(points).T
    x = x + lean * (z - pivot)
    near = (x > -0.03) & (x < 0.6) & (np.abs(y) < 0.8) & (z > 0.02)
    x, y, z = x[near], y[near], z[near]
    edge, middle = x < _FOREMOST, np.abs(y) < 0.2
    boards = _bars(z[middle], y[middle] / 0.02, edge[middle], 0.75)
    openings = []
    for (under, top), (ceiling, _) in pairwise(boards):
        # Books that stand flush look like part of their deck. The lowest may stand on a flush plinth.
        top = under + 0.02 if top - under > _THICKEST_BOARD and under > 0.05 else top
        if ceiling - top > _LEAST_OPENING:
            openings.append((top, ceiling - top))
    if not openings:
        return None
    stacked = (z > openings[0][0]) & (z < sum(openings[-1]))
    sides = _bars(y[stacked], z[stacked] / 0.03, edge[stacked], 0.85)
    left = min((low for low, _ in sides if low > 0), default=min(float(y[edge].max()), 0.55))
    right = max((high for _, high in sides if high < 0), default=max(float(y[edge].min()), -0.55))
    inside = x[stacked & (y > right + 0.03) & (y < left - 0.03) & (x > 0.1)]
    T_world_case = T_world_front @ Pose(position=np.array([0, (left + right) / 2, 0]))
    return Case(T_world_case, left - right, _back_wall(inside), openings)


def _back_wall(depths: Array) -> float:
    """The furthest surface among the depths of points, or 0. Books that stand far in make nearer ones."""
    counts, bounds = np.histogram(depths, np.arange(0.1, 0.6, 0.01))
    strong = counts > max(3 * np.median(counts[counts > 0]), 100, counts.max() / 4)
    peaks = bounds[:-1][strong & (counts == maximum_filter1d(counts, 5))]
    return float(peaks[peaks > _SHALLOWEST].max(initial=0.0))


def _front(points: Array, T_world_guess: Pose) -> tuple[Pose, float, float] | None:
    """The guess, turned until the surfaces near it are flattest, and moved onto the foremost of them.

    Also how far the front seems to lean about which height, as a camera that is a little off makes it.
    """
    x, y, z = T_world_guess.inverse().apply(points[::3]).T
    face = (np.abs(x) < 0.12) & (np.abs(y) < 0.4) & (z > 0.1)
    if np.count_nonzero(face) < 500:
        return None
    middle = float(np.median(z[face]))
    x, y, z = x[face], y[face], z[face] - middle

    def flattest(x: Array, along: Array, slopes: Array) -> float:
        counts = (np.bincount(((x + along * slope + 0.4) / 0.001).astype(int)) for slope in slopes)
        return float(slopes[np.argmax([(np.convolve(each, np.bartlett(9)) ** 2).sum() for each in counts])])

    turn = flattest(x, y, np.arange(-0.25, 0.25, 0.01))
    lean = flattest(x + y * turn, z, np.arange(-0.03, 0.03, 0.002))
    turn = flattest(x + z * lean, y, turn + np.arange(-0.01, 0.01, 0.001))
    front = float(np.percentile(x + y * turn + z * lean, 6))
    return T_world_guess @ Pose.from_planar(front, 0.0, math.atan(turn)), lean, middle


def _bars(across: Array, along: Array, edge: Array, share: float) -> list[tuple[float, float]]:
    """The spans of `across` in which that share of the seen cells of `along` hold an `edge` point."""
    if not edge.any():
        return []
    bins, cells = (np.floor(each - each.min()).astype(int) for each in (across / _BIN, along))
    seen, hit = np.zeros((2, bins.max() + 1, cells.max() + 1), bool)
    seen[bins, cells] = hit[bins[edge], cells[edge]] = True
    solid = hit.sum(axis=1) >= share * np.maximum(seen.sum(axis=1), 0.5 * seen.shape[1])
    ends = np.flatnonzero(np.diff(solid, prepend=False, append=False)).reshape(-1, 2)
    return [(low, high) for low, high in (across.min() + (ends + np.array([0.3, -0.3])) * _BIN).tolist()]
