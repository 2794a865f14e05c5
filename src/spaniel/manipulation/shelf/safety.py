"""Checks that the arm and the body of the gripper stay in space that is known to be free."""

import math
from itertools import pairwise

import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import Workcell
from spaniel.robot import ArmState, Robot

LINK_RADIUS = 0.055
_SPACING = 0.04
_DEPTH_NOISE = 0.006
_AROUND = LINK_RADIUS * np.vstack([np.eye(3), -np.eye(3)])


class FreeSpace:
    """What one view, taken with the arm at `state`, shows to be free.

    A point is taken if it lies at or behind a surface in the view. Where the view has no reading, or shows
    the robot itself, a point is free before the shelf and taken inside it.
    """

    def __init__(self, robot: Robot, workcell: Workcell, view: View, state: ArmState) -> None:
        self._kinematics, self._shape = robot.arm.kinematics, robot.gripper.shape
        self._workcell, self._view = workcell, view
        self._T_deck_world = workcell.deck.T_world_deck.inverse()
        links = self._links(state.joints, state.T_world_body, _SPACING / 2)
        self._own_links = self._T_deck_world.apply(links)
        self._T_hand_deck = (self._T_deck_world @ state.T_world_hand).inverse()

    def obstruction(self, state: ArmState, goal: Pose, opening: float) -> str | None:
        """Why the hand cannot go straight to a world pose, or None if it can.

        The fingers are left out: they are meant to touch books, and the force limit guards them.
        """
        outline = self._shape.outline(opening)
        body = outline[outline[:, 0] <= self._shape.palm + 1e-6]
        start, joints = state.T_world_hand, state.joints
        steps = math.ceil(max(start.distance_to(goal), 0.25 * start.angle_to(goal), 1e-6) / _SPACING)
        points = []
        for step in range(1, steps + 1):
            hand = start.towards(goal, step / steps)
            solution = self._kinematics.inverse(state.T_world_body.inverse() @ hand, joints)
            if solution is None:
                return "it is out of the arm's reach"
            joints = solution
            links = self._links(joints, state.T_world_body, _SPACING)
            # The last stretch of the skeleton lies inside the gripper, whose outline is closer than a radius.
            links = links[hand.inverse().apply(links)[:, 0] < outline[:, 0].min() - LINK_RADIUS / 2]
            points += [(links[:, None] + _AROUND).reshape(-1, 3), hand.apply(body)]
        return self._taken(np.vstack(points))

    def _links(self, joints: Array, T_world_body: Pose, spacing: float) -> Array:
        corners = T_world_body.apply(self._kinematics.skeleton(joints))
        return np.vstack(
            [np.linspace(a, b, int(math.dist(a, b) / spacing) + 2) for a, b in pairwise(corners)]
        )

    def _taken(self, in_world: Array) -> str | None:
        if in_world[:, 2].min() < self._workcell.floor:
            return "the arm would hit the floor"
        for low, high in self._workcell.fixtures:
            if ((in_world > low) & (in_world < high)).all(axis=1).any():
                return "the arm would hit a fixture"
        view, points = self._view, self._T_deck_world.apply(in_world)
        ranges = view.T_deck_camera.inverse().apply(points)[:, 2]
        pixels = np.full((len(points), 2), -1)
        pixels[ranges > 0.05] = np.floor(view.pixels(points[ranges > 0.05]))
        shown: Array = np.all((pixels >= 0) & (pixels < view.depth.shape[::-1]), axis=1)
        columns, rows = (pixels * shown[:, None]).T
        readings = view.depth[rows, columns] * shown
        hidden = (readings > 0) & (ranges > readings + _DEPTH_NOISE)
        if not self._is_robot(view.grid[rows[hidden], columns[hidden]]).all():
            return "the arm would hit something, or pass behind it"
        if ((hidden | (readings == 0)) & (points[:, 0] > 0)).any():
            return "the arm would enter a part of the shelf that the camera does not see"
        return None

    def _is_robot(self, points: Array) -> Array:
        gaps = np.linalg.norm(points[:, None] - self._own_links, axis=2).min(axis=1)
        outline, in_hand = self._shape.outline(self._shape.max_opening), self._T_hand_deck.apply(points)
        in_gripper = (in_hand > outline.min(axis=0) - 0.015) & (in_hand < outline.max(axis=0) + 0.015)
        own: Array = (gaps < LINK_RADIUS + 0.03) | in_gripper.all(axis=1)
        return own
