"""Scoring a model on labelled images."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from spaniel.api.detectors import as_detector
from spaniel.errors import BadFileError
from spaniel.formats.annotations import Photo, Split
from spaniel.formats.datasets import read_dataset
from spaniel.formats.images import read_image, write_image
from spaniel.formats.run_folder import new_run_folder
from spaniel.perception.boxes import as_box
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.scoring import Answered, average_precision, mistakes
from spaniel.view.boxes import contact_sheet

_WORST = 12


def answers(detector: Detector, photos: Iterable[Photo]) -> Iterator[Answered]:
    for photo in photos:
        image = read_image(photo.path)
        truth, crowds = (
            [
                Detection(each.label, 1.0, as_box(each.box * (image.shape[1::-1] * 2)))
                for each in photo.objects
                if each.crowd == crowd
            ]
            for crowd in (False, True)
        )
        yield Answered(truth, detector.detect(image), crowds)


def evaluate(
    data: str | Path,
    model: str | Path | Detector | None = None,
    *,
    split: Split | Literal["all"] | None = None,
    rename: Mapping[str, str] | None = None,
    out: Path | None = None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """COCO's `map50` and `map50_95` for boxes, by class and for `any_class`, and a sheet of the worst images.

    Classes are matched by name. Those that the model lacks are listed as `unknown_classes` and left out of
    the mean; if it lacks them all, the mean is the figure for any class.

    Args:
        split: by default the validation images, or all images if the data set has none.
        rename: new names for the data set's classes.
        out: a new folder for the sheet; by default one under `runs`.
    """
    dataset, detector = read_dataset(data).renamed(rename or {}), as_detector(model)
    spelling = {label.casefold(): label for label in detector.labels}
    dataset = dataset.renamed(
        {
            label: spelling.get(label.casefold(), label)
            for label in dataset.labels
            if label not in detector.labels
        }
    )
    split = split or ("val" if any(photo.objects for photo in dataset.part("val")) else "all")
    photos = dataset.part(split)
    if not (present := {each.label for photo in photos for each in photo.objects}):
        raise BadFileError(data, f'has no labelled object in the split "{split}"')
    images = []
    for answered in answers(detector, photos):
        images.append(answered)
        progress(len(images), len(photos))
    known = present & set(detector.labels)
    agnostic = average_precision(images, any_class=True)
    if known:
        images = [
            replace(each, truth=[item for item in each.truth if item.label in known]) for each in images
        ]
    sheet = new_run_folder(out, "evaluate") / "worst.png"
    return {
        **(average_precision(images) if known else agnostic),
        "any_class": agnostic["classes"].get("any"),
        "unknown_classes": sorted(present - known),
        "split": split,
        "images": len(photos),
        "worst": _show_worst(photos, images, not known, sheet),
        "sheet": str(sheet),
    }


def _show_worst(
    photos: Sequence[Photo], images: Sequence[Answered], any_class: bool, sheet: Path
) -> list[dict[str, Any]]:
    counts = [mistakes(image, any_class) for image in images]
    order = sorted(range(len(photos)), key=lambda index: -sum(counts[index]))[:_WORST]
    captions = {
        index: "{} missed, {} false: {}".format(*counts[index], photos[index].path.name) for index in order
    }
    write_image(
        sheet,
        contact_sheet([(read_image(photos[index].path), images[index], captions[index]) for index in order]),
    )
    return [
        {"path": str(photos[index].path), "missed": counts[index][0], "false": counts[index][1]}
        for index in order
    ]
