"""From a floor plan to boxes, and back."""

from typing import Any

import cv2
import numpy as np

from spaniel.formats.ros_map import FloorPlan
from spaniel.geometry import Array, Pose
from spaniel.sim.buildings import Building

_LONGEST = 3.0
"""A longer box would be near the camera too often for the ray caster to skip it."""
_THICKEST = 0.4
_DRAWN_CELL = 0.05


def plan_of(building: Building) -> FloorPlan:
    """The floor that a generated building leaves free."""
    blocks = np.rint(np.vstack([building.walls, building.furniture[:, :4]]) / _DRAWN_CELL).astype(int)
    free = np.ones((blocks[:, 3].max(), blocks[:, 2].max()), bool)
    for x0, y0, x1, y1 in blocks:
        free[y0:y1, x0:x1] = False
    return FloorPlan(free, _DRAWN_CELL, Pose())


def trimmed(plan: FloorPlan) -> FloorPlan:
    """The plan cut to its free cells, with a solid border."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(plan.free).view(np.uint8))
    border = int(_THICKEST / plan.resolution) + 1
    free = np.pad(plan.free[y : y + height, x : x + width], border)
    corner = Pose.from_planar((x - border) * plan.resolution, (y - border) * plan.resolution, 0.0)
    return FloorPlan(free, plan.resolution, plan.T_map_plan @ corner)


def wall_faces(plan: FloorPlan) -> Array:
    """Points (N, 2) on every face between free and solid cells, at most 5 cm apart."""
    free, faces = plan.free, []
    shares = np.linspace(0, 1, int(np.ceil(plan.resolution / 0.0505)) + 1)[:, None, None]
    for changes, start, along in (
        (free[:, 1:] != free[:, :-1], (1, 0), (0, 1)),
        (free[1:] != free[:-1], (0, 1), (1, 0)),
    ):
        faces.append((np.argwhere(changes)[:, ::-1] + start + shares * along).reshape(-1, 2))
    points: Array = np.unique(np.vstack(faces) @ (1, 1j)).view(float).reshape(-1, 2) * plan.resolution
    return points


def wall_boxes(free: Array, resolution: float) -> Array:
    """Boxes (N, 4) of x0, y0, x1, y1 that hold only solid cells, and every one that borders a free cell."""
    solid = ~free
    bare = solid & cv2.dilate(free.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    long, thick = (max(round(metres / resolution), 1) for metres in (_LONGEST, _THICKEST))
    boxes = []
    for row, column in np.argwhere(bare).tolist():
        if bare[row, column]:
            flat = _grown(solid, row, column, long, thick)
            upright = _grown(solid.T, column, row, long, thick)[::-1]
            rows, columns = max(flat, upright, key=lambda cells: np.count_nonzero(bare[cells]))
            bare[rows, columns] = False
            boxes.append((columns.start, rows.start, columns.stop, rows.stop))
    metres: Array = np.array(boxes) * resolution
    return metres


def _grown(solid: Array, row: int, column: int, long: int, thick: int) -> tuple[slice, slice]:
    """The run of solid cells along a row from one cell, thickened to both sides."""
    columns = slice(column, column + _run(solid[row, column : column + long]))
    above = _run(solid[row : row + thick, columns].all(axis=1))
    below = _run(solid[max(row - thick + 1, 0) : row + 1, columns][::-1].all(axis=1))
    return slice(row - below + 1, row + above), columns


def _run(cells: Any) -> int:
    """How many are set before the first that is not. The first is always set."""
    return int(cells.argmin()) or len(cells)
