"""Training examples straight from the ray caster, so that there are always new ones."""

from dataclasses import replace

import numpy as np

from spaniel.geometry import Array
from spaniel.perception.detection import Detection
from spaniel.perception.network import Card
from spaniel.sim.shots import Studio
from spaniel.sim.stages import LABELS, Kinds
from spaniel.sim.things import DISTRACTORS
from spaniel.training.targets import CANVAS, Example, mosaic

_WAITING = 40
# Each canvas of a batch draws one layout: its chance, its rows and columns, and the views of its tiles.
_FAR = ("search",) * 6 + ("body",) * 6 + ("distant", "room")
_NEAR = ("top-down",) * 8 + ("table",) * 3 + ("room", "body", "search")
_ALL = _NEAR + _FAR
_BOOKS = ("shelf",) * 4 + ("shop",) * 2 + ("bookcase",) * 2 + ("body",)  # Striped walls are not books.
_JUDGED = ("search", "search", "body", "top-down", "top-down", "shelf") * 25
_CANVASES = (
    ((0.6, 6, 6, _FAR), (0.4, 4, 4, _FAR)),
    ((0.65, 4, 4, _NEAR), (0.15, 3, 3, _NEAR), (0.1, 2, 2, _ALL), (0.1, 1, 2, _FAR)),
    ((0.45, 1, 2, _BOOKS), (0.08, 1, 1, _BOOKS), (0.27, 1, 2, _ALL), (0.1, 1, 1, _ALL), (0.1, 6, 6, _FAR)),
)


class Renders:
    """Each call gives the examples of one batch, with a user's own `kinds` of object among them."""

    def __init__(self, rng: np.random.Generator, kinds: Kinds) -> None:
        hidden = tuple(name for name in DISTRACTORS if name not in kinds)
        self.card = Card(labels=tuple(dict.fromkeys([*LABELS, *kinds])), hidden=hidden)
        self._rng, self._kinds, self._studio = rng, kinds, Studio(rng, kept=12, uses=300, kinds=kinds)
        self._waiting: list[list[Example]] = []

    def __call__(self) -> list[Example]:
        # Rendering a batch costs half as much as learning from it, so each comes back once, in a mirror.
        if len(self._waiting) > _WAITING:
            return [mirrored(each, self._channels()) for each in self._waiting.pop(0)]
        canvases = []
        for layouts in _CANVASES:
            _, rows, columns, views = layouts[self._rng.choice(len(layouts), p=[each[0] for each in layouts])]
            size = CANVAS // columns, CANVAS // rows
            names = self._rng.choice(views, (rows, columns))
            canvases.append(mosaic([[self._tile(name, size) for name in row] for row in names]))
        self._waiting.append(canvases)
        return canvases

    def _channels(self) -> Array:
        """Swapped colours are new pictures for nothing, unless a user's object has a colour of its own."""
        return np.arange(3) if self._kinds else self._rng.permutation(3)

    def _tile(self, name: str, size: tuple[int, int]) -> Example:
        shot = self._studio.shoot(name, size)
        image = shot.image[..., self._channels()]
        classes = (shot.stage.classes[:, None] == self.card.classes).argmax(axis=1)
        return Example(image, shot.owners, shot.boxes(), classes, np.ones(len(classes), bool))


def mirrored(example: Example, channels: Array) -> Example:
    """The canvas from right to left, with its colours in this order."""
    boxes = example.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (CANVAS, 0, CANVAS, 0)
    image = np.ascontiguousarray(example.image[:, ::-1, channels])
    return replace(example, image=image, owners=example.owners[:, ::-1], boxes=boxes)


def unseen_frames(rng: np.random.Generator, kinds: Kinds) -> list[tuple[Array, list[Detection]]]:
    """Whole frames with their objects, by which to judge checkpoints."""
    studio = Studio(rng, kept=1, uses=4, kinds=kinds)
    shots = map(studio.shoot, _JUDGED)
    return [(shot.image, [replace(each, mask=None) for each in shot.objects()]) for shot in shots]
