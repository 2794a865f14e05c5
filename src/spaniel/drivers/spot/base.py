"""Spot's legs, as a `Base`."""

import math
from functools import cache
from typing import Any

import numpy as np
from bosdyn.api.basic_command_pb2 import SE2TrajectoryCommand
from bosdyn.api.spot.robot_command_pb2 import HINT_AUTO, MobilityParams
from google.protobuf.any_pb2 import Any as Packed

from spaniel.drivers.spot.commands import Command
from spaniel.drivers.spot.link import END_SECONDS, Link
from spaniel.drivers.spot.state import Reading
from spaniel.formats.spot_messages import WORLD, time_fields
from spaniel.geometry import Array, wrap
from spaniel.robot import BaseState, Clock, Motion, Speeds, Status, spot
from spaniel.robot.paths import resampled, separation, step_seconds, steps

SPEEDS = Speeds(forward=0.5, sideways=0.4, turn=0.8, acceleration=1.0)
_ON_A_SLOW_LINK = Speeds(forward=0.25, sideways=0.2, turn=0.4, acceleration=1.0)
_SPACING = 0.05
_MOST_POINTS = 50
_ARRIVED = 0.1
_STALL_SECONDS = 2.5
_FEEDBACK = SE2TrajectoryCommand.Feedback


class SpotBase:
    footprint = spot.FOOTPRINT
    speeds = SPEEDS

    def __init__(self, link: Link) -> None:
        self._link, self._progress = link, _Progress(link)

    def state(self) -> BaseState:
        return self._link.reading().base

    def follow(self, path: Array, deadline: float) -> Motion:
        speeds = _ON_A_SLOW_LINK if self._link.slow else SPEEDS
        return self._link.start("mobility", _Walk(np.array(path, float), deadline, speeds, self._progress))

    def stop(self) -> None:
        self._link.stop("mobility")


@cache
def _params(speeds: Speeds) -> Any:
    limits = {
        "max_vel": {"linear": {"x": speeds.forward, "y": speeds.sideways}, "angular": speeds.turn},
        "min_vel": {"linear": {"x": -speeds.sideways, "y": -speeds.sideways}, "angular": -speeds.turn},
    }
    packed, stairs = Packed(), MobilityParams.STAIRS_MODE_PROHIBITED
    packed.Pack(MobilityParams(vel_limit=limits, locomotion_hint=HINT_AUTO, stairs_mode=stairs))
    return packed


class _Progress:
    """Each renewal restarts the robot's own patience with an obstacle, so a stall is judged from here."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._pose = clock, np.zeros(3)
        self._moved = self._asked = -math.inf

    def stalled(self, pose: Array) -> bool:
        now = self._clock.now()
        if separation(self._pose, pose) > _ARRIVED / 2 or now - self._asked > END_SECONDS:
            self._pose, self._moved = pose, now
        self._asked = now
        if stalled := now - self._moved > _STALL_SECONDS:
            self._moved = now
        return stalled


class _Walk(Command):
    """A path, sent as timed points from the one nearest to the robot on."""

    def __init__(self, path: Array, deadline: float, speeds: Speeds, progress: _Progress) -> None:
        super().__init__(deadline)
        self._path, self._speeds = resampled(path, _SPACING / 2) if len(path) > 1 else path, speeds
        self._cut, self._progress = False, progress
        self.partial = True

    def request(self, reading: Reading) -> dict[str, Any]:
        off = separation(self._path, reading.base.T_world_body.planar)
        # Of two passes by the same place, the earlier is meant.
        self._path = self._path[int(np.argmin(off + 0.03 * _SPACING / 2 * np.arange(len(off)))) :]
        path = resampled(self._path, _SPACING) if len(self._path) > 1 else self._path
        path, self._cut = path[:_MOST_POINTS], len(path) > _MOST_POINTS
        moves = steps(path)
        seconds = np.maximum(step_seconds(moves, path[:-1, 2] + moves[:, 2] / 2, self._speeds), 1e-3)
        points = [
            {
                "pose": {"position": {"x": x, "y": y}, "angle": wrap(yaw)},
                "time_since_reference": time_fields(time),
            }
            for (x, y, yaw), time in zip(path.tolist(), np.cumsum([0.0, *seconds]).tolist(), strict=True)
        ]
        request = {"se2_frame_name": WORLD, "trajectory": {"points": points}}
        return {"se2_trajectory_request": request, "params": _params(self._speeds)}

    def judge(self, feedback: Any, reading: Reading) -> Status:
        walk, pose = feedback.se2_trajectory_feedback, reading.base.T_world_body.planar
        if walk.status != _FEEDBACK.STATUS_STOPPED:
            return Status.BLOCKED if self._progress.stalled(pose) else Status.RUNNING
        # Spot says "at goal" of a blocked walk too.
        if separation(self._path[-1], pose) < _ARRIVED:
            return Status.DONE
        more = self._cut and walk.final_goal_status != _FEEDBACK.FINAL_GOAL_STATUS_BLOCKED
        return Status.RUNNING if more else Status.BLOCKED
