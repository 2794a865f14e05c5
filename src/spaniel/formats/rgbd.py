"""One RGB-D frame as three files: a colour image, a depth image and the camera's intrinsics."""

import math
import re
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from spaniel.errors import BadFileError, LimitError, SpanielError
from spaniel.formats.calibration import read_calibration
from spaniel.formats.documents import MAX_BYTES, write_json
from spaniel.formats.images import MAX_PIXELS, image_size, read_image, write_image
from spaniel.formats.sequences import read_camera
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.robot import Frame

_NEAREST, _FURTHEST = 0.1, 3.0
"""Metres between which the median depth of a view of a shelf must lie."""
_FORMS = "Give fx,fy,cx,cy, a camera.json, a ROS camera_info YAML, or a text file with the 3 x 3 matrix"


def write_rgbd(folder: Path, frame: Frame) -> None:
    """Write eye.png, depth.png (16 bits, millimetres) and camera.json."""
    assert frame.image is not None and frame.depth is not None
    millimetres = np.rint(1000 * frame.depth).clip(0, 65535).astype(np.uint16)
    write_image(folder / "eye.png", frame.image)
    write_image(folder / "depth.png", millimetres)
    write_json(folder / "camera.json", asdict(frame.intrinsics))


def read_rgbd(
    colour: Path | Array, depth: Path | Array, camera: str | Path | Intrinsics, unit: float | None = None
) -> Frame:
    """A frame in the camera's own coordinates, from files or arrays.

    Args:
        depth: registered to the colour image. It may be smaller or larger, with the same shape.
        unit: the metres of one step of depth; by default 0.001 for whole numbers and 1 for others.
    """
    image = read_image(colour) if isinstance(colour, Path) else np.ascontiguousarray(colour)
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise SpanielError(f"The colour image is {image.dtype} {image.shape}; it must be uint8 (H, W, 3).")
    height, width, _ = image.shape
    source = depth if isinstance(depth, Path) else "The depth image"
    metres = _metres(_read_depth(depth) if isinstance(depth, Path) else np.asarray(depth), unit, source)
    if not _same_shape(metres.shape[::-1], (width, height)):
        raise BadFileError(
            source,
            f"is {metres.shape[1]} x {metres.shape[0]} and the colour image {width} x {height}. "
            "Save depth that is aligned to the colour image",
        )
    lens = camera if isinstance(camera, Intrinsics) else read_intrinsics(str(camera), width, height)
    if not _same_shape((lens.width, lens.height), (width, height)):
        raise SpanielError(
            f"The intrinsics are for {lens.width} x {lens.height} pixels; the image has {width} x {height}."
        )
    lens = lens.resized(width, height)
    focused = all(width / 10 < focal < 20 * width for focal in (lens.fx, lens.fy))
    if not (focused and 0.2 < lens.cx / width < 0.8 and 0.2 < lens.cy / height < 0.8):
        raise SpanielError(
            f"fx, fy, cx, cy = {lens.fx:g}, {lens.fy:g}, {lens.cx:g}, {lens.cy:g} do not fit an image of "
            f"{width} x {height}. Give them in its pixels."
        )
    metres = cv2.resize(metres, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return Frame("camera", 0.0, lens, Pose(), image, metres)


def _same_shape(a: tuple[int, ...], b: tuple[int, int]) -> bool:
    return math.isclose(a[0] * b[1], a[1] * b[0], rel_tol=0.01)


def _read_depth(path: Path) -> Array:
    try:
        if path.suffix.lower() == ".npy":
            values: Array = np.load(path, mmap_mode="r")
            if values.size > MAX_PIXELS:
                raise LimitError(str(path), values.size, MAX_PIXELS, "pixels")
            return np.array(values)
        image_size(path)  # It refuses what is no image, or too large.
        with Image.open(path) as picture:
            return np.asarray(picture)
    except (OSError, ValueError, EOFError) as error:
        raise BadFileError(path, getattr(error, "strerror", None) or f"cannot be read ({error})") from error


def _metres(values: Array, unit: float | None, source: str | Path) -> Array:
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize < 2:
        raise BadFileError(
            source, "is a picture, not depth values. Give a 16-bit PNG, a float TIFF or a .npy array"
        )
    if unit is None:
        unit = 1.0 if values.dtype.kind == "f" else 0.001
    elif not 0 < unit < math.inf:
        raise SpanielError(f"--depth-unit is {unit:g}, but must be above 0.")
    valid = np.isfinite(values) & (values > 0) & (values != 65535)
    if not valid.any():
        raise BadFileError(source, "holds no depth reading")
    median = float(np.median(values[valid])) * unit
    if not _NEAREST < median < _FURTHEST:
        raise BadFileError(
            source,
            f"its median depth is {median:.3g} m at a unit of {unit:g} m; a shelf must be {_NEAREST:g} to "
            f"{_FURTHEST:g} m away. Give --depth-unit, such as 0.001 for millimetres",
        )
    return (np.where(valid, values, 0) * unit).astype(np.float32)


def read_intrinsics(text: str, width: int, height: int) -> Intrinsics:
    """Intrinsics from four numbers or a file. The size is assumed where they do not give one."""
    path = Path(text).expanduser()
    if path.suffix.lower() == ".json":
        return read_camera(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _from_opencv(read_calibration(path)[0])
    if path.is_file():
        if (size := path.stat().st_size) > MAX_BYTES:
            raise LimitError(str(path), size, MAX_BYTES, "bytes")
        text = re.sub("#.*", "", path.read_text("utf-8-sig", "replace"))
    try:
        numbers = [float(word) for word in re.findall(r"[^\s,;()\[\]]+", text)]
    except ValueError:
        numbers = []
    if numbers[6:9] == [0, 0, 1]:
        numbers = [numbers[index] for index in (0, 4, 2, 5)]
    if len(numbers) != 4:
        raise SpanielError(f'No intrinsics in "{path}". {_FORMS}.')
    fx, fy, cx, cy = numbers
    return _from_opencv(Intrinsics(width, height, fx, fy, cx, cy))


def _from_opencv(lens: Intrinsics) -> Intrinsics:
    """OpenCV and ROS put a pixel's centre at whole coordinates, and Spaniel half a pixel further."""
    return replace(lens, cx=lens.cx + 0.5, cy=lens.cy + 0.5)
