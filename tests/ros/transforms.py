"""Publishes the tf of the camera in peer.py, which slides from side to side, until it is killed.

With an argument, it also publishes that camera's info and the box of a mug.
"""

import math
import sys
import time

from spaniel.drivers.ros import markers
from spaniel.drivers.ros.node import Node
from spaniel.formats import ros_types
from spaniel.formats.ros_messages import camera_info_message, header, tf_message
from spaniel.geometry import Intrinsics, Pose
from spaniel.perception.detection import Detection

with Node("odometry") as node:
    node.advertise("/tf", ros_types.TF)
    node.advertise("/tf_static", ros_types.TF, latched=True)
    mount = Pose.looking_at((0, 0, 0.5), (1, 0, 0.5))
    node.publish("/tf_static", tf_message(0.0, [("base_link", "camera_optical", mount)]))
    while True:
        now = time.time()
        node.publish(
            "/tf", tf_message(now, [("odom", "base_link", Pose.from_planar(0, -0.5 * math.sin(now), 0))])
        )
        if sys.argv[1:]:
            node.advertise("/camera_info", ros_types.CAMERA_INFO)
            node.advertise("/detections", ros_types.DETECTIONS)
            head, x = header(now, "camera_optical"), 320 + 500 * (0.2 - 0.5 * math.sin(now)) / 2
            node.publish("/camera_info", camera_info_message(head, Intrinsics.centred(640, 480, 500.0)))
            node.publish(
                "/detections", markers.detections(head, [Detection("mug", 0.9, (x - 15, 300, x + 15, 330))])
            )
        time.sleep(0.04)
