"""Obstacles as points that are finer than their cells.

A 0.5 m body in a 0.7 m gap has no room for the error of whole cells, so each 5 cm cell keeps its mean hit.
"""

import math

import numpy as np
from scipy.spatial import cKDTree

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.navigation.scan import BIN_WIDTH, BINS

FINE = 0.05
X, Y, NORMAL_X, NORMAL_Y, WEIGHT, EVIDENCE = range(6)
_OCCUPIED, _SURE = 2.0, 6.0
_MOST_WEIGHT = 20.0


class Obstacles:
    """One layer of obstacle points.

    Attributes:
        slots: for each fine cell, its row in `table`, or 0.
        table: a row for each cell that was ever hit; the cell is occupied while its evidence is at least 2.
    """

    def __init__(self) -> None:
        self.slots = np.zeros((0, 0), np.int32)
        self.table = np.zeros((4096, 6))
        self.used = 1

    def points(self) -> Array:
        """(N, 2)."""
        return _points(self.table[: self.used])

    def surfaces(self) -> Array:
        """(N, 4): the points with their mean normals, which are short where a surface is not flat."""
        rows = self.table[: self.used]
        surfaces: Array = rows[rows[:, EVIDENCE] >= _OCCUPIED, :WEIGHT]
        return surfaces

    def add(self, hits: Array, corner: Array) -> None:
        """Count hits (N, 6), laid out like the table. `corner` is the x and y at which `slots` starts."""
        if self.used + len(hits) > len(self.table):
            self.table = np.pad(self.table, ((0, self.used + len(hits)), (0, 0)))
        self.used = _add(hits, corner, self.slots, self.table, self.used)

    def near(self, places: Array, radius: float, corner: Array) -> Array:
        """Which places (N, 2 or more) have a point within `radius`."""
        return _near(places, radius, corner, self.slots, self.table)

    def forget(self, places: Array, radius: float) -> None:
        """Drop the points near one place, or near any of several (N, 2)."""
        rows, tree = self.table[: self.used], cKDTree(np.atleast_2d(places)[:, :2])
        rows[np.isfinite(tree.query(rows[:, :2], distance_upper_bound=radius)[0]), EVIDENCE] = 0


@kernel
def _points(table: Array) -> Array:
    points, count = np.empty((len(table), 2)), 0
    for slot in range(len(table)):
        points[count, 0], points[count, 1] = table[slot, X], table[slot, Y]
        count += table[slot, EVIDENCE] >= _OCCUPIED
    return points[:count]


@kernel
def _near(places: Array, radius: float, corner: Array, slots: Array, table: Array) -> Array:
    near, reach = np.zeros(len(places), np.bool_), int(radius / FINE) + 1
    for i in range(len(places)):
        x, y = places[i, 0], places[i, 1]
        row, column = int((y - corner[1]) / FINE), int((x - corner[0]) / FINE)
        for r in range(max(row - reach, 0), min(row + reach + 1, slots.shape[0])):
            for c in range(max(column - reach, 0), min(column + reach + 1, slots.shape[1])):
                slot = slots[r, c]
                if slot and table[slot, EVIDENCE] >= _OCCUPIED:
                    near[i] |= math.hypot(table[slot, X] - x, table[slot, Y] - y) < radius
    return near


@kernel
def _add(hits: Array, corner: Array, slots: Array, table: Array, used: int) -> int:
    for i in range(len(hits)):
        row, column = int((hits[i, Y] - corner[1]) / FINE), int((hits[i, X] - corner[0]) / FINE)
        if slots[row, column] == 0:
            slots[row, column] = used
            used += 1
        slot = slots[row, column]
        weight = table[slot, WEIGHT] * (table[slot, EVIDENCE] > 0) + hits[i, WEIGHT]
        for k in range(WEIGHT):
            table[slot, k] += (hits[i, k] - table[slot, k]) * hits[i, WEIGHT] / weight
        table[slot, WEIGHT] = min(weight, _MOST_WEIGHT)
        table[slot, EVIDENCE] = min(table[slot, EVIDENCE] + hits[i, EVIDENCE], _SURE)
    return used


@kernel
def doubt_on_floor(floor: Array, corner: Array, slots: Array, table: Array) -> None:
    """Take a little evidence from the cells in which bare floor was seen."""
    for i in range(len(floor)):
        slot = slots[int((floor[i, 1] - corner[1]) / FINE), int((floor[i, 0] - corner[0]) / FINE)]
        table[slot, EVIDENCE] = max(table[slot, EVIDENCE] - 0.34, 0.0)


@kernel
def _sees_past(x: float, y: float, eye: Array, cos: float, sin: float, clear: Array, berth: float) -> bool:
    """Whether a scan saw beyond a point, and beyond all within `berth` to either side of it."""
    ahead = cos * (x - eye[0]) + sin * (y - eye[1])
    if ahead < 0.05:
        return False
    left = cos * (y - eye[1]) - sin * (x - eye[0])
    first = math.floor((left - berth) / ahead / BIN_WIDTH) + BINS // 2
    last = math.floor((left + berth) / ahead / BIN_WIDTH) + BINS // 2
    if first < 0 or last >= BINS:
        return False
    seen = False
    for sector in range(first, last + 1):
        if clear[sector] > 0:
            if clear[sector] < 1.008 * ahead + berth:
                return False
            seen = True
    return seen


@kernel
def doubt_seen_through(eye: Array, clear: Array, table: Array) -> None:
    """Take evidence from the points that a scan saw past. A ray that only grazes a door post leaves it be."""
    cos, sin = math.cos(eye[2]), math.sin(eye[2])
    for slot in range(1, len(table)):
        x, y = table[slot, X], table[slot, Y]
        if abs(x - eye[0]) + abs(y - eye[1]) < 6 and table[slot, EVIDENCE] > 0:
            table[slot, EVIDENCE] -= 2 * _sees_past(x, y, eye, cos, sin, clear, 0.035)
            table[slot, EVIDENCE] = max(table[slot, EVIDENCE], 0.0)


@kernel
def mark_known(eye: Array, clear: Array, x: float, y: float, cell: float, known: Array) -> None:
    """Set the cells of `known`, which starts at (x, y), whose centres a scan saw past."""
    cos, sin = math.cos(eye[2]), math.sin(eye[2])
    for row in range(known.shape[0]):
        for column in range(known.shape[1]):
            if not known[row, column]:
                centre_x, centre_y = x + (column + 0.5) * cell, y + (row + 0.5) * cell
                known[row, column] = _sees_past(centre_x, centre_y, eye, cos, sin, clear, 0.01)


@kernel
def mark_occupied(table: Array, corner: Array, cell: float, occupied: Array) -> None:
    for slot in range(1, len(table)):
        if table[slot, EVIDENCE] >= _OCCUPIED:
            occupied[int((table[slot, Y] - corner[1]) / cell), int((table[slot, X] - corner[0]) / cell)] = (
                True
            )


@kernel
def on_open_floor(points: Array, corner: Array, cell: float, known: Array, walls: Array) -> Array:
    """Which points have only known, empty cells around them."""
    result = np.ones(len(points), np.bool_)
    for i in range(len(points)):
        row, column = int((points[i, 1] - corner[1]) / cell), int((points[i, 0] - corner[0]) / cell)
        for r in range(row - 1, row + 2):
            for c in range(column - 1, column + 2):
                result[i] &= known[r, c] and not walls[r, c]
    return result
