"""The next move from one RGB-D frame, when nothing is known of where the shelf is."""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.shelf.clearance import Lessons, plan
from spaniel.manipulation.shelf.events import Attempt, Step
from spaniel.manipulation.shelf.naming import ByPixel, ByPlace, Wanted, choose
from spaniel.manipulation.shelf.rows import fit_spines
from spaniel.manipulation.shelf.spines import Spine, outline_spine
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.segmenters import centroid
from spaniel.robot import Frame, GripperShape

_SQUARE_ON = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
_ANGLES = np.radians(np.arange(-44, 45, 4))


def camera_turned(yaw: float, pitch: float) -> Pose:
    """`T_deck_camera` of a camera that is turned to the left and then down from facing the shelf squarely."""
    return Pose(rotation_about("z", yaw) @ rotation_about("y", pitch) @ _SQUARE_ON)


def _normals(view: View) -> Array:
    """Unit normals (N, 3) of patches that are flat."""
    step = max(view.depth.shape[1] // 80, 2)
    points = cv2.GaussianBlur(view.grid, (5, 5), 0)[::step, ::step]
    left, right, up, down = points[1:-1, :-2], points[1:-1, 2:], points[:-2, 1:-1], points[2:, 1:-1]
    middle, across, along = points[1:-1, 1:-1], right - left, down - up
    bend = np.linalg.norm(left + right - 2 * middle, axis=2) + np.linalg.norm(up + down - 2 * middle, axis=2)
    flat = bend < 0.4 * np.minimum(np.linalg.norm(across, axis=2), np.linalg.norm(along, axis=2))
    normals = np.cross(across[flat], along[flat])
    unit: Array = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return unit


def shelf_axes(view: View) -> Pose:
    """`T_deck_camera`, less its position: the turn under 45 degrees that squares up most surfaces."""
    normals = _normals(view.moved(Pose()))

    def squareness(rotation: Array) -> float:
        return float((np.abs(normals[::4] @ rotation.T) ** 80).sum())

    turns = sorted(product(_ANGLES, _ANGLES), key=lambda turn: math.hypot(*turn))
    rotation = max((camera_turned(*turn).rotation for turn in turns), key=squareness)
    for tolerance in (15, 12, 10, 10, 10):
        turned = normals @ rotation.T
        axes = np.sign(turned) * (np.abs(turned) > math.cos(math.radians(tolerance)))
        # The old rotation settles what the surfaces leave open, as when only one plane is in view.
        u, _, vt = np.linalg.svd(axes.T @ normals + (1 + 0.01 * len(normals)) * rotation)
        rotation = u @ vt
    return Pose(rotation)


def _rows(view: View, masks: Sequence[Array], pixel: tuple[float, float]) -> list[list[Array]]:
    """The masks by deck, the deck nearest to a pixel first."""
    books = [(mask, spine) for mask in masks if (spine := outline_spine(view, mask)) is not None]
    rows: list[tuple[Spine, list[Array]]] = []
    for mask, spine in books:
        middle = (spine.bottom + spine.top) / 2
        if (row := next((row for first, row in rows if first.bottom < middle < first.top), None)) is None:
            rows.append((spine, row := []))
        row.append(mask)
    return sorted((row for _, row in rows), key=lambda row: min(math.dist(centroid(m), pixel) for m in row))


def advise(
    frame: Frame,
    masks: Sequence[Array],
    wanted: Wanted,
    shape: GripperShape,
    T_deck_camera: Pose | None = None,
) -> tuple[Step, Attempt]:
    """What `clearance` would do next. The outcome is "advised" if the step has a move.

    The row nearest to the middle of the image is tried first, and places are counted in that row alone.
    """
    view = View(frame, Pose())
    view, lens = view.moved(T_deck_camera or shelf_axes(view)), frame.intrinsics
    pixel = (wanted.x, wanted.y) if isinstance(wanted, ByPixel) else (lens.width / 2, lens.height / 2)
    rows = _rows(view, masks, pixel) or [[]]
    failures = []
    for row in rows[:1] if isinstance(wanted, ByPlace) else rows:
        spines, target = fit_spines(view, row), None
        try:
            target = choose(wanted, view, spines)
            move = plan(view, target, spines, shape, Lessons())
        except GaveUp as stop:
            failures.append((Step(view, target, None, masks, spines), Attempt(stop.outcome, str(stop))))
            if stop.outcome != "not_found":
                return failures[-1]
        else:
            doubt = "The fingers would push something that was not recognised as a book." * move.doubtful
            return Step(view, target, move, masks, spines), Attempt("advised", doubt)
    return failures[0]
