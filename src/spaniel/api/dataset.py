"""Rendering a labelled data set."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spaniel.api.settings import read_settings
from spaniel.errors import BadFileError, SpanielError, UnknownNameError
from spaniel.formats.annotations import Annotation, outline_of
from spaniel.formats.images import write_image
from spaniel.formats.run_folder import new_run_folder
from spaniel.formats.yolo_folder import write_description, write_labels
from spaniel.sim.shots import FULL, VIEWS, Studio
from spaniel.sim.stages import LABELS, Kinds

_MIX = ("search", "top-down", "body") * 2 + ("search", "shelf", "table", "shop", "room", "bookcase")
_THINNEST = 3


def own_objects(mission: str | Path | None) -> Kinds:
    kinds = {} if mission is None else read_settings(mission).objects
    if mission is not None and not kinds:
        raise BadFileError(mission, 'defines no "objects" to render')
    return kinds


def dataset(
    folder: str | Path,
    images: int = 1000,
    *,
    mission: str | Path | None = None,
    tile: int | None = None,
    seed: int = 0,
    views: Sequence[str] = (),
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Write 640 x 480 renders with a polygon for each object, in the layout of Ultralytics.

    A tenth of the images, from scenes of their own, are for validation.

    Args:
        mission: a mission file, whose `objects` become classes too.
        tile: write squares of this many pixels round an object instead, which a CPU learns from faster.
    """
    if images < 2 or seed < 0:
        raise SpanielError("--images must be at least 2, and --seed at least 0.")
    if tile is not None and not 32 <= tile <= min(FULL):
        raise SpanielError(f"--tile is {tile}, but must be from 32 to {min(FULL)}.")
    for view in views:
        if view not in VIEWS:
            raise UnknownNameError("view", view, VIEWS)
    kinds = own_objects(mission)
    labels = tuple(dict.fromkeys([*LABELS, *kinds]))
    folder, views = new_run_folder(Path(folder), "dataset"), views or _MIX
    write_description(folder, labels, "images/train", "images/val")
    rng, counts, held = np.random.default_rng(seed), dict.fromkeys(labels, 0), max(images // 10, 1)
    size, uses = ((tile, tile), 40) if tile else (FULL, 6)
    studios = {split: Studio(rng, kept=1, uses=uses, kinds=kinds) for split in ("train", "val")}
    for number in range(images):
        split, view = "val" if number < held else "train", views[number % len(views)]
        shot, objects = studios[split].shoot(view, size), []
        for each in shot.objects():
            if (
                min(each.box[2] - each.box[0], each.box[3] - each.box[1]) >= _THINNEST
                and each.mask is not None
            ):
                objects.append(Annotation.from_outline(each.label, outline_of(each.mask)))
                counts[each.label] += 1
        write_labels(folder / "labels" / split / f"{number:06}-{view}.txt", objects, labels)
        write_image(folder / "images" / split / f"{number:06}-{view}.jpg", shot.image)
        progress(number + 1, images)
    return {"folder": str(folder), "images": images, "validation_images": held, "objects": counts}
