"""Runs a suite's episodes over a process pool, and goes on where an interrupted run stopped."""

import hashlib
import json
import multiprocessing
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from pebble import ProcessPool

from spaniel.bench.statistics import wilson
from spaniel.bench.suite import Episode, Outcome, Record, Request, Suite
from spaniel.errors import BadFileError, SpanielError, UnknownNameError
from spaniel.formats.documents import write_json
from spaniel.formats.run_folder import new_run_folder

SUITES = {
    name: f"spaniel.bench.{name}"
    for name in (
        "mission",
        "search",
        "grasp",
        "faults",
        "detect",
        "locate",
        "shelf",
        "spines",
        "resume",
        "spot",
    )
}


def bench(
    suite: str,
    request: Request | None = None,
    out: Path | None = None,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Run a suite and return its report, which is also written to `out`.

    Each finished episode is stored at once, and is not run again when the same `out` is given. Without `out`,
    the same request goes on in the folder of an unfinished run. Ctrl-C gives the report so far.
    """
    request = request or Request()
    if suite not in SUITES:
        raise UnknownNameError("suite", suite, SUITES)
    for name, value, least in (
        ("episodes", request.episodes, 1),
        ("workers", workers, 1),
        ("seed", request.seed, 0),
    ):
        if value is not None and value < least:
            raise SpanielError(f"--{name} is {value}, but must be at least {least}.")
    module = cast(Suite, import_module(SUITES[suite]))
    episodes = {
        _digest([suite, module.VERSION, asdict(episode)]): episode for episode in module.plan(request)
    }
    folder = _folder(out, f"bench-{suite}-{_digest(list(episodes))[:6]}")
    files = {key: folder / "episodes" / f"{key}.json" for key in episodes}
    outcomes = {
        key: Outcome(**json.loads(file.read_bytes())["outcome"])
        for key, file in files.items()
        if file.exists()
    }
    waiting = {key: episode for key, episode in episodes.items() if key not in outcomes}
    try:
        progress(len(outcomes), len(episodes))
        for key, outcome in _play_all(SUITES[suite], waiting, workers or os.cpu_count() or 1):
            write_json(files[key], {"episode": asdict(episodes[key]), "outcome": asdict(outcome)})
            outcomes[key] = outcome
            progress(len(outcomes), len(episodes))
    except KeyboardInterrupt:
        pass
    records = [(episode, outcomes[key]) for key, episode in episodes.items() if key in outcomes]
    report = {
        "suite": suite,
        "version": module.VERSION,
        "complete": len(records) == len(episodes),
        "folder": str(folder),
        "rows": _rows(module, records),
        "summary": module.conclude(records) if records else {},
        "errors": [
            {"case": episode.case, "method": episode.method, "seed": episode.seed, "error": outcome.error}
            for episode, outcome in records
            if outcome.error
        ],
    }
    write_json(folder / ("report.json" if report["complete"] else "report-so-far.json"), report)
    if report["complete"]:
        (folder / "report-so-far.json").unlink(missing_ok=True)
    return report


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _folder(out: Path | None, kind: str) -> Path:
    if out is None:
        unfinished = [
            old for old in sorted(Path("runs").glob(f"{kind}-*")) if not (old / "report.json").exists()
        ]
        out = unfinished[-1] if unfinished else new_run_folder(None, kind)
    elif out.exists() and not (out / "episodes").is_dir() and any(out.iterdir()):
        raise BadFileError(out, "holds something other than a benchmark; choose a new folder")
    (out / "episodes").mkdir(parents=True, exist_ok=True)
    return out


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), 1)  # Standard output belongs to the report.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[name] = "1"


def _play(module: str, episode: Episode) -> Outcome:
    try:
        outcome = cast(Suite, import_module(module)).play(episode)
        json.dumps(asdict(outcome), allow_nan=False)
    except Exception as error:  # Described here, since not every exception survives pickling.
        return Outcome(False, error=f"{type(error).__name__}: {error}")
    return outcome


def _play_all(module: str, episodes: dict[str, Episode], workers: int) -> Iterator[tuple[str, Outcome]]:
    if not episodes:
        return
    context: Any = multiprocessing.get_context("spawn")
    pool = ProcessPool(min(workers, len(episodes)), initializer=_prepare_worker, context=context)
    try:
        keys = {
            pool.schedule(_play, [module, episode], timeout=episode.timeout): key
            for key, episode in episodes.items()
        }
        for future in as_completed(keys):
            key = keys[cast(Any, future)]
            if (error := future.exception()) is None:
                yield key, future.result()
            elif isinstance(error, TimeoutError):
                yield key, Outcome(False, error=f"hung: no result after {episodes[key].timeout:g} s")
            else:
                yield key, Outcome(False, error=f"crashed: {error}")
    finally:
        pool.stop()
        pool.join()


def _rows(suite: Suite, records: Sequence[Record]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for episode, outcome in records:
        groups[episode.case, episode.method].append((episode, outcome))
    rows = []
    for (case, method), group in groups.items():
        wins = [outcome for _, outcome in group if outcome.success]
        seconds = [outcome.seconds for outcome in wins if outcome.seconds is not None]
        rows.append(
            {
                "case": case,
                "method": method,
                "episodes": len(group),
                "successes": len(wins),
                "interval": wilson(len(wins), len(group)),
                "mean_seconds": round(fmean(seconds), 3) if seconds else None,
                **suite.describe(group),
            }
        )
    return rows
