"""The one loop that talks to a Spot under our control. It is the robot's `Clock`.

Commands wait in an outbox, and leave as one message when the caller sleeps or stops. Each sleep ends
by asking for the state, the feedback and the lease at once. No thread keeps the robot going: if the caller
hangs or dies, the robot stops.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import bosdyn.client
from bosdyn.api import robot_command_pb2
from bosdyn.client import lease, robot_command
from bosdyn.client.robot_state import RobotStateClient

from spaniel.drivers.spot.commands import PARTS, Command, Stop
from spaniel.drivers.spot.session import Session, explained
from spaniel.drivers.spot.state import Reading, estop_of, fault_of, powered
from spaniel.errors import RobotLostError
from spaniel.robot import Status

END_SECONDS = 1.1
"""No command moves the robot for longer than this. Longer ones are renewed."""
SILENT_SECONDS = 3.0
SLOW_SECONDS = 0.1
"""A link whose replies take longer is slow."""
_RENEW_SECONDS = 0.55
_RETAIN_SECONDS = 0.5
_LONGEST_NAP = 0.1
_STALE_SECONDS = 0.2


class Link:
    """Attributes:
    lost: why the robot no longer obeys, once it does not.
    riders: called as each request for the state leaves, to send their own beside it.
    chores: called after each reading.
    """

    def __init__(self, session: Session) -> None:
        self.session, self.timeout = session, session.patience.reply
        self.lost: str | None = None
        self.riders: list[Callable[[], None]] = []
        self.chores: list[Callable[[], None]] = []
        self._commands = session.client(robot_command.RobotCommandClient)
        self._states, self._leases = session.client(RobotStateClient), session.client(lease.LeaseClient)
        self._current: dict[str, Command] = {}
        self._whole_stop_due = False
        self._now = self._retained = -math.inf
        self._round_trips = deque([0.0], maxlen=3)
        with explained("read the robot's state"):
            self._reading = Reading.of(self._states.get_robot_state(timeout=session.patience.connecting))
        self._read_at = self._asked_at = self.now()
        self._silent_since: float | None = None

    def now(self) -> float:
        """Never runs backwards, though the estimate of the skew may jump."""
        self._now = max(self._now, self.session.local.now() + self.session.skew())
        return self._now

    def sleep(self, seconds: float) -> None:
        """Raises RobotLostError once the lease, the e-stop, the power or the link is lost."""
        local = self.session.local
        end = local.now() + seconds
        while self.lost is None:
            self.flush()
            left = end - local.now() - min(self._round_trip, _LONGEST_NAP / 2)
            local.sleep(max(min(left, _LONGEST_NAP), 0.0))
            self.poll()
            if left <= _LONGEST_NAP + 1e-3 and self.lost is None:
                return local.sleep(max(end - local.now(), 0.0))
        raise RobotLostError(self.lost)

    def reading(self) -> Reading:
        """The last sleep's reading, or a new one if the caller has been busy for long."""
        if (
            self.now() - self._asked_at > _STALE_SECONDS + 2 * self._round_trip
            and self.lost is None
            and self._silent_since is None
        ):
            with self.guarded():
                self._take_state(self._states.get_robot_state(timeout=self.timeout))
            self._asked_at = self.now()
        return self._reading

    def start(self, part: str, command: Command) -> Command:
        """Replace what a part is doing."""
        if (old := self._current.get(part)) is not None:
            old.end(Status.CANCELLED)
        self._current[part] = command
        command.on_cancel = partial(self.stop, part)
        return command

    def stop(self, part: str) -> None:
        """Send a stop now, and again at each sleep until the robot has accepted it."""
        if part != "gripper":
            self.start(part, Stop(part))
            self.flush()

    def stop_everything(self) -> None:
        """The same for the whole body, which also ends a pick."""
        self.forget_commands()
        self._whole_stop_due = True
        self.flush()

    def forget_commands(self) -> None:
        for command in self._current.values():
            command.end(Status.CANCELLED)
        self._current.clear()

    def confirm_stop(self, seconds: float = 3.0) -> bool:
        """Stop the robot, and say whether its own state then shows it standing still."""
        self.lost, end = None, self.now() + seconds
        self.stop_everything()
        with suppress(RobotLostError):
            while self.now() < end:
                self.sleep(_LONGEST_NAP)
                if not self._whole_stop_due and self._silent_since is None and self._reading.still:
                    return True
        return False

    def flush(self) -> None:
        now = self.now()
        for part, command in self._current.items():
            if command.running and now > command.deadline:
                command.end(Status.EXPIRED)
                if part != "gripper":
                    self._current[part] = Stop(part)
        due = {
            part: command
            for part, command in self._current.items()
            if command.running
            and (command.id is None or (command.partial and now > command.sent + _RENEW_SECONDS))
        }
        if self.lost is not None:
            return
        with self.guarded():
            if self._whole_stop_due:
                self._commands.robot_command(
                    robot_command.RobotCommandBuilder.stop_command(), timeout=self.timeout
                )
                self._whole_stop_due = False
            if due:
                self._send(due, now)

    def poll(self) -> None:
        began, timeout = self.now(), self.timeout
        watched = {part: each for part, each in self._current.items() if each.running and each.id is not None}
        with self.guarded():
            state = self._states.get_robot_state_async(timeout=timeout)
            replies = {
                id: self._commands.robot_command_feedback_async(id, timeout=timeout)
                for id in {each.id for each in watched.values()}
            }
            for ride in self.riders:
                ride()
            if began - self._retained >= _RETAIN_SECONDS:
                self._leases.retain_lease(self._leases.lease_wallet.get_lease(), timeout=timeout)
                self._retained = began
            self._take_state(state.result())
            self._round_trips.append(self._read_at - began)
            for part, command in watched.items():
                feedback = replies[command.id].result().feedback.synchronized_feedback
                if (
                    command.hear(getattr(feedback, PARTS[part] + "_feedback"), self._reading)
                    is Status.BLOCKED
                ):
                    # A stalled move stays active, and would go on by itself once the way is clear.
                    self.stop(part)
            for chore in self.chores:
                chore()
        self._asked_at = self.now()
        if self._read_at >= began:
            self._silent_since = None
        elif self._silent_since is None:
            self._silent_since = began
        elif self._asked_at - self._silent_since > SILENT_SECONDS:
            self.lost = (
                self.lost or f"The robot at {self.session.address} has stopped answering. Check the link."
            )

    @property
    def _round_trip(self) -> float:
        return min(self._round_trips)

    @property
    def slow(self) -> bool:
        return self._round_trip > SLOW_SECONDS

    @property
    def silent(self) -> bool:
        """Whether the last request for the state went unanswered, so that others would only wait in vain."""
        return self._silent_since is not None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Pass over a failed call, which is tried again later. Only the robot's replies judge the lease."""
        try:
            yield
        except (bosdyn.client.LeaseUseError, lease.LeaseNotOwnedByWallet, lease.NoSuchLease) as error:
            owner = getattr(getattr(error, "lease_use_result", None), "owner", None)
            taker = f" by {owner.client_name}" if owner is not None and owner.client_name else ""
            self.lost = self.lost or f"The robot's lease was taken{taker}."
        except bosdyn.client.Error:
            pass

    def _send(self, due: dict[str, Command], now: float) -> None:
        requests = {PARTS[part]: command.request(self._reading) for part, command in due.items()}
        message = robot_command_pb2.RobotCommand(synchronized_command=requests)
        ends = min(due["mobility"].deadline - now if "mobility" in due else math.inf, END_SECONDS)
        try:
            id = self._commands.robot_command(message, self.session.local.now() + ends, timeout=self.timeout)
        except (
            robot_command.ExpiredError,
            robot_command.NotPoweredOnError,
            robot_command.BehaviorFaultError,
        ):
            return  # The first is sent again, and the next reading names the others.
        except robot_command.RobotCommandResponseError as error:
            self.lost = f"The robot refused a command: {error.error_message} ({type(error).__name__})"
            return
        except bosdyn.client.InvalidRequestError:
            for part, command in due.items():
                command.end(Status.BLOCKED)
                self._current[part] = Stop(part) if part != "gripper" else command
            return
        for command in due.values():
            command.id, command.sent = id, now

    def _take_state(self, message: Any) -> None:
        self._reading, self._read_at = Reading.of(message), self.now()
        off = None if powered(message) else "The robot's motors were switched off."
        self.lost = self.lost or estop_of(message) or fault_of(message) or off
