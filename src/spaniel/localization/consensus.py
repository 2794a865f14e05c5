"""`consensus`: objects are what the boxes of many views agree on."""

import math

import numpy as np

from spaniel.geometry import Array
from spaniel.localization import ellipsoids, verdict
from spaniel.localization.births import Waiting
from spaniel.localization.localizer import DRIFT, MapObject, Odometer, View
from spaniel.localization.sightings import distinct, sight
from spaniel.localization.tracks import SLOTS, Tracks
from spaniel.localization.trails import Trails
from spaniel.robot.frame import Frame

_GATE = 20.0
"""The squared Mahalanobis distance within which a sighting may belong to a track."""
_OTHER_LABEL = 6.0
_REPEAT_SECONDS, _REPEAT_TURN = 0.33, 0.15
_REPEAT_PARALLAX, _SLOW = 0.015, 0.2
"""A frame within all of these of its camera's last one shows nothing new. `_SLOW` is parallax a second."""
_SETTLED_EVERY = 4
"""Frames between checks of a well-seen track for duplicates."""
_PATIENCE = 30
"""Frames for which a track that has no position yet waits for its next sighting."""


class Consensus:
    """Follows each object as an ellipsoid that touches the edges of its boxes.

    A sighting joins the track that predicts it best. The rest wait until several frames agree on a new
    object, or start one at once if their distance is known. `verdict` decides what is reported.
    """

    def __init__(self, use_sensors: bool = True) -> None:
        self._use_sensors = use_sensors
        self._tracks, self._waiting, self._odometer = Tracks(), Waiting(), Odometer()
        self._scores, self._trails = verdict.Scores(), Trails()
        self._frame = 0
        self._report: list[MapObject] | None = None
        self._previous: dict[str, tuple[Frame, float]] = {}
        """By camera, its last frame without pixels, and the distance of the nearest thing in it."""

    def observe(self, view: View) -> None:
        if self.repeats(view.frame):
            return
        travel = self._odometer.advance(view.frame)
        self._scores.add(view.detections)
        detections = distinct([found for found in view.detections if found.score >= self._scores.usable])
        if not detections:
            return
        self._tracks.rejuvenate(travel - view.most_drift / DRIFT)
        self._frame += 1
        self._report = None
        frame = view.frame
        sightings = sight(view, detections, travel, self._use_sensors)
        labels = np.array([found.label for found in detections], object)
        owners = self._associate(sightings, labels)
        self._start_tracks(sightings, labels, owners, frame.time)
        if owners:
            self._extend_tracks(sightings, labels, owners, frame)
        self._trails.follow(frame.camera, sightings, labels, owners, self._tracks)
        self._tidy()

    def objects(self) -> list[MapObject]:
        if self._report is None:
            self._report = verdict.report(self._tracks, self._scores)
        return self._report

    def remove(self, id: int) -> None:
        for row, tally in enumerate(self._tracks.tallies):
            if tally.id == id:
                self._waiting.clear_towards(self._tracks.table["centre"][row])
                self._tracks.delete([row, *verdict.parts_of(self._tracks, row)])
                self._report = None
                return

    def repeats(self, frame: Frame) -> bool:
        """Whether `observe` would pass over this frame."""
        if frame.camera not in self._previous:
            return False
        previous, nearest = self._previous[frame.camera]
        seconds = abs(frame.time - previous.time)
        parallax = frame.T_world_camera.distance_to(previous.T_world_camera) / max(nearest, 1e-9)
        return (
            0 < seconds < _REPEAT_SECONDS
            and parallax < _REPEAT_PARALLAX + _SLOW * seconds
            and frame.T_world_camera.angle_to(previous.T_world_camera) < _REPEAT_TURN
        )

    def _associate(self, sightings: Array, labels: Array) -> dict[int, int]:
        """For each sighting that a track explains, that track's row. The likeliest pairs choose first."""
        table, travel = self._tracks.table, sightings["travel"][0]
        states, baselines = table["state"], table["anchor"] - sightings["origin"][0]
        p = states[:, :3] + states[:, 3:4] * baselines
        lengths = np.sqrt((p * p).sum(1)) + 1e-9
        drift = DRIFT * (travel - table["travel"]) * states[:, 3] / lengths
        slack = 3 * (np.sqrt(table["covariance"][:, 3, 3] * (baselines**2).sum(1)) / lengths + drift)
        apart = np.arccos(np.clip(p @ sightings["direction"].T / lengths[:, None], -1, 1))
        larger = (table["size"] * states[:, 3] / lengths)[:, None] / sightings["span"]
        near = apart < np.minimum(slack, 0.5)[:, None] + sightings["span"] * np.maximum(larger, 1) + 0.02
        rows, indices = np.nonzero(near & (larger > 0.3) & ((larger < 3) | sightings["cut"].any(1)))
        if not len(rows):
            return {}
        misses, slopes = ellipsoids.residuals(
            states[rows], table["anchor"][rows], sightings[indices, None], np.full(len(rows), travel)
        )
        misses, slopes = misses[:, 0], slopes[:, 0]
        # Drift moves the whole box, and leaves its size alone.
        shifts = slopes[..., :3] * (drift * lengths)[rows, None, None]
        spread = slopes @ table["covariance"][rows] @ slopes.transpose(0, 2, 1)
        spread += shifts @ shifts.transpose(0, 2, 1) + _SURPRISE
        distances = (misses * np.linalg.solve(spread, misses[..., None])[..., 0]).sum(1)
        vagueness = np.linalg.slogdet(spread)[1] - _LEAST_VAGUENESS
        other = np.array([self._tracks.tallies[row].label for row in rows], object) != labels[indices]
        distances += other * (_OTHER_LABEL + vagueness / 2)
        owners: dict[int, int] = {}
        for k in np.argsort(distances + vagueness).tolist():
            if distances[k] < _GATE and indices[k] not in owners and rows[k] not in owners.values():
                owners[int(indices[k])] = int(rows[k])
        return owners

    def _start_tracks(self, sightings: Array, labels: Array, owners: dict[int, int], time: float) -> None:
        loose = [index for index in range(len(sightings)) if index not in owners]
        for index in loose:
            if (reach := sightings["reach"][index]) > 0:
                owners[index] = self._tracks.start(sightings[[index]], 1 / reach, sightings[:0])
        if loose := [index for index in loose if index not in owners]:
            for k, rho, earlier, their_labels in self._waiting.offer(sightings[loose], labels[loose]):
                owners[loose[k]] = row = self._tracks.start(sightings[[loose[k]]], rho, earlier)
                for label, score in zip(their_labels, earlier["score"].tolist(), strict=True):
                    self._tracks.tallies[row].count(label, score, False, time)

    def _extend_tracks(self, sightings: Array, labels: Array, owners: dict[int, int], frame: Frame) -> None:
        tracks, rows = self._tracks, np.array(list(owners.values()))
        tracks.extend(rows, sightings[list(owners)], self._frame)
        ids = [tracks.tallies[row].id for row in owners.values()]
        scores, measured = sightings["score"].tolist(), sightings["measured"].tolist()
        for index, row in owners.items():
            tracks.tallies[row].count(labels[index], scores[index], measured[index] > 0, frame.time)
            tracks.tallies[row].beside.update(ids)
        squares = ((tracks.table["centre"][rows] - frame.T_world_camera.position) ** 2).sum(1)
        bare = Frame(frame.camera, frame.time, frame.intrinsics, frame.T_world_camera)
        self._previous[frame.camera] = bare, math.sqrt(squares.min())

    def _tidy(self) -> None:
        """Join the tracks that turn out to be one object, and drop those that came to nothing."""
        tracks = self._tracks
        idle = self._frame - tracks.table["frame"]
        gone = []
        seen = np.flatnonzero(idle == 0)
        if self._frame % _SETTLED_EVERY:
            seen = seen[tracks.table["used"][seen] < SLOTS]
        for row, other in verdict.duplicates(tracks, seen) if len(seen) else ():
            if row not in gone and other not in gone:
                tracks.merge(row, other)
                gone.append(other)
        due = np.flatnonzero(idle == _PATIENCE)
        gone += [row for row in due[~verdict.placed(tracks, due)].tolist() if row not in gone]
        if gone:
            tracks.delete(gone)


_SURPRISE = np.diag([1.5, 1.5, 1.5, 1.5, 4.0])
"""A new sighting's variance, in units of its noise. A distance is the likeliest to be plainly wrong."""
_LEAST_VAGUENESS = float(np.linalg.slogdet(_SURPRISE)[1])


def rays() -> Consensus:
    """Consensus that asks neither the ray-cast service nor the depth camera."""
    return Consensus(use_sensors=False)
