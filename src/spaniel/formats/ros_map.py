"""Floor plans in the format of ROS's map_server."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from spaniel.errors import BadFileError, LimitError
from spaniel.formats.documents import checked, read_yaml
from spaniel.geometry import Array, Pose

MAX_CELLS = 100_000_000
_SAVED_UNKNOWN = 205
"""The grey in which map_saver writes unknown cells."""


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    image: str
    resolution: float = Field(ge=0.001, le=1.0)
    origin: tuple[float, float, float]
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())] = (
        "trinary"
    )


@dataclass(frozen=True, eq=False)
class FloorPlan:
    free: Array
    """bool (rows, columns), with row 0 at the lowest y. Unknown cells are not free."""
    resolution: float
    T_map_plan: Pose
    """The corner of cell [0, 0] in the map's frame."""


def read_map(path: Path) -> FloorPlan:
    """Read a map's yaml and its image."""
    if path.is_dir() or path.suffix.lower() in (".pgm", ".png"):
        raise BadFileError(path, "a map is named by its .yaml file, which gives the image and its scale")
    header = checked(_Header, read_yaml(path), path)
    grey, opaque = _read_image(_image_path(path, header.image))
    levels = np.arange(256)
    occupancy = levels / 100 if header.mode == "raw" else levels / 255 if header.negate else 1 - levels / 255
    is_free = (occupancy <= header.free_thresh) & (occupancy < header.occupied_thresh)
    if header.mode == "trinary":
        # A saved free_thresh of 0.25 would otherwise turn all that was never mapped into floor.
        is_free[255 - _SAVED_UNKNOWN if header.negate else _SAVED_UNKNOWN] = False
    free = is_free[grey] & opaque
    if not free.any():
        raise BadFileError(path, 'the map has no free cell; check "negate", "mode" and "free_thresh"')
    return FloorPlan(free[::-1], header.resolution, Pose.from_planar(*header.origin))


def _image_path(path: Path, written: str) -> Path:
    """The image where the yaml says, or else the file of that name beside the yaml."""
    for candidate in (path.parent / written, path.parent / PureWindowsPath(written).name):
        if candidate.is_file():
            return candidate
    raise BadFileError(path, f'its image "{written}" is neither there nor beside the yaml')


def _read_image(path: Path) -> tuple[Array, Array | bool]:
    """Grey levels, and where the image is fully opaque."""
    # Pillow's own size guard would warn below our limit, and hide the size above it.
    guard, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            if (cells := image.width * image.height) > MAX_CELLS:
                raise LimitError(str(path), cells, MAX_CELLS, "cells")
            if image.mode.startswith("I"):
                return np.rint(np.asarray(image) / np.float32(257)).astype(np.uint8), True
            if image.mode == "L" and not image.has_transparency_data:
                return np.asarray(image), True
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError) as error:
        raise BadFileError(path, f"not a readable image ({error})") from error
    finally:
        Image.MAX_IMAGE_PIXELS = guard
    return (pixels[..., :3].sum(axis=2, dtype=np.uint16) // 3).astype(np.uint8), pixels[..., 3] == 255


def write_map(path: Path, plan: FloorPlan) -> None:
    """Write a map's yaml, and its image beside it."""
    image, (x, y, yaw) = path.with_suffix(".png"), plan.T_map_plan.planar
    Image.fromarray(plan.free[::-1]).convert("L").save(image, compress_level=1)
    path.write_text(
        f"image: {image.name}\nresolution: {plan.resolution:.17f}\norigin: [{x:.17f}, {y:.17f}, {yaw:.17f}]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n",
        encoding="utf-8",
    )
