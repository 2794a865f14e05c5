"""Arm and claw commands. Each method checks its request at once, and returns the work."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np
from bosdyn.api import arm_command_pb2 as api
from bosdyn.api.gripper_command_pb2 import ClawGripperCommand
from bosdyn.api.robot_state_pb2 import ManipulatorState

from spaniel.formats.spot_messages import pose_of, seconds_of, vector_of
from spaniel.geometry import Array, Pose, rotation_about
from spaniel.robot import Motion, Status, spot
from spaniel.robot.paths import separation
from spaniel.sim.virtual_spot.machine import T_HAND_WRIST, Fields, Machine, RefusalError, Steps, Task

READY = np.array([0.0, -0.9, 1.8, 0.0, -0.9, 0.0])
_NAMED = api.NamedArmPositionsCommand
_POSITIONS = {
    _NAMED.POSITIONS_STOW: spot.STOWED,
    _NAMED.POSITIONS_READY: READY,
    _NAMED.POSITIONS_CARRY: np.array([0.0, -2.1, 2.6, 0.0, -0.5, 0.0]),
}
_HAND_SPEED, _LEVER = 1.0, 0.2
_GAZE_FROM = np.array([0.8, 0.0, 0.3])
_LOW, _HIGH = np.array([(joint.low, joint.high) for joint in spot.JOINTS]).T


class Arm:
    """A trajectory's points are visited in turn, with a stop at each."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._arm = machine, machine.robot.arm

    def arm_stop_command(self, command: Any) -> Task:
        def stop() -> Steps:
            self._arm.stop()
            yield {"arm_stop_feedback": {}}

        return Task(stop())

    def named_arm_position_command(self, command: Any) -> Task:
        if (position := command.named_arm_position_command.position) not in _POSITIONS:
            raise RefusalError("INVALID_REQUEST", "No position is named.")
        return Task(self.named(position))

    def named(self, position: int) -> Steps:
        machine, names = self._machine, _NAMED.Feedback

        def feedback(status: int) -> Fields:
            return {"named_arm_position_feedback": {"status": status}}

        def kept_out() -> bool:
            stowable = machine.carry_state == ManipulatorState.CARRY_STATE_CARRIABLE_AND_STOWABLE
            return position == _NAMED.POSITIONS_STOW and machine.holding and not stowable

        if kept_out():
            self._arm.stop()
        while kept_out():
            yield feedback(names.STATUS_STALLED_HOLDING_ITEM)
        if (yield from self._joints(_POSITIONS[position], None, feedback(names.STATUS_IN_PROGRESS))):
            yield feedback(names.STATUS_COMPLETE)

    def arm_joint_move_command(self, command: Any) -> Task:
        trajectory, names = command.arm_joint_move_command.trajectory, api.ArmJointMoveCommand.Feedback
        here, points = self._arm.state().joints, trajectory.points
        goals = [
            _finite(
                np.array([_value(point.position, joint.name, here[k]) for k, joint in enumerate(spot.JOINTS)])
            )
            for point in points
        ]

        def feedback(status: int) -> Fields:
            return {
                "arm_joint_move_feedback": {"status": status, "planner_status": names.PLANNER_STATUS_SUCCESS}
            }

        def move() -> Steps:
            for goal, due in zip(goals, self._due(trajectory, points), strict=True):
                way = float(np.abs(goal - self._arm.state().joints).max())
                speed = self._speed(way, due, _value(trajectory, "maximum_velocity", math.inf))
                allowed = np.clip(goal, _LOW, _HIGH)
                arrived = yield from self._joints(allowed, speed, feedback(names.STATUS_IN_PROGRESS))
                if not arrived or np.abs(allowed - goal).max() > 0.02:
                    yield feedback(names.STATUS_STALLED)
                    return
            yield feedback(names.STATUS_COMPLETE)

        return Task(move())

    def arm_cartesian_command(self, command: Any) -> Task:
        request, names = command.arm_cartesian_command, api.ArmCartesianCommand.Feedback
        trajectory = request.pose_trajectory_in_task
        if any(getattr(request, f"{axis}_axis") for axis in ("x", "y", "z", "rx", "ry", "rz")):
            raise RefusalError("UNSUPPORTED", "The virtual Spot has no force control.")
        if not trajectory.points:
            raise RefusalError("INVALID_REQUEST", "The trajectory has no point.")
        T_world_task = self._frame(request.root_frame_name) @ pose_of(request.root_tform_task)
        T_hand_tool = T_HAND_WRIST @ pose_of(request.wrist_tform_tool)
        T_tool_hand = T_hand_tool.inverse() if request.HasField("wrist_tform_tool") else Pose()
        goals = [T_world_task @ pose_of(point.pose) @ T_tool_hand for point in trajectory.points]
        _finite(np.array([(*goal.position, *goal.rotation.ravel()) for goal in goals]))

        def feedback(status: int) -> Fields:
            hand = self._arm.state().T_world_hand
            left = {
                "measured_pos_distance_to_goal": hand.distance_to(goals[-1]),
                "measured_rot_distance_to_goal": hand.angle_to(goals[-1]),
            }
            return {"arm_cartesian_feedback": {"status": status} | left}

        def move() -> Steps:
            dues = self._due(trajectory, trajectory.points)
            if self._machine.stowed:
                yield from self._joints(READY, None, feedback(names.STATUS_IN_PROGRESS))
            for goal, due in zip(goals, dues, strict=True):
                while True:
                    hand = self._arm.state().T_world_hand
                    way = max(hand.distance_to(goal), _LEVER * hand.angle_to(goal))
                    speed = self._speed(way, due, _value(request, "max_linear_velocity", _HAND_SPEED))
                    motion = self._arm.move_hand(goal, math.inf, speed)
                    while motion.status() is Status.RUNNING:
                        yield feedback(names.STATUS_IN_PROGRESS)
                    if motion.status() is Status.DONE:
                        break
                    # A stalled move stays active, and goes on when the body has moved.
                    stalled_at = self._arm.state().T_world_body.planar
                    while separation(stalled_at, self._arm.state().T_world_body.planar) < 0.03:
                        yield feedback(names.STATUS_TRAJECTORY_STALLED)
            yield feedback(names.STATUS_TRAJECTORY_COMPLETE)

        return Task(move())

    def arm_gaze_command(self, command: Any) -> Task:
        request, names = command.arm_gaze_command, api.GazeCommand.Feedback
        trajectory, places = request.target_trajectory_in_frame1, request.tool_trajectory_in_frame2.points
        if not trajectory.points:
            raise RefusalError("INVALID_REQUEST", "There is nothing to gaze at.")
        targets = _finite(
            self._frame(request.frame1_name).apply([vector_of(each.point) for each in trajectory.points])
        )
        place = self._frame("body").apply(_GAZE_FROM)
        if places:
            place = _finite(self._frame(request.frame2_name).apply(vector_of(places[-1].pose.position)))

        def feedback(status: int) -> Fields:
            flags = ("gazing_at_target", "hand_position_at_goal", "hand_roll_at_goal")
            there = dict.fromkeys(flags, status == names.STATUS_TRAJECTORY_COMPLETE)
            return {"arm_gaze_feedback": {"status": status} | there}

        def move() -> Steps:
            for x, y, z in targets - place:
                rotation = rotation_about("z", math.atan2(y, x)) @ rotation_about(
                    "y", math.atan2(-z, math.hypot(x, y))
                )
                T_body_hand = self._arm.state().T_world_body.inverse() @ Pose(rotation, place)
                goal = self._arm.kinematics.inverse(T_body_hand, READY)
                if goal is None or not (
                    yield from self._joints(goal, None, feedback(names.STATUS_IN_PROGRESS))
                ):
                    yield feedback(names.STATUS_TOOL_TRAJECTORY_STALLED)
                    return
            yield feedback(names.STATUS_TRAJECTORY_COMPLETE)

        return Task(move())

    def claw_gripper_command(self, command: Any) -> Task:
        trajectory, names = command.claw_gripper_command.trajectory, ClawGripperCommand.Feedback
        claw, machine = self._machine.world.spot.claw, self._machine
        if not len(angles := _finite(np.array([point.point for point in trajectory.points]))):
            raise RefusalError("INVALID_REQUEST", "The trajectory has no point.")

        def feedback(status: int) -> Fields:
            return {"claw_gripper_feedback": {"status": status}}

        def move() -> Steps:
            for angle in np.clip(angles, spot.FINGER.low, spot.FINGER.high).tolist():
                if (opening := claw.shape.opening(angle)) > claw.state().opening + 0.01:
                    machine.holding_override = None
                arrived = yield from _waiting(
                    claw.move(opening, math.inf), feedback(names.STATUS_IN_PROGRESS)
                )
            yield feedback(names.STATUS_AT_GOAL if arrived else names.STATUS_APPLYING_FORCE)

        return Task(move())

    def _joints(self, goal: Array, speed: float | None, feedback: Fields) -> Generator[Fields, None, bool]:
        return _waiting(self._arm.move_joints(goal, math.inf, speed), feedback)

    def _due(self, trajectory: Any, points: Any) -> list[float]:
        """When each point is to be reached, on the physics clock."""
        start = self._machine.physics.now()
        if trajectory.HasField("reference_time"):
            start = self._machine.physics_time(seconds_of(trajectory.reference_time))
        return [start + seconds_of(point.time_since_reference) for point in points]

    def _speed(self, way: float, due: float, most: float) -> float:
        seconds, most = due - self._machine.physics.now(), most if most > 0 else _HAND_SPEED
        return min(max(way / seconds, 0.01), most) if seconds > 0 else most

    def _frame(self, name: str) -> Pose:
        if name not in (frames := self._machine.frames()):
            raise RefusalError("UNKNOWN_FRAME", f'There is no frame "{name}".')
        return frames[name]


def _waiting(motion: Motion, feedback: Fields) -> Generator[Fields, None, bool]:
    while motion.status() is Status.RUNNING:
        yield feedback
    return motion.status() is Status.DONE


def _value(message: Any, name: str, default: float) -> float:
    return float(getattr(message, name).value if message.HasField(name) else default)


def _finite(numbers: Array) -> Array:
    if not np.isfinite(numbers).all():
        raise RefusalError("INVALID_REQUEST", "A value is not a number.")
    return numbers
