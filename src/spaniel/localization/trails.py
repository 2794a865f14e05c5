"""Finds things that move, by following boxes from one frame to the next.

Over a short stretch, the rays of a moving thing meet as those of a still one do, so it leaves a row of
tracks. What gives it away is that one unbroken trail of boxes runs through them all.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.tracks import Ray, Tally, Tracks

_STEP = 1.7
"""How far a box may move between frames, as a share of its size."""
_GROWTH = 1.3
_ELSEWHERE = 0.8
"""The share of its size by which a box must miss a track, to be somewhere else."""
_BRIEF = 5
"""Up to so many sightings, one box elsewhere shows that a thing has left. After more, it takes two."""
_REMEMBERED = 12
_SETTLED = 4
"""How many times as long as it was seen moving a thing must stay, to be an object."""


@dataclass(slots=True)
class _Trail:
    label: str
    rho: float = 0.0
    """The inverse distance, as its last track had it."""
    rays: list[Ray] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    """Of the latest tracks that it ran through."""


class Trails:
    def __init__(self) -> None:
        self._last: dict[str, tuple[Array, list[_Trail]]] = {}

    def follow(
        self, camera: str, sightings: Array, labels: Array, owners: dict[int, int], tracks: Tracks
    ) -> None:
        """Take in a frame, with the row of the track that each sighting joined."""
        trails = [_Trail(label) for label in labels]
        for old, new in self._links(camera, sightings, labels):
            trails[new] = self._last[camera][1][old]
        origin, centres = sightings["origin"][0].tolist(), tracks.table["centre"]
        seen = {tracks.tallies[row].id for row in owners.values()}
        lost = {id for trail in trails for id in trail.ids} - seen
        absent = {tally.id: tally for tally in tracks.tallies if tally.id in lost} if lost else {}
        rays = zip(sightings["direction"].tolist(), sightings["span"].tolist(), strict=True)
        for index, (trail, (direction, span)) in enumerate(zip(trails, rays, strict=True)):
            ray, row = (origin, direction, span), owners.get(index)
            owner = None if row is None else tracks.tallies[row]
            if owner is not None:
                owner.strays, owner.place = 0, centres[row].tolist()
                trail.rho = 1 / max(math.dist(owner.place, origin), 1e-6)
                if owner.id not in trail.ids:
                    # If it has had a box beside an earlier track, the trail only slipped to a neighbour.
                    if any(owner.beside[id] for id in trail.ids):
                        trails[index] = trail = _Trail(trail.label, trail.rho)
                    elif trail.rays and owner.came_from is None:
                        owner.came_from, owner.on_the_way = trail.rays[0], len(trail.rays)
                    trail.ids = [*trail.ids[-2:], owner.id]
            for id in trail.ids:
                if id in absent and _elsewhere(ray, absent[id].place):
                    absent[id].strays += 1
            trail.rays = [*trail.rays, ray][-_REMEMBERED:]
        self._last[camera] = sightings, trails

    def _links(self, camera: str, new: Array, labels: Array) -> list[tuple[int, int]]:
        """Pairs of a whole box of the last frame and one of this, where neither has a near rival."""
        if camera not in self._last:
            return []
        old, trails = self._last[camera]
        rho = np.array([[trail.rho] for trail in trails])
        p = old["direction"] + rho * (old["origin"][0] - new["origin"][0])
        lengths = np.sqrt((p * p).sum(1, keepdims=True)) + 1e-9
        steps = np.arccos(np.clip(p @ new["direction"].T / lengths, -1, 1)) / new["span"] + 0.1
        steps[np.array([[trail.label] for trail in trails], object) != labels] = np.inf
        rivals = (steps < 2 * steps.min(0)).sum(0) + (steps < 2 * steps.min(1, keepdims=True)).sum(1)[:, None]
        nearest = (steps == steps.min(0)) & (steps == steps.min(1, keepdims=True))
        alone = nearest & (rivals == 2) & (steps < _STEP)
        alone &= np.abs(np.log(new["angle"] * lengths / old["angle"][:, None])) < math.log(_GROWTH)
        alone &= old["cut"].max(1)[:, None] + new["cut"].max(1) == 0
        return [(old, new) for old, new in np.argwhere(alone).tolist()]


def moves(tally: Tally) -> bool:
    """Whether a track's thing was seen to leave its place, or to arrive there only lately."""
    arrived = tally.came_from is not None and _elsewhere(tally.came_from, tally.place)
    left = tally.strays >= (1 if tally.sightings <= _BRIEF else 2)
    return left or (arrived and tally.measured < 2 and tally.sightings < _SETTLED * tally.on_the_way)


def _elsewhere(ray: Ray, place: list[float]) -> bool:
    origin, direction, span = ray
    along = sum((p - o) * d for p, o, d in zip(place, origin, direction, strict=True))
    return along < math.dist(place, origin) * math.cos(_ELSEWHERE * span)
