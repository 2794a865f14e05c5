"""All that a mission knows and has done, as plain data."""

import math
from dataclasses import dataclass, field

from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject, ObjectMap
from spaniel.manipulation.shelf.case import Case
from spaniel.manipulation.shelf.spines import Spine
from spaniel.navigation.drift import Drift
from spaniel.navigation.faces import Faces
from spaniel.navigation.floor_map import FloorMap

MOST_TRIES = 4
IN_THE_WAY = "thing in the way"
"""The label of a target that is only to be moved aside."""
_SAME_PLACE = 0.2


@dataclass(eq=False)
class Trouble:
    """Failed tries at one object. They are kept by place, since an entry's id may change."""

    label: str
    position: Array
    tries: int = 0
    bearings: list[float] = field(default_factory=list)
    """The sides from which it was tried."""
    cause: str = ""
    wait_until: float = -math.inf
    """Until then the search goes on instead, which may open a way."""
    false: bool = False
    """Whether a close look showed, more than once, that it is not what it seemed."""

    @property
    def given_up(self) -> bool:
        return self.tries >= MOST_TRIES


@dataclass(frozen=True, eq=False)
class Load:
    entry: MapObject
    height: float
    """How far above the floor the hand closed on it."""
    dip: float = 0.0
    """How far the hand pointed down as it closed on a book."""


@dataclass(frozen=True, eq=False)
class Delivery:
    entry: MapObject
    position: Array
    time: float


@dataclass(frozen=True, eq=False)
class ShelvedBook:
    """A wanted book that was read, and is still on its shelf."""

    entry: MapObject
    case: int
    row: int
    spine: Spine
    approach: tuple[float, float] | None
    """The shoulder's distance from the case and the hand's dip, if the arm can reach it."""


@dataclass(eq=False)
class Discard:
    """An object that the operator wants left alone."""

    entry: MapObject
    neighbours: set[int]
    """The ids of the other entries at that moment, which are therefore other objects."""

    def covers(self, entry: MapObject) -> bool:
        reach = 1.5 * _SAME_PLACE if entry.label == self.entry.label else _SAME_PLACE / 2
        near = math.dist(entry.position[:2], self.entry.position[:2]) < reach
        return entry.id == self.entry.id or (near and entry.id not in self.neighbours)

    def follow(self, entries: list[MapObject]) -> None:
        """Keep up with the estimate as it improves."""
        self.entry = next((one for one in entries if one.id == self.entry.id), self.entry)


@dataclass(eq=False)
class MissionState:
    started: float
    drift: Drift
    floor: FloorMap
    objects: ObjectMap
    trail: list[tuple[float, float, float, float]] = field(default_factory=list)
    """Time, x, y and yaw, every few centimetres."""
    target: MapObject | None = None
    load: Load | None = None
    deliveries: list[Delivery] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)
    discards: list[Discard] = field(default_factory=list)
    drop_off: Array | None = None
    """Where the operator has moved it, if at all."""
    way: Array | None = None
    """The path (N, 2) that is being cleared."""
    moved_aside: int = 0
    faces: Faces = field(default_factory=Faces)
    cases: list[Case] = field(default_factory=list)
    """The bookcases that have been read."""
    books: list[ShelvedBook] = field(default_factory=list)
    books_taken: list[str] = field(default_factory=list)
    ambiguous: dict[str, int] = field(default_factory=dict)
    """The names that fit several books, and the number of the case that holds those."""
    unread_cases: int = 0
    walls_searched: bool = False
    search_ended: str | None = None
    """Why, once it has."""
    recalled: str | None = None
    """The outcome for which the robot is going home early."""
    outcome: str | None = None
    """Set when the mission is over."""

    def discarded(self, entry: MapObject) -> bool:
        return any(discard.covers(entry) for discard in self.discards)

    def book(self, entry: MapObject | None) -> ShelvedBook | None:
        return next((book for book in self.books if entry and book.entry.id == entry.id), None)

    def trouble_with(self, entry: MapObject) -> Trouble | None:
        place = entry.position[:2].tolist()
        for trouble in self.troubles:
            if trouble.label == entry.label and math.dist(trouble.position[:2].tolist(), place) < _SAME_PLACE:
                return trouble
        return None

    def note_trouble(self, entry: MapObject) -> Trouble:
        if (trouble := self.trouble_with(entry)) is None:
            self.troubles.append(trouble := Trouble(entry.label, entry.position))
        trouble.position = entry.position
        return trouble

    def search_again(self, point: Array, radius: float) -> None:
        self.floor.search_again(point, radius)
        self.search_ended = None
