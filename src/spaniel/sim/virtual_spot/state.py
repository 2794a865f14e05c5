"""The robot state service."""

from typing import Any

import numpy as np
from bosdyn.api import robot_state_pb2 as api

from spaniel.formats.spot_messages import time_fields, vector_fields
from spaniel.geometry import Array
from spaniel.robot import spot
from spaniel.sim.spot import BATTERY_SECONDS
from spaniel.sim.virtual_spot.estop import Estop
from spaniel.sim.virtual_spot.machine import T_ODOM_VISION, Fields, Machine, snapshot_of

_LEGS = [
    api.JointState(name=f"{leg}.{joint}", position={"value": angle}, velocity={})
    for leg in ("fl", "fr", "hl", "hr")
    for joint, angle in (("hx", 0.0), ("hy", 0.72), ("kn", -1.43))
]


class State:
    def __init__(self, machine: Machine, estop: Estop) -> None:
        self._machine, self._estop, data = machine, estop, machine.physics.data
        self._joints = {f"arm0.{joint.name}": data.joint(joint.name) for joint in (*spot.JOINTS, spot.FINGER)}

    def get_robot_state(self, request: Any) -> Fields:
        machine, power, stop = self._machine, api.PowerState, api.EStopState
        now, left = time_fields(machine.stamp()), machine.world.spot.battery.seconds_left()
        charge, runtime = {"value": 100 * left / BATTERY_SECONDS}, time_fields(left)
        fault = {
            "behavior_fault_id": machine.behaviour_fault,
            "cause": "CAUSE_FALL",
            "status": "STATUS_CLEARABLE",
        }
        posture = "STATE_STANDING" if machine.standing else "STATE_NOT_READY"
        pressed = stop.STATE_ESTOPPED if self._estop.stopped else stop.STATE_NOT_ESTOPPED
        state = {
            "power_state": {
                "timestamp": now,
                "motor_power_state": power.STATE_ON if machine.motors else power.STATE_OFF,
                "shore_power_state": power.SHORE_POWER_STATE_OFF,
                "locomotion_charge_percentage": charge,
                "locomotion_estimated_runtime": runtime,
            },
            "battery_states": [
                {"charge_percentage": charge, "estimated_runtime": runtime, "status": "STATUS_DISCHARGING"}
            ],
            "estop_states": [
                {"name": "hardware_estop", "type": stop.TYPE_HARDWARE, "state": stop.STATE_NOT_ESTOPPED},
                {"name": "software_estop", "type": stop.TYPE_SOFTWARE, "state": pressed},
            ],
            "behavior_fault_state": {"faults": [] if machine.behaviour_fault is None else [fault]},
            "behavior_state": {"state": posture},
            "kinematic_state": self._kinematics() | {"acquisition_timestamp": now},
            "manipulator_state": self._hand(),
        }
        return {"robot_state": state}

    def get_robot_metrics(self, request: Any) -> Fields:
        return {"robot_metrics": {"timestamp": time_fields(self._machine.stamp())}}

    def get_robot_hardware_configuration(self, request: Any) -> Fields:
        return {"hardware_configuration": {}}

    def _kinematics(self) -> Fields:
        vx, vy, turn = self._machine.world.spot.base.state().velocity.tolist()
        arm = [
            {"name": name, "position": {"value": joint.qpos[0]}, "velocity": {"value": joint.qvel[0]}}
            for name, joint in self._joints.items()
        ]
        in_odom = vector_fields(T_ODOM_VISION.rotation @ (vx, vy, 0.0))
        return {
            # The real arm lists a joint that it does not have.
            "joint_states": [*_LEGS, *arm[:2], {"name": "arm0.hr0", "position": {}}, *arm[2:]],
            "transforms_snapshot": snapshot_of(self._machine.frames()),
            "velocity_of_body_in_vision": {"linear": {"x": vx, "y": vy}, "angular": {"z": turn}},
            "velocity_of_body_in_odom": {"linear": in_odom, "angular": {"z": turn}},
        }

    def _hand(self) -> Fields:
        machine, angle = self._machine, self._joints[f"arm0.{spot.FINGER.name}"].qpos[0]
        return {
            "gripper_open_percentage": float(np.clip(100 * angle / spot.FINGER.low, 0, 100)),
            "is_gripper_holding_item": machine.holding,
            "stow_state": "STOWSTATE_STOWED" if machine.stowed else "STOWSTATE_DEPLOYED",
            "carry_state": machine.carry_state,
            "estimated_end_effector_wrench_in_end_effector": {"force": vector_fields(self._force())},
        }

    def _force(self) -> Array:
        """In the hand's frame."""
        robot = self._machine.robot
        assert robot.force_sensor is not None
        force: Array = robot.force_sensor.force() @ robot.arm.state().T_world_hand.rotation
        return force
