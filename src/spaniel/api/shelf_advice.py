"""Advice on taking a book, from a user's own RGB-D image."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2

from spaniel.api.shelf_methods import load_segmenter, load_target
from spaniel.errors import SpanielError
from spaniel.formats.documents import write_json
from spaniel.formats.images import write_image
from spaniel.formats.rgbd import read_rgbd
from spaniel.formats.run_folder import new_run_folder
from spaniel.geometry import Array, Intrinsics
from spaniel.manipulation.shelf import advice
from spaniel.manipulation.shelf.naming import ByPixel, Wanted
from spaniel.perception.segmenters import Segmenter
from spaniel.robot import Frame, GripperShape
from spaniel.robot.ur5e import Jaw
from spaniel.view.shelf_pictures import draw_step

_LONGEST_SIDE = 960
"""A larger image is shrunk to this, at which a pixel is already under a millimetre of the shelf."""


def advise(
    colour: str | Path | Array,
    depth: str | Path | Array,
    camera: str | Path | Intrinsics,
    target: str | int | Path | Wanted = "red",
    *,
    segmenter: str | Segmenter = "network",
    model: str | Path | None = None,
    depth_unit: float | None = None,
    yaw: float | None = None,
    pitch: float | None = None,
    gripper: GripperShape | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """The next move towards holding a book, in the camera's optical frame. It is also drawn in a run folder.

    The arguments are those of `spaniel advise`, and the images may also be arrays.

    Args:
        gripper: the shape of your own gripper; by default the simulated parallel jaw.
    """
    if (yaw is None) != (pitch is None) or not all(abs(angle or 0) < 80 for angle in (yaw, pitch)):
        raise SpanielError("Give both --yaw and --pitch, in degrees from -80 to 80, or neither.")
    images = [Path(image) if isinstance(image, str) else image for image in (colour, depth)]
    whole, wanted = read_rgbd(images[0], images[1], camera, depth_unit), load_target(target)
    frame = _shrunk(whole)
    if isinstance(wanted, ByPixel):
        wanted.check_inside(whole.intrinsics)
        scale = frame.intrinsics.width / whole.intrinsics.width
        wanted = ByPixel(wanted.x * scale, wanted.y * scale)
    segment = load_segmenter(segmenter, model, wanted)
    folder = new_run_folder(None if out is None else Path(out), "advice")
    assert frame.image is not None
    turned = None if yaw is None else advice.camera_turned(math.radians(yaw), math.radians(pitch or 0))
    step, attempt = advice.advise(frame, segment(frame.image), wanted, gripper or Jaw(), turned)
    ahead = step.view.T_deck_camera.rotation[:, 2]
    record = step.record(step.view.T_deck_camera.inverse(), whole.intrinsics)
    result = {
        "outcome": attempt.outcome,
        "reason": attempt.reason,
        **{key: record[key] for key in ("books", "target", "move")},
        "yaw": round(math.degrees(math.atan2(ahead[1], ahead[0])), 1),
        "pitch": round(-math.degrees(math.asin(ahead[2])), 1),
        "picture": str(folder / "advice.png"),
    }
    write_image(folder / "advice.png", draw_step(step, _LONGEST_SIDE))
    write_json(folder / "result.json", result)
    return result


def _shrunk(frame: Frame) -> Frame:
    lens = frame.intrinsics
    if (scale := _LONGEST_SIDE / max(lens.width, lens.height)) >= 1:
        return frame
    assert frame.image is not None and frame.depth is not None
    size = math.ceil(lens.width * scale), math.ceil(lens.height * scale)
    return replace(
        frame,
        intrinsics=lens.resized(*size),
        image=cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA),
        depth=cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST_EXACT),
    )
