"""The `search` suite: six objects to find. An episode's time is that at which 95% of the floor was seen."""

from collections.abc import Sequence
from typing import Any

from spaniel.api.run import Run, methods_for
from spaniel.api.simulation import world_for
from spaniel.bench.missions import (
    GENERATED,
    MAPS,
    episodes_of,
    figures_of,
    settings_of,
    share,
    stack_of,
    total,
)
from spaniel.bench.statistics import by_method, time_ratios
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.sim.referee import Referee

VERSION = 2


def plan(request: Request) -> list[Episode]:
    stacks = {method: stack_of(method, "strategy") for method in request.methods or ("tour", "frontier")}
    return episodes_of(request, request.chosen_cases((GENERATED, *MAPS)), stacks, 1)


def play(episode: Episode) -> Outcome:
    settings = settings_of(episode, search_only=True)
    run = Run(settings, methods_for(settings), world_for(settings))
    result = run.play()
    assert isinstance(run.referee, Referee)
    seen_by = [(round(time, 1), round(seen, 3)) for time, seen in run.referee.seen_by[::10]]
    success = result["search_seconds"] is not None and not result["collisions"]
    return Outcome(success, result["search_seconds"], figures_of(result) | {"seen_by": seen_by})


def describe(records: Sequence[Record]) -> dict[str, Any]:
    slowest = max(outcome.figures.get("tick_p99_ms", 0.0) for _, outcome in records)
    return {key: total(records, key) for key in ("placed", "found", "phantoms", "collisions")} | {
        "tick_p99_ms": slowest
    }


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    summary: dict[str, Any] = {
        method: {
            "found": share(group, "found"),
            **{key: total(group, key) for key in ("phantoms", "collisions")},
        }
        for method, group in by_method(records).items()
    }
    return summary | time_ratios(records)
