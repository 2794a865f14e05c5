"""The protocols that a robot implements.

Commands never block. Each takes a `deadline` on the robot's clock, at which the robot stops by itself, and
returns a `Motion`. A new command to a part replaces the one that the part is following. Commands and readings
may both be late.

"World" is the robot's own fixed frame. Its z is up, but the floor is not at z = 0. The hand frame has x out
of the jaws, and the jaws close along its z.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol, runtime_checkable

from spaniel.errors import UnknownNameError
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.robot.frame import Frame


class Clock(Protocol):
    def now(self) -> float:
        """Seconds of robot time."""

    def sleep(self, seconds: float) -> None:
        """Let robot time pass. In simulation nothing else advances it."""


class Status(Enum):
    RUNNING = "running"
    DONE = "done"
    BLOCKED = "blocked"
    """Stopped short: something is in the way, the goal is out of reach or the force limit was met."""
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    """Cancelled, or replaced by a newer command."""


class Motion(Protocol):
    """The handle of one command."""

    def status(self) -> Status: ...

    def cancel(self) -> None:
        """Stop the part if it is still following this command."""


class Camera(Protocol):
    @property
    def intrinsics(self) -> Intrinsics: ...

    @property
    def on_hand(self) -> bool:
        """Whether the camera moves with the hand rather than with the body."""

    @property
    def T_mount_camera(self) -> Pose:
        """The optical frame in the hand frame, or else in the body frame (the world, if there is no base)."""

    def capture(self) -> Frame | None:
        """The newest frame, or None if the camera is silent."""


@dataclass(frozen=True, slots=True)
class Footprint:
    """The rectangle that the base covers, centred on the body frame."""

    length: float
    width: float


@dataclass(frozen=True, slots=True)
class Speeds:
    """A base's limits, in metres, radians and seconds. It walks backwards as fast as sideways."""

    forward: float
    sideways: float
    turn: float
    acceleration: float


@dataclass(frozen=True, eq=False, slots=True)
class BaseState:
    T_world_body: Pose
    velocity: Array
    """x, y and yaw rates in the world."""
    floor: float
    """The world z of the floor under the robot."""


class Base(Protocol):
    @property
    def footprint(self) -> Footprint: ...

    @property
    def speeds(self) -> Speeds: ...

    def state(self) -> BaseState: ...

    def follow(self, path: Array, deadline: float) -> Motion:
        """Walk through closely spaced world poses (N, 3) of x, y and yaw, and stop on the last.

        The robot joins the path where it is nearest, so a path can be renewed or replaced while walking.
        """

    def stop(self) -> None: ...


class Kinematics(Protocol):
    """An arm's geometry, in the frame of the body that carries it."""

    def forward(self, joints: Array) -> Pose:
        """`T_body_hand` at these joint angles."""

    def inverse(self, T_body_hand: Pose, near: Array) -> Array | None:
        """Joint angles within the limits that give this pose, close to `near`; None if out of reach."""

    def skeleton(self, joints: Array) -> Array:
        """The points (N, 3) that the links join, from the shoulder to the hand."""


@dataclass(frozen=True, eq=False, slots=True)
class ArmState:
    joints: Array
    T_world_body: Pose
    T_world_hand: Pose


class Arm(Protocol):
    """An arm avoids nothing by itself: the caller checks that a move is clear."""

    @property
    def kinematics(self) -> Kinematics: ...

    def state(self) -> ArmState: ...

    def move_joints(self, joints: Array, deadline: float, speed: float | None = None) -> Motion:
        """Move along a straight line in joint space, no joint faster than `speed` rad/s."""

    def move_hand(
        self, T_world_hand: Pose, deadline: float, speed: float, force_limit: float | None = None
    ) -> Motion:
        """Move the hand along a straight line at `speed` m/s.

        The robot itself watches `force_limit` (newtons), and ends the move as BLOCKED when it is met.
        """

    def stop(self) -> None: ...


class Postures(Protocol):
    """Poses of the arm that stay within the footprint, so that the base may walk with them."""

    @property
    def pan_range(self) -> tuple[float, float]: ...

    @property
    def tilt_range(self) -> tuple[float, float]:
        """The tilt that shows the most floor, and the steepest, at which a held thing is carried."""

    def look(self, pan: float, tilt: float) -> Array:
        """Joints that turn the hand camera `pan` to the left and `tilt` below the horizon."""


class GripperShape(Protocol):
    """A gripper's geometry in the hand frame."""

    @property
    def max_opening(self) -> float:
        """The widest gap between the fingertips."""

    @property
    def palm(self) -> float:
        """The x of the palm, the deepest that an object can sit."""

    @property
    def reach(self) -> float:
        """The largest x that a fingertip passes through while closing."""

    def jaws(self, opening: float) -> tuple[float, float]:
        """The z of the two fingertips' inner faces, lower first."""

    def outline(self, opening: float) -> Array:
        """Points (N, 3) whose convex hull holds the whole gripper."""


@runtime_checkable
class Hinged(Protocol):
    """A `GripperShape` whose fingertips do not stay level with each other as it opens."""

    def tips(self, opening: float) -> Pose:
        """The hand frame, moved midway between the fingertips and turned so that its z joins them."""


@runtime_checkable
class Hollow(Protocol):
    """A `GripperShape` that can shut fully around a thin thing, and so feel nothing of it."""

    def encloses(self, points: Array) -> Array:
        """Which points (N, 3) of the hand frame lie well inside the shut gripper's hollow."""


@dataclass(frozen=True, slots=True)
class GripperState:
    opening: float
    """The gap between the fingertips, in metres."""
    holding: bool
    """Whether the fingers are squeezing something."""


class Gripper(Protocol):
    @property
    def shape(self) -> GripperShape: ...

    def state(self) -> GripperState: ...

    def move(self, opening: float, deadline: float) -> Motion:
        """Open or close to a gap. Meeting an object ends the motion as BLOCKED, and the squeeze goes on."""


class RayCaster(Protocol):
    def cast(self, origin: Array, direction: Array) -> Array | None:
        """The nearest surface point along a world ray, or None."""


class ForceSensor(Protocol):
    def force(self) -> Array:
        """The force (3,) on the hand in the world frame, less gravity."""


class Battery(Protocol):
    def seconds_left(self) -> float: ...


class Footing(Protocol):
    def unsafe(self) -> Array | None:
        """World points (N, 3) that outline the drops and bad ground within 1.5 m or more; None if unknown."""


class Picker(Protocol):
    """The robot's own grasp planner. A pick is DONE once it holds something, and BLOCKED if it failed."""

    def pick_pixel(self, frame: Frame, pixel: Array, deadline: float) -> Motion:
        """Take what shows at a pixel of a camera's newest frame."""

    def pick_ray(self, origin: Array, direction: Array, deadline: float) -> Motion:
        """Take the first thing along a world ray."""


@dataclass(frozen=True, eq=False)
class Robot:
    """A robot's parts. Those that default to nothing are capabilities that it may lack."""

    clock: Clock
    arm: Arm
    gripper: Gripper
    cameras: Mapping[str, Camera]
    """Cameras whose frames hold an image, and perhaps registered depth."""
    depth_cameras: Mapping[str, Camera] = field(default_factory=dict)
    """Cameras whose frames hold depth alone."""
    base: Base | None = None
    ray_caster: RayCaster | None = None
    force_sensor: ForceSensor | None = None
    battery: Battery | None = None
    postures: Postures | None = None
    """A robot with a base needs these."""
    footing: Footing | None = None
    picker: Picker | None = None
    frame_id: str | None = None
    """A name for the world frame, which changes when the robot reboots."""

    def camera(self, name: str) -> Camera:
        if name not in self.cameras:
            raise UnknownNameError("camera", name, self.cameras)
        return self.cameras[name]

    def stop(self) -> None:
        """Halt the base and the arm. The gripper keeps its hold."""
        if self.base is not None:
            self.base.stop()
        self.arm.stop()
