"""What a user may supply where a recording lacks it: a ROS calibration file, and a camera's mount."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.documents import checked, read_yaml
from spaniel.formats.recording import is_pose
from spaniel.formats.ros_messages import camera_from_matrices
from spaniel.geometry import Intrinsics, Pose
from spaniel.geometry.pose import rotation_about

FORWARD = "0,0,0,-0.5,0.5,-0.5,0.5"
"""The mount of a camera at a body's origin that looks along its x axis."""
_IN_FILE = {
    "width": "image_width",
    "height": "image_height",
    "k": "camera_matrix",
    "d": "distortion_coefficients",
    "r": "rectification_matrix",
    "p": "projection_matrix",
}


def _data(matrix: Any) -> Any:
    return matrix.get("data") if isinstance(matrix, dict) else matrix


_Matrix = Annotated[list[float], BeforeValidator(_data)]


class _Calibration(BaseModel):
    image_width: int = Field(gt=0)
    image_height: int = Field(gt=0)
    camera_matrix: _Matrix = Field(min_length=9, max_length=9)
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Matrix = []
    rectification_matrix: _Matrix = Field(default=[0.0] * 9, min_length=9, max_length=9)
    projection_matrix: _Matrix = Field(default=[0.0] * 12, min_length=12, max_length=12)


def read_calibration(path: Path, rectified: bool = False) -> tuple[Intrinsics, Pose]:
    """The camera and its pose in the optical frame, from a camera_calibration file or a CameraInfo's fields."""
    fields = {str(key).lower(): value for key, value in read_yaml(path).items()}
    file = checked(_Calibration, {_IN_FILE.get(key, key): value for key, value in fields.items()}, path)
    try:
        return camera_from_matrices(
            (file.image_width, file.image_height),
            file.camera_matrix,
            file.distortion_coefficients,
            file.distortion_model,
            file.rectification_matrix,
            file.projection_matrix,
            rectified,
        )
    except SpanielError as error:
        raise BadFileError(path, str(error)) from error


def mount_of(mount: Pose | str | Sequence[float], option: str) -> Pose:
    """From x y z qx qy qz qw, or x y z roll pitch yaw in radians as a URDF has them."""
    if isinstance(mount, Pose):
        return mount
    try:
        parts = re.split(r"[\s,;]+", mount.strip(" ()[]")) if isinstance(mount, str) else mount
        numbers = [float(part) for part in parts]
    except ValueError:
        numbers = []
    if len(numbers) == 7 and is_pose(numbers) and abs(math.hypot(*numbers[3:]) - 1) < 0.05:
        return Pose.from_xyzw(numbers[:3], numbers[3:])
    if len(numbers) == 6 and is_pose([*numbers, 1.0]) and max(map(abs, numbers[3:])) <= math.tau:
        roll, pitch, yaw = numbers[3:]
        turn = rotation_about("z", yaw) @ rotation_about("y", pitch) @ rotation_about("x", roll)
        return Pose(turn).shifted(numbers[:3])
    raise SpanielError(
        f'{option} is "{mount}". Give x,y,z,qx,qy,qz,qw with a unit quaternion, '
        "or x,y,z,roll,pitch,yaw in radians."
    )
