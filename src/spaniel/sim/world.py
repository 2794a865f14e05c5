"""A simulated building with a Spot and loose things in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np

from spaniel.errors import SpanielError
from spaniel.formats.ros_map import FloorPlan
from spaniel.geometry import Array, Pose
from spaniel.manipulation.shelf.naming import Wanted
from spaniel.robot import spot
from spaniel.sim.buildings import Building, generate_building
from spaniel.sim.custom import CustomThing
from spaniel.sim.library import Library, add_library, plan_library, with_cases
from spaniel.sim.physics import Physics, new_scene
from spaniel.sim.renderer import Renderer
from spaniel.sim.rooms import add_blocks, add_floor, random_lighting
from spaniel.sim.site import Site, drop_off_ahead
from spaniel.sim.spot import SimSpot
from spaniel.sim.spot_model import add_spot, pose_spot
from spaniel.sim.things import DISTRACTORS, RADII, add_thing
from spaniel.sim.walls import plan_of, trimmed, wall_boxes


@dataclass(frozen=True)
class Thing:
    label: str
    place: Array
    """x, y and yaw."""
    wanted: bool
    lying: bool | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """What stands where, in the scene's frame. That is the map's frame, moved to line up with the map's cells."""

    site: Site
    building: Building
    start: Array
    drop_off: Array
    things: Sequence[Thing]
    kinds: Mapping[str, CustomThing] = field(default_factory=dict)
    library: Library = field(default_factory=Library)
    start_gap: float = 0.0

    @property
    def T_map_start(self) -> Pose:
        return self.site.plan.T_map_plan @ Pose.from_planar(*self.start)


def lay_out(
    plan: FloorPlan | Building | None,
    wanted: Sequence[str],
    rng: np.random.Generator,
    *,
    start: Sequence[float] | None = None,
    drop_off: Sequence[float] | None = None,
    start_gap: float = 0.0,
    distractors: bool = True,
    kinds: Mapping[str, CustomThing] | None = None,
    books: Mapping[str, Wanted] | None = None,
) -> Layout:
    """Choose the start and scatter one thing for each label in `wanted`, and as many distractors.

    Without a plan, a building is generated. `start` and `drop_off` are in the map's frame. If any `books`
    are asked for, there are bookcases, which hold those whose labels are in `wanted`.
    """
    plan, kinds = generate_building(rng) if plan is None else plan, kinds or {}
    floor_plan = plan_of(plan) if isinstance(plan, Building) else trimmed(plan)
    T_scene_map = floor_plan.T_map_plan.inverse()
    pose = None if start is None else (T_scene_map @ Pose.from_planar(*start)).planar
    goal = None if drop_off is None else T_scene_map.apply([*drop_off, 0.0])[:2]
    site, library = Site(floor_plan, pose), Library()
    if not isinstance(plan, Building):
        plan = Building(wall_boxes(site.open_floor(), floor_plan.resolution), np.empty((0, 5)))
    if books:
        given = [] if pose is None else [pose[:2], drop_off_ahead(pose)]
        keep_clear = np.reshape(given + ([] if goal is None else [goal]), (-1, 2))
        library = plan_library(site, books, [label for label in wanted if label in books], keep_clear, rng)
        site = Site(with_cases(floor_plan, library), pose)
    pose = site.pick_start(rng, drop_off is None) if pose is None else pose
    goal = drop_off_ahead(pose) if goal is None else goal
    if not site.reaches(goal):
        x, y, _ = floor_plan.T_map_plan.apply([*goal, 0.0])
        raise SpanielError(
            f'The robot cannot reach a drop-off at ({x:.2f}, {y:.2f}). Set "drop_off" to free floor.'
        )
    others = [label for label in DISTRACTORS if label not in wanted and label not in kinds]
    loose = [label for label in wanted if label not in library.books]
    labels = [*loose, *(map(str, rng.choice(others, len(wanted))) if distractors and others else ())]
    radii = [kinds[label].radius if label in kinds else RADII[label] for label in labels]
    places = site.scatter(site.placement(pose, goal, start_gap), pose, goal, radii, rng)
    things = [Thing(label, places[number], number < len(loose)) for number, label in enumerate(labels)]
    things += [Thing(label, library.poses[case].planar, True) for label, (_, case) in library.books.items()]
    return Layout(site, plan, pose, goal, things, kinds, library, start_gap)


def scene_of(layout: Layout, rng: np.random.Generator, plain: bool = False) -> mujoco.MjSpec:
    """The MuJoCo scene. In a `plain` one, each kind of thing has its own colour, for the blob detector."""
    spec = new_scene()
    add_floor(spec, rng, plain)
    add_blocks(spec, layout.building.walls, layout.building.furniture, rng, plain)
    add_spot(spec)
    books = add_library(spec, layout.library)
    for number, thing in enumerate(layout.things):
        if thing.label in books:
            spec.body(books[thing.label]).name = f"thing{number}"
        elif thing.label in layout.kinds:
            layout.kinds[thing.label].add(spec, f"thing{number}", thing.place, rng)
        else:
            add_thing(spec, f"thing{number}", thing.label, thing.place, rng, plain, thing.lying)
    return spec


class World:
    """A scene, running. Autonomy is given `spot.robot`; all else is the simulator's truth.

    Attributes:
        bodies: the MuJoCo body of each of the layout's things.
    """

    def __init__(
        self, layout: Layout, scene: mujoco.MjSpec, rng: np.random.Generator, drift: bool = True
    ) -> None:
        self.layout = layout
        self.physics = Physics(model := scene.compile())
        postures = spot.SpotPostures()
        pose_spot(
            model, self.physics.data, layout.start, postures.look(0.0, postures.tilt_range[0]), -math.pi / 2
        )
        self.renderer = Renderer(model, random_lighting(rng))
        self.spot = SimSpot(self.physics, self.renderer, rng, drift)
        if layout.library.poses:
            self.spot.miscalibrate_hand(np.random.default_rng([layout.library.seed, 1]))
        self.bodies = np.array([model.body(f"thing{number}").id for number in range(len(layout.things))], int)

    def positions(self) -> Array:
        """(N, 3), of the things."""
        positions: Array = self.physics.data.xpos[self.bodies]
        return positions

    def T_start_scene(self) -> Pose:
        """Carries the scene into a mission's frame, but for the height of the floor."""
        return Pose.from_planar(*self.layout.start).inverse()

    def body_pose(self) -> Array:
        """The robot's true x, y and yaw."""
        start = self.physics.model.joint("x").qposadr[0]
        return np.array(self.physics.data.qpos[start : start + 3])
