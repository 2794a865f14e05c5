"""Which tracks are objects: placed by parallax or a sensor, still, believed, and no repeat."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from spaniel.geometry import Array
from spaniel.localization import ellipsoids
from spaniel.localization.localizer import DRIFT, MapObject
from spaniel.localization.tracks import SLOTS, Tracks
from spaniel.localization.trails import moves
from spaniel.perception.detection import Detection

_PLACED = 0.2
"""The share of its distance by which a track's position may be in doubt, to be an entry at all."""
_SURE = 0.06
"""The same, to be confirmed."""
_FIRM = 0.25
"""The same as a share of its size, for a middling score to do."""
_PARALLAX = np.radians(4.0)
_NEW_VIEW = np.radians(10.0)
"""Views closer than this repeat each other's errors."""
_MISFIT = 1.6
_AROUND, _MISFIT_AROUND = np.radians(90.0), 2.1
"""A thing that was long followed from sides this far apart is still, even if its shape is no ellipsoid."""
_WITHIN = 0.6
_OFF_CENTRE = 0.05
"""The share of its size by which a real shape's centre differs from its ellipsoid's, however well seen."""
_PEERS = 6
_ODD_SIZE = 1.35


@dataclass
class Scores:
    """What counts as a good score. Some detectors never score high, so the bar follows their habit."""

    total: float = 0.0
    squares: float = 0.0

    def add(self, detections: Sequence[Detection]) -> None:
        for found in detections:
            self.total += found.score
            self.squares += found.score**2

    @property
    def usual(self) -> float:
        """The mean score, weighted by itself so that a low threshold's chaff counts for little."""
        return self.squares / self.total if self.total > 0 else 0.0

    @property
    def convincing(self) -> float:
        """The mean score that an object needs."""
        return min(0.6, 0.7 * self.usual)

    @property
    def usable(self) -> float:
        """The score that a single box needs."""
        return self.convincing / 2


def placed(tracks: Tracks, rows: Array) -> Array:
    """Which of `rows` have a position, however rough."""
    table = tracks.table
    known: Array = np.sqrt(table["covariance"][rows, 3, 3]) < _PLACED * table["state"][rows, 3]
    return known


def duplicates(tracks: Tracks, rows: Array) -> list[tuple[int, int]]:
    """Pairs of one of `rows` and another track that are one object, the better supported first.

    Two tracks are one if they share a place and seldom had a box each in the same frame.
    """
    table, tallies = tracks.table, tracks.tallies
    known = placed(tracks, np.arange(len(table)))
    rows, others = rows[known[rows]], np.flatnonzero(known)
    sizes, centres, travels = table["size"], table["centre"], table["travel"]
    offsets = centres[rows, None] - centres[others]
    larger = np.maximum(sizes[rows, None], sizes[others])
    drift = DRIFT * np.abs(travels[rows, None] - travels[others])
    i, j = np.nonzero(((offsets**2).sum(2) < (3 * (larger + drift)) ** 2) & (rows[:, None] != others))
    if not len(i):
        return []
    first, second, offsets = rows[i], others[j], offsets[i, j]
    smaller = np.minimum(sizes[first], sizes[second])
    spread = sum(
        ellipsoids.centre_covariances(table["state"][k], table["covariance"][k]) for k in (first, second)
    )
    spread = 2 * spread + np.eye(3) * (0.15**2 * larger[i, j] * smaller + drift[i, j] ** 2)[:, None, None]
    distances = (offsets * np.linalg.solve(spread, offsets[..., None])[..., 0]).sum(1)
    ratios = larger[i, j] / smaller
    pairs = []
    for k in np.argsort(distances)[: np.count_nonzero(distances < 9)].tolist():
        strong, weak = sorted((int(first[k]), int(second[k])), key=lambda row: (-tallies[row].sightings, row))
        a, b = tallies[strong], tallies[weak]
        inside = np.linalg.norm(offsets[k]) < smaller[k] / 2
        alike = ratios[k] < 2.5 if a.label == b.label else ratios[k] < 1.5 and inside
        if alike and a.beside[b.id] <= 0.25 * b.sightings:
            pairs.append((strong, weak))
    return pairs


def report(tracks: Tracks, scores: Scores) -> list[MapObject]:
    """The entries of the map."""
    rows = np.flatnonzero(placed(tracks, np.arange(len(tracks.tallies))))
    if not len(rows):
        return []
    table, sightings, tallies = tracks.table[rows], tracks.sightings[rows], [tracks.tallies[k] for k in rows]
    counts = np.array([tally.sightings for tally in tallies])
    score = np.array([tally.scores for tally in tallies]) / counts
    measured = np.array([tally.measured for tally in tallies])

    used = sightings["weight"] > 0
    offsets = table["centre"][:, None] - np.where(
        used[..., None], sightings["origin"], sightings["origin"][:, :1]
    )
    ranges = np.linalg.norm(offsets, axis=2)
    units = offsets / ranges[..., None]
    parallax = np.arccos(np.clip((units @ units.transpose(0, 2, 1)).min((1, 2)), -1, 1))
    doubt, distance = tracks.deviations(rows)
    triangulated = (
        (counts >= 3) & (parallax > _PARALLAX) & (np.minimum(doubt / distance, table["doubt"]) < _SURE)
    )
    misfit = np.sqrt((np.minimum(table["misfits"], 3.0) ** 2).sum(1) / table["used"])
    fits = misfit < np.where((parallax > _AROUND) & (counts > 2 * SLOTS), _MISFIT_AROUND, _MISFIT)
    whole = (used & ~sightings["cut"].any(2)).any(1)
    repeats = np.maximum(table["used"] / (2 + parallax / _NEW_VIEW), 1.0)
    sigma = doubt * np.sqrt(repeats) * np.maximum(misfit, 0.5)
    # Where the geometry vouches for little, the detector must be surer.
    firm = whole & ((sigma < _FIRM * table["size"]) | (measured >= 2))
    believed = score >= np.where(firm, scores.convincing, max(scores.convincing, 0.8 * scores.usual))
    confirmed = (triangulated | (measured >= 2)) & fits & believed
    heights = np.sort(np.where(used, ranges * _heights(sightings), np.inf), axis=1)
    heights = heights[np.arange(len(rows)), (table["used"] - 1) // 2]
    labels = [tally.label for tally in tallies]
    moving = _odd_sizes(labels, heights, confirmed) & (measured < 2) & _straight(offsets)
    confirmed &= ~moving & ~np.array([moves(tally) for tally in tallies])
    parts = {part for row in rows[confirmed].tolist() for part in parts_of(tracks, row)}
    return [
        MapObject(
            id=tally.id,
            label=tally.label,
            position=table["centre"][k],
            sigma=float(np.hypot(sigma[k], _OFF_CENTRE * table["size"][k])),
            size=float(table["size"][k]),
            sightings=tally.sightings,
            confirmed=bool(confirmed[k]),
            score=float(score[k]),
            last_seen=tally.last_seen,
        )
        for k, tally in sorted(enumerate(tallies), key=lambda item: item[1].id)
        if rows[k] not in parts
    ]


def parts_of(tracks: Tracks, row: int) -> list[int]:
    """The lesser tracks with a track's label that lie within it, and hardly ever had a box beside it.

    A detector boxes what is in view, so a half-hidden chair or a sprawling toy gives a second, smaller fit.
    """
    table, whole = tracks.table, tracks.tallies[row]
    squares = ((table["centre"] - table["centre"][row]) ** 2).sum(1)
    return [
        other
        for other in np.flatnonzero(squares < (_WITHIN * table["size"][row]) ** 2).tolist()
        if (part := tracks.tallies[other]).label == whole.label
        and (part.sightings, -part.id) < (whole.sightings, -whole.id)
        and whole.beside[part.id] <= 0.1 * part.sightings
    ]


def _heights(sightings: Array) -> Array:
    """The shorter side of each box, which changes least as one goes round a thing."""
    shorter: Array = sightings["angle"] ** 2 / np.maximum(sightings["span"], 1e-12)
    return shorter


def _straight(offsets: Array) -> Array:
    """Which tracks were seen from one straight line alone."""
    extents = np.linalg.svd(offsets - offsets.mean(1, keepdims=True), compute_uv=False)
    straight: Array = extents[:, 1] < 0.05 * extents[:, 0]
    return straight


def _odd_sizes(labels: list[str], sizes: Array, confirmed: Array) -> Array:
    """Which tracks differ from a crowd of like-sized things with their label.

    From a straight path, something that moves along it looks exactly like a still thing of another size at
    another distance. Oncoming cars become toys beside the lane; only their size gives them away.
    """
    groups = defaultdict(list)
    for row in np.flatnonzero(confirmed):
        groups[labels[row]].append(row)
    odd = np.zeros(len(labels), bool)
    for rows in groups.values():
        if len(rows) >= _PEERS:
            deviations = np.abs(np.log(sizes[rows] / median(sizes[rows])))
            odd[rows] = deviations > max(np.log(_ODD_SIZE), 4 * median(deviations))
    return odd
