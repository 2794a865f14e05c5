"""Negative evidence: an entry that should have been seen, again and again, and was not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import DRIFT, MapObject, Odometer, View
from spaniel.localization.ranging import cast_range, depth_range
from spaniel.perception.detection import Detection, inside_margin

_PLAIN_PIXELS = 16.0
"""A detector may miss anything smaller."""
_MISSES = {True: 6.0, False: 3.0}
"""In a row, that remove a confirmed and an unconfirmed entry."""
_SAME_PLACE = 0.25
"""What a miss counts if the camera has not moved, since a detector repeats its mistakes."""
_KEPT_VIEWPOINTS = 6


@dataclass
class _Record:
    last_seen: float = -math.inf
    travel: float = 0.0
    viewpoints: list[Array] = field(default_factory=list)
    misses: float = 0.0
    missed_from: Array | None = None
    shows_in_grey: bool = False
    """A thing of the floor's brightness does not, and a grey camera's misses then say nothing."""


class Absence:
    """Counts a miss only where the whole of an entry's likely place was in plain, unblocked view."""

    def __init__(self) -> None:
        self._records: dict[int, _Record] = {}
        self._odometer = Odometer()

    def gone(self, view: View, entries: Sequence[MapObject]) -> list[int]:
        """Take in a view that the map has already seen. Returns the ids that are no longer there."""
        origin, travel = view.frame.T_world_camera.position, self._odometer.advance(view.frame)
        self._records = {entry.id: self._records.get(entry.id) or _Record() for entry in entries}
        gone, grey = [], view.frame.image is not None and view.frame.image.ndim == 2
        for entry in entries:
            record = self._records[entry.id]
            if entry.last_seen > record.last_seen:
                record.last_seen, record.travel, record.misses = entry.last_seen, travel, 0.0
                record.shows_in_grey |= grey
                if all(math.dist(origin, place) > 0.3 for place in record.viewpoints):
                    record.viewpoints = [*record.viewpoints, origin][-_KEPT_VIEWPOINTS:]
            elif grey and entry.confirmed and not record.shows_in_grey:
                continue
            elif view.frame.time > entry.last_seen and _missed(view, entry, record, travel):
                moved = record.missed_from is None or math.dist(origin, record.missed_from) > 0.1
                record.misses += 1.0 if moved else _SAME_PLACE
                record.missed_from = origin if moved else record.missed_from
                if record.misses >= _MISSES[entry.confirmed]:
                    gone.append(entry.id)
        return gone


def _missed(view: View, entry: MapObject, record: _Record, travel: float) -> bool:
    frame, camera = view.frame, view.frame.intrinsics
    offset = entry.position - frame.T_world_camera.position
    point = offset @ frame.T_world_camera.rotation
    if point[2] <= 2 * entry.size or (pixels := camera.fx * entry.size / point[2]) < _PLAIN_PIXELS:
        return False
    doubt = entry.size / 2 + 2 * math.hypot(
        entry.sigma, min(DRIFT * (travel - record.travel), view.most_drift)
    )
    corners = camera.project(point + doubt * np.array([[0, 0, 0], [-1, -1, 0], [1, 1, 0]]))
    if not (inside_margin(corners[0], camera) and inside_margin(corners, camera, 0.0).all()):
        return False
    distance = float(np.linalg.norm(offset))
    direction = offset / distance
    if any(_covers(found, corners[0], pixels / 2) for found in view.detections):
        return False
    around = Detection("", 0.0, (*(corners[0] - pixels / 2), *(corners[0] + pixels / 2)))
    free = depth_range(frame, around) or cast_range(view, direction)
    if free is not None:
        return free > distance - entry.size - 0.03 * distance
    return any(_between(frame.T_world_camera.position, place, entry.position) for place in record.viewpoints)


def _covers(found: Detection, pixel: Array, slack: float) -> bool:
    x0, y0, x1, y1 = found.box
    return bool(x0 - slack < pixel[0] < x1 + slack and y0 - slack < pixel[1] < y1 + slack)


def _between(camera: Array, viewpoint: Array, target: Array) -> bool:
    """Whether the camera stands on ground that an earlier line of sight to the target passed over."""
    line, here = (viewpoint - target)[:2], (camera - target)[:2]
    along = float(np.clip(here @ line / (line @ line + 1e-9), 0.0, 1.0))
    return math.dist(here, along * line) < 0.3
