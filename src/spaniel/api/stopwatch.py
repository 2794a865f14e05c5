"""How long a mission's decisions take, leaving out the robot's sensors, the detector and the listeners."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from spaniel.mission.events import Event, Ticked
from spaniel.robot import Robot


class Stopwatch:
    """A listener. It counts the processor time from one tick to the next, less that of excused calls."""

    def __init__(self) -> None:
        self._ticks: list[float] = []
        self._since: float | None = None
        self._slowest: list[float] = []
        self._counted = 0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Ticked):
            now = time.thread_time()
            if self._since is not None:
                self._ticks.append(now - self._since)
            self._since = now

    def p99_ms(self) -> float:
        return round(1000 * float(np.percentile(self._ticks or [0.0], 99)), 1)

    def p99_so_far(self) -> tuple[int, list[float]]:
        """The count of ticks, and enough of the slowest to give the percentile of a longer run."""
        fresh, self._counted = self._ticks[self._counted :], len(self._ticks)
        self._slowest = sorted(self._slowest + fresh)[-(100 + len(self._ticks) // 50) :]
        return len(self._ticks), self._slowest

    def go_on_from(self, count: int, slowest: list[float]) -> None:
        self._ticks = [0.0] * (count - len(slowest)) + slowest

    def excused(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            started = time.thread_time()
            try:
                return call(*arguments, **keywords)
            finally:
                if self._since is not None:
                    self._since += time.thread_time() - started

        return timed

    def excusing[Part](self, part: Part, method: str) -> Part:
        """A stand-in for `part`, on which calls to one method are excused."""
        return cast(Part, StandIn(part, **{method: self.excused(getattr(part, method))}))

    def excusing_robot(self, robot: Robot) -> Robot:
        return replace(
            robot,
            clock=self.excusing(robot.clock, "sleep"),
            cameras={name: self.excusing(camera, "capture") for name, camera in robot.cameras.items()},
            depth_cameras={
                name: self.excusing(camera, "capture") for name, camera in robot.depth_cameras.items()
            },
            ray_caster=robot.ray_caster and self.excusing(robot.ray_caster, "cast"),
        )


class StandIn:
    """Is `part`, but for the given methods."""

    def __init__(self, part: Any, **methods: Any) -> None:
        self.__dict__.update(methods, _part=part)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._part, name)
