"""A run's log as the frames of a video: the robot's map from above, beside its camera and its tree."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from PIL import ImageColor

from spaniel.formats import messages
from spaniel.formats.messages import MapTile, Picture
from spaniel.geometry import Array, Pose
from spaniel.manipulation.place import ZONE
from spaniel.view import moment as palette
from spaniel.view.moment import (
    CELL_COLOURS,
    STATUS_COLOURS,
    Colour,
    Moment,
    Timeline,
    camera_image,
    cells,
    stamp,
)
from spaniel.view.panel import NOTE_COLOURS, headline, tally
from spaniel.view.video import FRAME_RATE

WIDTH, HEIGHT, _PANEL = 1280, 720, 400
_INK, _DIM, _DARK, _PLATE = (235, 238, 245), (150, 156, 170), (17, 17, 17), (34, 37, 46)
_SHIFT = 4
_HOLD_SECONDS = 1.5
_COLOURS = np.array([CELL_COLOURS[kind] for kind in range(len(CELL_COLOURS))], np.uint8)


def frame_times(timeline: Timeline, speed: float) -> list[float]:
    moving: list[float] = np.arange(0, timeline.seconds, speed / FRAME_RATE).tolist()
    return moving + [timeline.seconds] * round(_HOLD_SECONDS * FRAME_RATE)


def film(timeline: Timeline, speed: float) -> Iterator[Array]:
    overhead = _Overhead(timeline.last)
    poses = [one for one in timeline.messages if isinstance(one, messages.RobotPose) and one.body and one.arm]
    times = np.array([one.t for one in poses])
    shown: Picture | None = None
    camera = np.zeros((0, 0, 3), np.uint8)
    for t in frame_times(timeline, speed):
        moment = timeline.at(t)
        image = np.full((HEIGHT, WIDTH, 3), _PLATE, np.uint8)
        mission = moment.start.kind == "mission"
        if moment.picture is not None and moment.picture is not shown:
            camera = camera_image(shown := moment.picture, _PANEL - 32 if mission else WIDTH - _PANEL)
        top, left = (84, WIDTH - _PANEL + 16) if mission else (30, 0)
        image[top : top + len(camera), left : left + camera.shape[1]] = camera
        if mission:
            image[:, :-_PANEL] = overhead.draw(moment, _between(poses, times, t) if poses else None)
        _words(image, moment, speed, 388 if mission else 110)
        yield image


def _between(poses: Sequence[messages.RobotPose], times: Array, t: float) -> tuple[Pose, Array]:
    """The body and the arm's points, between the two nearest logged poses."""
    place = float(np.interp(t, times, np.arange(len(times))))
    before, after, share = poses[int(place)], poses[min(int(place) + 1, len(poses) - 1)], place % 1
    bodies = [Pose.from_planar(one.body[0], one.body[1], one.yaw) for one in (before, after) if one.body]
    arm = np.array(before.arm)
    return bodies[0].towards(bodies[1], share), arm + share * (
        after.arm - arm if len(after.arm) == len(arm) else 0
    )


class _Overhead:
    """The map's x is to the right and its y up, at a scale that holds the whole run."""

    def __init__(self, last: Moment) -> None:
        self._size = np.array([WIDTH - _PANEL, HEIGHT])
        turn = Pose.from_planar(*last.start.origin).rotation[:2, :2] * [[1], [-1]]
        places = last.places()[:, :2] @ turn.T
        low, high = places.min(axis=0) - 0.5, places.max(axis=0) + 0.5
        self._scale = float(min((self._size / (high - low)).min(), 120.0))
        self._matrix, self._offset = self._scale * turn, self._size / 2 - self._scale * (low + high) / 2
        self._floor = np.zeros((*self._size[::-1], 3), np.uint8) + _COLOURS[messages.UNKNOWN]
        self._tiles: dict[tuple[float, float], MapTile] = {}

    def draw(self, moment: Moment, robot: tuple[Pose, Array] | None) -> Array:
        for corner, tile in moment.tiles.items():
            if self._tiles.get(corner) is not tile:
                self._paint(tile)
        image: Array = self._floor.copy()
        self._line(image, moment.trail, palette.TRAIL, 2)
        for place in moment.start.keep_out:
            self._circle(image, place, 2, STATUS_COLOURS["given up"])
        if moment.plan is not None:
            self._circle(image, moment.plan.drop_off, ZONE * self._scale, palette.DROP_OFF, 3)
            self._line(image, moment.plan.path, palette.PATH, 4)
        for ray in moment.rays():
            start, tip = self._fine(ray).tolist()
            head = 9 * 2**_SHIFT / max(np.hypot(*np.subtract(tip, start)), 1)
            cv2.arrowedLine(image, start, tip, palette.RAY, 1, cv2.LINE_AA, _SHIFT, min(head, 0.5))
        if moment.crossings is not None and moment.crossings.points:
            rows = np.array(moment.crossings.points)
            for row, colour in zip(rows, palette.gap_colours(rows[:, 3]).tolist(), strict=True):
                self._circle(image, row, 1.5, colour)
        if robot is not None:
            self._robot(image, moment, *robot)
        self._markers(image, moment, None if robot is None else robot[1][-1])
        return image

    def _paint(self, tile: MapTile) -> None:
        self._tiles[tile.corner] = tile
        first = self._matrix @ (np.add(tile.corner, tile.cell / 2)) + self._offset
        warp = np.column_stack([self._matrix * tile.cell, first])
        size = self._size.tolist()
        kinds = cv2.warpAffine(cells(tile), warp, size, flags=cv2.INTER_NEAREST, borderValue=255)
        self._floor[kinds != 255] = _COLOURS[kinds[kinds != 255]]

    def _robot(self, image: Array, moment: Moment, body: Pose, arm: Array) -> None:
        length, width = np.divide(moment.start.footprint or (1.0, 0.5), 2)
        outline = [(-1, -0.8), (0.75, -0.8), (1, -0.4), (1, 0.4), (0.75, 0.8), (-1, 0.8)]
        corners = self._fine(body.apply([(x * length, y * width, 0) for x, y in outline]))
        cv2.fillPoly(image, [corners], palette.ROBOT, cv2.LINE_AA, _SHIFT)
        cv2.polylines(image, [corners], True, _DARK, 2, cv2.LINE_AA, _SHIFT)
        self._line(image, arm, _DARK, max(round(0.09 * self._scale), 2))

    def _markers(self, image: Array, moment: Moment, hand: Array | None) -> None:
        for marker in moment.objects:
            colour = STATUS_COLOURS.get(marker.status, _INK)
            place = hand if marker.status == "carried" and hand is not None else marker.position
            self._circle(image, place, 8, _DARK)
            self._circle(image, place, 6, colour)
            if marker.status not in ("delivered", "carried"):
                self._circle(image, place, 9 + 2 * marker.sigma * self._scale, colour, 1)
                self._caption(image, place, marker.label + "?" * (marker.status == "doubtful"), _INK, -16)
        for failure in moment.end.failures if moment.end else ():
            if failure.position is not None:
                centre = (self._fine(failure.position)[0] >> _SHIFT).tolist()
                cv2.drawMarker(image, centre, STATUS_COLOURS["given up"], cv2.MARKER_TILTED_CROSS, 16, 3)
                self._caption(image, failure.position, failure.cause.replace("_", " "), (255, 140, 130), 30)

    def _fine(self, points: Any) -> Array:
        pixels = np.atleast_2d(points)[:, :2] @ self._matrix.T + self._offset
        fine: Array = np.rint(pixels.clip(-1e4, 1e4) * 2**_SHIFT).astype(np.int32)
        return fine

    def _line(self, image: Array, points: Any, colour: Colour, width: int) -> None:
        if len(points) > 1:
            cv2.polylines(image, [self._fine(points)], False, colour, width, cv2.LINE_AA, _SHIFT)

    def _circle(self, image: Array, centre: Any, radius: float, colour: Colour, width: int = -1) -> None:
        fine = round(min(max(radius, 0), 2000) * 2**_SHIFT)
        cv2.circle(image, self._fine(centre)[0].tolist(), fine, colour, width, cv2.LINE_AA, _SHIFT)

    def _caption(self, image: Array, place: Any, text: str, colour: Colour, rise: int) -> None:
        x, y = (self._fine(place)[0] >> _SHIFT).tolist()
        width = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1)[0][0]
        cv2.rectangle(
            image, (x - width // 2 - 4, y + rise - 16), (x + width // 2 + 4, y + rise + 4), _DARK, -1
        )
        _write(image, text, (x - width // 2, y + rise), colour, 0.6)


def _write(
    image: Array, text: str, origin: tuple[int, int], colour: Sequence[int], size: float = 0.62
) -> None:
    cv2.putText(image, text[:120], origin, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)


def _words(image: Array, moment: Moment, speed: float, y: int) -> None:
    x = WIDTH - _PANEL + 16
    _write(image, f"{stamp(moment.t)}  {headline(moment)}", (x, 38), palette.ROBOT, 1.0)
    _write(image, f"{tally(moment)}   ({speed:.3g}x)", (x, 68), _INK, 0.7)
    for guard, step in moment.start.tree:
        if running := step == headline(moment):
            cv2.rectangle(image, (x, y - 20), (WIDTH - 16, y + 7), palette.ROBOT, -1)
        for text, left in ((guard, x + 8), (step, x + 210)):
            _write(image, text, (left, y), _DARK if running else _DIM)
        y += 29
    for note in reversed(moment.notes[-6:]):
        y += 24
        colour = ImageColor.getrgb(NOTE_COLOURS.get(note.kind, "#ebeef5"))
        _write(image, f"{stamp(note.t)}  {note.text}", (x, y - 8), colour, 0.56)
