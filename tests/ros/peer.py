"""A real rclpy node, run by another Python. It prints what it learnt as JSON.

`watch` is RViz2's part: it waits for an object's marker, clicks it, and waits for it to go.
`camera` is a robot's part too: it circles a red ball and publishes images, camera info and tf.
"""

import json
import math
import sys
import time

import numpy as np
import rclpy
from geometry_msgs.msg import PointStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TOPICS = {
    "objects": MarkerArray,
    "rays": MarkerArray,
    "crossings": MarkerArray,
    "map": OccupancyGrid,
    "path": Path,
    "status": String,
    "tree": String,
    "hand/camera_info": CameraInfo,
}
PATIENCE = 240.0


def until(node, condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > end:
            sys.exit("the peer waited in vain")
        rclpy.spin_once(node, timeout_sec=0.1)
    return result


def watch(node, needed):
    heard = {}
    for topic, kind in TOPICS.items():
        qos = 10 if kind is CameraInfo else LATCHED
        node.create_subscription(
            kind, f"/spaniel/{topic}", lambda got, at=topic: heard.update({at: got}), qos
        )
    clicks = node.create_publisher(PointStamped, "/clicked_point", 5)

    def spheres():
        markers = heard["objects"].markers if "objects" in heard else []
        return [each for each in markers if each.type == Marker.SPHERE and each.color.a == 1.0]

    until(node, lambda: spheres() and set(needed) <= heard.keys() and len(heard["crossings"].markers) > 1)
    until(node, lambda: clicks.get_subscription_count() and len(node.get_node_names()) > 1)
    target = spheres()[0]
    report = {
        "nodes": node.get_node_names(),
        "types": dict(node.get_topic_names_and_types()),
        "frame": target.header.frame_id,
        "label": target.text,
        "position": [getattr(target.pose.position, axis) for axis in "xyz"],
        "arrows": sum(each.type == Marker.ARROW and len(each.points) == 2 for each in heard["rays"].markers),
        "crossings": len(heard["crossings"].markers[1].points),
        "cells": sorted(set(heard["map"].data)) if "map" in heard else None,
        "tree": heard["tree"].data if "tree" in heard else None,
    }
    clicks.publish(PointStamped(header=target.header, point=target.pose.position))
    until(node, lambda: all(each.id != target.id for each in spheres()))
    return report


def camera(node):
    """rclpy's wheels have no tf2_msgs, so the test's own node sends the transforms, from the same formula."""
    images = node.create_publisher(Image, "/camera/image_raw", rclpy.qos.qos_profile_sensor_data)
    infos = node.create_publisher(CameraInfo, "/camera/camera_info", 10)

    def shoot():
        now = node.get_clock().now()
        across = 0.5 * math.sin(now.nanoseconds / 1e9)
        rows, columns = np.mgrid[:120, :160] + 0.5
        ball = np.hypot(columns - 80 - 150 * (0.2 - across) / 2, rows - 60 - 150 * 0.3 / 2) < 8
        image = Image(height=120, width=160, encoding="rgb8", step=480)
        image.data = np.where(ball[..., None], (220, 20, 20), 128).astype(np.uint8).tobytes()
        image.header.stamp, image.header.frame_id = now.to_msg(), "camera_optical"
        images.publish(image)
        lens = [150.0, 0.0, 80.0, 0.0, 150.0, 60.0, 0.0, 0.0, 1.0]
        infos.publish(CameraInfo(header=image.header, height=120, width=160, k=lens))

    node.create_timer(0.2, shoot)


rclpy.init()
peer = rclpy.create_node("peer")
if sys.argv[1] != "watch":
    camera(peer)
print(json.dumps(watch(peer, TOPICS if sys.argv[1] == "watch" else ["rays", "crossings"])))
