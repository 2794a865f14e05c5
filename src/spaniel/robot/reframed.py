"""A robot seen through a correction of its world frame, so that autonomy never meets raw odometry."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.robot.frame import Frame
from spaniel.robot.protocols import (
    Arm,
    ArmState,
    Base,
    BaseState,
    Camera,
    Footing,
    ForceSensor,
    Motion,
    Picker,
    RayCaster,
    Robot,
)

type Correction = Callable[[], Pose]


def reframed(robot: Robot, T_map_odom: Correction) -> Robot:
    """The same robot, whose world frame is now the map. The correction must keep the floor level."""
    return replace(
        robot,
        arm=_Arm(robot.arm, T_map_odom),
        cameras={name: _Camera(camera, T_map_odom) for name, camera in robot.cameras.items()},
        depth_cameras={name: _Camera(camera, T_map_odom) for name, camera in robot.depth_cameras.items()},
        base=robot.base and _Base(robot.base, T_map_odom),
        ray_caster=robot.ray_caster and _RayCaster(robot.ray_caster, T_map_odom),
        force_sensor=robot.force_sensor and _ForceSensor(robot.force_sensor, T_map_odom),
        footing=robot.footing and _Footing(robot.footing, T_map_odom),
        picker=robot.picker and _Picker(robot.picker, T_map_odom),
    )


class _Camera:
    def __init__(self, camera: Camera, T_map_odom: Correction) -> None:
        self._camera, self._T_map_odom = camera, T_map_odom
        self.intrinsics, self.on_hand, self.T_mount_camera = (
            camera.intrinsics,
            camera.on_hand,
            camera.T_mount_camera,
        )

    def capture(self) -> Frame | None:
        frame = self._camera.capture()
        return frame and replace(frame, T_world_camera=self._T_map_odom() @ frame.T_world_camera)


class _Base:
    def __init__(self, base: Base, T_map_odom: Correction) -> None:
        self._base, self._T_map_odom = base, T_map_odom
        self.footprint, self.speeds = base.footprint, base.speeds

    def state(self) -> BaseState:
        state, T_map_odom = self._base.state(), self._T_map_odom()
        return BaseState(T_map_odom @ state.T_world_body, T_map_odom.rotation @ state.velocity, state.floor)

    def follow(self, path: Array, deadline: float) -> Motion:
        T_odom_map = self._T_map_odom().inverse()
        return self._base.follow(T_odom_map.apply(path) + np.array([0, 0, T_odom_map.yaw]), deadline)

    def stop(self) -> None:
        self._base.stop()


class _Arm:
    def __init__(self, arm: Arm, T_map_odom: Correction) -> None:
        self._arm, self._T_map_odom = arm, T_map_odom
        self.kinematics = arm.kinematics

    def state(self) -> ArmState:
        state, T_map_odom = self._arm.state(), self._T_map_odom()
        return ArmState(state.joints, T_map_odom @ state.T_world_body, T_map_odom @ state.T_world_hand)

    def move_joints(self, joints: Array, deadline: float, speed: float | None = None) -> Motion:
        return self._arm.move_joints(joints, deadline, speed)

    def move_hand(
        self, T_world_hand: Pose, deadline: float, speed: float, force_limit: float | None = None
    ) -> Motion:
        return self._arm.move_hand(self._T_map_odom().inverse() @ T_world_hand, deadline, speed, force_limit)

    def stop(self) -> None:
        self._arm.stop()


class _ForceSensor:
    def __init__(self, sensor: ForceSensor, T_map_odom: Correction) -> None:
        self._sensor, self._T_map_odom = sensor, T_map_odom

    def force(self) -> Array:
        force: Array = self._T_map_odom().rotation @ self._sensor.force()
        return force


class _Footing:
    def __init__(self, footing: Footing, T_map_odom: Correction) -> None:
        self._footing, self._T_map_odom = footing, T_map_odom

    def unsafe(self) -> Array | None:
        points = self._footing.unsafe()
        return None if points is None else self._T_map_odom().apply(points)


class _Picker:
    def __init__(self, picker: Picker, T_map_odom: Correction) -> None:
        self._picker, self._T_map_odom = picker, T_map_odom

    def pick_pixel(self, frame: Frame, pixel: Array, deadline: float) -> Motion:
        T_odom_camera = self._T_map_odom().inverse() @ frame.T_world_camera
        return self._picker.pick_pixel(replace(frame, T_world_camera=T_odom_camera), pixel, deadline)

    def pick_ray(self, origin: Array, direction: Array, deadline: float) -> Motion:
        T_odom_map = self._T_map_odom().inverse()
        return self._picker.pick_ray(T_odom_map.apply(origin), T_odom_map.rotation @ direction, deadline)


class _RayCaster:
    def __init__(self, caster: RayCaster, T_map_odom: Correction) -> None:
        self._caster, self._T_map_odom = caster, T_map_odom

    def cast(self, origin: Array, direction: Array) -> Array | None:
        T_map_odom = self._T_map_odom()
        hit = self._caster.cast(T_map_odom.inverse().apply(origin), direction @ T_map_odom.rotation)
        return None if hit is None else T_map_odom.apply(hit)
