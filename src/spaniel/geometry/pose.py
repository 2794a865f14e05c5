"""Rigid transforms."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def wrap[Angle: (float, Array)](angle: Angle) -> Angle:
    """The same angle within [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


def rotation_about(axis: Literal["x", "y", "z"], angle: float) -> Array:
    """The 3 x 3 matrix that turns by `angle` about a coordinate axis."""
    c, s = math.cos(angle), math.sin(angle)
    if axis == "x":
        return np.array([[1.0, 0.0, 0.0], [0.0, c, -s], [0.0, s, c]])
    if axis == "y":
        return np.array([[c, 0.0, s], [0.0, 1.0, 0.0], [-s, 0.0, c]])
    return np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])


@dataclass(frozen=True, eq=False, slots=True)
class Pose:
    """A rotation (3, 3) followed by a translation (3,). `Pose()` is the identity."""

    rotation: Array = field(default_factory=lambda: np.eye(3))
    position: Array = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def from_wxyz(cls, position: ArrayLike, wxyz: ArrayLike) -> Pose:
        """From a quaternion of any non-zero length, scalar first (MuJoCo, Spot)."""
        w, x, y, z = np.asarray(wxyz, float).tolist()
        s = 2.0 / (w * w + x * x + y * y + z * z)
        rotation = [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
        return cls(np.array(rotation), np.array(position, float))

    @classmethod
    def from_xyzw(cls, position: ArrayLike, xyzw: ArrayLike) -> Pose:
        """From a quaternion of any non-zero length, scalar last (ROS)."""
        return cls.from_wxyz(position, np.asarray(xyzw, float)[[3, 0, 1, 2]])

    @classmethod
    def from_planar(cls, x: float, y: float, yaw: float, z: float = 0.0) -> Pose:
        """A level pose."""
        return cls(rotation_about("z", yaw), np.array([x, y, z], float))

    @classmethod
    def looking_at(cls, eye: ArrayLike, target: ArrayLike) -> Pose:
        """An upright optical frame (z forward, x right, y down) at `eye`."""
        forward = np.subtract(target, eye, dtype=float)
        forward /= np.linalg.norm(forward)
        heading = math.atan2(forward[1], forward[0])
        right = np.array([math.sin(heading), -math.cos(heading), 0.0])
        return cls(np.column_stack([right, np.cross(forward, right), forward]), np.array(eye, float))

    def __matmul__(self, other: Pose) -> Pose:
        return Pose(self.rotation @ other.rotation, self.rotation @ other.position + self.position)

    def inverse(self) -> Pose:
        return Pose(self.rotation.T, -self.position @ self.rotation)

    def apply(self, points: ArrayLike) -> Array:
        """Carry points (..., 3) into the destination frame."""
        moved: Array = np.asarray(points) @ self.rotation.T + self.position
        return moved

    def shifted(self, offset: ArrayLike) -> Pose:
        """The same orientation, moved by `offset` in the destination frame."""
        return Pose(self.rotation, self.position + np.asarray(offset))

    @property
    def yaw(self) -> float:
        return math.atan2(self.rotation[1, 0], self.rotation[0, 0])

    @property
    def planar(self) -> Array:
        """x, y and yaw."""
        return np.array([self.position[0], self.position[1], self.yaw])

    @property
    def wxyz(self) -> Array:
        """The unit quaternion, with w >= 0."""
        (a, b, c), (d, e, f), (g, h, i) = self.rotation.tolist()
        # Each row is the quaternion times one of its own components; the largest is the best conditioned.
        rows = (
            (1 + a + e + i, h - f, c - g, d - b),
            (h - f, 1 + a - e - i, b + d, c + g),
            (c - g, b + d, 1 - a + e - i, f + h),
            (d - b, c + g, f + h, 1 - a - e + i),
        )
        row = rows[max(range(4), key=lambda k: rows[k][k])]
        unit: Array = np.array(row) / math.copysign(math.hypot(*row), row[0])
        return unit

    @property
    def xyzw(self) -> Array:
        return self.wxyz[[1, 2, 3, 0]]

    def angle_to(self, other: Pose) -> float:
        """The geodesic angle between the two orientations."""
        cosine = (float(np.vdot(self.rotation, other.rotation)) - 1.0) / 2.0
        return math.acos(max(-1.0, min(1.0, cosine)))

    def distance_to(self, other: Pose) -> float:
        return math.dist(self.position, other.position)

    def towards(self, other: Pose, share: float) -> Pose:
        """The pose `share` of the way to `other`, along a straight line and the shortest turn."""
        w, *vector = Pose(self.rotation.T @ other.rotation).wxyz.tolist()
        length = math.hypot(*vector)
        half = share * math.atan2(length, w)
        scale = math.sin(half) / length if length else 0.0
        position = self.position + share * (other.position - self.position)
        turn = Pose.from_wxyz(position, [math.cos(half), *(scale * part for part in vector)])
        return Pose(self.rotation @ turn.rotation, position)
