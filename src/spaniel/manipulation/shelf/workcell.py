"""What the robot is told about its surroundings, the limits that it keeps, and how it gives up."""

from dataclasses import dataclass

import numpy as np

from spaniel.geometry import Array, Pose

HAND_FACING_DECK = np.array([[1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0]])
"""The rotation, in the deck frame, of a hand that points into the shelf with its upper jaw on the left."""

type Corner = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Deck:
    """The opening that holds the working row.

    The deck frame has its origin in the middle of the deck's front edge, x into the shelf, y to the left and
    z up.
    """

    T_world_deck: Pose
    width: float
    height: float
    depth: float = 0.0
    """To the back wall. Left at 0, every push is made as if the wall were right behind the book."""

    def corners(self) -> Array:
        """The opening's corners (4, 3) in the deck frame."""
        half = self.width / 2
        return np.array([[0, half, 0], [0, half, self.height], [0, -half, self.height], [0, -half, 0]])


@dataclass(frozen=True, eq=False)
class Workcell:
    """The space before the shelf counts as free, except for what is listed here or seen by the camera."""

    deck: Deck
    floor: float = 0.0
    """The world z of the floor."""
    fixtures: tuple[tuple[Corner, Corner], ...] = ()
    """Boxes in the world, each as its lowest and highest corner."""
    T_world_table: Pose | None = None
    """Where to lay the book: a point on a table's near edge, with x across the table and z up."""


@dataclass(frozen=True)
class Limits:
    """The same for every strategy. Speeds are of the hand, in metres a second."""

    free_speed: float = 0.5
    contact_speed: float = 0.06
    """Within reach of the books."""
    feel_speed: float = 0.01
    """Where a book may be up against the back wall, which a stiff arm must meet slowly."""
    carry_speed: float = 0.25
    force: float = 22.0
    """The newtons at which the arm stops."""
    deepest_book: float = 0.2
    """How far behind its spine a book may end, which the camera cannot be relied on to see."""


class GaveUp(Exception):
    """Raised by a strategy that stops without the book. `outcome` is one word; the message says why."""

    def __init__(self, outcome: str, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome
