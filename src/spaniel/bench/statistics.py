"""Intervals for benchmark figures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spaniel.bench.suite import Outcome, Record
from spaniel.geometry import Array

_Z95 = 1.959964


def wilson(successes: int, trials: int) -> list[float]:
    """The 95% Wilson score interval of a success rate."""
    if trials == 0:
        return [0.0, 1.0]
    square = _Z95**2
    centre = (successes + square / 2) / (trials + square)
    half = _Z95 * math.sqrt(successes * (trials - successes) / trials + square / 4) / (trials + square)
    return [round(max(centre - half, 0.0), 3), round(min(centre + half, 1.0), 3)]


def rate(successes: int, trials: int) -> dict[str, Any]:
    return {"count": successes, "of": trials, "interval": wilson(successes, trials)}


def by_method(records: Sequence[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record[0].method, []).append(record)
    return groups


def time_ratios(records: Sequence[Record]) -> dict[str, Any]:
    """The first method's `time_ratio` to each other one."""
    methods = list(by_method(records))
    return {f"{methods[0]} / {other} time": time_ratio(records, methods[0], other) for other in methods[1:]}


def time_ratio(records: Sequence[Record], method: str, baseline: str) -> dict[str, Any] | None:
    """The ratio of two methods' total times over the episodes that both won."""
    return ratio_of(_seconds(_pairs(records, method, baseline)))


def ratio_of(pairs: Array) -> dict[str, Any] | None:
    """The ratio of the sums of two columns (N, 2), with a 95% bootstrap interval."""
    if not len(pairs):
        return None
    ours, theirs = _resampled_means(pairs).T
    ratio = round(float(pairs[:, 0].sum() / pairs[:, 1].sum()), 3)
    return {"ratio": ratio, "pairs": len(pairs), "interval": _interval(ours / theirs)}


def paired_differences(records: Sequence[Record]) -> list[dict[str, Any]]:
    """The first method less each other one, on the same episodes: in success, and in seconds where both won."""
    methods, rows = list(by_method(records)), []
    for other in methods[1:]:
        pairs = _pairs(records, methods[0], other)
        wins = np.array([(ours.success, theirs.success) for ours, theirs in pairs], float).reshape(-1, 2)
        for name, values in (("success", wins), ("seconds", _seconds(pairs))):
            if len(values):
                differences = values @ (1, -1)
                rows.append(
                    {"methods": f"{methods[0]} - {other}", "figure": name, "pairs": len(values)}
                    | {
                        "mean": round(float(differences.mean()), 3),
                        "interval": _interval(_resampled_means(differences)),
                    }
                )
    return rows


def _pairs(records: Sequence[Record], method: str, other: str) -> list[tuple[Outcome, Outcome]]:
    ours, theirs = (
        {
            (one.case, one.seed, one.options.get("folder")): outcome
            for one, outcome in records
            if one.method == name
        }
        for name in (method, other)
    )
    return [(outcome, theirs[key]) for key, outcome in ours.items() if key in theirs]


def _seconds(pairs: Sequence[tuple[Outcome, Outcome]]) -> Array:
    won = [pair for pair in pairs if all(one.success and one.seconds is not None for one in pair)]
    return np.array([(ours.seconds, theirs.seconds) for ours, theirs in won], float).reshape(-1, 2)


def _resampled_means(values: Array) -> Array:
    means: Array = np.random.default_rng(0).choice(values, (1000, len(values))).mean(axis=1)
    return means


def _interval(samples: Array) -> list[float]:
    return [round(float(bound), 3) for bound in np.percentile(samples, (2.5, 97.5))]
