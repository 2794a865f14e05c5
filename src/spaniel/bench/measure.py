"""Whole `spaniel` commands as processes: their processor time and peak memory, and a virtual Spot for them."""

import json
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from spaniel.api.robots import signals_as_ctrl_c
from spaniel.api.virtual_spot import LOGIN
from spaniel.errors import SpanielError

_SPANIEL = (sys.executable, "-m", "spaniel")
# A child inherits its parent's peak memory, so a small process in between takes the measurement.
_MEASURE = (
    "import os, signal, subprocess, sys; signal.signal(signal.SIGINT, lambda *_: child.send_signal(signal.SIGINT));"
    "child = subprocess.Popen(sys.argv[1:]); usage = os.wait4(child.pid, 0)[2];"
    "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
)


def measured(
    *arguments: object, visit: Callable[[str], None] | None = None
) -> tuple[dict[str, Any], float, float]:
    """The command's JSON, its seconds from the interpreter's start, and its megabytes.

    A command that serves a page is interrupted once `visit` has used the page's address.
    """
    command = [sys.executable, "-S", "-c", _MEASURE, *_SPANIEL, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            if visit is not None:
                visit(_address(process, "http://"))
                process.send_signal(signal.SIGINT)
            output, errors = process.communicate()
        except BaseException:
            process.send_signal(signal.SIGINT)
            raise
    *printed, usage = output.splitlines()
    if not printed:
        raise SpanielError(errors.strip().rpartition("\n")[2])
    seconds, peak = map(float, usage.split())
    return json.loads(printed[-1]), seconds, round(peak / (2**20 if sys.platform == "darwin" else 2**10), 1)


@contextmanager
def virtual_spot(folder: Path, *flags: object) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Serve one, with its login in the environment.

    Yields the options that reach it, and a dictionary that holds the referee's figures afterwards.
    """
    certificate, score, pipe = folder / "spot.crt", dict[str, Any](), subprocess.PIPE
    command = [
        *_SPANIEL,
        "virtual-spot",
        "--port=0",
        f"--certificate={certificate}",
        "--json",
        *map(str, flags),
    ]
    with (
        signals_as_ctrl_c(),  # A worker that is ended for hanging must take its processes with it.
        patch.dict(os.environ, dict.fromkeys(LOGIN, secrets.token_hex(8))),
        subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as server,
    ):
        try:
            yield {"robot": _address(server, "spot://"), "certificate": certificate}, score
        finally:
            server.terminate()
        score.update(json.loads(server.communicate()[0]))


def flags_of(options: dict[str, Any]) -> list[str]:
    return [
        "--" + key.replace("_", "-") + f"={value}" * (value is not True) for key, value in options.items()
    ]


def _address(server: "subprocess.Popen[str]", scheme: str) -> str:
    line = ""
    for line in server.stderr or ():
        for word in line.split():
            if word.startswith(scheme):
                return word
    raise SpanielError(f"The server did not start: {line.strip()}")
