"""A simulated arm: joint and straight-line moves over position servos."""

import math
from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.robot import ArmState, ForceSensor, Kinematics, Motion, Status
from spaniel.sim.physics import PERIOD, Command, Physics

_JOINT_ACCELERATION = 6.0
_HAND_ACCELERATION = 2.0
_LEVER = 0.2
"""The metres of travel that one radian of the hand's turning counts as."""
_ARRIVED = 0.005
_STUCK = 0.25
"""Radians by which a joint may trail its target at the end of a move, and during one."""
_SETTLE_SECONDS = 0.5


def add_servo(spec: mujoco.MjSpec, joint: str, stiffness: float, damping: float, limit: float) -> None:
    """Give a joint a position servo of the same name, with a force or torque limit."""
    servo = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=stiffness, kv=damping)
    servo.forcelimited, servo.forcerange = True, (-limit, limit)


class SimArm:
    """An `Arm` whose joints each have a servo from `add_servo`. It starts by holding the pose it is in.

    Args:
        T_world_body: where the robot believes the arm's body frame to be.
        joint_speed: the most rad/s of any joint.
    """

    def __init__(
        self,
        physics: Physics,
        kinematics: Kinematics,
        joints: Sequence[str],
        T_world_body: Callable[[], Pose],
        joint_speed: float,
        force_sensor: ForceSensor | None = None,
    ) -> None:
        model = physics.model
        self.kinematics = kinematics
        self._physics, self._T_world_body = physics, T_world_body
        self._joint_speed, self._force_sensor = joint_speed, force_sensor
        self._qpos = np.array([model.joint(name).qposadr[0] for name in joints])
        self._servos = np.array([model.actuator(name).id for name in joints])
        # A servo trails a moving target by damping / stiffness seconds, so its target leads by as much.
        self._lead = (
            model.actuator_biasprm[self._servos, 2] / model.actuator_biasprm[self._servos, 1] / PERIOD
        )
        self._target: Array = physics.data.qpos[self._qpos]
        self._command: Command | None = None
        self._goal: Array | Pose = self._target
        self._step = np.zeros(len(joints))
        self._hand = Pose()
        self._speed = self._top_speed = self._settling = 0.0
        self._force_limit: float | None = None
        physics.data.ctrl[self._servos] = self._target
        physics.controllers.append(self._control)

    def state(self) -> ArmState:
        joints, T_world_body = self._physics.data.qpos[self._qpos], self._T_world_body()
        return ArmState(joints, T_world_body, T_world_body @ self.kinematics.forward(joints))

    def move_joints(self, joints: Array, deadline: float, speed: float | None = None) -> Motion:
        return self._send(np.array(joints, float), deadline, min(speed or math.inf, self._joint_speed), None)

    def move_hand(
        self, T_world_hand: Pose, deadline: float, speed: float, force_limit: float | None = None
    ) -> Motion:
        return self._send(T_world_hand, deadline, speed, force_limit)

    def stop(self) -> None:
        self._physics.send(lambda: self._command.end(Status.CANCELLED) if self._command else None)

    def _send(self, goal: Array | Pose, deadline: float, speed: float, force_limit: float | None) -> Motion:
        command = Command(self._physics, deadline)

        def start() -> None:
            if self._command is None or type(goal) is not type(self._goal):
                self._speed = 0.0
                self._hand = self._T_world_body() @ self.kinematics.forward(self._target)
                if self._command is not None and isinstance(goal, Pose):
                    before = self._T_world_body() @ self.kinematics.forward(self._target - self._step)
                    self._speed = max(before.distance_to(goal) - self._hand.distance_to(goal), 0.0) / PERIOD
            elif not isinstance(goal, Pose) and not isinstance(self._goal, Pose):
                # Only the speed along the new line carries over.
                old, new = self._goal - self._target, goal - self._target
                self._speed *= max(old @ new, 0.0) / (np.linalg.norm(old) * np.linalg.norm(new) + 1e-12)
            if self._command is not None:
                self._command.end(Status.CANCELLED)
            self._command, self._goal, self._top_speed = command, goal, speed
            self._force_limit, self._settling = force_limit, 0.0

        self._physics.send(start)
        return command

    def _control(self) -> None:
        if self._command is None:
            return
        data, before = self._physics.data, self._target
        if not self._command.running:
            self._command = None
        elif (ending := self._advance(data.qpos[self._qpos])) is not None:
            self._command.end(ending)
            self._command = None
        self._step = (self._target - before) * (self._command is not None)
        data.ctrl[self._servos] = self._target + self._lead * self._step

    def _advance(self, joints: Array) -> Status | None:
        """Move the servos' target by one period. Returns how the move ends, if it does."""
        lag = float(np.abs(joints - self._target).max())
        if lag > _STUCK or self._settling > _SETTLE_SECONDS or self._pushing_too_hard():
            self._target = joints
            return Status.BLOCKED
        goal = self._goal
        if isinstance(goal, Pose):
            left = max(self._hand.distance_to(goal), _LEVER * self._hand.angle_to(goal))
            if left > 1e-5 and not self._advance_hand(goal, self._share(left, _HAND_ACCELERATION)):
                return Status.BLOCKED
        elif (left := float(np.abs(goal - self._target).max())) > 1e-5:
            self._target = self._target + self._share(left, _JOINT_ACCELERATION) * (goal - self._target)
        if left > 1e-5:
            return None
        self._settling += PERIOD
        return Status.DONE if lag < _ARRIVED else None

    def _share(self, left: float, acceleration: float) -> float:
        """The share of the way that is `left` to cover in this period."""
        self._speed = min(
            self._top_speed, self._speed + acceleration * PERIOD, math.sqrt(2 * acceleration * left)
        )
        return min(self._speed * PERIOD / left, 1.0)

    def _advance_hand(self, goal: Pose, share: float) -> bool:
        T_body_world, most = self._T_world_body().inverse(), self._joint_speed * PERIOD
        for _ in range(3):
            hand = self._hand.towards(goal, share)
            joints = self.kinematics.inverse(T_body_world @ hand, self._target)
            if joints is None:
                return False
            if (step := float(np.abs(joints - self._target).max())) <= most:
                self._hand, self._target = hand, joints
                return True
            share *= 0.95 * most / step
            self._speed *= 0.95 * most / step
        # The body is moving under the arm faster than the joints can make up for, or the solution has jumped.
        self._target = self._target + (joints - self._target) * (most / step)
        return step < _STUCK

    def _pushing_too_hard(self) -> bool:
        if self._force_limit is None or self._force_sensor is None:
            return False
        return float(np.linalg.norm(self._force_sensor.force())) > self._force_limit
