"""The depth that goes with a camera's frames, in that camera's pixels."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from spaniel.formats.bags import Message
from spaniel.geometry import Array, Intrinsics, Pose

_LOOK_AHEAD = 500_000_000
_KEPT = 90
_SAME_VIEW = 150_000_000
"""Nanoseconds by which a depth image's stamp may differ from its picture's."""


class DepthQueue:
    """Reads a depth topic a little ahead of the frames that ask for it."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._near: deque[Message] = deque(maxlen=_KEPT)

    def nearest(self, frame: Message) -> Message | None:
        while not self._near or (
            self._near[-1].received < frame.received + _LOOK_AHEAD
            and not frame.stamp <= self._near[-1].stamp <= frame.stamp + _SAME_VIEW
        ):
            if (message := next(self._messages, None)) is None:
                break
            self._near.append(message)
        best = min(reversed(self._near), key=lambda message: abs(message.stamp - frame.stamp), default=None)
        return best if best and abs(best.stamp - frame.stamp) <= _SAME_VIEW else None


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
