"""Where to stand in order to reach a point on the floor."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array, wrap
from spaniel.manipulation.workspace import pointing_down
from spaniel.navigation.lattice import gap
from spaniel.navigation.survey import Survey
from spaniel.robot import Footprint, Robot

_ARM_GAP = 0.09
"""Walls stay this far from the line between the shoulder and the point."""
_CLAW_GAP = 0.06
_STRETCH = 0.11
"""How much further a hand reaches that leans outward, with the claw at the near side of a thing."""
_BODY_GAP = 0.11
"""The point stays this far from the footprint, which leaves room for the claw and for a long object."""


class Stances:
    """The stances of one robot, from its arm's own reach."""

    def __init__(self, robot: Robot, footprint: Footprint, floor: float) -> None:
        state, kinematics = robot.arm.state(), robot.arm.kinematics
        self._footprint, self._shoulder = footprint, kinematics.skeleton(state.joints)[0]
        height = floor + robot.gripper.shape.reach - state.T_world_body.position[2]
        radii = [
            radius
            for radius in np.arange(0.1, 2.0, 0.01)
            if kinematics.inverse(
                pointing_down(np.array([self._shoulder[0] + radius, 0, height]), 0), state.joints
            )
            is not None
        ]
        self.reach = float(max(radii))
        """How far from the shoulder a hand that points down can touch the floor."""
        self.span = footprint.length / 2 - float(self._shoulder[0]) + _CLAW_GAP, self.reach - 0.045
        """The distances from the shoulder at which any pinch of an object is within reach."""

    def around(
        self,
        survey: Survey,
        point: Array,
        tried: Sequence[float] = (),
        spare: float = 0.115,
        stretch: bool = False,
    ) -> Array:
        """The best reachable states (N, 3) from which to reach a point.

        Args:
            tried: headings from the shoulder to the point that failed; other sides come first.
            spare: the reach to keep in hand, where there is a choice, for an error in the point.
            stretch: whether, failing all else, a stance will do from which only a leaning hand gets there.
        """
        walls = survey.floor.tall.points()
        tree = cKDTree(walls[np.abs(walls - point[:2]).max(axis=1) < 1.5])
        point = _on_open_floor(survey, tree, point)
        furthest = self.reach + _STRETCH * stretch
        states = survey.states_near(point, 0.0, furthest + float(np.linalg.norm(self._shoulder[:2])))
        poses = survey.lattice.poses(states)
        cos, sin, (dx, dy) = np.cos(poses[:, 2]), np.sin(poses[:, 2]), (point[:2] - poses[:, :2]).T
        ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
        radius = np.hypot(ahead - self._shoulder[0], left - self._shoulder[1])
        pan = np.arctan2(left - self._shoulder[1], ahead - self._shoulder[0])
        room = gap(self._footprint, ahead, left)
        keep = (radius < furthest - 0.015) & (room > _BODY_GAP) & (np.abs(pan) < 1.9)
        states, radius, pan, room, bearing = (a[keep] for a in (states, radius, pan, room, poses[:, 2] + pan))
        back = radius[:, None] * np.column_stack([np.cos(bearing), np.sin(bearing)])
        line = point[:2] - np.linspace(0.15, 1, 8)[:, None, None] * back
        possible = tree.query(line, distance_upper_bound=0.2)[0].min(axis=0, initial=np.inf) > _ARM_GAP
        fresh = np.all([np.abs(wrap(bearing - old)) > 0.9 for old in tried], axis=0)
        easy = (radius < self.reach - spare) & (room > _BODY_GAP + spare / 4)
        upright = radius < max(self.reach - 0.015, radius[possible].min(initial=np.inf) + 0.02)
        for choice in (fresh & easy & (np.abs(pan) < 0.5), fresh & easy, fresh & upright, easy, upright):
            chosen: Array = states[possible & choice]
            if len(chosen):
                break
        return chosen


def _on_open_floor(survey: Survey, walls: cKDTree, point: Array) -> Array:
    """The point; or, if its estimate has strayed into a wall, the nearest place where a thing could lie."""
    transparent = survey.floor.transparent()
    if transparent[survey.grid.index(point)] and walls.query(point[:2])[0] > _ARM_GAP:
        return point
    places: Array = survey.grid.centres(*survey.grid.cells(transparent, point, 0.4))
    places = places[walls.query(places)[0] > _ARM_GAP]
    return min(places, key=lambda place: math.dist(place, point[:2]), default=point)
