"""One RGB-D frame, in the deck frame."""

from functools import cached_property, lru_cache
from typing import Protocol

import cv2
import numpy as np

from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.rgbd import smoothed
from spaniel.robot import Frame


@lru_cache(maxsize=2)
def _unit_depth_points(intrinsics: Intrinsics) -> Array:
    rows, columns = np.mgrid[: intrinsics.height, : intrinsics.width]
    return intrinsics.unproject(np.stack([columns, rows], axis=-1) + 0.5).astype(np.float32)


class Picture(Protocol):
    """What a book is named in: one view, or a whole case put together from several."""

    @property
    def lens(self) -> Intrinsics: ...

    def pixels(self, points: Array) -> Array: ...

    def sample(self, points: Array) -> tuple[Array, Array]: ...


class View:
    """A frame's pixels as points of the deck frame.

    Attributes:
        depth: the frame's depth, smoothed; 0 for no reading.
    """

    def __init__(self, frame: Frame, T_deck_camera: Pose, depth: Array | None = None) -> None:
        if frame.image is None or frame.image.ndim != 3 or frame.depth is None:
            raise GaveUp("no_image", f'The camera "{frame.camera}" does not give both colour and depth.')
        self.frame, self.image, self.T_deck_camera = frame, frame.image, T_deck_camera
        self.lens = frame.intrinsics
        self.depth = smoothed(frame.depth) if depth is None else depth

    def moved(self, T_deck_camera: Pose) -> "View":
        """The same frame, under another belief about where the camera is."""
        return View(self.frame, T_deck_camera, self.depth)

    @cached_property
    def grid(self) -> Array:
        """Each pixel's point (H, W, 3); NaN where there is no reading."""
        depth = np.where(self.depth > 0, self.depth, np.float32(np.nan))
        in_camera = _unit_depth_points(self.frame.intrinsics) * depth[..., None]
        pose = self.T_deck_camera
        return cv2.transform(in_camera, np.column_stack([pose.rotation, pose.position]))

    def points(self, mask: Array | None = None) -> Array:
        """The points (N, 3) of the pixels that have a reading, within `mask` if one is given."""
        found: Array = self.grid[self.depth > 0 if mask is None else mask & (self.depth > 0)]
        return found

    def near(self, centre: Array, reach: float) -> Array:
        """The points (N, 3) that lie within `reach` of `centre` across the row and in height."""
        across, up = (np.abs(self.grid[..., axis] - np.float32(centre[axis])) < reach for axis in (1, 2))
        found: Array = self.grid[across & up]
        return found

    def pixels(self, points: Array) -> Array:
        """Where points (..., 3) of the deck frame land in the image."""
        return self.frame.intrinsics.project(self.T_deck_camera.inverse().apply(points))

    def on_plane(self, pixel: tuple[float, float], x: float) -> Array:
        """The point at which a pixel's ray meets the upright plane at `x`."""
        eye, ray = (
            self.T_deck_camera.position,
            self.T_deck_camera.rotation @ self.frame.intrinsics.rays(pixel),
        )
        point: Array = eye + ray * (x - eye[0]) / ray[0]
        return point

    def sample(self, points: Array) -> tuple[Array, Array]:
        """The colours (H, W, 3), and the x of the surfaces (H, W), that are seen towards points (H, W, 3)."""
        where = (self.pixels(points) - 0.5).astype(np.float32)
        colours = cv2.remap(self.image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        surfaces = cv2.remap(self.grid, where, None, cv2.INTER_NEAREST, borderValue=(np.nan,) * 3)
        return colours, surfaces[..., 0]
