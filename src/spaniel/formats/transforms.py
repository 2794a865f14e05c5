"""A tf tree over a whole recording. Moving links are kept in a scratch database, so memory stays flat."""

import sqlite3
import struct
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from statistics import median

from spaniel.formats.recording import is_pose
from spaniel.geometry import Pose

_NUMBERS = struct.Struct("7d")
_NEIGHBOURS = 12
_SAME_MOMENT = 2_000_000
_SHORT_GAP = 300_000_000
"""Nanoseconds over which any link is interpolated. A slow link may also span a few of its usual steps."""
_PAUSE = 3_000_000_000
_SAME_CLOCK = 100_000_000
_AROUND = f"""
    SELECT * FROM (SELECT stamp, received, pose FROM samples WHERE link = ?1 AND stamp <= ?2
                   ORDER BY stamp DESC LIMIT {_NEIGHBOURS})
    UNION ALL
    SELECT * FROM (SELECT stamp, received, pose FROM samples WHERE link = ?1 AND stamp > ?2
                   ORDER BY stamp LIMIT {_NEIGHBOURS})
"""
type _Sample = tuple[int, int, bytes]


class Transforms:
    """Links between frames, each from a parent to a child. Times are nanoseconds.

    Attributes:
        invalid: how many transforms were not poses, and were left out.
    """

    def __init__(self) -> None:
        self.invalid = 0
        self._parents: dict[str, str] = {}
        self._first: dict[tuple[str, str], Sequence[float]] = {}
        self._fixed: dict[tuple[str, str], Pose] = {}
        """The links that have had one value only."""
        self._static: set[tuple[str, str]] = set()
        self._links: dict[tuple[str, str], int] = {}
        self._numbers = count()
        self._database = sqlite3.connect("")  # On disk, and deleted when it is closed.
        self._database.execute(
            "CREATE TABLE samples (link, stamp, received, pose, "
            "PRIMARY KEY (link, stamp, received)) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._database.close()

    def fix(self, parent: str, child: str, T_parent_child: Pose) -> None:
        """Set a link that holds at all times. It replaces the child's other link."""
        self._parents[child] = parent
        self._fixed[parent, child] = T_parent_child
        self._static.add((parent, child))

    def add(
        self, parent: str, child: str, numbers: Sequence[float], stamp: int | None, received: int
    ) -> None:
        """Add x y z qx qy qz qw of the child in its parent, in any order. No stamp makes it static."""
        link = parent, child
        if not is_pose(numbers) or parent == child:
            self.invalid += 1
        elif stamp is None:
            self.fix(parent, child, _pose(numbers))
        elif link not in self._static:
            if link not in self._links:
                self._parents.setdefault(child, parent)
                self._links[link], self._first[link] = next(self._numbers), numbers
                self._fixed[link] = _pose(numbers)
            elif numbers != self._first[link]:
                self._fixed.pop(link, None)
            row = self._links[link], stamp, received, _NUMBERS.pack(*numbers)
            self._database.execute("INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?)", row)

    def replace_parent(self, parent: str, child: str) -> None:
        """Prepare for another source of a frame's pose. What was fixed above it now hangs below it."""
        line, link = self.ancestry(child), (parent, child)
        for lower, upper in pairwise(line):
            if (upper, lower) not in self._static or upper == parent:
                break
            self._parents[upper] = lower
        self._parents[child] = parent
        if child in self.ancestry(parent):
            del self._parents[parent]
        self._static.discard(link)
        for known in (link, (child, parent)):
            self._links.pop(known, None)
        self._fixed.pop(link, None)

    def frames(self) -> list[str]:
        return sorted({*self._parents, *self._parents.values()})

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root of its tree."""
        line = [frame]
        while (parent := self._parents.get(line[-1])) is not None and parent not in line:
            line.append(parent)
        return line

    def relatives(self, frame: str) -> list[str]:
        """The frames that tf connects with this one, itself included."""
        return [other for other in sorted({frame, *self.frames()}) if self.route(other, frame) is not None]

    def route(self, target: str, source: str) -> list[str] | None:
        """The frames from `target` to `source`, or None if a link is missing."""
        up, down = self.ancestry(target), self.ancestry(source)
        shared = next((frame for frame in up if frame in down), None)
        return None if shared is None else up[: up.index(shared)] + down[down.index(shared) :: -1]

    def moves(self, target: str, source: str) -> bool:
        """Whether any link between two connected frames is published over time."""
        return any(
            link in self._links and link not in self._static
            for link, _ in self._steps(self.route(target, source) or [])
        )

    def span(self, route: Sequence[str]) -> tuple[int, int] | None:
        """The first and last stamp at which all the changing links of a route are known."""
        query = "SELECT min(stamp), max(stamp) FROM samples WHERE link = ?"
        spans = [
            self._database.execute(query, [self._links[link]]).fetchone()
            for link, _ in self._steps(route)
            if link not in self._fixed
        ]
        return (max(first for first, _ in spans), min(last for _, last in spans)) if spans else None

    def lookup(self, route: Sequence[str], stamp: int, received: int) -> Pose | None:
        """T_first_last along a route, for a message with these times. None if a link is not known then."""
        pose = Pose()
        for link, forward in self._steps(route):
            if (step := self._fixed.get(link) or self._sample(link, stamp, received)) is None:
                return None
            pose = pose @ (step if forward else step.inverse())
        return pose

    def _steps(self, route: Sequence[str]) -> Iterator[tuple[tuple[str, str], bool]]:
        for link in pairwise(route):
            forward = link in self._links or link in self._static
            yield (link if forward else (link[1], link[0])), forward

    def _sample(self, link: tuple[str, str], stamp: int, received: int) -> Pose | None:
        samples: list[_Sample] = sorted(self._database.execute(_AROUND, (self._links[link], stamp)))
        # After a clock jumps back, two stretches share their stamps. The delay of receipt tells them apart.
        delay = min((got - sent for sent, got, _ in samples), key=lambda d: abs(d - (received - stamp)))
        alike = [sample for sample in samples if abs(sample[1] - sample[0] - delay) < _SAME_CLOCK]
        rest = [sample for sample in samples if sample not in alike]
        parent, child = (frame.rpartition("/")[2] for frame in link)
        correction = parent in ("map", "world") and child.startswith("odom")
        return _between(alike if _two_clocks(alike, rest) else samples, stamp, correction)


def _two_clocks(some: list[_Sample], others: list[_Sample]) -> bool:
    """Whether two sets of samples overlap in their stamps, but not in their times of receipt."""
    if len(some) < 2 or len(others) < 2 or some[-1][0] < others[0][0] or others[-1][0] < some[0][0]:
        return False
    first, last = min(got for _, got, _ in some), max(got for _, got, _ in some)
    return not any(first < got < last for _, got, _ in others)


def _between(samples: list[_Sample], stamp: int, correction: bool) -> Pose | None:
    """A localizer's `correction` of the odometry changes slowly, and often pauses."""
    before = next((sample for sample in reversed(samples) if sample[0] <= stamp), None)
    after = next((sample for sample in samples if sample[0] > stamp), None)
    if before and after:
        start, end, gap = _unpacked(before), _unpacked(after), after[0] - before[0]
        if (
            correction
            or gap <= _SHORT_GAP
            or gap <= 3.5 * median(b[0] - a[0] for a, b in pairwise(samples))
            or (start.distance_to(end) < 0.01 and start.angle_to(end) < 0.005)
        ):
            return start.towards(end, (stamp - before[0]) / gap)
    nearest = min(samples, key=lambda sample: abs(sample[0] - stamp))
    return _unpacked(nearest) if abs(nearest[0] - stamp) <= (_PAUSE if correction else _SAME_MOMENT) else None


def _unpacked(sample: _Sample) -> Pose:
    return _pose(_NUMBERS.unpack(sample[2]))


def _pose(numbers: Sequence[float]) -> Pose:
    return Pose.from_xyzw(numbers[:3], numbers[3:])
