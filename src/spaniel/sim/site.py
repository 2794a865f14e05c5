"""Where in a building the robot can roam, where it starts, and where things may lie."""

import math

import cv2
import numpy as np
from scipy.spatial import cKDTree

from spaniel.errors import SpanielError
from spaniel.formats.ros_map import FloorPlan
from spaniel.geometry import Array, Pose
from spaniel.geometry.grid import Grid
from spaniel.navigation.distances import spread
from spaniel.navigation.lattice import ALL, HEADINGS, TURN_STEP, Lattice, gap, states_in
from spaniel.navigation.sight import in_line_of_sight
from spaniel.robot.spot import FOOTPRINT
from spaniel.sim.walls import wall_faces

CLEARANCE = 0.1
REACH = 0.6
WALL_GAP = 0.12
DROP_OFF_AHEAD = 1.5
DROP_OFF_GAP = 1.5
_CELL = 0.1
_ROOMY_DROP_OFF = 0.9


class Site:
    """The design's rules for starts and placement, in the frame of the plan's own grid.

    Attributes:
        roam: for each cell, the headings at which the footprint stands in the robot's region.
        area: the cells on which things are placed.
    """

    def __init__(self, plan: FloorPlan, start: Array | None = None) -> None:
        """The region is the one that holds `start` (x, y, yaw), or else the largest."""
        self.plan = plan
        self.grid = Grid(
            0.0, 0.0, _CELL, *(int(cells * plan.resolution / _CELL) for cells in plan.free.shape)
        )
        self._fine = Grid(0.0, 0.0, plan.resolution, *plan.free.shape)
        faces = wall_faces(plan)
        self._faces = cKDTree(faces)
        ys, xs = ((np.arange(count) + 0.5) * _CELL for count in self.grid.shape)
        floor = plan.free[np.ix_((ys / plan.resolution).astype(int), (xs / plan.resolution).astype(int))]
        self._room = np.zeros(self.grid.shape)
        self._room[floor] = self.room_at(self.grid.centres(*np.nonzero(floor)))
        self._lattice = Lattice.around(faces, self.grid, floor, FOOTPRINT, CLEARANCE)
        self.roam = self._largest_region() if start is None else self._region_of(start)
        self.area = self._within_reach() & (self._room >= WALL_GAP)

    def room_at(self, points: Array) -> Array:
        """The distance from points (..., 2) to the nearest wall, up to 1 m; zero inside one."""
        room: Array = np.minimum(self._faces.query(points, distance_upper_bound=1.0)[0], 1.0)
        room *= self.is_free(points)
        return room

    def is_free(self, points: Array) -> Array:
        free: Array = self.plan.free[self._fine.index(points)]
        return free

    def open_floor(self) -> Array:
        """The plan's free cells that join the robot's region. It could never tell the rest from wall."""
        _, parts = cv2.connectedComponents(self.plan.free.view(np.uint8), connectivity=4)
        floor: Array = parts == parts[self._fine.index(self.grid.centres(*np.argwhere(self.roam)[0]))]
        return floor

    def pick_start(self, rng: np.random.Generator, needs_drop_off: bool) -> Array:
        """A pose in the region, if need be with clear floor ahead for the drop-off."""
        rows, columns = np.nonzero(self.roam)
        some = rng.permutation(len(rows))[:2000]
        states = states_in(self.roam[rows[some], columns[some]], rows[some], columns[some])
        poses = self._lattice.poses(rng.permutation(states)[:4000])
        if not needs_drop_off:
            return np.array(poses[0])
        cells = self.grid.index(ahead := drop_off_ahead(poses))
        room = np.minimum(self._room[cells], _ROOMY_DROP_OFF) * self.area[cells]
        room *= in_line_of_sight(self.grid, self._room > _CELL, poses, self.grid.centres(*cells))
        if room.max() == 0:
            raise SpanielError(f"The map has no start with floor {DROP_OFF_AHEAD} m ahead; give a drop-off.")
        return np.array(poses[np.argmax(room * (self.room_at(ahead) > 0))])

    def reaches(self, point: Array) -> bool:
        return bool(self.area[self.grid.index(point)] and self.room_at(point) > 0)

    def placement(self, start: Array, drop_off: Array, start_gap: float) -> Array:
        """The centres (N, 2) of the cells on which things are scattered. None can lie where the robot stands."""
        points = self.grid.centres(*np.nonzero(self.area))
        far = np.linalg.norm(points - drop_off, axis=1) >= DROP_OFF_GAP
        far &= np.linalg.norm(points - start[:2], axis=1) >= start_gap
        kept: Array = points[far & (_from_body(start, points) >= CLEARANCE)]
        return kept

    def scatter(
        self, cells: Array, start: Array, drop_off: Array, radii: list[float], rng: np.random.Generator
    ) -> Array:
        """A place (x, y, yaw) on `cells` for things that reach `radii` along their yaw, touching nothing."""
        places = np.empty((len(radii), 3))
        for number, radius in enumerate(radii):
            for _ in range(300 if len(cells) else 0):
                point, yaw = rng.choice(cells) + rng.uniform(-0.5, 0.5, 2) * _CELL, rng.uniform(0, math.tau)
                ends = point + np.array([[0], [radius], [-radius]]) * (math.cos(yaw), math.sin(yaw))
                apart = np.linalg.norm(places[:number, :2] - point, axis=1) - radii[:number] - radius
                clear = (self.room_at(ends) >= (WALL_GAP, 0.045, 0.045)).all() and _from_body(
                    start, ends
                ).min() > 0.045
                if clear and apart.min(initial=1.0) > 0.03 and math.dist(point, drop_off) >= DROP_OFF_GAP:
                    places[number] = *point, yaw
                    break
            else:
                raise SpanielError(
                    f"The building has room for only {number} of {len(radii)} things, distractors included, "
                    f"at least {DROP_OFF_GAP} m from the drop-off. Scatter fewer."
                )
        return places

    def _largest_region(self) -> Array:
        left = (~self._lattice.blocked & ALL).astype(np.uint16)
        best = np.zeros_like(left)
        # From the roomiest place first, which mostly ends the search at once.
        while np.count_nonzero(left) > np.count_nonzero(best):
            row, column = np.unravel_index(np.argmax((self._room + 1) * (left > 0)), left.shape)
            region = self._lattice.reachable(np.array([row, column, int(left[row, column]).bit_length() - 1]))
            best = max(best, region, key=np.count_nonzero)
            left &= ~region
        if not best.any():
            raise SpanielError(
                f"The map has no free floor on which a {FOOTPRINT.length} x {FOOTPRINT.width} m robot fits. "
                'Check its "resolution" and "negate".'
            )
        return best

    def _region_of(self, start: Array) -> Array:
        near = self._faces.data[self._faces.query_ball_point(start[:2], 1.0)]
        rows, columns = self.grid.cells(self._room, start, 0.2)
        states = states_in(~self._lattice.blocked[rows, columns], rows, columns)
        states = states[(states[:, 2] - round(start[2] / TURN_STEP) + 1) % HEADINGS <= 2]
        if not len(states) or _from_body(start, near).min(initial=1.0) < CLEARANCE / 2:
            raise SpanielError(
                f'At "start" the robot would not stand on free floor, {CLEARANCE} m clear of the walls.'
            )
        return self._lattice.reachable(states[0])

    def _within_reach(self) -> Array:
        """The cells that a footprint in the region covers, or has within REACH and in line of sight."""
        dx, dy = np.meshgrid(*[np.arange(-7, 8) * _CELL] * 2)
        swept = np.zeros(self.grid.shape, np.uint8)
        for heading in range(HEADINGS // 2):
            cos, sin = math.cos(heading * TURN_STEP), math.sin(heading * TURN_STEP)
            under = gap(FOOTPRINT, cos * dx + sin * dy, cos * dy - sin * dx) == 0
            swept[cv2.dilate((self.roam >> heading & 1).astype(np.uint8), under.view(np.uint8)) > 0] = 1
        clear = self._room > 0.7 * _CELL
        rows, columns = np.nonzero(swept)
        _, owner = spread(clear.astype(np.float32), rows, columns, limit=1.1 * REACH / _CELL)
        area = owner >= 0
        points, eyes = self.grid.centres(*np.nonzero(area)), self.grid.centres(rows, columns)[owner[area]]
        near = np.linalg.norm(points - eyes, axis=1) <= REACH + 1e-6
        area[area] = near & in_line_of_sight(self.grid, clear, eyes, points)
        return area


def _from_body(pose: Array, points: Array) -> Array:
    """The distance of points (N, 2) from the footprint at a pose."""
    ahead, left, _ = Pose.from_planar(*pose).inverse().apply(np.pad(points, ((0, 0), (0, 1)))).T
    return gap(FOOTPRINT, ahead, left)


def drop_off_ahead(poses: Array) -> Array:
    """The default drop-off (..., 2) of start poses (..., 3)."""
    ahead: Array = poses[..., :2] + DROP_OFF_AHEAD * np.stack(
        [np.cos(poses[..., 2]), np.sin(poses[..., 2])], -1
    )
    return ahead
