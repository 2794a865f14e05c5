"""What a localization method is given, and what it gives back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from spaniel.geometry import Array
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

DRIFT = 0.004
"""How far poses are expected to drift, as a share of the distance travelled."""

type Cast = Callable[[Array, Array], Array | None]
"""A robot's ray-cast service: from a world origin and direction to the nearest surface point, or None."""


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """One frame, what was found in it, and whatever else the robot knows."""

    frame: Frame
    detections: Sequence[Detection]
    cast: Cast | None = None
    floor: float | None = None
    """The world z of the floor."""
    most_drift: float = math.inf
    """The metres by which this pose may disagree with any earlier one, if poses are matched to a map."""


@dataclass(frozen=True, eq=False, slots=True)
class MapObject:
    """One entry of the object map, as it stood when it was asked for."""

    id: int
    """Stays the same while the estimate improves."""
    label: str
    position: Array
    """(3,), in the world frame."""
    sigma: float
    """The position's standard deviation along its least certain direction."""
    size: float
    """The longer side of its box, in metres at its distance."""
    sightings: int
    confirmed: bool
    """False while the evidence is too thin to report it; a closer look settles that."""
    score: float
    """The detector's mean score."""
    last_seen: float
    """The time of the last frame that showed it."""


@runtime_checkable
class Localizer(Protocol):
    """A method of turning views into objects. Name a callable that returns one as `module:callable`."""

    def observe(self, view: View) -> None:
        """Take in one view. Its pose and boxes are finite; it may have no detections."""

    def objects(self) -> list[MapObject]:
        """Every entry, confirmed or not."""

    def remove(self, id: int) -> None:
        """Forget an entry, and the evidence that led to it."""


class Odometer:
    """How far the cameras have come. Several cameras on one robot count as one journey."""

    def __init__(self) -> None:
        self.travel = 0.0
        self._last: dict[str, tuple[Array, float]] = {}

    def advance(self, frame: Frame) -> float:
        position = frame.T_world_camera.position
        before, travel = self._last.get(frame.camera, (position, self.travel))
        travel += math.dist(position, before)
        self._last[frame.camera] = position, travel
        self.travel = max(self.travel, travel)
        return self.travel
