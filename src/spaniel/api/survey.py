"""One pass over a recording: frames into the object map, and the counts that explain a poor result."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from spaniel.formats.recording import Shot
from spaniel.localization.object_map import MapObject, ObjectMap, usable_box
from spaniel.localization.ranging import depth_range
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.upright import detect_in_frame
from spaniel.robot.frame import Frame
from spaniel.view.object_picture import Trace

_LEAST_SCORE = 0.5
"""By default, of the boxes that a detector gives here. Recorded boxes have had their threshold."""
_ENOUGH_DEPTH = 0.5
"""The share of boxes that must hold depth, below which `depth` falls back to rays."""


@dataclass
class Counts:
    posed: int = 0
    looked_at: int = 0
    boxes: int = 0
    bad_boxes: int = 0
    tiny_boxes: int = 0
    with_depth: int = 0
    labels: set[str] = field(default_factory=set)


class Survey:
    """Feeds shots to a map, running the detector on those that have no boxes.

    Attributes:
        method: the one whose objects are reported, which is `rays` once `depth` has fallen back.
    """

    def __init__(
        self,
        method: str,
        detector: Callable[[], Detector],
        labels: Collection[str],
        score: float | None,
        forget: bool,
        depth: bool,
    ) -> None:
        self.method, self._detector, self._labels, self._depth = method, detector, labels, depth
        self.map, self._score = ObjectMap(method, forget=forget), score
        self._rays = ObjectMap("rays", forget=forget) if method == "depth" else None
        self.counts, self.trace = Counts(), Trace()
        self.on_look: Callable[[Frame, Sequence[Detection], ObjectMap], None] = lambda *look: None
        self._moved: dict[str, tuple[Frame, float]] = {}

    def take(self, shot: Shot, wanted: bool) -> None:
        frame, counts = shot.frame, self.counts
        counts.posed += 1
        first, farthest = self._moved.get(frame.camera, (frame, 0.0))
        self._moved[frame.camera] = (
            first,
            max(farthest, frame.T_world_camera.distance_to(first.T_world_camera)),
        )
        if not wanted or self.map.repeats(frame) or (content := shot.load()) is None:
            return
        (loaded, found), least = content, self._score
        if found is None:
            found = detect_in_frame(self._detector(), loaded)
            least = _LEAST_SCORE if least is None else least
        if least is not None:
            found = [each for each in found if each.score >= least]
        found = self._checked(loaded, found)
        for each in (self.map, self._rays):
            if each is not None:
                each.observe(loaded, found)
        self.trace.add(frame, loaded.intrinsics, found)
        self.on_look(loaded, found, self.map)

    def _checked(self, frame: Frame, found: Sequence[Detection]) -> list[Detection]:
        counts = self.counts
        counts.looked_at += 1
        counts.labels.update(each.label for each in found)
        found = [each for each in found if not self._labels or each.label in self._labels]
        usable = [each for each in found if usable_box(each, frame)]
        counts.boxes += len(usable)
        counts.bad_boxes += len(found) - len(usable)
        counts.tiny_boxes += sum(max(each.box) <= 1.01 for each in usable)
        if frame.depth is not None:
            counts.with_depth += sum(depth_range(frame, each) is not None for each in usable)
        return usable

    def finish(self) -> tuple[list[MapObject], list[str]]:
        """The objects, and what the user should know about them."""
        counts, warnings = self.counts, []
        if counts.bad_boxes:
            total = counts.bad_boxes + counts.boxes
            warnings.append(
                f"{counts.bad_boxes} of {total} boxes are not x0 y0 x1 y1 in the image, and were left out."
            )
        if self._depth and counts.with_depth < _ENOUGH_DEPTH * counts.boxes:
            warnings.append(
                f"Only {counts.with_depth / counts.boxes:.0%} of the boxes hold valid depth; rays were used."
            )
            if self._rays is not None:
                self.method, self.map = "rays", self._rays
        if counts.labels and (unseen := sorted(set(self._labels) - counts.labels)):
            warnings.append(
                f"No box is labelled {', '.join(unseen)}. There are: {', '.join(sorted(counts.labels))}."
            )
        return self.map.objects(), warnings

    def lack(self) -> tuple[str, str]:
        """What an empty result was short of, and what to try."""
        counts, moved = self.counts, max((far for _, far in self._moved.values()), default=0.0)
        if not counts.posed:
            return (
                "poses",
                "No frame has a camera pose. Check that poses were recorded, on the camera's clock.",
            )
        if not counts.looked_at:
            return "detections", "No frame could be read between --start and --end."
        if not counts.boxes:
            return "detections", (
                f"There are no usable detections in {counts.looked_at} frames. "
                "See what a model finds with spaniel detect, then lower --score or give another --model."
            )
        if counts.tiny_boxes == counts.boxes:
            return (
                "detections",
                "The boxes are all within one pixel. Give them in pixels, not as shares of the image.",
            )
        if counts.boxes < 3:
            return (
                "detections",
                f"An object needs three detections, and there are {counts.boxes}. Record for longer.",
            )
        if moved < 0.05 or self._along_rays():
            return "parallax", (
                f"There are {counts.boxes} detections, but too little parallax: the camera moved "
                f"{moved:.2f} m, and turning or heading straight for a thing tells no distance. "
                "Move sideways, or try --method depth."
            )
        return "parallax", (
            f"The rays of {counts.boxes} detections agree on no still object, though the camera moved "
            f"{moved:.2f} m. An object needs three views with 4 degrees of parallax, so go closer or further "
            "round it. Check too that poses are world from the optical frame (z forward, x right, y down)."
        )

    def _along_rays(self) -> bool:
        directions = np.array([direction for _, direction in self.trace.rays()])
        return (
            bool((directions @ directions[0]).min() > math.cos(math.radians(4))) if len(directions) else False
        )
