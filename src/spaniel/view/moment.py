"""What the robot believed at one moment, built up from a run's messages."""

import io
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import lz4.block
import numpy as np
from PIL import Image

from spaniel.formats import messages
from spaniel.formats.messages import TILE, Look, MapTile, Message, Note, Picture, Point
from spaniel.geometry import Array
from spaniel.perception.detection import Detection
from spaniel.view.boxes import draw_detections

type Colour = tuple[int, int, int]
CELL_COLOURS: dict[int, Colour] = {
    messages.UNKNOWN: (24, 27, 34),
    messages.UNSEEN: (66, 72, 88),
    messages.SEEN: (150, 178, 170),
    messages.LOW: (120, 104, 88),
    messages.WALL: (232, 236, 244),
}
STATUS_COLOURS: dict[str, Colour] = {
    "doubtful": (205, 205, 160),
    "found": (255, 150, 30),
    "target": (255, 60, 170),
    "carried": (255, 60, 170),
    "delivered": (40, 200, 90),
    "given up": (235, 50, 50),
    "discarded": (125, 125, 135),
}
ROBOT, PATH, TRAIL, RAY, DROP_OFF = (
    (255, 205, 30),
    (20, 110, 255),
    (70, 100, 130),
    (205, 0, 0),
    (150, 70, 235),
)
_RAY_SECONDS = 12.0
_MOST_LOOKS = 40
_LARGEST_PICTURE = 4_000_000


@dataclass(eq=False)
class Moment:
    t: float = 0.0
    start: messages.Start = field(default_factory=lambda: messages.Start(0.0, "", ""))
    robot: messages.RobotPose | None = None
    plan: messages.Plan | None = None
    picture: Picture | None = None
    objects: list[messages.Marker] = field(default_factory=list)
    crossings: messages.Crossings | None = None
    shelf: messages.Shelf | None = None
    end: messages.End | None = None
    tiles: dict[tuple[float, float], MapTile] = field(default_factory=dict)
    looks: deque[Look] = field(default_factory=lambda: deque(maxlen=_MOST_LOOKS))
    trail: list[Point] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def take(self, message: Message) -> None:
        self.t = max(self.t, message.t)
        match message:
            case messages.Start():
                self.start, self.tiles = message, {}
            case messages.RobotPose():
                self.robot = message
                if message.body is not None:
                    self._extend_trail((*message.body[:2], 0.03))
            case messages.Plan():
                self.plan = message
            case MapTile():
                self.tiles[message.corner] = message
            case Look():
                if message.rays:
                    self.looks.append(message)
                if (
                    self.start.kind == "locate"
                    and message.camera == (self.looks or deque([message]))[0].camera
                ):
                    self._extend_trail(message.eye)
            case Picture():
                self.picture = message
            case messages.Objects():
                self.objects = message.objects
            case messages.Crossings():
                self.crossings = message
            case messages.Shelf():
                self.shelf = message
            case Note():
                self.notes.append(message)
            case messages.End():
                self.end = message

    def rays(self) -> list[tuple[Point, Point]]:
        """The recent ones. A robot's fade with time, and a recording's only give way to newer ones."""
        since = self.t - _RAY_SECONDS if self.start.kind == "mission" else -np.inf
        return [(look.eye, tip) for look in self.looks if look.t > since for tip in look.rays][-80:]

    def places(self) -> Array:
        """Points (N, 3) that span what there is to see."""
        points = [*self.trail, *self.start.deck, *(one.position for one in self.objects)]
        points += [
            (*one.position[:2], 0.0) for one in (self.end.failures if self.end else ()) if one.position
        ]
        points += self.robot.arm if self.robot else ()
        spans = [np.array(points or [(0.0, 0.0, 0.0)])]
        for tile in self.tiles.values():
            rows, columns = np.nonzero(cells(tile)[::2, ::2])
            spans.append(np.column_stack([columns, rows, 0 * rows]) * 2 * tile.cell + (*tile.corner, 0))
        return np.vstack(spans)

    def _extend_trail(self, point: Point) -> None:
        if not self.trail or max(abs(a - b) for a, b in zip(point, self.trail[-1], strict=True)) > 0.03:
            self.trail.append(point)


class Timeline:
    """A whole run, in which any moment can be looked up.

    Attributes:
        last: the moment at its end.
    """

    def __init__(self, logged: Sequence[Message]) -> None:
        self.messages = sorted(logged, key=lambda message: message.t)
        self._times = [message.t for message in self.messages]
        self._moment, self._taken = Moment(), 0
        self.seconds = self._times[-1]
        self.last = self.at(self.seconds)
        self._moment, self._taken = Moment(), 0

    def at(self, t: float) -> Moment:
        """The moment may be the same object as the last one, brought forward."""
        count = bisect_right(self._times, max(t, self._times[0]) + 1e-3)
        if count < self._taken:
            self._moment, self._taken = Moment(), 0
        for message in self.messages[self._taken : count]:
            self._moment.take(message)
        self._moment.t, self._taken = t, count
        return self._moment


def cells(tile: MapTile) -> Array:
    """A damaged tile is unknown floor."""
    try:
        kinds = np.frombuffer(lz4.block.decompress(tile.kinds, TILE * TILE), np.uint8).reshape(TILE, TILE)
    except (lz4.block.LZ4BlockError, ValueError):
        return np.zeros((TILE, TILE), np.uint8)
    known: Array = np.where(kinds <= messages.WALL, kinds, 0)
    return known


def camera_image(picture: Picture, side: int = 400) -> Array:
    """RGB, `side` pixels wide and three quarters as high, with the boxes and the margin."""
    canvas = np.zeros((side * 3 // 4, side, 3), np.uint8)
    try:
        with Image.open(io.BytesIO(picture.data), formats=["JPEG"]) as file:
            if file.width * file.height > _LARGEST_PICTURE:
                return canvas
            image = np.asarray(file.convert("RGB"))
    except (OSError, Image.DecompressionBombError):
        return canvas
    scale = min(side / image.shape[1], len(canvas) / image.shape[0])
    width, height = (max(int(length * scale), 1) for length in image.shape[1::-1])
    image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    found = []
    for label, score, *shares in picture.boxes:
        x0, y0, x1, y1 = (np.clip(shares, 0, 1) * (width, height, width, height)).tolist()
        found.append(Detection(label, score, (x0, y0, x1, y1)))
    top, left = (len(canvas) - height) // 2, (side - width) // 2
    canvas[top : top + height, left : left + width] = draw_detections(image, found, picture.margin)
    return canvas


def gap_colours(shares: Array) -> Array:
    """From yellow, for rays that meet, to red for the widest gap that counts."""
    return np.column_stack([255 + 0 * shares, 230 * (1 - shares.clip(0, 1)), 0 * shares]).astype(np.uint8)


def stamp(seconds: float) -> str:
    minutes, rest = divmod(max(int(seconds), 0), 60)
    return f"{minutes}:{rest:02d}"
