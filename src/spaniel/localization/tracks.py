"""The candidates for objects: for each an ellipsoid, a few well-spread sightings and some counts."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from spaniel.geometry import Array
from spaniel.localization import ellipsoids
from spaniel.localization.localizer import DRIFT
from spaniel.localization.sightings import SIGHTING

SLOTS = 16
"""Sightings kept for each track, which bounds its memory."""
_MOST_STEPS = 8
_WRONG = 2.5
"""The misfit at which a sighting is taken to show something else."""

type Ray = tuple[list[float], list[float], float]
"""A box's origin, direction and span."""

_TRACK = np.dtype(
    [
        ("state", float, 10),
        ("covariance", float, (10, 10)),
        ("anchor", float, 3),
        ("centre", float, 3),
        ("size", float),  # Metres.
        ("misfits", float, SLOTS),  # The root mean square of each sighting's edge residuals.
        ("travel", float),  # At the last sighting.
        ("frame", int),  # The number of the last frame that showed it.
        ("doubt", float),  # The least, before any long absence, of the centre's deviation over its distance.
        ("used", int),  # Slots in use.
    ]
)


@dataclass(slots=True)
class Tally:
    """What is counted over all of a track's sightings."""

    id: int
    votes: dict[str, float] = field(default_factory=dict)
    label: str = ""
    sightings: int = 0
    measured: int = 0
    scores: float = 0.0
    last_seen: float = -np.inf
    beside: Counter[int] = field(default_factory=Counter)
    """By id, in how many frames another track had a box of its own."""
    place: list[float] = field(default_factory=list)
    """Its centre after the last sighting."""
    strays: int = 0
    """Frames since then in which its box was followed to somewhere else."""
    came_from: Ray | None = None
    on_the_way: int = 0
    """An early box of the trail that led to it, and the frames from that box to its own first."""

    def vote(self, label: str, weight: float) -> None:
        self.votes[label] = self.votes.get(label, 0.0) + weight
        if self.votes[label] > self.votes.get(self.label, -1.0):
            self.label = label

    def count(self, label: str, score: float, measured: bool, time: float) -> None:
        self.vote(label, score**2 + 1e-6)
        self.sightings += 1
        self.measured += measured
        self.scores += score
        self.last_seen = max(self.last_seen, time)


class Tracks:
    """Row i of `table`, `sightings` and `tallies` is one track."""

    def __init__(self) -> None:
        self._table, self._sightings = np.zeros(16, _TRACK), np.zeros((16, SLOTS), SIGHTING)
        self.tallies: list[Tally] = []
        self._next_id = 1

    @property
    def table(self) -> Array:
        return self._table[: len(self.tallies)]

    @property
    def sightings(self) -> Array:
        return self._sightings[: len(self.tallies)]

    def start(self, newest: Array, rho: float, earlier: Array) -> int:
        """Add a track at inverse distance `rho` along the sighting `newest` (1,), which `extend` must add."""
        row = len(self.tallies)
        if row == len(self._table):
            self._table = np.concatenate([self._table, np.zeros_like(self._table)])
            self._sightings = np.concatenate([self._sightings, np.zeros_like(self._sightings)])
        self.tallies.append(Tally(self._next_id))
        self._next_id += 1
        self._table[row], self._sightings[row] = 0, 0
        self._table["state"][row] = ellipsoids.balls(newest, np.array([max(rho, 1e-6)]))[0]
        self._table["anchor"][row] = newest["origin"][0]
        self._table["used"][row], self._table["doubt"][row] = len(earlier), np.inf
        self._sightings[row, : len(earlier)] = earlier
        return row

    def extend(self, rows: Array, sightings: Array, frame: int) -> None:
        """Give each of `rows` one more sighting, and fit it again."""
        table = self.table
        slots = table["used"][rows]
        # Drift is about to discount the old sightings, but not the fact that they agreed.
        absent = DRIFT * (sightings["travel"] - table["travel"][rows]) > 0.2 * table["size"][rows]
        if len(back := rows[absent & (table["frame"][rows] > 0)]):
            deviations, distances = self.deviations(back)
            table["doubt"][back] = np.minimum(table["doubt"][back], deviations / distances)
        if (full := slots == SLOTS).any():
            slots[full] = self._most_redundant(rows[full], float(sightings["travel"][0]))
        self._sightings[rows, slots] = sightings
        table["used"][rows] += ~full
        table["travel"][rows], table["frame"][rows] = sightings["travel"], frame
        self._fit(rows)

    def rejuvenate(self, travel: float) -> None:
        """Treat all that was seen before the cameras had come this far as seen then, so that drift has a bound."""
        for travels in (self.table["travel"], self.sightings["travel"]) if travel > 0 else ():
            np.maximum(travels, travel, out=travels)

    def deviations(self, rows: Array) -> tuple[Array, Array]:
        """Each centre's standard deviation along its least certain direction, and its mean distance."""
        table, sightings = self._table[rows], self._sightings[rows]
        spread = ellipsoids.centre_covariances(table["state"], table["covariance"])
        ranges = np.linalg.norm(table["centre"][:, None] - sightings["origin"], axis=2)
        return np.sqrt(np.linalg.eigvalsh(spread)[:, -1]), (ranges * sightings["weight"]).sum(1) / table[
            "used"
        ]

    def merge(self, row: int, other: int) -> None:
        """Give `row` the evidence of `other`, which is left for `delete`. The older id survives."""
        table, tally, absorbed = self.table, self.tallies[row], self.tallies[other]
        both = np.concatenate([self._sightings[k, : table["used"][k]] for k in (row, other)])
        both = both[np.argsort(both["travel"], kind="stable")]
        both = both[np.linspace(0, len(both) - 1, min(len(both), SLOTS)).round().astype(int)]
        self._sightings[row, : len(both)], table["used"][row] = both, len(both)
        for name in ("travel", "frame"):
            table[name][row] = table[name][[row, other]].max()
        table["doubt"][row] = table["doubt"][[row, other]].min()
        self._fit(np.array([row]))
        for label, weight in absorbed.votes.items():
            tally.vote(label, weight)
        tally.sightings += absorbed.sightings
        tally.measured += absorbed.measured
        tally.scores += absorbed.scores
        tally.last_seen = max(tally.last_seen, absorbed.last_seen)
        tally.beside += absorbed.beside
        tally.strays, tally.place = min(tally.strays, absorbed.strays), table["centre"][row].tolist()
        tally.id, absorbed.id = sorted((tally.id, absorbed.id))
        for neighbour in self.tallies:
            if absorbed.id in neighbour.beside:
                neighbour.beside[tally.id] += neighbour.beside.pop(absorbed.id)

    def delete(self, rows: list[int]) -> None:
        """Remove tracks. The last ones move into their rows."""
        gone = {self.tallies[row].id for row in rows}
        for row in sorted(rows, reverse=True):
            last = len(self.tallies) - 1
            self._table[row], self._sightings[row] = self._table[last], self._sightings[last]
            self.tallies[row] = self.tallies[last]
            self.tallies.pop()
        for tally in self.tallies:
            for id in gone.intersection(tally.beside):
                del tally.beside[id]

    def _most_redundant(self, rows: Array, travel: float) -> Array:
        """For each track, a slot that is stale with drift, or misfits, or is the later of two like views."""
        origins, travels = self._sightings["origin"][rows], self._sightings["travel"][rows]
        offsets = origins - self._table["centre"][rows, None]
        ranges = np.sqrt((offsets**2).sum(2))
        origins = origins - origins[:, :1]
        products = origins @ origins.transpose(0, 2, 1)
        squares = np.einsum("nkk->nk", products)
        gaps = (squares[:, None] + squares[..., None] - 2 * products) / (
            ranges[:, None] * ranges[..., None] + 1e-12
        )
        order = travels + 1e-9 * np.arange(SLOTS)
        gaps[order[..., None] <= order[:, None]] = np.inf
        stale = DRIFT * (travel - travels.min(1)) > 0.5 * self._table["size"][rows]
        misfits = self._table["misfits"][rows]
        slots = np.where(
            misfits.max(1) > _WRONG, misfits.argmax(1), (gaps.min(2) / (1 + misfits**2)).argmin(1)
        )
        chosen: Array = np.where(stale, travels.argmin(1), slots)
        return chosen

    def _fit(self, rows: Array) -> None:
        table = self.table
        for _ in range(_MOST_STEPS):
            before, anchors = table["state"][rows], table["anchor"][rows]
            sightings = self._sightings[rows]
            states, covariances, misses = ellipsoids.improve(
                before, anchors, sightings, table["travel"][rows]
            )
            centres = ellipsoids.centres(states, anchors)
            ranges = np.sqrt(((centres[:, None] - sightings["origin"]) ** 2).sum(2))
            whole = sightings["weight"] * (1.001 - sightings["cut"].max(2))
            table["state"][rows], table["covariance"][rows], table["centre"][rows] = (
                states,
                covariances,
                centres,
            )
            table["size"][rows] = (whole * ranges * sightings["span"]).sum(1) / whole.sum(1)
            table["misfits"][rows] = np.sqrt((misses[..., :4] ** 2).sum(2) / 4)
            rows = rows[((states - before) ** 2 > 4 * np.einsum("nii->ni", covariances)).any(1)]
            if not len(rows):
                break
