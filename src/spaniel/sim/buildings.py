"""Furnished buildings from a seed."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from spaniel.geometry import Array

_THICKNESS = 0.1
_AISLE = 1.3
"""The gap kept between pieces of furniture, and in front of every door."""


@dataclass(frozen=True, eq=False)
class Building:
    """Axis-aligned blocks on a floor, in metres."""

    walls: Array
    """(N, 4): x0, y0, x1, y1."""
    furniture: Array
    """(M, 5): x0, y0, x1, y1, height."""
    doors: Array = field(default_factory=lambda: np.empty((0, 4)))
    """The gaps in the walls, laid out like them."""


def generate_building(rng: np.random.Generator, columns: int = 3, rows: int = 2) -> Building:
    """A grid of unequal rooms, joined by doors 0.8 to 1.2 m wide, with cabinets and tables in them."""
    lines = [np.cumsum([0, *rng.integers(36, 52, count)]) / 10 for count in (columns, rows)]
    walls, doors = [], []
    for axis in range(2):
        for index, at in enumerate(lines[axis]):
            inner = 0 < index < len(lines[axis]) - 1
            spans = list(pairwise(lines[1 - axis]))
            certain = rng.integers(len(spans))
            for number, (low, high) in enumerate(spans):
                stops = [low, high + _THICKNESS]
                # Each row of rooms is joined end to end, and to the next row at least once.
                if inner and (axis == 0 or number == certain or rng.random() < 0.5):
                    width = rng.integers(8, 13) / 10
                    door = round(rng.uniform(low + 0.5, high - 0.4 - width), 1)
                    stops[1:1] = [door, door + width]
                    doors.append(_block(axis, at, at + _THICKNESS, door, door + width))
                walls += [
                    _block(axis, at, at + _THICKNESS, a, b)
                    for a, b in zip(stops[::2], stops[1::2], strict=True)
                ]
    furniture = [
        piece
        for x0, x1 in pairwise(lines[0])
        for y0, y1 in pairwise(lines[1])
        for piece in _furnish(np.array([x0 + _THICKNESS, y0 + _THICKNESS, x1, y1]), doors, rng)
    ]
    return Building(np.array(walls), np.array(furniture).reshape(-1, 5), np.array(doors))


def _block(axis: int, low: float, high: float, start: float, end: float) -> Array:
    return np.array([low, start, high, end] if axis == 0 else [start, low, end, high])


def _furnish(room: Array, doors: list[Array], rng: np.random.Generator) -> list[Array]:
    pieces: list[Array] = []
    for _ in range(8):
        size = rng.permutation([rng.integers(4, 9), rng.integers(7, 17)]) / 10
        corner = rng.uniform(room[:2], room[2:] - size).round(1)
        # A piece either touches a wall or leaves an aisle.
        corner = np.where(corner - room[:2] < _AISLE, room[:2], corner)
        corner = np.where(room[2:] - corner - size < _AISLE, room[2:] - size, corner)
        gaps = (np.maximum(other[:2] - corner - size, corner - other[2:4]).max() for other in doors + pieces)
        if len(pieces) < 3 and all(gap >= _AISLE for gap in gaps):
            pieces.append(np.array([*corner, *(corner + size), rng.uniform(0.45, 1.5)]))
    return pieces
