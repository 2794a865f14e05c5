"""Which of a bag's topics are its cameras: boxes or images, each with its calibration and depth."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spaniel.errors import SpanielError
from spaniel.formats import ros_types
from spaniel.formats.bags import Bag
from spaniel.formats.calibration import read_calibration
from spaniel.formats.ros_images import is_depth
from spaniel.formats.ros_messages import camera_of, frame_name
from spaniel.geometry import Intrinsics, Pose


@dataclass(frozen=True)
class Stream:
    """A topic of boxes, pictures or depth, with the camera that it comes from."""

    topic: str
    frame: str
    intrinsics: Intrinsics
    T_frame_camera: Pose


class Cameras:
    """Sorts a bag's topics by their first messages. Its errors are clauses that follow the bag's name."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self.boxes, self._infos = bag.topics(ros_types.DETECTIONS), bag.topics(ros_types.CAMERA_INFO)
        pictures = bag.topics(*ros_types.IMAGES)
        self._first: dict[str, Any] = {}
        for topic in (*self.boxes, *self._infos, *pictures):
            self._first[topic] = bag.first(topic)
        for topic in self.boxes:  # Some publishers fill in the header only when they have found something.
            if self._first[topic] and not self._frame(topic):
                found = (message.content for message in bag.messages([topic]) if message.content.detections)
                self._first[topic] = next(found, self._first[topic])
        self.boxes, self._infos, pictures = (
            [topic for topic in topics if self._first[topic] is not None]
            for topics in (self.boxes, self._infos, pictures)
        )
        self.depths = [topic for topic in pictures if is_depth(topic, self._first[topic])]
        self.images = [topic for topic in pictures if topic not in self.depths]

    def choose(self, names: Sequence[str], detect: bool) -> list[str]:
        """The named topics, or one for each camera: its boxes if it has any, unless `detect`."""
        if names:
            known = self.images if detect else [*self.boxes, *self.images]
            return list(dict.fromkeys(self._bag.named(name, "image or box topic", known) for name in names))
        topics = self.images if detect or not self.boxes else self.boxes
        if not topics:
            raise SpanielError("camera images" if detect else "camera images or vision_msgs detections")
        topics = [topic for topic in topics if topic in self.boxes or self._beside(topic)] or topics
        by_camera = defaultdict(list)
        for topic in topics:
            by_camera[self._frame(topic)].append(topic)
        chosen = []
        for group in by_camera.values():
            # Raw, rectified and compressed images that share a calibration are one camera's.
            if len(group) > 1 and len({self._beside(topic) or topic for topic in group}) > 1:
                raise SpanielError(f"a choice of topic: give --topic as one of {', '.join(group)}")
            chosen.append(max(group, key=self._merit))
        return chosen

    def stream(
        self, topic: str, info: str | None = None, calibration: Path | None = None, rectified: bool = False
    ) -> Stream:
        frame = self._frame(topic)
        if topic in self.boxes:
            seen = [image for image in self.images if self._frame(image) == frame]
            rectified |= bool(seen) and all(map(_is_rectified, seen))
        else:
            rectified |= _is_rectified(topic)
        if calibration is not None:
            return Stream(topic, frame or "camera", *read_calibration(calibration, rectified))
        info = self._bag.named(info, "CameraInfo topic", self._infos) if info else self._info_of(topic)
        try:
            camera = camera_of(self._first[info], rectified)
        except SpanielError as error:
            raise SpanielError(f"a calibration: on {info}, {error}; give --calibration FILE") from error
        return Stream(topic, frame or self._frame(info) or "camera", *camera)

    def depth_topics(self, stream: Stream) -> list[str]:
        """Depth that is registered to a camera, else that which is named most like it. The best is first."""
        words = _words(stream.topic) | _words(stream.frame)
        ranks = {
            topic: (self._frame(topic) == stream.frame, len(words & (_words(topic) - {"camera", "image"})))
            for topic in self.depths
        }
        best = [topic for topic, rank in ranks.items() if rank == max(ranks.values())]
        return sorted(best, key=lambda topic: (topic.endswith("/compressed"), len(topic)))

    def depth_stream(self, topic: str, camera: Stream) -> Stream:
        if self._frame(topic) == camera.frame and not self._beside(topic):
            return Stream(topic, camera.frame, camera.intrinsics, camera.T_frame_camera)
        return self.stream(topic)

    def _frame(self, topic: str) -> str:
        message = self._first[topic]
        headers = [message.header, *(found.header for found in getattr(message, "detections", ()))]
        return next((name for header in headers if (name := frame_name(header.frame_id))), "")

    def _merit(self, topic: str) -> tuple[bool, int, bool]:
        grey = "mono" in topic or str(getattr(self._first[topic], "encoding", "")).startswith("mono")
        return not grey, self._bag.counts[topic], self._bag.types[topic] == ros_types.IMAGE

    def _beside(self, topic: str) -> str | None:
        """The CameraInfo topic that goes with an image topic by its name."""
        folder = topic.rpartition("/")[0]
        nested = re.search(r"/(compressed|compressedDepth)$", topic)
        names = [
            f"{each}/camera_info" for each in ([folder, folder.rpartition("/")[0]] if nested else [folder])
        ]
        return next((name for name in names if name in self._infos and topic not in self.boxes), None)

    def _info_of(self, topic: str) -> str:
        if beside := self._beside(topic):
            return beside
        infos = [info for info in self._infos if self._frame(info) == self._frame(topic)]
        if not infos and (not self._frame(topic) or len(self._infos) == len(self.boxes or self.images) == 1):
            infos = self._infos
        infos = [info for info in infos if ("depth" in info) == (topic in self.depths)] or infos
        if not infos:
            others = f", or --info as one of {', '.join(self._infos)}" if self._infos else ""
            raise SpanielError(f"a CameraInfo for {topic}: give --calibration FILE{others}")
        if len({_lens(self._first[info]) for info in infos}) > 1:
            raise SpanielError(
                f"a choice of calibration for {topic}: give --info as one of {', '.join(infos)}"
            )
        return infos[0]


def _lens(info: Any) -> tuple[object, ...]:
    return (info.width, info.height, *(info.k if hasattr(info, "k") else info.K))


def _is_rectified(topic: str) -> bool:
    return bool(_words(topic) & {"rect", "rectified", "undistorted"})


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))
