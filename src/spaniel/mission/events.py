"""What a mission tells its listeners. Places are in the mission's frame, and times on the robot's clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spaniel.geometry import Array, Pose
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.shelf.case import Case
from spaniel.perception.detection import Detection
from spaniel.robot import Frame


@dataclass(frozen=True, eq=False)
class Ticked:
    """The end of one tick."""

    time: float
    step: str
    """The name of the behaviour tree's running leaf."""


@dataclass(frozen=True, eq=False)
class Looked:
    """The detector ran on a frame while searching."""

    frame: Frame
    detections: Sequence[Detection]
    objects: Sequence[MapObject]
    """Every entry of the object map afterwards, confirmed or not."""


@dataclass(frozen=True, eq=False)
class Read:
    """The robot measured a bookcase and read its rows."""

    time: float
    number: int
    """Of the case, from 1."""
    case: Case
    picture: Array
    """Its front, as uint8 RGB."""
    books: Sequence[MapObject]
    """The wanted ones that it holds."""
    T_world_body: Pose


@dataclass(frozen=True, eq=False)
class PickedUp:
    time: float
    entry: MapObject


@dataclass(frozen=True, eq=False)
class Delivered:
    time: float
    entry: MapObject
    position: Array


@dataclass(frozen=True, eq=False)
class Setback:
    """Something went wrong, and the mission goes on."""

    time: float
    message: str
    position: Array | None = None
    unexpected: bool = False
    """A step hung, or raised an error that points to a fault in its code."""


@dataclass(frozen=True, eq=False)
class Steered:
    """The mission obeyed its operator."""

    time: float
    command: str
    """The name of the `Steering` method."""
    message: str
    position: Array | None = None


Event = Ticked | Looked | Read | PickedUp | Delivered | Setback | Steered
type Listener = Callable[[Event], None]
