"""The live page. It draws in a thread of its own, so that no browser can hold the robot up."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from html import escape
from queue import SimpleQueue
from typing import Self

import viser

from spaniel.errors import SpanielError
from spaniel.formats.messages import Marker, Message
from spaniel.mission.steering import Steering
from spaniel.view.moment import Moment
from spaniel.view.panel import Panel, block, failures_html, headline
from spaniel.view.scene import Scene
from spaniel.view.server import Server
from spaniel.view.switch import Switch

SPEEDS = (0.5, 1.0, 2.0, 5.0, 10.0, math.inf)
_FRAME_SECONDS = 0.07
_SLOWEST = 0.05
_CLICK_HINT = "Click a marker to discard it, and again to take that back."


class Page:
    """Serves one run at `url` until it is closed.

        with spaniel.Page(speed=5) as page:
            print(page.url)
            spaniel.run_mission(page=page)

    Attributes:
        speed: how many times faster than real time a simulation or a recording runs.
        on_book: called from another thread with the place, from 0, of a spine that was clicked.
    """

    def __init__(self, speed: float = 2.0, port: int = 8080) -> None:
        if not speed >= _SLOWEST:
            raise SpanielError(f"--speed is {speed:g}, but must be at least {_SLOWEST:g}.")
        self.speed, self.server = speed, Server(port)
        self.url, self._gui = self.server.url, self.server.gui
        self.on_book: Callable[[int], None] = lambda place: None
        self._scene, self._moment = Scene(self.server), Moment()
        self._scene.on_book = lambda place: self.on_book(place)
        self._waiting: SimpleQueue[Message] = SimpleQueue()
        self._steering: Steering | Switch | None = None
        self._paced, self._placing, self._pace_from = False, False, (0.0, 0.0)
        self._controls = self._gui.add_folder(None)
        self._hint = self._gui.add_html("")
        self._panel, self._failures = Panel(self._gui), self._gui.add_html("")
        self._follow = self._gui.add_checkbox("Follow", True)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_drawing, name="page", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def watched(self) -> bool:
        return bool(self.server.get_clients())

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the run."""
        time.sleep(2 * _FRAME_SECONDS)
        return headline(self._moment) == "interrupted"

    def show(self, message: Message) -> None:
        self._waiting.put(message)

    def hint(self, text: str) -> None:
        self._hint.content = block(f'<span style="opacity:.7">{escape(text)}</span>') if text else ""

    def steer(self, steering: Steering | Switch, paced: bool) -> None:
        """Add the controls. With `paced`, the run's clock is ours to slow down."""
        self._steering, self._paced = steering, paced
        actions = {"Pause": steering.pause, "Resume": steering.resume}
        if isinstance(steering, Steering):
            actions["Go home"] = steering.go_home
        with self._controls:
            stop = self._gui.add_button("Stop", color="red", icon=viser.Icon.PLAYER_STOP_FILLED)
            stop.on_click(lambda _: steering.stop())
            self._add_row("Run", actions)
            if isinstance(steering, Steering):
                self._add_row("Map", {"Undo discard": steering.undo, "Move drop-off": self._toggle_placing})
                self._scene.on_marker = self._marker_clicked
                self.hint(_CLICK_HINT)
            if paced:
                speeds = {
                    "max" if one == math.inf else f"{one:g}x": one for one in sorted({*SPEEDS, self.speed})
                }
                chosen = next(name for name, one in speeds.items() if one == self.speed)
                menu = self._gui.add_dropdown("Speed", list(speeds), initial_value=chosen)
                menu.on_update(lambda _: setattr(self, "speed", speeds[menu.value]))

    def pace(self, t: float) -> None:
        """Wait until the run's time `t` is due. A run that has fallen behind does not race to catch up."""
        if self._paced and self._steering is not None:
            speed = min(self.speed, 1.0) if self._steering.paused else self.speed
            then, at = self._pace_from
            due = max(at + min((t - then) / speed, 2.0), time.monotonic() - 0.1)
            time.sleep(max(due - time.monotonic(), 0.0))
            self._pace_from = t, due

    def hold(self, while_watched: bool = False) -> None:
        """Wait for Ctrl-C, or with `while_watched` for the last browser to leave."""
        with contextlib.suppress(KeyboardInterrupt):
            while self.watched or not while_watched:
                time.sleep(0.2)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if self.watched:
            self.server.flush()
            time.sleep(0.3)  # For the last drawing to leave.
        self.server.stop()

    def _add_row(self, label: str, actions: dict[str, Callable[[], None]]) -> None:
        row = self._gui.add_button_group(label, list(actions))

        # A coroutine runs as its click arrives, so two quick clicks cannot swap places.
        async def clicked(_: object) -> None:
            actions[row.value]()

        row.on_click(clicked)

    def _marker_clicked(self, marker: Marker) -> None:
        if isinstance(self._steering, Steering) and not self._placing:
            (self._steering.undo if marker.status == "discarded" else self._steering.discard)(marker.id)

    def _toggle_placing(self) -> None:
        self._placing = not self._placing
        self.hint("Click the floor where things should be brought." if self._placing else _CLICK_HINT)
        if self._placing:
            self.server.scene.on_click()(self._floor_clicked)
        else:
            self.server.scene.remove_click_callback()

    def _floor_clicked(self, click: viser.SceneClickEvent) -> None:
        place = self._scene.on_floor(click.ray_origin, click.ray_direction)
        if self._placing and place is not None and isinstance(self._steering, Steering):
            self._steering.move_drop_off(place)
            self._toggle_placing()

    def _keep_drawing(self) -> None:
        moment, stale, closing = self._moment, False, False
        while not closing:
            closing = self._closing.wait(_FRAME_SECONDS)
            for _ in range(self._waiting.qsize()):
                moment.take(self._waiting.get())
                stale = True
            if stale and self.watched:
                stale, failures = False, moment.end.failures if moment.end else []
                self._scene.draw(moment, failures)
                self._panel.draw(moment)
                self._failures.content = failures_html(failures)
                if moment.end is not None:
                    self._controls.visible = self._hint.visible = False
                if self._follow.value and moment.start.kind == "mission":
                    self._scene.follow(moment)
                elif self._follow.value:
                    self._scene.show_all(moment, only_if_outgrown=True)
