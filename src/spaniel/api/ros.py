"""Spaniel as a ROS 2 node."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from spaniel.api.robots import signals_as_ctrl_c
from spaniel.drivers.finding import Finding
from spaniel.errors import MissingExtraError, SpanielError
from spaniel.formats.recording import Recording
from spaniel.geometry import Intrinsics, Pose
from spaniel.perception.detection import Detection
from spaniel.robot import Frame
from spaniel.view.object_picture import Trace

if TYPE_CHECKING:
    from spaniel.api.run import Run
    from spaniel.api.survey import Survey
    from spaniel.drivers.ros.node import Node
    from spaniel.drivers.ros.object_view import ObjectView
    from spaniel.formats.bag_recording import Choices

_PATIENCE = 30.0
_CLICK_REACH = 0.5
_REFRESH_SECONDS = 0.5


def require_ros() -> None:
    """Refuse early what would otherwise fail once a robot is already standing."""
    if not find_spec("cyclonedds"):
        if sys.version_info >= (3, 14):
            raise SpanielError(
                "ROS 2 needs Python 3.13, the latest that Cyclone DDS runs on. In Spaniel's folder, run: "
                'python3.13 -m venv .ros && .ros/bin/pip install ".[ros]"'
            )
        raise MissingExtraError("ROS 2", "ros")
    from spaniel.drivers.ros.node import domain_id

    domain_id()


@contextmanager
def publishing(run: "Run") -> Iterator[None]:
    """Publish a mission, and obey clicks, while the block runs. A simulated one is held to real time."""
    with _node("spaniel") as node:
        from spaniel.drivers.ros.mission_view import MissionView

        view = MissionView(node, run.mission, run.T_map_mission(), run.world is not None, _warn)
        run.listen(view)
        yield
        view.refresh(run.mission.state.outcome or "interrupted")


def live_source(stack: ExitStack, choices: "Choices", survey: "Survey", seconds: float) -> Recording:
    """The graph's frames for `locate`. The survey's map is published, and clicks discard from it."""
    if choices.poses:
        raise SpanielError("With --ros, poses come from tf. Leave out --poses.")
    stack.enter_context(signals_as_ctrl_c())
    node = stack.enter_context(_node("spaniel_locate"))
    from spaniel.drivers.ros.live import LiveBag, live_recording
    from spaniel.drivers.ros.object_view import ObjectView

    bag, published = LiveBag(node), -math.inf
    try:
        recording = live_recording(stack, bag, choices, _PATIENCE, seconds)
    except KeyboardInterrupt:
        raise SpanielError(
            "Interrupted while waiting for camera topics and tf. Try: spaniel check --ros"
        ) from None
    view = ObjectView(node, str(recording.source["frame"]), Pose(), _warn)
    survey.trace = _Shown(view)

    def show() -> None:
        nonlocal published
        for place in view.clicks():
            gaps = {
                each.id: math.dist(each.position, place) for each in survey.map.objects(confirmed_only=False)
            }
            if gaps and min(gaps.values()) <= _CLICK_REACH:
                survey.map.discard(min(gaps, key=gaps.__getitem__))
        if time.monotonic() - published > _REFRESH_SECONDS:
            view.publish(survey.map.objects(confirmed_only=False))
            published = time.monotonic()

    bag.idle = show
    return recording


def graph_findings(seconds: float) -> list[Finding]:
    """What `locate --ros` would use, or else each thing that it lacks."""
    if not 0 < seconds <= 600:
        raise SpanielError("--seconds must be above 0 and at most 600.")
    with _node("spaniel_check") as node, ExitStack() as stack:
        from spaniel.drivers.ros.live import LiveBag, live_recording
        from spaniel.drivers.ros.node import domain_id, reaches_network
        from spaniel.formats.bag_recording import Choices

        bag = LiveBag(node)
        bag.listen(seconds)
        where = f"domain {domain_id()}, on {'the network' if reaches_network() else 'this computer'}"
        if not node.offers:
            hint = (
                "Check ROS_DOMAIN_ID, and set ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET to reach other computers."
            )
            return [Finding("ROS graph", "missing", f"Nothing is published in {where}. {hint}")]
        found = [Finding("ROS graph", "ok", f"{len(node.offers)} topics in {where}")]
        found += [
            Finding(topic, "ok", f"{count} messages in {seconds:g} s")
            for topic, count in sorted(bag.counts.items())
        ]
        try:
            recording = live_recording(stack, bag, Choices(), 0.0, 1.0)
        except SpanielError as error:
            lacks = [line[4:] for line in str(error).splitlines() if line.startswith("  - ")] or [str(error)]
            return found + [Finding("locate --ros", "missing", lack) for lack in lacks]
        source: dict[str, Any] = recording.source
        posed = sum(1 for _ in recording.shots())
        detail = f'{posed} frames of {", ".join(source["topics"])} have a pose in "{source["frame"]}"'
        found.append(Finding("locate --ros", "ok" if posed else "missing", detail))
        return found + [Finding("locate --ros", "warning", text) for text in recording.warnings()]


class _Shown(Trace):
    def __init__(self, view: "ObjectView") -> None:
        super().__init__()
        self._view = view

    def add(self, frame: Frame, camera: Intrinsics, detections: Sequence[Detection]) -> None:
        super().add(frame, camera, detections)
        self._view.saw(replace(frame, intrinsics=camera), detections)


def _node(name: str) -> "Node":
    require_ros()
    from spaniel.drivers.ros.node import Node

    return Node(name)


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)
