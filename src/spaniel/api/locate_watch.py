"""A recording's object map, shown on a page as it grows."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from spaniel.formats import messages
from spaniel.localization.object_map import MapObject, ObjectMap, usable_pose
from spaniel.perception.detection import Detection
from spaniel.robot import Frame
from spaniel.view import to_messages
from spaniel.view.switch import Switch

if TYPE_CHECKING:
    from spaniel.view.page import Page

_SHOWN_EVERY = 0.15
"""Seconds of wall time."""


class LocateWatch:
    """Plays frames at the page's speed. Stop ends the reading as Ctrl-C does, with the map so far."""

    def __init__(self, page: "Page", title: str) -> None:
        self._page, self._switch = page, Switch()
        self._first: float | None = None
        self._t, self._shown_at = 0.0, -math.inf
        page.steer(self._switch, paced=True)
        page.show(messages.Start(0.0, "locate", title))

    def __call__(self, frame: Frame, found: Sequence[Detection], objects: ObjectMap) -> None:
        self._first = frame.time if self._first is None else self._first
        self._t = t = max(frame.time - self._first, self._t)
        page = self._page
        page.pace(t)
        if time.monotonic() - self._shown_at > _SHOWN_EVERY and usable_pose(frame):
            entries = objects.objects(confirmed_only=False)
            page.show(to_messages.look(t, frame, found, entries))
            page.show(to_messages.upright_picture(t, _with_image(frame), found, margin=False))
            self._show(entries, objects)
            self._shown_at = time.monotonic()
        self._switch.wait()
        if self._switch.stopped:
            raise KeyboardInterrupt

    def finish(self, entries: Sequence[MapObject], objects: ObjectMap, complete: bool) -> None:
        self._show(entries, objects)
        outcome = "done" if complete else "stopped" if self._switch.stopped else "interrupted"
        self._page.show(messages.End(self._t, outcome, {}))

    def _show(self, entries: Sequence[MapObject], objects: ObjectMap) -> None:
        markers = [to_messages.marker(one, "found" if one.confirmed else "doubtful") for one in entries]
        self._page.show(messages.Objects(self._t, markers))
        if crossings := to_messages.crossings(self._t, objects.localizer):
            self._page.show(crossings)


def _with_image(frame: Frame) -> Frame:
    """Boxes that come without pixels are shown on grey."""
    if frame.image is not None:
        return frame
    lens = frame.intrinsics
    return replace(frame, image=np.full((max(lens.height // 8, 1), max(lens.width // 8, 1)), 50, np.uint8))
