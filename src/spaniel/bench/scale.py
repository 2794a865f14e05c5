"""The `scale` suite: the processor time of each command and its Python function, on inputs ten times apart.

An episode runs them all in turn, each on what an earlier one made. A function is timed once it is imported.
"""

import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import spaniel
from spaniel.bench.measure import measured
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import SpanielError, UnknownNameError

VERSION = 1
_SIZES = {"small": 1, "large": 10}
_WAYS = ("command", "python")
_FUNCTIONS = {"run": "run_mission", "view": "replay"}
Job = tuple[str, Sequence[object], dict[str, Any]]
"""A name that starts with the command's, the arguments and the options."""


def plan(request: Request) -> list[Episode]:
    for way in set(request.methods) - set(_WAYS):
        raise UnknownNameError("method", way, _WAYS)
    cases = request.chosen_cases(list(_SIZES))
    return [
        Episode(case, way, request.seed, timeout=1800.0) for case in cases for way in request.methods or _WAYS
    ]


def _jobs(size: int, seed: int, folder: Path) -> Iterator[Job]:
    run, shelf, images = folder / "run", folder / "shelf", folder / "images"
    mission = {"seed": seed, "scatter": 2 * size, "time_limit": 15 * size + 5, "record": True}
    yield "run", (), mission | {"out": run}
    yield "view --html", (run,), {"html": folder / "run.html"}
    yield "view --video", (run,), {"video": folder / "run.mp4", "speed": 10}
    yield "locate", (run / "bag",), {"out": folder / "located"}
    yield "shelf", (), {"books": 4 * size, "seed": seed, "out": shelf}
    yield (
        "advise",
        (shelf / "eye.png", shelf / "depth.png"),
        {"camera": shelf / "camera.json", "out": folder / "advice"},
    )
    yield "dataset", (images,), {"images": 20 * size, "seed": seed}
    yield "detect", (images / "images" / "train",), {}
    yield "evaluate", (images,), {"split": "all", "out": folder / "scores"}
    if find_spec("torch") and find_spec("onnx"):
        yield "train", (images,), {"steps": 4 * size, "out": folder / "model.onnx"}


def play(episode: Episode) -> Outcome:
    figures = {}
    with TemporaryDirectory(prefix="spaniel-") as scratch:
        for name, arguments, options in _jobs(_SIZES[episode.case], episode.seed, Path(scratch)):
            command = name.split()[0]
            if episode.method == "command":
                flags = (
                    "--" + key.replace("_", "-") + f"={value}" * (value is not True)
                    for key, value in options.items()
                )
                result, seconds, figures[f"{name}, MB"] = measured(command, *arguments, *flags)
                if "error" in result:
                    raise SpanielError(result["error"])
            else:
                function, began = getattr(spaniel, _FUNCTIONS.get(command, command)), time.process_time()
                function(*arguments, **options)
                seconds = time.process_time() - began
            figures[f"{name}, s"] = round(seconds, 2)
    return Outcome(True, sum(value for key, value in figures.items() if key.endswith(", s")), figures)


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return {}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    table: dict[str, dict[str, float]] = {}
    for episode, outcome in records:
        for key, value in outcome.figures.items():
            table.setdefault(key, {})[f"{episode.method}, {episode.case}"] = value
    return table
