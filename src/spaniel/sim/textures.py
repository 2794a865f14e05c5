"""Seeded procedural colours, textures and materials."""

import colorsys
from collections.abc import Callable

import cv2
import mujoco
import numpy as np

from spaniel.geometry import Array

SIDE = 128
_ROWS, _COLUMNS = np.mgrid[:SIDE, :SIDE]


def random_colour(rng: np.random.Generator, saturation: float = 1.0, darkest: float = 0.15) -> Array:
    """RGB in 0..1 of any hue, at most this saturated."""
    return np.array(
        colorsys.hsv_to_rgb(rng.random(), saturation * rng.random() ** 0.6, rng.uniform(darkest, 1))
    )


def _clouds(rng: np.random.Generator) -> Array:
    cells = rng.integers(3, 40, 2)
    return cv2.resize(rng.random(cells), (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)


def _stripes(rng: np.random.Generator) -> Array:
    across, down = [(1, 0), (0, 1), (1, 1)][rng.integers(3)]
    period = SIDE // int(rng.choice([1, 2, 4, 8]))
    stripes: Array = (across * _COLUMNS + down * _ROWS) % period < period * rng.uniform(0.2, 0.6)
    return stripes


def _checks(rng: np.random.Generator) -> Array:
    side = SIDE // int(rng.choice([2, 4]))
    checks: Array = (_ROWS // side + _COLUMNS // side) % 2
    return checks


def _tiles(rng: np.random.Generator) -> Array:
    height, width = SIDE // rng.choice([1, 2, 4, 8]), SIDE // rng.choice([1, 2])
    columns = (_COLUMNS + (_ROWS // height % 2) * (width // 2) * rng.integers(2)) % SIDE
    tone = 0.4 * rng.random((SIDE // height, SIDE // width))[_ROWS // height, columns // width]
    return np.where((_ROWS % height < 2) | (columns % width < 2), 1.0, tone + 0.2 * _clouds(rng))


def _lettering(rng: np.random.Generator) -> Array:
    ink = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(1, 4)):
        word = "".join(map(chr, rng.integers(65, 91, 5)))
        at = (int(rng.integers(0, 40)), int(rng.integers(30, 110)))
        cv2.putText(ink, word, at, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.5, 1.2), 255, 2)
    return ink / 255


_PATTERNS: list[Callable[[np.random.Generator], Array]] = [_clouds, _tiles, _stripes, _checks, _lettering]


def random_texture(rng: np.random.Generator, colour: Array, contrast: float, printed: bool = True) -> Array:
    """A uint8 RGB square in `colour`, patterned towards a second colour by up to `contrast` (0..1).

    Lettering appears only on `printed` things.
    """
    pattern = _PATTERNS[rng.integers(len(_PATTERNS) - (not printed))](rng)
    texture: Array = colour + (contrast * pattern)[..., None] * (random_colour(rng, darkest=0.0) - colour)
    return (255 * texture).astype(np.uint8)


def add_material(spec: mujoco.MjSpec, look: Array, gloss: float = 0.0, per_metre: float | None = None) -> str:
    """Add a material and return its name.

    Args:
        look: an RGB colour in 0..1, or a uint8 RGB texture. MuJoCo's own renderer wraps only square
            textures round a shape as ours does.
        per_metre: how often the texture repeats; by default it fills each face once.
    """
    name = f"material{len(spec.materials)}"
    material = spec.add_material(name=name, specular=gloss)
    if look.ndim == 1:
        material.rgba = (*look, 1.0)
        return name
    height, width, _ = look.shape
    kinds = mujoco.mjtTexture
    kind = kinds.mjTEXTURE_CUBE if per_metre is None and width == height else kinds.mjTEXTURE_2D
    spec.add_texture(name=name, type=kind, width=width, height=height, nchannel=3).data = look.tobytes()
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    if per_metre is not None:
        material.texuniform, material.texrepeat = True, (per_metre, per_metre)
    return name
