"""Boxes as geometry in the world: each edge is a plane through the camera that touches the object."""

from collections.abc import Sequence

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import View
from spaniel.localization.ranging import cast_range, depth_range, floor_range
from spaniel.perception.detection import Detection

EDGE_NOISE = 0.06
"""How far an edge of a box is off, as a share of the box."""
PIXEL_NOISE = 1.0
AIM_NOISE = 0.002
"""Radians by which a camera's orientation is off."""
_RANGE_NOISE = 0.02
_FLOOR_NOISE = 0.02
_BORDER = 0.006
"""A box that ends within this share of the image's size from its edge is taken to be cut off there."""
_SAME_BOX = 0.75
"""The overlap (IoU) above which two boxes show one thing."""

SIGHTING = np.dtype(
    [
        ("origin", float, 3),
        ("direction", float, 3),
        ("normals", float, (4, 3)),  # Of the left, top, right and bottom planes, pointing into the box.
        ("noise", float, 5),  # Of the four edges in radians, and of `reach` as a share of it.
        ("cut", float, 4),  # 1 for an edge at the image's border, past which the object may go on.
        ("angle", float),  # The geometric mean of the box's angular width and height.
        ("span", float),  # The larger of the two.
        ("reach", float),  # The distance to the object's centre; 0 if nothing tells it.
        ("measured", float),  # 1 if a sensor gave `reach`, 0 if it is a guess from the floor.
        ("travel", float),  # How far the cameras had come.
        ("score", float),
        ("weight", float),  # 0 marks an empty slot.
    ]
)

_EDGE_MIDDLES = np.array(
    [
        [[1, 0, 0, 0], [0, 0.5, 0, 0.5]],
        [[0.5, 0, 0.5, 0], [0, 1, 0, 0]],
        [[0, 0, 1, 0], [0, 0.5, 0, 0.5]],
        [[0.5, 0, 0.5, 0], [0, 0, 0, 1]],
    ]
).reshape(8, 4)
_EDGES, _AXES, _INWARD = np.arange(4), np.array([0, 1, 0, 1]), np.array([1.0, 1.0, -1.0, -1.0])


def distinct(detections: Sequence[Detection]) -> list[Detection]:
    """Keep the best of several boxes on one thing, as a detector gives when it doubts the label."""
    kept: list[Detection] = []
    for found in sorted(detections, key=lambda found: -found.score):
        x0, y0, x1, y1 = found.box
        for other in kept:
            u0, v0, u1, v1 = other.box
            if u0 < x1 and x0 < u1 and v0 < y1 and y0 < v1:
                common = (min(x1, u1) - max(x0, u0)) * (min(y1, v1) - max(y0, v0))
                if common > _SAME_BOX * ((x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - common):
                    break
        else:
            kept.append(found)
    return kept


def sight(view: View, detections: Sequence[Detection], travel: float, use_sensors: bool) -> Array:
    """One `SIGHTING` for each detection."""
    camera, pose = view.frame.intrinsics, view.frame.T_world_camera
    boxes = np.array([found.box for found in detections], float)
    middles = camera.unproject((boxes @ _EDGE_MIDDLES.T).reshape(-1, 4, 2))
    angles = np.arctan(middles[:, _EDGES, _AXES])
    normals = np.zeros((len(boxes), 4, 3))
    normals[:, _EDGES, _AXES] = _INWARD * np.cos(angles)
    normals[..., 2] = -_INWARD * np.sin(angles)
    rays = np.ones((len(boxes), 3))
    rays[:, :2] = np.tan((angles[:, :2] + angles[:, 2:]) / 2)
    length = np.sqrt((rays * rays).sum(1, keepdims=True))
    # An angle about an image axis overstates what lies far along that axis.
    sides = np.abs(angles[:, 2:] - angles[:, :2]) * np.sqrt(1 + rays[:, :2] ** 2) / length + 1e-6
    border = 1.0 + _BORDER * min(camera.width, camera.height)
    cut = boxes * _INWARD < (border, border, border - camera.width, border - camera.height)

    sightings: Array = np.zeros(len(boxes), SIGHTING)
    sightings["origin"] = pose.position
    sightings["direction"] = rays / length @ pose.rotation.T
    sightings["normals"] = normals @ pose.rotation.T
    sightings["cut"] = cut
    sightings["angle"] = angle = np.sqrt(sides[:, 0] * sides[:, 1])
    sightings["span"] = sides.max(1)
    # The part that is cut off may hold the object's extremes along the other axis too.
    doubt = 1.0 + (cut[:, :2] | cut[:, 2:])[:, 1 - _AXES]
    edges = EDGE_NOISE * doubt * (sides[:, _AXES] + angle[:, None]) / 2
    sightings["noise"][:, :4] = np.sqrt(edges**2 + (PIXEL_NOISE / camera.fx) ** 2 + AIM_NOISE**2)
    sightings["noise"][:, 4] = 1.0
    sightings["travel"] = travel
    sightings["score"] = [found.score for found in detections]
    sightings["weight"] = 1.0
    if view.floor is not None or (use_sensors and (view.cast or view.frame.depth is not None)):
        for sighting, found, side in zip(sightings, detections, sides.min(1), strict=True):
            _add_reach(sighting, view, found, min(side / 2, 0.5), use_sensors)
    return sightings


def _add_reach(sighting: Array, view: View, found: Detection, radius: float, use_sensors: bool) -> None:
    direction = sighting["direction"]
    surface = (cast_range(view, direction) or depth_range(view.frame, found)) if use_sensors else None
    upright = sighting["normals"][np.argmax(sighting["normals"][:, 2])]
    standing = max(float(upright @ direction), 0.0) if upright[2] > 0.5 else radius
    resting = floor_range(view, direction, standing)
    if surface is not None:
        reach, noise = surface / (1 - radius), np.hypot(_RANGE_NOISE / surface, 0.01 + radius / 2)
        # A ray that misses a small thing goes on to the floor, which still shows that the way there is free.
        if resting is not None and surface > resting:
            reach, noise = resting, max(noise, surface / resting - 1)
        sighting["reach"], sighting["noise"][4], sighting["measured"] = reach, noise, 1.0
    elif resting is not None:
        error = np.hypot(_FLOOR_NOISE / resting, sighting["noise"][:4].max())
        sighting["reach"], sighting["noise"][4] = resting, 2 * error / (standing - direction[2])
