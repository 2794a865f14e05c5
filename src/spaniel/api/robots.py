"""Real robots by address."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from spaniel.errors import MissingExtraError
from spaniel.robot import Robot


@contextmanager
def connect(url: str, certificate: Path | None, confirm: Callable[[], bool]) -> Iterator[Robot]:
    """Yield the robot at `spot://HOST[:PORT]`, standing and ours. Afterwards it is stopped and handed back.

    The login comes from BOSDYN_CLIENT_USERNAME and BOSDYN_CLIENT_PASSWORD, or is asked for.

    Args:
        certificate: the one that a virtual Spot wrote; None for a real robot.
        confirm: called before the first motion. If it returns False, nothing moves.
    """
    require_spot("Driving a Spot")
    from spaniel.drivers.spot.control import controlling
    from spaniel.drivers.spot.session import Session

    def warn(message: str) -> None:
        print(f"Warning: {message}", file=sys.stderr)

    with (
        signals_as_ctrl_c(),
        closing(Session(url, certificate and Path(certificate))) as session,
        controlling(session, confirm, warn) as robot,
    ):
        yield robot


def require_spot(feature: str) -> None:
    if not (find_spec("bosdyn") and find_spec("cryptography")):
        raise MissingExtraError(feature, "spot")


@contextmanager
def signals_as_ctrl_c() -> Iterator[None]:
    """Let `kill` and a closed terminal unwind the program as Ctrl-C does. Only the main thread can."""
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # A handler of the caller's own stands, and so does nohup.
    before = {
        number: signal.signal(number, signal.default_int_handler)
        for number in numbers
        if signal.getsignal(number) == signal.SIG_DFL
        or (number == signal.SIGINT and signal.getsignal(number) == signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
