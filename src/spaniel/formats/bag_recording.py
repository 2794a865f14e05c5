"""A bag as a `Recording`: frames with poses, and their boxes or images."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spaniel.errors import BadFileError, LimitError, SpanielError, UnknownNameError
from spaniel.formats.bag_cameras import Cameras, Stream
from spaniel.formats.bag_depth import DepthQueue
from spaniel.formats.bag_poses import Poses
from spaniel.formats.bags import Bag, Message
from spaniel.formats.recording import Loaded, Shot
from spaniel.formats.ros_images import depth_of, image_of
from spaniel.formats.ros_messages import detections_of, stamp_of
from spaniel.formats.transforms import Transforms
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.perception.rgbd import registered
from spaniel.robot.frame import Frame


@dataclass(frozen=True)
class Choices:
    """What the user has said about a bag. The rest is found from its topics."""

    topics: Sequence[str] = ()
    detect: bool = False
    """Take images even if the bag has boxes."""
    info: str | None = None
    calibration: Path | None = None
    rectified: bool = False
    frame: str | None = None
    poses: str | None = None
    body: str | None = None
    mount: Pose | None = None
    needs_depth: bool = False
    depth: str | None = None
    depth_mount: Pose | None = None


class BagRecording:
    """Refuses a bag at once, with a list of all that it lacks. A camera that lacks something is left out."""

    def __init__(self, bag: Bag, tree: Transforms, choices: Choices) -> None:
        self._bag, self._tree, self._choices = bag, tree, choices
        self._cameras, self._poses = Cameras(bag), Poses(bag, tree)
        self._lacks: list[str] = []
        self._unread: dict[str, str] = {}
        self._unposed: Counter[str] = Counter()
        self._stamps: dict[str, tuple[int, int]] = {}
        self._streams: dict[str, Stream] = {}
        self._routes: dict[str, list[str]] = {}
        self._depths: dict[str, Stream] = {}
        fixed = self._choose()
        if choices.needs_depth or choices.depth:
            for stream in self._streams.values():
                self._attempt(partial(self._add_depth, stream, fixed))
        if not self._streams or ((choices.needs_depth or choices.depth) and not self._depths):
            lacks = "".join(f"\n  - {lack.rstrip('.')}" for lack in dict.fromkeys(self._lacks))
            raise BadFileError(bag.path, f"to locate objects, it lacks:{lacks}\n{bag.contents()}")
        self.frames = sum(bag.counts[topic] for topic in self._streams)
        self.source: dict[str, object] = {
            "topics": list(self._streams),
            "poses": self._poses.topic or "tf",
            "frame": fixed,
        } | ({"depth": [stream.topic for stream in self._depths.values()]} if self._depths else {})

    def _attempt[Result](self, step: Callable[[], Result]) -> Result | None:
        try:
            return step()
        except (BadFileError, UnknownNameError, LimitError):
            raise
        except SpanielError as error:
            self._lacks.append(str(error))
            return None

    def _choose(self) -> str:
        choices, cameras, poses = self._choices, self._cameras, self._poses
        topics = self._attempt(lambda: cameras.choose(choices.topics, choices.detect)) or []
        if len(topics) > 1 and (choices.info or choices.calibration or choices.mount or choices.depth):
            raise SpanielError(
                "--info, --calibration, --mount and --depth are for one camera: "
                f"give --topic as one of {', '.join(topics)}."
            )
        tried = (
            self._attempt(
                partial(cameras.stream, topic, choices.info, choices.calibration, choices.rectified)
            )
            for topic in topics
        )
        streams = [stream for stream in tried if stream]
        if not streams:
            self._attempt(poses.require_any)
            return ""
        frames = [stream.frame if choices.mount else poses.optical(stream.frame) for stream in streams]
        fixed = self._attempt(
            lambda: poses.connect(frames, choices.frame, choices.poses, choices.body, choices.mount)
        )
        for stream, frame in zip(streams, frames, strict=True) if fixed else ():
            if fixed and (route := self._tree.route(fixed, frame)):
                self._streams[stream.topic], self._routes[stream.topic] = stream, route
            else:
                self._lacks.append(poses.missing(frame, fixed or ""))
        return fixed or ""

    def _add_depth(self, camera: Stream, fixed: str) -> None:
        cameras, name = self._cameras, self._choices.depth
        topics = (
            [self._bag.named(name, "depth topic", cameras.depths)] if name else cameras.depth_topics(camera)
        )
        if not topics:
            raise SpanielError("depth images; the default method needs none")
        streams = [cameras.depth_stream(topic, camera) for topic in topics]
        if len({stream.frame for stream in streams}) > 1:
            raise SpanielError(
                f"a choice of depth for {camera.topic}: give --depth as one of {', '.join(topics)}"
            )
        depth = streams[0]
        try:
            depth_of(self._bag.first(depth.topic))
        except SpanielError as error:
            raise SpanielError(f"usable depth: on {depth.topic}, {error}") from error
        same = depth.frame == camera.frame or self._choices.depth_mount
        if not (route := self._routes[camera.topic] if same else self._tree.route(fixed, depth.frame)):
            raise SpanielError(
                f'the tf link from "{camera.frame}" to "{depth.frame}": '
                "give it as --depth-mount x,y,z,qx,qy,qz,qw"
            )
        T_frame_camera = (self._choices.depth_mount or Pose()) @ depth.T_frame_camera
        self._depths[camera.topic] = replace(depth, T_frame_camera=T_frame_camera)
        self._routes[depth.topic] = route

    def shots(self) -> Iterator[Shot]:
        queues = {
            topic: DepthQueue(self._bag.messages([depth.topic])) for topic, depth in self._depths.items()
        }
        for message in self._bag.messages(self._streams):
            stream, boxes = self._streams[message.topic], message.topic in self._cameras.boxes
            if boxes and not stamp_of(message.content.header) and message.content.detections:
                message.content.header.stamp = message.content.detections[0].header.stamp
            first, last = self._stamps.get(stream.topic, (message.stamp, message.stamp))
            self._stamps[stream.topic] = min(first, message.stamp), max(last, message.stamp)
            if (pose := self._pose(stream, message)) is None:
                self._unposed[stream.topic] += 1
                continue
            frame = Frame(stream.topic, message.stamp / 1e9, stream.intrinsics, pose)
            depth = queues[stream.topic].nearest(message) if stream.topic in queues else None
            yield Shot(frame, partial(self._load, frame, message, boxes, depth))

    def _pose(self, stream: Stream, message: Message) -> Pose | None:
        T_world_frame = self._tree.lookup(self._routes[stream.topic], message.stamp, message.received)
        return T_world_frame and T_world_frame @ stream.T_frame_camera

    def _load(self, frame: Frame, message: Message, boxes: bool, depth: Message | None) -> Loaded | None:
        if not boxes:
            if (read := self._pixels(message, image_of, frame.intrinsics)) is None:
                return None
            frame = replace(frame, image=read[0], intrinsics=read[1])
        if depth is not None:
            stream = self._depths[frame.camera]
            if (pose := self._pose(stream, depth)) and (
                read := self._pixels(depth, depth_of, stream.intrinsics)
            ):
                T_camera_depth = frame.T_world_camera.inverse() @ pose
                frame = replace(frame, depth=registered(*read, frame.intrinsics, T_camera_depth))
        return frame, detections_of(message.content) if boxes else None

    def _pixels(
        self, message: Message, decode: Callable[[object], Array], camera: Intrinsics
    ) -> tuple[Array, Intrinsics] | None:
        """An image with its camera. One that was scaled after calibration keeps its shape."""
        try:
            pixels = decode(message.content)
            height, width = pixels.shape[:2]
            if abs(width * camera.height / (height * camera.width) - 1) > 0.02:
                raise SpanielError(
                    f"they are {width} x {height}, but calibrated for {camera.width} x {camera.height}"
                )
        except LimitError:
            raise
        except SpanielError as error:
            self._unread[message.topic] = str(error)
            return None
        return pixels, camera.resized(width, height)

    def warnings(self) -> list[str]:
        texts = [*self._bag.damage, *self._poses.assumed]
        texts += [f"A camera is left out, or used in part, for lack of {lack}." for lack in self._lacks]
        texts += [f"Images on {topic} were left out: {why}." for topic, why in self._unread.items()]
        if self._tree.invalid:
            texts.append(f"{self._tree.invalid} transforms are not valid poses, and were left out.")
        for topic, count in self._unposed.items():
            texts.append(
                f"{count} of {self._bag.counts[topic]} frames on {topic} have no pose at their stamp."
            )
            if count > self._bag.counts[topic] / 2 and (span := self._tree.span(self._routes[topic])):
                times = (stamp / 1e9 for stamp in (*self._stamps[topic], *span))
                texts[-1] += " They are stamped {:.1f} to {:.1f} s, and the poses {:.1f} to {:.1f} s.".format(
                    *times
                )
        return texts
