"""Segmenters on real photographs of book spines.

An episode is one photograph of the validation part. Masks match labelled spines one to one, at an overlap of
0.5. It succeeds if none is missed and none invented, and its seconds are the segmenter's CPU time.
"""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from spaniel.api.shelf_methods import load_segmenter
from spaniel.bench.statistics import wilson
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.formats.annotations import Photo
from spaniel.formats.datasets import read_dataset
from spaniel.formats.images import read_image
from spaniel.geometry import Array
from spaniel.perception.segmenters import Segmenter

VERSION = 1
_CASE = "book-spines"


@cache
def _photos(folder: Path) -> list[Photo]:
    data = read_dataset(folder)
    return data.part("val") or data.part("all")


@cache
def _segmenter(method: str) -> Segmenter:
    """A segmenter's name, and after `+model=` its file."""
    name, _, model = method.partition("+model=")
    return load_segmenter(name, model or None)


def plan(request: Request) -> list[Episode]:
    request.chosen_cases([_CASE])
    folder, methods = (request.data / "photos" / _CASE).resolve(), request.methods or ("network", "blobs")
    for method in methods:
        _segmenter(method)
    numbers = range(len(_photos(folder)))[: request.episodes]
    return [Episode(_CASE, method, n, {"folder": str(folder)}) for method in methods for n in numbers]


def _overlap(a: Array, b: Array) -> float:
    return int(np.count_nonzero(a & b)) / max(int(np.count_nonzero(a | b)), 1)


def play(episode: Episode) -> Outcome:
    photo, segment = _photos(Path(episode.options["folder"]))[episode.seed], _segmenter(episode.method)
    image, start = read_image(photo.path), time.process_time()
    found = segment(image)
    seconds, size = time.process_time() - start, image.shape[:2]
    outlines = [
        np.rint(each.outline * size[::-1] - 0.5) for each in photo.objects if each.outline is not None
    ]
    truth = [
        cv2.fillPoly(np.zeros(size, np.uint8), [each.astype(np.int32)], 1).view(bool) for each in outlines
    ]
    overlaps = np.array([_overlap(a, b) for a in truth for b in found]).reshape(len(truth), len(found))
    matched = int((overlaps[linear_sum_assignment(overlaps >= 0.5, maximize=True)] >= 0.5).sum())
    counts = {"spines": len(truth), "masks": len(found), "matched": matched}
    return Outcome(matched == len(truth) == len(found), seconds, counts)


def describe(records: Sequence[Record]) -> dict[str, Any]:
    spines, masks, matched = (
        sum(outcome.figures.get(key, 0) for _, outcome in records) for key in ("spines", "masks", "matched")
    )
    return {
        "spines": spines,
        "recall": round(matched / max(spines, 1), 3),
        "recall_interval": wilson(matched, spines),
        "precision": round(matched / max(masks, 1), 3),
        "cpu_seconds": round(float(np.median([outcome.seconds or 0.0 for _, outcome in records])), 3),
    }


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    return {"note": "Real photographs that others labelled. SOURCES.md in the data folder credits them."}
