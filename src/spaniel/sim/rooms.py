"""Floors, walls and furniture in a MuJoCo scene."""

import mujoco
import numpy as np

from spaniel.geometry import Array
from spaniel.sim.renderer import Lighting
from spaniel.sim.textures import add_material, random_colour, random_texture

WALL_HEIGHT = 2.0
BLOCKS_FOOTPRINT = 2
"""The contact affinity bit of whatever stops a robot's body."""


def _surface(spec: mujoco.MjSpec, rng: np.random.Generator, plain: bool, darkest: float) -> str:
    colour = random_colour(rng, saturation=0.08 if plain else 0.5, darkest=darkest)
    texture = random_texture(rng, colour, rng.uniform(0.05, 0.15 if plain else 0.45), printed=False)
    return add_material(spec, texture, per_metre=rng.uniform(0.5, 2.0))


def add_floor(spec: mujoco.MjSpec, rng: np.random.Generator, plain: bool = False) -> None:
    """An endless floor at z = 0. A `plain` one has no strong colour."""
    material = _surface(spec, rng, plain, darkest=0.3)
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), material=material)


def add_blocks(
    spec: mujoco.MjSpec, walls: Array, furniture: Array, rng: np.random.Generator, plain: bool = False
) -> None:
    """Stand boxes on the floor: `walls` (N, 4) of x0, y0, x1, y1, and `furniture` (M, 5) with a height too."""
    paint = _surface(spec, rng, plain, darkest=0.6)
    finishes = [_surface(spec, rng, plain, darkest=0.25) for _ in range(min(len(furniture), 4))]
    blocks = [(np.append(wall, WALL_HEIGHT), paint) for wall in walls]
    blocks += [(piece, finishes[rng.integers(len(finishes))]) for piece in furniture]
    for (x0, y0, x1, y1, height), material in blocks:
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=((x0 + x1) / 2, (y0 + y1) / 2, height / 2),
            size=((x1 - x0) / 2, (y1 - y0) / 2, height / 2),
            material=material,
            conaffinity=1 | BLOCKS_FOOTPRINT,
        )


def random_lighting(rng: np.random.Generator) -> Lighting:
    """Indoor light from a random direction, a little warm or cold."""
    warmth, (east, north) = rng.uniform(-0.08, 0.08), rng.uniform(-0.9, 0.9, 2)
    sun, ambient, headlight = (
        (level * (1 + warmth), level, level * (1 - warmth))
        for level in rng.uniform((0.35, 0.25, 0.1), (0.6, 0.45, 0.3))
    )
    return Lighting((east, north, 1.0), sun, ambient, headlight)
