"""Pointing the hand camera at unseen floor while the robot walks."""

import math

import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.navigation.floor_map import SEEN
from spaniel.navigation.search import Searcher
from spaniel.navigation.sight import in_line_of_sight, sight_range
from spaniel.perception.detection import MARGIN

_SWEEP = 1.3
"""Radians a second across the floor. With the walk and its sway, that keeps the blur under the limit."""
_LEAD_SECONDS = 0.4
_STARE_SECONDS = 0.8
_DOUBT_CELLS = 60.0
"""A doubtful object draws the camera as much as this many unseen cells."""
_PANS = np.linspace(-1.0, 1.0, 41)


class Gaze:
    """Call `aim` on every tick."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        robot = searcher.robot
        hand = robot.camera("hand")
        self._half_view = math.atan((0.5 - MARGIN) * hand.intrinsics.width / hand.intrinsics.fx)
        self._half_height = math.atan((0.5 - MARGIN) * hand.intrinsics.height / hand.intrinsics.fy)
        self._range = sight_range(hand.intrinsics)
        others = [sight_range(camera.intrinsics) for camera in robot.cameras.values() if not camera.on_hand]
        self._body_range = 0.85 * max(others, default=0.0)
        self._aim, self._turned = 0.0, -math.inf

    def aim(self) -> bool:
        """Turn toward what only the hand camera will see. Returns whether looking on may show more."""
        robot, postures, walker = self._searcher.robot, self._searcher.postures, self._searcher.walker
        arm, velocity = robot.arm.state(), walker.base.state().velocity
        T_world_camera = arm.T_world_hand @ robot.camera("hand").T_mount_camera
        heading = math.atan2(T_world_camera.rotation[1, 2], T_world_camera.rotation[0, 2])
        yaw = arm.T_world_body.yaw + _LEAD_SECONDS * velocity[2]
        eye = (
            arm.T_world_body.apply(robot.arm.kinematics.skeleton(arm.joints)[0])[:2]
            + _LEAD_SECONDS * velocity[:2]
        )
        height = T_world_camera.position[2] - walker.floor.floor
        points, weights = self._wanted(eye, math.sqrt(max(self._range**2 - height**2, 0.0)))
        offsets = points - eye
        bearings = np.arctan2(offsets[:, 1], offsets[:, 0])
        pans = np.interp(_PANS, (-1, 1), postures.pan_range)
        shown = np.abs(wrap(bearings - yaw - pans[:, None])) < self._half_view
        swing = np.abs(pans - wrap(heading - yaw))
        worth = shown @ weights / (0.6 + swing / _SWEEP)
        worth *= 1 + 0.3 * (
            np.abs(wrap(yaw + pans - self._aim)) < self._half_view
        )  # Finish a swing once begun.
        best = int(np.argmax(worth))
        pan, tilt = 0.0, postures.tilt_range[0]
        if worth[best] > 0:
            pan, self._aim = pans[best], yaw + pans[best]
            dips = np.arctan2(height, np.linalg.norm(offsets[shown[best]], axis=1) - 0.1)
            if np.average(dips > tilt + self._half_height, weights=weights[shown[best]]) > 0.5:
                tilt = postures.tilt_range[1]
        # The body's own turning adds to the camera's, or takes from it.
        speed = max(
            _SWEEP - math.copysign(1.0, pan - wrap(heading - arm.T_world_body.yaw)) * velocity[2], 0.3
        )
        hurry = swing[best] > 1.0 and weights @ shown[swing < 1.0].any(axis=0) < 3
        goal, now = postures.look(pan, tilt), robot.clock.now()
        robot.arm.move_joints(goal, now + 1.0, None if hurry else speed)
        if np.abs(goal - arm.joints).max() > 0.1:
            self._turned = now
        return bool(worth[best] > 0 and now - self._turned < _STARE_SECONDS)

    def _wanted(self, eye: Array, reach: float) -> tuple[Array, Array]:
        """Points in sight that want a look, and how much."""
        walker = self._searcher.walker
        floor, transparent = walker.floor, walker.floor.transparent()
        rows, columns = floor.unseen_near(eye, reach)
        doubts = self._searcher.doubts()[:, :2]
        points = np.vstack([floor.grid.centres(rows, columns), doubts])
        weights = np.concatenate(
            [(SEEN + 1.0 - floor.looks[rows, columns]) / (SEEN + 1), np.full(len(doubts), _DOUBT_CELLS)]
        )
        distances = np.linalg.norm(points - eye, axis=1)
        keep = (distances > 0.4) & (distances < reach)
        keep[keep] = in_line_of_sight(floor.grid, transparent, eye, points[keep])
        points, weights = points[keep], weights[keep]
        # What the path ahead passes closely is left to the body cameras, and what it nears can wait.
        ahead = walker.path[10:100:10, :2]
        if len(ahead):
            later = np.linalg.norm(points[:, None] - ahead, axis=2)
            weights = weights * np.where(later.min(axis=1) < self._body_range, 0.15, 1.0)
            weights = weights * np.where(later[:, -1] < reach - 0.3, 0.5, 1.0)
        return points, weights
