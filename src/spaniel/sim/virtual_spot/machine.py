"""What all of a virtual Spot's services share: the world, its time, the motors and the running commands."""

import math
import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from bosdyn.api.basic_command_pb2 import RobotCommandFeedbackStatus as Feedback
from bosdyn.api.robot_state_pb2 import ManipulatorState

from spaniel.formats.spot_messages import WORLD, WRIST, pose_fields
from spaniel.geometry import Pose
from spaniel.robot import Clock, spot
from spaniel.sim.physics import PERIOD
from spaniel.sim.referee import Referee
from spaniel.sim.virtual_spot.faults import Fault
from spaniel.sim.world import World

SKEW = 1234.5
"""Seconds by which the robot's clock leads this computer's. It is large, so that a mix-up shows."""
T_ODOM_VISION = Pose.from_planar(1.3, -0.7, 0.4, z=0.25)
T_HAND_WRIST = Pose().shifted([-spot.WRIST_TO_HAND, 0.0, 0.0])
_LONGEST_GAP = 5.0
"""A longer gap, as when a laptop sleeps, is skipped and not simulated."""
_RULE_PERIODS = 5

type Fields = dict[str, Any]
type Steps = Generator[Fields]
"""A command's work. It is advanced each period, and yields the fields of its feedback."""


@dataclass(eq=False)
class Task:
    """One part's share of a command."""

    steps: Steps
    end: float = math.inf
    """On the physics clock."""
    status: int = Feedback.STATUS_PROCESSING
    feedback: Fields = field(default_factory=dict)

    def advance(self, now: float) -> None:
        if now > self.end:
            self.drop(Feedback.STATUS_COMMAND_TIMED_OUT)
        self.feedback = next(self.steps, self.feedback)

    def drop(self, status: int) -> None:
        if self.status == Feedback.STATUS_PROCESSING:
            self.status = status
            self.steps.close()


class Machine:
    """It starts as a real one does: sitting, with its motors off and its arm stowed. Hold `lock` to use it.

    Attributes:
        rules: called ten times a robot second.
        worst_lag: the most seconds by which the physics has trailed the clock.
        moved_at: the time on `clock` at which the base or the arm last moved.
    """

    def __init__(self, world: World, clock: Clock, faults: Sequence[Fault]) -> None:
        self.world, self.physics, self.robot, self.clock = world, world.physics, world.spot.robot, clock
        self.robot.arm.move_joints(spot.STOWED, math.inf)
        self.robot.gripper.move(0.0, math.inf)
        self.physics.sleep(2.5)
        self.referee = Referee(world)
        self.lock, self.faults = threading.RLock(), list(faults)
        self.rules: list[Callable[[], None]] = []
        self.tasks: dict[str, Task] = {}
        self.motors = self.standing = False
        self.behaviour_fault: int | None = None
        self.holding_override: bool | None = None
        self.carry_state = ManipulatorState.CARRY_STATE_NOT_CARRIABLE
        self.worst_lag, self.moved_at = 0.0, -math.inf
        self._powered_at, self._periods, self._empty = math.inf, 0, 0
        self._dofs = [self.physics.model.joint(name).dofadr[0] for name in ("x", "y", "yaw", *_ARM)]
        self.start_clock()

    def start_clock(self) -> None:
        self._origin = self.now() - self.physics.now()

    def now(self) -> float:
        return self.clock.now() + SKEW

    def stamp(self, physics_time: float | None = None) -> float:
        """The robot's time at a moment of the physics; by default at the latest."""
        return self._origin + (self.physics.now() if physics_time is None else physics_time)

    def physics_time(self, stamp: float) -> float:
        return stamp - self._origin

    def catch_up(self) -> None:
        lag = self.now() - self.stamp()
        self.worst_lag, self._origin = max(self.worst_lag, lag), self._origin + max(lag - _LONGEST_GAP, 0.0)
        for _ in range(int(min(lag, _LONGEST_GAP) / PERIOD + 1e-3)):
            self.physics.sleep(PERIOD)
            for task in list(self.tasks.values()):
                task.advance(self.physics.now())
            self._periods += 1
            if self._periods % _RULE_PERIODS == 0:
                for rule in (self._watch, *self.rules):
                    rule()

    def suffers(self, name: str) -> bool:
        since_power = self.stamp() - self._powered_at
        return any(fault.name == name and fault.holds(since_power) for fault in self.faults)

    def start(self, part: str, task: Task) -> Task:
        """Replace what a part is doing. The part "whole" replaces all, and is replaced by any."""
        for other in list(self.tasks):
            if part == other or "whole" in (part, other):
                self.tasks.pop(other).drop(Feedback.STATUS_COMMAND_OVERRIDDEN)
                if part != other or part == "whole":
                    self.robot.stop()
        self.tasks[part] = task
        task.advance(self.physics.now())
        return task

    def halt(self) -> None:
        for task in self.tasks.values():
            task.drop(Feedback.STATUS_ROBOT_FROZEN)
        self.tasks = {}
        self.robot.stop()

    def switch_motors(self, on: bool) -> None:
        if on:
            self._powered_at = min(self._powered_at, self.stamp())
        elif self.motors:
            self.standing = False
            self.robot.stop()
            for part in set(self.tasks) - {"whole"}:
                self.tasks.pop(part).drop(Feedback.STATUS_ROBOT_FROZEN)
        self.motors = on

    def cut_power(self) -> None:
        if self.motors:
            self.halt()
            self.switch_motors(False)

    @property
    def holding(self) -> bool:
        return self.robot.gripper.state().holding if self.holding_override is None else self.holding_override

    @property
    def stowed(self) -> bool:
        return bool(np.abs(self.robot.arm.state().joints - spot.STOWED).max() < 0.1)

    def frames(self) -> dict[str, Pose]:
        """Each frame's pose in "vision"."""
        arm = self.robot.arm.state()
        body, floor = arm.T_world_body, self.world.spot.base.state().floor
        x, y, z = body.position.tolist()
        return {
            WORLD: Pose(),
            "odom": T_ODOM_VISION.inverse(),
            "body": body,
            "flat_body": Pose.from_planar(x, y, body.yaw, z),
            "gpe": Pose.from_planar(x, y, body.yaw, floor),
            "hand": arm.T_world_hand,
            WRIST: arm.T_world_hand @ T_HAND_WRIST,
        }

    def _watch(self) -> None:
        if np.abs(self.physics.data.qvel[self._dofs]).max() > 0.05:
            self.moved_at = self.stamp() - SKEW
        self._empty = 0 if self.holding else self._empty + 1
        if self._empty > 5:
            self.carry_state = ManipulatorState.CARRY_STATE_NOT_CARRIABLE


_ARM = [joint.name for joint in spot.JOINTS]


def snapshot_of(frames: dict[str, Pose]) -> Fields:
    """A FrameTreeSnapshot, rooted at the body as a real one is. `frames` holds poses in "vision"."""
    edges: Fields = {"body": {}}
    for name in frames.keys() - {"body"}:
        parent = "odom" if name == "gpe" else "body"
        pose = pose_fields(frames[parent].inverse() @ frames[name])
        edges[name] = {"parent_frame_name": parent, "parent_tform_child": pose}
    return {"child_to_parent_edge_map": edges}


class RefusalError(Exception):
    """A request that the robot answers with a status other than OK."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status
