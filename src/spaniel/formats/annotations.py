"""Labelled images, whatever format they came in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from spaniel.errors import BadFileError, UnknownNameError
from spaniel.geometry import Array

Split = Literal["train", "val", "test"]
_SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


@dataclass(frozen=True, eq=False)
class Annotation:
    """One object. Coordinates are shares of the image's width and height."""

    label: str
    box: Array
    """x0, y0, x1, y1."""
    outline: Array | None = None
    """(N, 2), if the object was drawn as a polygon."""
    crowd: bool = False
    """A region of many objects, in which detections count neither way."""

    @classmethod
    def from_outline(cls, label: str, outline: Array) -> "Annotation":
        return cls(label, np.concatenate([outline.min(axis=0), outline.max(axis=0)]), outline)


@dataclass(frozen=True, eq=False)
class Photo:
    path: Path
    objects: tuple[Annotation, ...]
    split: Split = "train"


@dataclass(frozen=True, eq=False)
class DataSet:
    source: Path
    labels: tuple[str, ...]
    photos: tuple[Photo, ...]

    def part(self, split: Split | Literal["all"]) -> list[Photo]:
        return [photo for photo in self.photos if split in (photo.split, "all")]

    def renamed(self, names: Mapping[str, str]) -> "DataSet":
        """Give classes new names. Those that share one are merged, and an empty name drops its class."""
        for old in names:
            if old not in self.labels:
                raise UnknownNameError("class", old, self.labels)
        new = {label: names.get(label, label) for label in self.labels}
        photos = tuple(
            replace(
                photo,
                objects=tuple(
                    replace(each, label=new[each.label]) for each in photo.objects if new[each.label]
                ),
            )
            for photo in self.photos
        )
        return DataSet(self.source, tuple(dict.fromkeys(filter(None, new.values()))), photos)


def split_named_in(*names: str) -> Split:
    """The split that the last telling name gives, as in `valid` or `instances_val2017`; by default train."""
    words = "".join(letter if letter.isalpha() else " " for letter in " ".join(names).lower()).split()
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), "train")


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, stripped."""
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise BadFileError(path, "not text in UTF-8; save it again in that encoding") from error


def joined(pieces: list[Array]) -> Array:
    """One polygon for several, joined by bridges of no width, as the YOLO format needs."""
    whole = pieces[0]
    for piece in pieces[1:]:
        from scipy.spatial import KDTree  # Slow to import, and seldom needed.

        gaps, nearest = KDTree(whole).query(piece)
        start = int(np.argmin(gaps))
        at = nearest[start]
        whole = np.concatenate([whole[: at + 1], piece[start:], piece[: start + 1], whole[at:]])
    return whole


def outline_of(mask: Array, tolerance: float = 0.0) -> Array:
    """The polygon (N, 2) round a mask that is not empty, in shares of the image's size.

    Args:
        tolerance: pixels by which it may stray, for the sake of fewer points.
    """
    height, width = mask.shape
    # On the grid of pixel corners, a contour runs round the pixels rather than through their centres.
    corners = cv2.dilate(np.pad(mask, ((0, 1), (0, 1))).astype(np.uint8), np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    simpler = [cv2.approxPolyDP(contour, tolerance, True) for contour in contours]
    pieces = [(few if len(few) >= 3 else many)[:, 0] for few, many in zip(simpler, contours, strict=True)]
    return joined(pieces) / (width, height)
