"""The pinhole camera model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from spaniel.geometry.pose import Array


@dataclass(frozen=True, slots=True)
class Intrinsics:
    """A camera in its optical frame: z forward, x right, y down.

    Pixel coordinates are continuous: the pixel in column i and row j has its centre at (i + 0.5, j + 0.5).
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """OpenCV's k1, k2, p1, p2, k3 (and k4, k5, k6); empty for an ideal lens."""

    @classmethod
    def centred(cls, width: int, height: int, focal: float) -> Intrinsics:
        return cls(width, height, focal, focal, width / 2, height / 2)

    def thinned(self) -> Intrinsics:
        """The lens of `image[::2, ::2]`."""
        size, centre = (
            ((self.width + 1) // 2, (self.height + 1) // 2),
            (self.cx / 2 + 0.25, self.cy / 2 + 0.25),
        )
        return Intrinsics(*size, self.fx / 2, self.fy / 2, *centre, self.distortion)

    def resized(self, width: int, height: int) -> Intrinsics:
        """The same camera after its image is resized."""
        sx, sy = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * sx,
            fy=self.fy * sy,
            cx=self.cx * sx,
            cy=self.cy * sy,
        )

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    def project(self, points: ArrayLike) -> Array:
        """Pixels (..., 2) of points (..., 3) that lie in front of the camera."""
        points = np.asarray(points, float)
        if any(self.distortion) and points.size:
            import cv2

            pixels, _ = cv2.projectPoints(
                points.reshape(-1, 3), np.zeros(3), np.zeros(3), self.matrix, np.array(self.distortion)
            )
            return pixels.reshape(*points.shape[:-1], 2)
        ideal: Array = points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        return ideal

    def unproject(self, pixels: ArrayLike) -> Array:
        """The points (..., 3) at z = 1 that land on `pixels` (..., 2)."""
        pixels = np.asarray(pixels, float)
        points = np.ones((*pixels.shape[:-1], 3))
        if any(self.distortion) and pixels.size:
            import cv2

            # OpenCV's five default iterations leave the corners of a wide lens pixels off.
            until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-3)
            ideal = cv2.undistortPoints(
                pixels.reshape(-1, 1, 2), self.matrix, np.array(self.distortion), criteria=until
            )
            points[..., :2] = ideal.reshape(pixels.shape)
        else:
            points[..., :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return points

    def rays(self, pixels: ArrayLike) -> Array:
        """Unit directions (..., 3) through `pixels` (..., 2)."""
        points = self.unproject(pixels)
        directions: Array = points / np.linalg.norm(points, axis=-1, keepdims=True)
        return directions

    def cloud(self, depth: Array, mask: Array | None = None) -> Array:
        """The points (N, 3) of a depth image's valid pixels, within `mask` if one is given."""
        rows, columns = np.nonzero(depth > 0 if mask is None else (depth > 0) & mask)
        points: Array = self.unproject(np.column_stack([columns, rows]) + 0.5) * depth[rows, columns, None]
        return points
