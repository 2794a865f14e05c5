"""What autonomy may ask of a robot."""

from spaniel.robot.frame import Frame
from spaniel.robot.protocols import (
    Arm,
    ArmState,
    Base,
    BaseState,
    Camera,
    Clock,
    Footprint,
    ForceSensor,
    Gripper,
    GripperShape,
    GripperState,
    Kinematics,
    Motion,
    RayCaster,
    Robot,
    Status,
)

__all__ = [
    "Arm",
    "ArmState",
    "Base",
    "BaseState",
    "Camera",
    "Clock",
    "Footprint",
    "ForceSensor",
    "Frame",
    "Gripper",
    "GripperShape",
    "GripperState",
    "Kinematics",
    "Motion",
    "RayCaster",
    "Robot",
    "Status",
]
