"""A simulated Spot that the real SDK can drive."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spaniel.api.robots import require_spot, signals_as_ctrl_c
from spaniel.api.settings import read_settings
from spaniel.api.simulation import world_for
from spaniel.errors import BadFileError, SpanielError
from spaniel.robot import Clock
from spaniel.sim.virtual_spot.faults import Fault

if TYPE_CHECKING:
    from spaniel.sim.virtual_spot.server import VirtualSpot

PORT = 8443
CERTIFICATE = Path("virtual-spot.crt")
LOGIN = ("BOSDYN_CLIENT_USERNAME", "BOSDYN_CLIENT_PASSWORD")


@contextmanager
def serving(
    login: tuple[str, str],
    file: Path | str | None = None,
    *,
    port: int = 0,
    certificate: Path | str = CERTIFICATE,
    faults: Sequence[str] = (),
    clock: Clock | None = None,
    **settings: Any,
) -> Iterator["VirtualSpot"]:
    """Serve a virtual Spot on loopback for the length of a `with` block, as in a test.

    Args:
        login: the user name and the password.
        file: a mission file, whose `keep_out` areas become drops. Keyword `settings` override it.
        port: 0 for any free one.
        certificate: where to write the fresh certificate. Only an earlier one is ever replaced.
        faults: each as NAME, NAME@START or NAME@START-END.
        clock: the time that the world follows; by default real time.
    """
    require_spot("The virtual Spot")
    from spaniel.sim.virtual_spot.certificate import is_ours
    from spaniel.sim.virtual_spot.server import VirtualSpot

    if not 0 <= port < 2**16:
        raise SpanielError(f"--port is {port}, but must be from 0 to 65535.")
    asked, chosen, path = (
        [Fault.parse(each) for each in faults],
        read_settings(file, **settings),
        Path(certificate),
    )
    if path.exists() and path.stat().st_size and not (path.is_file() and is_ours(path.read_bytes())):
        raise BadFileError(
            path, "is not a virtual Spot's certificate and is never overwritten; choose another"
        )
    world = world_for(chosen)
    T_scene_map = world.layout.site.plan.T_map_plan.inverse()
    drops = [T_scene_map.apply(np.pad(polygon, ((0, 0), (0, 1))))[:, :2] for polygon in chosen.keep_out]
    server = VirtualSpot(world, login, port, asked, drops, clock, chosen.seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    (partial := path.with_name(f"{path.name}.{server.port}.part")).write_bytes(server.certificate)
    partial.replace(path)
    with server:
        yield server


def virtual_spot(
    file: Path | str | None = None,
    *,
    port: int = PORT,
    certificate: Path | str = CERTIFICATE,
    faults: Sequence[str] = (),
    script: Sequence[str] = (),
    ready: Callable[[str, dict[str, str]], object] = lambda url, made_up: None,
    **settings: Any,
) -> dict[str, Any]:
    """Serve until Ctrl-C, or until `script` ends, and return the referee's figures.

    Args:
        script: an SDK script and its arguments, to run unedited. Its output goes to standard error.
        ready: is given the address, and the login variables that were not set and had to be made up.
    """
    if script and not Path(script[0]).is_file():
        raise BadFileError(script[0], "no such script")
    made_up = {
        name: value
        for name, value in zip(LOGIN, ("user", secrets.token_hex(8)), strict=True)
        if not os.getenv(name)
    }
    variables, extra = os.environ | made_up, {}
    login = variables[LOGIN[0]], variables[LOGIN[1]]
    with (
        signals_as_ctrl_c(),
        serving(login, file, port=port, certificate=certificate, faults=faults, **settings) as server,
    ):
        with suppress(KeyboardInterrupt):
            ready(server.url, made_up)
            if script:
                launcher = [sys.executable, "-m", "spaniel.sim.virtual_spot.launcher"]
                command = [*launcher, str(Path(certificate).resolve()), str(server.port), *script]
                extra["script_status"] = subprocess.run(command, env=variables, stdout=2).returncode
            while not script:
                time.sleep(1.0)
        return server.score() | extra
