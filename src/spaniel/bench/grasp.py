"""The `grasp` suite: one attempt at one object, from an estimate that is off by sigma 10 cm in x and in y."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spaniel.api.detectors import load_detector
from spaniel.bench.statistics import by_method, rate, time_ratios
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.grasp import GRASPS, Grasp, GraspJob, GraspResult
from spaniel.mission.mission import TICK, Mission
from spaniel.mission.orders import Methods, Orders
from spaniel.navigation.frontier import Frontier
from spaniel.perception.blobs import BlobDetector
from spaniel.perception.detection import Detection, Detector
from spaniel.plugins import resolve
from spaniel.robot.skill import Skill, pause
from spaniel.sim.buildings import Building
from spaniel.sim.custom import CustomThing, Primitive
from spaniel.sim.referee import Referee
from spaniel.sim.site import Site
from spaniel.sim.things import DISTRACTORS, TARGETS
from spaniel.sim.walls import plan_of
from spaniel.sim.world import Layout, Thing, World, scene_of

VERSION = 1
CASES = ("ball", "cube", "upright-bottle", "lying-bottle", "cluster", "wall", "tool", "screwdriver")
ESTIMATE_SIGMA = 0.1
_WALLS = np.array([[0, 0, 0.1, 4.1], [4, 0, 4.1, 4.1], [0, 0, 4.1, 0.1], [0, 4, 4.1, 4.1]])
_HALF_WIDTHS = {"ball": 0.0325, "cube": 0.03, "bottle": 0.0325, "can": 0.032, "cone": 0.048}
_LENGTHS = {"bottle": 0.21, "tool": 0.2, "screwdriver": 0.2}
"""What the object map would give as the size of a usual one."""
_TOOL_HUE, _PINK = 300.0, (0.85, 0.1, 0.85)
_TOOLS = {
    "tool": CustomThing(parts=(Primitive(shape="cylinder", size=(0.025, 0.2), axis="x", colour=_PINK),)),
    "screwdriver": CustomThing(
        parts=(
            Primitive(shape="box", size=(0.11, 0.025, 0.025), at=(-0.045, 0, 0), colour=_PINK),
            Primitive(shape="cylinder", size=(0.007, 0.09), at=(0.055, 0, 0), axis="x", colour=_PINK),
        )
    ),
}
_LIFTED = 0.3


class _BoxesOnly(BlobDetector):
    """A user's own detector, which knows the tool by its colour and gives no mask."""

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        return super().detect(image)


def plan(request: Request) -> list[Episode]:
    methods = request.methods or ("servo", "steps", "steps-early")
    for method in methods:
        resolve("grasp", method, GRASPS)
    return [
        Episode(case, method, seed, timeout=300.0)
        for case in request.chosen_cases(CASES)
        for seed in request.seeds(20)
        for method in methods
    ]


def play(episode: Episode) -> Outcome:
    rng = np.random.default_rng([episode.seed, CASES.index(episode.case)])
    detector = _BoxesOnly({episode.case: _TOOL_HUE}) if episode.case in _TOOLS else load_detector(None)
    return attempt(world_of(episode.case, rng), resolve("grasp", episode.method, GRASPS), detector, rng)


def world_of(case: str, rng: np.random.Generator) -> World:
    """A bare room. The first thing is the one to take."""
    place, label = np.array([2.6, 2.0, rng.uniform(0, math.tau)]), case.rpartition("-")[2]
    start, lying = np.array([1.0, 2.0 + rng.uniform(-0.5, 0.5), 0.0]), case == "lying-bottle"
    if case in ("cluster", "wall"):
        label = str(rng.choice(TARGETS))
    if case == "wall":
        place[0], start[0] = 4.0 - rng.uniform(0.12, 0.2), 2.2
        if label == "bottle" and (lying := rng.random() < 0.5):
            place[2] = rng.choice([-1, 1]) * math.pi / 2 + rng.uniform(-0.4, 0.4)
    things, side = [Thing(label, place, True, lying)], rng.uniform(0, math.tau)
    others = [kind for kind in (*TARGETS, *DISTRACTORS) if kind in _HALF_WIDTHS and kind != label]
    for number, kind in enumerate(rng.choice(others, 3).tolist() if case == "cluster" else ()):
        apart, angle = _HALF_WIDTHS[label] + _HALF_WIDTHS[kind] + rng.uniform(0.03, 0.1), side + 1.8 * number
        offset = (apart * math.cos(angle), apart * math.sin(angle), rng.uniform(0, math.tau))
        things.append(Thing(kind, place + offset, False, False))
    room = Building(_WALLS, np.empty((0, 5)))
    layout = Layout(Site(plan_of(room), start), room, start, start[:2], things, _TOOLS)
    return World(layout, scene_of(layout, rng, plain=case in _TOOLS), rng)


def attempt(world: World, grasp: Grasp, detector: Detector, rng: np.random.Generator) -> Outcome:
    """Walk to a stance for the estimate, and grasp. The time runs from there until the claw has closed."""
    clock, label, seconds, endings = world.physics, world.layout.things[0].label, [], []

    def timed(job: GraspJob) -> Skill[GraspResult]:
        started = clock.now()
        result = yield from grasp(job)
        seconds.append(clock.now() - started)
        endings.append(result.ending.value)
        return result

    referee = Referee(world)
    mission = Mission(world.spot.robot, Orders({label: 1}), Methods(detector, Frontier, timed))
    error = rng.normal(0, ESTIMATE_SIGMA, 3) * (1, 1, 0)
    estimate = world.T_start_scene().apply(world.positions()[0]) + error + (0, 0, mission.state.floor.floor)
    entry = MapObject(1, label, estimate, 0.1, _LENGTHS.get(label, 0.06), 1, True, 1.0, 0.0)

    def errand() -> Skill[None]:
        yield from pause(clock, 0.3)
        yield from mission.walker.go(lambda survey: mission.errands.stances.around(survey, entry.position))
        yield from mission.errands.take(entry)
        yield from pause(clock, 1.0)

    for _ in errand():
        mission.senses.scan()
        clock.sleep(TICK)
    held = (
        world.positions()[0, 2] > _LIFTED and referee.touching_robot()[0] and mission.state.load is not None
    )
    figures = {"ending": endings[0], "collisions": len(referee.collisions)}
    return Outcome(bool(held and not referee.collisions), round(seconds[0], 2), figures)


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return {"collisions": sum(outcome.figures.get("collisions", 0) for _, outcome in records)}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    """The tools are left out, as they have their own detector and their own goal."""
    records = [record for record in records if record[0].case not in _TOOLS]
    held = {
        f"{method} held": rate(sum(outcome.success for _, outcome in group), len(group))
        for method, group in by_method(records).items()
    }
    return held | time_ratios(records)
