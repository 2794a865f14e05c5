"""Randomised scenes for training images: rooms with things on the floor, and shelves of books.

A tame stage is made of the same parts as the worlds of missions. A wild one strays far from them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import mujoco
import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.sim.bookcase import DECKS, LOOKS, Row, add_bookcase
from spaniel.sim.buildings import generate_building
from spaniel.sim.custom import CustomThing
from spaniel.sim.pictures import random_picture
from spaniel.sim.renderer import Lighting, Renderer
from spaniel.sim.rooms import add_blocks, add_floor, random_lighting
from spaniel.sim.spines import printed_spine, row_colours
from spaniel.sim.spot_model import add_spot
from spaniel.sim.textures import add_material, random_colour
from spaniel.sim.things import DISTRACTORS, TARGETS, add_thing

LABELS = (*TARGETS, "book")
_GEOM = mujoco.mjtGeom
_ELBOW_ROOM = 0.07

type Kinds = Mapping[str, CustomThing]
"""A user's own objects, by name."""
type _Cast = list[tuple[str, list[mujoco.MjsGeom]]]
"""Each object's class and the geoms that show it."""


@dataclass(frozen=True, eq=False)
class Stage:
    model: mujoco.MjModel
    data: mujoco.MjData
    renderer: Renderer
    classes: Array
    """str (N,)."""
    labelled: Array
    """bool (N,): False for the distractors."""
    centres: Array
    """(N, 3)."""
    radii: Array
    """(N,), of each object's main part."""
    owner: Array
    """For each geom, one more than the index of its object, or 0. The last entry serves the sky's id, -1."""
    wild: bool


def _stage(spec: mujoco.MjSpec, cast: _Cast, kinds: Kinds, lighting: Lighting, wild: bool) -> Stage:
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    owner = np.zeros(model.ngeom + 1, np.int16)
    for number, (_, geoms) in enumerate(cast, 1):
        owner[[geom.id for geom in geoms]] = number
    mains = [geoms[0].id for _, geoms in cast]
    centres, radii = data.geom_xpos[mains], model.geom_rbound[mains]
    classes = np.array([kind for kind, _ in cast])
    labelled = np.isin(classes, [*LABELS, *kinds])
    return Stage(model, data, Renderer(model, lighting), classes, labelled, centres, radii, owner, wild)


def _wild_lighting(rng: np.random.Generator) -> Lighting:
    sun, ambient, headlight = (
        tuple(level * rng.normal(1, 0.05, 3)) for level in rng.dirichlet((2, 2, 1)) * 1.3
    )
    towards = (rng.normal(), rng.normal(), rng.uniform(0.2, 1.5))
    return Lighting(towards, sun, ambient, headlight, tuple(random_colour(rng, 0.3)))


def room_stage(
    rng: np.random.Generator, kinds: Kinds, rooms: tuple[int, int] | None = None, things: int = 110
) -> Stage:
    """A furnished building with Spot in it, and as many distractors as targets on its floor."""
    spec, building = mujoco.MjSpec(), generate_building(rng, *(rooms or rng.integers(1, (4, 3))))
    add_floor(spec, rng)
    add_blocks(spec, building.walls, building.furniture, rng)
    add_spot(spec)
    blocks = np.vstack([building.walls, building.furniture[:, :4]])
    places, radii, cast = np.empty((0, 2)), np.empty(0), []
    label = _any_label(rng, kinds)
    for _ in range(20 * things):  # A small room may fill up first.
        place = rng.uniform(0, blocks[:, 2:].max(axis=0))
        if len(places) and rng.random() < 0.15:
            place = places[-1] + rng.uniform(-0.2, 0.2, 2)
        radius = max(kinds[label].radius if label in kinds else 0, _ELBOW_ROOM)
        clear = np.maximum(blocks[:, :2] - place, place - blocks[:, 2:]).max(axis=1).min() >= radius + 0.05
        indoors = (place > 0).all() and (place < blocks[:, 2:].max(axis=0)).all()
        if len(places) == things:
            break
        if clear and indoors and (np.linalg.norm(places - place, axis=1) > radii + radius).all():
            places, radii = np.vstack([places, place]), np.append(radii, radius)
            cast.append((label, _add_thing(spec, rng, kinds, label, place).geoms))
            label = _any_label(rng, kinds)
    return _stage(spec, cast, kinds, random_lighting(rng), wild=False)


def _any_label(rng: np.random.Generator, kinds: Kinds) -> str:
    """A user's objects come twice as often, since the network has yet to learn them."""
    return str(rng.choice([*TARGETS, *DISTRACTORS, *kinds, *kinds]))


def _add_thing(
    spec: mujoco.MjSpec, rng: np.random.Generator, kinds: Kinds, label: str, place: Array
) -> mujoco.MjsBody:
    name, where = f"thing{len(spec.bodies)}", np.array([*place, rng.uniform(0, math.tau)])
    if label in kinds:
        return kinds[label].add(spec, name, where, rng)
    return add_thing(spec, name, label, where, rng)


def table_stage(rng: np.random.Generator, kinds: Kinds) -> Stage:
    """Heaps of things at any angle, among rods, cables and sheets of paper."""
    spec, cast = mujoco.MjSpec(), []
    add_floor(spec, rng)
    for heap in rng.uniform(-1.2, 1.2, (18, 2)):
        for _ in range(rng.choice([1, 1, 2, 3, 5])):
            label = _any_label(rng, kinds)
            body = _add_thing(spec, rng, kinds, label, heap + rng.normal(0, 0.08, 2))
            main = body.geoms[0]
            if label == "can" and label not in kinds:
                main.size[1] *= rng.uniform(0.3, 1)
            if rng.random() < 0.3:
                body.quat, body.pos[2] = rng.normal(size=4), rng.uniform(0.04, 0.1)
            if rng.random() < 0.4 and label not in kinds:
                main.material = add_material(spec, random_picture(rng, 96, 96), rng.uniform(0, 0.8))
            cast.append((label, body.geoms))
        for _ in range(rng.integers(3)):
            ends = np.column_stack([heap + rng.normal(0, 0.2, (2, 2)), rng.uniform(0, 0.02, 2)]).ravel()
            size, colour = (0.002 * 6 ** rng.random(), 0, 0), (*random_colour(rng, darkest=0), 1)
            spec.worldbody.add_geom(type=_GEOM.mjGEOM_CAPSULE, fromto=ends, size=size, rgba=colour)
        if rng.random() < 0.4:
            x, y = heap + rng.normal(0, 0.15, 2)
            sheet = Pose.from_planar(x, y, rng.uniform(0, math.pi))
            _add_box(
                spec,
                sheet,
                (*rng.uniform(0.08, 0.3, 2), rng.uniform(0, 0.002)),
                random_picture(rng, 256, 256),
            )
    return _stage(spec, cast, kinds, _wild_lighting(rng), wild=True)


def _add_box(spec: mujoco.MjSpec, pose: Pose, half: tuple[float, ...], look: Array) -> mujoco.MjsGeom:
    material = add_material(spec, look, gloss=0.1)
    return spec.worldbody.add_geom(
        type=_GEOM.mjGEOM_BOX, pos=pose.position, quat=pose.wxyz, size=half, material=material
    )


def bookcase_stage(rng: np.random.Generator, kinds: Kinds) -> Stage:
    """A bookcase at the origin that faces along -x, with a few things on the floor before it."""
    spec, look = mujoco.MjSpec(), str(rng.choice(list(LOOKS)))
    add_floor(spec, rng)
    add_blocks(spec, np.array([[0.35, -3, 0.45, 3]]), np.empty((0, 5)), rng)
    layouts, arrangements = ("front", "front", "back"), ("closed", "open", "squeezed", "leaning")
    rows = [
        Row(int(rng.integers(5, 30)), layouts[rng.integers(3)], arrangements[rng.integers(4)])
        for _ in DECKS[: rng.integers(2, 4)]
    ]
    cast: _Cast = []
    for book in add_bookcase(spec, rng, look, rows=rows).books:
        cast.append(("book", [spec.geom(book.spine)]))
        if rng.random() < 0.12:
            spec.body(book.name).pos[0] += rng.uniform(-0.05, 0.05)
    for y in (-0.6, -0.2, 0.2, 0.6):
        label, place = _any_label(rng, kinds), np.array([rng.uniform(-0.6, -0.15), y])
        cast.append((label, _add_thing(spec, rng, kinds, label, place).geoms))
    lighting = LOOKS[look].lighting
    if rng.random() < 0.5:
        lighting = replace(random_lighting(rng), towards_sun=(rng.uniform(-1, 0.2), rng.uniform(-1, 1), 0.8))
    return _stage(spec, cast, kinds, lighting, wild=False)


def _wild_spine(rng: np.random.Generator, thickness: float, height: float) -> Array:
    """Shop books carry pictures and bold titles from edge to edge."""
    colour = row_colours(rng, 1)[0] if rng.random() < 0.75 else np.full(3, rng.choice([0.08, 0.92]))
    face = printed_spine(rng, colour, thickness, height)
    along, across, _ = face.shape
    for _ in range(rng.integers(3)):
        start, length = rng.integers(along), int(along * rng.random() ** 2) + 2
        patch = face[start : start + length]
        patch[:] = random_picture(rng, across, len(patch)) if rng.random() < 0.6 else 255 * random_colour(rng)
    if rng.random() < 0.5:
        lying = np.ascontiguousarray(np.rot90(face))
        word, ink = (
            "".join(map(chr, rng.integers(65, 91, rng.integers(3, 12)))),
            255 * random_colour(rng, darkest=0),
        )
        corner = (int(rng.integers(along // 2)), int(across * 0.75))
        cv2.putText(
            lying,
            word,
            corner,
            int(rng.integers(5)),
            across / 45,
            ink.tolist(),
            1 + across // 16,
            cv2.LINE_AA,
        )
        face = np.ascontiguousarray(np.rot90(lying, rng.choice([-1, 1])))
    return face


def shop_stage(rng: np.random.Generator, kinds: Kinds) -> Stage:
    """Boards of thin and thick books that stand alone, in series, leaning, or with their covers outward."""
    spec, cast = mujoco.MjSpec(), []
    add_floor(spec, rng)
    paint = random_colour(rng, 0.4)
    _add_box(spec, Pose(position=np.array([0.3, 0, 0.7])), (0.01, 2, 1), paint)
    for deck in (0.3, 0.62):
        _add_box(spec, Pose(position=np.array([0.13, 0, deck - 0.012])), (0.16, 2, 0.012), paint)
        y, lean, usual, crowding = 0.6, 0.0, 0.008 * 5 ** rng.random(), rng.choice([0.4, 0.92, 0.97, 0.97])
        series, face = rng.choice([0.05, 0.3, 0.8]), None
        while y > -0.6:
            if rng.random() > crowding:
                y, lean = y - rng.uniform(0.08, 0.22), rng.normal(0, 0.2) * (rng.random() < 0.4)
                if rng.random() < 0.4:
                    cover = Pose(position=np.array([0.03, y - 0.02, deck + 0.1]))
                    _add_box(spec, cover, (0.01, 0.07, 0.1), random_picture(rng, 140, 200))
                    y -= 0.09
            if face is None or rng.random() > series:
                thickness, height = max(usual * rng.lognormal(0, 0.35), 0.006), rng.uniform(0.16, 0.27)
                face = _wild_spine(rng, thickness, height)
            foot = Pose(rotation_about("x", lean), np.array([rng.uniform(0, 0.012), y - thickness / 2, deck]))
            front = foot @ Pose(position=np.array([0, 0, height / 2]))
            tone = (face * rng.uniform(0.85, 1)).astype(np.uint8)
            cast.append(("book", [_add_box(spec, front, (0.0003, thickness / 2, height / 2), tone)]))
            block = front.shifted((0.0705, 0, 0))
            _add_box(spec, block, (0.07, thickness / 2, height / 2), face.mean(axis=(0, 1)) / 400 + 0.1)
            y -= thickness / math.cos(lean) + 0.003 * rng.random() ** 2
    lighting = replace(_wild_lighting(rng), towards_sun=(rng.uniform(-1.5, -0.3), rng.normal(0, 0.6), 0.7))
    return _stage(spec, cast, kinds, lighting, wild=True)
