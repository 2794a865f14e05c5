"""What the robot knows of the floor."""

import math

import cv2
import numpy as np
from scipy.spatial import cKDTree

from spaniel.compiled import kernel
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.geometry.grid import Grid
from spaniel.navigation import obstacles
from spaniel.navigation.obstacles import Obstacles
from spaniel.navigation.scan import BIN_WIDTH, BINS, Scan
from spaniel.navigation.sight import in_line_of_sight, in_view, sight_range

CELL = 0.1
SEEN = 2
"""The looks that a cell needs. One from near counts as two, since a detector can miss a far, small thing."""
GIVEN_UP = 2
_NEAR_SHARE = 0.95
_MOVER_RANGE, _MOVER_HITS = 3.2, 5
_ONE_THING = 0.3
_SPARE = 8.0
"""The metres of grid that are kept around the robot."""
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class FloorMap:
    """Occupancy and seen-floor grids that grow with the robot's travels.

    Attributes:
        known: cells that a depth camera has seen into.
        looks: how well the detector has seen each cell, up to SEEN.
        misses: how often the search went to look at each cell and could not see it, up to GIVEN_UP.
        tall, low: walls and furniture; loose things on the floor.
        movers: the latest points (N, 2) on something that walked onto open floor, seen at `movers_time`.
    """

    def __init__(self, start: Array, floor: float, radius: float) -> None:
        """Start at a place that is free within `radius`, since the robot stands on it."""
        self.floor = floor
        self.grid = Grid(float(start[0]), float(start[1]), CELL, 0, 0)
        self.known = np.zeros((0, 0), bool)
        self.misses = np.zeros((0, 0), np.uint8)
        self.looks = np.zeros((0, 0), np.uint8)
        self.tall, self.low = Obstacles(), Obstacles()
        self.movers, self.movers_time = np.empty((0, 2)), -math.inf
        self._walls: Array | None = None
        self._transparent: Array | None = None
        self._grow(start, _SPARE)
        self.known[self.grid.cells(~self.known, start, radius)] = True

    @property
    def corner(self) -> Array:
        return np.array([self.grid.x, self.grid.y])

    def add(self, scan: Scan) -> None:
        reach = max(scan.clear.max(), 2.5) * math.hypot(1, BIN_WIDTH * BINS / 2)
        self._grow(scan.eye, max(reach, _SPARE))
        corner, (rows, columns) = self.corner, self.grid.window(scan.eye, 0.7 * reach)
        x, y = corner + CELL * np.array([columns.start, rows.start])
        self._note_movers(scan)
        obstacles.mark_known(scan.eye, scan.clear, x, y, CELL, self.known[rows, columns])
        obstacles.doubt_seen_through(scan.eye, scan.clear, self.tall.table[: self.tall.used])
        obstacles.doubt_on_floor(scan.floor, corner, self.low.slots, self.low.table)
        walls = np.full((len(scan.walls), 6), 3.0)
        walls[:, :4], walls[:, obstacles.WEIGHT] = scan.walls[:, :4], 1 / (0.5 + scan.walls[:, 4]) ** 2
        self.tall.add(walls, corner)
        low = np.ones((len(scan.low), 6))
        low[:, :2] = scan.low
        self.low.add(low, corner)
        self._walls = self._transparent = None

    def _note_movers(self, scan: Scan) -> None:
        """Keep the hits that fall on floor which was known to be open."""
        hits = scan.walls[scan.walls[:, 4] < _MOVER_RANGE, :2]
        intruding = obstacles.on_open_floor(hits, self.corner, CELL, self.known, self.walls())
        if intruding.sum() >= _MOVER_HITS:
            self.movers, self.movers_time = hits[intruding], scan.time

    def walls(self) -> Array:
        """The cells that hold something tall."""
        if self._walls is None:
            self._walls = np.zeros(self.grid.shape, bool)
            obstacles.mark_occupied(self.tall.table[: self.tall.used], self.corner, CELL, self._walls)
        return self._walls

    def transparent(self) -> Array:
        """The known cells that hold nothing tall."""
        if self._transparent is None:
            self._transparent = self.known > self.walls()
        return self._transparent

    def to_search(self) -> tuple[Array, Array]:
        """The floor that is still to be seen, and the unknown cells that border known floor."""
        searchable = self._searchable(np.s_[:, :])
        floor = self.known & searchable
        beside_floor = cv2.dilate(floor.view(np.uint8), _CROSS).view(bool)
        return floor & (self.looks < SEEN), beside_floor & ~self.known & searchable

    def searchable(self, point: Array) -> bool:
        return bool(self._searchable(self.grid.window(point, 0.0))[1, 1])

    def _searchable(self, window: tuple[slice, slice]) -> Array:
        """Cells against a wall can hide nothing, and unknown ones there are only the wall's own thickness."""
        by_walls = cv2.dilate(self.walls()[window].view(np.uint8), _CROSS)
        searchable: Array = (by_walls == 0) & (self.misses[window] < GIVEN_UP)
        return searchable

    def unseen_near(self, point: Array, radius: float) -> tuple[Array, Array]:
        """The rows and columns of the floor still to be seen, within `radius` of a point."""
        row, column = map(int, self.grid.index(point))
        return _unseen(self.known, self.walls(), self.looks, self.misses, row, column, int(radius / CELL) + 1)

    def unseen_in_view(self, intrinsics: Intrinsics, T_world_camera: Pose) -> tuple[Array, Array, Array]:
        """The rows and columns of the unseen floor that a camera shows, and the looks that each would gain."""
        eye = T_world_camera.position
        reach = math.sqrt(max(sight_range(intrinsics) ** 2 - (eye[2] - self.floor) ** 2, 0.0))
        rows, columns = self.unseen_near(eye, reach)
        if not len(rows):
            return rows, columns, np.zeros(0, np.uint8)
        points = np.full((len(rows), 3), self.floor)
        points[:, :2] = self.grid.centres(rows, columns)
        shown, local = in_view(points, intrinsics, T_world_camera)
        shown[shown] = in_line_of_sight(self.grid, self.transparent(), eye, points[shown])
        near = np.linalg.norm(local[shown], axis=1) < _NEAR_SHARE * sight_range(intrinsics)
        return rows[shown], columns[shown], 1 + near.astype(np.uint8)

    def mark_seen(self, intrinsics: Intrinsics, T_world_camera: Pose) -> None:
        rows, columns, gained = self.unseen_in_view(intrinsics, T_world_camera)
        self.looks[rows, columns] += gained

    def search_again(self, point: Array, radius: float) -> None:
        """Take back that the floor around a point was seen."""
        cells = self.grid.cells(self.known, point, radius)
        self.looks[cells], self.misses[cells] = 0, 0

    def forget_along(self, trail: Array, width: float) -> None:
        """Forget the obstacles that stand on places (N, 2) where a body of this width has been.

        A tall thing that is only beside them stays: the end of a wall may not be seen again in time.
        """
        tall = self.tall.points()
        self.tall.forget(tall[cKDTree(trail).query(tall)[0] < width / 2], _ONE_THING)
        self.low.forget(trail, width / 2 + 0.2)
        self._walls = self._transparent = None

    def _grow(self, point: Array, spare: float) -> None:
        grid = self.grid
        short = np.array([
            [grid.y - point[1], point[1] - grid.y - grid.rows * CELL],
            [grid.x - point[0], point[0] - grid.x - grid.columns * CELL],
        ]) + spare  # fmt: skip
        if short.max() <= 0:
            return
        pad = np.where(short > 0, short / CELL + 20, 0).astype(int)
        self.known, self.misses, self.looks = (np.pad(a, pad) for a in (self.known, self.misses, self.looks))
        for layer in (self.tall, self.low):
            layer.slots = np.pad(layer.slots, pad * round(CELL / obstacles.FINE))
        self._walls = self._transparent = None
        self.grid = Grid(
            grid.x - int(pad[1, 0]) * CELL, grid.y - int(pad[0, 0]) * CELL, CELL, *self.known.shape
        )


@kernel
def _unseen(
    known: Array, walls: Array, looks: Array, misses: Array, row: int, column: int, reach: int
) -> tuple[Array, Array]:
    """`FloorMap.to_search`'s unseen cells within a disc. It is asked for several times a tick."""
    found, count = np.empty((2, (2 * reach + 1) ** 2), np.int64), 0
    for r in range(max(row - reach, 1), min(row + reach + 1, known.shape[0] - 1)):
        span = int(math.sqrt(reach**2 - (r - row) ** 2))
        for c in range(max(column - span, 1), min(column + span + 1, known.shape[1] - 1)):
            if looks[r, c] < SEEN and known[r, c] and misses[r, c] < GIVEN_UP:
                found[0, count], found[1, count] = r, c
                count += not (
                    walls[r, c] | walls[r - 1, c] | walls[r + 1, c] | walls[r, c - 1] | walls[r, c + 1]
                )
    return found[0, :count], found[1, :count]
