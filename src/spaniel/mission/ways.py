"""Keeping a way open to where the robot has been, when the map says that there is none."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array
from spaniel.mission.state import MissionState
from spaniel.mission.tree import SetbackError
from spaniel.navigation.lattice import ALL, Lattice, states_in
from spaniel.navigation.search import HemmedInError, Strategy
from spaniel.navigation.survey import Survey
from spaniel.navigation.walker import MARGIN, Walker
from spaniel.robot import Footprint
from spaniel.robot.skill import Skill, pause

_CUT_OFF, _WORTH_A_WAIT = 40, 40
"""Points of the trail, and cells still to be searched."""
_WORTH_GOING_BACK, _MOST_REOPENINGS = 0.3, 4
_CLEAR_OF_PILE = 1.25
"""No delivered thing is in the way of a body whose centre is this far from the drop-off."""
_OUTLINE = 0.08 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


@dataclass(eq=False)
class Ways:
    walker: Walker
    strategy: Strategy
    state: MissionState
    _left: float = math.inf
    """The square metres to search that were within reach when the search last ended."""
    _reopenings: int = 0

    def search(self) -> Skill[str]:
        """The strategy's search, begun again if it ends only because a way is shut. Returns why it ended."""
        tries = 0.0
        while tries < 4:
            try:
                reason = yield from self.strategy.search()
                if (survey := self.walker.survey()) is not None and len(near_start(survey)):
                    if not self._shut_out(survey):
                        break
                    reason, tries = "a way to unseen floor has been blocked", tries + 1
                    yield from pause(self.walker.clock, 3.0)
                    self.doubt_obstacles()
                    continue
            except HemmedInError:
                pass
            # Cut off from its start, the robot cannot tell what is left.
            reason = "the way back from here is blocked"
            tries += 0.25 if (yield from self._find_way_out()) else 1
        self._left = self._within_reach()
        return reason

    def reopened(self) -> bool:
        """Whether a way to unseen floor has opened since the search ended, as a narrow gap can at the next look."""
        opened = self._reopenings < _MOST_REOPENINGS and self._within_reach() > self._left + _WORTH_GOING_BACK
        self._reopenings += opened
        return opened

    def _within_reach(self) -> float:
        survey = self.walker.survey()
        return survey.wanted_area if survey else 0.0

    def walk_back(self, goals: Callable[[Survey], Array], name: str) -> Skill[None]:
        """Walk back to a known place. If the map shows no way, doubt it, and then try unknown floor."""
        for venture in (False, False, True, True):
            with closing(self.walker.go(goals, self.strategy.toll, venture=venture, squeeze=True)) as walk:
                for _ in walk:
                    if self.state.load is None:
                        self.strategy.glance()
                    yield
            if self.walker.arrived:
                return
            yield from self._find_way_out()
        raise SetbackError(f"no way leads to {name}")

    def _find_way_out(self) -> Skill[bool]:
        """Back out the way the robot came. Failing that, doubt the map."""
        yield from pause(self.walker.clock, 1.2)
        if not (out := (yield from self.walker.retrace(np.array(self.state.trail)[:, 1:]))):
            self.doubt_obstacles()
        return out

    def _shut_out(self, survey: Survey) -> bool:
        """Whether unseen floor lies by a part of the trail that is now cut off, as by someone in a doorway."""
        trail, floor = np.array(self.state.trail)[:, 1:3], self.state.floor
        lost = trail[survey.reachable[survey.grid.index(trail)] == 0]
        if len(lost) < _CUT_OFF:
            return False
        left = floor.grid.centres(*np.nonzero(np.logical_or(*floor.to_search())))
        return bool(np.isfinite(cKDTree(lost).query(left, distance_upper_bound=4.0)[0]).sum() > _WORTH_A_WAIT)

    def doubt_obstacles(self) -> None:
        """The robot has walked its trail, so what blocks it now may have passed. It is seen again if not."""
        trail = np.array(self.state.trail)[:, 1:3]
        far = np.linalg.norm(trail - self.walker.pose()[:2], axis=1) > 1.8
        self.state.floor.forget_along(trail[far], self.walker.base.footprint.width)


def near_start(survey: Survey) -> Array:
    for radius in (0.15, 0.5, 1.0):
        if len(states := survey.states_near(np.zeros(2), 0.0, radius)):
            break
    return states


def passable_first(spots: Array, survey: Survey, footprint: Footprint) -> Iterator[Array]:
    """Nearby places (N, 2) for a thing, in their order, but last those at which it would shut a passage."""
    middle = spots.mean(axis=0)
    local, shutting = survey.roomy.cut_out(middle, 2 * _CLEAR_OF_PILE), []
    rows, columns = np.nonzero(~local.blocked & ALL)
    metres = np.linalg.norm(local.grid.centres(rows, columns) - middle, axis=1)
    cells = survey.grid.index(local.grid.centres(rows, columns))
    masks = survey.reachable[cells] & ~local.blocked[rows, columns] * (metres > _CLEAR_OF_PILE)
    if not masks.any():
        yield from spots
        return
    first = [np.argmin(np.where(masks > 0, metres, np.inf))]
    start, around = (
        states_in(masks[first], rows[first], columns[first])[0],
        (rows[masks > 0], columns[masks > 0]),
    )
    before = np.count_nonzero(local.reachable(start)[around])
    for spot in spots:
        thing = Lattice.around(
            spot + _OUTLINE, local.grid, np.ones(local.grid.shape, bool), footprint, MARGIN
        )
        after = Lattice(local.grid, local.blocked | thing.blocked).reachable(start)[around]
        if np.count_nonzero(after) > before - _CUT_OFF / 2:
            yield spot
        else:
            shutting.append(spot)
    yield from shutting
