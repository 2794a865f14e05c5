"""Our search: one pass that explores and looks, with every camera, along a tour of viewpoints."""

import math

import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.navigation.distances import spread
from spaniel.navigation.floor_map import GIVEN_UP, SEEN
from spaniel.navigation.gaze import Gaze
from spaniel.navigation.ordering import improved, tour_cost, walks_between, with_worthwhile
from spaniel.navigation.search import HemmedInError, Searcher, why_search_ended
from spaniel.navigation.survey import Survey
from spaniel.navigation.viewpoints import Coverage
from spaniel.robot import Status
from spaniel.robot.skill import Skill

_LEAST, _LARGE = 0.08, 2.0
"""The square metres that earn a viewpoint at all, and that earn any detour."""
_PASSES = ((1.2, 0.3), (0.3, 0.05), (_LEAST, 0.008))
"""For each pass: the square metres that earn a viewpoint far away, and those that a metre of detour must bring."""
_PASSED, _NEAR = 0.6, 2.2
_AGAIN = 3.0
"""The square metres that, in the first pass, earn a viewpoint beside one that was walked through."""
_LOYALTY = 1.5
_TURN_WEIGHT = 1.3
_THINK_SECONDS = 0.5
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
        with walker.walking():
            while True:
                if (survey := walker.survey()) is None:
                    raise HemmedInError("there is no free pose next to the robot")
                if not any(self._plan(survey, number) for number in range(len(_PASSES))):
                    self._floor.misses[survey.wanted] = GIVEN_UP
                    return why_search_ended(self._floor)
                if self._dithering():
                    self._abandon_stop(GIVEN_UP)
                    continue
                first, *later = (survey.states_near(stop, 0.0, 0.25) for stop in self._stops[:3])
                # A stop is walked through, unless that has been tried near it and did not do.
                through = not (np.linalg.norm(self._passed - self._stops[0], axis=1) < _PASSED * 2).any()
                if walker.head_for(survey, first, onward=later if through else ()):
                    yield from self._walk(through and bool(later))
                else:
                    self._abandon_stop()
                    walker.halt()
                    yield

    def _plan(self, survey: Survey, number: int) -> bool:
        """Renew the stops and their order, by the rules of one pass. False if there are none."""
        far_least, rate = _PASSES[number]
        old = self._stops[survey.reachable[survey.grid.index(self._stops)] > 0]
        coverage, gains = Coverage(survey), np.zeros(len(old))
        least = np.where(survey.metres < _NEARBY, _LEAST, far_least)
        if number == 0:
            least[survey.grid.discs(self._passed, 2 * _PASSED)] = _AGAIN
        # Later stops claim first, so that the robot makes no detour for floor that it will see anyway.
        if len(old):
            enough = least / 2
            gains[:0:-1] = coverage.claim(old[:0:-1], enough)
            old[0] = coverage.cheapest_like(old[0], self._detours(survey, old[1:2]), self._banned)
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

    def _detours(self, survey: Survey, after: Array) -> Array:
        """For each cell, the metres from the robot to it, and from it to the stop `after`, if there is one."""
        if not len(after):
            return survey.metres
        onward = spread(survey.cost, *survey.grid.index(after))[0]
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

    def _walk(self, through: bool) -> Skill[None]:
        """Walk for a moment. At a viewpoint that still has floor to show, stand and look round."""
        walker, clock = self._walker, self._walker.clock
        started = clock.now()
        status = Status.RUNNING
        while status is Status.RUNNING and clock.now() - started < _THINK_SECONDS:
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
