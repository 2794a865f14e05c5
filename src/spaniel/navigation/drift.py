"""Correcting odometry by matching depth to the map."""

import math

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array, Pose
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.obstacles import EVIDENCE, FINE, NORMAL_X, NORMAL_Y, WEIGHT, X, Y
from spaniel.navigation.scan import Scan

_PRIOR = np.diag(np.square([0.0, 0.0, 0.0, 0.006, math.radians(0.03)]))
_NOISE_A_METRE = np.diag(np.square([0.002, 0.002, math.radians(0.01), 2e-5, math.radians(1e-4)]))
_POINT_SIGMA = 0.06
"""Far above one point's noise, since the errors of a scan's points are not independent."""
_CELLS = 3
_OUTLIER = 0.06


class Drift:
    """A Kalman filter on the error of odometry: x, y and heading, and its bias in distance and in heading.

    Walls pin the pose to the map. The bias, learnt on the way, keeps the map itself from bending.
    """

    def __init__(self, T_odom_start: Pose) -> None:
        """The map's origin is the start. Heights stay as odometry gives them."""
        self.T_map_odom = Pose.from_planar(*T_odom_start.planar).inverse()
        self._covariance = _PRIOR.copy()
        self._bias = np.zeros(2)
        self._odometry: Array | None = None
        self._moving = False

    def predict(self, T_odom_body: Pose) -> None:
        """Account for the way walked since the last call."""
        before, self._odometry = self._odometry, T_odom_body.position
        if before is None:
            return
        dx, dy, _ = self.T_map_odom.rotation @ (self._odometry - before)
        distance = math.hypot(dx, dy)
        self._moving = distance > 1e-3
        motion = np.eye(5)
        motion[:3, 2:] = [[-dy, dx, 0], [dx, dy, 0], [1, 0, distance]]
        self._covariance = motion @ self._covariance @ motion.T + distance * _NOISE_A_METRE
        self._shift(motion[:3, 3:] @ self._bias)

    def correct(self, scan: Scan, floor: FloorMap) -> None:
        """Match a scan, made with the present correction, before it is added to the map."""
        if not self._moving or self._odometry is None:
            return
        centre = self.T_map_odom.apply(self._odometry)
        information, pull = np.zeros((5, 5)), np.zeros(5)
        _match(scan.walls, centre, floor.corner, floor.tall.slots, floor.tall.table, information, pull)
        covariance = np.linalg.solve(np.eye(5) + self._covariance @ information, self._covariance)
        self._covariance = (covariance + covariance.T) / 2
        change = self._covariance @ pull
        self._bias += change[3:]
        self._shift(change[:3])

    def _shift(self, change: Array) -> None:
        """Move the robot in the map by x and y, and turn it on the spot."""
        assert self._odometry is not None
        x, y, _ = self.T_map_odom.apply(self._odometry) + change * (1, 1, 0)
        turned = Pose.from_planar(0, 0, self.T_map_odom.yaw + change[2])
        offset = np.array([x, y, 0.0]) - turned.apply(self._odometry) * (1, 1, 0)
        self.T_map_odom = turned.shifted(offset)


@kernel
def _match(
    walls: Array, centre: Array, corner: Array, slots: Array, table: Array, information: Array, pull: Array
) -> None:
    """Add up the normal equations of each point's distance to the mapped surface that faces the same way."""
    for i in range(len(walls)):
        x, y, nx, ny = walls[i, 0], walls[i, 1], walls[i, 2], walls[i, 3]
        row, column = int((y - corner[1]) / FINE), int((x - corner[0]) / FINE)
        total = offset = mean_x = mean_y = 0.0
        for r in range(max(row - _CELLS, 0), min(row + _CELLS + 1, slots.shape[0])):
            for c in range(max(column - _CELLS, 0), min(column + _CELLS + 1, slots.shape[1])):
                slot = slots[r, c]
                mx, my = table[slot, NORMAL_X], table[slot, NORMAL_Y]
                if slot and table[slot, EVIDENCE] > 0 and mx * nx + my * ny > 0.75:
                    gap = ((table[slot, X] - x) * mx + (table[slot, Y] - y) * my) / math.hypot(mx, my)
                    weight = table[slot, WEIGHT] / (1 + (gap / _OUTLIER) ** 2)
                    total, offset = total + weight, offset + weight * gap
                    mean_x, mean_y = mean_x + weight * mx, mean_y + weight * my
        if total > 0.3:
            offset, length = offset / total, math.hypot(mean_x, mean_y)
            nx, ny = mean_x / length, mean_y / length
            gradient = (nx, ny, (x - centre[0]) * ny - (y - centre[1]) * nx)
            weight = 1 / _POINT_SIGMA**2 / (1 + (offset / _OUTLIER) ** 2)
            for a in range(3):
                pull[a] += weight * gradient[a] * offset
                for b in range(3):
                    information[a, b] += weight * gradient[a] * gradient[b]
