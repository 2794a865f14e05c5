"""Reaching a Spot: its address, the login and the time sync. Nothing here can move it."""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import bosdyn.client
from bosdyn.client import auth, time_sync
from bosdyn.client.directory import DirectoryClient
from bosdyn.client.robot_id import RobotIdClient

from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.spot_messages import seconds_of
from spaniel.robot import Clock
from spaniel.robot.wall_clock import WallClock

CLIENT_NAME = "spaniel-"
_SYNC_EVERY = 10.0


class SpotError(SpanielError):
    """The robot cannot be reached, or is not ready."""


@dataclass(frozen=True)
class Patience:
    """Seconds to wait: for a reply while connecting, for one in a mission, and for the time sync."""

    connecting: float = 10.0
    reply: float = 2.0
    sync: float = 10.0


def address_of(url: str) -> tuple[str, int]:
    """The host and port of `spot://HOST[:PORT]`. No error repeats the text, which may hold a password."""
    if "@" in url:
        raise SpanielError(
            "Leave the login out of the address. Set BOSDYN_CLIENT_USERNAME and BOSDYN_CLIENT_PASSWORD."
        )
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, 443 if parts.port is None else parts.port
        if parts.scheme == "spot" and host and port and not (parts.path.strip("/") or parts.query):
            return f"[{host}]" if ":" in host else host, port
    except ValueError:
        pass
    raise SpanielError("Give the robot as spot://HOST or spot://HOST:PORT, with a port from 1 to 65535.")


class Session:
    """The SDK's robot. Call `identify`, `log_in` and `synchronize` in that order, and `close` at the end.

    Attributes:
        services: the names in the robot's directory.
        local: this computer's clock.
    """

    def __init__(
        self, url: str, certificate: Path | None, local: Clock | None = None, patience: Patience | None = None
    ) -> None:
        host, port = address_of(url)
        self.address, self._own_certificate = f"{host}:{port}", certificate is not None
        self.local, self.patience = local or WallClock(), patience or Patience()
        self.services: set[str] = set()
        sdk = bosdyn.client.create_standard_sdk(CLIENT_NAME)
        if certificate is not None:
            sdk.cert = certificate.expanduser().read_bytes()
            if b"-----BEGIN CERTIFICATE-----" not in sdk.cert:
                raise BadFileError(certificate, "is not a certificate in PEM form")
        self.robot = sdk.create_robot(host)
        self.robot.update_secure_channel_port(port)
        self._sync: Any = None

    def client(self, kind: Any) -> Any:
        if kind.default_service_name not in self.services:
            raise SpotError(f'The robot has no "{kind.default_service_name}" service.')
        return self.robot.ensure_client(kind.default_service_name)

    def identify(self) -> Any:
        """The robot's RobotId."""
        try:
            client = self.robot.ensure_client(RobotIdClient.default_service_name)
            return client.get_id(timeout=self.patience.connecting)
        except bosdyn.client.Error as error:
            hint = (
                "that the certificate is the one which this virtual Spot wrote when it started"
                if self._own_certificate
                else "the network. A virtual Spot needs --certificate"
            )
            raise SpotError(
                f"No Spot answers at {self.address} ({type(error).__name__}). Check the address, and {hint}."
            ) from None

    def log_in(self) -> None:
        """Tries once only, since the robot locks out a client that keeps guessing."""
        timeout = self.patience.connecting
        with explained("log in"):
            try:
                self.robot.authenticate(*_login(), timeout=timeout)
            except auth.InvalidLoginError:
                raise SpotError(
                    "The robot refused the login. Check BOSDYN_CLIENT_USERNAME and BOSDYN_CLIENT_PASSWORD."
                ) from None
            entries = self.robot.ensure_client(DirectoryClient.default_service_name).list(timeout=timeout)
        self.robot.sync_with_services_list(entries)
        self.services = {entry.name for entry in entries}

    def synchronize(self) -> None:
        try:
            self.robot.start_time_sync(_SYNC_EVERY)
            self._sync = self.robot.time_sync
            self._sync.wait_for_sync(self.patience.sync)
        except (bosdyn.client.Error, time_sync.TimeSyncError):
            raise SpotError(
                f"The robot gave no time sync within {self.patience.sync:g} s, so neither commands nor "
                "images can be timed. Wait until it has finished starting, and check the link for delay."
            ) from None

    def skew(self) -> float:
        """The robot's clock less ours. A lost reply ends the SDK's thread, which is then started again."""
        if self._sync.stopped:
            self._sync.start()
        return seconds_of(self._sync.endpoint.response.state.best_estimate.clock_skew)

    def close(self) -> None:
        with self.robot:
            self.robot.shutdown()


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn the SDK's errors into ours. Only their description is kept, since a reply may echo the login."""
    try:
        yield
    except bosdyn.client.Error as error:
        cause = (type(error).__doc__ or "").strip().partition("\n")[0]
        raise SpotError(f"Could not {doing}: {cause} ({type(error).__name__})") from None


def _login() -> tuple[str, str]:
    user, password = os.environ.get("BOSDYN_CLIENT_USERNAME"), os.environ.get("BOSDYN_CLIENT_PASSWORD")
    if not (user and password) and not sys.stdin.isatty():
        raise SpotError("Set BOSDYN_CLIENT_USERNAME and BOSDYN_CLIENT_PASSWORD to the robot's login.")
    if not user:
        print("Spot user name: ", end="", file=sys.stderr, flush=True)
        user = sys.stdin.readline().strip()
    return user, password or getpass.getpass("Spot password: ")
