"""Exact clearance along a path, and turning lattice steps into curves."""

import math

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.robot import Footprint
from spaniel.robot.paths import LEVER, resampled

SPACING = 0.08
COMFORT = 0.16
"""The clearance that smoothing seeks, and beyond which clearances are not told apart."""
_WANDER = 0.5


def clearances(path: Array, points: Array, footprint: Footprint) -> Array:
    """The body's distance, at each pose, from the nearest obstacle point; negative for one inside it."""
    return _clearances(
        np.ascontiguousarray(path), beside(path, points), footprint.length / 2, footprint.width / 2
    )


def smoothed(path: Array, points: Array, footprint: Footprint, pinned: float) -> Array:
    """The path with its corners rounded. No pose ends up in a tighter spot than it was.

    Its end and its first `pinned` metres are kept.
    """
    points = beside(path, points)
    for rounds in (8, 20):
        path = resampled(path, SPACING)
        _relax(path, points, footprint.length / 2, footprint.width / 2, round(pinned / SPACING) + 1, rounds)
    return resampled(path, SPACING / 2)


def beside(path: Array, points: Array) -> Array:
    (x0, y0), (x1, y1) = path[:, :2].min(axis=0) - 1.5, path[:, :2].max(axis=0) + 1.5
    return _within(points, x0, y0, x1, y1)


@kernel
def _within(points: Array, x0: float, y0: float, x1: float, y1: float) -> Array:
    near, count = np.empty((len(points), 2)), 0
    for i in range(len(points)):
        near[count, 0], near[count, 1] = points[i, 0], points[i, 1]
        count += (x0 < points[i, 0] < x1) and (y0 < points[i, 1] < y1)
    return near[:count]


@kernel
def nearest(
    x: float, y: float, yaw: float, points: Array, long: float, wide: float, side: float = 0.0
) -> tuple[float, float, float, float]:
    """The clearance of a pose, and its gradient in x, y and yaw. A `side` of 1 or -1 heeds left or right alone."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    best, away_x, away_y, twist = COMFORT, 0.0, 0.0, 0.0
    for i in range(len(points)):
        dx, dy = points[i, 0] - x, points[i, 1] - y
        ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
        over, aside = abs(ahead) - long, abs(left) - wide
        distance = max(over, aside)
        if distance >= best or side * left < 0:
            continue
        nx, ny = (1.0, 0.0) if over > aside else (0.0, 1.0)
        if over > 0 and aside > 0:
            distance = math.hypot(over, aside)
            nx, ny = over / distance, aside / distance
        if distance < best:
            nx, ny = math.copysign(nx, -ahead), math.copysign(ny, -left)
            best, away_x, away_y, twist = (
                distance,
                cos * nx - sin * ny,
                sin * nx + cos * ny,
                ahead * ny - left * nx,
            )
    return best, away_x, away_y, twist


@kernel
def _clearances(path: Array, points: Array, long: float, wide: float) -> Array:
    result = np.empty(len(path))
    for i in range(len(path)):
        result[i] = nearest(path[i, 0], path[i, 1], path[i, 2], points, long, wide)[0]
    return result


@kernel
def neighbours(path: Array, points: Array, reach: float) -> tuple[Array, Array]:
    """The points within reach of each pose, one pose's after another's, and where each pose's begin (N + 1,)."""
    near, starts = np.empty((64 * len(path) + len(points), 2)), np.zeros(len(path) + 1, np.int64)
    for i in range(len(path)):
        count = starts[i]
        if count + len(points) > len(near):
            near = np.concatenate((near, near))
        for k in range(len(points)):
            near[count, 0], near[count, 1] = points[k, 0], points[k, 1]
            count += (points[k, 0] - path[i, 0]) ** 2 + (points[k, 1] - path[i, 1]) ** 2 < reach**2
        starts[i + 1] = count
    return near, starts


@kernel
def _relax(path: Array, points: Array, long: float, wide: float, first: int, rounds: int) -> None:
    near, counts = neighbours(path, points, math.hypot(long, wide) + COMFORT + _WANDER)
    for _ in range(rounds):
        for i in range(first, len(path) - 1):
            around = near[counts[i] : counts[i + 1]]
            x, y, yaw = path[i, 0], path[i, 1], path[i, 2]
            now, away_x, away_y, twist = nearest(x, y, yaw, around, long, wide)
            push = min(0.15 * (COMFORT - now), 0.012)
            # The body is fastest facing along the path, unless it is backing or turning on the spot.
            dx, dy = path[i + 1, 0] - path[i - 1, 0], path[i + 1, 1] - path[i - 1, 1]
            askew = (math.atan2(dy, dx) - yaw + math.pi) % math.tau - math.pi
            facing = 0.1 * askew * (abs(askew) < 1.0 and dx * dx + dy * dy > SPACING**2)
            for pull in (0.5, 0.15, 0.0):
                new_x = x + pull * (path[i - 1, 0] + path[i + 1, 0] - 2 * x) + push * away_x
                new_y = y + pull * (path[i - 1, 1] + path[i + 1, 1] - 2 * y) + push * away_y
                new_yaw = (
                    yaw
                    + pull * (path[i - 1, 2] + path[i + 1, 2] - 2 * yaw + facing)
                    + push * twist / LEVER**2 / 2
                )
                if nearest(new_x, new_y, new_yaw, around, long, wide)[0] >= min(now, 0.075):
                    path[i, 0], path[i, 1], path[i, 2] = new_x, new_y, new_yaw
                    break
