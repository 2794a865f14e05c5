"""Photographs for training, from the arm's two working poses. The base stands still."""

import math
from collections.abc import Callable

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.stance import Stances
from spaniel.manipulation.workspace import Workspace, pointing_down
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.scan import scan_of
from spaniel.navigation.walker import Walker
from spaniel.robot import Frame, Robot
from spaniel.robot.skill import Skill, finish, fresh_frame, pause

_PANS = (0.0, 0.5, -0.5)
_DOWN = ((0.85, 0.0, 0.7), (0.85, 0.25, 0.6), (0.85, -0.25, 0.6), (0.85, 0.0, 0.42))
"""How far ahead of the body's centre, to its left and above the floor the hand points down."""
_FRONT = ("frontleft", "frontright")


def photo_round(robot: Robot, keep: Callable[[str, Frame], None]) -> Skill[int]:
    """Give `keep` "search" or "down" with each frame. Returns how many poses walls ruled out."""
    assert robot.postures is not None
    postures, opening, skipped = robot.postures, robot.gripper.shape.max_opening, 0
    workspace = yield from _workspace(robot)
    yield from finish(robot.gripper.move(opening, workspace.deadline()))
    body = robot.arm.state().T_world_body
    goals: list[tuple[str, Array | None]] = [
        ("search", postures.look(pan, postures.tilt_range[0])) for pan in _PANS
    ]
    for ahead, left, height in _DOWN:
        place = np.append(body.apply([ahead, left, 0.0])[:2], workspace.floor + height)
        goals.append(("down", workspace.solve(pointing_down(place, workspace.bearing(place)), opening)))
    seen = set()
    for pose, joints in goals:
        route = None if joints is None else workspace.route(joints, opening)
        if route is None or not (yield from workspace.follow(route)):
            skipped += 1
            continue
        # The body's cameras stay put, so one frame for each of the arm's poses is all that they can add.
        for name in ("hand", *(name for name in _FRONT if name in robot.cameras and pose not in seen)):
            if frame := (yield from fresh_frame(robot.clock, robot.camera(name))):
                keep(pose, frame)
        seen.add(pose)
    yield from workspace.tuck()
    return skipped


def _workspace(robot: Robot) -> Skill[Workspace]:
    """The arm's room, from a few looks through the body's depth cameras."""
    assert robot.base is not None and robot.postures is not None
    base, state = robot.base, robot.base.state()
    floor = FloorMap(state.T_world_body.position, state.floor, base.footprint.length / 2)
    for _ in range(2):
        yield from pause(robot.clock, 0.2)
        for camera in robot.depth_cameras.values():
            if not camera.on_hand and (frame := camera.capture()):
                floor.add(scan_of(frame, state.floor, camera.T_mount_camera, base.footprint))
    walker = Walker(base, robot.clock, floor, lambda: np.empty((0, 2)), lambda heading: math.inf)
    return Workspace(robot, robot.postures, walker, Stances(robot, base.footprint, state.floor).span)
