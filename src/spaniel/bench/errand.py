"""The `errand` suite: find a bookcase, free the book of a colour that the seed chooses, and bring it.

An episode succeeds if that book arrives, with no other book taken or disturbed and no collision.
"""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from spaniel.api.run import Run, methods_for
from spaniel.api.settings import BOOK
from spaniel.api.simulation import world_for
from spaniel.bench.missions import GENERATED, MAPS, episodes_of, figures_of, settings_of, stack_of, total
from spaniel.bench.statistics import by_method, rate
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.perception.colours import COLOURS

VERSION = 2
_COUNTS = ("delivered", "wrong", "disturbed", "collisions")
_DEFAULT_CASES = (GENERATED, "aws_house", "levine_lobby", "home_downstairs", "tb3_rooms")


def plan(request: Request) -> list[Episode]:
    stacks = {method: stack_of(method) for method in request.methods or ("spaniel",)}
    return episodes_of(request, request.chosen_cases((GENERATED, *MAPS), _DEFAULT_CASES), stacks, 10)


def play(episode: Episode) -> Outcome:
    colour = list(COLOURS)[(episode.seed + len(episode.case)) % len(COLOURS)]
    began, settings = time.process_time(), settings_of(episode, find=BOOK + colour)
    result = Run(settings, methods_for(settings), world_for(settings)).play()
    more = {
        "colour": colour,
        "bookcases": len(result["bookcases"]),
        "cpu_seconds": round(time.process_time() - began, 1),
    }
    return Outcome(result["outcome"] == "done", result["mission_seconds"], figures_of(result) | more)


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return {key: total(records, key) for key in _COUNTS}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    return {
        method: {
            "clean": rate(sum(outcome.success for _, outcome in group), len(group)),
            **describe(group),
            "times_real_time": round(
                total(group, "mission_seconds") / max(total(group, "cpu_seconds"), 0.1), 1
            ),
            "causes": Counter(cause for _, outcome in group for cause in outcome.figures.get("causes", ())),
        }
        for method, group in by_method(records).items()
    }
