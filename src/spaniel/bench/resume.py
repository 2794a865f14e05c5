"""Missions that are killed outright at random moments and resumed, beside the same missions left alone.

An operator discards the first bottle that is found. The missions that are left alone also time the log.
"""

import os
import signal
import struct
import tempfile
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spaniel.api.mission import resume_mission, run_mission
from spaniel.api.run import Run
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.formats.checkpoints import Checkpoints
from spaniel.formats.documents import read_json
from spaniel.formats.ros_map import FloorPlan, write_map
from spaniel.geometry import Pose
from spaniel.mission.events import Event, Ticked

VERSION = 1
KILLS = 20
_CASES = {"room": 4, "building": 6}
"""How many objects are scattered."""
_PROGRESS = struct.Struct("diii")
"""Robot seconds, deliveries, discards, and whether it carries something."""


def plan(request: Request) -> list[Episode]:
    return [
        Episode(case, "kill-9", seed, timeout=1800.0)
        for case in request.chosen_cases(list(_CASES), ["room"])
        for seed in request.seeds(5)
    ]


def play(episode: Episode) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        settings: dict[str, Any] = {"model": "blobs", "seed": episode.seed, "scatter": _CASES[episode.case]}
        if episode.case == "room":
            settings["map"] = scratch / "room.yaml"
            write_map(settings["map"], FloorPlan(np.pad(np.ones((100, 140), bool), 2), 0.05, Pose()))
        run_mission(out=scratch / "warm-up", time_limit=20, **settings)
        began = time.process_time()
        calm = _operate(scratch / "calm", settings, None)
        figures = {
            "log_share": calm["log_seconds"] / (time.process_time() - began),
            "log_mb": (scratch / "calm" / "log.mcap").stat().st_size / 1e6 * 600 / calm["mission_seconds"],
        }
        rng, folder = np.random.default_rng(episode.seed), scratch / "killed"
        moments = np.sort(rng.uniform(0, calm["mission_seconds"], KILLS)).tolist()
        kills = [_until_killed(folder, settings, moment, rng.uniform(0, 0.01)) for moment in moments]
        _until_killed(folder, settings, np.inf, 0.0)
        result, made = read_json(folder / "result.json"), [kill for kill in kills if kill]
    figures |= {
        "kills": len(made),
        "while_carrying": sum(kill["carrying"] for kill in made),
        "most_seconds_lost": max(kill["seconds"] for kill in made),
        "events_lost": sum(kill["events"] for kill in made),
        "delivered": result["delivered"],
        "delivered_unkilled": calm["delivered"],
        "collisions": result["collisions"],
        "collisions_unkilled": calm["collisions"],
    }
    kept = figures["most_seconds_lost"] <= 2 and not figures["events_lost"]
    return Outcome(kept and result["delivered"] >= calm["delivered"], result["mission_seconds"], figures)


def describe(records: Sequence[Record]) -> dict[str, Any]:
    rows = [outcome.figures for _, outcome in records if outcome.figures]
    summed = (
        "kills",
        "while_carrying",
        "events_lost",
        "delivered",
        "delivered_unkilled",
        "collisions",
        "collisions_unkilled",
    )
    worst = "most_seconds_lost", "log_share", "log_mb"
    return {key: sum(row[key] for row in rows) for key in summed} | {
        key: round(max((row[key] for row in rows), default=0.0), 3) for key in worst
    }


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    return {}


def _operate(folder: Path, settings: dict[str, Any], pipe: int | None) -> dict[str, Any]:
    """Start the mission or go on with it, and report each event down the pipe."""

    def operator(run: Run) -> None:
        mission, state = run.mission, run.mission.state

        def listen(event: Event) -> None:
            bottles = (
                [one for one in mission.agenda.to_fetch() if one.label == "bottle"]
                if isinstance(event, Ticked)
                else []
            )
            if bottles and not state.discards:
                run.steering.discard(bottles[0].id)
            if pipe is not None:
                counts = len(state.deliveries), len(state.discards), state.load is not None
                os.write(pipe, _PROGRESS.pack(mission.elapsed, *counts))

        run.listen(listen)

    if folder.exists():
        return resume_mission(folder, on_start=operator)
    return run_mission(out=folder, on_start=operator, **settings)


def _until_killed(
    folder: Path, settings: dict[str, Any], moment: float, delay: float
) -> dict[str, Any] | None:
    """What a kill lost, `delay` wall seconds after the robot's `moment`; None if the mission ended first."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            _operate(folder, settings, writing)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writing)
    last, due = (0.0, 0, 0, 0), True
    with os.fdopen(reading, "rb") as pipe:
        while progress := pipe.read(_PROGRESS.size):
            if (last := _PROGRESS.unpack(progress))[0] >= moment and due:
                time.sleep(delay)
                os.kill(child, signal.SIGKILL)
                due = False
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == 0:
        return None
    if status != -signal.SIGKILL or (saved := Checkpoints(folder).read()) is None:
        raise RuntimeError(f"the mission did not resume (exit status {status})")
    seconds, deliveries, discards, carrying = last
    lost = max(deliveries - len(saved["state"]["deliveries"]), 0) + max(
        discards - len(saved["state"]["discards"]), 0
    )
    return {"seconds": round(seconds - saved["seconds"], 2), "events": lost, "carrying": carrying}
