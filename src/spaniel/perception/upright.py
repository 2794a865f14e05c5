"""Detection in frames from cameras that are mounted sideways or upside down."""

import math
from dataclasses import replace

import cv2
import numpy as np

from spaniel.geometry import Array, Intrinsics, Pose, rotation_about
from spaniel.perception.boxes import as_box
from spaniel.perception.detection import Detection, Detector
from spaniel.robot import Frame

_STEEPEST = math.radians(70)
"""A camera pitched further than this sees no horizon, so no side of its image is the top."""


def quarter_turns(T_world_camera: Pose) -> int:
    """How many anticlockwise quarter turns make this camera's image upright, with world z up."""
    right, down, _ = T_world_camera.rotation[2]
    if math.hypot(right, down) < math.cos(_STEEPEST):
        return 0
    return round(math.atan2(right, -down) / (math.pi / 2)) % 4


def upright(frame: Frame) -> Frame:
    """The frame of the same camera, rolled by quarter turns until it is upright."""
    for _ in range(quarter_turns(frame.T_world_camera)):
        old, pose = frame.intrinsics, frame.T_world_camera
        bend = list(old.distortion)
        bend[2:4] = (-bend[3], bend[2]) if bend else ()
        lens = Intrinsics(old.height, old.width, old.fy, old.fx, old.cy, old.width - old.cx, tuple(bend))
        image, depth = (
            None if each is None else np.ascontiguousarray(np.rot90(each))
            for each in (frame.image, frame.depth)
        )
        frame = Frame(
            frame.camera, frame.time, lens, pose @ Pose(rotation_about("z", math.pi / 2)), image, depth
        )
    return frame


def detect_in_frame(detector: Detector, frame: Frame, masks: bool = False) -> list[Detection]:
    """Run `detector` on the upright image. Boxes and masks come back in the frame's own pixels."""
    if frame.image is None:
        return []
    return detect_turned(detector, frame.image, quarter_turns(frame.T_world_camera), masks)


def detect_in_part(
    detector: Detector, frame: Frame, part: tuple[slice, slice], zoom: int = 1
) -> list[Detection]:
    """The same for some rows and columns of a frame, enlarged."""
    assert frame.image is not None
    image = cv2.resize(frame.image[part], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    corner = np.tile([part[1].start, part[0].start], 2)
    found = detect_in_frame(detector, replace(frame, image=image))
    return [replace(one, box=as_box(np.divide(one.box, zoom) + corner)) for one in found]


def detect_turned(detector: Detector, image: Array, turns: int, masks: bool = False) -> list[Detection]:
    """The same for an image that is upright after so many (0 to 3) anticlockwise quarter turns."""
    if turns == 0:
        return detector.detect(image, masks)
    upright = np.ascontiguousarray(np.rot90(image, turns))
    return [_turned_back(found, turns, *upright.shape[:2]) for found in detector.detect(upright, masks)]


def _turned_back(found: Detection, turns: int, height: int, width: int) -> Detection:
    x0, y0, x1, y1 = found.box
    for _ in range(turns):
        x0, y0, x1, y1 = height - y1, x0, height - y0, x1
        height, width = width, height
    mask = None if found.mask is None else np.ascontiguousarray(np.rot90(found.mask, -turns))
    return replace(found, box=(x0, y0, x1, y1), mask=mask)
