"""The `spot` suite: `spaniel run` drives `spaniel virtual-spot` over gRPC, in real time, as two processes."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from spaniel.api.robots import require_spot
from spaniel.bench.measure import flags_of, measured, virtual_spot
from spaniel.bench.statistics import rate
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.manipulation.grasp import GRASPS
from spaniel.plugins import resolve

VERSION = 1
CASES = ("blobs", "network")
"""The detector. With blobs the world is plain, and has no distractors."""
OBJECTS = 3
_CELL = 0.05
_BLOCKS = ((3.9, 0.0, 4.0, 2.3), (3.9, 3.4, 4.0, 4.0), (0.0, 3.4, 1.2, 4.0), (5.8, 0.0, 6.5, 0.8))
"""A dividing wall with a door, and two cupboards, in a flat of 6.5 x 4 m."""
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
    plain = episode.case == "blobs"
    with TemporaryDirectory() as name:
        folder = Path(name)
        scene = {"map": write_flat(folder), "scatter": OBJECTS, "seed": episode.seed}
        orders = {"grasp": episode.method, "time_limit": _MISSION_SECONDS, "out": folder / "run", "yes": True}
        with virtual_spot(folder, *flags_of(scene), *["--plain"] * plain) as (robot, score):
            result, spent, _ = measured("run", *flags_of(orders | robot), *["--model=blobs"] * plain)
    if "error" in result:
        return Outcome(False, error=result["error"])
    figures = {key: score[key] for key in ("placed", "delivered", "wrong", "collisions", "worst_lag_seconds")}
    figures |= {
        "outcome": result["outcome"],
        "collided": score["collided"],
        "server_cpu": round(score["cpu_seconds"] / score["robot_seconds"], 3),
        "mission_cpu": round(spent / result["mission_seconds"], 3),
    }
    clean = score["delivered"] == score["placed"] and not score["wrong"] and not score["collisions"]
    return Outcome(clean and result["outcome"] == "done", result["mission_seconds"], figures)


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
