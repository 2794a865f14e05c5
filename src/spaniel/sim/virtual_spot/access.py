"""Getting in: the robot's id, the login, the directory and the time sync."""

import secrets
from collections import deque
from typing import Any

from bosdyn.api import directory_pb2
from bosdyn.api.auth_pb2 import GetAuthTokenResponse as Auth
from bosdyn.api.time_sync_pb2 import TimeSyncState

from spaniel.formats.spot_messages import seconds_of, time_fields
from spaniel.sim.virtual_spot.machine import Fields, Machine

_MOST_BAD_LOGINS, _LOCKOUT_SECONDS = 6, 60.0
_SAMPLES = 3


class Access:
    def __init__(self, machine: Machine, user: str, password: str, services: dict[str, str]) -> None:
        """`services` holds the type of each name in the directory."""
        self._machine, self._login = machine, (user.encode(), password.encode())
        self._tokens: set[str] = set()
        self._bad_logins, self._locked_until = 0, 0.0
        self._clocks: dict[str, deque[tuple[float, float]]] = {}
        self._entries = {
            name: {"name": name, "type": kind, "authority": "api.spot.robot", "user_token_required": True}
            for name, kind in services.items()
        }

    def admits(self, token: str) -> bool:
        return token in self._tokens

    def synchronized(self, clock: str) -> bool:
        return len(self._clocks.get(clock, ())) >= _SAMPLES

    def get_robot_id(self, request: Any) -> Fields:
        release = {"version": {"major_version": 5, "minor_version": 2}, "name": "Spaniel's virtual Spot"}
        names = {"serial_number": "virtual-spot", "nickname": "virtual-spot", "species": "spot"}
        return {"robot_id": names | {"software_release": release}}

    def get_auth_token(self, request: Any) -> Fields:
        if request.token:
            return self._new_token() if self.admits(request.token) else {"status": Auth.STATUS_INVALID_TOKEN}
        if self._machine.now() < self._locked_until:
            return {"status": Auth.STATUS_TEMPORARILY_LOCKED_OUT}
        if all(
            map(secrets.compare_digest, self._login, (request.username.encode(), request.password.encode()))
        ):
            self._bad_logins = 0
            return self._new_token()
        self._bad_logins += 1
        if self._bad_logins % _MOST_BAD_LOGINS == 0:
            self._locked_until = self._machine.now() + _LOCKOUT_SECONDS
        return {"status": Auth.STATUS_INVALID_LOGIN}

    def _new_token(self) -> Fields:
        self._tokens.add(token := secrets.token_urlsafe())
        return {"status": Auth.STATUS_OK, "token": token}

    def list_service_entries(self, request: Any) -> Fields:
        return {"service_entries": list(self._entries.values())}

    def get_service_entry(self, request: Any) -> Fields:
        statuses = directory_pb2.GetServiceEntryResponse
        if request.service_name not in self._entries:
            return {"status": statuses.STATUS_NONEXISTENT_SERVICE}
        return {"status": statuses.STATUS_OK, "service_entry": self._entries[request.service_name]}

    def time_sync_update(self, request: Any) -> Fields:
        """The skew is measured from the round trips that the client echoes, and the quickest is trusted."""
        if self._machine.suffers("no-time-sync"):
            return {"state": {"status": TimeSyncState.STATUS_SERVICE_NOT_READY}}
        name = request.clock_identifier or secrets.token_hex(8)
        samples, trip = self._clocks.setdefault(name, deque(maxlen=25)), request.previous_round_trip
        if request.HasField("previous_round_trip"):
            there = seconds_of(trip.server_rx) - seconds_of(trip.client_tx)
            back = seconds_of(trip.client_rx) - seconds_of(trip.server_tx)
            samples.append((there + back, (there - back) / 2))
        if not self.synchronized(name):
            return {"clock_identifier": name, "state": {"status": TimeSyncState.STATUS_MORE_SAMPLES_NEEDED}}
        best = dict(zip(("round_trip_time", "clock_skew"), map(time_fields, min(samples)), strict=True))
        return {"clock_identifier": name, "state": {"status": TimeSyncState.STATUS_OK, "best_estimate": best}}

    def record_operator_comments(self, request: Any) -> Fields:
        """The robot's log is accepted and not kept."""
        return {}

    record_text_messages = record_events = record_operator_comments
