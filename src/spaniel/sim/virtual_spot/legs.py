"""Mobility commands. Each method checks its request at once, and returns the work."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from bosdyn.api.basic_command_pb2 import SE2TrajectoryCommand, SitCommand, StandCommand
from bosdyn.api.spot.robot_command_pb2 import MobilityParams

from spaniel.formats.spot_messages import seconds_of
from spaniel.geometry import Array, Pose
from spaniel.robot import Motion, Speeds, Status
from spaniel.robot.paths import resampled, separation, step_seconds, steps
from spaniel.sim.base import SPEEDS
from spaniel.sim.virtual_spot.machine import Machine, RefusalError, Steps, Task

_POSTURE_SECONDS = 1.0
_MOST_AHEAD = 300.0
_SPACING, _FARTHEST = 0.025, 500.0
_WALK = SE2TrajectoryCommand.Feedback


class Legs:
    """The simulated body keeps its height and attitude, so sitting is a state alone."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._base = machine, machine.world.spot.base

    def stand_request(self, command: Any) -> Task:
        return Task(self.posture(True))

    def sit_request(self, command: Any) -> Task:
        return Task(self.posture(False))

    def stop_request(self, command: Any) -> Task:
        def stop() -> Steps:
            self._base.stop()
            yield {"stop_feedback": {}}

        return Task(stop())

    def se2_trajectory_request(self, command: Any) -> Task:
        request, speeds = command.se2_trajectory_request, _limits(command)
        end, frame = self._end(request), self._frame(request)
        points = request.trajectory.points
        path = np.array([(each.pose.position.x, each.pose.position.y, each.pose.angle) for each in points])
        if not len(path) or not np.abs(path).max() < _FARTHEST:
            raise RefusalError("INVALID_REQUEST", "The trajectory needs points within 500 m.")
        path = frame.apply(path * (1, 1, 0)) * (1, 1, 0) + np.outer(path[:, 2] + frame.yaw, (0, 0, 1))
        here = self._base.state().T_world_body.planar
        seconds = seconds_of(points[-1].time_since_reference)
        if len(path) == 1 or separation(path, here).min() > 0.15:
            path = np.vstack([here, path])
        path = resampled(path, _SPACING)
        moves = steps(path)
        slowing = min(
            step_seconds(moves, path[:-1, 2] + moves[:, 2] / 2, speeds).sum() / max(seconds, 1e-6), 1.0
        )
        slowing = max(slowing, 0.01) if seconds else 1.0
        speeds = Speeds(speeds.forward * slowing, speeds.sideways * slowing, speeds.turn * slowing, 1.0)
        return Task(self._walk(path, speeds, end), end)

    def se2_velocity_request(self, command: Any) -> Task:
        request, limits = command.se2_velocity_request, _limits(command)
        end, frame = self._end(request), self._frame(request)
        here, velocity = self._base.state().T_world_body.planar, request.velocity
        linear, turn = (
            complex(velocity.linear.x, velocity.linear.y) * np.exp(1j * frame.yaw),
            velocity.angular,
        )
        if not np.isfinite([linear, turn]).all():
            raise RefusalError("INVALID_REQUEST", "The velocity is not a number.")
        rate = np.array([[linear.real, linear.imag, turn]])
        over = max(float(step_seconds(rate, here[2:], limits)[0]), 1.0)
        linear, turn = linear / over, turn / over
        times = np.arange(0.0, end - self._machine.physics.now() + 2.0, 0.025)
        # A velocity in the body's frame turns with it.
        bend = np.exp(1j * turn * times * request.se2_frame_name.endswith("body"))
        places = complex(*here[:2]) + np.concatenate([[0], np.cumsum(linear * bend[:-1] * 0.025)])
        speed = max(abs(linear), 1e-3)

        def drive() -> Steps:
            path = np.column_stack([places.real, places.imag, here[2] + turn * times])
            self._follow(path, Speeds(speed, speed, max(abs(turn), 1e-3), 1.0), end)
            yield {"se2_velocity_feedback": {}}

        return Task(drive(), end)

    def posture(self, standing: bool) -> Steps:
        machine = self._machine
        name, names = (
            ("stand_feedback", StandCommand.Feedback) if standing else ("sit_feedback", SitCommand.Feedback)
        )
        self._base.stop()
        end = machine.physics.now() + _POSTURE_SECONDS * (machine.standing != standing)
        while machine.physics.now() < end or np.abs(self._base.state().velocity).max() > 0.05:
            yield {name: {"status": names.STATUS_IN_PROGRESS}}
        machine.standing = standing
        yield {name: {"status": names.STATUS_IS_STANDING if standing else names.STATUS_IS_SITTING}}

    def _walk(self, path: Array, speeds: Speeds, end: float) -> Steps:
        motion = self._follow(path, speeds, end)
        while (status := motion.status()) is Status.RUNNING:
            yield _walking(
                _WALK.STATUS_IN_PROGRESS, _WALK.BODY_STATUS_MOVING, _WALK.FINAL_GOAL_STATUS_IN_PROGRESS
            )
        # As on the robot, a blocked walk has the same status as one that arrived.
        goal = (
            _WALK.FINAL_GOAL_STATUS_ACHIEVABLE if status is Status.DONE else _WALK.FINAL_GOAL_STATUS_BLOCKED
        )
        yield _walking(_WALK.STATUS_STOPPED, _WALK.BODY_STATUS_SETTLED, goal)

    def _follow(self, path: Array, speeds: Speeds, end: float) -> Motion:
        self._machine.standing, self._base.speeds = True, speeds
        motion = self._base.follow(path, end)
        self._base.speeds = SPEEDS
        return motion

    def _end(self, request: Any) -> float:
        ahead = seconds_of(request.end_time) - self._machine.now()
        if ahead <= 0:
            raise RefusalError("EXPIRED", "The end time has passed. It is an absolute time, not a duration.")
        if ahead > _MOST_AHEAD:
            raise RefusalError("TOO_DISTANT", f"The end time is over {_MOST_AHEAD:g} s away.")
        return self._machine.physics_time(seconds_of(request.end_time))

    def _frame(self, request: Any) -> Pose:
        if (name := request.se2_frame_name) not in ("vision", "odom", "body", "flat_body"):
            raise RefusalError("UNKNOWN_FRAME", f'"{name}" is not a frame to walk in.')
        return self._machine.frames()["flat_body" if name == "body" else name]


def _walking(status: int, body: int, goal: int) -> dict[str, Any]:
    return {
        "se2_trajectory_feedback": {"status": status, "body_movement_status": body, "final_goal_status": goal}
    }


def _limits(command: Any) -> Speeds:
    params = MobilityParams()
    command.params.Unpack(params)
    most = params.vel_limit.max_vel
    asked = {"forward": most.linear.x, "sideways": most.linear.y, "turn": most.angular}
    return replace(
        SPEEDS,
        **{name: min(value, getattr(SPEEDS, name)) for name, value in asked.items() if 0 < value < math.inf},
    )
