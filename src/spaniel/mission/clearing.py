"""Loose things that bar the way: which one to move, and where to put it.

The body may not pass over anything on the floor, so one can in a doorway shuts off a room.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.place import ZONE
from spaniel.manipulation.stance import Stances
from spaniel.mission.agenda import Agenda
from spaniel.mission.orders import Orders
from spaniel.mission.state import IN_THE_WAY, MissionState
from spaniel.navigation.lattice import ALL, states_in
from spaniel.navigation.planner import plan
from spaniel.navigation.smoothing import clearances
from spaniel.navigation.survey import Survey
from spaniel.navigation.walker import MARGIN, Walker

NO_WAY = "no way leads to a stance that reaches it"
_MOST_MOVED = 20
_WORTH, _WORTH_A_METRE = 0.1, 0.04
"""The square metres of unseen floor for which a thing is moved, and the more that it takes from further away."""
_ONE_THING = 0.2
_BARRED_TOLL = 5.0

type Goals = Callable[[Survey], Array]


@dataclass(eq=False)
class Clearing:
    walker: Walker
    stances: Stances
    state: MissionState
    agenda: Agenda
    orders: Orders
    allowed: bool
    _way_back: Goals | None = None

    def take_on(self, goals: Goals) -> bool:
        """Whether loose things alone keep the robot from a place. If so, they come before all other work."""
        if found := self._find([goals]):
            self._way_back, self.state.way = goals, found[1]
        return found is not None

    def on_the_way_back(self) -> MapObject | None:
        """The next target to move aside for `take_on`."""
        if self._way_back and (found := self._find([self._way_back])):
            return self._target(found)
        self._way_back = None
        return None

    def blocker(self, least: float = _WORTH) -> MapObject | None:
        """A target to move aside, if a loose thing shuts off a wanted object or `least` square metres to search."""
        waiting = [
            partial(self.stances.around, point=one.position, stretch=True)
            for one in self.state.troubles
            if one.cause == NO_WAY and one.label != IN_THE_WAY
        ]
        found = self._find(waiting, least)
        return self._target(found) if found else None

    def _target(self, found: tuple[Array, Array]) -> MapObject:
        place, self.state.way = found
        self.state.moved_aside += 1
        position = np.append(place, self.state.floor.floor + 0.03)
        return MapObject(-1, IN_THE_WAY, position, 0.03, 0.25, 1, True, 1.0, self.walker.clock.now())

    def _find(self, places: Sequence[Goals], least: float | None = None) -> tuple[Array, Array] | None:
        """The first thing on the best way to what is shut off, and that way (N, 2). None if nothing is.

        With `least`, that many square metres of unseen floor count as a place too.
        """
        walker, floor = self.walker, self.state.floor
        if not self.allowed or self.state.moved_aside >= _MOST_MOVED:
            return None
        floor.low.forget(floor.tall.points(), 0.08)  # These are the feet of walls.
        movable = self._movable()
        here, beyond = walker.survey(), walker.survey(passing=movable)
        if here is None or beyond is None or not len(movable):
            return None
        gained = (beyond.reachable > 0) & (here.reachable == 0)
        toll = np.where(gained, np.float32(_BARRED_TOLL), np.float32(1.0))
        tight = walker.survey(passing=movable, squeeze=True) if places else None
        choices = [(survey, goals(survey)) for survey in filter(None, (beyond, tight)) for goals in places]
        if least is not None:
            choices.append((beyond, _by_unseen_floor(here, beyond, gained, least)))
        for survey, goals in choices:
            if not len(goals):
                continue
            states = plan(survey.lattice, survey.cost, survey.start, goals, walker.base.speeds, toll)
            if states is None:
                continue
            way, footprint = beyond.lattice.poses(states), walker.base.footprint
            # What lies on the way to a state that the robot can reach anyhow need not move.
            rows, columns, headings = states.T
            rest = way[np.flatnonzero(here.reachable[rows, columns] >> headings % 16 & 1).max(initial=0) :]
            for pose in rest[clearances(rest, movable, footprint) < MARGIN + 0.01][:1]:
                near = movable[np.linalg.norm(movable - pose[:2], axis=1) < 1.0]
                first = min(near, key=lambda point: clearances(pose[None], point[None], footprint)[0])
                return near[np.linalg.norm(near - first, axis=1) < _ONE_THING].mean(axis=0), way[:, :2]
        return None

    def _movable(self) -> Array:
        """The points on loose things, but for those that were delivered, discarded or tried in vain."""
        state = self.state
        points = np.vstack([state.floor.low.points(), self.agenda.underfoot()])
        fixed = [one.position[:2] for one in state.deliveries]
        fixed += [one.entry.position[:2] for one in state.discards]
        fixed += [trouble.position[:2] for trouble in state.troubles if trouble.given_up]
        free = cKDTree(np.reshape(fixed, (-1, 2))).query(points)[0] > _ONE_THING
        movable: Array = points[free & (np.linalg.norm(points - self.orders.drop_off, axis=1) > ZONE)]
        return movable


def _by_unseen_floor(here: Survey, beyond: Survey, gained: Array, least: float) -> Array:
    """The states in the `gained` cells that are near enough unseen floor to be worth the work."""
    unseen, cell = beyond.wanted > here.wanted, beyond.grid.cell
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(unseen.view(np.uint8))
    rows, columns = np.nonzero(unseen)
    metres = np.linalg.norm(beyond.grid.centres(rows, columns) - beyond.lead_in[-1, :2], axis=1)
    unseen[rows, columns] = sizes[parts[rows, columns].astype(int), cv2.CC_STAT_AREA] * cell**2 >= np.maximum(
        _WORTH + _WORTH_A_METRE * metres, least
    )
    side = round(1.6 / cell) | 1
    cells = np.nonzero(gained & cv2.dilate(unseen.view(np.uint8), np.ones((side, side), np.uint8)).view(bool))
    return states_in(beyond.reachable[cells], *cells)


def spots_aside(survey: Survey, state: MissionState, drop_off: Array) -> Array:
    """Places (N, 2) for a thing that was in the way, best first: near, by a wall, and where nobody walks."""
    assert state.way is not None
    floor, here = survey.floor, survey.lead_in[-1]
    spots = survey.grid.centres(*survey.grid.cells(floor.transparent(), here, 4.0))[::3]
    from_wall, from_things = (cKDTree(layer.points()).query(spots)[0] for layer in (floor.tall, floor.low))
    from_way, from_trail = (
        cKDTree(path).query(spots)[0] for path in (state.way, np.array(state.trail)[:, 1:3])
    )
    waiting = np.reshape([trouble.position[:2] for trouble in state.troubles], (-1, 2))
    roomy = survey.grid.centres(*survey.grid.cells(survey.reachable == ALL, here, 5.0))
    cost = (
        np.linalg.norm(spots - here[:2], axis=1)
        + 3 * np.minimum(from_wall, 1.0)
        + 10 * (from_way < 0.7)
        + 10 * (cKDTree(waiting).query(spots)[0] < 1.5)
        + 3 * (from_trail < 0.5)
        + 4 * (cKDTree(roomy).query(spots)[0] > 0.75)
    )
    allowed = (from_wall > 0.2) & (from_things > 0.25) & (np.linalg.norm(spots - drop_off, axis=1) > 2 * ZONE)
    best: Array = spots[allowed][np.argsort(cost[allowed], kind="stable")]
    return best
