"""A benchmark's episodes as a CSV table, and its reports as one self-contained page."""

import base64
import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from statistics import fmean
from typing import Any

from spaniel.bench.suite import Record
from spaniel.view.plots import Series, line_plot

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 70rem; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; margin: 1rem 0; display: block; overflow-x: auto }
th, td { border-bottom: 1px solid #ddd; padding: .25rem .7rem; text-align: left; vertical-align: top }
th { background: #f3f4f6 } code { background: #f3f4f6; padding: 0 .2rem } video { max-width: 100% }
"""


def write_csv(path: Path, records: Sequence[Record]) -> None:
    """A row for each episode, with those of its figures that are single values."""
    rows = [
        {"case": episode.case, "method": episode.method, "seed": episode.seed}
        | {"success": outcome.success, "seconds": outcome.seconds, "error": outcome.error}
        | {key: value for key, value in outcome.figures.items() if isinstance(value, int | float | str)}
        for episode, outcome in records
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _columns(rows))
        writer.writeheader()
        # A spreadsheet would run text that starts like a formula.
        writer.writerows(
            {
                k: f"'{v}" if isinstance(v, str) and v.startswith(tuple("=+-@\t\r")) else v
                for k, v in row.items()
            }
            for row in rows
        )


def write_page(path: Path, suites: Sequence[tuple[Mapping[str, Any], Sequence[Record]]]) -> None:
    """Each suite's report and records, and any MP4 files that lie beside the page."""
    parts = [f"<!doctype html><meta charset=utf-8><title>Spaniel benchmarks</title><style>{_STYLE}</style>"]
    parts.append("<h1>Spaniel benchmarks</h1><p>Intervals are 95%. Every robot here is simulated.")
    for video in sorted(path.parent.glob("*.mp4")):
        source = base64.b64encode(video.read_bytes()).decode()
        parts.append(
            f"<h3>{escape(video.stem)}</h3><video controls src='data:video/mp4;base64,{source}'></video>"
        )
    for report, records in suites:
        unfinished = "" if report["complete"] else ", unfinished"
        parts.append(
            f"<h2>{escape(report['suite'])} <small>(version {report['version']}{unfinished})</small></h2>"
        )
        parts += [
            _table(report["rows"]),
            _table({"figure": k, "value": v} for k, v in report["summary"].items()),
        ]
        parts += _plots(records)
        if report["paired"]:
            parts += ["<h3>Paired differences</h3>", _table(report["paired"])]
        if failures := report["failures"]:
            causes: dict[str, int] = defaultdict(int)
            for failure in failures:
                causes[f"{failure['method']}: {failure['cause']}"] += 1
            parts += [
                "<h3>Failures by cause</h3>",
                _table({"cause": k, "episodes": v} for k, v in sorted(causes.items())),
            ]
            parts.append(f"<details><summary>Replay a failed episode</summary>{_table(failures)}</details>")
    path.write_text("\n".join(parts), encoding="utf-8")


def _plots(records: Sequence[Record]) -> list[str]:
    """Floor seen against time, for each case's first seed; and success against the books in a row."""
    seen: dict[str, dict[str, Series]] = defaultdict(dict)
    wins: dict[str, dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for episode, outcome in records:
        if curve := outcome.figures.get("seen_by"):
            seen[episode.case].setdefault(episode.method, curve)
        if episode.case.startswith(("density", "books")) and (scene := outcome.figures.get("scene")):
            wins[episode.method][scene["books"]].append(outcome.success)
    plots = [line_plot(case, "robot seconds", "floor seen", curves) for case, curves in seen.items()]
    if wins:
        rates = {method: [(books, fmean(by[books])) for books in sorted(by)] for method, by in wins.items()}
        plots.append(line_plot("row density", "books", "clean retrievals", rates))
    return plots


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _table(rows: Iterable[Mapping[str, Any]]) -> str:
    rows = list(rows)
    columns = _columns(rows)
    head = "".join(f"<th>{escape(column.replace('_', ' '))}" for column in columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(as_text(row.get(key)))}" for key in columns) for row in rows
    )
    return f"<table><tr>{head}{body}</table>"


def as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{key} ({as_text(part)})" if isinstance(part, Mapping) else f"{key} {as_text(part)}"
            for key, part in value.items()
        )
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
