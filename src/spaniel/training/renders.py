"""Training examples straight from the ray caster, so that there are always new ones."""

from dataclasses import replace

import numpy as np

from spaniel.geometry import Array
from spaniel.perception.detection import Detection
from spaniel.perception.network import Card
from spaniel.sim.shots import Studio
from spaniel.sim.stages import LABELS
from spaniel.sim.things import DISTRACTORS
from spaniel.training.targets import CANVAS, Example, mosaic

CARD = Card(labels=LABELS, hidden=DISTRACTORS)
_WAITING = 40
# Each canvas of a batch draws one layout: its chance, its rows and columns, and the views of its tiles.
_FAR = ("search",) * 6 + ("body",) * 6 + ("distant", "room")
_NEAR = ("top-down",) * 8 + ("table",) * 3 + ("room", "body", "search")
_ALL = _NEAR + _FAR
_BOOKS = ("shelf",) * 4 + ("shop",) * 2 + ("bookcase",) * 2 + ("body",)  # Striped walls are not books.
_CANVASES = (
    ((0.6, 6, 6, _FAR), (0.4, 4, 4, _FAR)),
    ((0.65, 4, 4, _NEAR), (0.15, 3, 3, _NEAR), (0.1, 2, 2, _ALL), (0.1, 1, 2, _FAR)),
    ((0.45, 1, 2, _BOOKS), (0.08, 1, 1, _BOOKS), (0.27, 1, 2, _ALL), (0.1, 1, 1, _ALL), (0.1, 6, 6, _FAR)),
)


class Renders:
    """Each call gives the examples of one batch."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._studio = rng, Studio(rng, kept=12, uses=300)
        self._waiting: list[list[Example]] = []

    def __call__(self) -> list[Example]:
        # Rendering a batch costs half as much as learning from it, so each comes back once, in a mirror.
        if len(self._waiting) > _WAITING:
            return [mirrored(each, self._rng) for each in self._waiting.pop(0)]
        canvases = []
        for layouts in _CANVASES:
            _, rows, columns, views = layouts[self._rng.choice(len(layouts), p=[each[0] for each in layouts])]
            size = CANVAS // columns, CANVAS // rows
            names = self._rng.choice(views, (rows, columns))
            canvases.append(mosaic([[self._tile(name, size) for name in row] for row in names]))
        self._waiting.append(canvases)
        return canvases

    def _tile(self, name: str, size: tuple[int, int]) -> Example:
        shot = self._studio.shoot(name, size)
        image = shot.image[..., self._rng.permutation(3)]
        classes = (shot.stage.classes[:, None] == CARD.classes).argmax(axis=1)
        return Example(image, shot.owners, shot.boxes(), classes, np.ones(len(classes), bool))


def mirrored(example: Example, rng: np.random.Generator) -> Example:
    """The canvas from right to left, with its colours swapped."""
    boxes = example.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (CANVAS, 0, CANVAS, 0)
    image = np.ascontiguousarray(example.image[:, ::-1, rng.permutation(3)])
    return replace(example, image=image, owners=example.owners[:, ::-1], boxes=boxes)


def unseen_frames(rng: np.random.Generator) -> list[tuple[Array, list[Detection]]]:
    """Whole frames with their objects, by which to judge checkpoints."""
    studio = Studio(rng, kept=1, uses=4)
    shots = map(studio.shoot, ("search", "search", "body", "top-down", "top-down", "shelf") * 25)
    return [(shot.image, [replace(each, mask=None) for each in shot.objects()]) for shot in shots]
