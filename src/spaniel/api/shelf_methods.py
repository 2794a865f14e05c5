"""Shelf strategies, grasp planners, segmenters and targets, by name."""

import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np

from spaniel.api.detectors import load_detector
from spaniel.api.settings import BOOK, Settings
from spaniel.errors import SpanielError, UnknownNameError
from spaniel.formats.images import IMAGE_SUFFIXES, read_image
from spaniel.geometry import Array
from spaniel.manipulation.shelf.adapter import Adapter
from spaniel.manipulation.shelf.grasps import Planner
from spaniel.manipulation.shelf.naming import ByPhoto, ByPixel, Wanted, parse_wanted
from spaniel.manipulation.shelf.task import Strategy
from spaniel.perception.colours import COLOURS
from spaniel.perception.segmenters import BookDetector, Segmenter, colour_blobs
from spaniel.plugins import resolve

_SHELF = "spaniel.manipulation.shelf"
STRATEGIES = {
    "clearance": f"{_SHELF}.clearance:clearance",
    "adapter": f"{_SHELF}.adapter:adapter",
    "adapter-no-push": f"{_SHELF}.adapter:without_push",
    "adapter-no-t-match": f"{_SHELF}.adapter:without_t_match",
    "adapter-no-row-filter": f"{_SHELF}.adapter:without_row_filter",
}
PLANNERS = {"heuristic": f"{_SHELF}.grasps:heuristic"}
SEGMENTERS = ("network", "blobs", "sam", "mask-rcnn")


def load_strategy(strategy: str | Strategy, planner: str | Planner | None = None) -> Strategy:
    """A strategy by name or as `module:callable`. A planner goes with the adapter."""
    found = resolve("strategy", strategy, STRATEGIES) if isinstance(strategy, str) else strategy
    if not (inspect.isgeneratorfunction(found) or inspect.isgeneratorfunction(type(found).__call__)):
        raise SpanielError(f'The strategy "{strategy}" must be a generator function of a `ShelfTask`.')
    if planner is None:
        return found
    if not isinstance(found, Adapter):
        raise SpanielError(f'The strategy "{strategy}" asks no grasp planner. Add --strategy adapter.')
    return replace(
        found, planner=resolve("planner", planner, PLANNERS) if isinstance(planner, str) else planner
    )


def load_segmenter(
    segmenter: str | Segmenter = "network", model: str | Path | None = None, wanted: Wanted | None = None
) -> Segmenter:
    """A segmenter by name or as `module:callable`.

    Args:
        model: an ONNX file in place of the shipped network, or the weights of `mask-rcnn`.
        wanted: `sam` is also prompted by a wanted pixel.
    """
    if model is not None and segmenter not in ("network", "sam", "mask-rcnn"):
        raise SpanielError(f'The segmenter "{segmenter}" takes no --model.')
    if not isinstance(segmenter, str):
        return _checked(segmenter)
    if segmenter == "blobs":
        return colour_blobs
    if segmenter == "network":
        return BookDetector(load_detector(model))
    if segmenter == "sam":
        from spaniel.perception.large_segmenters import PromptedSam

        point = (wanted.x, wanted.y) if isinstance(wanted, ByPixel) else None
        return PromptedSam(BookDetector(load_detector(model)), point)
    if segmenter == "mask-rcnn":
        from spaniel.perception.large_segmenters import MaskRcnn

        return MaskRcnn(None if model is None else Path(model))
    if ":" not in segmenter:
        raise UnknownNameError("segmenter", segmenter, [*SEGMENTERS, "module:callable"])
    return _checked(resolve("segmenter", segmenter, {}))


def _checked(segmenter: Segmenter) -> Segmenter:
    def segment(image: Array) -> list[Array]:
        masks = [np.ascontiguousarray(mask, bool) for mask in segmenter(image)]
        if wrong := [mask.shape for mask in masks if mask.shape != image.shape[:2]]:
            raise SpanielError(
                f"The segmenter gave a mask of shape {wrong[0]}; it must be {image.shape[:2]}."
            )
        return [mask for mask in masks if mask.any()]

    return segment


def wanted_books(settings: Settings) -> dict[str, Wanted]:
    """The books that a mission names, by their labels."""
    books: dict[str, Wanted] = {}
    for label in (label for label in settings.find if label.startswith(BOOK)):
        wanted = load_target(settings.photos.get(label, label.removeprefix(BOOK)))
        if same := [other for other in books if books[other] == wanted]:
            raise SpanielError(f'"{same[0]}" and "{label}" name the same book.')
        books[label] = wanted
    return books


def load_target(target: str | int | Path | Wanted) -> Wanted:
    """A colour (`red`), a place (`3`, `-1`), a pixel (`310,240`) or the file of a spine's photograph."""
    if isinstance(target, Wanted):
        return target
    if (wanted := parse_wanted(str(target))) is not None:
        return wanted
    path = Path(str(target)).expanduser()
    if path.suffix.lower() in IMAGE_SUFFIXES or path.is_file():
        return ByPhoto(read_image(path))
    raise SpanielError(
        f'"{target}" names no book. Give a colour ({", ".join(COLOURS)}), a place such as 3 or -1, '
        "a pixel such as 310,240, or a photograph of the spine."
    )
