"""`crossings`, the reference method: cluster the places where pairs of rays nearly meet."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import MapObject, View
from spaniel.localization.ranging import box_size, centre_ray
from spaniel.perception.detection import drop_at_edges

_STEP = 0.01
"""Metres that a camera must move before its rays are kept."""
_LAST_RAYS = 100
GAP = 0.05
_SMALLEST_CLUSTER = 20
_SHRINK = 0.5
"""What is left of the crossings' spread along the viewing direction."""
_REGROWTH = 1.1
"""A label is clustered again when its crossings have grown by this factor, or its rays have stopped."""

_RAY = np.dtype(
    [
        ("origin", float, 3),
        ("direction", float, 3),
        ("span", float),
        ("score", float),
        ("time", float),
        ("number", int),
    ]
)
_CROSSING = np.dtype([("point", float, 3), ("gap", float), ("ray", _RAY), ("partner", int)])


@dataclass
class _Label:
    rays: deque[Array] = field(default_factory=lambda: deque(maxlen=_LAST_RAYS))
    crossings: list[Array] = field(default_factory=list)
    count: int = 0
    clustered: int = 0
    growing: bool = False
    clusters: list[tuple[MapObject, Array]] = field(default_factory=list)
    """Each with the indices of its crossings."""


class Crossings:
    """A ray is compared with those of the last 100 that have its label, and each label has its own clusters.

    The edge margin applies, and HDBSCAN may return a single cluster. Both raise this method's scores.
    """

    def __init__(self) -> None:
        self._labels: dict[str, _Label] = {}
        self._kept_at: dict[str, Array] = {}
        self._rays = 0
        self._next_id = 1

    def observe(self, view: View) -> None:
        frame, origin = view.frame, view.frame.T_world_camera.position
        for label in self._labels.values():
            label.growing = False
        if frame.camera in self._kept_at and math.dist(origin, self._kept_at[frame.camera]) < _STEP:
            return
        self._kept_at[frame.camera] = origin
        for found in drop_at_edges(view.detections, frame.intrinsics):
            label = self._labels.setdefault(found.label, _Label())
            direction = centre_ray(frame, found)
            span = box_size(frame, found, origin + direction)
            self._rays += 1
            ray = np.array((origin, direction, span, found.score, frame.time, self._rays), _RAY)
            if recent := [other for other in label.rays if other["number"] >= self._rays - _LAST_RAYS]:
                label.crossings.append(_cross(ray, np.array(recent)))
                label.count += len(label.crossings[-1])
                label.growing = True
            label.rays.append(ray)

    def objects(self) -> list[MapObject]:
        for name, label in self._labels.items():
            if label.count > label.clustered * (_REGROWTH if label.growing else 1):
                self._cluster(name, label)
        return [entry for label in self._labels.values() for entry, _ in label.clusters]

    def remove(self, id: int) -> None:
        for name, label in self._labels.items():
            for entry, members in label.clusters:
                if entry.id == id:
                    crossings = np.concatenate(label.crossings)
                    reach = max(entry.size, 2 * GAP)
                    rays = np.concatenate([crossings["ray"], np.array(label.rays, _RAY)])
                    aimed = np.linalg.norm(
                        np.cross(entry.position - rays["origin"], rays["direction"]), axis=1
                    )
                    spent = {
                        *rays["number"][aimed < reach / 2].tolist(),
                        *crossings["ray"]["number"][members].tolist(),
                    }
                    kept = ~(
                        np.isin(crossings["ray"]["number"], [*spent])
                        | np.isin(crossings["partner"], [*spent])
                    )
                    label.crossings, label.count = [crossings[kept]], int(kept.sum())
                    label.rays = deque(
                        (ray for ray in label.rays if int(ray["number"]) not in spent), _LAST_RAYS
                    )
                    self._cluster(name, label)
                    return

    def crossings(self) -> tuple[Array, Array]:
        """The points (N, 3) at which rays crossed, and the gaps (N,) between those rays."""
        every = [
            np.zeros(0, _CROSSING),
            *(part for label in self._labels.values() for part in label.crossings),
        ]
        return np.concatenate([part["point"] for part in every]), np.concatenate(
            [part["gap"] for part in every]
        )

    def _cluster(self, name: str, label: _Label) -> None:
        earlier = [entry for entry, _ in label.clusters]
        label.clustered, label.clusters = label.count, []
        if label.count < _SMALLEST_CLUSTER:
            return
        from sklearn.cluster import HDBSCAN

        label.crossings = [crossings := np.concatenate(label.crossings)]
        points, directions = crossings["point"], crossings["ray"]["direction"]
        viewing = np.linalg.eigh(directions.T @ directions)[1][:, -1]
        shrunk = points - (1 - _SHRINK) * np.outer(points @ viewing, viewing)
        groups = HDBSCAN(_SMALLEST_CLUSTER, allow_single_cluster=True, copy=False).fit_predict(shrunk)
        for group in np.argsort(-np.bincount(groups[groups >= 0])):
            members = np.flatnonzero(groups == group)
            entry = _describe(name, crossings[members])
            same = min(earlier, key=lambda old: math.dist(old.position, entry.position), default=None)
            if same is not None and math.dist(same.position, entry.position) < max(entry.size, 2 * GAP):
                earlier.remove(same)
                entry = replace(entry, id=same.id)
            else:
                entry = replace(entry, id=self._next_id)
                self._next_id += 1
            label.clusters.append((entry, members))


def _cross(ray: Array, others: Array) -> Array:
    """The midpoints of the closest approaches that are near enough, and ahead of both cameras."""
    baseline, direction, directions = others["origin"] - ray["origin"], ray["direction"], others["direction"]
    cosine, ahead, theirs = directions @ direction, baseline @ direction, (baseline * directions).sum(1)
    square_sine = np.maximum(1 - cosine**2, 1e-12)
    along, along_other = (ahead - cosine * theirs) / square_sine, (cosine * ahead - theirs) / square_sine
    here = ray["origin"] + along[:, None] * direction
    there = others["origin"] + along_other[:, None] * directions
    gaps = np.linalg.norm(here - there, axis=1)
    met = (gaps < GAP) & (along > 0) & (along_other > 0) & (square_sine > 1e-12)
    crossings = np.zeros(met.sum(), _CROSSING)
    crossings["point"], crossings["ray"] = (here + there)[met] / 2, ray
    crossings["partner"], crossings["gap"] = others["number"][met], gaps[met]
    return crossings


def _describe(label: str, crossings: Array) -> MapObject:
    points, rays = crossings["point"], crossings["ray"]
    position = np.median(points, axis=0)
    return MapObject(
        id=0,
        label=label,
        position=position,
        sigma=float(points.std(0).max()),
        size=float(np.median(rays["span"] * np.linalg.norm(position - rays["origin"], axis=1))),
        sightings=len(np.union1d(rays["number"], crossings["partner"])),
        confirmed=True,
        score=float(rays["score"].mean()),
        last_seen=float(rays["time"].max()),
    )
