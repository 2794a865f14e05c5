"""The straight strokes of which every strategy is made, and the room that the fingers need for them.

The tips frame is the hand frame, moved to the point midway between the fingertips.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK
from spaniel.robot import GripperShape

STANDOFF = 0.015
"""How far before the books a stroke starts."""
GRIP = 0.032
"""How much of the book the fingers take."""
FIRM_GRIP = 0.02
"""The least that carries a book."""
_STRAY_POINTS = 8


@dataclass(frozen=True, eq=False)
class Move:
    """A guarded stroke of the fingertips, in the deck frame."""

    kind: Literal["push", "straddle", "grasp"]
    """A push with the shut fingers; a push with the open fingers either side of the target; or a grasp."""
    T_deck_tips: Pose
    """Where the stroke ends."""
    start: Array
    opening: float
    touches: tuple[Array, ...] = ()
    """The points that it is meant to push."""
    doubtful: bool = False
    """One of those is on no known book, and may be furniture."""

    @classmethod
    def straight(
        cls,
        kind: Literal["push", "straddle", "grasp"],
        T_deck_tips: Pose,
        length: float,
        opening: float,
        touches: tuple[Array, ...] = (),
    ) -> "Move":
        """A stroke along the fingers, over `length` and the standoff."""
        return cls(kind, T_deck_tips, T_deck_tips.apply([-length - STANDOFF, 0, 0]), opening, touches)


def facing(point: Array, lean: float = 0.0) -> Pose:
    """Tips at a point of the deck frame, aimed into the shelf and rolled to suit a book's lean."""
    return Pose(rotation_about("x", lean) @ HAND_FACING_DECK, np.array(point, float))


def T_hand_tips(shape: GripperShape, opening: float) -> Pose:
    return Pose(position=np.array([shape.reach, 0.0, sum(shape.jaws(opening)) / 2]))


@dataclass(frozen=True)
class Fingers:
    """The box round the fingers at one opening, in the tips frame."""

    length: float
    half_height: float
    right: float
    left: float
    """The z of the two outer faces."""

    @classmethod
    def of(cls, shape: GripperShape, opening: float) -> "Fingers":
        outline = shape.outline(opening)
        tips = T_hand_tips(shape, opening).inverse().apply(outline[outline[:, 0] > shape.palm + 1e-6])
        return cls(shape.reach - shape.palm, np.abs(tips[:, 1]).max(), tips[:, 2].min(), tips[:, 2].max())

    def room(
        self, points: Array, T_deck_tips: Pose, inner: float, margin: float = 0.0
    ) -> tuple[float, float]:
        """How much further the right and the left finger could go before they meet the points (N, 3).

        It is negative where they have already. Each finger's path spans from `inner`, either side of the
        middle, to `margin` beyond its outer face.
        """
        x, y, z = T_deck_tips.inverse().apply(points).T
        level = np.abs(y) < self.half_height + 0.004
        right, left = (
            _nearest(x[level & (side * z > inner) & (side * z < side * outer + margin)])
            for side, outer in ((-1, self.right), (1, self.left))
        )
        return right, left


def palm_room(points: Array, T_deck_tips: Pose, shape: GripperShape, opening: float) -> tuple[float, float]:
    """How much further the tips could go before the rest of the gripper meets the points, and their z.

    Points that the fingers would meet first are left out.
    """
    outline = T_hand_tips(shape, opening).inverse().apply(shape.outline(opening))
    fingers, (low, high) = (
        Fingers.of(shape, opening),
        (outline.min(axis=0) - 0.002, outline.max(axis=0) + 0.002),
    )
    x, y, z = T_deck_tips.inverse().apply(points).T
    beyond = ((z > low[2]) & (z < fingers.right - 0.002)) | ((z > fingers.left + 0.002) & (z < high[2]))
    met = beyond & (y > low[1]) & (y < high[1])
    nearest = _nearest(x[met])
    if math.isinf(nearest):
        return nearest, 0.0
    return nearest + fingers.length - 0.006, float(
        np.percentile(z[met & (x <= nearest)], 50, method="nearest")
    )


def _nearest(x: Array) -> float:
    """The nearest surface among distances, past the few that are noise."""
    stray = max(_STRAY_POINTS, len(x) // 20)
    return float(np.partition(x, stray)[stray]) if len(x) > stray else math.inf


def grip_height(spine: Spine) -> float:
    """So low that a pushed book slides rather than tips, but with the hand clear of the deck."""
    return spine.bottom + min(0.07, (spine.top - spine.bottom) / 2)
