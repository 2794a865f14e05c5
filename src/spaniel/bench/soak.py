"""The `soak` suite: random settings in small buildings and at shelves, in search of faults in the software.

An episode succeeds if it ends with no exception, hung step or blown-up physics, whatever the robot achieved.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from spaniel.api import shelf_episode
from spaniel.api.run import Run, methods_for
from spaniel.api.settings import read_settings
from spaniel.api.shelf_methods import STRATEGIES, load_segmenter, load_strategy
from spaniel.api.simulation import world_for
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import SpanielError
from spaniel.manipulation.shelf.naming import ByColour, ByPlace
from spaniel.mission.events import Event, Setback
from spaniel.perception.colours import COLOURS
from spaniel.sim.bookcase import ARRANGEMENTS, LAYOUTS, LOOKS, MAX_BOOKS
from spaniel.sim.buildings import generate_building
from spaniel.sim.physics import Physics
from spaniel.sim.shelf_world import ShelfScene, ShelfWorld
from spaniel.sim.things import TARGETS

VERSION = 2
_EPISODES = {"missions": 20, "shelves": 80}
_TIME_LIMIT = 400.0
_FASTEST = 10.0
"""Nothing here moves at so many metres a second, unless the solver has thrown it."""


def plan(request: Request) -> list[Episode]:
    return [
        Episode(case, "random", seed)
        for case in request.chosen_cases(list(_EPISODES))
        for seed in request.seeds(_EPISODES[case])
    ]


def play(episode: Episode) -> Outcome:
    rng, faults = np.random.default_rng([episode.seed, 0x50AC]), list[str]()
    figures = (_mission if episode.case == "missions" else _shelf)(episode.seed, rng, faults)
    return Outcome(not faults, None, figures | {"causes": sorted(set(faults))})


def _watch(physics: Physics, faults: list[str]) -> None:
    linear = physics.model.jnt_dofadr[physics.model.jnt_type == 0, None] + np.arange(3)

    def watch() -> None:
        if (
            not np.abs(physics.data.qvel[linear]).max(initial=0) < _FASTEST
            or physics.data.warning.number.any()
        ):
            faults.append("the physics blew up")

    physics.watchers.append(watch)


def _mission(seed: int, rng: np.random.Generator, faults: list[str]) -> dict[str, Any]:
    def one_of(usual: Any, *others: Any) -> Any:
        return usual if rng.random() < 0.7 else others[rng.integers(len(others))]

    find = {str(label): one_of(None, 1, 2) for label in rng.permutation(TARGETS)[: rng.integers(1, 4)]}
    choices = {
        "find": find | ({f"book:{rng.choice(list(COLOURS))}": 1} if rng.random() < 0.12 else {}),
        "scatter": int(rng.integers(4)),
        "strategy": one_of("tour", "frontier"),
        "grasp": one_of("servo", "steps", "steps-early"),
        "localizer": one_of("consensus", "rays", "raycast", "crossings"),
        "model": "blobs" if rng.random() < 0.5 else None,
        "search_only": rng.random() < 0.15,
        "time_limit": one_of(_TIME_LIMIT, 15.0, 40.0),
    }
    settings = read_settings(seed=seed, **choices)
    try:
        world = world_for(settings, generate_building(rng, *one_of((1, 1), (2, 1), (1, 2))))
    except SpanielError as refusal:
        return {"settings": choices, "outcome": "refused", "reason": str(refusal)}
    _watch(world.physics, faults)

    def listen(event: Event) -> None:
        if isinstance(event, Setback) and event.unexpected:
            faults.append(event.message)

    result = Run(settings, methods_for(settings), world, [listen]).play()
    if result["mission_seconds"] >= _TIME_LIMIT:
        faults.append("the mission did not end")
    return {"settings": choices} | {
        key: value for key, value in result.items() if not isinstance(value, list)
    }


def _shelf(seed: int, rng: np.random.Generator, faults: list[str]) -> dict[str, Any]:
    books = int(rng.integers(1, MAX_BOOKS + 1) if rng.random() < 0.2 else rng.integers(4, 19))
    look, layout, arrangement = (
        str(rng.choice(each)) for each in (list(LOOKS), LAYOUTS[:1] * 3 + LAYOUTS, ARRANGEMENTS)
    )
    scene = ShelfScene(
        books, look, layout, arrangement, seed, int(rng.integers(min(books, 3))) * (rng.random() < 0.2)
    )
    place = int(rng.integers(1, books + 1) * rng.choice([-1, 1]))
    wanted = ByColour(str(rng.choice(list(COLOURS)))) if rng.random() < 0.6 else ByPlace(place)
    strategy = "clearance" if rng.random() < 0.75 else str(rng.choice(list(STRATEGIES)))
    segmenter = "network" if rng.random() < 0.8 else "blobs"
    world = ShelfWorld(scene, wanted)
    _watch(world.physics, faults)
    task = shelf_episode.new_task(world, wanted, load_segmenter(segmenter))
    result = shelf_episode.play(world, task, load_strategy(strategy))
    if result["outcome"] == "timeout":
        faults.append("the strategy did not end")
    return {
        "settings": vars(scene) | {"target": repr(wanted), "strategy": strategy, "segmenter": segmenter}
    } | result


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return {"errors": sum(outcome.error is not None for _, outcome in records)}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    return {
        case: Counter(
            outcome.figures.get("outcome", "error") for episode, outcome in records if episode.case == case
        )
        for case in _EPISODES
    }
