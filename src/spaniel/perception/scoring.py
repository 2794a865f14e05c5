"""Average precision, by the COCO evaluator."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spaniel.geometry import Array
from spaniel.perception.boxes import area, overlap
from spaniel.perception.detection import Detection

CONFIDENT = 0.5
"""The score from which a detection counts as a claim, where one threshold is needed."""


@dataclass(frozen=True, eq=False)
class Answered:
    """One image's true objects, whose scores mean nothing, and what a detector found there."""

    truth: Sequence[Detection]
    found: Sequence[Detection]
    crowds: Sequence[Detection] = ()


def _entry(number: int, image: int, category: int, item: Detection, crowd: bool) -> dict[str, Any]:
    x0, y0, x1, y1 = item.box
    return {
        "id": number,
        "image_id": image,
        "category_id": category,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": (x1 - x0) * (y1 - y0),
        "score": item.score,
        "iscrowd": crowd,
    }


def average_precision(
    images: Sequence[Answered], any_class: bool = False, smallest: float = 0.0
) -> dict[str, Any]:
    """`map50`, `map50_95`, and the same under `classes` for each class that has an object.

    Args:
        any_class: pay no heed to labels.
        smallest: leave out boxes whose area is under this many pixels squared.
    """
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def name(item: Detection) -> str:
        return "any" if any_class else item.label

    labels = sorted({name(item) for image in images for item in image.truth})
    sides: tuple[list[dict[str, Any]], ...] = ([], [])
    for number, image in enumerate(images):
        for entries, items, crowd in (
            (sides[0], image.truth, False),
            (sides[0], image.crowds, True),
            (sides[1], image.found, False),
        ):
            for item in items:
                if name(item) in labels:
                    entries.append(_entry(len(entries) + 1, number, labels.index(name(item)), item, crowd))
    classes = {}
    with contextlib.redirect_stdout(io.StringIO()):
        sets: list[Any] = [COCO(), COCO()]
        for coco, entries in zip(sets, sides, strict=True):
            coco.dataset = {
                "images": [{"id": number} for number in range(len(images))],
                "categories": [{"id": number} for number in range(len(labels))],
                "annotations": entries,
            }
            coco.createIndex()
        evaluator: Any = COCOeval(sets[0], sets[1], "bbox")
        evaluator.params.areaRng, evaluator.params.maxDets = [[smallest**2, np.inf]], [100]
        evaluator.evaluate()
        evaluator.accumulate()
    for number, label in enumerate(labels):
        precision = evaluator.eval["precision"][:, :, number]
        if count := sum(
            e["category_id"] == number and not e["iscrowd"] and e["area"] >= smallest**2 for e in sides[0]
        ):
            classes[label] = {
                "objects": int(count),
                "ap50": round(float(precision[0].mean()), 4),
                "ap50_95": round(float(precision.mean()), 4),
            }
    means = {
        f"m{key}": round(sum(figures[key] for figures in classes.values()) / max(len(classes), 1), 4)
        for key in ("ap50", "ap50_95")
    }
    return {**means, "classes": classes}


def mistakes(image: Answered, any_class: bool = False, smallest: float = 0.0) -> tuple[int, int]:
    """How many objects were missed, and how many confident detections match none, at an overlap of 0.5."""
    truth: Array = np.reshape([item.box for item in image.truth], (-1, 4))
    free, false = np.ones(len(truth), bool), 0
    for found in image.found:
        if found.score >= CONFIDENT:
            alike = np.array([any_class or item.label == found.label for item in image.truth], bool)
            fit = overlap(np.array(found.box), truth) * (free & alike)
            if fit.max(initial=0) >= 0.5:
                free[fit.argmax()] = False
            else:
                false += bool(area(np.array(found.box)) >= smallest**2)
    return int((free & (area(truth) >= smallest**2)).sum()), false
