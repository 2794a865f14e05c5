"""What every floor grasp is given, and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.floor_cloud import NEAREST
from spaniel.manipulation.workspace import Workspace
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.upright import detect_in_frame
from spaniel.robot import Frame, Robot, Status
from spaniel.robot.protocols import Hollow
from spaniel.robot.skill import Skill, pause

GRASPS = {
    "servo": "spaniel.manipulation.servo:servo",
    "steps": "spaniel.manipulation.steps:steps",
    "steps-early": "spaniel.manipulation.steps:steps_early",
    "pick-pixel": "spaniel.manipulation.picks:pick_pixel",
    "pick-ray": "spaniel.manipulation.picks:pick_ray",
}
FLOOR_GAP = 0.004
"""How far above the floor the fingertips pass."""
LEAST_SCORE = 0.4
_SHUT = 0.025


class Ending(Enum):
    CLOSED = "closed"
    """The gripper closed on something."""
    MISSED = "the claw closed on nothing"
    ABSENT = "it was not there"
    OUT_OF_REACH = "the arm could not reach it"


@dataclass(frozen=True, eq=False)
class GraspJob:
    """Take one object, from where the robot stands. The mission folds the arm and checks the hold afterwards."""

    workspace: Workspace
    detector: Detector
    label: str | None
    """None for whatever stands at the position; only `servo` is asked for that."""
    position: Array
    """The object map's estimate."""
    size: float = 0.0
    """Its longer side, as the map has it."""

    def candidates(self, frame: Frame, masks: bool = False) -> list[Detection]:
        found = detect_in_frame(self.detector, frame, masks)
        return [one for one in found if one.label == self.label and one.score >= LEAST_SCORE]

    def close(self, position: Array) -> Skill["GraspResult"]:
        """Close the gripper where it is."""
        robot = self.workspace.robot
        closing = robot.gripper.move(0.0, self.workspace.deadline())
        while closing.status() is Status.RUNNING and not robot.gripper.state().holding:
            yield
        if not robot.gripper.state().holding:
            yield from pause(robot.clock, 0.2)
        return GraspResult(Ending.MISSED if holds(robot) is False else Ending.CLOSED, position)


@dataclass(frozen=True, eq=False)
class GraspResult:
    ending: Ending
    position: Array
    """The best estimate of where the object was."""


type Grasp = Callable[[GraspJob], Skill[GraspResult]]


def holds(robot: Robot) -> bool | None:
    """Whether the gripper has something in it; None if only a camera could tell, and that is silent."""
    state, shape, camera = robot.gripper.state(), robot.gripper.shape, robot.depth_cameras.get("hand")
    if state.holding or state.opening > _SHUT or camera is None or not isinstance(shape, Hollow):
        return state.holding
    if (frame := camera.capture()) is None or frame.depth is None:
        return None
    points = camera.T_mount_camera.apply(frame.intrinsics.cloud(frame.depth, frame.depth < NEAREST))
    return bool(shape.encloses(points).sum() > 0.01 * frame.depth.size)


def ray_of(frame: Frame, detection: Detection) -> Array:
    """The world direction through the centre of a box."""
    direction: Array = frame.T_world_camera.rotation @ frame.intrinsics.rays(detection.centre)
    return direction


def at_height(frame: Frame, detection: Detection, z: float) -> Array:
    """Where the ray through the centre of a box comes down to a height."""
    eye, direction = frame.T_world_camera.position, ray_of(frame, detection)
    point: Array = eye + direction * (z - eye[2]) / np.minimum(direction[2], -0.05)
    return point
