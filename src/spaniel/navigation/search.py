"""What the search strategies share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spaniel.geometry import Array
from spaniel.navigation.floor_map import GIVEN_UP, SEEN, FloorMap
from spaniel.navigation.walker import Walker
from spaniel.robot import Postures, Robot
from spaniel.robot.skill import Skill

STRATEGIES = {"tour": "spaniel.navigation.tour:Tour", "frontier": "spaniel.navigation.frontier:Frontier"}


@dataclass(frozen=True, eq=False)
class Searcher:
    """What a strategy is built from. The mission keeps the map up to date and runs the detector."""

    robot: Robot
    postures: Postures
    walker: Walker
    doubts: Callable[[], Array]
    """The places (N, 3) of things that want another look."""
    only_scraps_left: Callable[[], None] = lambda: None
    """Call it to have the mission first move any loose thing that shuts off more than a scrap."""


class Strategy(Protocol):
    """A way to search, built as `Strategy(searcher)`."""

    @property
    def cameras(self) -> tuple[str, ...]:
        """The cameras on which the detector may run."""

    def search(self) -> Skill[str]:
        """Walk and look until no reachable floor is unseen, and say why it ended.

        The mission closes the skill to fetch something, and starts it again afterwards.
        """

    def glance(self) -> None:
        """Point the hand camera. Called on every tick of any other walk with an empty hand."""

    def fetch_now(self, known: Array, drop_off: Array) -> bool:
        """Whether to break off for the nearest of the objects (N, 3) that wait to be fetched."""

    def toll(self) -> Array:
        """float32 factors on the time spent in each cell of the map, for walks with a load."""


class HemmedInError(RuntimeError):
    """The robot cannot move, so the search cannot go on."""


def why_search_ended(floor: FloorMap) -> str:
    hidden = (
        np.count_nonzero((floor.misses >= GIVEN_UP) & floor.known & (floor.looks < SEEN)) * floor.grid.cell**2
    )
    rest = f", but for {hidden:.1f} m2 in nooks and scraps" if hidden >= 0.05 else ""
    return f"all reachable floor was seen{rest}"
