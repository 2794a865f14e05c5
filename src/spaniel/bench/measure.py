"""The processor time and peak memory of a whole `spaniel` command."""

import json
import subprocess
import sys
from typing import Any

# A child inherits its parent's peak memory, so a small process in between takes the measurement.
_MEASURE = (
    "import os, subprocess, sys; usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2];"
    "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
)


def measured(*arguments: object) -> tuple[dict[str, Any], float, float]:
    """The command's JSON, its seconds from the interpreter's start, and its megabytes."""
    command = [sys.executable, "-m", "spaniel", *map(str, arguments), "--json"]
    printed, usage = subprocess.check_output(
        [sys.executable, "-S", "-c", _MEASURE, *command], text=True
    ).splitlines()
    seconds, peak = map(float, usage.split())
    return json.loads(printed), seconds, round(peak / (2**20 if sys.platform == "darwin" else 2**10), 1)
