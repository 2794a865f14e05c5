"""The lease on the whole body."""

import math
import secrets
from typing import Any

from bosdyn.api import lease_pb2
from bosdyn.api.lease_pb2 import LeaseUseResult
from bosdyn.api.robot_state_pb2 import ManipulatorState

from spaniel.robot import spot
from spaniel.sim.virtual_spot.machine import Fields, Machine

STALE_SECONDS = 6.0
_BODY, _TABLET = "body", "tablet"


class Leases:
    """Attributes:
    owner: the client's name, or "" if the lease is free.
    number: of the newest lease that was issued.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._epoch = machine, secrets.token_hex(8)
        self.owner, self.number, self.stale = "", 0, False
        self._latest, self._heard, self._seized = [0], 0.0, False
        machine.rules.append(self._rule)
        self._rule()

    def use(self, lease: Any) -> Fields:
        """The LeaseUseResult of a request. A newer sub-lease displaces the older ones."""
        sequence, status = list(lease.sequence), LeaseUseResult.STATUS_OK
        if not sequence or not lease.resource or sequence[0] > self.number:
            status = LeaseUseResult.STATUS_INVALID_LEASE
        elif lease.resource != _BODY:
            status = LeaseUseResult.STATUS_UNMANAGED
        elif lease.epoch != self._epoch:
            status = LeaseUseResult.STATUS_WRONG_EPOCH
        elif sequence < self._latest[: len(sequence)]:
            status = LeaseUseResult.STATUS_OLDER
        elif not self.owner:
            status = LeaseUseResult.STATUS_REVOKED
        else:
            self._latest, self._heard, self.stale = max(sequence, self._latest), self._machine.stamp(), False
        known = {"owner": {"client_name": self.owner}, "latest_known_lease": self._lease()}
        return {"status": status, "attempted_lease": lease} | known

    def acquire_lease(self, request: Any) -> Fields:
        if self.owner and not self.stale and request.resource == _BODY:
            status = lease_pb2.AcquireLeaseResponse.STATUS_RESOURCE_ALREADY_CLAIMED
            return {"status": status, "lease_owner": {"client_name": self.owner}}
        return self._grant(request, lease_pb2.AcquireLeaseResponse)

    def take_lease(self, request: Any) -> Fields:
        return self._grant(request, lease_pb2.TakeLeaseResponse)

    def return_lease(self, request: Any) -> Fields:
        lease, statuses = request.lease, lease_pb2.ReturnLeaseResponse
        if lease.resource != _BODY:
            return {"status": statuses.STATUS_INVALID_RESOURCE}
        if not self.owner or lease.epoch != self._epoch or lease.sequence[:1] != [self.number]:
            return {"status": statuses.STATUS_NOT_ACTIVE_LEASE}
        self.owner = ""
        return {"status": statuses.STATUS_OK}

    def retain_lease(self, request: Any) -> Fields:
        return {"lease_use_result": self.use(request.lease)}

    def list_leases(self, request: Any) -> Fields:
        entry = {"lease": self._lease(), "lease_owner": {"client_name": self.owner}, "is_stale": self.stale}
        return {"resources": [{"resource": _BODY} | entry], "resource_tree": {"resource": _BODY}}

    def _grant(self, request: Any, statuses: Any) -> Fields:
        if request.resource != _BODY:
            return {"status": statuses.STATUS_INVALID_RESOURCE}
        self._issue(request.header.client_name or "unnamed")
        return {
            "status": statuses.STATUS_OK,
            "lease": self._lease(),
            "lease_owner": {"client_name": self.owner},
        }

    def _issue(self, owner: str) -> None:
        self.owner, self.number, self.stale = owner, self.number + 1, False
        self._latest, self._heard = [self.number], self._machine.stamp()

    def _lease(self) -> Fields:
        return {"resource": _BODY, "epoch": self._epoch, "sequence": self._latest}

    def _rule(self) -> None:
        seized = self._machine.suffers("lease-taken")
        if seized and not self._seized:
            self._issue(_TABLET)
        if self.owner == _TABLET and self._seized:
            self._heard, self.owner = self._machine.stamp(), _TABLET * seized
        self._seized = seized
        if self.owner and not self.stale and self._machine.stamp() - self._heard > STALE_SECONDS:
            self.stale = True
            self._lose_contact()

    def _lose_contact(self) -> None:
        """What is held is dropped, kept still or stowed, as its carry state says."""
        machine = self._machine
        if machine.motors and machine.holding:
            machine.halt()
            if machine.carry_state == ManipulatorState.CARRY_STATE_NOT_CARRIABLE:
                machine.holding_override = None
                machine.robot.gripper.move(machine.robot.gripper.shape.max_opening, math.inf)
            if machine.carry_state != ManipulatorState.CARRY_STATE_CARRIABLE:
                machine.robot.arm.move_joints(spot.STOWED, math.inf)
