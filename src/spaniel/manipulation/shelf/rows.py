"""A whole row of spines, from masks that may be rough, merged, broken or missing."""

import math
from collections.abc import Iterable

from spaniel.geometry import Array
from spaniel.manipulation.shelf.spines import Spine, full_height, outline_spine, snap
from spaniel.manipulation.shelf.view import View


def fit_spines(view: View, masks: Iterable[Array], floor: float = -math.inf) -> list[Spine]:
    """One spine for each book that the masks show, from left to right. None reaches below `floor`."""
    rough = [spine for mask in masks if (spine := outline_spine(view, mask)) is not None]
    spines: list[Spine] = []
    for guess in sorted(rough, key=lambda spine: (spine.bottom - spine.top) * spine.width**0.5):
        for part in snap(view, full_height(view, guess, floor)):
            if all(part.overlap(other) < 0.5 for other in spines):
                spines.append(full_height(view, part, floor))
    return sorted(spines, key=lambda spine: -spine.centre)
