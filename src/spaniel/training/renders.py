"""Training examples straight from the ray caster, so that there are always new ones."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from spaniel.geometry import Array
from spaniel.perception.detection import Detection
from spaniel.perception.network import Card
from spaniel.sim.shots import Studio
from spaniel.sim.stages import LABELS, Kinds
from spaniel.sim.things import DISTRACTORS
from spaniel.training.examples import CANVAS, Example, mosaic

_FAR = ("search",) * 5 + ("body",) * 7 + ("distant", "room")
_NEAR = ("top-down",) * 8 + ("table",) * 3 + ("room", "body", "search")
_ALL = _NEAR + _FAR
_BOOKS = ("shelf",) * 4 + ("shop",) * 2 + ("bookcase",) * 2 + ("body",)  # Striped walls are not books.
_JUDGED = ("search", "search", "body", "top-down", "top-down", "shelf") * 25
_CANVASES = (
    ((0.5, 6, 6, _FAR), (0.5, 4, 4, _FAR)),
    ((0.6, 4, 4, _NEAR), (0.25, 3, 3, _NEAR), (0.15, 2, 2, _NEAR)),
    ((0.55, 1, 2, _BOOKS), (0.25, 1, 1, _BOOKS), (0.2, 6, 6, _FAR)),
    ((0.25, 1, 1, _ALL), (0.15, 1, 2, _ALL), (0.3, 2, 1, _FAR), (0.3, 2, 2, _ALL)),
)
"""These come in turn. Each draws one layout: its chance, its rows and columns, and the views of its tiles."""


def card_for(kinds: Kinds) -> Card:
    """That of a network trained on renders with a user's own `kinds` of object among them."""
    hidden = tuple(name for name in DISTRACTORS if name not in kinds)
    return Card(labels=tuple(dict.fromkeys([*LABELS, *kinds])), hidden=hidden)


class Renders:
    """Each call gives a new canvas."""

    def __init__(self, rng: np.random.Generator, kinds: Kinds) -> None:
        self._rng, self._studio = rng, Studio(rng, kept=12, uses=300, kinds=kinds)
        self._classes, self._canvases = card_for(kinds).classes, cycle(_CANVASES)

    def __call__(self) -> Example:
        layouts = next(self._canvases)
        _, rows, columns, views = layouts[self._rng.choice(len(layouts), p=[each[0] for each in layouts])]
        size, names = (CANVAS // columns, CANVAS // rows), self._rng.choice(views, (rows, columns))
        return mosaic([[self._tile(name, size) for name in row] for row in names])

    def _tile(self, name: str, size: tuple[int, int]) -> Example:
        shot = self._studio.shoot(name, size)
        classes = (shot.stage.classes[:, None] == self._classes).argmax(axis=1)
        return Example(shot.image, shot.owners, shot.boxes(), classes, np.ones(len(classes), bool))


def unseen_frames(rng: np.random.Generator, kinds: Kinds) -> list[tuple[Array, list[Detection]]]:
    """Whole frames with their objects, by which to judge checkpoints."""
    studio = Studio(rng, kept=1, uses=4, kinds=kinds)
    shots = map(studio.shoot, _JUDGED)
    return [(shot.image, [replace(each, mask=None) for each in shot.objects()]) for shot in shots]
