"""A finished run: on a page with a time slider, and as one HTML file."""

import base64
import json
import threading
import time
from html import escape
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from spaniel.formats.messages import Failure
from spaniel.view.moment import Timeline, camera_image, stamp
from spaniel.view.panel import Panel, block, details_html, failure_text, failures_html, status_html
from spaniel.view.scene import Scene
from spaniel.view.server import OFFLINE, Server

_FRAME_SECONDS = 0.07
_MOST_STEPS = 6000
_SPEEDS = {"1x": 1.0, "2x": 2.0, "5x": 5.0, "20x": 20.0}
_JUST_AFTER = 0.1
"""A failure's time is rounded, and its evidence must already be on show."""


class Replay:
    """It opens on the run's last moment, with a button for each failure that jumps to its time."""

    def __init__(self, timeline: Timeline, port: int) -> None:
        self.server, self._timeline = Server(port), timeline
        self._scene, self._failures = Scene(self.server), _failures(timeline)
        gui, end = self.server.gui, round(max(timeline.seconds, 0.1) + 0.05, 1)
        gui.add_html(block(_summary(timeline)))
        self._slider: Any = gui.add_slider(
            "Seconds", min=0.0, max=end, step=0.1, initial_value=end, marks=((0.0, "0:00"), (end, stamp(end)))
        )
        self._playing: Any = gui.add_checkbox("Play", False)
        self._speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value="5x")
        for failure in self._failures:
            self._add_jump(failure)
        self._panel = Panel(gui)
        self._scene.draw(timeline.last, self._failures)
        self._scene.show_all(timeline.last)
        self.closing = threading.Event()

    def serve(self) -> None:
        """Until `closing` is set."""
        shown, before, was_playing = None, time.monotonic(), False
        while not self.closing.wait(_FRAME_SECONDS):
            slider, now = self._slider, time.monotonic()
            if self._playing.value:
                start = 0.0 if slider.value >= slider.max and not was_playing else slider.value
                slider.value = min(start + (now - before) * _SPEEDS[self._speed.value], slider.max)
                self._playing.value = slider.value < slider.max
            before, was_playing = now, self._playing.value
            if slider.value != shown:
                moment = self._timeline.at(shown := slider.value)
                self._scene.draw(moment, self._failures)
                self._panel.draw(moment)

    def _add_jump(self, failure: Failure) -> None:
        def jump(_: object) -> None:
            self._playing.value, self._slider.value = False, min(failure.time + _JUST_AFTER, self._slider.max)
            if failure.position is not None:
                self._scene.look_at_place(failure.position)

        self.server.gui.add_button(failure_text(failure), color="gray").on_click(jump)
        self.server.gui.add_html(block(f'<span style="opacity:.7">{escape(failure.detail)}</span>'))


def as_html(timeline: Timeline) -> str:
    """viser's player for the scene, with our panel beside it. It needs no server and no network."""
    server = Server(0)
    try:
        scene, failures = Scene(server), _failures(timeline)
        scene.draw(timeline.at(0.0), failures)
        scene.show_all(timeline.last)
        recording = server.get_scene_serializer()
        tracks: dict[str, list[tuple[float, str]]] = {"status": [], "camera": [], "details": []}
        step, picture = max(0.2, timeline.seconds / _MOST_STEPS), None
        for t in np.arange(0.0, timeline.seconds + step, step).tolist():
            moment = timeline.at(t)
            scene.draw(moment, failures)
            recording.insert_sleep(step)
            parts = {"status": status_html(moment), "details": details_html(moment)}
            if moment.picture is not None and moment.picture is not picture:
                image = camera_image(picture := moment.picture, 640 if moment.start.kind == "shelf" else 360)
                jpeg = cv2.imencode(".jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 70))[1].tobytes()
                parts["camera"] = (
                    f'<img width="100%" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
                )
            for name, content in parts.items():
                if not tracks[name] or tracks[name][-1][1] != content:
                    tracks[name].append((round(t, 2), content))
        recording.insert_sleep(2.0)
        page = recording.as_html(dark_mode=True)
    finally:
        server.stop()
    tracks["summary"] = [(0.0, block(_summary(timeline)) + failures_html(failures))]
    panel = (files("spaniel.view") / "replay_panel.html").read_text(encoding="utf-8")
    panel = panel.replace("TRACKS", json.dumps(tracks).replace("<", "\\u003c"))
    policy = f'<head><meta http-equiv="Content-Security-Policy" content="{OFFLINE}">'
    return page.replace("<head>", policy, 1).replace("</head>", panel + "</head>", 1)


def _failures(timeline: Timeline) -> list[Failure]:
    return timeline.last.end.failures if timeline.last.end else []


def _summary(timeline: Timeline) -> str:
    last = timeline.last
    ending = f"{last.end.outcome.replace('_', ' ')}" if last.end else "cut short, or still running"
    reason = (
        f"<br>{escape(str(last.end.result['reason']))}" if last.end and last.end.result.get("reason") else ""
    )
    return f"<b>{escape(last.start.title)}</b>: {escape(ending)} at {stamp(timeline.seconds)}{reason}"
