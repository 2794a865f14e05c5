"""A mission: observe, update the maps, choose, act."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array
from spaniel.localization.object_map import ObjectMap
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.mission.agenda import Agenda, nearest, places
from spaniel.mission.errands import Errands
from spaniel.mission.events import Event, Listener, Setback, Ticked
from spaniel.mission.orders import Methods, Orders
from spaniel.mission.senses import Senses
from spaniel.mission.shelf_errands import ShelfErrands
from spaniel.mission.state import MissionState
from spaniel.mission.steering import Steering
from spaniel.mission.tree import Branch, SetbackError, Stage, by_priority
from spaniel.navigation.drift import Drift
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.search import HemmedInError, Searcher
from spaniel.navigation.walker import Walker
from spaniel.robot import Robot
from spaniel.robot.paths import separation
from spaniel.robot.reframed import reframed

TICK = 0.1
_MOST_FAILURES = 4
"""Of one step within a few minutes, before the mission stops trying it."""
_WARM_UP_SECONDS = 0.3
_BATTERY_RESERVE = 30.0
_OVER_A_SCRAP = 0.5
"""Square metres."""


class Mission:
    """One mission of one robot. Call `run`, or `tick` ten times a second until `state.outcome` is set.

    Pass the `state` of an earlier mission of the same robot to go on with it.
    """

    def __init__(
        self,
        robot: Robot,
        orders: Orders,
        methods: Methods,
        listeners: Sequence[Listener] = (),
        state: MissionState | None = None,
    ) -> None:
        if robot.base is None or robot.postures is None or "hand" not in robot.cameras:
            raise SpanielError('A mission needs a robot with a base, postures and a camera named "hand".')
        if orders.books and "hand" not in robot.depth_cameras:
            raise SpanielError('To take a book from a shelf, a robot needs a depth camera named "hand".')
        self.orders, self.listeners, self._odometry = orders, list(listeners), robot.base
        start = robot.base.state()
        self.state = state = state or MissionState(
            robot.clock.now(),
            Drift(start.T_world_body),
            FloorMap(np.zeros(2), start.floor, robot.base.footprint.length / 2 + 0.1),
            ObjectMap(methods.localizer),
        )
        if getattr(methods.detector, "needs_colour", False):
            frames = {name: camera.capture() for name, camera in robot.cameras.items()}
            colour = [
                name
                for name, frame in frames.items()
                if frame and frame.image is not None and frame.image.ndim == 3
            ]
            robot = replace(robot, cameras={name: robot.cameras[name] for name in colour})
        self.robot = robot = reframed(robot, lambda: state.drift.T_map_odom)
        assert robot.base is not None and robot.postures is not None
        self.agenda = Agenda(orders, state, robot.clock)
        self.senses = Senses(robot, state, methods, orders.find, self._watched, self.emit)
        self.walker = Walker(robot.base, robot.clock, state.floor, self._avoided, self.senses.blind_for)
        searcher = Searcher(robot, robot.postures, self.walker, self._watched, self._only_scraps_left)
        self._make_way = False
        self._strategy = methods.strategy(searcher)
        self.errands = Errands(
            searcher, self._strategy, orders, methods, state, self.agenda, self.senses, self.emit
        )
        self._shelves = ShelfErrands(self.errands) if orders.books else None
        self._stage = Stage(robot, self._raised)
        self.tree = by_priority(self._branches(), self._stage)
        self.steering = Steering(self)
        self._home = (0.0, state.started)
        """The seconds of the walk home, and when they were worked out."""
        self._failures: list[tuple[float, str]] = []
        self._next_range_check = self._ready_at = robot.clock.now() + _WARM_UP_SECONDS

    @property
    def elapsed(self) -> float:
        return self.robot.clock.now() - self.state.started

    def run(self) -> str:
        """Tick until the mission is over, and return its outcome. Ctrl-C ends it as "interrupted"."""
        clock = self.robot.clock
        try:
            while self.state.outcome is None:
                started = clock.now()
                self.tick()
                clock.sleep(max(started + TICK - clock.now(), 0.0))
        except KeyboardInterrupt:
            return "interrupted"
        finally:
            self.stop()
        return self.state.outcome

    def tick(self) -> None:
        state, now = self.state, self.robot.clock.now()
        self.steering.obey()
        state.drift.predict(self._odometry.state().T_world_body)
        self.senses.seeking_books = bool(self.agenda.books_sought())
        self.senses.scan()
        self.senses.look(self._strategy.cameras)
        pose = self.walker.pose()
        if not state.trail or separation(np.array(state.trail[-1][1:]), pose) > 0.1:
            state.trail.append((now, float(pose[0]), float(pose[1]), float(pose[2])))
        if self.elapsed >= self.orders.time_limit:
            state.outcome = state.outcome or "time_limit"
        elif now >= self._ready_at and state.outcome is None and not self.steering.paused:
            if self.senses.arm_busy and self._stage.branch is None:
                self.errands.take_stock()
            self._check_range()
            self._choose_target(pose)
            self.tree.tick_once()
        self.emit(Ticked(now, self._stage.branch.name if self._stage.branch else ""))

    def interrupt(self) -> None:
        """Cancel the running step, so that the next tick chooses afresh."""
        self._stage.clear()

    def stop(self) -> None:
        """Cancel the running step and halt. The claw keeps its hold, and a later tick starts the step afresh."""
        try:
            self._stage.clear()
        finally:
            self.robot.stop()

    def _branches(self) -> list[Branch]:
        state, errands = self.state, self.errands

        def aiming(confirmed: bool) -> bool:
            return state.target is not None and state.target.confirmed == confirmed

        def carrying() -> bool:
            """The claw must rise from what it has let go before another step opens it wide."""
            rising = self.senses.arm_busy and self._stage.branch is branches[0]
            return rising or (state.load is not None and state.recalled != "stuck")

        def finished() -> bool:
            return bool(state.search_ended) and state.load is None and state.target is None

        take = read = look = None
        if self._shelves:
            take, read, look = self._shelves.branches(
                self._target_failed, partial(self._failed, "search walls")
            )
        branches: list[Branch | None] = [
            Branch(
                "deliver",
                "carrying?",
                carrying,
                errands.deliver,
                partial(self._failed, "deliver"),
            ),
            Branch(
                "go home early",
                "recalled?",
                lambda: bool(state.recalled),
                errands.go_home,
                partial(self._failed, "go home"),
            ),
            take,
            Branch("fetch", "object chosen?", partial(aiming, True), errands.fetch, self._target_failed),
            Branch(
                "inspect", "doubtful object?", partial(aiming, False), errands.inspect, self._target_failed
            ),
            read,
            Branch(
                "search",
                "floor unseen?",
                lambda: not state.search_ended,
                errands.search,
                partial(self._failed, "search"),
                math.inf,
            ),
            look,
            Branch("go home", "nothing left?", finished, errands.go_home, partial(self._failed, "go home")),
        ]
        return [branch for branch in branches if branch]

    def _choose_target(self, pose: Array) -> None:
        state, agenda = self.state, self.agenda
        if (
            state.target is not None
            or state.load is not None
            or (self.senses.arm_busy and self._stage.branch)
        ):
            return
        if state.recalled or (self._shelves and self._shelves.reading):
            return
        state.target = self.errands.clearing.on_the_way_back()
        if state.target is not None:
            return
        if agenda.finished():
            state.search_ended = "all that was asked for was found"
            return
        known = agenda.to_fetch()
        if (entry := nearest(known, pose)) is not None and (
            state.search_ended or self._strategy.fetch_now(places(known), self.orders.drop_off)
        ):
            state.target = entry
        else:
            state.target = nearest(agenda.to_inspect(), pose)
        if state.target is None and state.search_ended and not state.recalled and self._stage.branch is None:
            if self.errands.ways.reopened():
                state.search_ended = None
            else:
                state.target = self.errands.clearing.blocker()
        elif state.target is None and self._make_way:
            self._make_way, state.target = False, self.errands.clearing.blocker(_OVER_A_SCRAP)

    def _only_scraps_left(self) -> None:
        self._make_way = True

    def _check_range(self) -> None:
        """Turn for home while the time limit and the battery still allow the walk."""
        now, battery = self.robot.clock.now(), self.robot.battery
        if now < self._next_range_check or self.state.recalled:
            return
        self._next_range_check = now + 2.0
        left = {"time_limit": self.orders.time_limit - self.elapsed}
        if battery is not None:
            left["low_battery"] = battery.seconds_left() - _BATTERY_RESERVE
        reason = min(left, key=left.__getitem__)
        handling = 15.0 if self.state.load or self.senses.arm_busy else 5.0
        # The way back cannot take much longer than the way here did.
        if left[reason] > 2 * self.elapsed + handling or (survey := self.walker.survey()) is None:
            return
        seconds = survey.metres[survey.grid.window(np.zeros(2), 0.5)].min() / self.walker.base.speeds.forward
        # For a moment the map may show no way home, but it has not grown by more than the robot has walked.
        self._home = min(float(seconds), self._home[0] + now - self._home[1]), now
        spare = left[reason] - 1.4 * self._home[0] - handling
        if spare < 4.0:
            self.state.recalled = reason
        self._next_range_check = now + min(max(spare / 3, 1.0), 10.0)

    def _raised(self, branch: Branch, error: Exception) -> None:
        if not isinstance(error, SetbackError | HemmedInError | GaveUp | SpanielError):
            text = f'The step "{branch.name}" ended with an unexpected {type(error).__name__}'
            self.emit(Setback(self.robot.clock.now(), text, unexpected=True))

    def _target_failed(self, cause: str) -> None:
        if self.state.target is not None:
            self.errands.failed_at(self.state.target, cause)
            self.state.target = None

    def _failed(self, step: str, cause: str) -> None:
        state, now = self.state, self.robot.clock.now()
        self.emit(Setback(now, f'The step "{step}" failed: {cause}'))
        self._failures.append((now, step))
        self._ready_at = now + 1.5
        if Counter(name for time, name in self._failures if time > now - 300)[step] >= _MOST_FAILURES:
            state.search_ended = state.search_ended or f'the step "{step}" kept failing: {cause}'
            if step == "go home":
                state.outcome = "stuck"
            state.recalled = "stuck"

    def _watched(self) -> Array:
        return places(self.agenda.to_watch())

    def _avoided(self) -> Array:
        return np.vstack([self.agenda.underfoot(), self.orders.fence.points, self.senses.unsafe])

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
