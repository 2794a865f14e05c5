"""Motor power, and the keepalive policies that can halt the robot or cut it."""

import math
from itertools import count
from typing import Any

from bosdyn.api import power_pb2
from bosdyn.api.keepalive import keepalive_pb2
from bosdyn.api.lease_pb2 import LeaseUseResult

from spaniel.formats.spot_messages import seconds_of, time_fields
from spaniel.sim.virtual_spot.estop import Estop
from spaniel.sim.virtual_spot.leases import Leases
from spaniel.sim.virtual_spot.machine import Fields, Machine

_POWER_ON_SECONDS = 0.5
_STATUS = keepalive_pb2.GetStatusResponse
_CONTROLS = {
    "halt_robot": _STATUS.POLICY_CONTROL_ACTION_HALT,
    "controlled_motors_off": _STATUS.POLICY_CONTROL_ACTION_MOTORS_OFF,
    "immediate_motors_off": _STATUS.POLICY_CONTROL_ACTION_IMMEDIATE_MOTORS_OFF,
    "immediate_robot_off": _STATUS.POLICY_CONTROL_ACTION_ROBOT_OFF,
}


class Keepalive:
    """Auto-return and recorded events are accepted, and do nothing."""

    def __init__(self, machine: Machine, leases: Leases) -> None:
        self._machine, self._leases, self._ids = machine, leases, count(1)
        self._policies: dict[int, Any] = {}
        machine.rules.append(self._rule)

    @property
    def cuts_power(self) -> bool:
        return bool(self._due() & (_CONTROLS.keys() - {"halt_robot"}))

    def modify_policy(self, request: Any) -> Fields:
        statuses = keepalive_pb2.ModifyPolicyResponse
        if not set(request.policy_ids_to_remove) <= self._policies.keys():
            return {"status": statuses.STATUS_INVALID_POLICY_ID}
        if not self._current(request.to_add):
            return {"status": statuses.STATUS_INVALID_LEASE}
        removed = [self._policies.pop(id) for id in set(request.policy_ids_to_remove)]
        reply = {"status": statuses.STATUS_OK, "removed_policies": removed}
        if request.HasField("to_add"):
            id, now = next(self._ids), time_fields(self._machine.stamp())
            reply["added_policy"] = self._policies[id] = keepalive_pb2.LivePolicy(
                policy_id=id, policy=request.to_add, last_checkin=now, client_name=request.header.client_name
            )
        return reply

    def check_in(self, request: Any) -> Fields:
        if (live := self._policies.get(request.policy_id)) is None:
            return {"status": keepalive_pb2.CheckInResponse.STATUS_INVALID_POLICY_ID}
        live.last_checkin.FromNanoseconds(round(self._machine.stamp() * 1e9))
        return {"status": keepalive_pb2.CheckInResponse.STATUS_OK, "last_checkin": live.last_checkin}

    def get_status(self, request: Any) -> Fields:
        active = [_CONTROLS[action] for action in self._due() if action in _CONTROLS]
        return {"status": list(self._policies.values()), "active_control_actions": active}

    def _current(self, policy: Any) -> bool:
        return all(lease.sequence[:1] == [self._leases.number] for lease in policy.associated_leases)

    def _due(self) -> set[str]:
        return {
            action.WhichOneof("action")
            for live in self._policies.values()
            for action in live.policy.actions
            if self._machine.stamp() - seconds_of(live.last_checkin) > seconds_of(action.after)
        }

    def _rule(self) -> None:
        self._policies = {id: live for id, live in self._policies.items() if self._current(live.policy)}
        if self.cuts_power:
            self._machine.cut_power()
        if "halt_robot" in self._due() and self._machine.tasks:
            self._machine.halt()
        self._leases.stale |= "lease_stale" in self._due()


class Power:
    def __init__(self, machine: Machine, leases: Leases, estop: Estop, keepalive: Keepalive) -> None:
        self._machine, self._leases, self._estop, self._keepalive = machine, leases, estop, keepalive
        self._on_at, self._id, self._status = math.inf, 0, power_pb2.STATUS_UNKNOWN
        machine.rules.append(self._rule)

    def power_command(self, request: Any) -> Fields:
        use, kinds = self._leases.use(request.lease), power_pb2.PowerCommandRequest
        if use["status"] != LeaseUseResult.STATUS_OK:
            return {"lease_use_result": use}
        if request.request == kinds.REQUEST_ON_MOTORS:
            self._status = self._refusal() or power_pb2.STATUS_IN_PROGRESS
            self._on_at = self._machine.stamp() + _POWER_ON_SECONDS
        elif request.request == kinds.REQUEST_OFF_MOTORS:
            self._machine.cut_power()
            self._status = power_pb2.STATUS_SUCCESS
        else:
            return {"lease_use_result": use, "status": power_pb2.INCOMPATIBLE_HARDWARE_ERROR}
        self._id += 1
        return {"lease_use_result": use, "status": self._status, "power_command_id": self._id}

    def power_command_feedback(self, request: Any) -> Fields:
        return {
            "status": self._status if request.power_command_id == self._id else power_pb2.STATUS_OVERRIDDEN
        }

    def _refusal(self) -> Any:
        if self._estop.stopped:
            return power_pb2.STATUS_ESTOPPED
        return power_pb2.STATUS_KEEPALIVE_MOTORS_OFF if self._keepalive.cuts_power else None

    def _rule(self) -> None:
        if self._status == power_pb2.STATUS_IN_PROGRESS and self._machine.stamp() >= self._on_at:
            self._status = self._refusal() or power_pb2.STATUS_SUCCESS
            self._machine.switch_motors(self._status == power_pb2.STATUS_SUCCESS)
