"""Walking: planning from a moving start, and watching the way ahead."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from spaniel.geometry import Array
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.lattice import HEADINGS, TURN_STEP, Lattice, states_in
from spaniel.navigation.planner import plan
from spaniel.navigation.smoothing import SPACING, clearances, smoothed
from spaniel.navigation.survey import Survey
from spaniel.navigation.sweeping import swept
from spaniel.robot import Base, Clock, Footprint, Motion, Status
from spaniel.robot.paths import LEVER, resampled, separation
from spaniel.robot.skill import Skill, finish, pause

MARGIN = 0.045
"""The clearance that a plan keeps."""
_SQUEEZED = 0.005
STEP_OFF = 0.7
_LEAST = 0.025
"""The clearance below which a path is given up."""
_GRAZING = 0.012
_STEP = SPACING / 2
_HORIZON = round(4.0 / _STEP)
_LOOK_AHEAD = 3.0
_POCKET = 3.0
"""Square metres."""
_REACTION_SECONDS = 0.3
_RENEW_SECONDS = 0.5
_BLIND_SECONDS = 1.3
_MOVER_SECONDS = 0.9
_BERTH = 1.7
"""Half the body's width, and as far as someone walks while the robot brakes."""
_LEASE_SECONDS = 1.2
"""The robot stops by itself this long after our last word."""


class Walker:
    """Walks a base over a floor map.

    Attributes:
        avoid: returns more points (N, 2) to keep clear of, such as detected objects.
        blind_for: given a heading in the body frame, the seconds since depth last showed that way.
        arrived: whether the last `go` got there.
        path: the poses that are being followed, from the robot on.
    """

    def __init__(
        self,
        base: Base,
        clock: Clock,
        floor: FloorMap,
        avoid: Callable[[], Array],
        blind_for: Callable[[float], float],
    ) -> None:
        self.base, self.clock, self.floor, self.avoid, self.blind_for = base, clock, floor, avoid, blind_for
        self.arrived = False
        self.path = self.pose()[None]
        self._planned_gaps = np.zeros(1)
        self._motions: list[Motion] = []
        self._sent, self._waiting = -np.inf, False

    def pose(self) -> Array:
        return self.base.state().T_world_body.planar

    def survey(
        self, venture: bool = False, passing: Array | None = None, squeeze: bool = False
    ) -> Survey | None:
        """None if the robot is hemmed in.

        With `venture`, unknown floor counts as free. The obstacle points (N, 2) in `passing` are left out.
        With `squeeze`, a gap is open if the lattice's coarse poses only just fit it. Smoothing then centres
        the path, which must keep the same least clearance as any other.
        """
        points = self._points()
        if passing is not None:
            points = points[~np.isin(points @ (1, 1j), passing @ (1, 1j))]
        grid, known = self.floor.grid, self.floor.known | venture
        lattice = roomy = Lattice.around(points, grid, known, self.base.footprint, MARGIN)
        if squeeze:
            lattice = Lattice.around(points, grid, known, self.base.footprint, _SQUEEZED)
        lead_in = self._braking_path(points, spare=0.1)
        best, tried = None, np.zeros(lattice.grid.shape, np.uint16)
        for end in (*range(len(lead_in), 1, -3), 1):
            for start in self._ways_onto(lattice, lead_in[end - 1], points, tried):
                survey = Survey(self.floor, points, lattice, lead_in[:end], start, roomy)
                # In a tight spot the nearest free state may be a pocket that leads nowhere.
                if survey.room > _POCKET:
                    return survey
                best, tried[:] = (
                    best if best and best.room >= survey.room else survey,
                    tried | survey.reachable,
                )
        return best

    def head_for(
        self, survey: Survey, goals: Array, toll: Array | None = None, onward: Sequence[Array] = ()
    ) -> bool:
        """Set out for the cheapest of the goal states (N, 3), without stopping. False if there is no way.

        `toll` weighs the time in each cell, as in `plan`. A short walk goes on to the goals in `onward`.
        """
        toll = np.ones(survey.grid.shape, np.float32) if toll is None else toll
        lead_in, footprint = survey.lead_in, self.base.footprint
        pinned = (len(lead_in) - 1) * _STEP
        # The body overshoots a bend that comes before it could brake. Only open floor can forgive that.
        side = math.hypot(footprint.length, footprint.width)
        if clearances(lead_in, survey.points, Footprint(side, side)).min() > 0:
            pinned = min(self._speed() * _REACTION_SECONDS, pinned)
        least = min(_LEAST + 0.005, clearances(lead_in, survey.points, footprint).min() - 0.005)
        for _ in range(4 if len(goals) else 0):
            states = plan(survey.lattice, survey.cost, survey.start, goals, self.base.speeds, toll)
            if states is None:
                break
            via = []
            for more in filter(len, onward):
                if (
                    np.linalg.norm(np.diff(states[:, :2], axis=0), axis=1).sum() * survey.grid.cell
                    < _LOOK_AHEAD
                ):
                    leg = plan(survey.lattice, survey.cost, states[-1], more, self.base.speeds, toll)
                    via.append(states[-1])
                    states = states if leg is None else np.vstack([states, leg[1:]])
            onward = ()
            rough = np.vstack([lead_in, survey.lattice.poses(states)])
            path = smoothed(rough, survey.points, footprint, pinned)
            gaps = clearances(path, survey.points, footprint)
            places = survey.lattice.poses(np.reshape(via, (-1, 3)))[:, :2]
            quick = swept(path, survey.points, footprint, self.base.speeds, round(pinned / _STEP) + 1, places)
            if (left := clearances(quick, survey.points, footprint)).min() >= min(
                gaps.min(), MARGIN + 0.01
            ) - 0.005:
                path, gaps = quick, left
            if gaps.min() >= least:
                self.path, self._planned_gaps, self._motions = path, gaps, []
                if not self._waits():
                    self._send()
                return True
            # The body fits at each state but not between two of them: bar the state and look for another way.
            row, column, heading = states[
                np.argmin(separation(survey.lattice.poses(states), path[gaps.argmin()]))
            ]
            survey.lattice.blocked[row, column] |= 1 << int(heading) % 16
        return False

    def progress(self) -> Status:
        """Keep the robot on its path; call it every tick. BLOCKED asks for a new plan."""
        self._catch_up()
        if self._waits():
            return Status.RUNNING
        statuses = [motion.status() for motion in self._motions]
        if Status.DONE in statuses and separation(self.path[-1], self.pose()) < 0.15:
            return Status.DONE
        gaps = clearances(self.path[:_HORIZON], self._points(), self.base.footprint)
        planned = self._planned_gaps[:_HORIZON]
        tighter = (gaps < np.minimum(_LEAST, planned - 0.01)) | (gaps < np.minimum(0.07, planned - 0.035))
        if tighter.any() or Status.BLOCKED in statuses:
            return Status.BLOCKED
        if self.clock.now() - self._sent > _RENEW_SECONDS - 1e-6:
            self._send()
        return Status.RUNNING

    def halt(self) -> None:
        """Stop as soon as possible along the path, which is known to be clear where a straight line is not."""
        self.path = self._braking_path(self._points(), spare=0.0)
        self._planned_gaps = np.zeros(len(self.path))
        if len(self.path) > 1 and not self._waiting:
            self._send()
        else:
            self.base.stop()
        self._waiting = False

    @contextmanager
    def walking(self) -> Iterator[None]:
        """Halt when the block ends, however it ends."""
        try:
            yield
        finally:
            self.halt()

    def go(
        self,
        goals: Callable[[Survey], Array],
        toll: Callable[[], Array] | None = None,
        outdated: Callable[[], bool] = lambda: False,
        patience: float = 3.0,
        venture: bool = False,
        squeeze: bool = False,
    ) -> Skill[None]:
        """Walk to one of the states that `goals` lists, replanning when blocked or `outdated`.

        Gives up after `patience` seconds without a way, which lets a passing person clear it. With
        `squeeze`, the narrowest gaps are tried when there is no other way.
        """
        self.arrived = False
        with self.walking():
            waited = 0.0
            while True:
                surveys = (self.survey(venture, squeeze=tight) for tight in sorted({False, squeeze}))
                if not any(
                    one and self.head_for(one, goals(one), toll() if toll else None) for one in surveys
                ):
                    if (waited := waited + 1.0) > patience:
                        return
                    self.halt()
                    yield from pause(self.clock, 1.0)
                    continue
                yield
                while (status := self.progress()) is Status.RUNNING and not outdated():
                    yield
                if status is Status.DONE:
                    self.arrived = True
                    return

    def retrace(self, trail: Array) -> Skill[bool]:
        """Back out along the trail (N, 3), if the map no longer lets the body reach the trail's first pose.

        A gap that the body just fitted on the way in can look just too narrow on the way out.
        """
        here, left = len(trail) - 1, len(trail) - 15
        if (survey := self.survey()) is not None:
            states = np.column_stack(
                [*survey.grid.index(trail), np.rint(trail[:, 2] / TURN_STEP).astype(int) % 16]
            )
            rows, columns, headings = states.T
            inside = survey.reachable[rows, columns] >> headings & 1 > 0
            free = np.flatnonzero(~survey.lattice.blocked[rows, columns] >> headings & 1)
            if not len(free) or inside[free[0]]:
                return False
            outside = survey.lattice.reachable(states[free[0]])[rows, columns] >> headings & 1 > 0
            left = int(np.flatnonzero(outside)[-1])
            if inside[left:].any():
                here = left + int(np.argmax(inside[left:]))
                goal = np.array([[*states[here, :2], round(trail[here, 2] / TURN_STEP) % HEADINGS]])
                yield from self.go(lambda _: goal, patience=0.0)
                if not self.arrived:
                    return False
        first = max(left - 3, 0)
        points, footprint = self._points(), self.base.footprint
        path = smoothed(np.vstack([self.pose(), trail[first : here + 1][::-1]]), points, footprint, 0.0)
        if (gaps := clearances(path, points, footprint)).min() < min(_GRAZING, gaps[0]):
            return False
        self.path, self._planned_gaps, self._motions = path, gaps, []
        with self.walking():
            self._send()
            while (status := self.progress()) is Status.RUNNING:
                yield
        return status is Status.DONE

    def step_off(self) -> Skill[None]:
        """Walk straight on from the origin, as far as is clear, and leave the body moving.

        No camera sees the floor right beside the body, so a turn where it was set down could sweep over something.
        A few steps on, the rear camera has seen that floor.
        """
        path = resampled(np.array([self.pose(), (2.5 * STEP_OFF, 0.0, 0.0)]), _STEP)
        gaps = clearances(path, self._points(), self.base.footprint)
        clear = np.logical_and.accumulate(gaps >= min(MARGIN, gaps[0]))
        self.path, self._planned_gaps, self._motions = path[clear], gaps[clear], []
        while self.pose()[0] < STEP_OFF and clear.sum() > 2 and self.progress() is Status.RUNNING:
            yield

    def step(self, offset: Array) -> Skill[bool]:
        """From standing, move a little way (x, y, yaw) in a straight line. False if that is not clear."""
        path = resampled(self.pose() + np.array([[0], [1]]) * offset, _STEP)
        gaps = clearances(path, self._points(), self.base.footprint)
        if gaps.min() < min(MARGIN, gaps[0] - 0.002):
            return False
        yield from finish(self.base.follow(path, self.clock.now() + 3.0))
        return True

    def _waits(self) -> bool:
        """Brake, once, while the robot is blind or must give way."""
        was, self._waiting = self._waiting, self._blind() or self._giving_way()
        if self._waiting and not was:
            self.base.follow(
                self._braking_path(self._points(), spare=-0.2), self.clock.now() + 2 * _LEASE_SECONDS
            )
            self._motions, self._sent = [], -np.inf
        return self._waiting

    def _blind(self) -> bool:
        """Whether the cameras that face the way ahead have fallen silent."""
        (x, y, yaw), (ahead_x, ahead_y, _) = self.path[0], self.path[min(12, len(self.path) - 1)]
        return self.blind_for(float(np.arctan2(ahead_y - y, ahead_x - x) - yaw)) > _BLIND_SECONDS

    def _giving_way(self) -> bool:
        """Whether someone is moving near the next few steps, and so may step into them."""
        if self.clock.now() - self.floor.movers_time > _MOVER_SECONDS:
            return False
        ahead = self.path[10 : round(2.6 / _STEP) : 5, None, :2]
        return bool((np.linalg.norm(ahead - self.floor.movers, axis=2) < _BERTH).any())

    def _points(self) -> Array:
        return np.vstack([self.floor.tall.points(), self.floor.low.points(), self.avoid()])

    def _speed(self) -> float:
        return float(np.linalg.norm(self.base.state().velocity * (1, 1, LEVER)))

    def _send(self) -> None:
        self._sent = self.clock.now()
        self._motions = [
            *self._motions[-1:],
            self.base.follow(self.path[:_HORIZON], self._sent + _LEASE_SECONDS),
        ]

    def _catch_up(self) -> None:
        """Drop the part of the path that lies behind."""
        off = separation(self.path[: _HORIZON // 2], self.pose())
        at = int(np.argmin(off + 0.03 * _STEP * np.arange(len(off))))
        self.path, self._planned_gaps = self.path[at:], self._planned_gaps[at:]

    def _braking_path(self, points: Array, spare: float) -> Array:
        self._catch_up()
        pose, speed = self.pose(), self._speed()
        if speed < 0.03 or separation(self.path[0], pose) > 0.15:
            return pose[None]
        length = speed * (_REACTION_SECONDS + spare) + speed**2 / (1.6 * self.base.speeds.acceleration)
        path = self.path[: int(length / _STEP) + 2]
        gaps = clearances(path, points, self.base.footprint)
        unsafe = np.flatnonzero(gaps < min(_LEAST + 0.01, gaps[0]))
        return path[: unsafe[0]] if len(unsafe) else path

    def _ways_onto(self, lattice: Lattice, pose: Array, points: Array, tried: Array) -> Iterator[Array]:
        """The free states, nearest first, to which the body can slide without getting into a tighter spot."""
        rows, columns = lattice.grid.cells(self.floor.known, pose, 0.6)
        states = states_in(~lattice.blocked[rows, columns], rows, columns)
        turn = (states[:, 2] - round(pose[2] / TURN_STEP) + 2) % HEADINGS
        states = states[turn <= 4]
        poses = lattice.poses(states)
        for at in np.argsort(separation(poses, pose), kind="stable")[:80]:
            if tried[states[at, 0], states[at, 1]] >> int(states[at, 2]) % 16 & 1:
                continue
            gaps = clearances(resampled(np.array([pose, poses[at]]), _STEP / 2), points, self.base.footprint)
            if gaps.min() >= min(_LEAST + 0.01, gaps[0] - 0.002):
                yield states[at]
