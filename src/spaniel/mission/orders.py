"""What a mission is asked to do, and by which methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.grasp import Grasp
from spaniel.manipulation.shelf.naming import Wanted
from spaniel.navigation.fence import Fence
from spaniel.navigation.search import Searcher, Strategy
from spaniel.perception.detection import Detector


@dataclass(frozen=True, eq=False)
class Orders:
    """Places are in the mission's frame: the robot starts at its origin, facing along x."""

    find: Mapping[str, int | None]
    """How many of each label to bring; None for all."""
    drop_off: Array = field(default_factory=lambda: np.array([1.5, 0.0]))
    search_only: bool = False
    time_limit: float = 5400.0
    fence: Fence = field(default_factory=Fence)
    clear_way: bool = False
    """Whether an unknown loose thing that shuts off floor may be picked up and set aside."""
    books: Mapping[str, Wanted] = field(default_factory=dict)
    """The labels in `find` that name a book on a shelf."""


@dataclass(frozen=True, eq=False)
class Methods:
    detector: Detector
    strategy: Callable[[Searcher], Strategy]
    grasp: Grasp
    localizer: str = "consensus"
    spines: Detector | None = None
    """Gives the masks of books, if any are wanted."""
    scout: Detector | None = None
    """Searches in place of `detector`, and has more labels: look-alikes, which vote against false entries."""
