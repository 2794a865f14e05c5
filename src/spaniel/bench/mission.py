"""The `mission` suite: six objects to fetch. An episode succeeds if all arrive, with no collision or distractor."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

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
from spaniel.navigation.distances import spread
from spaniel.sim.base import SPEEDS
from spaniel.sim.world import Layout

VERSION = 2
_ARM_REACH = 0.85
"""From the body's centre."""


def plan(request: Request) -> list[Episode]:
    cases = request.chosen_cases((GENERATED, *MAPS), (GENERATED, *MAPS[:3]))
    stacks = {method: stack_of(method) for method in request.methods or ("spaniel", "reference")}
    return episodes_of(request, cases, stacks, 3)


def play(episode: Episode) -> Outcome:
    began, settings = time.process_time(), settings_of(episode)
    world = world_for(settings)
    result = Run(settings, methods_for(settings), world).play()
    more = {"cpu_seconds": round(time.process_time() - began, 1), "trip_seconds": trip_seconds(world.layout)}
    return Outcome(result["outcome"] == "done", result["mission_seconds"], figures_of(result) | more)


def trip_seconds(layout: Layout) -> float:
    """The least that a mission can take: to each object and back at full speed, with no search, turn or grasp."""
    grid, floor = layout.site.grid, layout.site.area | (layout.site.roam > 0)
    metres = spread(floor.astype(np.float32), *grid.index(layout.drop_off))[0] * grid.cell
    ways = [metres[grid.window(thing.place, 0.0)].min() for thing in layout.things if thing.wanted]
    return round(
        float(sum(2 * max(way - 2 * _ARM_REACH, 0) for way in ways if way < np.inf)) / SPEEDS.forward, 1
    )


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return {key: total(records, key) for key in ("placed", "delivered", "wrong", "collisions")}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    summary: dict[str, Any] = {
        method: {
            "delivered": share(group, "delivered"),
            **{key: total(group, key) for key in ("wrong", "collisions", "mission_seconds", "trip_seconds")},
            "times_real_time": round(
                total(group, "mission_seconds") / max(total(group, "cpu_seconds"), 0.1), 1
            ),
            "causes": Counter(cause for _, outcome in group for cause in outcome.figures.get("causes", ())),
        }
        for method, group in by_method(records).items()
    }
    return summary | time_ratios(records)
