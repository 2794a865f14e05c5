"""Shelf retrieval: every method on the same rows, at the same speed and force limits.

An episode succeeds if the retrieval is clean. Its seconds are the robot's, from the first image to the hold.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean
from typing import Any

import cv2
import numpy as np

from spaniel.api import shelf_episode
from spaniel.api.shelf_methods import load_segmenter, load_strategy
from spaniel.bench.statistics import ratio_of, wilson
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import SpanielError, UnknownNameError
from spaniel.geometry import Array
from spaniel.manipulation.shelf.naming import ByColour, ByPhoto, ByPixel, ByPlace, Wanted
from spaniel.perception.segmenters import Segmenter
from spaniel.plugins import resolve
from spaniel.sim.bookcase import LOOKS
from spaniel.sim.shelf_world import EYE, ShelfScene, ShelfWorld
from spaniel.sim.toy_shelf import ToyShelf

VERSION = 1
_BOTH = ("clearance", "adapter")
_ABLATIONS = ("adapter", "adapter-no-push", "adapter-no-t-match", "adapter-no-row-filter")
_PARTS = ("strategy", "planner", "agent", "segmenter", "model")


@dataclass(frozen=True)
class _Case:
    scene: dict[str, Any] = field(default_factory=dict)
    """Where it is silent, the seed chooses the look and from 6 to 18 books."""
    episodes: int = 6
    methods: tuple[str, ...] = _BOTH
    segmenter: str = "network"
    named_by: str = "colour"


_SUITES = {
    "rows": {"rows": _Case(episodes=20)},
    "looks": {look: _Case({"look": look, "books": 12}) for look in LOOKS},
    "density": {f"books-{count}": _Case({"look": "library", "books": count}) for count in range(6, 19, 2)},
    "ablation": {
        f"ablation-{segmenter}": _Case({"look": "library", "books": 12}, 6, _ABLATIONS, segmenter)
        for segmenter in ("blobs", "network")
    },
    "toy": {"toy": _Case(episodes=20, segmenter="blobs")},
    "hard": {
        **{name: _Case({"arrangement": name}) for name in ("squeezed", "open", "leaning")},
        "back-wall": _Case({"layout": "back"}),
    },
    "naming": {
        f"by-{way}": _Case({"twins": 2}, methods=(*_BOTH, "adapter-no-t-match"), named_by=way)
        for way in ("place", "pixel", "photo")
    },
}
_CASES = {name: case for suite in _SUITES.values() for name, case in suite.items()}


def _parts(method: str) -> dict[str, str]:
    """A method is a strategy, or parts joined by +, as in adapter+planner=module:callable+segmenter=blobs."""
    parts = {}
    for part in method.split("+"):
        key, value = part.split("=", 1) if "=" in part else ("strategy", part)
        if key not in _PARTS:
            raise UnknownNameError("part of a method", key, _PARTS)
        parts[key] = value
    if "agent" in parts and len(parts) > 1:
        raise SpanielError(f'"{method}": an agent does its own seeing and planning, and takes no other part.')
    return parts


@cache
def _segmenter(name: str, model: str | None) -> Segmenter:
    return load_segmenter(name, model)


def _player(case: str, method: str) -> Callable[[ShelfScene], dict[str, Any]]:
    parts = _parts(method)
    if "agent" in parts:
        from spaniel.api.shelf_env import ShelfEnv

        if case == "toy":
            raise SpanielError("An agent runs in the physical scene only. Choose --cases without toy.")
        agent = resolve("agent", parts["agent"], {})

        def drive(scene: ShelfScene) -> dict[str, Any]:
            env = ShelfEnv(_name_book(case, scene)[1], **vars(scene))
            agent(env)
            return env.result()

        return drive
    strategy = load_strategy(
        parts.get("strategy", "adapter" if "planner" in parts else "clearance"), parts.get("planner")
    )
    segment = _segmenter(parts.get("segmenter", _CASES[case].segmenter), parts.get("model"))

    def run(scene: ShelfScene) -> dict[str, Any]:
        world, wanted = _name_book(case, scene)
        return shelf_episode.play(world, shelf_episode.new_task(world, wanted, segment), strategy)

    return run


def _name_book(case: str, scene: ShelfScene) -> tuple[shelf_episode.World, Wanted]:
    """The scene, and its designated book named as a user who looks at it would."""
    if case == "toy":
        return ToyShelf(scene, ByColour()), ByColour()
    world = ShelfWorld(scene, ByColour())
    book = world.row[world.target]
    middle = EYE.T_mount_camera.inverse().apply(book.spine_corners().mean(axis=0))
    names: dict[str, Wanted] = {
        "colour": ByColour(),
        "place": ByPlace(world.target + 1),
        "pixel": ByPixel(*EYE.intrinsics.project(middle)),
        "photo": ByPhoto(photograph(book.texture, np.random.default_rng(scene.seed))),
    }
    return world, names[_CASES[case].named_by]


def photograph(spine: Array, rng: np.random.Generator) -> Array:
    """A spine under other light, carelessly cropped, blurred and turned by a multiple of a right angle."""
    top, bottom, left, right = rng.integers(0, (6, 6, 2, 2))
    cropped = spine[top : len(spine) - bottom, left : spine.shape[1] - right]
    lit = cv2.GaussianBlur(cropped, (0, 0), 0.7) * rng.uniform(0.75, 1.15) * rng.uniform(0.95, 1.05, 3)
    noisy: Array = (lit + rng.normal(0, 4, lit.shape)).clip(0, 255).astype(np.uint8)
    return np.rot90(noisy, int(rng.integers(4)))


def plan(request: Request) -> list[Episode]:
    names = request.chosen_cases(list(_SUITES | _CASES), list(_SUITES))
    episodes = []
    for name in dict.fromkeys(case for each in names for case in _SUITES.get(each, [each])):
        for method in request.methods or _CASES[name].methods:
            _player(name, method)
            episodes += [Episode(name, method, seed) for seed in request.seeds(_CASES[name].episodes)]
    return episodes


def scene_of(case: str, seed: int) -> ShelfScene:
    # 13 and 4 share no factor, so 52 seeds in a row give every pair of count and look.
    scene = ShelfScene(6 + 5 * seed % 13, list(LOOKS)[seed % len(LOOKS)], seed=seed)
    return replace(scene, **_CASES[case].scene)


def play(episode: Episode) -> Outcome:
    player, scene = _player(episode.case, episode.method), scene_of(episode.case, episode.seed)
    wall, cpu = time.perf_counter(), time.process_time()
    result = player(scene)
    times = {"wall_seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    clean = result["retrieved"] and not result["disturbed"] and not result["wrong_book"]
    return Outcome(clean, result["task_seconds"], result | times | {"scene": vars(scene)})


def describe(records: Sequence[Record]) -> dict[str, Any]:
    results = [outcome.figures for _, outcome in records if outcome.figures]
    if not results:
        return {}
    failures = Counter(result["outcome"] for result in results if result["outcome"] != "retrieved")
    return {
        **{key: sum(bool(each[key]) for each in results) for key in ("retrieved", "wrong_book", "disturbed")},
        "pushes": round(fmean(result["pushes"] for result in results), 2),
        "peak_force": max(result["peak_force"] for result in results),
        "cpu_seconds": round(fmean(result["cpu_seconds"] for result in results), 2),
        "failures": ", ".join(f"{count} {outcome}" for outcome, count in failures.most_common()),
    }


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    """Each suite's figures by method, with the share of the adapter's time where both got the book."""
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for episode, outcome in records:
        suite = next(name for name, cases in _SUITES.items() if episode.case in cases)
        groups[episode.case if suite == "ablation" else suite, episode.method].append((episode, outcome))
    baseline = {(one.case, one.seed): outcome.seconds for one, outcome in records if one.method == "adapter"}
    summary = {}
    for (suite, method), group in groups.items():
        clean, results = sum(outcome.success for _, outcome in group), [each.figures for _, each in group]
        figures = {"episodes": len(group), "clean": clean, "interval": wilson(clean, len(group))}
        for key in ("wrong_book", "collisions", "laid_down"):
            figures[key] = sum(bool(result.get(key)) for result in results)
        for key in ("peak_force", "wall_seconds", "cpu_seconds"):
            figures[f"max_{key}"] = round(max(result.get(key, 0) for result in results), 2)
        pairs = [(outcome.seconds, baseline.get((one.case, one.seed))) for one, outcome in group]
        both = np.array([pair for pair in pairs if None not in pair])
        if method != "adapter" and (times := ratio_of(both)):
            figures |= {
                "pairs": times["pairs"],
                "time_ratio": times["ratio"],
                "time_ratio_interval": times["interval"],
            }
        summary[f"{suite}, {method}"] = figures
    return summary
