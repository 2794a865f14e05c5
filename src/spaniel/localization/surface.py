"""`raycast` and `depth`: one surface point for each box, gathered into objects."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import DRIFT, MapObject, Odometer, View
from spaniel.localization.ranging import box_size, cast_range, centre_ray, depth_range, half_angle
from spaniel.localization.sightings import distinct
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

_KEPT_POINTS = 15
_JOIN = 0.2
"""Metres within which a point joins an object with its label, or half the object's size if that is more."""
_RELABEL = 0.05
"""The same for another label."""


@dataclass
class _Cluster:
    position: Array
    points: list[Array] = field(default_factory=list)
    votes: Counter[str] = field(default_factory=Counter)
    label: str = ""
    sigma: float = 0.0
    size: float = 0.0
    score: float = 0.0
    last_seen: float = 0.0
    travel: float = 0.0

    def add(self, point: Array, found: Detection, frame: Frame, travel: float) -> None:
        drifted = DRIFT * (travel - self.travel) > _JOIN / 3
        self.points = [point] if drifted else [*self.points, point][-_KEPT_POINTS:]
        self.position = np.median(self.points, axis=0)
        self.sigma = max(float(np.std(self.points, axis=0).max()), 0.02) / len(self.points) ** 0.5
        self.votes[found.label] += 1
        self.label = self.votes.most_common(1)[0][0]
        self.size += (box_size(frame, found, point) - self.size) / len(self.points)
        self.score += (found.score - self.score) / self.votes.total()
        self.last_seen, self.travel = frame.time, travel


class SurfacePoints(ABC):
    """Each object is the median of its latest points. A subclass says how far along its ray a point lies."""

    def __init__(self) -> None:
        self._clusters: dict[int, _Cluster] = {}
        self._next_id = 1
        self._odometer = Odometer()

    @abstractmethod
    def distance(self, view: View, detection: Detection, direction: Array) -> float | None: ...

    def observe(self, view: View) -> None:
        frame, travel = view.frame, self._odometer.advance(view.frame)
        measured = []
        for found in distinct(view.detections):
            direction = centre_ray(frame, found)
            if (distance := self.distance(view, found, direction)) is not None:
                measured.append((found, frame.T_world_camera.position + distance * direction))
        pairs = []
        for index, (found, point) in enumerate(measured):
            for id, cluster in self._clusters.items():
                gap = math.dist(point, cluster.position)
                drift = 3 * DRIFT * (travel - cluster.travel)
                if (
                    gap < max(_JOIN, cluster.size / 2) + drift
                    if found.label == cluster.label
                    else gap < _RELABEL
                ):
                    pairs.append((gap, index, id))
        owners: dict[int, int] = {}
        for _, index, id in sorted(pairs):
            if index not in owners and id not in owners.values():
                owners[index] = id
        for index, (found, point) in enumerate(measured):
            if index not in owners:
                owners[index] = self._next_id
                self._clusters[self._next_id] = _Cluster(point)
                self._next_id += 1
            self._clusters[owners[index]].add(point, found, frame, travel)

    def objects(self) -> list[MapObject]:
        return [
            MapObject(
                id=id,
                label=cluster.label,
                position=cluster.position,
                sigma=cluster.sigma,
                size=cluster.size,
                sightings=cluster.votes.total(),
                confirmed=cluster.votes.total() >= 2,
                score=cluster.score,
                last_seen=cluster.last_seen,
            )
            for id, cluster in self._clusters.items()
        ]

    def remove(self, id: int) -> None:
        self._clusters.pop(id, None)


class RayCast(SurfacePoints):
    """The nearest surface along the ray through the box's centre."""

    def distance(self, view: View, detection: Detection, direction: Array) -> float | None:
        return cast_range(view, direction)


class Depth(SurfacePoints):
    """The depth inside the box, carried on to the centre of a ball that would fill it."""

    def distance(self, view: View, detection: Detection, direction: Array) -> float | None:
        surface = depth_range(view.frame, detection)
        return None if surface is None else surface / (1 - half_angle(view.frame, detection))
