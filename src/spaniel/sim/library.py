"""Bookcases against the walls of a building, and the wanted books in them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import mujoco
import numpy as np
from scipy.spatial import cKDTree

from spaniel.errors import LimitError, SpanielError
from spaniel.formats.ros_map import FloorPlan
from spaniel.geometry import Array, Pose
from spaniel.manipulation.shelf.front import PIXEL, TOP
from spaniel.manipulation.shelf.naming import ByColour, ByPhoto, ByPixel, ByPlace, Wanted
from spaniel.sim.bookcase import BOARD, DEPTH, LOOKS, MAX_BOOKS, WIDTH, Book, Bookcase, Row, add_bookcase
from spaniel.sim.site import Site
from spaniel.sim.walls import wall_faces

SPARE_CASES = 2
"""How many hold no wanted book, where the building has room."""
ROWS = 3
_BOOKS = (8, 20)
_HALF, _BACK = WIDTH / 2 + BOARD, DEPTH + BOARD
_AISLE, _AISLE_HALF = 1.35, 0.75
"""The floor that is kept clear before a case. Spot fits it sideways on."""
_FROM_WALL = 0.12
_MOST_TRIES = 3000


@dataclass(frozen=True, eq=False)
class Library:
    """Where the cases stand, and which of them holds each wanted book."""

    poses: Sequence[Pose] = ()
    books: Mapping[str, tuple[Wanted, int]] = field(default_factory=dict)
    reserved: Collection[str] = ()
    """The colours that were asked for, which no other book has."""
    seed: int = 0


def _rectangle(x0: float, x1: float, half: float) -> Array:
    """Points (N, 3) that fill it, in the case frame."""
    x, y = np.meshgrid(
        *(np.linspace(a, b, math.ceil((b - a) / 0.025) + 1) for a, b in ((x0, x1), (-half, half)))
    )
    return np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])


def plan_library(
    site: Site,
    asked: Mapping[str, Wanted],
    present: Sequence[str],
    keep_clear: Array,
    rng: np.random.Generator,
) -> Library:
    """Stand cases in the robot's region, away from the points (N, 2) to `keep_clear`.

    Any case has a third book and a book at a pixel, so those names get a building with a single case.
    """
    single = any(isinstance(wanted, ByPlace | ByPixel) for wanted in asked.values())
    poses = _places(site, 1 if single else len(present) + SPARE_CASES, keep_clear, rng)
    if not poses:
        raise SpanielError(
            f"The map has no wall for a bookcase: it needs {2 * _HALF:.1f} m of straight wall, with "
            f"{_BACK + _AISLE:.1f} m of free floor before it."
        )
    books = {label: (asked[label], number % len(poses)) for number, label in enumerate(present)}
    return Library(
        poses,
        books,
        [one.colour for one in asked.values() if isinstance(one, ByColour)],
        int(rng.integers(2**31)),
    )


def _places(site: Site, count: int, keep_clear: Array, rng: np.random.Generator) -> list[Pose]:
    faces, poses = wall_faces(site.plan), list[Pose]()
    tree, case, aisle = cKDTree(faces), _rectangle(0, _BACK, _HALF), _rectangle(-_AISLE, 0, _AISLE_HALF)
    beside = cv2.dilate(site.area.view(np.uint8), np.ones((5, 5), np.uint8))[site.grid.index(faces)] > 0
    for point in rng.permutation(faces[beside])[:_MOST_TRIES]:
        near = faces[tree.query_ball_point(point, _HALF)]
        normal = np.linalg.svd(near - near.mean(axis=0), full_matrices=False)[2][1]
        normal *= 1 if site.is_free(point - 0.1 * normal) else -1
        wall = Pose.from_planar(point[0], point[1], math.atan2(normal[1], normal[0]))
        x, y, _ = wall.inverse().apply(np.pad(near, ((0, 0), (0, 1)))).T
        backing = np.abs(x) < _FROM_WALL
        if np.histogram(y[backing], 6, (-_HALF, _HALF))[0].min() == 0:
            continue
        pose = wall @ Pose(position=np.array([x[backing].min() - _BACK - 0.01, 0, 0]))
        before = pose.apply([-_AISLE / 2, 0, 0])
        if (
            site.is_free(pose.apply(np.vstack([case, aisle]))).all()
            and site.roam[site.grid.index(before)]
            and all(math.dist(before, other.apply([-_AISLE / 2, 0, 0])) > 2.2 for other in poses)
            and np.linalg.norm(keep_clear - pose.position[:2], axis=1).min(initial=9) > 1.3
        ):
            poses.append(pose)
            if len(poses) == count:
                break
    return poses


def with_cases(plan: FloorPlan, library: Library) -> FloorPlan:
    """The floor that the cases leave free."""
    free = plan.free.astype(np.uint8)
    corners = np.array([(0, -_HALF, 0), (0, _HALF, 0), (_BACK, _HALF, 0), (_BACK, -_HALF, 0)])
    for pose in library.poses:
        cells = pose.apply(corners)[:, :2] / plan.resolution - 0.5
        cv2.fillConvexPoly(free, np.rint(16 * cells).astype(np.int32), 0, shift=4)
    return replace(plan, free=free.view(bool))


def add_library(spec: mujoco.MjSpec, library: Library) -> dict[str, str]:
    """Add the cases, in which every book is loose. Returns the body of each wanted book, by its label."""
    bodies, rng = dict[str, str](), np.random.default_rng(library.seed)
    for number, pose in enumerate(library.poses):
        here = {label: wanted for label, (wanted, case) in library.books.items() if case == number}
        rows, slots = _rows(here, rng)
        look = str(rng.choice(list(LOOKS)))
        case = add_bookcase(spec, rng, look, pose, rows, library.reserved, f"bookcase{number}")
        for book in case.books:
            spec.body(book.name).sleep = mujoco.mjtSleepPolicy.mjSLEEP_INIT
        for label, wanted in here.items():
            book = (
                _at_pixel(case, wanted)
                if isinstance(wanted, ByPixel)
                else case.rows[slots[label][0]][slots[label][1]]
            )
            if same := [other for other, body in bodies.items() if body == book.name]:
                raise SpanielError(f'"{same[0]}" and "{label}" name the same book.')
            bodies[label] = book.name
    return bodies


def _rows(
    books: Mapping[str, Wanted], rng: np.random.Generator
) -> tuple[list[Row], dict[str, tuple[int, int]]]:
    """A case's rows, and the row and place of each book. As on `shelf`, a book stands between two others."""
    counts = rng.integers(_BOOKS[0], _BOOKS[1] + 1, ROWS).tolist()
    places = {label: wanted for label, wanted in books.items() if isinstance(wanted, ByPlace)}
    counts[0] = max([counts[0], *(abs(wanted.place) for wanted in places.values())])
    if counts[0] > MAX_BOOKS:
        raise LimitError("One deck", counts[0], MAX_BOOKS, "books")
    slots = {label: (0, wanted.index % counts[0]) for label, wanted in places.items()}
    inner = [(row, place) for row, count in enumerate(counts) for place in range(1, count - 1)]
    free = (inner[at] for at in rng.permutation(len(inner)) if inner[at] not in slots.values())
    paint: list[dict[int, str]] = [{} for _ in counts]
    prints: list[dict[int, Array]] = [{} for _ in counts]
    for label, wanted in books.items():
        if isinstance(wanted, ByColour | ByPhoto):
            row, place = slots[label] = next(free)
            if isinstance(wanted, ByColour):
                paint[row][place] = wanted.colour
            else:
                prints[row][place] = wanted.upright()
    return [Row(count, free=True, paint=paint[k], prints=prints[k]) for k, count in enumerate(counts)], slots


def _at_pixel(case: Bookcase, pixel: ByPixel) -> Book:
    y, z = WIDTH / 2 - (int(pixel.x) + 0.5) * PIXEL, TOP - (int(pixel.y) + 0.5) * PIXEL
    for book in case.books:
        _, left, up = case.T_world_case.inverse().apply(book.T_world_book.position)
        if abs(y - left) < book.size[1] / 2 and abs(z - up) < book.size[2] / 2:
            return book
    raise SpanielError(
        f"Pixel {pixel.x:g},{pixel.y:g} is on no spine. To see the bookcase, run the same seed with "
        '"--find book:1 --search-only" and open bookcase-1.png.'
    )
