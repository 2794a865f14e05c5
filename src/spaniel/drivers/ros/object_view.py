"""An object map in RViz2: its objects, rays and crossings, and the operator's clicks."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from spaniel.drivers.ros import markers
from spaniel.drivers.ros.node import Node, Offer
from spaniel.formats import ros_types
from spaniel.formats.ros_messages import frame_name, header
from spaniel.geometry import Array, Pose
from spaniel.localization.crossings import Crossings
from spaniel.localization.localizer import MapObject, View
from spaniel.localization.ranging import centre_ray
from spaniel.perception.detection import Detection
from spaniel.robot import Frame

OBJECTS, RAYS, CROSSINGS, CLICKS = "/spaniel/objects", "/spaniel/rays", "/spaniel/crossings", "/clicked_point"
_POINT = "geometry_msgs/msg/PointStamped"
_MOST_RAYS, _MOST_CROSSINGS = 100, 1000


class ObjectView:
    """Takes and gives places in the map's own frame, which `T_fixed_own` carries into the frame `fixed`."""

    def __init__(self, node: Node, fixed: str, T_fixed_own: Pose, warn: Callable[[str], None]) -> None:
        self._node, self._fixed, self._T_fixed_own, self._warn = node, fixed, T_fixed_own, warn
        self._rays: deque[tuple[Array, Array]] = deque(maxlen=_MOST_RAYS)
        self._crossings, self._news = Crossings(), True
        for topic in (OBJECTS, RAYS, CROSSINGS):
            node.advertise(topic, "visualization_msgs/msg/MarkerArray", latched=True)
        node.subscribe(CLICKS, Offer(_POINT, reliable=True, latched=False))

    def saw(self, frame: Frame, found: Sequence[Detection]) -> None:
        """The crossings are for the eye, whichever method makes the map."""
        frame = Frame(frame.camera, frame.time, frame.intrinsics, self._T_fixed_own @ frame.T_world_camera)
        self._rays.extend((frame.T_world_camera.position, centre_ray(frame, each)) for each in found)
        self._crossings.observe(View(frame, found))
        self._news |= bool(found)

    def publish(self, entries: Sequence[MapObject]) -> None:
        head = header(time.time(), self._fixed)
        moved = (replace(each, position=self._T_fixed_own.apply(each.position)) for each in entries)
        self._node.publish(OBJECTS, markers.objects(head, moved))
        if self._news:
            points, gaps = self._crossings.crossings()
            self._node.publish(RAYS, markers.rays(head, self._rays))
            every = len(points) // _MOST_CROSSINGS + 1
            self._node.publish(CROSSINGS, markers.crossings(head, points[::every], gaps[::every]))
            self._crossings, self._news = Crossings() if every > 20 else self._crossings, False

    def clicks(self) -> list[Array]:
        places = []
        for data in self._node.take(CLICKS):
            if (click := ros_types.decode(ros_types.Channel(CLICKS, _POINT), data)) is None:
                continue
            point, frame = (
                np.array([click.point.x, click.point.y, click.point.z]),
                frame_name(click.header.frame_id),
            )
            if frame not in ("", self._fixed):
                self._warn(
                    f'A click in the frame "{frame}" was passed over. Set the fixed frame to "{self._fixed}".'
                )
            elif math.isfinite(point.sum()):
                places.append(self._T_fixed_own.inverse().apply(point))
        return places
