"""Which floor a camera shows well enough to find things on."""

import math

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.geometry.grid import Grid
from spaniel.perception.detection import inside_margin

SMALLEST = 0.05
LEAST_PIXELS = 8.0
MOST_BLUR = 8.0
"""Floor is seen if a cube of SMALLEST metres on it spans LEAST_PIXELS, blurred by under MOST_BLUR pixels."""


def sight_range(intrinsics: Intrinsics) -> float:
    return intrinsics.fx * SMALLEST / LEAST_PIXELS


def in_view(points: Array, intrinsics: Intrinsics, T_world_camera: Pose) -> tuple[Array, Array]:
    """Which of the points (N, 3) are in range and inside the margin; and all of them in the camera's frame."""
    local = T_world_camera.inverse().apply(points)
    shown = (local[:, 2] > 0.05) & (np.einsum("ij,ij->i", local, local) <= sight_range(intrinsics) ** 2)
    shown[shown] = inside_margin(intrinsics.project(local[shown]), intrinsics)
    return shown, local


def in_line_of_sight(grid: Grid, transparent: Array, eyes: Array, points: Array) -> Array:
    """For pairs of eyes and points (N, 2), either of which may be single: is every cell between transparent?"""
    corner = (grid.x, grid.y)
    starts, ends = np.broadcast_arrays(
        (eyes[..., :2] - corner) / grid.cell, (points[..., :2] - corner) / grid.cell
    )
    return _unbroken(transparent, np.array(starts, order="C"), np.array(ends, order="C"))


@kernel
def _unbroken(transparent: Array, starts: Array, ends: Array) -> Array:
    result = np.ones(len(starts), np.bool_)
    for i in range(len(starts)):
        dx, dy = ends[i, 0] - starts[i, 0], ends[i, 1] - starts[i, 1]
        count = int(2 * math.hypot(dx, dy)) + 1
        last_row, last_column = int(ends[i, 1]), int(ends[i, 0])
        for k in range(1, count):
            row, column = int(starts[i, 1] + dy * k / count), int(starts[i, 0] + dx * k / count)
            if not transparent[row, column] and (row != last_row or column != last_column):
                result[i] = False
                break
    return result
