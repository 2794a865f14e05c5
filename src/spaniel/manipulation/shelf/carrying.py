"""A book in the gripper, away from its shelf: the room that it takes, and how it is laid on the floor."""

import math
from itertools import product

import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.shelf.moves import GRIP, Dipped, T_hand_tips
from spaniel.manipulation.shelf.visit import LIMITS
from spaniel.manipulation.workspace import Workspace
from spaniel.robot import Robot
from spaniel.robot.skill import Skill, finish

_SHALLOWEST_BOOK, _HOVER, _LEAN = 0.1, 0.16, math.radians(60)


def held_book(robot: Robot, dip: float) -> Array:
    """Points (N, 3), in the hand frame, that span the largest book that the gripper may be holding."""
    opening = robot.gripper.state().opening
    corners = product(np.linspace(0, LIMITS.deepest_book, 5) - GRIP, np.linspace(-0.19, 0.07, 4), (0,))
    return T_hand_tips(Dipped(robot.gripper.shape, dip), opening).apply(list(corners))


def lay_on_floor(workspace: Workspace, spot: Array, dip: float) -> Skill[bool]:
    """Set the book down on its fore-edge, leaning on the lower jaw, and slip out so that it falls flat on the spot."""
    robot, floor = workspace.robot, workspace.floor
    shape, thickness = Dipped(robot.gripper.shape, dip), robot.gripper.state().opening
    # A hand that feels nothing stops where the deepest book would touch, and lets a smaller one drop.
    longest = LIMITS.deepest_book - GRIP
    reach = _SHALLOWEST_BOOK - GRIP if robot.force_sensor else longest
    for heading in workspace.bearing(spot) + np.radians([90, -90, 60, -60, 120, -120, 0, 180]):
        rotation = rotation_about("z", heading) @ rotation_about("y", _LEAN)
        # It comes to rest behind its foot, and it is held below its middle.
        foot = np.append(spot[:2], floor) + rotation_about("z", heading) @ (0.08, 0.04, 0)
        tips = Pose(rotation, foot - 0.125 * rotation[:, 0] * (1, 1, 0) + (0, 0, reach * math.sin(_LEAN)))
        low = tips @ T_hand_tips(shape, thickness).inverse()
        high = low.shifted((0, 0, _HOVER))
        away = low.shifted(-0.07 * rotation[:, 0])
        joints, *rest = (workspace.solve(pose, thickness + 0.02) for pose in (high, low, away))
        if joints is None or any(each is None or np.abs(each - joints).max() > 1.0 for each in rest):
            continue
        if (route := workspace.route(joints, thickness)) is None or not (yield from workspace.follow(route)):
            continue
        weight = float(np.linalg.norm(robot.force_sensor.force())) if robot.force_sensor else 0.0
        yield from finish(robot.arm.move_hand(low, workspace.deadline(), 0.15, weight + 8.0))
        yield from finish(robot.gripper.move(thickness + 0.02, workspace.deadline()))
        workspace.carry(np.empty((0, 3)))
        back = robot.arm.state().T_world_hand.shifted(-0.07 * rotation[:, 0])
        yield from workspace.slide(back, LIMITS.carry_speed)
        return True
    return False
