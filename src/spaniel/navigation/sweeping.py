"""Bending a clear path into one that the body can walk without slowing down.

The poses are a fixed time apart, so first differences are speeds and second differences accelerations. Both are
made small by damped least squares, while obstacles push and the places to be passed pull.
"""

import math

import numpy as np
from scipy.linalg import solveh_banded

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.navigation.smoothing import COMFORT, SPACING, beside, nearest, neighbours
from spaniel.robot import Footprint, Speeds
from spaniel.robot.paths import resampled, step_seconds, steps

_APART = 0.14
"""The seconds between poses, at full speed."""
_SNUG = 0.09
_WEIGHTS = np.array([5.0, 2.2, 0.7, 3.0])
"""Of acceleration, of the turn's acceleration, of clearance below COMFORT, and of that below _SNUG."""
_HOLD, _PULL = 0.04, 0.6
"""How firmly each pose keeps its place, and one that passes a given place."""
_ROUNDS = 10
_BAND = 9


def swept(path: Array, points: Array, footprint: Footprint, speeds: Speeds, pinned: int, via: Array) -> Array:
    """The path (N, 3) with wide bends. Its end and its first `pinned` poses stay, and it passes near `via` (M, 2).

    It may graze what lies between two poses, so check it.
    """
    moves = steps(path)
    walking = step_seconds(moves * (1, 1, 0), path[:-1, 2], speeds)
    times = np.append(0.0, np.cumsum(np.hypot(walking, moves[:, 2] / speeds.turn)))
    marks = np.linspace(0, times[-1], int(times[-1] / _APART) + 2)
    first = int(np.searchsorted(marks, times[min(pinned, len(path)) - 1])) + 1
    if first >= len(marks) - 1:
        return path
    poses = start = np.column_stack([np.interp(marks, times, column) for column in path.T])
    holds = np.full(len(poses), _HOLD)
    holds[np.linalg.norm(poses[:, None, :2] - via, axis=2).argmin(axis=0)] = _PULL
    body = np.array([footprint.length / 2, footprint.width / 2])
    limits = np.array([speeds.forward, speeds.sideways, speeds.turn])
    points = beside(path, points)
    near, counts = neighbours(poses, points, math.hypot(*body) + COMFORT + 0.8)
    free, damping = slice(3 * first, -3), 0.02
    cost, slope, bands = _linearised(poses, start, holds, near, counts, body, limits, _WEIGHTS)
    for _ in range(_ROUNDS):
        system, tried = bands[:, free].copy(), poses.copy()
        system[0] += damping
        change = solveh_banded(system[: system.shape[1]], slope[free], lower=True, check_finite=False)
        tried.ravel()[free] -= change
        outcome = _linearised(tried, start, holds, near, counts, body, limits, _WEIGHTS)
        if outcome[0] < cost:
            poses, (cost, slope, bands), damping = tried, outcome, damping / 3
            if np.abs(change).max() < 0.01:
                break
        else:
            damping = 8 * damping + 0.05
    # Halving each step twice rounds the corners between them.
    for _ in range(2):
        quarters = (poses[:-1, None] + np.diff(poses, axis=0)[:, None] * [[0.25], [0.75]]).reshape(-1, 3)
        poses = np.vstack([poses[0], quarters, poses[-1]])
    return resampled(poses, SPACING / 2)


@kernel
def _add(slope: Array, bands: Array, at: int, row: Array, count: int, error: float) -> float:
    """Take in one error, whose derivatives by the unknowns from `at` on are `row[:count]`. Returns its square."""
    for a in range(count):
        if row[a] != 0:
            slope[at + a] += row[a] * error
            for b in range(a, count):
                bands[b - a, at + a] += row[a] * row[b]
    row[:] = 0
    return error * error


@kernel
def _linearised(
    poses: Array,
    start: Array,
    holds: Array,
    near: Array,
    counts: Array,
    body: Array,
    limits: Array,
    weights: Array,
) -> tuple[float, Array, Array]:
    """The cost, half its gradient, and the lower bands of its Gauss-Newton matrix."""
    cost, slope, bands, row = 0.0, np.zeros(poses.size), np.zeros((_BAND, poses.size)), np.zeros(_BAND)
    for i in range(len(poses) - 1):
        at, (x, y, yaw) = 3 * i, poses[i]
        dx, dy, turn = poses[i + 1, 0] - x, poses[i + 1, 1] - y, poses[i + 1, 2] - yaw
        for quarter in range(2):
            heading = yaw + turn / 2 + quarter * math.pi / 2
            cos, sin = math.cos(heading), math.sin(heading)
            along = cos * dx + sin * dy
            scale = 1 / limits[1 if quarter or along < 0 else 0]
            row[0], row[1], row[3], row[4] = -scale * cos, -scale * sin, scale * cos, scale * sin
            row[2] = row[5] = scale * (cos * dy - sin * dx) / 2
            cost += _add(slope, bands, at, row, 6, scale * along)
        row[2], row[5] = -1 / limits[2], 1 / limits[2]
        cost += _add(slope, bands, at, row, 6, turn / limits[2])
        for k in range(3 if i else 0):
            weight = weights[k // 2]
            row[0], row[3], row[6] = weight, -2 * weight, weight
            bend = poses[i - 1, k] - 2 * poses[i, k] + poses[i + 1, k]
            cost += _add(slope, bands, at - 3 + k, row, 7, weight * bend)
        for k in range(2):
            row[0] = holds[i]
            cost += _add(slope, bands, at + k, row, 1, holds[i] * (poses[i, k] - start[i, k]))
        for side in (-1.0, 1.0):
            gap, away_x, away_y, twist = nearest(
                x, y, yaw, near[counts[i] : counts[i + 1]], body[0], body[1], side
            )
            for weight, wanted in ((weights[2], COMFORT), (weights[3], _SNUG)):
                if gap < wanted:
                    row[0], row[1], row[2] = weight * away_x, weight * away_y, weight * twist
                    cost += _add(slope, bands, at, row, 3, weight * (gap - wanted))
    return cost, slope, bands
