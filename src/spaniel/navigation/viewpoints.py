"""A few places from which a camera that turns all round sees what is left."""

import heapq
import math
from functools import cache

import cv2
import numpy as np
from scipy.spatial import cKDTree

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.navigation.lattice import ALL
from spaniel.navigation.survey import Survey

OPAQUE, CLEAR, UNSEEN, UNKNOWN, FRONTIER, OPENING, CLAIMED = range(7)
"""What a cell is to a viewpoint. Sight passes a little way into the unknown, but only through a frontier.
An opening is a frontier that the body can walk up to, and may lead to whole rooms."""
RANGE = 3.0
_BLIND = 0.45
_BESIDE = 0.95
_SHIFT = 1.5
_METRES_A_SQUARE = 6.0
"""The detour that a square metre is likely to cost later, if it is left now."""
_UNKNOWN_CELLS = 12
_OPENING_CELLS = 12
_MOST_GAIN = np.array([0, 0, 1, 0, _UNKNOWN_CELLS, _UNKNOWN_CELLS + _OPENING_CELLS, 0], np.uint8)
_BLOCK, _FINE_METRES = 4, 5.0
"""Viewpoints are picked from one cell in each square of this side, or of twice that when further away."""


@cache
def _sight_lines(cell: float) -> Array:
    """The offsets within range, nearest first: row, column, the index of the one before, and if it shows."""
    reach = round(RANGE / cell)
    span = range(-reach, reach + 1)
    offsets = sorted(
        ((r, c) for r in span for c in span if math.hypot(r, c) <= reach), key=lambda o: math.hypot(*o)
    )
    index = {offset: i for i, offset in enumerate(offsets)}
    lines = []
    for r, c in offsets:
        share = 1 - 1 / max(abs(r), abs(c), 1)
        lines.append((r, c, index[round(r * share), round(c * share)], math.hypot(r, c) * cell >= _BLIND))
    return np.array(lines)


class Coverage:
    """What is left to see. Choosing a viewpoint claims the cells that it shows."""

    def __init__(self, survey: Survey, wide: Array | None = None) -> None:
        """With `wide`, a part of the survey's `reachable`, only that and the floor beside it count."""
        self._survey, self._places = survey, survey.reachable if wide is None else wide
        unseen, frontier = survey.to_search if wide is None else survey.to_search_from(wide > 0, _BESIDE)
        self._cells = survey.floor.transparent().astype(np.uint8)
        self._cells[~survey.floor.known] = UNKNOWN
        self._cells[survey.floor.walls()] = OPAQUE
        self._cells[unseen], self._cells[frontier] = UNSEEN, FRONTIER
        beside = cv2.dilate((self._places == ALL).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        self._cells[frontier & beside] = OPENING
        self._lines = _sight_lines(survey.grid.cell)
        self._depths = np.empty(len(self._lines), np.int64)

    def claim(self, points: Array, least: Array | None = None) -> Array:
        """Claim the square metres that each viewpoint adds in turn, and return them; 0 if under its cell's `least`."""
        rows, columns = self._survey.grid.index(points)
        bars = np.zeros(len(points)) if least is None else least[rows, columns]
        return np.array(
            [
                0.0 if bar and self._gain(row, column, False) < bar else self._gain(row, column, True)
                for row, column, bar in zip(rows.tolist(), columns.tolist(), bars.tolist(), strict=True)
            ]
        )

    def cheapest_like(self, point: Array, metres: Array, banned: Array) -> Array:
        """The place near a viewpoint that adds about as much for the fewest `metres`, which are given by cell."""
        grid = self._survey.grid
        rows, columns = grid.cells(self._places, point, _SHIFT)
        keep = (rows % 3 == 0) & (columns % 3 == 0) & _clear_of(grid.centres(rows, columns), banned)
        rows, columns = (
            np.append(own, others[keep])
            for own, others in zip(grid.index(point), (rows, columns), strict=True)
        )
        gains = np.array(
            [
                self._gain(row, column, False)
                for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
            ]
        )
        lost = np.maximum(gains[0] - gains, 0.0)
        best = np.argmin(
            metres[rows, columns] + np.where(lost > 0.3 * gains[0], np.inf, lost * _METRES_A_SQUARE)
        )
        return grid.centres(rows[best], columns[best])

    def _gain(self, row: int, column: int, claim: bool) -> float:
        return _look(self._cells, row, column, self._lines, self._depths, claim) * self._survey.grid.cell**2

    def shown_from(self, point: Array) -> Array:
        """The wanted cells that a viewpoint shows, as a mask."""
        before = self._cells.copy()
        self.claim(point[None])
        shown: Array = (self._cells != before) & self._survey.wanted
        self._cells = before
        return shown

    def cover(self, least: Array, banned: Array) -> tuple[Array, Array]:
        """Greedily pick viewpoints (N, 2) away from banned ones. Also their gains, at least their cells' `least`."""
        survey, grid = self._survey, self._survey.grid
        rows, columns = _candidates(self._places, survey.cost, survey.metres)
        # What the square around a place holds rules most places out, far faster than a look from each.
        sums, reach = cv2.integral(_MOST_GAIN[self._cells]), round(RANGE / grid.cell)
        top, bottom = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, grid.rows)
        left, right = np.maximum(columns - reach, 0), np.minimum(columns + reach + 1, grid.columns)
        most = (sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]) * grid.cell**2
        keep = (most >= least[rows, columns]) & _clear_of(grid.centres(rows, columns), banned)
        rows, columns = rows[keep], columns[keep]
        appeal = (
            1 / np.sqrt(survey.cost[rows, columns].astype(float)) / (1 + 0.04 * survey.metres[rows, columns])
        )
        gains = _greedy(self._cells, rows, columns, appeal, self._lines, least[rows, columns] / grid.cell**2)
        return grid.centres(rows[gains > 0], columns[gains > 0]), gains[gains > 0] * grid.cell**2


def _clear_of(points: Array, banned: Array) -> Array:
    clear: Array = cKDTree(banned).query(points)[0] > 0.35
    return clear


@kernel
def _candidates(places: Array, cost: Array, metres: Array) -> tuple[Array, Array]:
    """The rows and columns of the roomiest of the places in each block."""
    width = cost.shape[1]
    best = np.full((cost.shape[0] // _BLOCK + 1, width // _BLOCK + 1), -1)
    for row in range(cost.shape[0]):
        for column in range(width):
            if places[row, column]:
                coarse = ~1 if metres[row, column] > _FINE_METRES else ~0
                r, c = row // _BLOCK & coarse, column // _BLOCK & coarse
                if best[r, c] < 0 or cost[row, column] < cost[best[r, c] // width, best[r, c] % width]:
                    best[r, c] = row * width + column
    cells = best.ravel()[best.ravel() >= 0]
    return cells // width, cells % width


@kernel
def _look(cells: Array, row: int, column: int, lines: Array, depths: Array, claim: bool) -> int:
    """Count the wanted cells in sight. `depths` is scratch: how far each line has gone into the unknown."""
    width, flat, gain = cells.shape[1], cells.ravel(), 0
    depths[0] = 0
    for i in range(1, len(lines)):
        depth = depths[np.uint64(lines[i, 2])]
        if depth < _UNKNOWN_CELLS:
            at = np.uint64((row + lines[i, 0]) * width + column + lines[i, 1])
            kind = flat[at]
            if kind == OPAQUE or (kind == UNKNOWN and depth == 0):
                depth = _UNKNOWN_CELLS
            elif kind != CLEAR:
                depth += kind != UNSEEN
                if kind != CLAIMED and (lines[i, 3] or kind != UNSEEN):
                    gain += _OPENING_CELLS if kind == OPENING else 1
                    if claim:
                        flat[at] = CLEAR if kind == UNSEEN else CLAIMED
        depths[i] = depth
    return gain


@kernel
def _greedy(cells: Array, rows: Array, columns: Array, appeal: Array, lines: Array, least: Array) -> Array:
    """Gains only shrink, so a candidate is looked at again only when it comes to the top."""
    depths, picked = np.empty(len(lines), np.int64), np.zeros(len(rows), np.int64)
    queue = [(-np.inf, i) for i in range(len(rows))]
    while queue:
        i = heapq.heappop(queue)[1]
        gain = _look(cells, rows[i], columns[i], lines, depths, False)
        if gain < least[i]:
            continue
        if queue and gain * appeal[i] < -0.98 * queue[0][0]:
            heapq.heappush(queue, (-gain * appeal[i], i))
        else:
            _look(cells, rows[i], columns[i], lines, depths, True)
            picked[i] = gain
    return picked
