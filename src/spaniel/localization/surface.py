"""`raycast` and `depth`: one surface point for each box, gathered into objects."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import MapObject, View
from spaniel.perception.detection import Detection

_KEPT_POINTS = 15
_JOIN = 0.15
"""Metres within which a point joins an object, or the object's size if that is larger."""


@dataclass
class _Cluster:
    position: Array
    points: list[Array] = field(default_factory=list)
    votes: Counter[str] = field(default_factory=Counter)
    size: float = 0.0
    score: float = 0.0
    last_seen: float = 0.0


class SurfacePoints:
    """Each object is the median of its latest surface points. A subclass says where those come from."""

    def __init__(self) -> None:
        self._clusters: dict[int, _Cluster] = {}
        self._next_id = 1

    def point(self, view: View, detection: Detection) -> Array | None:
        raise NotImplementedError

    def observe(self, view: View) -> None:
        frame = view.frame
        measured = [(found, at) for found in view.detections if (at := self.point(view, found)) is not None]
        pairs = sorted(
            (gap, index, id)
            for index, (_, point) in enumerate(measured)
            for id, cluster in self._clusters.items()
            if (gap := float(np.linalg.norm(point - cluster.position))) < max(_JOIN, cluster.size)
        )
        owners: dict[int, int] = {}
        for _, index, id in pairs:
            if index not in owners and id not in owners.values():
                owners[index] = id
        for index, (found, point) in enumerate(measured):
            if index not in owners:
                owners[index] = self._next_id
                self._clusters[self._next_id] = _Cluster(point)
                self._next_id += 1
            cluster = self._clusters[owners[index]]
            cluster.points = [*cluster.points, point][-_KEPT_POINTS:]
            cluster.position = np.median(cluster.points, axis=0)
            cluster.votes[found.label] += 1
            x0, y0, x1, y1 = found.box
            span = max((x1 - x0) / frame.intrinsics.fx, (y1 - y0) / frame.intrinsics.fy)
            size = span * float(frame.T_world_camera.inverse().apply(point)[2])
            cluster.size += (size - cluster.size) / len(cluster.points)
            cluster.score += (found.score - cluster.score) / cluster.votes.total()
            cluster.last_seen = frame.time

    def objects(self) -> list[MapObject]:
        return [
            MapObject(
                id=id,
                label=cluster.votes.most_common(1)[0][0],
                position=cluster.position,
                sigma=max(float(np.std(cluster.points, axis=0).max()), 0.02) / len(cluster.points) ** 0.5,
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

    def point(self, view: View, detection: Detection) -> Array | None:
        if view.cast is None:
            return None
        pose = view.frame.T_world_camera
        return view.cast(pose.position, pose.rotation @ view.frame.intrinsics.rays(detection.centre))
