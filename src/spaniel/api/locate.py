"""A 3D object map from a recording."""

import csv
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spaniel.api.survey import Survey
from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.recording import Recording
from spaniel.formats.run_folder import new_run_folder
from spaniel.formats.sequences import SequenceFolder, is_sequence
from spaniel.geometry import Pose
from spaniel.localization.object_map import MapObject
from spaniel.perception.detection import Detector
from spaniel.view.object_picture import draw_objects

if TYPE_CHECKING:
    from spaniel.formats.bag_recording import Choices
    from spaniel.view.page import Page

Mount = Pose | str | Sequence[float]


def locate(
    recording: str | Path | None = None,
    method: str = "consensus",
    model: str | Path | Detector | None = None,
    *,
    out: str | Path | None = None,
    labels: str | Sequence[str] = (),
    score: float | None = None,
    start: float = 0.0,
    end: float = math.inf,
    forget: bool = False,
    topic: str | Sequence[str] = (),
    info: str | None = None,
    calibration: str | Path | None = None,
    rectified: bool = False,
    frame: str | None = None,
    poses: str | None = None,
    body: str | None = None,
    mount: Mount | None = None,
    depth: str | None = None,
    depth_mount: Mount | None = None,
    ros: bool = False,
    page: "Page | None" = None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """List the `objects` of a sequence folder or a bag. The arguments are the options of `spaniel locate`.

    The result also has `warnings` and, if it is empty, what was `lacking` and some `advice`.
    """
    if ros == (recording is not None):
        raise SpanielError("Give a recording, or else --ros for a robot's live topics.")
    path = Path("ROS 2" if recording is None else recording).expanduser()
    if recording is not None and not path.exists():
        raise BadFileError(recording, "no such file or folder")
    if method == "raycast":
        raise SpanielError('"raycast" needs a robot\'s ray-cast service. For a recording, use "depth".')
    if score is not None and not 0 <= score <= 1:
        raise SpanielError("--score must be from 0 to 1.")
    if not 0 <= start < end:
        raise SpanielError(
            "--start must be at least 0 and before --end. Both are seconds from the first frame."
        )

    @cache
    def detector() -> Detector:
        from spaniel.api.detectors import as_detector

        return as_detector(model)

    survey = Survey(method, detector, _names(labels), score, forget, method == "depth" or depth is not None)
    for_bags: dict[str, Any] = {
        "topic": _names(topic),
        "model": model,
        "info": info,
        "frame": frame,
        "poses": poses,
        "body": body,
        "mount": mount,
        "depth": depth,
        "depth_mount": depth_mount,
    }
    lens = None if calibration is None else Path(calibration)
    with ExitStack() as stack:
        if ros:
            from spaniel.api.ros import live_source

            source = live_source(stack, _choices(method, lens, rectified, for_bags), survey, end)
        elif is_sequence(path):
            source = _sequence(path, method, lens, rectified, for_bags)
        else:
            source = _bag(stack, path, method, lens, rectified, for_bags)
        if model is not None:
            detector()
        folder = None if out is None else new_run_folder(Path(out), "locate")
        if page is not None:
            from spaniel.api.locate_watch import LocateWatch

            survey.on_look = watch = LocateWatch(page, path.name)
        interrupted = _read(source, survey, start, end, progress) and not ros
        objects, warnings = survey.finish()
        if page is not None:
            watch.finish(objects, survey.map, not interrupted)
        result = {
            "objects": [_plain(each) for each in sorted(objects, key=lambda each: (each.label, each.id))],
            "method": survey.method,
            "frames": source.frames,
            **source.source,
            "complete": not interrupted,
            "warnings": [
                *source.warnings(),
                *warnings,
                *["Interrupted; this is the map so far."] * interrupted,
            ],
        }
    if "depth" in result:
        result["valid_depth"] = round(survey.counts.with_depth / max(survey.counts.boxes, 1), 3)
    if not objects:
        result["lacking"], result["advice"] = survey.lack()
    if folder is not None:
        from spaniel.formats.documents import write_json

        result["folder"] = str(folder)
        write_json(folder / "objects.json", result)
        _write_csv(folder / "objects.csv", result["objects"])
        draw_objects(survey.trace, objects, survey.map.localizer, path.resolve().name).save(
            folder / "map.png"
        )
    return result


def _names(names: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]


def _sequence(
    path: Path, method: str, lens: Path | None, rectified: bool, for_bags: dict[str, Any]
) -> Recording:
    if method == "depth":
        raise BadFileError(path, "a sequence folder holds no depth images; the default method needs none")
    if given := [f"--{name.replace('_', '-')}" for name, value in for_bags.items() if value]:
        raise BadFileError(
            path, f"a sequence folder has its own boxes and poses, so leave out {', '.join(given)}"
        )
    if lens is None:
        return SequenceFolder(path)
    from spaniel.formats.calibration import read_calibration

    return SequenceFolder(path, read_calibration(lens, rectified)[0])


def _bag(
    stack: ExitStack, path: Path, method: str, lens: Path | None, rectified: bool, given: dict[str, Any]
) -> Recording:
    from spaniel.formats.bag_recording import BagRecording
    from spaniel.formats.bags import Bag, is_bag
    from spaniel.formats.transforms import Transforms

    if (path / "settings.yaml").is_file() and not (path / "metadata.yaml").exists():
        if not (path / "bag").is_dir():
            raise BadFileError(path, "is the folder of a run that kept no bag; run it with --record")
        path = path / "bag"
    elif path.is_dir() and not is_bag(path):
        raise BadFileError(path, "holds neither a bag nor a sequence (camera.json and frames.jsonl)")
    choices = _choices(method, lens, rectified, given)
    return BagRecording(stack.enter_context(Bag(path)), stack.enter_context(closing(Transforms())), choices)


def _choices(method: str, lens: Path | None, rectified: bool, given: dict[str, Any]) -> "Choices":
    from spaniel.formats.bag_recording import Choices
    from spaniel.formats.calibration import mount_of
    from spaniel.formats.ros_messages import frame_name

    return Choices(
        topics=given["topic"],
        detect=given["model"] is not None,
        info=given["info"],
        calibration=lens,
        rectified=rectified,
        frame=given["frame"] and frame_name(given["frame"]),
        poses=given["poses"],
        body=given["body"] and frame_name(given["body"]),
        mount=None if given["mount"] is None else mount_of(given["mount"], "--mount"),
        needs_depth=method == "depth",
        depth=given["depth"],
        depth_mount=None if given["depth_mount"] is None else mount_of(given["depth_mount"], "--depth-mount"),
    )


def _read(
    source: Recording, survey: Survey, start: float, end: float, progress: Callable[[float, float], None]
) -> bool:
    """Returns whether Ctrl-C cut it short."""
    first = None
    try:
        for done, shot in enumerate(source.shots()):
            first = shot.frame.time if first is None else first
            survey.take(shot, start <= max(shot.frame.time - first, 0.0) <= end)
            progress(done, source.frames)
    except KeyboardInterrupt:
        return True
    return False


def _plain(entry: MapObject) -> dict[str, Any]:
    return {
        "id": entry.id,
        "label": entry.label,
        "position": [round(float(value), 4) for value in entry.position],
        "sigma": round(max(entry.sigma, 1e-4), 4),
        "size": round(entry.size, 4),
        "sightings": int(entry.sightings),
        "score": round(entry.score, 3),
    }


def _write_csv(path: Path, objects: Any) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label", "x", "y", "z", "sigma", "size", "sightings", "score"])
        for each in objects:
            # A spreadsheet would run a label that starts like a formula.
            label = "'" * each["label"].lstrip().startswith(("=", "+", "-", "@")) + each["label"]
            rest = (each[key] for key in ("sigma", "size", "sightings", "score"))
            writer.writerow([each["id"], label, *each["position"], *rest])
