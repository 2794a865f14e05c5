"""Putting an object down at the drop-off, clear of those already there."""

import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array
from spaniel.manipulation.grasp import FLOOR_GAP
from spaniel.manipulation.workspace import Workspace, pointing_down
from spaniel.robot.skill import Skill, finish

ZONE = 0.5
"""An object within this distance of the drop-off is delivered."""
_USED = 0.33
"""The rest of the zone allows for the pose's error and for an object that rolls."""
_ROOMY, _SNUG = 0.24, 0.13
_HOVER = 0.2
_RELEASE = 0.03
_WIDEST_HIDDEN = 0.075
"""A thing this wide can sit in a claw whose tips are nearly shut, and would be lifted again by them."""


def free_spots(drop_off: Array, taken: Array, walls: Array) -> Array:
    """Places (N, 2) to put something, best first: roomy ones from the middle outward, then the least crowded.

    Filling from the middle keeps the rest reachable, since the robot may not step on what lies there.
    """
    span = np.arange(-_USED, _USED + 0.01, 0.055)
    offsets = np.stack(np.meshgrid(span, span), axis=-1).reshape(-1, 2)
    offsets = offsets[np.linalg.norm(offsets, axis=1) <= _USED]
    room = np.minimum(cKDTree(np.vstack([taken, walls])).query(drop_off[:2] + offsets)[0], _ROOMY)
    order = np.argsort(0.1 * np.linalg.norm(offsets, axis=1) - room, kind="stable")
    spots: Array = drop_off[:2] + offsets[order[room[order] >= min(_SNUG, room.max() - 0.02)]]
    return spots


def put_down(workspace: Workspace, spot: Array, height: float) -> Skill[bool]:
    """Lower the hand over a spot to the `height` at which it took the object, and let go."""
    robot = workspace.robot
    opening = max(robot.gripper.state().opening, _WIDEST_HIDDEN) + _RELEASE
    position = np.append(spot[:2], workspace.floor + max(height, robot.gripper.shape.reach) + FLOOR_GAP)
    for closing in workspace.closings(position, opening):
        pose = pointing_down(position, closing)
        joints = workspace.solve(pose.shifted([0, 0, _HOVER]), opening)
        if joints is not None and (route := workspace.route(joints, opening)):
            if not (yield from workspace.follow(route)):
                return False
            yield from workspace.slide(pose)
            yield from finish(robot.gripper.move(opening, workspace.deadline()))
            return True
    return False
