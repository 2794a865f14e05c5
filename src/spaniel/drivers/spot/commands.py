"""A command to one part of a Spot, and what its feedback means."""

import math
from collections.abc import Callable
from typing import Any

from bosdyn.api.basic_command_pb2 import RobotCommandFeedbackStatus as Feedback

from spaniel.drivers.spot.state import Reading
from spaniel.robot import Status

PARTS = {"mobility": "mobility_command", "arm": "arm_command", "gripper": "gripper_command"}
"""The fields of a synchronized command."""


class Command:
    """A `Motion`.

    Attributes:
        id: the robot's number for the newest request; None until it has accepted one.
        partial: whether that request falls short of the whole, in time or in distance, and must be renewed.
    """

    def __init__(self, deadline: float) -> None:
        self.deadline, self.sent, self.partial = deadline, -math.inf, False
        self.id: int | None = None
        self.on_cancel: Callable[[], None] = lambda: None
        self._status = Status.RUNNING

    def request(self, reading: Reading) -> dict[str, Any]:
        """The fields of the part's request, from where the robot is now."""
        raise NotImplementedError

    def judge(self, feedback: Any, reading: Reading) -> Status:
        """What the part's feedback says, while the robot is following the request."""
        raise NotImplementedError

    def status(self) -> Status:
        return self._status

    def cancel(self) -> None:
        if self.running:
            self.end(Status.CANCELLED)
            self.on_cancel()

    @property
    def running(self) -> bool:
        return self._status is Status.RUNNING

    def end(self, status: Status) -> None:
        """The first ending stands."""
        if self.running:
            self._status = status

    def hear(self, feedback: Any, reading: Reading) -> Status:
        if feedback.status == Feedback.STATUS_PROCESSING:
            self.end(self.judge(feedback, reading))
        elif feedback.status == Feedback.STATUS_COMMAND_TIMED_OUT:
            self.id = None
        else:
            overridden = feedback.status == Feedback.STATUS_COMMAND_OVERRIDDEN
            self.end(Status.CANCELLED if overridden else Status.BLOCKED)
        return self._status


class Stop(Command):
    def __init__(self, part: str) -> None:
        super().__init__(math.inf)
        self._field = "stop_request" if part == "mobility" else "arm_stop_command"

    def request(self, reading: Reading) -> dict[str, Any]:
        return {self._field: {}}

    def hear(self, feedback: Any, reading: Reading) -> Status:
        self.end(Status.DONE)
        return Status.DONE
