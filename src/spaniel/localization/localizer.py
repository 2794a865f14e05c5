"""What a localization method is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from spaniel.geometry import Array
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

Cast = Callable[[Array, Array], Array | None]
"""A robot's ray-cast service: from a world origin and direction to the nearest surface point, or None."""


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """One frame, what was found in it, and whatever else the robot knows."""

    frame: Frame
    detections: Sequence[Detection]
    cast: Cast | None = None
    floor: float | None = None
    """The world z of the floor."""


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


class Localizer(Protocol):
    """A method of turning views into objects. Name a callable that returns one as `module:callable`."""

    def observe(self, view: View) -> None:
        """Take in one view. Its pose and boxes are finite; it may have no detections."""

    def objects(self) -> list[MapObject]:
        """Every entry, confirmed or not."""

    def remove(self, id: int) -> None:
        """Forget an entry, and the evidence that led to it."""
