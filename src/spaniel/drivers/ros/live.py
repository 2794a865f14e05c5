"""A live ROS 2 graph, read by the code that reads bags."""

import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from spaniel.drivers.ros.node import Node
from spaniel.errors import SpanielError
from spaniel.formats import ros_types
from spaniel.formats.bag_poses import add_links
from spaniel.formats.bag_recording import BagRecording, Choices
from spaniel.formats.bags import Bag, Message
from spaniel.formats.recording import Shot
from spaniel.formats.transforms import Transforms

_KINDS = (*ros_types.IMAGES, ros_types.CAMERA_INFO, ros_types.DETECTIONS, ros_types.TF)
_KEPT, _KEPT_TRANSFORMS = 30, 20_000
_TF_DELAY = 300_000_000
"""Nanoseconds for which a frame waits, so that the transforms on both sides of it have come."""
_DEPTH_PATIENCE = 2.0
_SETTLE_SECONDS, _NAP = 3.0, 0.02


class LiveBag(Bag):
    """The last few messages of each camera and tf topic. After `follow`, reading waits for more.

    A reader that falls behind loses the oldest frames.
    """

    def __init__(self, node: Node) -> None:
        self.path, self._node = Path("The ROS 2 graph"), node
        self._parts, self._lost, self._undecoded = [], [], set()
        self.types, self.counts = {}, Counter()
        self.idle: Callable[[], None] = lambda: None
        self._queues: dict[str, deque[tuple[int, bytes]]] = {}
        self._tree: Transforms | None = None
        self._cameras: Collection[str] = ()

    def listen(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._receive()

    def follow(self, cameras: Collection[str], depths: Collection[str], tree: Transforms) -> None:
        """Keep to these topics, and put each new transform into `tree`."""
        self._cameras, self._tree = cameras, tree
        for topic in list(self._queues):
            if self._node.offers[topic].type == ros_types.TF:
                self._queues[topic].clear()
            elif topic not in (*cameras, *depths):
                self._node.unsubscribe(topic)
                del self._queues[topic]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        if self._tree is None:
            entries = [(topic, *entry) for topic in topics for entry in self._queues.get(topic, ())]
            return filter(None, (self._message(*entry) for entry in entries))
        return self._stream(topics)

    def earlier_messages(self, topic: str) -> Iterator[Message]:
        return iter(())

    def contents(self) -> str:
        silent = sorted(self._queues.keys() - self.types.keys())
        heard = super().contents() if self.types else "No camera or tf message has come."
        return heard + f" Nothing came on {', '.join(silent)}." * bool(silent)

    def _stream(self, topics: Collection[str]) -> Iterator[Message]:
        """A depth topic that falls silent ends, so that the frames which wait for it go on."""
        heard, endless = time.monotonic(), any(topic in self._cameras for topic in topics)
        while endless or time.monotonic() - heard < _DEPTH_PATIENCE:
            waiting = [(self._queues[topic][0][0], topic) for topic in topics if self._queues[topic]]
            if not waiting or min(waiting)[0] > time.time_ns() - _TF_DELAY * endless:
                self._receive()
                continue
            topic = min(waiting)[1]
            entry = self._queues[topic].popleft()
            self._receive(0.0)
            if message := self._message(topic, *entry):
                yield message
            heard = time.monotonic()

    def _receive(self, nap: float = _NAP) -> None:
        time.sleep(nap)
        self._node.spin()
        for topic, offer in self._node.offers.items():
            tf = offer.type == ros_types.TF
            if topic not in self._queues and offer.type in _KINDS and (tf or self._tree is None):
                self._node.subscribe(topic, offer, 1000 if tf else _KEPT)
                self._queues[topic] = deque(maxlen=_KEPT_TRANSFORMS if tf else _KEPT)
            for data in self._node.take(topic) if topic in self._queues else ():
                self.types[topic] = offer.type
                self.counts[topic] += 1
                if not tf or self._tree is None:
                    self._queues[topic].append((time.time_ns(), data))
                elif message := self._message(topic, time.time_ns(), data):
                    add_links(self._tree, message)
        self.idle()

    def _message(self, topic: str, received: int, data: bytes) -> Message | None:
        if (content := ros_types.decode(ros_types.Channel(topic, self.types[topic]), data)) is None:
            self._undecoded.add(topic)
            return None
        return Message(topic, received, content)


class LiveRecording(BagRecording):
    """Frames as they come, until `seconds` have passed."""

    def __init__(self, bag: LiveBag, tree: Transforms, choices: Choices, seconds: float) -> None:
        super().__init__(bag, tree, choices)
        self._live, self._seconds = bag, seconds

    def shots(self) -> Iterator[Shot]:
        bag, idle, end = self._live, self._live.idle, time.monotonic() + self._seconds

        def until_the_end() -> None:
            idle()
            if time.monotonic() > end:
                raise TimeoutError

        bag.follow(self._streams, [depth.topic for depth in self._depths.values()], self._tree)
        bag.idle = until_the_end
        try:
            for shot in super().shots():
                self.frames = sum(bag.counts[topic] for topic in self._streams)
                yield shot
        except TimeoutError:
            return


def live_recording(
    stack: ExitStack, bag: LiveBag, choices: Choices, patience: float, seconds: float
) -> LiveRecording:
    """Listen until the graph has all that is needed. After `patience` seconds, say what it lacks."""
    end = time.monotonic() + patience
    bag.listen(min(_SETTLE_SECONDS, patience))
    while True:
        tree = Transforms()
        try:
            recording = LiveRecording(bag, tree, choices, seconds)
        except SpanielError:
            tree.close()
            if time.monotonic() >= end:
                raise
            bag.listen(1.0)
        else:
            stack.enter_context(closing(tree))
            return recording
