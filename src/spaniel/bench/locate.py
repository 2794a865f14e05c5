"""Accuracy, speed and memory of `spaniel locate`, with its default settings throughout.

An episode is one real sequence, or one recorded simulated search. It succeeds if nothing is missed and
nothing is invented; the office, which has no other truth, if it holds one teddy bear. Seconds are CPU time.
"""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from spaniel.api.locate import locate
from spaniel.bench.measure import measured
from spaniel.bench.statistics import wilson
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import BadFileError
from spaniel.formats.sequences import CAMERA, FRAMES
from spaniel.localization.object_map import ObjectMap

VERSION = 1
_OURS, _REFERENCE = "consensus", "crossings"
_FOLDERS = {
    "ycbv": "ycbv*",
    "ycbv-one-label": "ycbv*",
    "kitti": "kitti*",
    "aldoma": "aldoma*",
    "office": "tum_fr3_office",
    "office-x10": "tum_fr3_office",
}
_CASES = (*_FOLDERS, "search", "search-plain")
_OURS_ALONE = ("office-x10", "search", "search-plain")
"""Crossings would take hours on the first, and a search keeps too few rays for its clusters."""
_FOUND_WITHIN = 0.3
type Objects = Sequence[dict[str, Any]]


def plan(request: Request) -> list[Episode]:
    for method in request.methods:
        ObjectMap(method)
    episodes = []
    for case in request.chosen_cases(_CASES, _CASES[:-1]):
        runs: list[tuple[int, dict[str, str]]] = [(seed, {}) for seed in request.seeds(3)]
        if case in _FOLDERS:
            if not (folders := sorted((request.data / "sequences").glob(_FOLDERS[case]))):
                raise BadFileError(
                    request.data, f"holds no sequences/{_FOLDERS[case]}. Give --data, or only --cases search"
                )
            runs = [(0, {"folder": str(folder.resolve())}) for folder in folders[: request.episodes]]
        methods = request.methods or ((_OURS,) if case in _OURS_ALONE else (_OURS, _REFERENCE))
        episodes += [Episode(case, method, seed, options) for seed, options in runs for method in methods]
    return episodes


def play(episode: Episode) -> Outcome:
    with TemporaryDirectory(prefix="spaniel-") as name:
        scratch = Path(name)
        if episode.case not in _FOLDERS:
            return _search(episode, scratch)
        folder = Path(episode.options["folder"])
        if episode.case.startswith("office"):
            times = 10 if episode.case == "office-x10" else 1
            return _command(_copy(folder, scratch, times, str), episode.method)
        rename: Callable[[str], str] = (lambda _: "object") if episode.case == "ycbv-one-label" else str
        truth, excused = (
            [each | {"label": rename(each["label"])} for each in json.loads(file.read_bytes())]
            if file.name == "truth.json" or file.exists()
            else []
            for file in (folder / "truth.json", folder / "ignore.json")
        )
        return _scored(_copy(folder, scratch, 1, rename), episode.method, None, truth, excused)


def _copy(folder: Path, scratch: Path, times: int, rename: Callable[[str], str]) -> Path:
    """The sequence with other labels, and played there and back so many times."""
    frames = [json.loads(line) for line in (folder / FRAMES).read_bytes().splitlines()]
    for frame in frames:
        frame["detections"] = [each | {"label": rename(each["label"])} for each in frame["detections"]]
    start, end = frames[0]["t"], frames[-1]["t"]
    lap = (end - start) * (1 + 1 / len(frames))
    (scratch / CAMERA).write_bytes((folder / CAMERA).read_bytes())
    with (scratch / FRAMES).open("w") as file:
        for turn in range(times):
            for frame in frames[:: -1 if turn % 2 else 1]:
                into = end - frame["t"] if turn % 2 else frame["t"] - start
                print(json.dumps(frame | {"t": turn * lap + into}), file=file)
    return scratch


def _command(folder: Path, method: str) -> Outcome:
    """The whole command, from the interpreter's start."""
    result, seconds, megabytes = measured("locate", folder, "--method", method)
    objects = result["objects"]
    teddies = sum(each["label"] == "teddy bear" for each in objects)
    figures = {"objects": len(objects), "teddy_bears": teddies, "peak_mb": megabytes}
    return Outcome(teddies == 1, seconds, figures)


def _search(episode: Episode, scratch: Path) -> Outcome:
    from spaniel.api.mission import Run, methods_for
    from spaniel.api.recorder import recorder
    from spaniel.api.settings import read_settings
    from spaniel.api.simulation import world_for

    model = "blobs" if episode.case == "search-plain" else None
    settings = read_settings(seed=episode.seed, model=model, search_only=True, drift=False)
    run = Run(settings, methods_for(settings), world := world_for(settings))
    with recorder(scratch / "bag", run.T_map_mission) as listener:
        run.listen(listener)
        run.play()
    places = world.layout.site.plan.T_map_plan.apply(world.positions())
    truth = [
        {"label": thing.label, "position": place, "radius": _FOUND_WITHIN}
        for thing, place in zip(world.layout.things, places, strict=True)
        if thing.wanted
    ]
    return _scored(scratch / "bag", episode.method, model, truth, [])


def _scored(recording: Path, method: str, model: str | None, truth: Objects, excused: Objects) -> Outcome:
    began = time.process_time()
    objects = locate(recording, method, model)["objects"]
    seconds, errors = time.process_time() - began, match(objects, truth)
    rest = [each for row, each in enumerate(objects) if row not in errors]
    false, missed = len(rest) - len(match(rest, excused)), len(truth) - len(errors)
    return Outcome(
        false == missed == 0, seconds, {"errors": [*errors.values()], "false": false, "missed": missed}
    )


def match(objects: Objects, truth: Objects) -> dict[int, float]:
    """The error of each object that pairs, one to one, with a true one of its label within its radius."""
    distances = np.full((len(objects), len(truth)), np.inf)
    for row, found in enumerate(objects):
        for column, true in enumerate(truth):
            distance = np.linalg.norm(np.subtract(found["position"], true["position"]))
            if found["label"] == true["label"] and distance <= true["radius"]:
                distances[row, column] = distance
    pairs = zip(*linear_sum_assignment(np.minimum(distances, 1e6)), strict=True)
    return {
        int(row): float(distances[row, column]) for row, column in pairs if distances[row, column] < np.inf
    }


def describe(records: Sequence[Record]) -> dict[str, Any]:
    played = [outcome for _, outcome in records if outcome.figures]
    if not played:
        return {}
    seconds = {"cpu_seconds": round(sum(outcome.seconds or 0.0 for outcome in played), 2)}
    if "errors" not in played[0].figures:
        return {**seconds, **played[0].figures}
    errors = [error for outcome in played for error in outcome.figures["errors"]]
    false, missed = (sum(outcome.figures[key] for outcome in played) for key in ("false", "missed"))
    return seconds | {
        "f1": round(2 * len(errors) / max(2 * len(errors) + false + missed, 1), 3),
        "median_cm": round(100 * median(errors), 2) if errors else None,
        "matched": len(errors),
        "false": false,
        "missed": missed,
        "precision_interval": wilson(len(errors), len(errors) + false),
        "recall_interval": wilson(len(errors), len(errors) + missed),
    }


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    runs = {(episode.case, episode.method): outcome for episode, outcome in records if outcome.seconds}
    summary: dict[str, Any] = {}
    if (short := runs.get(("office", _OURS))) and short.seconds:
        if (reference := runs.get(("office", _REFERENCE))) and reference.seconds:
            summary["times as fast as crossings on the office"] = round(reference.seconds / short.seconds, 1)
        if (long := runs.get(("office-x10", _OURS))) and long.seconds:
            summary["time for ten times the frames"] = round(long.seconds / short.seconds, 1)
            summary["memory for ten times the frames"] = round(
                long.figures["peak_mb"] / short.figures["peak_mb"], 2
            )
    return summary
