"""Where a rectangular body fits: a bit for each cell and heading.

A rectangle looks the same from behind, so 16 bits cover 32 headings. One 64-bit word for each cell holds four
such masks of blocked headings: TIGHT (the body must not go), TURN (it must not turn from this heading to the
next), and NEAR and CLOSE (it would rather not).
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.geometry.grid import Grid
from spaniel.robot import Footprint

HEADINGS = 32
TURN_STEP = math.tau / HEADINGS
TIGHT, TURN, NEAR, CLOSE = 0, 16, 32, 48
ALL = 0xFFFF
_SHIFTS = 8
"""An obstacle's place within its cell is rounded to this many steps."""


def gap(footprint: Footprint, ahead: Array, left: Array) -> Array:
    """The distance from the footprint to points in the body frame; zero inside it."""
    outside = (
        np.maximum(np.abs(ahead) - footprint.length / 2, 0),
        np.maximum(np.abs(left) - footprint.width / 2, 0),
    )
    distance: Array = np.hypot(*outside)
    return distance


@cache
def _stamps(footprint: Footprint, cell: float, margin: float) -> Array:
    """For each place of an obstacle within a cell, the words that it sets in the cells around."""
    reach = math.ceil((math.hypot(footprint.length, footprint.width) / 2 + margin + 0.22) / cell)
    offsets = (((np.arange(_SHIFTS) + 0.5) / _SHIFTS - 0.5)[:, None] - np.arange(-reach, reach + 1)) * cell
    dx, dy = offsets[None, :, None, :], offsets[:, None, :, None]
    words = np.zeros((_SHIFTS, _SHIFTS, 2 * reach + 1, 2 * reach + 1), np.uint64)
    for mask, turn, extra in ((TIGHT, 0, 0), (TURN, 0.5, 0), (NEAR, 0, 0.08), (CLOSE, 0, 0.22)):
        for heading in range(HEADINGS // 2):
            cos, sin = math.cos((heading + turn) * TURN_STEP), math.sin((heading + turn) * TURN_STEP)
            blocked = gap(footprint, cos * dx + sin * dy, cos * dy - sin * dx) < margin + extra
            words |= blocked.astype(np.uint64) << np.uint64(mask + heading)
    return words.view(np.int64)


@dataclass(frozen=True, eq=False)
class Lattice:
    grid: Grid
    blocked: Array
    """int64 (rows, columns): the four masks."""

    @classmethod
    def around(
        cls, points: Array, grid: Grid, floor: Array, footprint: Footprint, margin: float
    ) -> "Lattice":
        """The body's centre stays on `floor` cells, and its edge `margin` away from obstacle points (N, 2)."""
        blocked = floor.astype(np.int64) - 1
        blocked[:2] = blocked[-2:] = blocked[:, :2] = blocked[:, -2:] = -1  # No move can then leave the grid.
        _stamp(blocked, (points - (grid.x, grid.y)) / grid.cell, _stamps(footprint, grid.cell, margin))
        return cls(grid, blocked)

    def cut_out(self, point: Array, reach: float) -> "Lattice":
        """A copy of the square round a point, closed at its edges."""
        rows, columns = self.grid.window(point, reach)
        blocked = np.pad(self.blocked[rows, columns], 2, constant_values=-1)
        x, y = (
            self.grid.x + (columns.start - 2) * self.grid.cell,
            self.grid.y + (rows.start - 2) * self.grid.cell,
        )
        return Lattice(Grid(x, y, self.grid.cell, *blocked.shape), blocked)

    def poses(self, states: Array) -> Array:
        """Planar poses (N, 3) of states (N, 3): row, column and heading."""
        return np.column_stack([self.grid.centres(states[:, 0], states[:, 1]), states[:, 2] * TURN_STEP])

    def reachable(self, state: Array) -> Array:
        """For each cell, the mask of the headings that the body can get to from a state."""
        return _flood(self.blocked, int(state[0]), int(state[1]), int(state[2]) % 16)


def states_in(masks: Array, rows: Array, columns: Array) -> Array:
    """Every state (N, 3) of these cells whose heading is set in the cell's mask (one for each cell)."""
    cell, heading = np.nonzero(masks[:, None] >> np.arange(HEADINGS) % 16 & 1)
    return np.column_stack([rows[cell], columns[cell], heading])


@kernel
def _stamp(blocked: Array, points: Array, stamps: Array) -> None:
    side = stamps.shape[2]
    for i in range(len(points)):
        column, row = math.floor(points[i, 0]), math.floor(points[i, 1])
        stamp = stamps[
            int((points[i, 1] - row) * _SHIFTS) % _SHIFTS, int((points[i, 0] - column) * _SHIFTS) % _SHIFTS
        ]
        top, left = row - side // 2, column - side // 2
        for r in range(max(-top, 0), min(side, blocked.shape[0] - top)):
            for c in range(max(-left, 0), min(side, blocked.shape[1] - left)):
                blocked[np.uint64(top + r), np.uint64(left + c)] |= stamp[np.uint64(r), np.uint64(c)]


@kernel
def _flood(blocked: Array, row: int, column: int, heading: int) -> Array:
    width, words = blocked.shape[1], blocked.ravel()
    reached = np.zeros(blocked.size, np.uint16)
    reached[row * width + column] = 1 << heading
    queue, at = [row * width + column], 0
    while at < len(queue):
        cell = queue[at]
        at += 1
        free, turns, mask = ~words[cell] & ALL, ~words[cell] >> TURN & ALL, np.int64(reached[cell])
        before = np.int64(0)
        while mask != before:
            before, up, down = mask, (mask & turns) << 1, (mask >> 1 | mask << 15) & turns
            mask |= (up | up >> 16 | down) & free
        reached[cell] = mask
        for other in (cell - 1, cell + 1, cell - width, cell + width):
            new = mask & ~words[other] & ~np.int64(reached[other])
            if new:
                reached[other] |= new
                queue.append(other)
    return reached.reshape(blocked.shape)
