"""The mission's skills for books: read a bookcase, look along the walls for more, and take a book."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.grasp import Ending
from spaniel.manipulation.shelf import visit
from spaniel.manipulation.shelf.carrying import held_book
from spaniel.manipulation.shelf.front import Front
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.mission.clearing import NO_WAY
from spaniel.mission.errands import Errands
from spaniel.mission.events import Read, Setback
from spaniel.mission.state import MOST_TRIES, ShelvedBook
from spaniel.mission.tree import Branch, SetbackError
from spaniel.navigation.survey import Survey
from spaniel.perception.segmenters import BookDetector
from spaniel.robot.skill import Skill, pause

_STALL = 120.0
_FIRST_ID = 1_000_000
"""Far above the ids that a localizer gives."""
_FINAL = ("too_thick", "blocked", "stuck", "dropped")
"""After these, a second try would do no better."""
_SAME_CASE = 0.65
_MOST_VISITS = 3


@dataclass(eq=False)
class ShelfErrands:
    errands: Errands

    def __post_init__(self) -> None:
        errands = self.errands
        assert errands.methods.spines is not None
        self._robot, self._walker, self._state = errands.robot, errands.walker, errands.state
        self._segment = BookDetector(errands.methods.spines)
        self._hollows: tuple[Array | None, Array] = None, np.empty((0, 3))
        self._hollow, self.reading = np.zeros(3), False
        self._visits: list[tuple[Array, float]] = []
        """The hollows that could not be read, and when."""

    def branches(
        self, take_failed: Callable[[str], None], look_failed: Callable[[str], None]
    ) -> list[Branch]:
        state, agenda = self._state, self.errands.agenda
        return [
            Branch(
                "take book",
                "book chosen?",
                lambda: bool(state.book(state.target)),
                self.take,
                take_failed,
                stall_seconds=_STALL,
            ),
            Branch(
                "read bookcase",
                "bookcase noticed?",
                lambda: self.reading or self.next_hollow() is not None,
                self.read,
                self.read_failed,
                stall_seconds=_STALL,
            ),
            Branch(
                "search walls",
                "wall unseen?",
                lambda: not state.walls_searched and bool(agenda.books_sought()),
                self.look_along_walls,
                look_failed,
                math.inf,
            ),
        ]

    def next_hollow(self) -> Array | None:
        """The place and heading of the nearest thing that may be a bookcase, while a book is still sought."""
        state = self._state
        if not self.errands.agenda.books_sought():
            return None
        if self._hollows[0] is not state.faces.recesses:
            self._hollows = state.faces.recesses, state.faces.hollows()
        here, lately = self._walker.pose()[:2], self._robot.clock.now() - 20.0

        def due(hollow: Array) -> bool:
            """One that could not be read waits until the robot next comes by, or has nothing else to do."""
            visits = self._visits_to(hollow)
            return (
                not visits
                or bool(state.search_ended)
                or (visits[-1] < lately and math.dist(hollow[:2], here) < 3)
            )

        hollows = [one for one in self._hollows[1] if due(one) and not self.errands.orders.fence.forbids(one)]
        return min(hollows, key=lambda hollow: math.dist(hollow[:2], here), default=None)

    def read(self) -> Skill[None]:
        """Walk up to a hollow, and read it if it is a bookcase."""
        first = self.next_hollow()
        assert first is not None
        self._hollow, self.reading = first, True
        try:
            yield from self._read(first)
        finally:
            self.reading = False

    def _read(self, hollow: Array) -> Skill[None]:
        state, robot, aimed = self._state, self._robot, hollow
        yield from self.errands.ready()

        def pose() -> Pose:
            return Pose.from_planar(*hollow).shifted((0, 0, state.floor.floor))

        def stances(survey: Survey) -> Array:
            nonlocal aimed
            aimed = hollow
            return visit.stances(survey, robot, pose(), 0.0, visit.READING_DISTANCE)

        def outdated() -> bool:
            nonlocal hollow
            self.next_hollow()
            later = min(self._hollows[1], key=lambda one: math.dist(one[:2], hollow[:2]), default=hollow)
            hollow = later if math.dist(later[:2], hollow[:2]) < _SAME_CASE else hollow
            return math.dist(aimed[:2], hollow[:2]) > 0.08

        if not (yield from self._walk(stances, outdated)):
            raise SetbackError("no way leads to the place before it")
        with self.errands.arm_at_work() as workspace:
            front = yield from visit.read_case(workspace, pose(), self._segment)
            state.faces.settle(hollow, _SAME_CASE)
            if front is not None:
                self._remember(front)
            yield from workspace.tuck()

    def read_failed(self, cause: str) -> None:
        now, hollow = self._robot.clock.now(), self._hollow
        self._visits.append((hollow, now))
        if self._state.search_ended and len(self._visits_to(hollow)) >= _MOST_VISITS:
            self._state.faces.settle(hollow, _SAME_CASE)
            self._state.unread_cases += 1
            self.errands.emit(Setback(now, f"Could not read what may be a bookcase: {cause}"))

    def look_along_walls(self) -> Skill[None]:
        """Go before each stretch of wall that depth has not seen from the front, the nearest first."""
        faces = self._state.faces
        yield from self.errands.ready()
        while (survey := self._walker.survey()) is not None and len(unseen := faces.unseen(survey)):
            yield from self._face(unseen[0])
            if not faces.faced(unseen[:1])[0]:
                near = unseen[np.linalg.norm(unseen - unseen[0], axis=1) < 0.3]
                faces.mark_seen(near[:, :2], near[:, 2:])
        self._state.walls_searched = True

    def take(self) -> Skill[None]:
        """Walk to the target, which is a book, and free it."""
        state, robot, errands = self._state, self._robot, self.errands
        book = state.book(state.target)
        assert book is not None
        case = state.cases[book.case]
        yield from errands.ready()
        if book.approach is None:
            return self._give_up(book, Ending.OUT_OF_REACH.value, MOST_TRIES)
        distance, dip = book.approach
        if not (
            yield from self._walk(
                lambda survey: visit.stances(survey, robot, case.T_world_case, book.spine.centre, distance)
            )
        ):
            return self._give_up(book, NO_WAY, 2)
        with errands.arm_at_work() as workspace:
            attempt = yield from visit.take_book(workspace, case, book.row, book.spine, dip, self._segment)
            if taken := attempt.outcome == "retrieved":
                errands.loaded(book.entry, 0.0)
                workspace.carry(held_book(robot, dip))
            else:
                self._give_up(
                    book, attempt.reason.rstrip("."), MOST_TRIES if attempt.outcome in _FINAL else 2
                )
            yield from visit.back_out(workspace, case, keep=taken)
            yield from workspace.tuck()

    def _give_up(self, book: ShelvedBook, cause: str, tries: int) -> None:
        self.errands.failed_at(book.entry, cause, tries)
        self._state.target = None

    def _walk(
        self, goals: Callable[[Survey], Array], outdated: Callable[[], bool] = lambda: False
    ) -> Skill[bool]:
        with closing(self._walker.go(goals, outdated=outdated, patience=1.0)) as walk:
            for _ in walk:
                self.errands.strategy.glance()
                yield
        if self._walker.arrived:  # The body sways for a moment longer.
            yield from pause(self._robot.clock, 0.4)
        return self._walker.arrived

    def _face(self, face: Array) -> Skill[None]:
        """Walk towards the floor before a point with its normal (4,), until it has been seen."""
        with closing(self._walk(lambda survey: survey.states_near(face[:2] + face[2:], 0.0, 0.45))) as walk:
            for tick, _ in enumerate(walk, 1):
                if tick % 5 == 0 and self._state.faces.faced(face[None])[0]:
                    return
                yield
        yield from pause(self._robot.clock, 0.7)

    def _visits_to(self, hollow: Array) -> list[float]:
        return [time for place, time in self._visits if math.dist(place[:2], hollow[:2]) < _SAME_CASE]

    def _remember(self, front: Front) -> None:
        state, case, now = self._state, front.case, self._robot.clock.now()
        state.faces.settle(case.T_world_case.position, case.width / 2 + 0.1)
        state.cases.append(case)
        found, doubts = list[MapObject](), list[str]()
        for label in self.errands.agenda.books_sought():
            try:
                row, spine = front.find(self.errands.orders.books[label])
            except GaveUp as stop:
                doubts += [label] * (stop.outcome == "ambiguous")
                continue
            place = case.deck(row).T_world_deck.apply(spine.point((spine.bottom + spine.top) / 2))
            number = _FIRST_ID + len(state.cases) * len(self.errands.orders.books) + len(found)
            entry = MapObject(number, label, place, 0.01, spine.top - spine.bottom, 9, True, 1.0, now)
            approach = visit.approach(self._robot, case, row, spine)
            state.books.append(ShelvedBook(entry, len(state.cases) - 1, row, spine, approach))
            found.append(entry)
        body = self._walker.base.state().T_world_body
        self.errands.emit(Read(now, len(state.cases), case, front.image(), found, body))
        for label in doubts:
            state.ambiguous[label] = len(state.cases)
            self.errands.emit(
                Setback(now, f"Several books in bookcase {len(state.cases)} fit {label} equally well")
            )
