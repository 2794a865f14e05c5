"""Spot's state message, as the readings that the protocols give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from bosdyn.api.robot_state_pb2 import BehaviorFault, EStopState, PowerState

from spaniel.formats.spot_messages import WORLD, transform, vector_of
from spaniel.geometry import Array
from spaniel.robot import ArmState, BaseState, GripperState, spot

_KINEMATICS, _CLAW = spot.SpotKinematics(), spot.Claw()


@dataclass(frozen=True, eq=False)
class Reading:
    message: Any
    base: BaseState
    arm: ArmState
    gripper: GripperState

    @classmethod
    def of(cls, message: Any) -> "Reading":
        kinematic, hand = message.kinematic_state, message.manipulator_state
        snapshot, velocity = kinematic.transforms_snapshot, kinematic.velocity_of_body_in_vision
        T_world_body = transform(snapshot, WORLD, "body")
        floor = float(transform(snapshot, WORLD, "gpe").position[2])
        angles = {joint.name: joint.position.value for joint in kinematic.joint_states}
        joints = np.array([angles[f"arm0.{joint.name}"] for joint in spot.JOINTS])
        return cls(
            message,
            BaseState(
                T_world_body, np.array([velocity.linear.x, velocity.linear.y, velocity.angular.z]), floor
            ),
            ArmState(joints, T_world_body, T_world_body @ _KINEMATICS.forward(joints)),
            GripperState(_CLAW.opening(angles[f"arm0.{spot.FINGER.name}"]), hand.is_gripper_holding_item),
        )

    @property
    def force(self) -> Array:
        wrench = self.message.manipulator_state.estimated_end_effector_wrench_in_end_effector
        force: Array = self.arm.T_world_hand.rotation @ vector_of(wrench.force)
        return force

    @property
    def arm_speed(self) -> float:
        """Of the fastest joint."""
        joints = self.message.kinematic_state.joint_states
        return float(max(abs(joint.velocity.value) for joint in joints if _of_arm(joint)))

    @property
    def still(self) -> bool:
        return bool(np.abs(self.base.velocity).max() < 0.05 and self.arm_speed < 0.1)


def _of_arm(joint: Any) -> bool:
    return bool(joint.name.startswith("arm0.") and not joint.name.endswith(spot.FINGER.name))


def powered(message: Any) -> bool:
    return bool(message.power_state.motor_power_state == PowerState.MOTOR_POWER_STATE_ON)


def estop_of(message: Any) -> str | None:
    """A sentence that names the e-stops that are pressed, if any is."""
    names = [each.name for each in message.estop_states if each.state == EStopState.STATE_ESTOPPED]
    return f"The robot is e-stopped ({', '.join(names)}). Release the e-stop." if names else None


def fault_of(message: Any) -> str | None:
    """A sentence that names the behaviour faults, if there is one."""
    faults = message.behavior_fault_state.faults
    causes = ", ".join(BehaviorFault.Cause.Name(each.cause).removeprefix("CAUSE_").lower() for each in faults)
    return (
        f"The robot has a behaviour fault ({causes}). See to it, and clear it on the tablet."
        if faults
        else None
    )
