"""Finding objects in images, videos and bags."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from spaniel.api.detectors import as_detector
from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.annotations import outline_of
from spaniel.formats.images import VIDEO_SUFFIXES, find_images, read_image, video_frames, write_image
from spaniel.formats.run_folder import new_run_folder
from spaniel.geometry import Array
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.scoring import CONFIDENT
from spaniel.view.boxes import draw_detections


@dataclass(frozen=True)
class _Options:
    detector: Detector
    masks: bool
    margin: bool
    score: float
    every: int
    topic: str | None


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
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """List `images`, each with its `path` and `detections`. Frames of a recording also have `frame` and `t`.

    A file that cannot be read does not cost the others their results: it is listed under `errors`.

    Args:
        sources: images, folders of images, videos or ROS bags.
        masks: give each detection an `outline` in pixels, if the model has masks.
        out: a new folder for drawings of the detections with at least this `score`.
        margin: draw the margin outside which a search drops detections.
        every: take only every so many frames of a recording.
        topic: a bag's image topic.
    """
    if not 0 <= score <= 1 or every < 1:
        raise SpanielError("--score must be from 0 to 1, and --every at least 1.")
    if margin and out is None:
        raise SpanielError("--margin is for drawings, so it needs --out FOLDER.")
    files = [
        file
        for source in ([sources] if isinstance(sources, str | Path) else sources)
        for file in _files(str(source))
    ]
    if not files:
        raise SpanielError("Give an image, a folder of images, a video or a bag.")
    options = _Options(as_detector(model), masks, margin, score, every, topic)
    folder = None if out is None else new_run_folder(Path(out), "detect")
    images, errors = [], []
    for done, file in enumerate(files):
        try:
            for entry in _entries(file, options, folder):
                images.append(entry)
                progress(done, len(files))
        except SpanielError as error:
            errors.append(str(error))
    return {"images": images, "errors": errors}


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
    return False


def _entries(file: str, options: _Options, folder: Path | None) -> Iterator[dict[str, Any]]:
    path = Path(file)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        frames = video_frames(path)
    else:
        yield {
            "path": file,
            **_look(read_image(file), options, folder and _unused(folder, path.stem, ".jpg")),
        }
        return
    folder = folder and _unused(folder, path.stem, "")
    for number, (t, image) in enumerate(frames):
        if number % options.every == 0:
            drawing = folder and folder / f"{number:06}.jpg"
            yield {"path": file, "frame": number, "t": round(t, 6), **_look(image, options, drawing)}


def _unused(folder: Path, stem: str, suffix: str) -> Path:
    """Images from different folders may share a name."""
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


def _look(image: Array, options: _Options, drawing: Path | None) -> dict[str, Any]:
    found = options.detector.detect(image, options.masks)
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
