"""The colours and printing of book spines."""

from collections.abc import Collection

import cv2
import numpy as np

from spaniel.geometry import Array
from spaniel.perception.colours import COLOURS, colour_gap
from spaniel.sim.textures import random_colour

_TEXELS_PER_METRE = 1200
_CLOTHS = (
    *COLOURS.values(),
    (0.1, 0.14, 0.35),
    (0.36, 0.08, 0.14),
    (0.1, 0.28, 0.18),
    (0.88, 0.82, 0.66),
    (0.7, 0.55, 0.35),
    (0.55, 0.7, 0.85),
    (0.75, 0.36, 0.2),
)
_LIGHT_INKS = ((0.95, 0.95, 0.92), (0.9, 0.76, 0.35), (0.8, 0.8, 0.82))
_DARK_INKS = ((0.06, 0.06, 0.06), (0.1, 0.14, 0.35), (0.3, 0.15, 0.1))
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX)
_LIKE_SHARE = 0.3
_RESERVED_GAP = 18.0


def row_colours(rng: np.random.Generator, count: int, reserved: Collection[str] = ()) -> list[Array]:
    """Cover colours, none of which would be called by a `reserved` name.

    About a third repeat an earlier one, half of those their neighbour's, as volumes of a series do.
    """
    colours: list[Array] = []
    while len(colours) < count:
        if colours and rng.random() < _LIKE_SHARE:
            colour = colours[-1 if rng.random() < 0.5 else rng.integers(len(colours))]
            colour = colour + rng.normal(0, 0.01, 3)
        elif rng.random() < 0.65:
            colour = np.array(_CLOTHS[rng.integers(len(_CLOTHS))]) + rng.normal(0, 0.04, 3)
        else:
            colour = random_colour(rng)
        colour = colour.clip(0.03, 0.97)
        lit = np.outer((0.65, 0.85, 1.0), colour)
        if all(colour_gap(lit, name).min() > _RESERVED_GAP for name in reserved):
            colours.append(colour)
    return colours


def _words(rng: np.random.Generator, letters: int) -> str:
    syllables = [
        f"{rng.choice(list('bcdfghklmnprstvw'))}{rng.choice(list('aeiou'))}" for _ in range(letters // 2)
    ]
    text = "".join(part + " " * (rng.random() < 0.25) for part in syllables).strip()
    return text.upper() if rng.random() < 0.5 else text.title()


def _write(face: Array, rng: np.random.Generator, span: tuple[float, float], size: float, ink: Array) -> None:
    """Letter a spine that lies on its side, within a span of its length and a share of its thickness."""
    across, along, _ = face.shape
    room, tall = (span[1] - span[0]) * along, min(size * across, 17)
    text, font = _words(rng, int(np.clip(room / tall, 4, 24))), _FONTS[rng.integers(len(_FONTS))]
    (width, height), _ = cv2.getTextSize(text, font, 1.0, 1)
    scale = min(room / width, tall / height)
    corner = (int(span[0] * along + (room - scale * width) / 2), int((across + scale * height) / 2))
    cv2.putText(face, text, corner, font, scale, ink.tolist(), int(rng.integers(1, 3)), cv2.LINE_AA)


def printed_spine(rng: np.random.Generator, colour: Array, thickness: float, height: float) -> Array:
    """A uint8 RGB texture with a title and, by chance, an author, rules, a panel, a mark and a label."""
    across, along = round(thickness * _TEXELS_PER_METRE), round(height * _TEXELS_PER_METRE)
    face = np.full((across, along, 3), 255 * colour).astype(np.uint8)
    inks = _DARK_INKS if colour @ (0.3, 0.6, 0.1) > 0.5 else _LIGHT_INKS
    ink = 255 * np.array(inks[rng.integers(len(inks))])
    if rng.random() < 0.4:
        start = int(along * rng.choice([0.0, 0.06, 0.68, 0.82]))
        face[:, start : start + int(along * rng.uniform(0.06, 0.18))] = 255 * random_colour(rng)
    if rng.random() < 0.5:
        for place in rng.uniform(0.02, 0.1, rng.integers(1, 3)):
            for start in (int(place * along), int((1 - place) * along)):
                face[:, start : start + 2] = ink
    _write(face, rng, (rng.uniform(0.1, 0.2), rng.uniform(0.5, 0.62)), rng.uniform(0.3, 0.55), ink)
    if rng.random() < 0.7:
        _write(face, rng, (0.65, 0.85), rng.uniform(0.2, 0.35), ink)
    if rng.random() < 0.5:
        mark = (int(0.92 * along), across // 2)
        cv2.circle(face, mark, min(across // 4, 8), ink.tolist(), int(rng.choice([-1, 1])), cv2.LINE_AA)
    elif rng.random() < 0.3:
        face[across // 6 : -(across // 6), int(0.86 * along) : int(0.95 * along)] = 235
    # A spine curves away at its edges, which darkens them.
    curve = 1 - rng.uniform(0.1, 0.4) * np.abs(np.linspace(-1, 1, across)) ** rng.uniform(4, 10)
    return np.ascontiguousarray(np.rot90(face * curve[:, None, None], -1), np.uint8)
