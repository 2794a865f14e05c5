"""Poses, camera models and rays.

A transform's name holds both frames, destination first: `T_world_camera = T_world_body @ T_body_camera`.
"""

from spaniel.geometry.camera import Intrinsics
from spaniel.geometry.pose import Array, Pose, rotation_about, wrap

__all__ = ["Array", "Intrinsics", "Pose", "rotation_about", "wrap"]
