"""The straight strokes of which every strategy is made, and the room that the fingers need for them.

The tips frame lies midway between the fingertips, with its z from one to the other. For parallel fingers it is
parallel to the hand frame; a hinged claw has to come in at an angle.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import ConvexHull

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK
from spaniel.robot import GripperShape
from spaniel.robot.protocols import Hinged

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
    if isinstance(shape, Hinged):
        return shape.tips(opening)
    return Pose(position=np.array([shape.reach, 0.0, sum(shape.jaws(opening)) / 2]))


class Dipped:
    """A `GripperShape` that comes at a book nose down, by `dip` radians, to spare its arm's wrist."""

    def __init__(self, shape: GripperShape, dip: float) -> None:
        self.max_opening, self.palm, self.reach = shape.max_opening, shape.palm, shape.reach
        self.jaws, self.outline = shape.jaws, shape.outline
        self._shape, self._T_tips_level = shape, Pose(rotation_about("z", -dip))

    def tips(self, opening: float) -> Pose:
        return T_hand_tips(self._shape, opening) @ self._T_tips_level


@dataclass(frozen=True, eq=False)
class Fingers:
    """The space of the fingers at one opening, in the tips frame."""

    length: float
    half_height: float
    middle: float
    """The y half way up them."""
    right: float
    left: float
    """The z of the two outer faces."""
    front: Array
    """(N, 2): the z and x of the corners that lead the way, from right to left. A claw's are a wedge."""

    @classmethod
    def of(cls, shape: GripperShape, opening: float) -> "Fingers":
        length = shape.reach - shape.palm
        outline = T_hand_tips(shape, opening).inverse().apply(shape.outline(opening))
        _, y, z = (fingers := outline[outline[:, 0] > 1e-6 - length]).T
        hull = ConvexHull([*fingers[:, [2, 0]], (0.0, -1.0)])
        front = hull.points[np.unique(hull.simplices[hull.equations[:, 1] > 1e-6])]
        return cls(
            length, np.ptp(y) / 2, (y.max() + y.min()) / 2, z.min(), z.max(), front[np.argsort(front[:, 0])]
        )

    def room(
        self, points: Array, T_deck_tips: Pose, inner: float, margin: float = 0.0
    ) -> tuple[float, float]:
        """How much further the right and the left finger could go before they meet the points (N, 3).

        It is negative where they have already. Each finger's path spans from `inner`, either side of the
        middle, to `margin` beyond its outer face.
        """
        x, y, z = T_deck_tips.inverse().apply(points).T
        x = x - np.interp(z, *self.front.T)
        level = np.abs(y - self.middle) < self.half_height + 0.004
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
