"""The part of a building that the robot can walk without squeezing through a gap."""

import numpy as np

from spaniel.geometry import Array
from spaniel.navigation.lattice import Lattice, states_in
from spaniel.navigation.survey import Survey
from spaniel.robot import Footprint

_FOOTHOLD = 0.15


class WideWays:
    """Remembers a place in each region that the robot has been in, since narrow gaps may part them."""

    def __init__(self, footprint: Footprint, margin: float) -> None:
        self._footprint, self._margin = footprint, margin
        self._footholds: list[Array] = []

    def reachable(self, survey: Survey) -> Array:
        """Those of the survey's reachable headings that are clear of walls and furniture by the margin."""
        floor = survey.floor
        lattice = Lattice.around(floor.tall.points(), survey.grid, floor.known, self._footprint, self._margin)
        wide, kept = np.zeros_like(survey.reachable), []
        for place in (*self._footholds, survey.lead_in[-1, :2]):
            rows, columns = survey.grid.cells(survey.reachable, place, _FOOTHOLD)
            free = survey.reachable[rows, columns] & ~lattice.blocked[rows, columns]
            if free.any() and not wide[rows, columns].any():
                best = [np.argmax(np.bitwise_count(free))]
                wide |= lattice.reachable(states_in(free[best], rows[best], columns[best])[0])
                kept.append(place)
        self._footholds = kept
        wide &= survey.reachable
        return wide
