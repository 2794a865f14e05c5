"""The loose objects on the floor: wanted kinds and distractors."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.sim.textures import add_material, random_colour, random_texture

TARGETS = ("ball", "cube", "bottle")
DISTRACTORS = ("can", "cone", "box")
PLAIN_COLOURS = {"ball": (0.9, 0.08, 0.08), "cube": (0.08, 0.2, 0.9), "bottle": (0.08, 0.8, 0.15)}
"""The colours of a plain world, in which the colour-blob detector is enough."""
RADII = {"ball": 0.04, "cube": 0.043, "bottle": 0.175, "can": 0.075, "cone": 0.06, "box": 0.105}
"""How far along the floor each kind can reach from its place."""
FRICTION = (0.6, 0.005, 0.002)
"""Rolling friction stands in for carpet and dents: without it a nudged ball never stops."""

_GEOM = mujoco.mjtGeom


@dataclass(frozen=True)
class _Part:
    """One shape of a thing that stands along z. A MESH is a cone: bottom radius, half height, top radius."""

    kind: mujoco.mjtGeom
    size: tuple[float, float, float]
    z: float = 0.0
    own_colour: bool = False
    root: float = 0.0
    """How far a cone goes on into the part below it. A fingertip can lodge between two faces that only meet."""


def _parts(label: str, rng: np.random.Generator) -> tuple[list[_Part], float]:
    """The shapes of a random thing of this kind, the largest first and centred on it, and its mass."""
    uniform = rng.uniform
    if label == "ball":
        radius = uniform(0.025, 0.04)
        return [_Part(_GEOM.mjGEOM_SPHERE, (radius,) * 3)], uniform(0.03, 0.15)
    if label == "cube":
        return [_Part(_GEOM.mjGEOM_BOX, (uniform(0.02, 0.03),) * 3)], uniform(0.04, 0.15)
    if label == "bottle":
        radius, half = uniform(0.0275, 0.0375), uniform(0.06, 0.085)
        neck, shoulder, rise = uniform(0.012, 0.016), uniform(0.012, 0.022), uniform(0.006, 0.016)
        top = half + 2 * shoulder + 2 * rise
        return [
            _Part(_GEOM.mjGEOM_CYLINDER, (radius, half, 0.0)),
            _Part(_GEOM.mjGEOM_MESH, (radius, shoulder, neck), half + shoulder, root=half),
            _Part(_GEOM.mjGEOM_CYLINDER, (neck, rise + shoulder, 0.0), top - rise - shoulder),
            _Part(_GEOM.mjGEOM_CYLINDER, (neck + 0.002, 0.007, 0.0), top + 0.007, own_colour=True),
        ], uniform(0.05, 0.5)
    if label == "can":
        return [_Part(_GEOM.mjGEOM_CYLINDER, (uniform(0.028, 0.036), uniform(0.05, 0.065), 0.0))], 0.2
    if label == "cone":
        return [_Part(_GEOM.mjGEOM_MESH, (uniform(0.035, 0.06), uniform(0.05, 0.09), 0.004))], 0.1
    return [_Part(_GEOM.mjGEOM_BOX, (uniform(0.06, 0.09), uniform(0.03, 0.05), uniform(0.018, 0.028)))], 0.15


def _cone(spec: mujoco.MjSpec, bottom: float, half: float, top: float, root: float) -> str:
    turn = np.linspace(0, math.tau, 16, endpoint=False)
    levels = [(bottom, -half), (top, half), *[(0.9 * bottom, -half - root)] * (root > 0)]
    rings = [[r * math.cos(a), r * math.sin(a), z] for r, z in levels for a in turn]
    name = f"mesh{len(spec.meshes)}"
    spec.add_mesh(name=name, uservert=np.ravel(rings))
    return name


def random_material(spec: mujoco.MjSpec, rng: np.random.Generator) -> str:
    colour = random_colour(rng)
    look = random_texture(rng, colour, rng.uniform(0.2, 1.0)) if rng.random() < 0.6 else colour
    return add_material(spec, look, gloss=rng.uniform(0.0, 0.5))


def add_thing(
    spec: mujoco.MjSpec,
    name: str,
    label: str,
    place: Array,
    rng: np.random.Generator,
    plain: bool = False,
    lying: bool | None = None,
) -> mujoco.MjsBody:
    """Add a free body of random size and look, at rest on the floor.

    Args:
        label: one of TARGETS or DISTRACTORS.
        place: x, y and yaw. A lying thing's axis points along the yaw.
        plain: paint it in its kind's colour.
        lying: whether a bottle or can lies on its side; by default half of them do.
    """
    parts, mass = _parts(label, rng)
    main = parts[0]
    toppled = rng.random() < 0.5
    lying = main.kind == _GEOM.mjGEOM_CYLINDER and (toppled if lying is None else lying)
    height = main.size[0 if lying else 1 if main.kind in (_GEOM.mjGEOM_CYLINDER, _GEOM.mjGEOM_MESH) else 2]
    pose = Pose.from_planar(place[0], place[1], place[2], height) @ Pose(
        rotation_about("y", lying * math.pi / 2)
    )
    body = spec.worldbody.add_body(name=name, pos=pose.position, quat=pose.wxyz)
    body.add_freejoint()
    material = add_material(spec, np.array(PLAIN_COLOURS[label])) if plain else random_material(spec, rng)
    for part in parts:
        geom = body.add_geom(type=part.kind, size=part.size, pos=(0, 0, part.z), material=material)
        geom.mass = mass * (0.9 if part is main else 0.03)
        geom.condim, geom.friction = 6, FRICTION
        if part.kind == _GEOM.mjGEOM_MESH:
            geom.meshname = _cone(spec, *part.size, part.root)
        if part.own_colour and not plain:
            geom.material = add_material(spec, random_colour(rng))
    return body
