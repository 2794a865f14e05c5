"""A small scene, filmed into sequence folders and into bags of every kind."""

import json
import math
from functools import cache

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from spaniel import Detection, Intrinsics, Pose
from spaniel.formats.ros_types import VISION_LAYOUTS
from spaniel.robot import Frame

COLOURS = {"ball": (220, 20, 20), "cube": (20, 50, 220), "bottle": (20, 220, 40)}
_TURNS = np.linspace(0, math.tau, 48, endpoint=False)


class Scene:
    """Three balls, named for the blob detector's colours, and a robot that walks round them at 10 Hz."""

    radius = 0.06
    mount = Pose.looking_at([0.2, 0.0, 0.5], [1.7, 0.0, 0.0])

    def __init__(self):
        self.camera = Intrinsics.centred(320, 240, 260.0)
        self.things = [("ball", (0.0, 0.3, 0.06)), ("bottle", (0.1, -0.3, 0.06)), ("cube", (-0.3, 0.0, 0.06))]
        self.times = (np.arange(20) * 0.1 + 0.013).tolist()

    def body(self, t):
        return Pose.from_planar(-1.7 * math.cos(0.7 * t), -1.7 * math.sin(0.7 * t), 0.7 * t)

    def pose(self, t):
        return self.body(t) @ self.mount

    def outlines(self, pose, camera=None):
        for label, centre in self.things:
            point = pose.inverse().apply(centre)
            if point[2] > 2 * self.radius:
                axes = np.linalg.svd(point[None])[2]
                circle = np.cos(_TURNS)[:, None] * axes[1] + np.sin(_TURNS)[:, None] * axes[2]
                yield label, point, (camera or self.camera).project(point + self.radius * circle)

    def boxes(self, pose):
        size = (self.camera.width, self.camera.height)
        boxes = [(label, np.clip([p.min(0), p.max(0)], 0, size)) for label, _, p in self.outlines(pose)]
        return [
            Detection(label, 0.9, tuple(box.ravel().tolist()))
            for label, box in boxes
            if (box[1] - box[0]).all()
        ]

    def frame(self, t, pose=None, depth=None):
        return Frame("hand", t, self.camera, pose or self.pose(t), None, depth)

    def image(self, pose):
        image = np.full((self.camera.height, self.camera.width, 3), 128, np.uint8)
        for label, _, points in self.outlines(pose):
            cv2.fillConvexPoly(image, np.rint((points - 0.5) * 16).astype(np.int32), COLOURS[label], shift=4)
        return image

    def depth(self, pose, camera=None):
        camera = camera or self.camera
        depth = np.full((camera.height, camera.width), 3.5, np.float32)
        for _, point, points in self.outlines(pose, camera):
            cv2.fillConvexPoly(depth, np.rint(points - 0.5).astype(np.int32), point[2] - self.radius)
        return depth

    def lines(self):
        return [
            {
                "t": t,
                "position": self.pose(t).position.tolist(),
                "quaternion": self.pose(t).xyzw.tolist(),
                "detections": [
                    {"label": d.label, "score": d.score, "box": d.box} for d in self.boxes(self.pose(t))
                ],
            }
            for t in self.times
        ]

    def sequence(self, folder, lines=None):
        folder.mkdir()
        keys = ("width", "height", "fx", "fy", "cx", "cy", "distortion")
        (folder / "camera.json").write_text(json.dumps({key: getattr(self.camera, key) for key in keys}))
        lines = self.lines() if lines is None else lines
        (folder / "frames.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return folder

    def check(self, outcome, within=0.005, labels=True):
        status, result = outcome
        assert status == 0, result
        assert len(result["objects"]) == len(self.things), result
        for label, centre in self.things:
            found = min(result["objects"], key=lambda each: math.dist(each["position"], centre))
            assert math.dist(found["position"], centre) < within
            assert found["label"] == label or not labels
        return result


@cache
def _types(distribution):
    store = get_typestore(Stores.ROS1_NOETIC if distribution == "noetic" else Stores.ROS2_HUMBLE)
    texts = {f"vision_msgs/msg/{name}": text for name, text in VISION_LAYOUTS[distribution].items()}
    if distribution == "noetic":
        texts["tf2_msgs/msg/TFMessage"] = "geometry_msgs/TransformStamped[] transforms"
    store.register({k: v for name, text in texts.items() for k, v in get_types_from_msg(text, name).items()})
    return store


class Tape:
    """Messages as (topic, type, seconds of receipt, fields). Fields that are left out are zero."""

    def __init__(self, scene):
        self.scene, self.messages = scene, []

    def add(self, topic, kind, t, frame, delay=0.0, **fields):
        seconds, nanoseconds = divmod(round((1000 + t) * 1e9), 10**9)
        header = {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame}
        if kind == "tf2_msgs/TFMessage":
            fields = {"transforms": [fields | {"header": header}]}
        self.messages.append([topic, kind.replace("/", "/msg/"), t + delay, fields | {"header": header}])
        return self

    def link(self, parent, child, pose, t=None):
        transform = {"translation": _xyzw(pose.position), "rotation": _xyzw(pose.xyzw)}
        topic = "/tf_static" if t is None else "/tf"
        return self.add(
            topic, "tf2_msgs/TFMessage", t or 0.0, parent, child_frame_id=child, transform=transform
        )

    def tf(self, mounted=True):
        for t in np.arange(-2, 45) * 0.05:
            self.link("odom", "base_link", self.scene.body(t), t)
        return self.link("base_link", "cam_optical", self.scene.mount) if mounted else self

    def poses(self, topic, odometry=True):
        for t in np.arange(-2, 45) * 0.05:
            pose = {
                "position": _xyzw(self.scene.body(t).position),
                "orientation": _xyzw(self.scene.body(t).xyzw),
            }
            if odometry:
                self.add(
                    topic, "nav_msgs/Odometry", t, "odom", child_frame_id="base_link", pose={"pose": pose}
                )
            else:
                self.add(topic, "geometry_msgs/PoseStamped", t, "map", pose=pose)
        return self

    def info(self, folder="/cam", frame="cam_optical", camera=None):
        camera = camera or self.scene.camera
        k, p = camera.matrix.ravel(), np.column_stack([camera.matrix, np.zeros(3)]).ravel()
        fields = {
            "width": camera.width,
            "height": camera.height,
            "k": k,
            "p": p,
            "d": np.array(camera.distortion),
        }
        return self.add(f"{folder}/camera_info", "sensor_msgs/CameraInfo", 0.0, frame, **fields)

    def boxes(self, topic="/detections", frame="cam_optical"):
        for t in self.scene.times:
            detections = []
            for found in self.scene.boxes(self.scene.pose(t)):
                x0, y0, x1, y1 = found.box
                guess = {"class_id": found.label, "id": found.label, "score": found.score}
                centre = {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2}
                box = {"center": centre | {"position": centre}, "size_x": x1 - x0, "size_y": y1 - y0}
                detections.append({"results": [guess | {"hypothesis": guess}], "bbox": box})
            self.add(topic, "vision_msgs/Detection2DArray", t, frame, 0.15, detections=detections)
        return self

    def images(self, topic="/cam/image_raw", frame="cam_optical"):
        for t in self.scene.times:
            self.pixels(topic, t, frame, self.scene.image(self.scene.pose(t)), "rgb8")
        return self

    def depth(self, folder, frame, camera, T_camera_depth, scale=1000):
        for t in self.scene.times:
            depth = self.scene.depth(self.scene.pose(t + 0.02) @ T_camera_depth, camera) * scale
            self.pixels(f"{folder}/image", t + 0.02, frame, depth.astype("<u2"), "16UC1")
        return self.info(folder, frame, camera)

    def pixels(self, topic, t, frame, pixels, encoding):
        if topic.endswith("compressed"):
            data = cv2.imencode(".png", pixels[..., ::-1])[1].ravel()
            return self.add(topic, "sensor_msgs/CompressedImage", t, frame, 0.1, format="png", data=data)
        fields = {"height": len(pixels), "width": pixels.shape[1], "data": pixels.ravel().view(np.uint8)}
        return self.add(topic, "sensor_msgs/Image", t, frame, 0.1, encoding=encoding, **fields)

    def write(self, path, storage="mcap", distribution="humble", compression=None):
        ros1 = storage == "bag"
        store = _types("noetic" if ros1 else distribution)
        if ros1:
            writer = rosbag1.Writer(path := path.with_suffix(".bag"))
            writer.chunk_threshold = 4000
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
            if compression:
                writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        connections = {}
        with writer:
            for topic, kind, t, fields in sorted(self.messages, key=lambda message: message[2]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=store)
                data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(
                    _build(store, kind, fields), kind
                )
                writer.write(connections[topic], round((1000 + t) * 1e9), data)
        return path


def _xyzw(values):
    return dict(zip("xyzw", values.tolist(), strict=False))


def _build(store, kind, fields):
    values = {}
    for name, (node, detail) in store.fielddefs[kind][1]:
        given = fields.get(name.lower())
        if node.name == "NAME":
            values[name] = _build(store, detail, given or {})
        elif node.name == "BASE" and detail[0] == "string":
            values[name] = given or ""
        elif node.name == "BASE":
            values[name] = list(COLOURS).index(given) if isinstance(given, str) else given or 0
        elif detail[0][0].name == "NAME":
            values[name] = [_build(store, detail[0][1], each) for each in given or ()]
        else:
            values[name] = np.zeros(detail[1], detail[0][1][0]) if given is None else given
    return store.types[kind](**values)


@pytest.fixture
def scene():
    return Scene()


@pytest.fixture
def tape(scene):
    return Tape(scene)
