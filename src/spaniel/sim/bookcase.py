"""A floor-standing bookcase and its rows of books.

The case frame has its origin on the floor under the middle of the front edge, x into the case and z up, so y
points to the left of someone who faces it.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import mujoco
import numpy as np

from spaniel.errors import LimitError, UnknownNameError
from spaniel.geometry import Array, Pose, rotation_about
from spaniel.perception.colours import COLOURS
from spaniel.sim.renderer import Colour, Lighting
from spaniel.sim.rooms import BLOCKS_FOOTPRINT
from spaniel.sim.spines import printed_spine, row_colours
from spaniel.sim.textures import add_material

WIDTH, DEPTH, BOARD = 0.8, 0.3, 0.018
"""The inside of the case, and the thickness of its boards."""
DECKS = (0.162, 0.51, 0.858, 1.206)
"""The heights of the decks, each with 0.33 m clear above it."""
MAX_BOOKS = 40
SETBACK = 0.02
SQUEEZE = 5.0
"""Newtons with which the sprung bookend of a squeezed row presses."""

LAYOUTS = ("front", "back")
ARRANGEMENTS = ("closed", "open", "squeezed", "leaning")

_BOX = mujoco.mjtGeom.mjGEOM_BOX
_THINNEST, _BOOKEND, _INK = 0.015, 0.012, 0.0002


@dataclass(frozen=True)
class Look:
    """The finish of a case and of the room round it."""

    boards: Colour
    back: Colour
    grain: float
    wall: Colour
    floor: Colour
    lighting: Lighting


def _light(towards_sun: Colour, level: float, warmth: float) -> Lighting:
    tint = np.array([1 + warmth, 1, 1 - warmth]) * level
    sun, ambient, headlight = (tuple(share * tint) for share in (0.45, 0.45, 0.2))
    return Lighting(towards_sun, sun, ambient, headlight)


LOOKS = {
    "library": Look(
        (0.45, 0.28, 0.15), (0.3, 0.19, 0.1), 0.3, (0.42, 0.5, 0.4), (0.5, 0.36, 0.24),
        _light((-0.7, 0.3, 0.7), 0.95, 0.06),
    ),
    "office": Look(
        (0.86, 0.78, 0.62), (0.9, 0.9, 0.88), 0.12, (0.85, 0.87, 0.9), (0.4, 0.44, 0.5),
        _light((-0.5, -0.3, 0.9), 1.05, -0.03),
    ),
    "warehouse": Look(
        (0.3, 0.38, 0.5), (0.5, 0.52, 0.54), 0.05, (0.62, 0.6, 0.56), (0.55, 0.55, 0.53),
        _light((-0.4, 0.1, 1.0), 0.88, -0.06),
    ),
    "gallery": Look(
        (0.1, 0.1, 0.11), (0.16, 0.16, 0.18), 0.05, (0.96, 0.95, 0.93), (0.82, 0.76, 0.66),
        _light((-0.9, -0.5, 0.6), 1.05, 0.02),
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Row:
    """What to stand on one deck."""

    books: int = 12
    layout: str = "front"
    """Spines level, 20 mm behind the edge; or books against the back wall, with ragged spines."""
    arrangement: str = "closed"
    """Between bookends; with none on the right; pressed by a sprung one; or the last three leaning."""
    free: bool = False
    """Whether the books can move. Fixed ones cost no physics."""
    paint: Mapping[int, str] = field(default_factory=dict)
    """Named colours for some of the books, by place from the left, counted from 0."""
    prints: Mapping[int, Array] = field(default_factory=dict)
    """Upright uint8 RGB pictures to print on some of the spines."""


@dataclass(frozen=True, eq=False)
class Book:
    """A book's frame is at its centre, and is parallel to the case frame while it stands upright."""

    name: str
    """Of its body, and of the geom that collides."""
    deck: int
    size: Array
    """Depth, thickness and height."""
    T_world_book: Pose
    texture: Array
    """The spine's printing, uint8 RGB."""

    @property
    def spine(self) -> str:
        """The geom that shows as the spine and nowhere else."""
        return f"{self.name}/spine"

    @property
    def geoms(self) -> tuple[str, str, str]:
        return self.name, self.spine, f"{self.name}/pages"

    def spine_corners(self, T_world_book: Pose | None = None) -> Array:
        """The spine's corners (4, 3) in the world, clockwise from the top left."""
        signs = np.array([[-1, 1, 1], [-1, -1, 1], [-1, -1, -1], [-1, 1, -1]])
        return (T_world_book or self.T_world_book).apply(signs * self.size / 2)


@dataclass(frozen=True, eq=False)
class Bookcase:
    name: str
    """Of the body that holds the boards and bookends."""
    T_world_case: Pose
    rows: Sequence[Sequence[Book]]
    """Each deck's books from left to right, the lowest deck first."""

    @property
    def books(self) -> list[Book]:
        return [book for row in self.rows for book in row]


def add_bookcase(
    spec: mujoco.MjSpec,
    rng: np.random.Generator,
    look: str = "library",
    T_world_case: Pose | None = None,
    rows: Sequence[Row] | None = None,
    reserved: Collection[str] = (),
    name: str = "bookcase",
) -> Bookcase:
    """Add a case with one deck for each of up to four `rows`; by default, four fixed rows of 6 to 22 books.

    Args:
        reserved: colour names that no book has unless a row paints it so.
    """
    if look not in LOOKS:
        raise UnknownNameError("look", look, LOOKS)
    rows = rows or [Row(int(rng.integers(6, 23))) for _ in DECKS]
    if (most := max(row.books for row in rows)) > MAX_BOOKS:
        raise LimitError("One deck", most, MAX_BOOKS, "books")
    T_world_case = T_world_case or Pose()
    case = spec.worldbody.add_body(name=name, pos=T_world_case.position, quat=T_world_case.wxyz)
    _add_boards(spec, case, rng, LOOKS[look], len(rows))
    filled = [_add_row(spec, case, T_world_case, rng, row, deck, reserved) for deck, row in enumerate(rows)]
    return Bookcase(name, T_world_case, filled)


def _add_block(body: mujoco.MjsBody, low: Sequence[float], high: Sequence[float], material: str) -> None:
    centre, half = np.add(low, high) / 2, np.subtract(high, low) / 2
    # Contacts take the larger of two frictions, so the case leaves the choice to each book.
    block = body.add_geom(type=_BOX, pos=centre, size=half, material=material, friction=(0.3, 0.005, 0.0001))
    block.conaffinity |= BLOCKS_FOOTPRINT


def _add_boards(
    spec: mujoco.MjSpec, case: mujoco.MjsBody, rng: np.random.Generator, look: Look, decks: int
) -> None:
    streaks = cv2.resize(rng.random((64, 4)), (128, 128))[..., None]
    boards, back = (
        add_material(spec, (255 * np.array(colour) * (1 - look.grain * streaks)).astype(np.uint8), 0.1, 2.0)
        for colour in (look.boards, look.back)
    )
    half, top = WIDTH / 2, DECKS[decks - 1] + DECKS[1] - DECKS[0]
    for height in (*DECKS[:decks], top):
        _add_block(case, (0, -half, height - BOARD), (DEPTH, half, height), boards)
    for y in (-half - BOARD, half):
        _add_block(case, (0, y, 0), (DEPTH, y + BOARD, top), boards)
    _add_block(case, (0.015, -half, 0), (0.015 + BOARD, half, DECKS[0] - BOARD), boards)
    _add_block(case, (DEPTH, -half - BOARD, 0), (DEPTH + BOARD, half + BOARD, top), back)


def _stand(rng: np.random.Generator, row: Row) -> tuple[Array, list[Pose], float]:
    """Sizes (N, 3), poses on a deck whose row starts at y = 0 and runs to the right, and the row's length."""
    sizes = rng.uniform((0.12, _THINNEST, 0.18), (0.19, 0.05, 0.26), (row.books, 3))
    gaps = rng.uniform(0, 0.002, row.books) * (row.arrangement != "squeezed")
    lean = math.radians(rng.uniform(12, 18))
    leaning = min(3, row.books - 1) * (row.arrangement == "leaning")
    spare = WIDTH - 2 * _BOOKEND - 0.01 - gaps.sum() - _THINNEST * row.books - 0.095 * bool(leaning)
    extra = sizes[:, 1] - _THINNEST
    sizes[:, 1] = _THINNEST + extra * min(1.0, max(spare, 0.0) / extra.sum())
    poses, y = [], 0.0
    for place, (depth, thickness, height) in enumerate(sizes):
        tilt = lean * (place >= row.books - leaning)
        if place == row.books - leaning:
            y -= min(height * math.cos(tilt), sizes[place - 1, 2]) * math.tan(tilt)
        y -= gaps[place] * (tilt == 0)
        front = SETBACK if row.layout == "front" else DEPTH - depth - 0.0002
        foot = Pose(rotation_about("x", -tilt), np.array([front, y, 0.0]))
        poses.append(foot @ Pose(position=np.array([depth, -thickness, height]) / 2))
        y -= thickness / math.cos(tilt)
    return sizes, poses, -y


def _add_row(
    spec: mujoco.MjSpec,
    case: mujoco.MjsBody,
    T_world_case: Pose,
    rng: np.random.Generator,
    row: Row,
    deck: int,
    reserved: Collection[str],
) -> list[Book]:
    if row.books == 0:
        return []
    sizes, poses, length = _stand(rng, row)
    slack = max(WIDTH - length - 2 * _BOOKEND - 0.01, 0.0) / 2
    left = length / 2 + rng.uniform(-1, 1) * (min(slack, 0.06) if row.free else slack)
    _add_bookends(spec, case, T_world_case, row, DECKS[deck], left, left - length)
    colours = row_colours(rng, row.books, reserved)
    for place, colour in row.paint.items():
        colours[place] = (COLOURS[colour] + rng.normal(0, 0.015, 3)).clip(0.03, 0.97)
    books = []
    for place, (size, pose, cover) in enumerate(zip(sizes, poses, colours, strict=True)):
        T_world_book = T_world_case @ pose.shifted((0, left, DECKS[deck]))
        texture = printed_spine(rng, cover, size[1], size[2])
        if place in row.prints:
            texture = cv2.resize(row.prints[place], texture.shape[1::-1], interpolation=cv2.INTER_AREA)
            cover = np.median(texture, axis=(0, 1)) / 255
        books.append(Book(f"{case.name}/deck{deck}/book{place}", deck, size, T_world_book, texture))
        _add_book(spec, rng, books[-1], cover, row.free)
    return books


def _add_bookends(
    spec: mujoco.MjSpec,
    case: mujoco.MjsBody,
    T_world_case: Pose,
    row: Row,
    z: float,
    left: float,
    right: float,
) -> None:
    steel = add_material(spec, np.array([0.22, 0.22, 0.24]), gloss=0.3)
    near, far, top = 0.07 if row.layout == "front" else 0.2, DEPTH - 0.005, z + 0.15
    _add_block(case, (near, left, z), (far, left + _BOOKEND, top), steel)
    if row.arrangement == "open":
        return
    holder = case
    if row.arrangement == "squeezed" and row.free:
        holder = spec.worldbody.add_body(
            name=f"{case.name}/bookend{z}", pos=T_world_case.position, quat=T_world_case.wxyz
        )
        # The spring is slack 5 mm further on, as the elastic of a packed row is.
        slide = mujoco.mjtJoint.mjJNT_SLIDE
        holder.add_joint(type=slide, axis=(0, 1, 0), stiffness=SQUEEZE / 0.005, springref=0.005, damping=40)
    gap = 0.0 if row.arrangement == "squeezed" else 0.001
    _add_block(holder, (near, right - gap - _BOOKEND, z + 0.001), (far, right - gap, top), steel)


def _add_book(spec: mujoco.MjSpec, rng: np.random.Generator, book: Book, cover: Array, free: bool) -> None:
    pose, half = book.T_world_book, book.size / 2
    body = spec.worldbody.add_body(name=book.name, pos=pose.position, quat=pose.wxyz)
    if free:
        body.add_freejoint()
    gloss = rng.uniform(0.0, 0.2)
    body.add_geom(
        name=book.name,
        type=_BOX,
        size=half,
        mass=float(np.clip(rng.uniform(450, 750) * book.size.prod(), 0.2, 0.9)),
        friction=(rng.uniform(0.3, 0.6), 0.005, 0.0001),
        material=add_material(spec, 0.85 * cover, gloss),
    )
    # The spine and the page block lie within the cover, and show through it by the thickness of ink.
    spine = ((0.03 - half[0] - _INK, 0, 0), (0.03, half[1] - _INK / 4, half[2] - _INK / 4), book.texture)
    paper = np.array([0.93, 0.9, 0.8]) * rng.uniform(0.85, 1.05)
    pages = ((0.002, 0, 0), (half[0] - 0.002 + _INK, half[1] - 0.002, half[2] + _INK), paper)
    for name, (centre, size, look) in zip(book.geoms[1:], (spine, pages), strict=True):
        material = add_material(spec, look, gloss)
        body.add_geom(
            name=name, type=_BOX, pos=centre, size=size, material=material, mass=0, contype=0, conaffinity=0
        )
