"""Our search: one pass that explores and looks, with every camera, along a tour of viewpoints."""

import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.navigation.floor_map import GIVEN_UP, SEEN
from spaniel.navigation.gaze import Gaze
from spaniel.navigation.ordering import improved, tour_cost, walks_between, with_inserted
from spaniel.navigation.search import HemmedInError, Searcher, why_search_ended
from spaniel.navigation.survey import Survey
from spaniel.navigation.viewpoints import Coverage
from spaniel.robot import Status
from spaniel.robot.skill import Skill

_WORTH = (0.5, 0.01)
"""The square metres that earn a place in the tour: in the main pass, and in the last one."""
_THINK_SECONDS = 1.0
_CLEARLY_CHEAPER = 2.5
"""The metres that a new order must save."""
_LINGER_SECONDS = 6.0
_NEARBY = 5.0
_SEEN_TOLL = 1.25


class Tour:
    """A `Strategy`. A viewpoint is dropped once its floor is seen, mostly before the robot gets there."""

    def __init__(self, searcher: Searcher) -> None:
        self.cameras = tuple(searcher.robot.cameras)
        self._walker, self._floor = searcher.walker, searcher.walker.floor
        self._gaze = Gaze(searcher)
        self._stops = np.empty((0, 2))
        self._banned = np.empty((0, 2))
        self._worth = _WORTH[0]
        self._walks_ahead = np.empty(0)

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
        with walker.walking():
            while True:
                if (survey := walker.survey()) is None:
                    raise HemmedInError("there is no free pose next to the robot")
                self._update_stops(survey)
                if not len(self._stops):
                    return why_search_ended(self._floor)
                self._order_stops(survey)
                if walker.head_for(survey, survey.states_near(self._stops[0], 0.0, 0.25)):
                    yield from self._walk()
                else:
                    self._abandon_stop()
                    walker.halt()
                    yield

    def _update_stops(self, survey: Survey) -> None:
        for self._worth in _WORTH:
            coverage = Coverage(survey)
            stops = self._stops[survey.reachable[survey.grid.index(self._stops)] > 0]
            # Later stops claim first, so that the robot makes no detour for floor that it will see anyway.
            kept = [coverage.claim(stop, self._worth / 2) >= self._worth / 2 for stop in stops[::-1]][::-1]
            fresh = coverage.cover(self._worth, self._banned)
            if any(kept) or len(fresh):
                break
        self._kept = sum(kept)
        self._stops = np.vstack([stops[np.array(kept, bool)], fresh])
        if not len(self._stops):
            self._floor.misses[coverage.wanted] = GIVEN_UP

    def _order_stops(self, survey: Survey) -> None:
        rows, columns = survey.grid.index(self._stops)
        walks = walks_between(
            survey.cost, np.append(survey.start[0], rows), np.append(survey.start[1], columns)
        )
        walks *= survey.grid.cell
        (x, y, yaw), speeds = survey.lead_in[-1], self._walker.base.speeds
        turns = np.abs(wrap(np.arctan2(self._stops[:, 1] - y, self._stops[:, 0] - x) - yaw))
        walks[0, 1:] = survey.metres[rows, columns] + turns * speeds.forward / speeds.turn
        order = with_inserted(walks, np.arange(self._kept + 1))
        better = improved(walks, order)
        if tour_cost(walks, better) < tour_cost(walks, order) - _CLEARLY_CHEAPER:
            order = better
        self._stops, self._walks_ahead = self._stops[order[1:] - 1], walks[order[:-1], order[1:]]

    def _walk(self) -> Skill[None]:
        """Walk for a moment. At a viewpoint that still has floor to show, stand and look round."""
        walker, clock = self._walker, self._walker.clock
        started = clock.now()
        status = Status.RUNNING
        while status is Status.RUNNING and clock.now() - started < _THINK_SECONDS:
            self._gaze.aim()
            yield
            status = walker.progress()
        if status is Status.DONE:
            while self._gaze.aim() and clock.now() - started < _LINGER_SECONDS:
                yield
            self._abandon_stop()

    def _abandon_stop(self) -> None:
        """Never come to this viewpoint again, and count a miss for the floor that it failed to show."""
        if (survey := self._walker.survey()) is not None:
            self._floor.misses[Coverage(survey).shown_from(self._stops[0])] += 1
        self._banned, self._stops = np.vstack([self._banned, self._stops[:1]]), self._stops[1:]
