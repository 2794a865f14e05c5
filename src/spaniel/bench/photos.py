"""The `photos` suite: the network on public photographs, as shipped and after fine-tuning.

The photographs that are scored neither teach a model nor choose its checkpoint. An episode succeeds if its AP50,
ignoring classes, is 0.8 or more. Its seconds are the processor time of training.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spaniel.api.detectors import load_detector
from spaniel.api.evaluate import answers
from spaniel.api.train import train
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.errors import BadFileError, MissingExtraError, UnknownNameError
from spaniel.formats.annotations import DataSet
from spaniel.formats.datasets import read_dataset
from spaniel.perception.scoring import average_precision

VERSION = 1
_METHODS = ("shipped", "tuned", "ten-minutes")
"""`tuned` trains for a case's own steps, which take one to four minutes on one core."""
_SHAPES = {"spheres": "ball", "cylinders": "", "green cylinder": ""} | dict.fromkeys(
    ("cubes", "red cube", "green cube", "blue cube"), "cube"
)
_CYLINDERS = {name: "" if ours else "cylinder" for name, ours in _SHAPES.items()}


@dataclass(frozen=True)
class _Case:
    folder: str
    steps: int
    ours: Mapping[str, str] = field(default_factory=dict)
    """The shipped network's names for the set's classes."""
    taught: Mapping[str, str] = field(default_factory=dict)
    most_photos: int | None = None


_CASES = {
    "cubes-spheres": _Case("cubes-spheres", 300, _SHAPES),
    "book-spines": _Case("book-spines", 500, {"book-s-spine": "book"}),
    "gripper-cubes": _Case("gripper-cubes", 100),
    "orange-ball": _Case("orange-ball", 60),
    "robocup-balls": _Case(
        "robocup-balls", 150, dict.fromkeys(("obstacle", "human", "parking", "goal post"), "")
    ),
    "new-class": _Case("cubes-spheres", 150, taught=_CYLINDERS, most_photos=50),
}


def plan(request: Request) -> list[Episode]:
    methods, episodes = request.methods or _METHODS[:2], []
    for method in set(methods) - set(_METHODS):
        raise UnknownNameError("method", method, _METHODS)
    if set(methods) != {"shipped"} and not find_spec("torch"):
        raise MissingExtraError("Training", "train")
    for name in request.chosen_cases(list(_CASES)):
        if not (folder := request.data / "photos" / _CASES[name].folder).is_dir():
            raise BadFileError(folder, "is missing; give --data")
        episodes += [
            Episode(name, method, request.seed, {"data": str(folder.resolve())}, 1800.0)
            for method in methods
            if method != "shipped" or not _CASES[name].taught
        ]
    return episodes


def _set_aside(data: DataSet, most: int | None) -> DataSet:
    """The set's own validation and test photographs become the test split; or else every third one does."""
    own = any(photo.split != "train" for photo in data.photos)
    aside = [
        photo
        for number, photo in enumerate(data.photos)
        if (photo.split != "train" if own else number % 3 == 2)
    ]
    taught = [photo for photo in data.photos if photo not in aside][:most]
    return replace(data, photos=(*taught, *(replace(photo, split="test") for photo in aside)))


def play(episode: Episode) -> Outcome:
    case, seconds, figures = _CASES[episode.case], None, {}
    data = read_dataset(episode.options["data"])
    if episode.method == "shipped":
        detector, photos = load_detector(None), data.renamed(case.ours).part("all")
    else:
        data, began = _set_aside(data.renamed(case.taught), case.most_photos), time.process_time()
        with TemporaryDirectory(prefix="spaniel-") as scratch:
            steps, model = case.steps if episode.method == "tuned" else None, Path(scratch, "tuned.onnx")
            figures = {"steps": train(data, model, steps=steps, seed=episode.seed)["steps"]}
            detector, photos, seconds = load_detector(model), data.part("test"), time.process_time() - began
    images = list(answers(detector, photos))
    by_class, any_class = (
        average_precision(images),
        average_precision(images, any_class=True)["classes"]["any"],
    )
    figures |= {
        "photographs": len(photos),
        "objects": any_class["objects"],
        "ap50_any_class": any_class["ap50"],
    }
    classes = {label: each["ap50"] for label, each in by_class.pop("classes").items()}
    return Outcome(any_class["ap50"] >= 0.8, seconds, figures | by_class | {"ap50": classes})


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return dict(records[0][1].figures)


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    return {"note": "The sets are small: with 25 objects, two misses cost 0.08."}
