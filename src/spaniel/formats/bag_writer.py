"""Frames to a ROS 2 bag, with the topic and frame names of spot_ros2."""

from pathlib import Path
from typing import Any, Self

from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from spaniel.errors import BadFileError
from spaniel.formats import ros_images, ros_messages, ros_types
from spaniel.geometry import Pose
from spaniel.robot.frame import Frame

FIXED_FRAME = "odom"


def optical_frame(frame: Frame) -> str:
    """What Spot calls the sensor that took a frame."""
    if frame.image is None:
        return "hand_depth_sensor" if frame.camera == "hand" else frame.camera
    return "hand_color_image_sensor" if frame.camera == "hand" else f"{frame.camera}_fisheye"


def frame_messages(frame: Frame) -> list[tuple[str, Any]]:
    """The topics and messages that carry one frame: its pose, calibration, image and depth."""
    name = optical_frame(frame)
    head = ros_messages.header(frame.time, name)
    info = ros_messages.camera_info_message(head, frame.intrinsics)
    links: list[tuple[str, str, Pose]] = [(FIXED_FRAME, name, frame.T_world_camera)]
    messages = [("/tf", ros_messages.tf_message(frame.time, links))]
    if frame.image is not None:
        messages.append((f"/camera/{frame.camera}/camera_info", info))
        messages.append((f"/camera/{frame.camera}/compressed", ros_images.jpeg_message(head, frame.image)))
    if frame.depth is not None:
        folder = f"/{'depth' if frame.image is None else 'depth_registered'}/{frame.camera}"
        messages.append((f"{folder}/camera_info", info))
        messages.append((f"{folder}/image", ros_images.depth_message(head, frame.depth)))
    return messages


class BagWriter:
    """Writes an MCAP bag into a new folder. If the process is killed, all but the last megabyte is readable.

    with BagWriter(Path("search")) as bag:
        bag.write(frame)
    """

    def __init__(self, folder: Path) -> None:
        if folder.exists():
            raise BadFileError(folder, "already exists and is never overwritten; choose a new folder")
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._connections: dict[str, Connection] = {}

    def __enter__(self) -> Self:
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def write(self, frame: Frame) -> None:
        """Add a frame. ROS has no time before zero, so a frame from then is left out."""
        if frame.time < 0:
            return
        for topic, message in frame_messages(frame):
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    topic, message.__msgtype__, typestore=ros_types.standard_types()
                )
            self._writer.write(self._connections[topic], round(frame.time * 1e9), ros_types.encode(message))
