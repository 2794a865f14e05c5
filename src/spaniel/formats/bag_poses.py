"""Where a bag's cameras were: tf, pose topics and the user's mount, joined into one tree."""

import re
from collections.abc import Sequence
from itertools import chain

from spaniel.errors import SpanielError, UnknownNameError
from spaniel.formats import ros_types
from spaniel.formats.bags import Bag, Message
from spaniel.formats.calibration import FORWARD
from spaniel.formats.ros_messages import frame_name, pose_numbers, stamp_of
from spaniel.formats.transforms import Transforms
from spaniel.geometry import Pose

_WORLDS = ("map", "world", "vision", "odom", "odom_combined", "camera_init", "earth")
_BODIES = ("base_link", "body", "base_footprint", "base")
_NO_ROBOT_POSE = re.compile(r"goal|initial_?pose|setpoint|target|command|cmd")
_NO_POSES = "camera poses: there is no moving tf link, and no Odometry or PoseStamped topic"


def add_links(tree: Transforms, message: Message) -> None:
    """Those of a tf message."""
    for link in message.content.transforms:
        stamp = None if message.topic.endswith("tf_static") else stamp_of(link.header) or message.received
        parent, child = frame_name(link.header.frame_id), frame_name(link.child_frame_id)
        tree.add(parent, child, pose_numbers(link.transform), stamp, message.received)


class Poses:
    """Its errors are clauses that follow the bag's name.

    Attributes:
        topic: the pose topic in use, if tf alone does not do.
        assumed: what had to be assumed, in sentences.
    """

    def __init__(self, bag: Bag, tree: Transforms) -> None:
        self._bag, self._tree = bag, tree
        self.topic: str | None = None
        self.assumed: list[str] = []
        self._topics = [name for name in bag.topics(*ros_types.POSES) if not _NO_ROBOT_POSE.search(name)]
        topics = bag.topics(*ros_types.TRANSFORMS)
        static = [topic for topic in topics if topic.endswith("tf_static")]
        earlier = (bag.earlier_messages(topic) for topic in static or ["/tf_static"])
        for message in chain(*earlier, bag.messages(topics)):
            add_links(tree, message)
        self._moving = [frame for frame in tree.frames() if tree.moves(tree.ancestry(frame)[-1], frame)]

    def require_any(self) -> None:
        if not self._moving and not self._topics:
            raise SpanielError(_NO_POSES)

    def optical(self, frame: str) -> str:
        """Simulators often stamp images with the camera's body frame, whose x axis points forward."""
        children = [name for name in self._tree.frames() if self._tree.ancestry(name)[1:2] == [frame]]
        children = [name for name in children if "optical" in name]
        if "optical" in frame or len(children) != 1:
            return frame
        self.assumed.append(f'The images name the frame "{frame}"; its child "{children[0]}" was used.')
        return children[0]

    def connect(
        self,
        cameras: Sequence[str],
        fixed: str | None,
        topic: str | None,
        body: str | None,
        mount: Pose | None,
    ) -> str:
        """Join the cameras' optical frames to a fixed frame, and return its name."""
        tree, camera = self._tree, cameras[0]
        topic = topic and self._bag.named(topic, "pose topic", self._bag.topics(*ros_types.POSES))
        if not topic:
            self.require_any()
        if body and not (topic or self._topics) and body not in tree.frames():
            raise UnknownNameError("tf frame", body, tree.frames())
        if mount is not None:
            tree.fix(body := body or self._body(topic), camera, mount)
        if not topic and not any(self._placed(each, fixed) for each in cameras):
            topic = self._pose_topic(camera)
        if topic:
            parent = self._follow(topic, camera, body)
            fixed = fixed or parent
        camera = next((each for each in cameras if self._placed(each, fixed)), camera)
        if fixed is not None and fixed not in tree.frames():
            raise UnknownNameError("tf frame", fixed, tree.frames())
        fixed = fixed or self._world(camera)
        if not tree.moves(fixed, camera):
            raise SpanielError(self.missing(camera, fixed))
        return fixed

    def missing(self, camera: str, fixed: str) -> str:
        tree = self._tree
        root, others = tree.ancestry(camera)[-1], [f for f in self._moving if tree.route(f, camera) is None]
        if tree.route(fixed, camera) is None:
            others = tree.relatives(fixed)
        elif not others:
            return (
                f'camera poses: no moving link leads from "{fixed}" to "{camera}". '
                "Record /tf with the odometry, or give --poses TOPIC or another --frame"
            )
        body = _likeliest(others, _BODIES) or others[-1]
        above = f', the root above the camera\'s "{camera}"' if root != camera else ""
        return (
            f'the tf link from "{body}" to "{root}"{above}. Record /tf_static, or give the optical frame\'s '
            f"pose: --body {body} --mount x,y,z,qx,qy,qz,qw ({FORWARD} looks straight ahead)"
        )

    def _world(self, camera: str) -> str:
        """The root of the camera's tree, unless that is the robot itself, as in Spot's own trees."""
        root = self._tree.ancestry(camera)[-1]
        if _likeliest([root], _BODIES):
            return _likeliest(self._tree.relatives(camera), _WORLDS) or root
        return _likeliest(self._tree.ancestry(camera)[::-1], ("map",)) or root

    def _placed(self, camera: str, fixed: str | None) -> bool:
        """Whether tf alone follows the camera. An arm's links do not, if its base has odometry."""
        world = fixed or self._world(camera)
        drives = not fixed and bool(_likeliest([world], _BODIES)) and bool(self._topics)
        return self._tree.moves(world, camera) and not drives

    def _child(self, topic: str | None) -> str:
        return frame_name(getattr(topic and self._bag.first(topic), "child_frame_id", ""))

    def _body(self, topic: str | None) -> str:
        """What a mount is fixed to, where the user has not said."""
        if topic or not self._moving:
            return self._child(topic or self._topics[0]) or _likeliest(self._tree.frames(), _BODIES) or "body"
        if body := _likeliest(self._moving, _BODIES) or (len(self._moving) == 1 and self._moving[0]):
            return body
        raise SpanielError(f"a frame for the mount: give --body as one of {', '.join(self._moving)}")

    def _pose_topic(self, camera: str) -> str | None:
        relatives = self._tree.relatives(camera)
        if any(frame not in relatives and _likeliest([frame], _BODIES) for frame in self._moving):
            return None  # tf follows the robot, so it is the camera's link that is missing.
        fitting = [topic for topic in self._topics if self._child(topic) in ("", *relatives)] or self._topics
        if len(fitting) > 1:
            raise SpanielError(f"a choice of poses: give --poses as one of {', '.join(fitting)}")
        return fitting[0] if fitting else None

    def _follow(self, topic: str, camera: str, body: str | None) -> str:
        """Add a pose topic's link to the tree, in place of what tf says. Returns the frame that it is in."""
        tree, first = self._tree, self._bag.first(topic)
        if first is None:
            raise SpanielError(f"readable poses on {topic}")
        if not (body := body or self._child(topic)):
            line = [frame for frame in tree.ancestry(camera)[1:] if not _likeliest([frame], _WORLDS)]
            body = _likeliest(line, _BODIES) or (line[-1] if line else "body")
            self.assumed.append(f'{topic} was taken to be the pose of "{body}"; --body names another frame.')
        if tree.route(body, camera) is None:
            raise SpanielError(
                f'the link from "{body}", which {topic} follows, to the camera\'s "{camera}". Give the '
                f"optical frame's pose as --mount x,y,z,qx,qy,qz,qw ({FORWARD} looks straight ahead), "
                f"or --body {camera} if the poses are its own"
            )
        parent = frame_name(first.header.frame_id)
        parent = "world" if parent in ("", body, camera) else parent
        tree.replace_parent(parent, body)
        for message in self._bag.messages([topic]):
            tree.add(parent, body, pose_numbers(message.content), message.stamp, message.received)
        self.topic = topic
        return parent


def _likeliest(frames: Sequence[str], names: Sequence[str]) -> str | None:
    """The frame with the earliest of `names`, under any robot's prefix."""
    return next((frame for name in names for frame in frames if frame.rpartition("/")[2] == name), None)
