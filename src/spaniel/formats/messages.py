"""The messages of a run's log. The page, the replay and the video are drawn from these alone.

These are stored data: a field may be added with a default, and none may be renamed or change its meaning.
`t` is seconds since the start. Places are metres in the run's own frame, with z up from the floor.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

Number = Annotated[float, Meta(ge=-1e9, le=1e9)]
type Point = tuple[Number, Number, Number]
type Place = tuple[Number, Number, Number]
"""x, y and yaw."""
type Line = list[tuple[Number, Number]]

UNKNOWN, UNSEEN, SEEN, LOW, WALL = range(5)
"""The kinds of cell. A depth camera has seen into UNSEEN floor, but the detector has not."""
TILE = 64


class Message(Struct, omit_defaults=True):
    t: Number


class Start(Message):
    """What stays the same throughout."""

    kind: str
    """mission, shelf or locate."""
    title: str
    origin: Place = (0.0, 0.0, 0.0)
    """The run's frame in the user's map."""
    tree: list[tuple[str, str]] = []
    """The guard and the step of each branch, first priority first."""
    footprint: tuple[Number, Number] | None = None
    keep_out: Line = []
    deck: list[Point] = []


class RobotPose(Message):
    step: str
    """The running branch."""
    arm: list[Point]
    body: Point | None = None
    yaw: Number = 0.0


class Plan(Message):
    path: Line
    drop_off: tuple[Number, Number]


class MapTile(Message):
    """A square of TILE x TILE cells that replaces any earlier one at its corner."""

    corner: tuple[Number, Number]
    cell: Annotated[float, Meta(ge=0.001, le=10)]
    kinds: bytes
    """A byte a cell, row by row from the lowest y, in an LZ4 block."""


class Look(Message):
    """The detector ran on a frame."""

    camera: str
    eye: Point
    rays: list[Point] = []
    """For each box, where the ray through its centre ends."""


class Picture(Message):
    """An upright camera image, laid out as Foxglove's CompressedImage."""

    timestamp: dict[str, int]
    frame_id: str
    format: str
    data: bytes
    boxes: list[tuple[str, Number, Number, Number, Number, Number]] = []
    """Label, score, and x0, y0, x1, y1 as shares of the image."""
    margin: bool = False
    """Whether boxes near the edge were dropped."""


class Marker(Struct):
    id: int
    label: str
    position: Point
    sigma: Number
    size: Number
    status: str
    """doubtful, found, target, carried, delivered, given up or discarded."""


class Objects(Message):
    objects: list[Marker]


class Crossings(Message):
    points: list[tuple[Number, Number, Number, Number]]
    """x, y, z, and the gap between the two rays as a share of the widest that counts."""


class Book(Struct):
    corners: tuple[Point, Point, Point, Point]
    colour: tuple[int, int, int]
    target: bool


class Shelf(Message):
    books: list[Book]
    move: str = ""
    arrows: list[tuple[Point, Point]] = []


class Note(Message):
    kind: str
    """read, picked_up, delivered, setback, steered or resumed."""
    text: str
    position: Point | None = None


class Failure(Struct):
    label: str
    cause: str
    detail: str
    time: Number
    position: Point | None = None


class End(Message):
    outcome: str
    result: dict[str, Any]
    """As in result.json, where places are in the user's map."""
    failures: list[Failure] = []


TOPICS: dict[type[Message], str] = {
    Start: "/start",
    RobotPose: "/robot",
    Plan: "/plan",
    MapTile: "/map",
    Look: "/look",
    Picture: "/camera",
    Objects: "/objects",
    Crossings: "/crossings",
    Shelf: "/shelf",
    Note: "/notes",
    End: "/end",
}
