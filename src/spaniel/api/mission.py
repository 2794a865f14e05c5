"""Run a mission: the one place that wires the robot, the methods and the listeners together."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from spaniel.api.detectors import load_detector
from spaniel.api.settings import Settings, read_settings
from spaniel.api.simulation import world_for
from spaniel.api.stopwatch import Stopwatch
from spaniel.errors import SpanielError, UnknownNameError
from spaniel.formats.documents import write_json
from spaniel.formats.run_folder import new_run_folder
from spaniel.geometry import Array, Pose
from spaniel.manipulation.grasp import GRASPS
from spaniel.mission.events import Listener
from spaniel.mission.mission import Mission
from spaniel.mission.orders import Methods, Orders
from spaniel.navigation.fence import Fence
from spaniel.navigation.search import STRATEGIES
from spaniel.perception.detection import Detector
from spaniel.plugins import resolve
from spaniel.robot import Robot
from spaniel.sim.referee import Referee
from spaniel.sim.world import World
from spaniel.view.top_down import draw_mission

REAL_RADIUS = 25.0
_SETTLE_SECONDS = 1.0


def run_mission(
    file: Path | str | None = None,
    *,
    out: Path | str | None = None,
    robot: Robot | str = "sim",
    certificate: Path | str | None = None,
    confirm: Callable[[], bool] = lambda: True,
    ros: bool = False,
    detector: Detector | None = None,
    listeners: Sequence[Listener] = (),
    record: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Search, fetch and go home. Returns the result, and leaves it in a run folder.

    Args:
        file: a YAML mission file. Keyword `settings` have the same names as its keys, and override them.
        out: the run folder; by default a new one under `runs`.
        robot: "sim" for a simulated Spot under a referee, "spot://HOST[:PORT]", or your own robot.
        certificate: the file that a virtual Spot wrote.
        confirm: asked before a real robot first moves.
        ros: publish the mission on ROS 2.
        detector: your own detector, in place of the one that the setting `model` names.
        listeners: functions that are called with each of the mission's events.
        record: also write the frames that the detector saw as a ROS 2 bag.
    """
    began = time.perf_counter()
    chosen = read_settings(file, **settings)
    methods = methods_for(chosen, detector)
    with ExitStack() as stack:
        where: Robot | World
        if robot == "sim":
            where = world_for(chosen)
        elif isinstance(robot, str):
            connect = import_module("spaniel.api.robots").connect
            where = stack.enter_context(connect(robot, certificate and Path(certificate), confirm))
        else:
            where = robot
        run = Run(chosen, methods, where, listeners)
        folder = new_run_folder(None if out is None else Path(out), "run")
        used = chosen.model_dump(mode="json") | {"map": chosen.map and str(chosen.map.resolve())}
        if chosen.model and Path(chosen.model).exists():
            used["model"] = str(Path(chosen.model).resolve())
        (folder / "settings.yaml").write_text(yaml.safe_dump(used, sort_keys=False), encoding="utf-8")
        if ros:
            stack.enter_context(import_module("spaniel.api.ros").publishing(run))
        if record:
            from spaniel.api.recorder import recorder

            run.listen(stack.enter_context(recorder(folder / "bag", run.T_map_mission)))
        result = run.play()
    result |= {"wall_seconds": round(time.perf_counter() - began, 2), "folder": str(folder)}
    write_json(folder / "result.json", result)
    draw_mission(run.mission, run.T_map_start, result).save(folder / "map.png")
    return result


def methods_for(settings: Settings, detector: Detector | None = None) -> Methods:
    detector = detector or load_detector(settings.model)
    for label in settings.find:
        if label not in detector.labels:
            raise UnknownNameError("class of the detector named", label, detector.labels)
    strategy, grasp = (
        resolve("strategy", settings.strategy, STRATEGIES),
        resolve("grasp", settings.grasp, GRASPS),
    )
    return Methods(detector, strategy, grasp, settings.localizer)


class Run:
    """A mission on a robot, or in a simulated world under a referee. It writes no file.

    Attributes:
        T_map_start: carries the mission's frame, whose origin is the start, into the user's.
    """

    def __init__(
        self, settings: Settings, methods: Methods, where: Robot | World, listeners: Sequence[Listener] = ()
    ) -> None:
        self.settings, self._stopwatch = settings, Stopwatch()
        self.world = where if isinstance(where, World) else None
        self.referee = self.world and Referee(self.world)
        robot = where.spot.robot if isinstance(where, World) else where
        self.T_map_start = (
            self.world.layout.T_map_start if self.world else Pose.from_planar(*settings.start or (0, 0, 0))
        )
        methods = replace(methods, detector=self._stopwatch.excusing(methods.detector, "detect"))
        self.mission = Mission(
            self._stopwatch.excusing_robot(robot), self._orders(), methods, [self._stopwatch]
        )
        self.steering = self.mission.steering
        for listener in (*([self.referee] if self.referee else []), *listeners):
            self.listen(listener)

    def listen(self, listener: Listener) -> None:
        self.mission.listeners.append(self._stopwatch.excused(listener))

    def T_map_mission(self) -> Pose:
        """Carries the mission's frame into the user's, with z from the floor."""
        return self.T_map_start.shifted([0, 0, -self.mission.state.floor.floor])

    def play(self) -> dict[str, Any]:
        """Run the mission to its end, and return the result."""
        began = time.perf_counter()
        outcome = self.mission.run()
        seconds = self.mission.elapsed
        self.mission.robot.clock.sleep(_SETTLE_SECONDS)
        result = self._figures()
        if outcome == "done" and self._fell_short(result):
            outcome = "fell_short"
        return {
            "outcome": outcome,
            **result,
            "mission_seconds": round(seconds, 2),
            "wall_seconds": round(time.perf_counter() - began, 2),
            "tick_p99_ms": self._stopwatch.p99_ms(),
            "search_ended": self.mission.state.search_ended,
            "objects": self._objects(),
        }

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
            clear_way=bool(self.world) if settings.clear_way is None else settings.clear_way,
        )
        if settings.drop_off is not None:
            orders = replace(orders, drop_off=from_map(settings.drop_off)[0])
        for name, place in (("start", np.zeros(2)), ("drop-off", orders.drop_off)):
            if fence.forbids(place):
                raise SpanielError(f'The {name} lies in a "keep_out" area, or past the "radius".')
        return orders

    def _figures(self) -> dict[str, Any]:
        """The referee's, or without one the robot's own counts."""
        entries, state = self.mission.agenda.entries(True), self.mission.state
        if self.referee:
            return self.referee.score(entries)
        keys = (
            "placed",
            "found",
            "phantoms",
            "delivered",
            "wrong",
            "collisions",
            "seen_fraction",
            "search_seconds",
        )
        found = len(entries) + len(state.deliveries) + (state.load is not None)
        return dict.fromkeys(keys) | {"found": found, "delivered": len(state.deliveries)}

    def _fell_short(self, result: dict[str, Any]) -> bool:
        find, done = self.settings.find, result["found" if self.settings.search_only else "delivered"]
        if self.world is None:
            left = not self.settings.search_only and any(
                one["status"] == "given up" for one in self._objects()
            )
            return left or any(find[label] for label in self.mission.agenda.still_wanted())
        fence, T_start_scene = self.mission.orders.fence, self.world.T_start_scene()
        things = [
            thing for thing in self.world.layout.things if not fence.forbids(T_start_scene.apply(thing.place))
        ]
        there = Counter(thing.label for thing in things if thing.wanted)
        due = sum(count or there[label] for label, count in find.items())
        return bool(done < due or result["wrong"] or result["collisions"])

    def _objects(self) -> list[dict[str, Any]]:
        """What the robot believes it found: where, with z from the floor, and what became of it."""
        state = self.mission.state
        rows: list[tuple[Any, dict[str, str]]] = [
            (one.entry, {"status": "delivered"}) for one in state.deliveries
        ]
        if state.load is not None:
            rows.append((state.load.entry, {"status": "carried"}))
        for entry in self.mission.agenda.entries(True):
            trouble = state.trouble_with(entry)
            rows.append(
                (
                    entry,
                    {"status": "given up", "cause": trouble.cause}
                    if trouble and trouble.given_up
                    else {"status": "found"},
                )
            )
        T_map_mission = self.T_map_mission()
        return [
            {"label": entry.label, "position": T_map_mission.apply(entry.position).round(3).tolist(), **fate}
            for entry, fate in rows
        ]
