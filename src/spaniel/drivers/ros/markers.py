"""What RViz2 draws, as messages."""

import colorsys
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spaniel.drivers.ros.wire import message
from spaniel.geometry import Array, Pose
from spaniel.localization.crossings import GAP
from spaniel.localization.localizer import MapObject
from spaniel.navigation.floor_map import FloorMap
from spaniel.perception.detection import Detection

_ARROW, _SPHERE, _POINTS, _TEXT = 0, 2, 8, 9
_DELETE_ALL = 3
_LEAST_SIZE = 0.15
"""A smaller marker is hard to click."""
_RAY_LENGTH = 2.0


def objects(head: Any, entries: Iterable[MapObject]) -> Any:
    """A sphere and a label for each; doubtful ones are faint."""
    markers = []
    for entry in entries:
        hue = zlib.crc32(entry.label.encode(errors="replace")) % 360 / 360
        colour = _colour(*colorsys.hsv_to_rgb(hue, 0.8, 1.0), 1.0 if entry.confirmed else 0.35)
        size = min(max(entry.size, _LEAST_SIZE), 0.5)
        for space, kind, rise, scale in (
            ("objects", _SPHERE, 0.0, size),
            ("labels", _TEXT, size, _LEAST_SIZE),
        ):
            pose = pose_message(Pose().shifted(entry.position + np.array([0, 0, rise])))
            look = {"color": colour, "scale": _vector(scale, scale, scale), "text": entry.label}
            markers.append(_marker(head, space, entry.id, kind, pose=pose, **look))
    return _replacing(head, markers)


def rays(head: Any, lines: Sequence[tuple[Array, Array]]) -> Any:
    look = {"color": _colour(0.85, 0.2, 0.2, 0.6), "scale": _vector(0.006, 0.025, 0.05)}
    markers = [
        _marker(head, "rays", id, _ARROW, points=_points([origin, origin + _RAY_LENGTH * way]), **look)
        for id, (origin, way) in enumerate(lines)
    ]
    return _replacing(head, markers)


def crossings(head: Any, points: Array, gaps: Array) -> Any:
    """From yellow, where two rays meet, to red, where they only just count as crossing."""
    colours = [_colour(1.0, 1.0 - share, 0.0, 1.0) for share in np.clip(gaps / GAP, 0, 1).tolist()]
    look = {"colors": colours, "scale": _vector(0.015, 0.015, 0.0), "color": _colour(1, 1, 0, 1)}
    return _replacing(
        head, [_marker(head, "crossings", 0, _POINTS, points=_points(points), **look)] * bool(colours)
    )


def occupancy(head: Any, floor: FloorMap, T_map_mission: Pose) -> Any:
    grid = floor.grid
    cells = np.where(floor.walls(), 100, np.where(floor.known, 0, -1)).astype(np.int8)
    origin = pose_message(T_map_mission @ Pose().shifted([grid.x, grid.y, floor.floor]))
    info = message(
        "nav_msgs/MapMetaData", resolution=grid.cell, width=grid.columns, height=grid.rows, origin=origin
    )
    return message("nav_msgs/OccupancyGrid", header=head, info=info, data=cells.ravel())


def path(head: Any, poses: Array, T_map_mission: Pose) -> Any:
    """Planar poses (N, 3), drawn on the floor."""
    T_map_flat = Pose.from_planar(*T_map_mission.planar)
    stamped = [
        message(
            "geometry_msgs/PoseStamped", header=head, pose=pose_message(T_map_flat @ Pose.from_planar(*each))
        )
        for each in poses.tolist()
    ]
    return message("nav_msgs/Path", header=head, poses=stamped)


def detections(head: Any, found: Iterable[Detection]) -> Any:
    items = []
    for each in found:
        x0, y0, x1, y1 = map(float, each.box)
        centre = message("vision_msgs/Point2D", x=(x0 + x1) / 2, y=(y0 + y1) / 2)
        box = message(
            "vision_msgs/BoundingBox2D",
            center=message("vision_msgs/Pose2D", position=centre),
            size_x=x1 - x0,
            size_y=y1 - y0,
        )
        guess = message("vision_msgs/ObjectHypothesis", class_id=each.label, score=float(each.score))
        results = [message("vision_msgs/ObjectHypothesisWithPose", hypothesis=guess)]
        items.append(message("vision_msgs/Detection2D", header=head, results=results, bbox=box))
    return message("vision_msgs/Detection2DArray", header=head, detections=items)


def pose_message(pose: Pose) -> Any:
    turn = message("geometry_msgs/Quaternion", **dict(zip("xyzw", pose.xyzw.tolist(), strict=True)))
    return message("geometry_msgs/Pose", position=_points([pose.position])[0], orientation=turn)


def _marker(head: Any, space: str, id: int, kind: int, **fields: Any) -> Any:
    fields.setdefault("pose", pose_message(Pose()))
    return message("visualization_msgs/Marker", header=head, ns=space, id=int(id), type=kind, **fields)


def _replacing(head: Any, markers: list[Any]) -> Any:
    """Each array is whole, so that a late subscriber needs only the newest."""
    clear = message("visualization_msgs/Marker", header=head, action=_DELETE_ALL)
    return message("visualization_msgs/MarkerArray", markers=[clear, *markers])


def _points(points: Any) -> list[Any]:
    return [message("geometry_msgs/Point", x=x, y=y, z=z) for x, y, z in np.asarray(points).tolist()]


def _vector(x: float, y: float, z: float) -> Any:
    return message("geometry_msgs/Vector3", x=x, y=y, z=z)


def _colour(r: float, g: float, b: float, a: float) -> Any:
    return message("std_msgs/ColorRGBA", r=r, g=g, b=b, a=a)
