"""Where the operator has forbidden the robot to go."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from spaniel.geometry import Array

_SPACING = 0.08


class Fence:
    """Keep-out polygons (N, 2), and a radius around the origin. The planner treats their edges as walls."""

    def __init__(self, keep_out: Sequence[Array] = (), radius: float = math.inf) -> None:
        self._polygons = [np.asarray(polygon, np.float32) for polygon in keep_out]
        self._radius = radius
        edges = [
            np.linspace(start, end, int(math.dist(start, end) / _SPACING) + 2)
            for polygon in keep_out
            for start, end in zip(polygon, np.roll(polygon, 1, axis=0), strict=True)
        ]
        if radius < math.inf:
            angles = np.arange(0, math.tau, _SPACING / radius)
            edges.append(radius * np.column_stack([np.cos(angles), np.sin(angles)]))
        self.points: Array = np.vstack([np.empty((0, 2)), *edges])

    def forbids(self, point: Array) -> bool:
        x, y = point[:2].tolist()
        inside = (cv2.pointPolygonTest(polygon, (x, y), False) >= 0 for polygon in self._polygons)
        return math.hypot(x, y) > self._radius or any(inside)
