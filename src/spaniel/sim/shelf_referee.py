"""Scores a shelf episode from the state of the physics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.sim.bookcase import Book
from spaniel.sim.physics import Physics, body_pose
from spaniel.sim.ur5e import BASE, FINGERS

HOLD_SECONDS = 1.0
CAME_OUT = 0.01
LEANS = math.radians(5)
_FELL = 0.02


@dataclass(frozen=True)
class Verdict:
    retrieved: bool
    """The designated book was clear of the shelf and still held a second later."""
    wrong_book: bool
    """Another book was."""
    disturbed: int
    """Other books that came out by over 10 mm, lean over 5 degrees further than they did, or fell."""
    peak_force: float
    task_seconds: float | None
    """From the first image to the start of the hold."""
    collisions: int = 0
    """The parts of the scene, other than loose books, that the robot touched."""
    laid_down: bool = False


def is_disturbed(T_case_before: Pose, T_case_now: Pose) -> bool:
    """Whether a book that should have stayed on its deck came out, leans or fell."""
    out, _, down = T_case_before.position - T_case_now.position
    upright = T_case_before.rotation[:, 2] @ T_case_now.rotation[:, 2]
    return bool(out > CAME_OUT or down > _FELL or upright < math.cos(LEANS))


class ShelfReferee:
    """Watches a row in a world whose frame is the case frame, from the moment at which it is made.

    Args:
        wrist_force: gives the largest force of the last period.
        table: the geom on which the book belongs at the end.
    """

    def __init__(
        self, physics: Physics, row: Sequence[Book], target: int, wrist_force: Callable[[], float], table: str
    ) -> None:
        model = physics.model
        self._physics, self._row, self._target, self._wrist_force = physics, row, target, wrist_force
        self._bodies = [model.body(book.name).id for book in row]
        self._fingers = [model.body(name).id for name in FINGERS]
        self._is_robot = model.body_rootid == model.body(BASE).id
        self._table = model.geom(table)
        self._before = [self._pose(place) for place in range(len(row))]
        self._start = physics.now()
        self._held_since: dict[int, float] = {}
        self._taken: dict[int, float] = {}
        self._struck: set[int] = set()
        self._peak = 0.0
        physics.watchers.append(self._watch)

    def _pose(self, place: int) -> Pose:
        return body_pose(self._physics.data, self._bodies[place])

    def _touched_by(self, body: int) -> set[int]:
        pairs: Array = self._physics.model.geom_bodyid[self._physics.data.contact.geom]
        return set(pairs[:, ::-1][pairs == body].tolist())

    def _is_clear(self, place: int) -> bool:
        pose = self._pose(place)
        return bool(pose.position[0] + np.abs(pose.rotation[0]) @ self._row[place].size / 2 < 0)

    def _watch(self) -> None:
        self._peak = max(self._peak, self._wrist_force())
        now, geoms = self._physics.now(), self._physics.data.contact.geom
        bodies = self._physics.model.geom_bodyid[geoms]
        hit = self._is_robot[bodies][:, ::-1]
        self._struck |= {g for g, b in zip(geoms[hit], bodies[hit], strict=True) if b not in self._bodies}
        pinched = self._touched_by(self._fingers[0]) & self._touched_by(self._fingers[1])
        held = [k for k, body in enumerate(self._bodies) if body in pinched and self._is_clear(k)]
        self._held_since = {place: self._held_since.get(place, now) for place in held}
        for place, since in self._held_since.items():
            if now - since >= HOLD_SECONDS - 1e-9:
                self._taken.setdefault(place, since - self._start)

    def verdict(self) -> Verdict:
        seconds = self._taken.get(self._target)
        others = [place for place in range(len(self._row)) if place != self._target]
        speed = np.linalg.norm(self._physics.data.cvel[self._bodies[self._target], 3:])
        touching = self._touched_by(self._bodies[self._target])
        return Verdict(
            retrieved=seconds is not None,
            wrong_book=any(place in self._taken for place in others),
            disturbed=sum(is_disturbed(self._before[place], self._pose(place)) for place in others),
            peak_force=round(self._peak, 1),
            task_seconds=None if seconds is None else round(seconds, 2),
            collisions=len(self._struck),
            # A sleeping body has no contacts, and it sleeps only when it has come to rest.
            laid_down=bool(self._lies_on_table() and speed < 0.05 and not touching & set(self._fingers)),
        )

    def _lies_on_table(self) -> bool:
        pose, table = self._pose(self._target), self._table
        x, y, z = pose.position - table.pos
        above = abs(x) < table.size[0] and abs(y) < table.size[1]
        return bool(above and abs(z - table.size[2] - self._row[self._target].size[1] / 2) < 0.003)
