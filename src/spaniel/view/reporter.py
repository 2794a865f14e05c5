"""Which of a mission's events and beliefs go to the log and the page, and when."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import lz4.block
import numpy as np

from spaniel.formats import messages
from spaniel.formats.messages import TILE, Marker, Message, Note
from spaniel.geometry import Array, Pose
from spaniel.localization.localizer import MapObject
from spaniel.mission.events import Delivered, Event, Looked, PickedUp, Read, Setback, Steered, Ticked
from spaniel.mission.mission import Mission
from spaniel.navigation.floor_map import SEEN
from spaniel.perception.detection import Detection
from spaniel.view.to_messages import book, crossings, look, marker, picture, reading, upright_picture

type Sink = Callable[[Message], None]
_PERIODS = {"robot": 0.4, "plan": 1.0, "map": 3.0, "boxes": 1.5, "view": 5.0}
_WATCHED_PERIODS = {"robot": 0.1, "plan": 0.5, "map": 1.0, "boxes": 0.8, "view": 1.0}
"""Seconds between messages. "boxes" is for pictures that have some, and "view" for those that have none."""


class Reporter:
    """A listener. `keep_frame` says when a frame must be kept, however soon after the last one it comes."""

    def __init__(self, mission: Mission, sink: Sink, watched: bool, keep_frame: Callable[[], bool]) -> None:
        self._mission, self._state, self._sink, self._keep_frame = mission, mission.state, sink, keep_frame
        self._periods = _WATCHED_PERIODS if watched else _PERIODS
        self._sent: dict[str, float] = {}
        self._last: dict[object, Any] = {}
        self._step = ""

    def start(self, title: str, T_map_start: Pose) -> None:
        mission = self._mission
        x, y, yaw = T_map_start.planar.tolist()
        tree = [(branch.children[0].name, branch.name) for branch in mission.tree.children]
        footprint, fence = mission.walker.base.footprint, mission.orders.fence.points[::3].round(2).tolist()
        size = footprint.length, footprint.width
        self._sink(messages.Start(self._now(), "mission", title, (x, y, yaw), tree, size, fence))
        self.catch_up()

    def catch_up(self) -> None:
        """Send all that has changed, due or not."""
        self._sent.clear()
        self._shelves()
        self._tick()

    def __call__(self, event: Event) -> None:
        match event:
            case Ticked(_, step):
                if step != self._step:
                    self._step, self._sent["robot"], self._sent["plan"] = step, -math.inf, -math.inf
                return self._tick()
            case Looked(frame, found):
                if found:
                    self._sink(look(self._now(), frame, found, event.objects, self._state.floor.floor))
                if self._keep_frame():
                    self._sent["map"] = self._sent["plan"] = -math.inf
                if frame.image is not None and (self._picture_due(found) or self._keep_frame()):
                    self._sink(upright_picture(self._now(), frame, found))
                return None
            case Read():
                self._note("read", reading(event), event.case.T_world_case.position)
                self._shelves()
            case PickedUp(_, entry):
                self._shelves()
                self._note("picked_up", f"Picked up a {entry.label}", entry.position)
            case Delivered(_, entry, position):
                self._note("delivered", f"Delivered a {entry.label}", position)
            case Setback(_, text, position):
                self._note("setback", text, position)
            case Steered(_, _, text, position):
                self._note("steered", text, position)
        self._plan()
        self._map()

    def saw(self, image: Array, found: Sequence[Detection]) -> None:
        """Take an upright image on which a grasp ran the detector."""
        if self._picture_due(found):
            self._sink(picture(self._now(), "hand", image, found))

    def _picture_due(self, found: Sequence[Detection]) -> bool:
        due = self._due("boxes" if found else "view")
        if due:
            self._sent["view"] = self._now()
        return due

    def _now(self) -> float:
        return round(self._mission.elapsed, 3)

    def _due(self, what: str) -> bool:
        now = self._mission.elapsed
        if now - self._sent.get(what, -math.inf) < self._periods[what] - 0.01:
            return False
        self._sent[what] = now
        return True

    def _changed(self, key: object, value: Any) -> bool:
        before, self._last[key] = self._last.get(key), value
        return bool(before != value)

    def _tick(self) -> None:
        if self._due("robot"):
            arm = self._mission.robot.arm
            state, down = arm.state(), (0, 0, self._state.floor.floor)
            body = state.T_world_body
            links = (body.apply(arm.kinematics.skeleton(state.joints)) - down).round(3).tolist()
            step = "paused" if self._mission.steering.paused else self._step
            self._sink(
                messages.RobotPose(self._now(), step, links, self._point(body.position), round(body.yaw, 3))
            )
        if self._due("plan"):
            self._plan()
        if self._due("map"):
            self._map()
            message = crossings(self._now(), self._state.objects.localizer, self._state.floor.floor)
            if message is not None and self._changed("crossings", message.points):
                self._sink(message)

    def _plan(self) -> None:
        mission = self._mission
        path = mission.walker.path[::-12, :2][::-1].round(2).tolist()
        x, y = mission.orders.drop_off[:2].round(3).tolist()
        if self._changed("plan", (path, x, y)):
            self._sink(messages.Plan(self._now(), path, (x, y)))
        if self._changed("objects", markers := self._markers()):
            self._sink(messages.Objects(self._now(), markers))

    def _shelves(self) -> None:
        state, books = self._state, []
        for number, case in enumerate(state.cases):
            for row, spines in enumerate(case.rows):
                T_run_deck = case.deck(row).T_world_deck.shifted((0, 0, -state.floor.floor))
                wanted = [one.spine.centre for one in state.books if (one.case, one.row) == (number, row)]
                books += [book(spine, spine.centre in wanted, T_run_deck) for spine in spines]
        if books:
            self._sink(messages.Shelf(self._now(), books))

    def _markers(self) -> list[Marker]:
        state, agenda, floor = self._state, self._mission.agenda, self._state.floor.floor

        def status(entry: MapObject) -> str:
            if state.target is not None and state.target.id == entry.id:
                return "target"
            trouble = state.trouble_with(entry)
            return "given up" if trouble and trouble.given_up else "found" if entry.confirmed else "doubtful"

        markers = [marker(one, status(one), floor) for one in agenda.entries(True) + agenda.entries(False)]
        markers += [marker(one.entry, "discarded", floor) for one in state.discards]
        for number, one in enumerate(state.deliveries):
            markers.append(marker(one.entry, "delivered", floor))
            markers[-1].id, markers[-1].position = -1 - number, self._point(one.position)
        return markers + ([marker(state.load.entry, "carried", floor)] if state.load else [])

    def _map(self) -> None:
        floor, now = self._state.floor, self._now()
        grid = floor.grid
        kinds: Array = floor.known.view(np.uint8) + (floor.known & (floor.looks >= SEEN)).view(np.uint8)
        kinds[grid.index(floor.low.points())] = messages.LOW
        np.putmask(kinds, floor.walls(), messages.WALL)
        # The grid grows by whole cells, so tiles that are counted from the start never move.
        top, left = round(grid.y / grid.cell) % TILE, round(grid.x / grid.cell) % TILE
        kinds = cv2.copyMakeBorder(kinds, top, TILE, left, TILE, cv2.BORDER_CONSTANT, value=0)
        x, y, width, height = cv2.boundingRect(kinds)
        for row in range(y // TILE * TILE, y + height, TILE):
            for column in range(x // TILE * TILE, x + width, TILE):
                tile = kinds[row : row + TILE, column : column + TILE].tobytes()
                corner = (
                    round(grid.x + (column - left) * grid.cell, 3),
                    round(grid.y + (row - top) * grid.cell, 3),
                )
                if self._changed(corner, tile):
                    self._sink(
                        messages.MapTile(now, corner, grid.cell, lz4.block.compress(tile, store_size=False))
                    )

    def _note(self, kind: str, text: str, position: Array | None) -> None:
        self._sink(Note(self._now(), kind, text, None if position is None else self._point(position)))

    def _point(self, position: Array) -> messages.Point:
        x, y, *z = position.tolist()
        return round(x, 3), round(y, 3), round(z[0] - self._state.floor.floor, 3) if z else 0.03
