"""How far away a box's object is, from a ray cast, a depth image or the floor."""

import math

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import View
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

_CORE = 0.6
"""The share of a box's width and height that is taken to be mostly object."""
_LEAST_READINGS = 3
_MOST_READINGS_A_SIDE = 32


def half_angle(frame: Frame, detection: Detection) -> float:
    """The radius of a ball that fits the box, as a share of its distance."""
    x0, y0, x1, y1 = detection.box
    return min(
        math.sin(math.atan(min((x1 - x0) / frame.intrinsics.fx, (y1 - y0) / frame.intrinsics.fy) / 2)), 0.5
    )


def box_size(frame: Frame, detection: Detection, point: Array) -> float:
    """The longer side of the box in metres, if its object is at a world point."""
    x0, y0, x1, y1 = detection.box
    pose, camera = frame.T_world_camera, frame.intrinsics
    return max((x1 - x0) / camera.fx, (y1 - y0) / camera.fy) * float(
        (point - pose.position) @ pose.rotation[:, 2]
    )


def centre_ray(frame: Frame, detection: Detection) -> Array:
    direction: Array = frame.T_world_camera.rotation @ frame.intrinsics.rays(detection.centre)
    return direction


def cast_range(view: View, direction: Array) -> float | None:
    """The distance to the nearest surface along a world ray from the camera."""
    origin = view.frame.T_world_camera.position
    if view.cast is None or (hit := view.cast(origin, direction)) is None:
        return None
    distance = math.dist(hit, origin)
    return distance if 0 < distance < math.inf else None


def depth_range(frame: Frame, detection: Detection) -> float | None:
    """The distance to the object's surface along the ray through the box's centre.

    Holes are left out, and the nearest layer that fills a good part of the box's core is taken. So neither
    the background that a small or misregistered box lets in, nor a few stray near readings, move the result.
    """
    if frame.depth is None:
        return None
    x0, y0, x1, y1 = detection.box
    (x, y), across, down = detection.centre, max(_CORE * (x1 - x0), 3) / 2, max(_CORE * (y1 - y0), 3) / 2
    stride = 1 + int(2 * max(across, down) / _MOST_READINGS_A_SIDE)
    rows = slice(max(round(y - down), 0), max(round(y + down), 0), stride)
    columns = slice(max(round(x - across), 0), max(round(x + across), 0), stride)
    patch = frame.depth[rows, columns]
    readings = np.sort(patch[(patch > 0) & np.isfinite(patch)])
    if len(readings) < _LEAST_READINGS:
        return None
    thickness = 0.04 + 2 * half_angle(frame, detection)
    ends = np.searchsorted(readings, readings * (1 + thickness), side="right")
    counts = ends - np.arange(len(readings))
    first = int(np.argmax(counts >= 0.4 * counts.max()))
    z = float(np.median(readings[first : ends[first]]))
    return z * float(np.linalg.norm(frame.intrinsics.unproject(detection.centre)))


def floor_range(view: View, direction: Array, radius: float) -> float | None:
    """The distance to the centre of a thing that rests on the floor; `radius` is a share of that distance."""
    if view.floor is None:
        return None
    height = float(view.frame.T_world_camera.position[2]) - view.floor
    slope = radius - float(direction[2])
    return height / slope if height > 0 and slope > 0.03 else None
