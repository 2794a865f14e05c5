"""Poses, vectors and times, from and to the messages of Spot's API."""

from typing import Any

import numpy as np
from bosdyn.client.frame_helpers import get_a_tform_b
from numpy.typing import ArrayLike

from spaniel.geometry import Array, Pose

WORLD = "vision"
WRIST = "arm0.link_wr1"


def vector_of(message: Any) -> Array:
    return np.array([message.x, message.y, message.z])


def vector_fields(vector: ArrayLike) -> dict[str, float]:
    """The fields of a Vec3 or a Vec2."""
    return dict(zip("xyz", np.asarray(vector, float).tolist(), strict=False))


def pose_of(message: Any) -> Pose:
    """An SE3Pose. One whose rotation was left unset is not turned."""
    q = message.rotation
    wxyz = (q.w, q.x, q.y, q.z)
    return Pose.from_wxyz(vector_of(message.position), wxyz if any(wxyz) else (1, 0, 0, 0))


def pose_fields(pose: Pose) -> dict[str, Any]:
    """The fields of an SE3Pose."""
    rotation = dict(zip("wxyz", pose.wxyz.tolist(), strict=True))
    return {"position": vector_fields(pose.position), "rotation": rotation}


def transform(snapshot: Any, a: str, b: str) -> Pose:
    """`T_a_b` in a frame tree of any shape. Raises KeyError if the tree lacks either frame."""
    if (found := get_a_tform_b(snapshot, a, b, validate=False)) is None:
        raise KeyError(f'no transform from "{b}" to "{a}"')
    return pose_of(found)


def seconds_of(message: Any) -> float:
    """A Timestamp or a Duration."""
    return float(message.seconds + message.nanos * 1e-9)


def time_fields(seconds: float) -> dict[str, int]:
    """The fields of a Timestamp or a Duration."""
    whole = int(seconds)
    return {"seconds": whole, "nanos": int((seconds - whole) * 1e9)}
