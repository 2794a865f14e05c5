"""The reference search: nearest frontier, then nearest unseen floor, with the hand camera fixed."""

import cv2
import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.navigation.distances import spread
from spaniel.navigation.floor_map import GIVEN_UP, SEEN
from spaniel.navigation.search import HemmedInError, Searcher, why_search_ended
from spaniel.navigation.survey import Survey
from spaniel.robot import Status
from spaniel.robot.skill import Skill, pause

_LEAST_FRONTIER = 0.75
"""Shorter frontiers wait for the second phase, as explore_lite ignores them."""
_PATCHES = (7, 3, 1)
"""Unseen floor is visited in passes, from wide patches down to single cells: their sides in cells."""
_VIEW = (1.3, 2.7)
"""How far ahead of the body's centre the fixed camera shows the floor well."""
_THINK_SECONDS = 0.7
_TRIES_A_TICK = 12


class Frontier:
    """A `Strategy`. It looks straight ahead, tilted to see the most floor."""

    cameras = ("hand",)

    def __init__(self, searcher: Searcher) -> None:
        self._searcher, self._walker, self._floor = searcher, searcher.walker, searcher.walker.floor

    def glance(self) -> None:
        robot, postures = self._searcher.robot, self._searcher.postures
        robot.arm.move_joints(postures.look(0.0, postures.tilt_range[0]), robot.clock.now() + 5)

    def fetch_now(self, known: Array, drop_off: Array) -> bool:
        return True

    def toll(self) -> Array:
        return np.ones(self._floor.grid.shape, np.float32)

    def search(self) -> Skill[str]:
        walker = self._walker
        self.glance()
        with walker.walking():
            while True:
                if (survey := walker.survey()) is None:
                    raise HemmedInError("there is no free pose next to the robot")
                if not len(targets := self._targets(survey)):
                    return why_search_ended(self._floor)
                if (target := self._set_out(survey, targets)) is None:
                    walker.halt()
                    yield
                else:
                    yield from self._visit(target)

    def _targets(self, survey: Survey) -> Array:
        """The points to look at, nearest first."""
        unseen, frontier = survey.to_search
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(frontier.view(np.uint8))
        wanted = (
            frontier
            & (np.hypot(boxes[:, 2], boxes[:, 3]) * survey.grid.cell >= _LEAST_FRONTIER)[labels.astype(int)]
        )
        for side in _PATCHES:
            if not wanted.any():
                patch = np.ones((side, side), np.uint8)
                wanted = cv2.erode((unseen | frontier).view(np.uint8), patch).view(bool)
        cost = np.where(survey.cost > 0, survey.cost, 2 * (self._floor.transparent() | frontier)).astype(
            np.float32
        )
        cells = np.nonzero(wanted)
        points, (x, y, yaw) = survey.grid.centres(*cells), survey.lead_in[-1]
        metres = spread(cost, survey.start[0], survey.start[1])[0][cells] * survey.grid.cell
        turn = np.abs(wrap(np.arctan2(points[:, 1] - y, points[:, 0] - x) - yaw))
        speeds = self._walker.base.speeds
        # Floor under the camera's nose is further off in time than floor that is a step from being in view.
        metres = np.maximum(metres - _VIEW[1], 0) + 2 * np.maximum(_VIEW[0] - metres, 0) + 0.1 * metres
        return points.take(np.argsort(metres / speeds.forward + turn / speeds.turn, kind="stable"), axis=0)

    def _set_out(self, survey: Survey, targets: Array) -> Array | None:
        """Head for a view of the first target that has one. Those before it are given up."""
        floor, tries = self._floor, 0
        for target in targets:
            cell = floor.grid.index(target)
            if floor.misses[cell] >= GIVEN_UP:
                continue
            # A frontier is walked up to, and a target that was missed once is tried from another distance.
            near, far = _VIEW
            first = (0.8, 2.4) if not floor.known[cell] else (near, 1.8) if floor.misses[cell] else _VIEW
            for span in dict.fromkeys([first, (near, far + 0.5)]):
                if self._walker.head_for(survey, survey.states_facing(target, *span)):
                    found: Array = target
                    return found
            floor.misses[floor.grid.cells(floor.looks < SEEN, target, 0.11)] = GIVEN_UP
            if (tries := tries + 1) == _TRIES_A_TICK:
                break
        return None

    def _visit(self, target: Array) -> Skill[None]:
        floor, clock = self._floor, self._walker.clock
        was_known, started = floor.known[floor.grid.index(target)], clock.now()

        def settled() -> bool:
            cell = floor.grid.index(target)
            unseen, frontier = floor.looks[cell] < SEEN, not floor.known[cell]
            return not (unseen if was_known else frontier) or not floor.searchable(target)

        yield
        while (status := self._walker.progress()) is Status.RUNNING:
            if clock.now() - started > _THINK_SECONDS and settled():
                return
            yield
        if status is Status.DONE and not settled():
            yield from pause(clock, 0.6)
            if not settled():
                floor.misses[floor.grid.cells(floor.looks < SEEN, target, 0.15)] += 1
