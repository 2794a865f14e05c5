"""Our search: it explores and looks at once, with every camera, along a tour of viewpoints."""

import math
from typing import NamedTuple

import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.navigation.distances import spread
from spaniel.navigation.floor_map import GIVEN_UP, SEEN
from spaniel.navigation.gaze import Gaze
from spaniel.navigation.ordering import improved, tour_cost, walks_between, with_worthwhile
from spaniel.navigation.search import HemmedInError, Searcher, why_search_ended
from spaniel.navigation.survey import Survey
from spaniel.navigation.viewpoints import Coverage
from spaniel.navigation.wide_ways import WideWays
from spaniel.robot import Status
from spaniel.robot.skill import Skill


class _Pass(NamedTuple):
    """What the search is content with, until there is no more of it."""

    far_least: float
    """The square metres that earn a viewpoint far away."""
    rate: float
    """The square metres that a metre of detour must bring."""


_LEAST, _LARGE = 0.08, 2.0
"""The square metres that earn a viewpoint at all, and that earn any detour."""
_PASSES = (_Pass(1.2, 0.3), _Pass(0.3, 0.05), _Pass(_LEAST, 0.008))
_WIDE = 0.08
"""The first pass keeps to ways that leave the body this much room. Narrow gaps are slow, and most lead to nooks."""
_NEWS = 3.0
"""The square metres of new floor to search, at which the passes begin again."""
_PASSED, _NEAR = 0.6, 2.2
_AGAIN = 3.0
"""The square metres that, in the first pass, earn a viewpoint beside one that was walked through."""
_LOYALTY = 1.5
_TURN_WEIGHT = 1.3
_THINK_SECONDS = (0.5, 1.5)
"""Between plans, when the next stop is near and when it is far."""
_FAR = 8.0
_IN_HAND, _SHARP = 1.8, 1.0
"""A path of so many metres needs no braking yet. It does not go on round a bend of over so many radians."""
_CLEARLY_CHEAPER = 2.5
"""The metres that a new order must save."""
_LINGER_SECONDS = 6.0
_PATIENCE = 12.0
_NEARBY = 5.0
_SEEN_TOLL = 1.25


class Tour:
    """A `Strategy`. A viewpoint is dropped once its floor is seen, mostly before the robot gets there."""

    def __init__(self, searcher: Searcher) -> None:
        self.cameras = tuple(searcher.robot.cameras)
        self._walker, self._floor = searcher.walker, searcher.walker.floor
        self._gaze = Gaze(searcher)
        self._stops = np.empty((0, 2))
        self._banned = self._passed = np.empty((0, 2))
        self._walks_ahead = np.empty(0)
        self._wide_ways = WideWays(self._walker.base.footprint, _WIDE)
        self._only_scraps_left = searcher.only_scraps_left
        self._pass, self._least_left = 0, math.inf
        self._place, self._since = np.zeros(2), 0.0

    def glance(self) -> None:
        self._gaze.aim()

    def fetch_now(self, known: Array, drop_off: Array) -> bool:
        """Finish a corner first, if all that is left of it is less than the walk back here would be."""
        jumps = np.flatnonzero(np.append(self._walks_ahead, np.inf) > _NEARBY)
        corner = float(self._walks_ahead[: jumps[0]].sum())
        return len(known) > 1 or not 0 < corner < min(
            float(np.linalg.norm(known[0, :2] - drop_off)), 3 * _NEARBY
        )

    def toll(self) -> Array:
        """A load goes home through unseen floor where that is nearly as short."""
        return np.where(self._floor.looks < SEEN, np.float32(1.0), np.float32(_SEEN_TOLL))

    def search(self) -> Skill[str]:
        walker = self._walker
        self._place, self._since = walker.pose()[:2], walker.clock.now()
        self._pass = 0
        with walker.walking():
            while True:
                if (survey := walker.survey()) is None:
                    raise HemmedInError("there is no free pose next to the robot")
                if not self._plan(survey):
                    self._floor.misses[survey.wanted] = GIVEN_UP
                    return why_search_ended(self._floor)
                if self._dithering():
                    self._abandon_stop(GIVEN_UP)
                    continue
                first, *later = (survey.states_near(stop, 0.0, 0.25) for stop in self._next_stops())
                # A stop is walked through, unless that has been tried near it and did not do.
                through = not (np.linalg.norm(self._passed - self._stops[0], axis=1) < _PASSED * 2).any()
                if walker.head_for(survey, first, onward=later if through else ()):
                    metres = float(survey.metres[survey.grid.index(self._stops[0])])
                    yield from self._walk(metres, through and len(self._stops) > 1)
                else:
                    self._abandon_stop()
                    walker.halt()
                    yield

    def _next_stops(self) -> Array:
        """Those to walk through now. Before a sharp bend, new floor mostly turns up that makes it needless."""
        legs = np.diff(np.vstack([self._walker.pose()[:2], self._stops[:3]]) @ (1, 1j))
        sharp = np.abs(wrap(np.diff(np.angle(legs)))) > _SHARP
        ends = np.append(sharp & (np.abs(legs).cumsum()[:-1] > _IN_HAND), True)
        return self._stops[: int(np.argmax(ends)) + 1]

    def _plan(self, survey: Survey) -> bool:
        """Renew the stops in the first pass that has any. A spent pass is tried again once there is news."""
        if self._pass:
            left = survey.wanted_area
            if left > self._least_left + _NEWS:
                self._pass = 0
            self._least_left = min(left, self._least_left)
        for number in range(self._pass, len(_PASSES)):
            if self._renew_stops(survey, number):
                if self._pass == 0 < number:
                    self._only_scraps_left()
                if number != self._pass:
                    self._pass, self._least_left = number, math.inf
                return True
        return False

    def _renew_stops(self, survey: Survey, number: int) -> bool:
        """Choose the stops and their order, by the rules of one pass. False if there are none."""
        far_least, rate = _PASSES[number]
        wide = self._wide_ways.reachable(survey) if number == 0 else None
        old = self._stops[survey.reachable[survey.grid.index(self._stops)] > 0]
        coverage, gains = Coverage(survey, wide), np.zeros(len(old))
        least = np.where(survey.metres < _NEARBY, _LEAST, far_least)
        if number == 0:
            least[survey.grid.discs(self._passed, 2 * _PASSED)] = _AGAIN
        # Later stops claim first, so that the robot makes no detour for floor that it will see anyway.
        if len(old):
            enough = least / 2
            gains[:0:-1] = coverage.claim(old[:0:-1], enough)
            old[0] = coverage.cheapest_like(old[0], self._detours(survey, old[:2]), self._banned)
            gains[:1] = coverage.claim(old[:1], enough)
        old, gains = old[gains > 0], gains[gains > 0]
        if len(old):
            coverage.claim(self._walker.path[15:100:20])
        fresh, fresh_gains = coverage.cover(least, self._banned)
        stops, gains = np.vstack([old, fresh]), np.concatenate([[np.inf], _LOYALTY * gains, fresh_gains])
        if not len(stops):
            self._stops = stops
            return False
        walks = self._walks(survey, stops)
        order = with_worthwhile(
            walks, np.vstack([survey.lead_in[-1, :2], stops]), np.arange(len(old) + 1), gains, rate, _LARGE
        )
        better = improved(walks, order)
        if tour_cost(walks, better) < tour_cost(walks, order) - _CLEARLY_CHEAPER:
            order = better
        if len(order) > 1:
            self._stops, self._walks_ahead = stops[order[1:] - 1], walks[order[:-1], order[1:]]
        return len(order) > 1

    def _detours(self, survey: Survey, stops: Array) -> Array:
        """For the cells round the first stop, the metres from the robot to each, and on to a second stop."""
        if len(stops) < 2:
            return survey.metres
        rows, columns = survey.grid.index(stops)
        first = int(rows[0] * survey.grid.columns + columns[0])
        onward = spread(survey.cost, rows[1:], columns[1:], until=first)[0]
        metres: Array = survey.metres + onward * survey.grid.cell
        return metres

    def _walks(self, survey: Survey, stops: Array) -> Array:
        """The metres between the robot, which comes first, and the stops. Its first turn counts too."""
        rows, columns = survey.grid.index(stops)
        walks = walks_between(
            survey.cost, np.append(survey.start[0], rows), np.append(survey.start[1], columns)
        )
        walks *= survey.grid.cell
        (x, y, yaw), speeds = survey.lead_in[-1], self._walker.base.speeds
        turns = np.abs(wrap(np.arctan2(stops[:, 1] - y, stops[:, 0] - x) - yaw))
        walks[0, 1:] = survey.metres[rows, columns] + _TURN_WEIGHT * turns * speeds.forward / speeds.turn
        return walks

    def _walk(self, metres: float, through: bool) -> Skill[None]:
        """Walk a moment toward a stop so many metres off. At one that still has floor to show, stand and look round."""
        walker, clock = self._walker, self._walker.clock
        started, status = clock.now(), Status.RUNNING
        seconds = _THINK_SECONDS[bool(metres > _FAR)]
        while status is Status.RUNNING and clock.now() - started < seconds:
            self._gaze.aim()
            yield
            status = walker.progress()
            if (
                through
                and math.dist(walker.path[min(12, len(walker.path) - 1), :2], self._stops[0]) < _PASSED
            ):
                self._passed, self._stops = np.vstack([self._passed, self._stops[:1]]), self._stops[1:]
                return
        if status is Status.DONE:
            while self._gaze.aim() and clock.now() - started < _LINGER_SECONDS:
                yield
            self._abandon_stop()

    def _dithering(self) -> bool:
        """Whether the robot has long stayed in one place, as at a gap that it fits on one look and not the next."""
        now, here = self._walker.clock.now(), self._walker.pose()[:2]
        stuck = now - self._since > _PATIENCE
        if stuck or math.dist(here, self._place) > 1.5:
            self._place, self._since = here, now - stuck * _PATIENCE / 2
        return stuck

    def _abandon_stop(self, misses: int = 1) -> None:
        """Never come to this viewpoint again, and count a miss for the floor that it failed to show."""
        if (survey := self._walker.survey()) is not None:
            # Floor further off may only have been hidden by a door post, and gets its own viewpoint.
            near = survey.grid.cells(Coverage(survey).shown_from(self._stops[0]), self._stops[0], _NEAR)
            self._floor.misses[near] += misses
        self._banned, self._stops = np.vstack([self._banned, self._stops[:1]]), self._stops[1:]
