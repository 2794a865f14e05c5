"""Finding objects in images, videos and bags."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from spaniel.api.detectors import as_detector
from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.annotations import outline_of
from spaniel.formats.images import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    find_images,
    read_image,
    video_frames,
    write_image,
)
from spaniel.formats.run_folder import new_run_folder
from spaniel.geometry import Array
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.scoring import CONFIDENT
from spaniel.perception.upright import detect_turned
from spaniel.view.boxes import draw_detections


@dataclass(frozen=True)
class _Options:
    detector: Detector
    masks: bool
    margin: bool
    score: float
    every: int
    topic: str | None
    turns: int


def detect(
    sources: str | Path | Iterable[str | Path],
    model: str | Path | Detector | None = None,
    *,
    masks: bool = False,
    out: str | Path | None = None,
    margin: bool = False,
    score: float = CONFIDENT,
    every: int = 1,
    topic: str | None = None,
    turn: int = 0,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """List `images`, each with its `path` and `detections`. Frames of a recording also have `frame` and `t`,
    and those of a bag their `topic`.

    A file that cannot be read does not cost the others their results: it is listed under `errors`. The parts
    of a damaged bag that were passed over are listed under `warnings`.

    Args:
        sources: images, folders of images, videos or ROS bags.
        masks: give each detection an `outline` in pixels, if the model has masks.
        out: a new folder for drawings of the detections with at least this `score`.
        margin: draw the margin outside which a search drops detections.
        every: take only every so many frames of a recording.
        topic: a bag's image topic.
        turn: the degrees clockwise by which the images must be turned to stand upright. Boxes are still
            given in the pixels of the image as it is stored.
    """
    if not 0 <= score <= 1 or every < 1:
        raise SpanielError("--score must be from 0 to 1, and --every at least 1.")
    if turn % 90:
        raise SpanielError(f"--turn is {turn}, but must be 0, 90, 180 or 270.")
    if margin and out is None:
        raise SpanielError("--margin is for drawings, so it needs --out FOLDER.")
    files = [
        file
        for source in ([sources] if isinstance(sources, str | Path) else sources)
        for file in _files(str(source))
    ]
    if not files:
        raise SpanielError("Give an image, a folder of images, a video or a bag.")
    options = _Options(as_detector(model), masks, margin, score, every, topic, -turn // 90 % 4)
    folder = None if out is None else new_run_folder(Path(out), "detect")
    images, errors, warnings = [], [], list[str]()
    for done, file in enumerate(files):
        try:
            for entry in _entries(file, options, folder, warnings.append):
                images.append(entry)
                progress(done, len(files))
        except SpanielError as error:
            errors.append(str(error))
    return {"images": images, "errors": errors, "warnings": warnings}


def _files(source: str) -> list[str]:
    path = Path(source)
    if not path.exists():
        raise BadFileError(source, "no such file or folder")
    if not path.is_dir() or _is_bag(path):
        return [source]
    if not (images := find_images(path)):
        raise BadFileError(source, "holds no images")
    return [f"{source.rstrip('/')}/{image.relative_to(path)}" for image in images]


def _is_bag(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return False  # The bag reader takes longer to import than an image takes to search.
    from spaniel.formats.bags import is_bag

    return is_bag(path)


def _entries(
    file: str, options: _Options, folder: Path | None, warn: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    path = Path(file)
    if _is_bag(path):
        from spaniel.formats.bags import bag_images

        frames = bag_images(path, options.topic, warn)
    elif path.suffix.lower() in VIDEO_SUFFIXES:
        frames = (("", t, image) for t, image in video_frames(path))
    else:
        yield {
            "path": file,
            **_look(read_image(file), options, folder and _unused(folder, path.stem, ".jpg")),
        }
        return
    folder = folder and _unused(folder, path.stem, "")
    counts = Counter[str]()
    for topic, t, image in frames:
        number, counts[topic] = counts[topic], counts[topic] + 1
        if number % options.every == 0:
            drawing = folder and folder / re.sub(r"\W", "-", topic).strip("-") / f"{number:06}.jpg"
            place = {"path": file, **({"topic": topic} if topic else {}), "frame": number, "t": round(t, 6)}
            yield place | _look(image, options, drawing)


def _unused(folder: Path, stem: str, suffix: str) -> Path:
    """Images from different folders may share a name."""
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


def _look(image: Array, options: _Options, drawing: Path | None) -> dict[str, Any]:
    found = detect_turned(options.detector, image, options.turns, options.masks)
    entry: dict[str, Any] = {"detections": [_plain(each) for each in found]}
    if drawing:
        write_image(
            drawing,
            draw_detections(image, [each for each in found if each.score >= options.score], options.margin),
        )
        entry["drawing"] = str(drawing)
    return entry


def _plain(found: Detection) -> dict[str, Any]:
    box = [round(float(side), 2) for side in found.box]
    plain = {"label": found.label, "score": round(float(found.score), 4), "box": box}
    if found.mask is not None:
        outline = outline_of(found.mask, 0.5) * found.mask.shape[::-1] if found.mask.any() else None
        plain["outline"] = [] if outline is None else outline.round(1).tolist()
    return plain
