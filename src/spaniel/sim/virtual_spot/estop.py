"""The software e-stop."""

import secrets
from dataclasses import dataclass
from typing import Any

from bosdyn.api import estop_pb2
from bosdyn.api.estop_pb2 import ESTOP_LEVEL_CUT, ESTOP_LEVEL_NONE, ESTOP_LEVEL_SETTLE_THEN_CUT

from spaniel.formats.spot_messages import seconds_of, time_fields
from spaniel.sim.virtual_spot.machine import Fields, Machine

_ALL_BITS = 2**64 - 1


@dataclass
class _Slot:
    endpoint: Any
    registered: bool = False
    level: int = ESTOP_LEVEL_CUT
    challenge: int | None = None
    heard: float = 0.0


class Estop:
    """Having no endpoint is legal. One that is configured must be registered, and must keep checking in."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self.config_id = machine, secrets.token_hex(8)
        self._slots: list[_Slot] = []
        machine.rules.append(self._rule)

    @property
    def stopped(self) -> bool:
        return bool(self._level() != ESTOP_LEVEL_NONE)

    def get_estop_config(self, request: Any) -> Fields:
        config = {"unique_id": self.config_id, "endpoints": [slot.endpoint for slot in self._slots]}
        return {"request": request, "active_config": config}

    def set_estop_config(self, request: Any) -> Fields:
        """Drops everyone's endpoints."""
        statuses = estop_pb2.SetEstopConfigResponse
        if self._machine.motors:
            return {"status": statuses.STATUS_MOTORS_ON}
        if request.target_config_id != self.config_id:
            return {"status": statuses.STATUS_INVALID_ID}
        self.config_id, self._slots = (
            secrets.token_hex(8),
            [_Slot(_named(each)) for each in request.config.endpoints],
        )
        return self.get_estop_config(request) | {"status": statuses.STATUS_SUCCESS}

    def register_estop_endpoint(self, request: Any) -> Fields:
        statuses, target = estop_pb2.RegisterEstopEndpointResponse, request.target_endpoint
        if request.target_config_id != self.config_id:
            return {"status": statuses.STATUS_CONFIG_MISMATCH}
        if seconds_of(request.new_endpoint.timeout) <= 0:
            return {"status": statuses.STATUS_INVALID_ENDPOINT}
        for number, slot in enumerate(self._slots):
            free = not slot.registered and slot.endpoint.role == request.new_endpoint.role
            if slot.endpoint.unique_id == target.unique_id or free:
                self._slots[number] = slot = _Slot(
                    _named(request.new_endpoint), True, heard=self._machine.stamp()
                )
                return {"status": statuses.STATUS_SUCCESS, "request": request, "new_endpoint": slot.endpoint}
        return {"status": statuses.STATUS_ENDPOINT_MISMATCH}

    def deregister_estop_endpoint(self, request: Any) -> Fields:
        statuses = estop_pb2.DeregisterEstopEndpointResponse
        if self._machine.motors:
            return {"status": statuses.STATUS_MOTORS_ON}
        if request.target_config_id != self.config_id:
            return {"status": statuses.STATUS_CONFIG_MISMATCH}
        if (slot := self._slot_of(request.target_endpoint)) is None:
            return {"status": statuses.STATUS_ENDPOINT_MISMATCH}
        slot.registered, slot.level = False, ESTOP_LEVEL_CUT
        return {"status": statuses.STATUS_SUCCESS, "request": request}

    def estop_check_in(self, request: Any) -> Fields:
        statuses = estop_pb2.EstopCheckInResponse
        if (slot := self._slot_of(request.endpoint)) is None:
            return {"status": statuses.STATUS_ENDPOINT_UNKNOWN}
        if right := (
            request.challenge == slot.challenge and request.response == request.challenge ^ _ALL_BITS
        ):
            slot.level, slot.heard = request.stop_level or ESTOP_LEVEL_CUT, self._machine.stamp()
            self._rule()
        slot.challenge = secrets.randbits(64)
        status = statuses.STATUS_OK if right else statuses.STATUS_INCORRECT_CHALLENGE_RESPONSE
        return {"status": status, "request": request, "challenge": slot.challenge}

    def get_estop_system_status(self, request: Any) -> Fields:
        endpoints = [
            {
                "endpoint": slot.endpoint,
                "stop_level": slot.level,
                "time_since_valid_response": time_fields(self._machine.stamp() - slot.heard),
            }
            for slot in self._slots
            if slot.registered
        ]
        return {"status": {"endpoints": endpoints, "stop_level": self._level()}}

    def _slot_of(self, endpoint: Any) -> _Slot | None:
        registered = (slot for slot in self._slots if slot.registered)
        return next((slot for slot in registered if slot.endpoint.unique_id == endpoint.unique_id), None)

    def _level(self) -> Any:
        levels = [ESTOP_LEVEL_CUT if self._machine.suffers("e-stop") else ESTOP_LEVEL_NONE]
        for slot in self._slots:
            late = self._machine.stamp() - slot.heard > seconds_of(slot.endpoint.timeout)
            levels.append(min(slot.level, ESTOP_LEVEL_SETTLE_THEN_CUT) if late else slot.level)
        return min(levels)

    def _rule(self) -> None:
        if self.stopped:
            self._machine.cut_power()


def _named(endpoint: Any) -> Any:
    """A copy with a fresh id."""
    copy = estop_pb2.EstopEndpoint()
    copy.CopyFrom(endpoint)
    copy.unique_id = secrets.token_hex(8)
    return copy
