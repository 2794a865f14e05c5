"""One picture and where it was taken from."""

from dataclasses import dataclass

from spaniel.geometry import Array, Intrinsics, Pose


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """An image as the sensor gives it, which may be sideways, with the pose at its exposure."""

    camera: str
    time: float
    """The moment of exposure on the robot's clock, which is earlier than the frame's arrival."""
    intrinsics: Intrinsics
    T_world_camera: Pose
    image: Array | None = None
    """uint8, RGB (H, W, 3) or grey (H, W)."""
    depth: Array | None = None
    """float32 (H, W), metres along z, 0 for no reading. With an image, it is registered to that image."""
