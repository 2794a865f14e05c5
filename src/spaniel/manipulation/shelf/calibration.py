"""Correcting a fixed camera by the sight of the robot's own fingers.

A hand-eye calibration is a few millimetres off at the shelf, which is all the room that a finger has beside a
book. The same error shifts the fingers in the image, and the arm knows where those are.
"""

import numpy as np

from spaniel.geometry import Pose
from spaniel.manipulation.shelf.view import View
from spaniel.robot import GripperShape

_SEARCH = 0.018
_WIDTH_TOLERANCE = 0.005


def sideways_error(view: View, shape: GripperShape, opening: float, T_deck_hand: Pose) -> float | None:
    """How far along the hand's z the fingers appear from where they are; None if not plainly seen."""
    outline = shape.outline(opening)
    fingers = outline[outline[:, 0] > shape.palm + 1e-6]
    x, y, z = T_deck_hand.inverse().apply(view.near(T_deck_hand.position, 0.15)).T
    low, high = fingers.min(axis=0) - _SEARCH, fingers.max(axis=0) + _SEARCH
    seen = z[
        (x > shape.palm + _SEARCH)
        & (x < high[0])
        & (y > low[1])
        & (y < high[1])
        & (z > low[2])
        & (z < high[2])
    ]
    if len(seen) < 100:
        return None
    errors = np.percentile(seen, (1, 99)) - (fingers[:, 2].min(), fingers[:, 2].max())
    return float(errors.mean()) if np.ptp(errors) < _WIDTH_TOLERANCE else None
