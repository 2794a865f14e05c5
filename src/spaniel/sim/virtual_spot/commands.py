"""The robot command service."""

from itertools import count
from typing import Any

from bosdyn.api import basic_command_pb2 as basic
from bosdyn.api.arm_command_pb2 import NamedArmPositionsCommand
from bosdyn.api.lease_pb2 import LeaseUseResult
from bosdyn.api.robot_command_pb2 import ClearBehaviorFaultResponse, RobotCommandResponse

from spaniel.sim.virtual_spot.access import Access
from spaniel.sim.virtual_spot.arm import Arm
from spaniel.sim.virtual_spot.leases import Leases
from spaniel.sim.virtual_spot.legs import Legs
from spaniel.sim.virtual_spot.machine import Fields, Machine, RefusalError, Steps, Task

_REMEMBERED = 1000
_STOW_SECONDS = 4.0


class Commands:
    """A synchronized command replaces only the parts that it fills."""

    def __init__(self, machine: Machine, access: Access, leases: Leases) -> None:
        self._machine, self._access, self._leases = machine, access, leases
        self._legs, self._arm, self._ids = Legs(machine), Arm(machine), count(1)
        self._given: dict[int, dict[str, Task]] = {}
        self._faulting = False
        machine.rules.append(self._rule)
        self._rule()

    def robot_command(self, request: Any) -> Fields:
        use = self._leases.use(request.lease)
        if use["status"] != LeaseUseResult.STATUS_OK:
            return {"lease_use_result": use}
        try:
            tasks = self._tasks(request)
        except RefusalError as refusal:
            status = RobotCommandResponse.Status.Value(f"STATUS_{refusal.status}")
            return {"lease_use_result": use, "status": status, "message": str(refusal)}
        self._given[id := next(self._ids)] = {
            part: self._machine.start(part, task) for part, task in tasks.items()
        }
        self._given.pop(id - _REMEMBERED, None)
        return {"lease_use_result": use, "status": RobotCommandResponse.STATUS_OK, "robot_command_id": id}

    def robot_command_feedback(self, request: Any) -> Fields:
        if (tasks := self._given.get(request.robot_command_id)) is None:
            raise RefusalError("INVALID_REQUEST", "There is no command with this id.")
        parts = {part: task.feedback | {"status": task.status} for part, task in tasks.items()}
        if "whole" in parts:
            return {"feedback": {"full_body_feedback": parts["whole"]}}
        return {"feedback": {"synchronized_feedback": {f"{part}_feedback": parts[part] for part in parts}}}

    def clear_behavior_fault(self, request: Any) -> Fields:
        use, statuses = self._leases.use(request.lease), ClearBehaviorFaultResponse
        if (
            use["status"] != LeaseUseResult.STATUS_OK
            or request.behavior_fault_id != self._machine.behaviour_fault
        ):
            return {"lease_use_result": use, "status": statuses.STATUS_NOT_CLEARED}
        self._machine.behaviour_fault = None
        return {"lease_use_result": use, "status": statuses.STATUS_CLEARED}

    def _tasks(self, request: Any) -> dict[str, Task]:
        command, machine = request.command, self._machine
        whole = command.full_body_command.WhichOneof("command")
        if not self._access.synchronized(request.clock_identifier):
            raise RefusalError("NO_TIMESYNC", "The client has no time sync.")
        if whole == "safe_power_off_request":
            return {"whole": Task(self._power_off())}
        if not machine.motors:
            raise RefusalError("NOT_POWERED_ON", "The motors are off.")
        if machine.behaviour_fault is not None:
            raise RefusalError("BEHAVIOR_FAULT", "A behaviour fault must be cleared first.")
        if whole in ("stop_request", "freeze_request", "selfright_request"):
            return {"whole": Task(self._stop(whole))}
        tasks = {}
        for field, part in command.synchronized_command.ListFields():
            kind = part.WhichOneof("command") or ""
            owner = self._legs if field.name == "mobility_command" else self._arm
            if not hasattr(owner, kind):
                raise RefusalError("UNSUPPORTED", f"The virtual Spot has no {kind or 'empty command'}.")
            tasks[field.name] = getattr(owner, kind)(part)
        if not tasks:
            raise RefusalError(
                "UNSUPPORTED" if whole else "INVALID_REQUEST", f"Cannot do: {whole or 'nothing'}."
            )
        return tasks

    def _stop(self, kind: str) -> Steps:
        self._machine.robot.stop()
        righted = {"status": basic.SelfRightCommand.Feedback.STATUS_COMPLETED}
        yield {kind.replace("request", "feedback"): righted if kind == "selfright_request" else {}}

    def _power_off(self) -> Steps:
        machine, names = self._machine, basic.SafePowerOffCommand.Feedback
        working = {"safe_power_off_feedback": {"status": names.STATUS_IN_PROGRESS}}
        if machine.motors:
            machine.robot.stop()
            end = machine.physics.now() + _STOW_SECONDS
            for _ in self._arm.named(NamedArmPositionsCommand.POSITIONS_STOW):
                if machine.physics.now() > end:
                    break
                yield working
            for _ in self._legs.posture(False):
                yield working
            machine.switch_motors(False)
        yield {"safe_power_off_feedback": {"status": names.STATUS_POWERED_OFF}}

    def _rule(self) -> None:
        faulting = self._machine.suffers("behaviour-fault")
        if faulting != self._faulting:
            self._machine.behaviour_fault = next(self._ids) if faulting else None
            self._machine.halt()
        self._faulting = faulting
