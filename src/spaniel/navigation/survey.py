"""One look at the map from where the robot is about to be."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.geometry.grid import Grid
from spaniel.navigation.distances import spread
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.lattice import TURN_STEP, Lattice, states_in
from spaniel.navigation.planner import crossing_cost
from spaniel.navigation.sight import in_line_of_sight

WITHIN_REACH = 1.15
"""Floor this far from where the body's centre can go may hold something that the arm can fetch."""


@dataclass(frozen=True, eq=False)
class Survey:
    """Where the body can get to, and how far that is. It holds until the map next changes."""

    floor: FloorMap
    points: Array
    """(N, 2): all that the body must keep clear of."""
    lattice: Lattice
    lead_in: Array
    """The poses that the robot is committed to, since it cannot stop sooner."""
    start: Array
    """The lattice state at the end of `lead_in`."""
    roomy: Lattice
    """Where the body may stop, which can ask for more room than where it may pass."""

    @property
    def grid(self) -> Grid:
        return self.lattice.grid

    @cached_property
    def reachable(self) -> Array:
        """For each cell, the mask of reachable headings."""
        return self.lattice.reachable(self.start)

    @cached_property
    def room(self) -> float:
        """The square metres on which the body's centre can stand."""
        return np.count_nonzero(self.reachable) * self.grid.cell**2

    @cached_property
    def cost(self) -> Array:
        return crossing_cost(self.lattice, self.reachable)

    @cached_property
    def metres(self) -> Array:
        """The walk to each cell, with tight places counted longer; infinite where the body cannot go."""
        return spread(self.cost, self.start[0], self.start[1])[0] * self.grid.cell

    @cached_property
    def to_search(self) -> tuple[Array, Array]:
        """The map's unseen floor and frontier, where they are within reach."""
        return self.to_search_from(self.reachable > 0, WITHIN_REACH)

    def to_search_from(self, inside: Array, reach: float) -> tuple[Array, Array]:
        """The map's unseen floor and frontier within `reach` metres of the cells in a mask."""
        unseen, frontier = self.floor.to_search()
        open_floor = ((self.floor.transparent() | frontier) & ~inside).astype(np.float32)
        open_floor[:2] = open_floor[-2:] = open_floor[:, :2] = open_floor[:, -2:] = 0
        rim = inside.copy()
        rim[1:-1, 1:-1] &= ~(inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:])
        rows, columns = np.nonzero(rim)
        near = inside | np.isfinite(spread(open_floor, rows, columns, reach / self.grid.cell)[0])
        return unseen & near, frontier & near

    @cached_property
    def wanted(self) -> Array:
        """Both kinds of cell in `to_search`."""
        either: Array = np.logical_or(*self.to_search)
        return either

    @property
    def wanted_area(self) -> float:
        """The square metres of `wanted`."""
        return np.count_nonzero(self.wanted) * self.grid.cell**2

    def states_near(self, point: Array, near: float, far: float) -> Array:
        """The reachable states (N, 3) between two distances from a point, with nothing tall in between."""
        rows, columns = self.grid.cells(self.reachable, point, far)
        centres = self.grid.centres(rows, columns)
        keep = np.linalg.norm(centres - point[:2], axis=1) >= near
        keep[keep] = in_line_of_sight(self.grid, self.floor.transparent(), centres[keep], point)
        cells = rows[keep], columns[keep]
        return states_in(self.reachable[cells] & ~self.roomy.blocked[cells], *cells)

    def states_facing(self, point: Array, near: float, far: float) -> Array:
        """Those of `states_near` whose heading is at the point, or failing that nearly so."""
        states = self.states_near(point, near, far)
        poses = self.lattice.poses(states)
        askew = np.abs(wrap(np.arctan2(point[1] - poses[:, 1], point[0] - poses[:, 0]) - poses[:, 2]))
        facing: Array = states[askew <= (TURN_STEP if (askew <= TURN_STEP).any() else 1.6 * TURN_STEP)]
        return facing
