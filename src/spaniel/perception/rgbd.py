"""Depth for the pixels of a colour image."""

from dataclasses import replace

import cv2
import numpy as np

from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.perception.upright import upright
from spaniel.robot import Camera, Frame

_SAME_MOMENT = 0.5


def smoothed(depth: Array) -> Array:
    """Close holes of a few pixels, then take a median, which cuts the noise to a quarter and keeps edges."""
    depth = depth.astype(np.float32)
    for _ in range(2):
        depth = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((3, 3), np.uint8)))
    return cv2.medianBlur(depth, 5)


def registered(depth: Array, own: Intrinsics, camera: Intrinsics, T_camera_depth: Pose) -> Array:
    """A depth image as another camera would see it. Pixels on which no point lands are holes."""
    if own == camera and T_camera_depth.distance_to(Pose()) < 1e-4 and T_camera_depth.angle_to(Pose()) < 1e-4:
        return depth
    points = T_camera_depth.apply(own.cloud(depth))
    # A lens model folds points that are far outside the view back into it.
    widest = np.abs(camera.unproject([[0, 0], [camera.width, camera.height]])[:, :2]).max(0)
    points = points[(np.abs(points[:, :2]) < 1.1 * widest * points[:, 2:]).all(1)]
    columns, rows = np.floor(camera.project(points)).astype(int).T
    inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
    nearest = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(nearest, (rows[inside], columns[inside]), points[inside, 2].astype(np.float32))
    return np.where(np.isfinite(nearest), nearest, np.float32(0))


class PairedCamera:
    """A `Camera` that gives upright RGB-D frames from a colour camera and a coarser depth camera beside it.

    The two are not exposed together, so it serves only while it is held still.
    """

    def __init__(self, colour: Camera, depth: Camera) -> None:
        self.intrinsics, self.on_hand, self.T_mount_camera = (
            colour.intrinsics,
            colour.on_hand,
            colour.T_mount_camera,
        )
        self._cameras = colour, depth
        self._newest: list[Frame | None] = [None, None]
        self._T_colour_depth = colour.T_mount_camera.inverse() @ depth.T_mount_camera

    def capture(self) -> Frame | None:
        self._newest = [new.capture() or old for new, old in zip(self._cameras, self._newest, strict=True)]
        colour, depth = self._newest
        if (
            colour is None
            or depth is None
            or depth.depth is None
            or abs(colour.time - depth.time) > _SAME_MOMENT
        ):
            return None
        lens = colour.intrinsics
        # Pixels a little larger than the depth camera's leave no holes between its points.
        scale = min(0.9 * depth.intrinsics.fx / lens.fx, 1.0)
        coarse = lens.resized(round(scale * lens.width), round(scale * lens.height))
        seen = registered(smoothed(depth.depth), depth.intrinsics, coarse, self._T_colour_depth)
        seen = cv2.resize(seen, (lens.width, lens.height), interpolation=cv2.INTER_NEAREST_EXACT)
        return upright(replace(colour, time=min(colour.time, depth.time), depth=seen))
