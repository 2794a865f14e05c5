"""The `scale` suite: the processor time of each command and its Python function, on inputs ten times apart.

An episode runs them all in turn, each on what an earlier one made. A function is timed once it is imported.
"""

import json
import shutil
import signal
import time
from _thread import interrupt_main
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

import spaniel
from spaniel.bench.measure import flags_of, measured, virtual_spot
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import SpanielError, UnknownNameError

VERSION = 2
_SIZES = {"small": 1, "large": 10}
_WAYS = ("command", "python")
_FUNCTIONS = {"run": "run_mission", "view": "replay"}
type Job = tuple[str, Sequence[object], dict[str, Any]]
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
    if find_spec("transformers"):
        (photos := folder / "photos").mkdir()
        for image in sorted((images / "images" / "train").iterdir())[: 2 * size]:
            shutil.copy(image, photos)
        yield "label", (photos,), {"classes": "x"}
    if find_spec("bosdyn"):
        with virtual_spot(folder, f"--seed={seed}") as (robot, _):
            yield "check", (), robot
            yield "capture", (folder / "captured",), robot | {"rounds": size}


def _click_through(url: str) -> None:
    """Do what the labelling page does for one click on each photograph."""

    def ask(route: str, body: object = None) -> Any:
        with urlopen(url + route, json.dumps(body).encode()) as reply:
            return reply.read()

    for number in range(len(json.loads(ask("photos"))["photos"])):
        ask(f"image/{number}")
        outlines = json.loads(ask(f"outlines/{number}", {"at": (0.5, 0.5)}))
        ask(f"objects/{number}", {"objects": [{"label": "x", "outline": each} for each in outlines[:1]]})


def _label_meanwhile(url: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pool = ThreadPoolExecutor(1)
    pool.submit(_click_through, url).add_done_callback(lambda _: interrupt_main())
    pool.shutdown(wait=False)


def play(episode: Episode) -> Outcome:
    figures = {}
    with TemporaryDirectory(prefix="spaniel-") as scratch:
        for name, arguments, options in _jobs(_SIZES[episode.case], episode.seed, Path(scratch)):
            command = name.split()[0]
            if episode.method == "command":
                flags = flags_of(options | ({"yes": True} if command == "capture" else {}))
                visit = _click_through if command == "label" else None
                result, seconds, figures[f"{name}, MB"] = measured(command, *arguments, *flags, visit=visit)
                if "error" in result:
                    raise SpanielError(result["error"])
            else:
                function, began = getattr(spaniel, _FUNCTIONS.get(command, command)), time.process_time()
                function(*arguments, **options, **({"ready": _label_meanwhile} if command == "label" else {}))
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
