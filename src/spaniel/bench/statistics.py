"""Intervals for benchmark figures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spaniel.bench.suite import Record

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


def time_ratio(records: Sequence[Record], method: str, baseline: str) -> dict[str, Any] | None:
    """The ratio of two methods' total times over the episodes that both won, with a 95% bootstrap interval."""
    times = {(e.method, e.case, e.seed): o.seconds for e, o in records if o.success and o.seconds is not None}
    pairs = np.array(
        [
            (seconds, times[baseline, case, seed])
            for (name, case, seed), seconds in times.items()
            if name == method and (baseline, case, seed) in times
        ]
    )
    if not len(pairs):
        return None
    ours, theirs = np.random.default_rng(0).choice(pairs, (1000, len(pairs))).sum(axis=1).T
    return {
        "ratio": round(float(pairs[:, 0].sum() / pairs[:, 1].sum()), 3),
        "pairs": len(pairs),
        "interval": np.percentile(ours / theirs, (2.5, 97.5)).round(3).tolist(),
    }
