"""Which entries of the object map deserve a walk."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.place import ZONE
from spaniel.mission.orders import Orders
from spaniel.mission.state import MissionState
from spaniel.robot import Clock

_HIGHEST = 0.3
"""An entry further above or below the floor is not a thing on the floor."""
_DOUBT_SECONDS = 2.5
"""How long a glimpse is left to the cameras before the robot turns aside for it."""
_FORGOTTEN_SECONDS = 10.0
_PLAUSIBLE = 0.5
_LARGE, _LARGEST = 0.35, 0.7
_SURE = (0.62, 0.8)
"""The mean score that needs no support from depth, for a small and a large thing."""
_AT_A_WALL, _SUPPORT = 0.09, 0.12
_WELL_SEEN = 5


class Agenda:
    def __init__(self, orders: Orders, state: MissionState, clock: Clock) -> None:
        self._orders, self._state, self._clock = orders, state, clock

    def entries(self, confirmed: bool) -> list[MapObject]:
        """The confirmed or the doubtful things on the floor, but for those at the drop-off, and wanted books."""
        books = [
            book.entry for book in self._state.books if confirmed and not self._state.discarded(book.entry)
        ]
        return books + [
            entry
            for entry in self._judged()
            if entry.confirmed == confirmed
            and entry.size < _LARGEST
            and abs(entry.position[2] - self._state.floor.floor) < _HIGHEST
            and not self._on_a_wall(entry)
            and not any(case.holds(entry.position) for case in self._state.cases)
            and (self._orders.search_only or not self._at_drop_off(entry))
            and not self._state.discarded(entry)
            and not ((trouble := self._state.trouble_with(entry)) and trouble.false)
        ]

    def still_wanted(self) -> set[str]:
        """The labels whose count is not yet made up."""
        done = (
            self.entries(True) if self._orders.search_only else [one.entry for one in self._state.deliveries]
        )
        counts = Counter(entry.label for entry in done)
        return {label for label, count in self._orders.find.items() if count is None or counts[label] < count}

    def books_sought(self) -> list[str]:
        """The wanted books that no shelf has shown yet."""
        known = [book.entry.label for book in self._state.books] + self._state.books_taken
        return [label for label in self._orders.books if label not in known]

    def finished(self) -> bool:
        """Whether nothing that is still wanted could turn up anywhere. A named book exists once."""
        wanted = self.still_wanted()
        return not (wanted - self._orders.books.keys() or self.books_sought() or self.to_fetch())

    def to_fetch(self) -> list[MapObject]:
        return [] if self._orders.search_only else self._open(self.entries(True))

    def doubts(self) -> list[MapObject]:
        return self._open(self.entries(False))

    def to_watch(self) -> list[MapObject]:
        """What deserves more frames: the doubts, what was seldom seen, and the target, which may be gone."""
        target = self._state.target
        recent = self._clock.now() - _FORGOTTEN_SECONDS
        return [entry for entry in self.doubts() if entry.last_seen > recent or entry.score >= _PLAUSIBLE] + [
            entry
            for entry in self.entries(True)
            if entry.sightings < _WELL_SEEN
            or (target and entry.id == target.id and entry.last_seen < self._clock.now() - 0.5)
        ]

    def to_inspect(self) -> list[MapObject]:
        """The doubts that passing looks have not settled.

        The rest of the search settles most for nothing, so only those that might cut it short are worth a turn aside.
        """
        overdue, counts = self._clock.now() - _DOUBT_SECONDS, self._orders.find
        return [
            entry
            for entry in self.doubts()
            if entry.score >= _PLAUSIBLE
            and (self._state.search_ended or (counts[entry.label] and entry.last_seen < overdue))
        ]

    def underfoot(self) -> Array:
        """The places (N, 2) that the body must not cover."""
        things = [entry.position[:2] for entry in self.entries(True)]
        things += [one.entry.position[:2] for one in self._state.discards if one.entry.confirmed]
        return np.array([*things, *(one.position[:2] for one in self._state.deliveries)]).reshape(-1, 2)

    def _judged(self) -> list[MapObject]:
        """A detector takes posts and the feet of walls for things, so a weak entry needs depth to bear it out.

        It is doubtful until depth shows a loose thing there, and is left out if depth shows a wall.
        """
        floor, entries = self._state.floor, self._state.objects.objects(confirmed_only=False)
        entries = [entry for entry in entries if entry.label in self._orders.find]
        points, judged = places(entries), []
        at_walls = floor.tall.near(points, _AT_A_WALL, floor.corner).tolist()
        supports = floor.low.near(points, _SUPPORT, floor.corner).tolist()
        for entry, at_a_wall, supported in zip(entries, at_walls, supports, strict=True):
            if entry.score >= _SURE[entry.size > _LARGE]:
                judged.append(entry)
            elif not at_a_wall:
                judged.append(replace(entry, confirmed=False) if entry.confirmed and not supported else entry)
        return judged

    def _on_a_wall(self, entry: MapObject) -> bool:
        """A post can look like a bottle, but its centre is high for a loose thing and depth knows it as tall."""
        floor = self._state.floor
        high = entry.position[2] - floor.floor > _HIGHEST / 2 + 0.02
        return bool(high and floor.walls()[floor.grid.window(entry.position, 0.0)].any())

    def _at_drop_off(self, entry: MapObject) -> bool:
        """The drop-off may have been moved since a delivery."""
        zones = [self._orders.drop_off]
        if self._state.drop_off is not None:
            zones += [one.position for one in self._state.deliveries]
        return any(math.dist(entry.position[:2], zone[:2]) <= ZONE for zone in zones)

    def _open(self, entries: list[MapObject]) -> list[MapObject]:
        labels, now = (
            self.still_wanted() if entries else (),
            math.inf if self._state.search_ended else self._clock.now(),
        )
        return [
            entry
            for entry in entries
            if entry.label in labels
            and not self._orders.fence.forbids(entry.position)
            and not (
                (trouble := self._state.trouble_with(entry))
                and (trouble.given_up or trouble.wait_until > now)
            )
        ]


def places(entries: list[MapObject]) -> Array:
    """(N, 3)."""
    return np.array([entry.position for entry in entries]).reshape(-1, 3)


def nearest(entries: list[MapObject], point: Array, within: float = math.inf) -> MapObject | None:
    best = min(entries, key=lambda entry: math.dist(entry.position[:2], point[:2]), default=None)
    return best if best is not None and math.dist(best.position[:2], point[:2]) <= within else None
