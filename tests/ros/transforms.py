"""Publishes the tf of the camera in peer.py, which slides from side to side, until it is killed."""

import math
import time

from spaniel.drivers.ros.node import Node
from spaniel.formats import ros_types
from spaniel.formats.ros_messages import tf_message
from spaniel.geometry import Pose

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
        time.sleep(0.04)
