"""Stamps, poses, calibrations and detections, from and to ROS messages. Nothing here knows of files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spaniel.errors import SpanielError
from spaniel.formats import ros_types
from spaniel.formats.ros_types import build
from spaniel.geometry import Intrinsics, Pose
from spaniel.perception.detection import Detection

_WIDEST_FISHEYE = math.radians(75)


def stamp_of(header: Any) -> int:
    """Nanoseconds."""
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


def frame_name(name: str) -> str:
    """tf takes "/odom" and "odom" for one frame."""
    return name.strip().lstrip("/")


def pose_numbers(pose: Any) -> tuple[float, ...]:
    """x y z qx qy qz qw of a Transform, a Pose, or a message that wraps a Pose."""
    while hasattr(pose, "pose"):
        pose = pose.pose
    p, q = (
        (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
    )
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def detections_of(message: Any) -> list[Detection]:
    """The boxes of a Detection2DArray in any distribution's layout, each with its likeliest class."""
    found = []
    for item in message.detections:
        guesses = [getattr(result, "hypothesis", result) for result in item.results]
        label, score = "object", 1.0
        if guesses:
            best = max(guesses, key=lambda guess: guess.score)
            # Many publishers leave the score unset.
            label, score = str(best.class_id if hasattr(best, "class_id") else best.id), best.score or 1.0
        box = item.bbox
        centre = getattr(box.center, "position", box.center)
        turn = box.center.theta if math.isfinite(box.center.theta) else 0.0
        cosine, sine = abs(math.cos(turn)) / 2, abs(math.sin(turn)) / 2
        across, down = cosine * box.size_x + sine * box.size_y, sine * box.size_x + cosine * box.size_y
        corners = centre.x - across, centre.y - down, centre.x + across, centre.y + down
        found.append(Detection(label or "object", score, corners))
    return found


def camera_of(info: Any, rectified: bool = False) -> tuple[Intrinsics, Pose]:
    """The camera of a CameraInfo's raw or rectified images, and its pose in the header's frame."""
    k, d, r, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdrp")
    camera, offset = camera_from_matrices(
        (info.width, info.height), k, d, info.distortion_model, r, p, rectified
    )
    if (roi := info.roi).width and roi.height:
        camera = replace(
            camera,
            width=roi.width,
            height=roi.height,
            cx=camera.cx - roi.x_offset,
            cy=camera.cy - roi.y_offset,
        )
    size = camera.width // max(info.binning_x, 1), camera.height // max(info.binning_y, 1)
    return camera.resized(*size), offset


def camera_from_matrices(
    size: tuple[int, int],
    k: Sequence[float],
    d: Sequence[float],
    model: str,
    r: Sequence[float],
    p: Sequence[float],
    rectified: bool,
) -> tuple[Intrinsics, Pose]:
    """The same from ROS's K, D, R and P, row by row."""
    if not (min(size) > 0 and k[0] > 0 and k[4] > 0 and np.isfinite([*k, *d, *r, *p]).all()):
        raise SpanielError("the camera is not calibrated: its size or focal length is zero, or not a number")
    if rectified and p[0] > 0 and p[5] > 0:
        turn = np.reshape(r, (3, 3)).T if any(r) else np.eye(3)
        offset = Pose(turn, turn @ [-p[3] / p[0], -p[7] / p[5], 0.0])
        return Intrinsics(*size, float(p[0]), float(p[5]), float(p[2]), float(p[6])), offset
    camera = Intrinsics(*size, float(k[0]), float(k[4]), float(k[2]), float(k[5]))
    if rectified:
        return camera, Pose()
    if model.lower() in ("equidistant", "fisheye", "kannala_brandt"):
        return replace(camera, distortion=_rational_from_fisheye(camera, d)), Pose()
    if not any(d):
        return camera, Pose()
    if model.lower() not in ("", "plumb_bob", "rational_polynomial", "radtan") or len(d) > 14:
        raise SpanielError(
            f'the lens model "{model}" is not one of plumb_bob, rational_polynomial and equidistant'
        )
    return replace(camera, distortion=opencv_distortion(d)), Pose()


def opencv_distortion(values: Sequence[float]) -> tuple[float, ...]:
    """Up to 14 coefficients, padded with zeros to a length that OpenCV takes."""
    length = next(length for length in (5, 8, 12, 14) if length >= len(values))
    return (*map(float, values), *[0.0] * (length - len(values)))


def _rational_from_fisheye(camera: Intrinsics, d: Sequence[float]) -> tuple[float, ...]:
    """Fit OpenCV's rational lens to an equidistant one, over the angles that the image holds."""
    corner = math.hypot(camera.width / camera.fx, camera.height / camera.fy) / 2
    angles = np.linspace(0.01, min(1.2 * corner, _WIDEST_FISHEYE), 100)
    radii = np.tan(angles)
    shrink = angles * np.polyval([*d[::-1], 1.0], angles**2) / radii
    powers = radii[:, None] ** np.array([2, 4, 6])
    weight = 1 / (1 + radii**2) ** 2
    terms = np.hstack([powers, -shrink[:, None] * powers]) * weight[:, None]
    k1, k2, k3, k4, k5, k6 = np.linalg.lstsq(terms, (shrink - 1) * weight)[0].tolist()
    return k1, k2, 0.0, 0.0, k3, k4, k5, k6


def header(time: float, frame: str) -> Any:
    seconds, nanoseconds = divmod(round(time * 1e9), 10**9)
    stamp = build("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)
    return build("std_msgs/Header", stamp=stamp, frame_id=frame)


def tf_message(time: float, links: Iterable[tuple[str, str, Pose]]) -> Any:
    """A TFMessage, from each link's parent, child and T_parent_child."""
    transforms = [
        build(
            "geometry_msgs/TransformStamped",
            header=header(time, parent),
            child_frame_id=child,
            transform=build(
                "geometry_msgs/Transform",
                translation=build("geometry_msgs/Vector3", **dict(zip("xyz", pose.position, strict=True))),
                rotation=build("geometry_msgs/Quaternion", **dict(zip("xyzw", pose.xyzw, strict=True))),
            ),
        )
        for parent, child, pose in links
    ]
    return build(ros_types.TF, transforms=transforms)


def camera_info_message(head: Any, camera: Intrinsics) -> Any:
    return build(
        ros_types.CAMERA_INFO,
        header=head,
        height=camera.height,
        width=camera.width,
        distortion_model="rational_polynomial" if len(camera.distortion) > 5 else "plumb_bob",
        d=np.array(opencv_distortion(camera.distortion)),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([camera.matrix, np.zeros(3)]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=build(
            "sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
        ),
    )
