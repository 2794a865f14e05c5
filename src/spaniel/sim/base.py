"""The simulated Spot's base: odometry, and a path follower that keeps to its limits."""

import math
from bisect import bisect_right

import numpy as np

from spaniel.geometry import Array, Pose, wrap
from spaniel.robot import BaseState, Motion, Speeds, Status, spot
from spaniel.robot.paths import LEVER, step_seconds, steps
from spaniel.sim.physics import PERIOD, Command, Physics
from spaniel.sim.spot_model import PLANAR_JOINTS, SWAY_JOINTS

SPEEDS = Speeds(forward=1.0, sideways=0.5, turn=1.0, acceleration=1.0)
SWAY, SWAY_HERTZ = math.radians(1.0), 2.0
DISTANCE_DRIFT, HEADING_DRIFT = 0.005, math.radians(0.02)
"""Odometry's error for each metre walked."""

_TURN_ACCELERATION = 2.5
_PLANNED_SHARE = 0.8
"""The share of the acceleration that following a path may use. The rest corrects errors."""
_GAIN = 3.0
_LOST = 0.5


class _Course:
    """A path, timed. `time` runs at `pace`, which is 1 at full speed and less before bends and the end."""

    def __init__(self, path: Array, pose: Array, velocity: Array, speeds: Speeds) -> None:
        path = path[np.r_[True, np.abs(steps(path)).max(axis=1) > 1e-6]] if len(path) > 1 else path
        if len(path) == 1:
            path = np.array([path[0] - (0, 0, 1e-6), path[0]])
        moves = steps(path)
        seconds = step_seconds(moves, path[:-1, 2] + moves[:, 2] / 2, speeds)
        rates = moves / seconds[:, None]
        limits = _PLANNED_SHARE * np.array([SPEEDS.acceleration, SPEEDS.acceleration, _TURN_ACCELERATION])
        ramps = 1 / np.linalg.norm(rates / limits, axis=1)
        bends = (
            np.linalg.norm(np.diff(rates, axis=0) / limits, axis=1)
            / np.maximum(seconds[1:] + seconds[:-1], 0.08)
            * 2
        )
        paces = [*np.maximum(bends, 1.0) ** -0.5, 0.0]  # At the end of each move.
        for i in range(len(moves) - 2, -1, -1):
            paces[i] = min(paces[i], math.sqrt(paces[i + 1] ** 2 + 2 * ramps[i + 1] * seconds[i + 1]))
        self._starts: list[float] = [0.0, *np.cumsum(seconds).tolist()]
        self._moves = list(zip(path.tolist(), rates.tolist(), ramps.tolist(), paces, strict=False))
        weights = np.array([1, 1, LEVER**2])
        offsets = pose - path[:-1]
        offsets[:, 2] = wrap(offsets[:, 2])
        shares = np.clip((offsets * moves) @ weights / (moves**2 @ weights), 0, 1)
        # Of two passes by the same place, the earlier is meant.
        misses = np.sqrt((offsets - shares[:, None] * moves) ** 2 @ weights) + 0.03 * np.array(
            self._starts[:-1]
        )
        at = int(np.argmin(misses))
        self._time = self._starts[at] + float(shares[at] * seconds[at])
        self._pace = float(np.clip((velocity * rates[at]) @ weights / (rates[at] ** 2 @ weights), 0, 1))

    @property
    def finished(self) -> bool:
        return self._time >= self._starts[-1] - 1e-4

    def advance(self, error: float) -> tuple[list[float], list[float]]:
        """The pose and velocity to have one period on. The course waits for a body that is `error` off it."""
        at = min(bisect_right(self._starts, self._time), len(self._moves)) - 1
        start, rate, ramp, end_pace = self._moves[at]
        braking = math.sqrt(
            end_pace**2 + 2 * ramp * max(self._starts[at + 1] - self._time - self._pace * PERIOD / 2, 0)
        )
        wanted = min(braking, 1.0, max(1.5 - error / 0.04, 0.0))
        self._pace = min(max(wanted, self._pace - 1.25 * ramp * PERIOD, 0.0), self._pace + ramp * PERIOD)
        pose = [
            value + speed * (self._time - self._starts[at]) for value, speed in zip(start, rate, strict=True)
        ]
        self._time = min(self._time + max(self._pace, 0.02) * PERIOD, self._starts[-1])
        return pose, [0.0 if self.finished else speed * self._pace for speed in rate]


class SimBase:
    """A `Base`. Its world frame starts as `T_world_scene`, and then drifts by `drift` (two signs, or zeros)."""

    footprint = spot.FOOTPRINT
    speeds = SPEEDS

    def __init__(self, physics: Physics, T_world_scene: Pose, drift: tuple[float, float]) -> None:
        self._physics = physics
        self._scale, self._veer = 1 + drift[0] * DISTANCE_DRIFT, drift[1] * HEADING_DRIFT
        self._floor = float(T_world_scene.position[2])
        model = physics.model
        self._qpos, self._servos = (
            model.joint(PLANAR_JOINTS[0]).qposadr[0],
            model.actuator(PLANAR_JOINTS[0]).id,
        )
        self._dof = model.joint(PLANAR_JOINTS[0]).dofadr[0]
        self._true: list[float] = physics.data.qpos[self._qpos :][: len(PLANAR_JOINTS + SWAY_JOINTS)].tolist()
        self._pose: list[float] = (T_world_scene @ Pose.from_planar(*self._true[:3])).planar.tolist()
        self._velocity = [0.0, 0.0, 0.0]
        self._T_world_body: Pose | None = None
        self._command: Command | None = None
        self._course: _Course | None = None
        self._error = self._stuck = 0.0
        physics.controllers.append(self._control)
        physics.watchers.append(self._count_steps)

    def T_world_scene(self) -> Pose:
        """What odometry's error has made of the true frame. Only the simulator's own sensors use this."""
        turn = self._pose[2] - self._true[2]
        cos, sin, (x, y) = math.cos(turn), math.sin(turn), self._true[:2]
        return Pose.from_planar(
            self._pose[0] - cos * x + sin * y, self._pose[1] - sin * x - cos * y, turn, self._floor
        )

    def T_world_body(self) -> Pose:
        if self._T_world_body is None:
            (x, y, yaw), (roll, pitch) = self._pose, self._true[3:]
            sway = Pose.from_wxyz((0, 0, 0), (1, roll / 2, pitch / 2, roll * pitch / 4))
            self._T_world_body = Pose.from_planar(x, y, yaw, self._floor + spot.BODY_HEIGHT) @ sway
        return self._T_world_body

    def state(self) -> BaseState:
        return BaseState(self.T_world_body(), np.array(self._velocity), self._floor)

    def follow(self, path: Array, deadline: float) -> Motion:
        command, path, speeds = Command(self._physics, deadline), np.array(path, float), self.speeds

        def start() -> None:
            self._end(Status.CANCELLED)
            self._command, self._course = (
                command,
                _Course(path, np.array(self._pose), np.array(self._velocity), speeds),
            )

        self._physics.send(start)
        return command

    def stop(self) -> None:
        self._physics.send(lambda: self._end(Status.CANCELLED))

    def _end(self, status: Status) -> None:
        if self._command is not None:
            self._command.end(status)

    def _count_steps(self) -> None:
        true = self._physics.data.qpos[self._qpos : self._qpos + 5].tolist()
        dx, dy, turn = true[0] - self._true[0], true[1] - self._true[1], self._pose[2] - self._true[2]
        cos, sin = self._scale * math.cos(turn), self._scale * math.sin(turn)
        self._pose[0] += cos * dx - sin * dy
        self._pose[1] += sin * dx + cos * dy
        self._pose[2] += true[2] - self._true[2] + self._veer * math.hypot(dx, dy)
        self._true, self._T_world_body = true, None

    def _wanted_velocity(self) -> list[float]:
        if self._course is None or self._command is None or not self._command.running:
            self._error = self._stuck = 0.0
            return [0.0, 0.0, 0.0]
        target, velocity = self._course.advance(self._error)
        actual = self._physics.data.qvel[self._dof : self._dof + 3].tolist()
        held_back = math.hypot(*actual) < 0.3 * math.hypot(*self._velocity) - 0.01
        errors = [target[0] - self._pose[0], target[1] - self._pose[1], wrap(target[2] - self._pose[2])]
        self._error = math.hypot(errors[0], errors[1], LEVER * errors[2])
        self._stuck = (
            self._stuck + PERIOD
            if held_back or self._error > (0.01 if self._course.finished else 0.06)
            else 0.0
        )
        if self._error > _LOST or self._stuck > 2.0:
            self._end(Status.BLOCKED)
        elif self._course.finished and self._error < 0.01 and math.hypot(*self._velocity) < 0.08:
            self._end(Status.DONE)
        return [rate + _GAIN * error for rate, error in zip(velocity, errors, strict=True)]

    def _control(self) -> None:
        vx, vy, turn = self._wanted_velocity()
        cos, sin = math.cos(self._pose[2]), math.sin(self._pose[2])
        ahead, left = cos * vx + sin * vy, cos * vy - sin * vx
        over = max(
            math.hypot(ahead / (SPEEDS.forward if ahead > 0 else SPEEDS.sideways), left / SPEEDS.sideways), 1
        )
        dx, dy = vx / over - self._velocity[0], vy / over - self._velocity[1]
        over = max(math.hypot(dx, dy) / (SPEEDS.acceleration * PERIOD), 1)
        vx, vy, most = (
            self._velocity[0] + dx / over,
            self._velocity[1] + dy / over,
            _TURN_ACCELERATION * PERIOD,
        )
        turn = min(max(turn, self._velocity[2] - most, -SPEEDS.turn), self._velocity[2] + most, SPEEDS.turn)
        self._velocity = [vx, vy, turn]
        cos, sin = math.cos(self._true[2] - self._pose[2]), math.sin(self._true[2] - self._pose[2])
        sway = SWAY * min(math.hypot(vx, vy, LEVER * turn) / 0.2, 1.0)
        phase = math.tau * SWAY_HERTZ * self._physics.now()
        controls = (
            cos * vx - sin * vy,
            sin * vx + cos * vy,
            turn,
            sway * math.sin(phase),
            sway * math.cos(phase),
        )
        self._physics.data.ctrl[self._servos : self._servos + 5] = controls
