"""A mission with its robot, methods and listeners wired together."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from spaniel.api.causes import Causes
from spaniel.api.detectors import load_detector
from spaniel.api.results import result_of
from spaniel.api.saved import mission_records, restore_state, save_state
from spaniel.api.settings import BOOK, Settings
from spaniel.api.shelf_methods import wanted_books
from spaniel.api.simulated_causes import SimulatedCauses
from spaniel.api.stopwatch import StandIn, Stopwatch
from spaniel.errors import RobotLostError, SpanielError, UnknownNameError
from spaniel.geometry import Array, Pose
from spaniel.manipulation.grasp import GRASPS, LEAST_SCORE
from spaniel.mission.events import Listener
from spaniel.mission.mission import Mission
from spaniel.mission.orders import Methods, Orders
from spaniel.mission.state import MissionState
from spaniel.navigation.fence import Fence
from spaniel.navigation.search import STRATEGIES
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.network import NetworkDetector
from spaniel.plugins import resolve
from spaniel.robot import Robot
from spaniel.sim.referee import Referee
from spaniel.sim.saving import WorldSaver
from spaniel.sim.world import World

REAL_RADIUS = 25.0
RESUMABLE = ("interrupted", "stopped", "recalled", "low_battery", "robot_lost", "disk_full")
"""The outcomes after which a mission can go on."""
_SETTLE_SECONDS = 1.0


def methods_for(settings: Settings, detector: Detector | None = None) -> Methods:
    detector = detector or load_detector(settings.model)
    for label in settings.find:
        if label not in detector.labels and not label.startswith(BOOK):
            raise UnknownNameError("class of the detector named", label, detector.labels)
    strategy, grasp = (
        resolve("strategy", settings.strategy, STRATEGIES),
        resolve("grasp", settings.grasp, GRASPS),
    )
    spines = None
    if any(label.startswith(BOOK) for label in settings.find):
        outlines = isinstance(detector, NetworkDetector) and detector.card.masks and "book" in detector.labels
        spines = detector if outlines else load_detector(None)
    scout = detector.with_look_alikes() if isinstance(detector, NetworkDetector) else None
    return Methods(detector, strategy, grasp, settings.localizer, spines, scout)


class Run:
    """A mission on a robot, or in a simulated world under a referee. It writes no file.

    To go on from where `save` was called, pass its data as `saved`, with the same robot or a fresh world.

    Attributes:
        T_map_start: carries the mission's frame, whose origin is the start, into the user's.
        steering: takes an operator's commands from any thread.
        on_grasp_look: is given each upright image on which a grasp runs the detector, and the boxes.
    """

    def __init__(
        self,
        settings: Settings,
        methods: Methods,
        where: Robot | World,
        listeners: Sequence[Listener] = (),
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self.settings, self._stopwatch = settings, Stopwatch()
        self.world = world = where if isinstance(where, World) else None
        self.referee = referee = world and Referee(world)
        self._world_saver = WorldSaver(world, referee) if world and referee else None
        self.T_map_start = (
            world.layout.T_map_start if world else Pose.from_planar(*settings.start or (0, 0, 0))
        )
        self.on_grasp_look: Callable[[Array, list[Detection]], None] = lambda image, found: None
        self.resume_notes: list[str] = []
        self.earlier_wall_seconds = saved["wall_seconds"] if saved else 0.0
        robot = self._stopwatch.excusing_robot(where.spot.robot if isinstance(where, World) else where)
        methods = replace(
            methods,
            detector=self._tapped(methods.detector),
            spines=methods.spines and self._tapped(methods.spines),
            scout=methods.scout and self._tapped(methods.scout),
        )
        self.mission = Mission(robot, self._orders(), methods, [self._stopwatch])
        self._records = mission_records()  # Only now is the localizer's module loaded.
        if saved:
            state = self._restore(saved, robot)
            self.mission = Mission(robot, self._orders(), methods, [self._stopwatch], state)
            self.mission.senses.arm_busy = saved["arm_busy"]
        self.steering = self.mission.steering
        self.causes = (
            SimulatedCauses(self.mission, world, referee) if world and referee else Causes(self.mission)
        )
        if saved:
            self.causes.history = self._records.from_plain(saved["causes"])
        if referee:
            self.listen(referee)
        self.listen(self.causes)
        self._own_listeners = len(self.mission.listeners)
        for listener in listeners:
            self.listen(listener)

    def listen(self, listener: Listener, first: bool = False) -> None:
        listeners = self.mission.listeners
        listeners.insert(self._own_listeners if first else len(listeners), self._stopwatch.excused(listener))

    def save(self) -> dict[str, Any]:
        """All that is needed to go on from this moment, as plain data."""
        mission, plain = self.mission, self._records.to_plain
        return {
            "seconds": mission.elapsed,
            "wall_seconds": self.earlier_wall_seconds,
            "frame_id": mission.robot.frame_id,
            "arm_busy": mission.senses.arm_busy,
            "state": save_state(self._records, mission.state),
            "causes": plain(self.causes.history),
            "slowest_ticks": self._stopwatch.p99_so_far(),
            "world": self._world_saver and self._world_saver.save(),
        }

    def _restore(self, saved: Mapping[str, Any], robot: Robot) -> MissionState:
        assert robot.base is not None
        if saved["frame_id"] != robot.frame_id:
            raise SpanielError(
                "The robot has rebooted since this mission ran, or is another robot, so the stored map no "
                "longer says where anything is. Start a new mission."
            )
        if self._world_saver:
            self._world_saver.restore(saved["world"])
        state, warnings = restore_state(self._records, saved["state"], self.mission.state, robot.base)
        if not self.world:  # The time between the crash and now is not the mission's.
            state.started = robot.clock.now() - saved["seconds"]
        if state.outcome in RESUMABLE:
            state.recalled = None if state.recalled == state.outcome else state.recalled
            state.outcome = None
        self._stopwatch.go_on_from(*saved["slowest_ticks"])
        self.resume_notes = ["Resumed from the last checkpoint", *warnings]
        return state

    def _tapped(self, detector: Detector) -> Detector:
        def detect(image: Array, *arguments: Any, **keywords: Any) -> list[Detection]:
            found = detector.detect(image, *arguments, **keywords)
            if self.mission.senses.arm_busy:
                labels = [
                    label.partition(":")[0] if label in self.mission.orders.books else label
                    for label in self.settings.find
                ]
                wanted = (one for one in found if one.label in labels)
                self.on_grasp_look(image, [one for one in wanted if one.score >= LEAST_SCORE])
            return found

        return cast(Detector, StandIn(detector, detect=self._stopwatch.excused(detect)))

    def T_map_mission(self) -> Pose:
        """Carries the mission's frame into the user's, with z from the floor."""
        return self.T_map_start.shifted([0, 0, -self.mission.state.floor.floor])

    def play(self) -> dict[str, Any]:
        """Run the mission to its end, and return the result."""
        began = time.perf_counter()
        mission, reason = self.mission, {}
        try:
            outcome = mission.run()
        except RobotLostError as error:
            outcome = mission.state.outcome = mission.state.outcome or "robot_lost"
            reason = {"reason": str(error)}
        seconds = mission.elapsed
        with suppress(RobotLostError):
            mission.robot.clock.sleep(_SETTLE_SECONDS)
        times = {
            "mission_seconds": round(seconds, 2),
            "wall_seconds": round(time.perf_counter() - began, 2),
            "tick_p99_ms": self._stopwatch.p99_ms(),
        }
        return result_of(self, outcome, reason, times)

    def _orders(self) -> Orders:
        settings = self.settings

        def from_map(points: Any) -> Array:
            return self.T_map_start.inverse().apply(np.pad(np.atleast_2d(points), ((0, 0), (0, 1))))[:, :2]

        radius = settings.radius or (math.inf if self.world else REAL_RADIUS)
        fence = Fence([from_map(polygon) for polygon in settings.keep_out], radius)
        orders = Orders(
            settings.find,
            search_only=settings.search_only,
            time_limit=settings.time_limit,
            fence=fence,
            books=wanted_books(settings),
            clear_way=bool(self.world) if settings.clear_way is None else settings.clear_way,
        )
        if settings.drop_off is not None:
            orders = replace(orders, drop_off=from_map(settings.drop_off)[0])
        for name, place in (("start", np.zeros(2)), ("drop-off", orders.drop_off)):
            if fence.forbids(place):
                raise SpanielError(f'The {name} lies in a "keep_out" area, or past the "radius".')
        return orders
