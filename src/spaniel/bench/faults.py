"""The `faults` suite: missions in generated buildings, each with one kind of thing going wrong."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spaniel.api.run import Run, methods_for
from spaniel.api.settings import Settings
from spaniel.api.simulation import labels_for
from spaniel.bench.missions import episodes_of, figures_of, settings_of, share, stack_of, total
from spaniel.bench.statistics import by_method
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.geometry import Array
from spaniel.mission.events import Event, Setback
from spaniel.navigation.lattice import gap
from spaniel.robot.spot import FOOTPRINT
from spaniel.sim import faults
from spaniel.sim.buildings import generate_building
from spaniel.sim.referee import Referee
from spaniel.sim.site import Site
from spaniel.sim.walls import plan_of, wall_faces
from spaniel.sim.world import Layout, World, lay_out, scene_of

VERSION = 2
FAULTS: dict[str, type[faults.Fault]] = {
    "moved": faults.MovedObject,
    "dropped": faults.DroppedObject,
    "door": faults.ClosedDoor,
    "person": faults.Person,
    "camera": faults.SilentCamera,
    "raycast": faults.NoRayCasts,
    "battery": faults.LowBattery,
    "keep-out": faults.Fault,
}
_KEEP_OUT_SIDE = 2.0


def plan(request: Request) -> list[Episode]:
    stacks = {method: stack_of(method) for method in request.methods or ("spaniel",)}
    return episodes_of(request, request.chosen_cases(list(FAULTS)), stacks, 3)


def play(episode: Episode) -> Outcome:
    """It succeeds if all that is still reachable arrives, with no collision, hang or trespass, and it gets home."""
    settings, rng = (
        settings_of(episode),
        np.random.default_rng([episode.seed, list(FAULTS).index(episode.case)]),
    )
    layout = _layout(settings, rng)
    site, fence = layout.site, np.empty((0, 2))
    if episode.case == "keep-out":
        x0, y0, x1, y1 = area = _keep_out(layout, rng)
        settings = settings.model_copy(update={"keep_out": (((x0, y0), (x1, y0), (x1, y1), (x0, y1)),)})
        walled = plan_of(replace(layout.building, walls=np.vstack([layout.building.walls, area])))
        site, faces = Site(walled, layout.start), wall_faces(walled)
        fence = faces[((faces > area[:2] - 0.01) & (faces < area[2:] + 0.01)).all(axis=1)]
    scene = scene_of(layout, rng, plain=settings.model == "blobs")
    FAULTS[episode.case].furnish(scene, layout)
    world = World(layout, scene, rng)
    fault, counts = FAULTS[episode.case](world, rng), {"hangs": 0, "trespasses": 0}

    def watch(event: Event) -> None:
        x, y, yaw = world.body_pose()
        local = (fence @ (1, 1j) - complex(x, y)) * np.exp(-1j * yaw)
        counts["trespasses"] |= bool((gap(FOOTPRINT, local.real, local.imag) == 0).any())
        counts["hangs"] += isinstance(event, Setback) and event.message.endswith("it hung")

    run = Run(settings, methods_for(settings), world, [fault, watch])
    result = run.play()
    assert isinstance(run.referee, Referee)
    wanted, arrived = np.array([thing.wanted for thing in layout.things]), run.referee.arrived()
    reachable = int((wanted & (arrived | [site.reaches(place[:2]) for place in world.positions()])).sum())
    if episode.case == "battery":  # There is no time for the rest, but what was picked up must arrive.
        reachable = sum(one["status"] in ("delivered", "carried") for one in result["objects"])
    home = math.dist(world.body_pose()[:2], layout.start[:2]) < 1.2 and world.spot.battery.seconds_left() > 0
    figures = (
        figures_of(result) | counts | {"reachable": reachable, "home": int(home), "struck": fault.struck}
    )
    clean = home and not (result["collisions"] or result["wrong"] or any(counts.values()))
    return Outcome(clean and result["delivered"] >= reachable, result["mission_seconds"], figures)


def _layout(settings: Settings, rng: np.random.Generator) -> Layout:
    """In a building that has a loop of rooms."""
    while not len(faults.spare_doors(building := generate_building(rng))):
        pass
    return lay_out(building, labels_for(settings), rng, distractors=settings.model != "blobs")


def _keep_out(layout: Layout, rng: np.random.Generator) -> Array:
    """A square (x0, y0, x1, y1) on the floor, clear of the start and the drop-off."""
    centres = layout.site.grid.centres(*np.nonzero(layout.site.roam)).round(1)
    for place in (layout.start[:2], layout.drop_off):
        centres = centres[np.abs(centres - place).max(axis=1) > _KEEP_OUT_SIDE / 2 + 1.5]
    centre = rng.choice(centres)
    square: Array = np.clip([*(centre - _KEEP_OUT_SIDE / 2), *(centre + _KEEP_OUT_SIDE / 2)], 0, None)
    return square


def describe(records: Sequence[Record]) -> dict[str, Any]:
    keys = ("struck", "reachable", "delivered", "collisions", "hangs", "trespasses", "home")
    return {key: total(records, key) for key in keys}


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    return {
        f"{method} delivered": share(group, "delivered", "reachable")
        for method, group in by_method(records).items()
    }
