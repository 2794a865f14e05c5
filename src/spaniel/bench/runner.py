"""Runs a suite's episodes, goes on where an interrupted run stopped, and writes the report."""

import hashlib
import json
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from spaniel.bench.films import film
from spaniel.bench.report import write_csv, write_page
from spaniel.bench.statistics import paired_differences, wilson
from spaniel.bench.suite import Episode, Outcome, Record, Request, Suite
from spaniel.bench.workers import play_here, play_on_cluster
from spaniel.errors import BadFileError, MissingExtraError, SpanielError, UnknownNameError
from spaniel.formats.documents import write_json
from spaniel.formats.run_folder import new_run_folder

_NAMES = (
    "mission",
    "search",
    "grasp",
    "faults",
    "errand",
    "detect",
    "photos",
    "locate",
    "shelf",
    "spines",
    "resume",
    "spot",
    "soak",
    "scale",
)
SUITES = {name: f"spaniel.bench.{name}" for name in _NAMES}
type Progress = Callable[[int, int], None]


def bench(
    suite: str,
    request: Request | None = None,
    out: Path | None = None,
    workers: int | None = None,
    progress: Progress = lambda done, total: None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Run a suite, or "all", and return the report. `out` gets it as JSON and as a page, and the episodes as CSV.

    Each finished episode is stored at once, and is not run again when the same `out` is given. Without `out`,
    the same request goes on in the folder of an unfinished run. Ctrl-C gives the report so far.
    """
    request = request or Request()
    if suite not in (*SUITES, "all"):
        raise UnknownNameError("suite", suite, [*SUITES, "all"])
    for name, value, least in (
        ("episodes", request.episodes, 1),
        ("workers", workers, 1),
        ("seed", request.seed, 0),
    ):
        if value is not None and value < least:
            raise SpanielError(f"--{name} is {value}, but must be at least {least}.")
    plans, skipped = _plan_all(request) if suite == "all" else ({suite: _plan(suite, request)}, {})
    keys = [key for plan in plans.values() for key in plan]
    folder = _folder(out, f"bench-{suite}-{_digest(keys)[:6]}")
    outcomes = {
        key: Outcome(**json.loads(file.read_bytes())["outcome"])
        for key in keys
        if (file := folder / "episodes" / f"{key}.json").exists()
    }
    try:
        progress(len(outcomes), len(keys))
        for name, plan in plans.items():
            waiting = {key: episode for key, episode in plan.items() if key not in outcomes}
            with closing(
                play_on_cluster(SUITES[name], waiting, scheduler)
                if scheduler
                else play_here(SUITES[name], waiting, workers or os.process_cpu_count() or 1)
            ) as played:
                for key, outcome in played:
                    stored = {"episode": asdict(plan[key]), "outcome": asdict(outcome)}
                    write_json(folder / "episodes" / f"{key}.json", stored)
                    outcomes[key] = outcome
                    progress(len(outcomes), len(keys))
    except KeyboardInterrupt:
        pass
    parts = []
    for name, plan in plans.items():
        records = [(episode, outcomes[key]) for key, episode in plan.items() if key in outcomes]
        parts.append((_report(name, records, request) | {"complete": len(records) == len(plan)}, records))
        write_csv(folder / f"{name}.csv", records)
    report = (_joined([part for part, _ in parts], skipped) if suite == "all" else parts[0][0]) | {
        "folder": str(folder)
    }
    if suite == "all" and report["complete"]:
        film(folder, request.seed)
    write_page(folder / "report.html", parts)
    write_json(folder / ("report.json" if report["complete"] else "report-so-far.json"), report)
    if report["complete"]:
        (folder / "report-so-far.json").unlink(missing_ok=True)
    return report


def _module(suite: str) -> Suite:
    return cast(Suite, import_module(SUITES[suite]))


def _plan(suite: str, request: Request) -> dict[str, Episode]:
    module = _module(suite)
    return {_digest([suite, module.VERSION, asdict(episode)]): episode for episode in module.plan(request)}


def _plan_all(request: Request) -> tuple[dict[str, dict[str, Episode]], dict[str, str]]:
    """The plans, and why any suite cannot run here."""
    if request.cases or request.methods:
        raise SpanielError("--cases and --methods belong to one suite; name it in place of all.")
    plans, skipped = {}, {}
    for suite in SUITES:
        try:
            plans[suite] = _plan(suite, request)
        except (MissingExtraError, BadFileError) as error:
            skipped[suite] = str(error)
    return plans, skipped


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


def _report(suite: str, records: Sequence[Record], request: Request) -> dict[str, Any]:
    module = _module(suite)
    return {
        "suite": suite,
        "version": module.VERSION,
        "rows": _rows(module, records),
        "summary": module.conclude(records) if records else {},
        "paired": paired_differences(records),
        "failures": [_failure(suite, *record, request) for record in records if not record[1].success],
        "errors": [
            _named(episode) | {"error": outcome.error} for episode, outcome in records if outcome.error
        ],
    }


def _joined(reports: Sequence[dict[str, Any]], skipped: dict[str, str]) -> dict[str, Any]:
    lists = {
        key: [{"suite": report["suite"], **row} for report in reports for row in report[key]]
        for key in ("rows", "paired", "failures", "errors")
    }
    return lists | {
        "suite": "all",
        "version": {report["suite"]: report["version"] for report in reports},
        "summary": {report["suite"]: report["summary"] for report in reports} | {"skipped": skipped},
        "complete": all(report["complete"] for report in reports),
    }


def _named(episode: Episode) -> dict[str, Any]:
    return {"case": episode.case, "method": episode.method, "seed": episode.seed}


def _failure(suite: str, episode: Episode, outcome: Outcome, request: Request) -> dict[str, Any]:
    figures = outcome.figures
    causes = [
        *figures.get("causes", ()),
        *(key for key in ("collisions", "wrong", "disturbed") if figures.get(key)),
    ]
    cause = (
        outcome.error
        or ", ".join(sorted(set(causes)))
        or figures.get("ending", figures.get("outcome", "fell short"))
    )
    words = ["spaniel", "bench", suite, "--cases", episode.case, "--methods", episode.method]
    if "folder" not in episode.options:
        words += ["--seed", str(episode.seed), "--episodes", "1"]
    if request.data != Request().data:
        words += ["--data", str(request.data)]
    return _named(episode) | {"cause": cause, "replay": shlex.join(words)}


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
