"""What `locate` needs of a recording, whatever its format."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

_FARTHEST = 1e9

type Loaded = tuple[Frame, Sequence[Detection] | None]
"""A frame with its pixels, and its boxes unless a detector must find them."""


@dataclass(frozen=True, eq=False, slots=True)
class Shot:
    """A frame with a known pose. The rest is decoded only if it is asked for."""

    frame: Frame
    """Without image or depth."""
    load: Callable[[], Loaded | None]
    """Gives None if the pixels cannot be read."""


class Recording(Protocol):
    frames: int
    """How many it holds, with a pose or without."""
    source: dict[str, object]
    """The topics and frames that were chosen."""

    def shots(self) -> Iterator[Shot]: ...

    def warnings(self) -> list[str]:
        """What was assumed, damaged or left out so far, in sentences."""


def is_pose(numbers: Sequence[float]) -> bool:
    """Whether x y z qx qy qz qw make a pose. Trackers give NaN or zeros when they are lost."""
    return math.hypot(*numbers) < _FARTHEST and math.hypot(*numbers[3:]) > 1e-6
