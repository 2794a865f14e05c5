"""ROS message definitions, and bytes to messages."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
DETECTIONS = "vision_msgs/msg/Detection2DArray"
TF = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
IMAGES = (IMAGE, COMPRESSED_IMAGE)
TRANSFORMS = (TF, "tf/msg/tfMessage")
POSES = (ODOMETRY, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")

_HEAD = "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\n"
_POSE = "\ngeometry_msgs/PoseWithCovariance pose"
_SIZE = " center\nfloat64 size_x\nfloat64 size_y"
_GALACTIC = {
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
    "Detection2D": _HEAD + "string id",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis" + _POSE,
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "BoundingBox2D": "geometry_msgs/Pose2D" + _SIZE,
}
VISION_LAYOUTS = {
    "humble": _GALACTIC
    | {
        "BoundingBox2D": "vision_msgs/Pose2D" + _SIZE,
        "Pose2D": "Point2D position\nfloat64 theta",
        "Point2D": "float64 x\nfloat64 y",
    },
    "galactic": _GALACTIC,
    "foxy": _GALACTIC
    | {
        "Detection2D": _HEAD + "sensor_msgs/Image source_img\nbool is_tracking\nstring tracking_id",
        "ObjectHypothesisWithPose": "string id\nfloat64 score" + _POSE,
    },
    "noetic": _GALACTIC
    | {
        "Detection2D": _HEAD + "sensor_msgs/Image source_img",
        "ObjectHypothesisWithPose": "int64 id\nfloat64 score" + _POSE,
    },
}
"""vision_msgs by distribution; those after Humble keep its layout."""


@dataclass(frozen=True)
class Channel:
    """A topic, with what is needed to decode it."""

    topic: str
    type: str
    definition: str = ""
    """As .msg or IDL text; empty if the recording holds none."""
    ros1: bool = False


@cache
def standard_types(vision: str | None = None) -> Typestore:
    """ROS 2's common messages, with vision_msgs as one of `VISION_LAYOUTS` has them."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    if vision is not None:
        types: dict[str, Any] = {}
        for name, text in VISION_LAYOUTS[vision].items():
            types |= get_types_from_msg(text, f"vision_msgs/msg/{name}")
        store.register(types)
    return store


@cache
def _embedded_types(name: str, definition: str) -> Typestore | None:
    store, rule = get_typestore(Stores.EMPTY), "=" * 80 + "\nIDL: "
    try:
        if definition.startswith(rule):
            for section in definition.split(rule)[1:]:
                store.register(get_types_from_idl(section.partition("\n")[2]))
        else:
            store.register(get_types_from_msg(definition, name))
    except TypesysError:
        return None
    return store


def _candidates(channel: Channel) -> Iterator[Typestore]:
    if channel.definition and (store := _embedded_types(channel.type, channel.definition)):
        yield store
    if not channel.ros1:
        yield from map(standard_types, VISION_LAYOUTS if channel.type == DETECTIONS else [None])


def decode(channel: Channel, data: bytes) -> Any:
    """The message, or None if the bytes fit no known layout of its type."""
    for store in _candidates(channel):
        with suppress(SerdeError, TypesysError, KeyError, IndexError):
            return (store.deserialize_ros1 if channel.ros1 else store.deserialize_cdr)(data, channel.type)
    return None


def build(kind: str, /, **fields: Any) -> Any:
    """A ROS 2 message of a type such as "std_msgs/Header"."""
    return standard_types().types[kind if "/msg/" in kind else kind.replace("/", "/msg/")](**fields)


def encode(message: Any) -> bytes:
    """A message from `build` in CDR, as bags and DDS carry it."""
    return bytes(standard_types().serialize_cdr(message, message.__msgtype__))
