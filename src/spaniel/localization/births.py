"""Starts an object where sightings that nothing explains agree across several frames."""

from collections.abc import Iterator

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.sightings import SIGHTING

_FRAMES = 12
"""How many frames with unexplained sightings are remembered."""
_MOST_WAITING = 400
_SIZE_NOISE = 0.18
_WIDEST = 1.5
"""The longest baseline that may start an object, as a multiple of its distance."""
_GATE = 9.0
_OTHER_LABEL = 3.0


class Waiting:
    """The latest sightings that belong to no object yet."""

    def __init__(self) -> None:
        self._sightings = np.zeros(0, SIGHTING)
        self._labels = np.zeros(0, object)
        self._frames = np.zeros(0, int)
        self._frame = 0

    def clear_towards(self, point: Array) -> None:
        """Forget the sightings whose box covers a world point."""
        offsets = point - self._sightings["origin"]
        self._keep((np.einsum("nei,ni->ne", self._sightings["normals"], offsets) < 0).any(1))

    def offer(self, sightings: Array, labels: Array) -> list[tuple[int, float, Array, Array]]:
        """Add one frame's unexplained sightings, and take out the groups that they complete.

        A group is the index of its new sighting, the inverse distance from there, and the earlier sightings
        with their labels.
        """
        self._frame += 1
        fresh, old = np.ones(len(sightings), bool), np.ones(len(self._frames), bool)
        groups = []
        for index, rho, members in self._proposals(sightings, labels):
            if fresh[index] and old[members].all():
                fresh[index] = old[members] = False
                groups.append((index, rho, self._sightings[members], self._labels[members]))
        self._keep(old & (self._frames > self._frame - _FRAMES))
        self._sightings = np.concatenate([self._sightings, sightings[fresh]], dtype=SIGHTING)[-_MOST_WAITING:]
        self._labels = np.concatenate([self._labels, labels[fresh]])[-_MOST_WAITING:]
        self._frames = np.concatenate([self._frames, np.full(fresh.sum(), self._frame)])[-_MOST_WAITING:]
        return groups

    def _keep(self, kept: Array) -> None:
        self._sightings, self._labels = self._sightings[kept], self._labels[kept]
        self._frames = self._frames[kept]

    def _proposals(self, new: Array, labels: Array) -> Iterator[tuple[int, float, Array]]:
        """Each pair of a new and an old sighting proposes a distance, and the other frames vote. Best first.

        Seen from an old sighting, the point at inverse distance rho along a new ray lies towards
        p = direction + rho * baseline, and |p| is the ratio of the two boxes. So the misfit of a pair is a
        parabola in rho.
        """
        old = self._sightings
        if len(old) < 2:
            return
        rays, baseline = old["direction"], new["origin"][0] - old["origin"]
        ratio = new["angle"][:, None] / old["angle"]
        doubt = 1 + np.maximum(new["cut"].max(1)[:, None], old["cut"].max(1))
        sideways = (doubt * ratio * 1.2 * old["noise"][:, :4].min(1)) ** -2
        lengthways = (doubt * ratio * _SIZE_NOISE) ** -2
        ahead, approach = new["direction"] @ rays.T, (baseline * rays).sum(1)
        square = sideways * ((baseline**2).sum(1) - approach**2) + lengthways * approach**2 + 1e-9
        linear = sideways * (new["direction"] @ baseline.T - ahead * approach)
        linear += lengthways * approach * (ahead - ratio)
        constant = sideways * (1 - ahead**2) + lengthways * (ahead - ratio) ** 2
        constant += _OTHER_LABEL * (labels[:, None] != self._labels)
        best = np.clip(-linear / square, 0.0, _WIDEST / (np.abs(baseline).sum(1) + 1e-9))
        index, partner = np.nonzero((square * best + 2 * linear) * best + constant < _GATE)
        if len(index) < 2:
            return
        rho = best[index, partner, None]
        gains = np.maximum(_GATE - (square[index] * rho + 2 * linear[index]) * rho - constant[index], 0.0)
        starts = np.flatnonzero(np.diff(self._frames, prepend=-1))
        by_frame = np.maximum.reduceat(gains, starts, axis=1)
        totals = by_frame.sum(1) * ((by_frame > 0).sum(1) >= 2)
        ends = [*starts[1:], len(old)]
        proposed = set()
        for row in np.argsort(-totals)[: np.count_nonzero(totals)]:
            if index[row] not in proposed:
                proposed.add(index[row])
                members = [
                    starts[k] + np.argmax(gains[row, starts[k] : ends[k]])
                    for k in np.flatnonzero(by_frame[row])
                ]
                yield int(index[row]), float(rho[row, 0]), np.array(members)
