"""Spot's arm and claw. Their commands have no end time, so the arm is only ever sent a short way."""

from typing import Any

import numpy as np
from bosdyn.api import arm_command_pb2 as arm_pb2
from bosdyn.api.gripper_command_pb2 import ClawGripperCommand
from bosdyn.api.manipulation_api_pb2 import ApiGraspOverrideRequest
from bosdyn.api.robot_state_pb2 import ManipulatorState
from bosdyn.client.manipulation_api_client import ManipulationApiClient

from spaniel.drivers.spot.commands import Command
from spaniel.drivers.spot.link import END_SECONDS, Link
from spaniel.drivers.spot.state import Reading
from spaniel.formats.spot_messages import WORLD, pose_fields
from spaniel.geometry import Array, Pose
from spaniel.robot import ArmState, GripperState, Motion, Status, spot

JOINT_SPEED = 1.5
_JOINT_ACCELERATION, _HAND_ACCELERATION = 6.0, 2.0
_LEVER = 0.2
"""The metres of travel that one radian of the hand's turning counts as."""
_CARRIED = (ManipulatorState.CARRY_STATE_CARRIABLE, ManipulatorState.CARRY_STATE_CARRIABLE_AND_STOWABLE)


class SpotArm:
    """An `Arm` and a `ForceSensor`. Spot has no force limit of its own, so it is watched from here."""

    def __init__(self, link: Link) -> None:
        self.kinematics, self._link = spot.SpotKinematics(), link
        self._last: _JointMove | None = None

    def state(self) -> ArmState:
        return self._link.reading().arm

    def force(self) -> Array:
        return self._link.reading().force

    def move_joints(self, joints: Array, deadline: float, speed: float | None = None) -> Motion:
        speed = min(speed or JOINT_SPEED, JOINT_SPEED)
        before = self._last.speed if self._last and self._last.running else 0.0
        self._last = _JointMove(np.array(joints, float), deadline, speed, before)
        return self._link.start("arm", self._last)

    def move_hand(
        self, T_world_hand: Pose, deadline: float, speed: float, force_limit: float | None = None
    ) -> Motion:
        return self._link.start("arm", _HandMove(T_world_hand, deadline, speed, force_limit))

    def stow(self, deadline: float) -> Motion:
        """BLOCKED if the claw holds something, which Spot will not stow."""
        return self._link.start("arm", _Stow(deadline))

    def stop(self) -> None:
        self._link.stop("arm")


class _JointMove(Command):
    def __init__(self, goal: Array, deadline: float, speed: float, before: float) -> None:
        """`before` is the speed of the move that this replaces, which no reading may show yet."""
        super().__init__(deadline)
        self._goal, self.speed, self._before, self._braking = goal, speed, before, False

    def request(self, reading: Reading) -> dict[str, Any]:
        # A fast arm would overrun a slow move's short stretch, and take seconds to come back.
        self._braking, self._before = max(reading.arm_speed, self._before) > 2.5 * self.speed + 0.05, 0.0
        if self._braking:
            return {"arm_stop_command": {}}
        way = self._goal - reading.arm.joints
        share = min(self.speed * END_SECONDS / max(float(np.abs(way).max()), 1e-9), 1.0)
        self.partial = share < 1
        angles = zip(spot.JOINTS, (self._goal - (1 - share) * way).tolist(), strict=True)
        trajectory = {
            "points": [{"position": {joint.name: {"value": angle} for joint, angle in angles}}],
            "maximum_velocity": {"value": self.speed},
            "maximum_acceleration": {"value": _JOINT_ACCELERATION},
        }
        return {"arm_joint_move_command": {"trajectory": trajectory}}

    def judge(self, feedback: Any, reading: Reading) -> Status:
        if self._braking:
            self.id = None
            return Status.RUNNING
        status, names = feedback.arm_joint_move_feedback.status, arm_pb2.ArmJointMoveCommand.Feedback
        if status == names.STATUS_STALLED:
            return Status.BLOCKED
        return Status.DONE if status == names.STATUS_COMPLETE and not self.partial else Status.RUNNING


class _HandMove(Command):
    def __init__(self, goal: Pose, deadline: float, speed: float, force_limit: float | None) -> None:
        super().__init__(deadline)
        self._goal, self._speed, self._force_limit = goal, speed, force_limit

    def request(self, reading: Reading) -> dict[str, Any]:
        hand = reading.arm.T_world_hand
        left = max(hand.distance_to(self._goal), _LEVER * hand.angle_to(self._goal), 1e-9)
        share = min(self._speed * END_SECONDS / left, 1.0)
        self.partial = share < 1
        request = {
            "root_frame_name": WORLD,
            "pose_trajectory_in_task": {"points": [{"pose": pose_fields(hand.towards(self._goal, share))}]},
            "max_linear_velocity": {"value": self._speed},
            "max_angular_velocity": {"value": self._speed / _LEVER},
            "maximum_acceleration": {"value": _HAND_ACCELERATION},
            "force_remain_near_current_joint_configuration": True,
        }
        return {"arm_cartesian_command": request}

    def judge(self, feedback: Any, reading: Reading) -> Status:
        status, names = feedback.arm_cartesian_feedback.status, arm_pb2.ArmCartesianCommand.Feedback
        pushing = self._force_limit is not None and np.linalg.norm(reading.force) > self._force_limit
        if pushing or status in (names.STATUS_TRAJECTORY_STALLED, names.STATUS_TRAJECTORY_CANCELLED):
            return Status.BLOCKED
        return (
            Status.DONE if status == names.STATUS_TRAJECTORY_COMPLETE and not self.partial else Status.RUNNING
        )


class _Stow(Command):
    def request(self, reading: Reading) -> dict[str, Any]:
        return {"named_arm_position_command": {"position": arm_pb2.NamedArmPositionsCommand.POSITIONS_STOW}}

    def judge(self, feedback: Any, reading: Reading) -> Status:
        names = arm_pb2.NamedArmPositionsCommand.Feedback
        endings = {names.STATUS_COMPLETE: Status.DONE, names.STATUS_STALLED_HOLDING_ITEM: Status.BLOCKED}
        return endings.get(feedback.named_arm_position_feedback.status, Status.RUNNING)


class SpotClaw:
    """A `Gripper`. What it holds is declared carriable, so that a lost link neither drops nor stows it."""

    def __init__(self, link: Link) -> None:
        self.shape, self._link = spot.Claw(), link
        self._manipulation = link.session.client(ManipulationApiClient)
        link.chores.append(self._declare_load)

    def state(self) -> GripperState:
        return self._link.reading().gripper

    def move(self, opening: float, deadline: float) -> Motion:
        return self._link.start("gripper", _ClawMove(self.shape.angle(opening), deadline))

    def _declare_load(self) -> None:
        hand = self._link.reading().message.manipulator_state
        if hand.is_gripper_holding_item and hand.carry_state not in _CARRIED:
            request = ApiGraspOverrideRequest(carry_state_override={"override_request": _CARRIED[0]})
            self._manipulation.grasp_override_command(request, timeout=self._link.timeout)


class _ClawMove(Command):
    def __init__(self, angle: float, deadline: float) -> None:
        super().__init__(deadline)
        self._angle = angle

    def request(self, reading: Reading) -> dict[str, Any]:
        return {"claw_gripper_command": {"trajectory": {"points": [{"point": self._angle}]}}}

    def judge(self, feedback: Any, reading: Reading) -> Status:
        names = ClawGripperCommand.Feedback
        endings = {names.STATUS_AT_GOAL: Status.DONE, names.STATUS_APPLYING_FORCE: Status.BLOCKED}
        return endings.get(feedback.claw_gripper_feedback.status, Status.RUNNING)
