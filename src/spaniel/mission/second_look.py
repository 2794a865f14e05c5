"""A closer look at loose things that depth has found and the detector has passed over."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.sight import in_line_of_sight, in_view
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.upright import detect_in_part
from spaniel.robot import Frame

_AROUND = 0.2
_MOST = 3
_ZOOM = 2
_LEAST_SCORE = 0.3


def second_look(
    detector: Detector, frame: Frame, floor: FloorMap, found: Sequence[Detection]
) -> list[Detection]:
    """What the detector makes of an enlarged patch around each. A thing can match the floor in colour, not height.

    Depth has settled that something is there, so half of the detector's doubt is taken away.
    """
    lens, pose, more = frame.intrinsics, frame.T_world_camera, []
    points = np.pad(floor.low.points(), ((0, 0), (0, 1)), constant_values=floor.floor + 0.03)
    points = points[in_view(points, lens, pose)[0]]
    points = points[in_line_of_sight(floor.grid, floor.transparent(), pose.position, points)]
    for _ in range(_MOST):
        if not len(points):
            break
        near = np.linalg.norm(points - points[0], axis=1) < _AROUND
        local, points = pose.inverse().apply(points[near].mean(axis=0)), points[~near]
        pixel, half = lens.project(local), max(lens.fx * _AROUND / local[2], 40.0)
        if any(np.abs(one.centre - pixel).max() < half / 2 and one.score >= 0.5 for one in found):
            continue
        (left, top), (right, bottom) = np.maximum(pixel - half, 0).astype(int), (pixel + half).astype(int)
        for one in detect_in_part(detector, frame, np.s_[top:bottom, left:right], _ZOOM):
            x0, y0, x1, y1 = one.box
            whole = left + 1 < x0 and top + 1 < y0 and x1 < right - 1 and y1 < bottom - 1
            if whole and one.score >= _LEAST_SCORE and np.abs(one.centre - pixel).max() < half / 2:
                more.append(replace(one, score=(1 + one.score) / 2))
                break
    return more
