"""Sequence folders: `camera.json`, and `frames.jsonl` with a pose and boxes on each line."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spaniel.errors import BadFileError, LimitError
from spaniel.formats.recording import Loaded, Shot, is_pose
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame

CAMERA, FRAMES = "camera.json", "frames.jsonl"
_MOST_BYTES, _MOST_PIXELS = 1_000_000, 1e6
_LEAST = {"width": 1.0, "height": 1.0, "fx": 2.0, "fy": 2.0, "cx": -_MOST_PIXELS, "cy": -_MOST_PIXELS}
_INDEX = np.dtype([("offset", int), ("line", int), ("t", float), ("position", float, 3)])


def is_sequence(path: Path) -> bool:
    return path.name in (CAMERA, FRAMES) or (path / CAMERA).exists() or (path / FRAMES).exists()


def read_camera(path: Path) -> Intrinsics:
    """Checked without pydantic, whose import would take a fifth of a short command's time."""
    if not path.is_file():
        raise BadFileError(path, f"is missing. It gives the camera's {', '.join(_LEAST)}")
    if (size := path.stat().st_size) > _MOST_BYTES:
        raise LimitError(str(path), size, _MOST_BYTES, "bytes")
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BadFileError(path, f"is not JSON ({error})") from error
    if not isinstance(values, dict):
        raise BadFileError(path, f"must be one JSON object with {', '.join(_LEAST)}")
    numbers = [_number(values.get(key)) for key in _LEAST]
    for (key, least), number in zip(_LEAST.items(), numbers, strict=True):
        if not least <= number <= _MOST_PIXELS:
            found = f"is {values[key]!r:.40}" if key in values else "is missing"
            raise BadFileError(path, f'"{key}" {found}; it is in pixels, from {least:g} to {_MOST_PIXELS:g}')
    given = values.get("distortion") or []
    lens = tuple(map(_number, given if isinstance(given, list) else [None]))
    if len(lens) not in (0, 4, 5, 8, 12, 14) or not all(map(math.isfinite, lens)):
        raise BadFileError(path, '"distortion" must be the numbers k1, k2, p1, p2 and k3')
    width, height, fx, fy, cx, cy = numbers
    return Intrinsics(round(width), round(height), fx, fy, cx, cy, lens)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


class SequenceFolder:
    """A `Recording`. It is streamed, and indexed (48 bytes a frame) only if its stamps are out of order."""

    def __init__(self, path: Path, camera: Intrinsics | None = None) -> None:
        folder = path if path.is_dir() else path.parent
        self._file = folder / FRAMES
        if not self._file.is_file():
            raise BadFileError(self._file, "is missing. It gives t, position, quaternion and detections")
        self._camera = camera or read_camera(folder / CAMERA)
        self._warnings: dict[str, str] = {}
        self.source: dict[str, object] = {}
        self.frames, self._ordered, latest, unposed = 0, True, -math.inf, 0
        for _, line, record in self._records():
            self.frames += 1
            if (placed := self._placed(record, line)) is None:
                unposed += 1
            else:
                self._ordered &= placed[0] >= latest
                latest = placed[0]
        if unposed:
            self._warnings["poses"] = (
                f"{unposed} of {self.frames} frames have no valid pose, and were left out."
            )

    def warnings(self) -> list[str]:
        return list(self._warnings.values())

    def shots(self) -> Iterator[Shot]:
        records = self._records() if self._ordered else self._reordered()
        for _, line, record in records:
            if (placed := self._placed(record, line)) is not None:
                time, numbers = placed
                frame = Frame("camera", time, self._camera, Pose.from_xyzw(numbers[:3], numbers[3:]))
                yield Shot(frame, partial(self._load, frame, record, line))

    def _records(self) -> Iterator[tuple[int, int, Any]]:
        """The offset, line number and content of each frame."""
        with self._file.open("rb") as file:
            offset = 0
            for line, text in enumerate(file, 1):
                if text.strip():
                    try:
                        yield offset, line, json.loads(text)
                    except (ValueError, RecursionError) as error:
                        if text.endswith(b"\n") or line == 1:
                            raise self._bad(line, "is not one JSON object in UTF-8") from error
                        self._warnings["cut"] = f"{FRAMES} is truncated in line {line}; the rest was used."
                offset += len(text)

    def _reordered(self) -> Iterator[tuple[int, int, Any]]:
        """Either the lines are shuffled or the clock jumped. The true order makes the shorter camera path."""
        index = np.fromiter(
            (
                (offset, line, placed[0], placed[1][:3])
                for offset, line, record in self._records()
                if (placed := self._placed(record, line))
            ),
            _INDEX,
        )
        by_time = index[np.argsort(index["t"], kind="stable")]
        stamps = np.unique(index["t"][np.isfinite(index["t"])])
        repeated = len(stamps) < len(index) / 1.5
        if not repeated and np.isfinite(index["t"]).all() and _length(by_time) < 1.001 * _length(index):
            index, remedy = by_time, "the frames were sorted by them"
        else:
            step = np.median(np.diff(stamps)) if len(stamps) > 1 else 1.0
            even = repeated or len(stamps) < len(index)
            index["t"], remedy = step * np.arange(len(index)) if even else stamps, "the lines' order was kept"
        self._warnings["order"] = f"The stamps are out of order; {remedy}."
        with self._file.open("rb") as file:
            for row in index:
                file.seek(offset := int(row["offset"]))
                yield offset, int(row["line"]), json.loads(file.readline()) | {"t": float(row["t"])}

    def _placed(self, record: Any, line: int) -> tuple[float, list[float]] | None:
        """A frame's time and the seven numbers of its pose, or None if it was taken with no pose."""
        if not isinstance(record, dict):
            raise self._bad(line, "is not one JSON object")
        numbers = self._numbers(record, "position", 3, line) + self._numbers(record, "quaternion", 4, line)
        try:
            time = math.nan if record["t"] is None else float(record["t"])
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise self._bad(line, 'needs "t", in seconds') from error
        return (time, numbers) if is_pose(numbers) else None

    def _load(self, frame: Frame, record: dict[str, Any], line: int) -> Loaded:
        found = []
        try:
            for item in record.get("detections") or ():
                x0, y0, x1, y1 = self._numbers(item, "box", 4, line)
                score = 1.0 if item.get("score") is None else float(item["score"])
                found.append(Detection(str(item["label"]).strip(), score, (x0, y0, x1, y1)))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise self._bad(line, 'needs "detections" as a list, each with label, score and box') from error
        return frame, found

    def _numbers(self, record: Any, key: str, count: int, line: int) -> list[float]:
        """JSON has no NaN, so many writers put null in its place."""
        try:
            values = [None] * count if record[key] is None else record[key]
            if isinstance(values, list) and len(values) == count:
                return [math.nan if value is None else float(value) for value in values]
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise self._bad(line, f'needs "{key}" as a list of {count} numbers')

    def _bad(self, line: int, problem: str) -> BadFileError:
        return BadFileError(self._file, f"line {line} {problem}")


def _length(index: Array) -> float:
    return float(np.linalg.norm(np.diff(index["position"], axis=0), axis=1).sum())
