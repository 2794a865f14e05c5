"""The `spot` suite: `spaniel run` drives `spaniel virtual-spot` over gRPC, in real time, as two processes."""

import json
import os
import resource
import secrets
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from spaniel.api.robots import require_spot
from spaniel.api.virtual_spot import LOGIN
from spaniel.bench.statistics import rate
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import SpanielError
from spaniel.manipulation.grasp import GRASPS
from spaniel.plugins import resolve

VERSION = 1
CASES = ("blobs", "network")
"""The detector. With blobs the world is plain, and has no distractors."""
OBJECTS = 3
_CELL = 0.05
_BLOCKS = ((3.9, 0.0, 4.0, 2.3), (3.9, 3.4, 4.0, 4.0), (0.0, 3.4, 1.2, 4.0), (5.8, 0.0, 6.5, 0.8))
"""A dividing wall with a door, and two cupboards, in a flat of 6.5 x 4 m."""
_SPANIEL = (sys.executable, "-m", "spaniel")
_MISSION_SECONDS = 600


def plan(request: Request) -> list[Episode]:
    require_spot("The spot suite")
    methods = request.methods or ("servo",)
    for method in methods:
        resolve("grasp", method, GRASPS)
    return [
        Episode(case, method, seed, timeout=_MISSION_SECONDS + 300.0)
        for case in request.chosen_cases(CASES, CASES[:1])
        for seed in request.seeds(10)
        for method in methods
    ]


def write_flat(folder: Path) -> Path:
    free = np.full((80, 130), 254, np.uint8)
    for x0, y0, x1, y1 in np.rint(np.array(_BLOCKS) / _CELL).astype(int):
        free[y0:y1, x0:x1] = 0
    Image.fromarray(np.pad(free[::-1], 4)).save(folder / "flat.png")
    header = {"image": "flat.png", "resolution": _CELL, "origin": [-0.2, -0.2, 0], "negate": 0}
    (path := folder / "flat.yaml").write_text(
        json.dumps(header | {"occupied_thresh": 0.65, "free_thresh": 0.2})
    )
    return path


def play(episode: Episode) -> Outcome:
    # A worker that is ended for hanging must take its two processes with it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    variables, plain = os.environ | dict.fromkeys(LOGIN, secrets.token_hex(8)), episode.case == "blobs"
    with TemporaryDirectory() as name:
        folder = Path(name)
        shared = ["--certificate", str(folder / "spot.crt"), "--json"]
        scene = ["--map", str(write_flat(folder)), "--scatter", str(OBJECTS), "--seed", str(episode.seed)]
        serve = [*_SPANIEL, "virtual-spot", "--port", "0", *scene, *shared, *["--plain"] * plain]
        orders = [
            "--grasp",
            episode.method,
            "--time-limit",
            str(_MISSION_SECONDS),
            *["--model", "blobs"] * plain,
        ]
        pipe = subprocess.PIPE
        with subprocess.Popen(serve, env=variables, stdout=pipe, stderr=pipe, text=True) as server:
            try:
                url = _address(server)
                run = [
                    *_SPANIEL,
                    "run",
                    "--robot",
                    url,
                    "--yes",
                    "--out",
                    str(folder / "run"),
                    *orders,
                    *shared,
                ]
                before = _children_seconds()
                mission = subprocess.run(run, env=variables, capture_output=True, text=True)
                spent = _children_seconds() - before
            finally:
                server.terminate()
            score = json.loads(server.communicate()[0])
    if "outcome" not in (result := json.loads(mission.stdout or "{}")):
        return Outcome(False, error=mission.stderr.strip().rpartition("\n")[2])
    figures = {key: score[key] for key in ("placed", "delivered", "wrong", "collisions", "worst_lag_seconds")}
    figures |= {
        "outcome": result["outcome"],
        "collided": score["collided"],
        "server_cpu": round(score["cpu_seconds"] / score["robot_seconds"], 3),
        "mission_cpu": round(spent / result["mission_seconds"], 3),
    }
    clean = score["delivered"] == score["placed"] and not score["wrong"] and not score["collisions"]
    return Outcome(clean and result["outcome"] == "done", result["mission_seconds"], figures)


def _address(server: "subprocess.Popen[str]") -> str:
    line = ""
    for line in server.stderr or ():
        if "spot://" in line:
            return line.split()[-1]
    raise SpanielError(f"The virtual Spot did not start: {line.strip()}")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def describe(records: Sequence[Record]) -> dict[str, Any]:
    """`server_cpu` and `mission_cpu` are the highest processor seconds for each robot second."""
    figures = [outcome.figures for _, outcome in records if outcome.figures]
    totals = {
        key: sum(each[key] for each in figures) for key in ("placed", "delivered", "wrong", "collisions")
    }
    worst = ("server_cpu", "mission_cpu", "worst_lag_seconds")
    return totals | {key: max((each[key] for each in figures), default=None) for key in worst}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    totals = describe(records)
    return {
        "delivered": rate(totals["delivered"], OBJECTS * len(records)),
        "collisions": totals["collisions"],
    }
