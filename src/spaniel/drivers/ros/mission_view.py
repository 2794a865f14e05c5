"""A mission on ROS 2 topics."""

import math
import time
from collections.abc import Callable

import numpy as np

from spaniel.drivers.ros import markers
from spaniel.drivers.ros.node import Node
from spaniel.drivers.ros.object_view import ObjectView
from spaniel.drivers.ros.wire import message
from spaniel.formats import ros_types
from spaniel.formats.ros_images import jpeg_message
from spaniel.formats.ros_messages import camera_info_message, header, tf_message
from spaniel.geometry import Pose
from spaniel.mission.events import Event, Looked, Steered, Ticked
from spaniel.mission.mission import Mission

FIXED_FRAME, BODY_FRAME = "map", "base_link"
_LATCHED = {
    "/spaniel/map": "nav_msgs/msg/OccupancyGrid",
    "/spaniel/path": "nav_msgs/msg/Path",
    "/spaniel/trail": "nav_msgs/msg/Path",
    "/spaniel/status": "std_msgs/msg/String",
    "/spaniel/tree": "std_msgs/msg/String",
}
_OF_A_CAMERA = {
    "camera_info": ros_types.CAMERA_INFO,
    "detections": ros_types.DETECTIONS,
    "image/compressed": ros_types.COMPRESSED_IMAGE,
}
_REFRESH_SECONDS = 0.5
_MOST_POSES = 150


class MissionView:
    """A listener. Stamps are on this computer's clock.

    Args:
        paced: hold the mission to real time, as a simulated one must be for a person to follow it.
    """

    def __init__(
        self, node: Node, mission: Mission, T_map_mission: Pose, paced: bool, warn: Callable[[str], None]
    ) -> None:
        self._node, self._mission, self._T_map_mission, self._paced = node, mission, T_map_mission, paced
        self._objects = ObjectView(node, FIXED_FRAME, T_map_mission, warn)
        self._refreshed, self._status, self._ahead = -math.inf, "starting", -math.inf
        node.advertise("/tf", ros_types.TF, depth=100)
        for topic, kind in _LATCHED.items():
            node.advertise(topic, kind, latched=True)
        for camera in mission.robot.cameras:
            for topic, kind in _OF_A_CAMERA.items():
                node.advertise(f"/spaniel/{camera}/{topic}", kind)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Looked):
            self._looked(event)
        elif isinstance(event, Steered):
            self._refreshed = -math.inf
        elif isinstance(event, Ticked):
            self._ticked(event)

    def refresh(self, status: str) -> None:
        node, mission, head = self._node, self._mission, header(time.time(), FIXED_FRAME)
        self._refreshed, self._status = time.monotonic(), status
        node.spin()
        self._objects.publish([*mission.agenda.entries(True), *mission.agenda.entries(False)])
        node.publish("/spaniel/map", markers.occupancy(head, mission.state.floor, self._T_map_mission))
        trail = np.reshape(mission.state.trail, (-1, 4))[:, 1:]
        for topic, poses in (("/spaniel/path", mission.walker.path[::4]), ("/spaniel/trail", trail)):
            node.publish(
                topic, markers.path(head, poses[:: len(poses) // _MOST_POSES + 1], self._T_map_mission)
            )
        node.publish("/spaniel/status", message("std_msgs/String", data=status))
        node.publish("/spaniel/tree", message("std_msgs/String", data=_tree_text(mission)))

    def _ticked(self, event: Ticked) -> None:
        if self._paced:
            self._ahead = max(self._ahead, time.monotonic() - event.time)
            time.sleep(max(event.time + self._ahead - time.monotonic(), 0.0))
        body = self._T_map_mission @ self._mission.robot.arm.state().T_world_body
        self._node.publish("/tf", tf_message(time.time(), [(FIXED_FRAME, BODY_FRAME, body)]))
        for place in self._objects.clicks():
            self._mission.steering.discard(place)
        status = event.step or self._status
        if status != self._status or time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self.refresh(status)

    def _looked(self, event: Looked) -> None:
        frame, node = event.frame, self._node
        stamp, name = (
            time.time() - (self._mission.robot.clock.now() - frame.time),
            f"{frame.camera}_optical_frame",
        )
        head, folder = header(stamp, name), f"/spaniel/{frame.camera}"
        node.publish(
            "/tf", tf_message(stamp, [(FIXED_FRAME, name, self._T_map_mission @ frame.T_world_camera)])
        )
        node.publish(f"{folder}/camera_info", camera_info_message(head, frame.intrinsics))
        node.publish(f"{folder}/detections", markers.detections(head, event.detections))
        if frame.image is not None and node.wanted(f"{folder}/image/compressed"):
            node.publish(f"{folder}/image/compressed", jpeg_message(head, frame.image))
        self._objects.saw(frame, event.detections)


def _tree_text(mission: Mission) -> str:
    """A line for each behaviour, with its status."""
    lines = []
    for branch in mission.tree.children:
        lines.append(f"{branch.name}: {branch.status.value}")
        lines += [f"  {leaf.name}: {leaf.status.value}" for leaf in branch.children]
    return "\n".join(lines)
