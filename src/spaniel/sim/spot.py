"""The simulated Spot, put together."""

import math
from collections.abc import Callable
from dataclasses import replace

import mujoco
import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.robot import Robot, spot
from spaniel.sim import spot_model
from spaniel.sim.arm import SimArm
from spaniel.sim.base import SimBase
from spaniel.sim.camera import SimCamera, calibration_error
from spaniel.sim.claw import SimClaw
from spaniel.sim.optics import DEPTH_RANGE
from spaniel.sim.physics import Physics
from spaniel.sim.renderer import Renderer

JOINT_SPEED = 1.5
RAY_CAST_SIGMA = 0.02
FORCE_SIGMA = 1.0
BATTERY_SECONDS = 5400.0


class SimRayCaster:
    """A `RayCaster`. Like the real service it knows the floor everywhere, and the rest within depth range."""

    def __init__(self, physics: Physics, T_world_scene: Callable[[], Pose], rng: np.random.Generator) -> None:
        self.working = True
        self._physics, self._T_world_scene, self._rng = physics, T_world_scene, rng
        self._groups = (np.arange(6) < spot_model.ROBOT_GROUP).astype(np.uint8)

    def cast(self, origin: Array, direction: Array) -> Array | None:
        T_scene_world = self._T_world_scene().inverse()
        direction = direction / np.linalg.norm(direction)
        start, way = T_scene_world.apply(origin), T_scene_world.rotation @ direction
        distance = mujoco.mj_ray(
            self._physics.model, self._physics.data, start, way, self._groups, True, -1, None
        )
        if not 0 <= distance <= DEPTH_RANGE:
            distance = -start[2] / way[2] if way[2] < 0 else -1.0
        if distance < 0 or not self.working:
            return None
        point: Array = origin + self._rng.normal(distance, RAY_CAST_SIGMA) * direction
        return point


class SimForce:
    """A `ForceSensor` that sums the contacts on the claw."""

    def __init__(self, physics: Physics, T_world_scene: Callable[[], Pose], rng: np.random.Generator) -> None:
        self._physics, self._T_world_scene, self._rng = physics, T_world_scene, rng
        self._claw = [physics.model.body(name).id for name in ("hand", "finger")]

    def force(self) -> Array:
        mujoco.mj_rnePostConstraint(self._physics.model, self._physics.data)
        in_scene = self._physics.data.cfrc_ext[self._claw, 3:].sum(axis=0)
        force: Array = self._T_world_scene().rotation @ in_scene + self._rng.normal(0, FORCE_SIGMA, 3)
        return force


class SimBattery:
    def __init__(self, physics: Physics) -> None:
        self.empty_at = BATTERY_SECONDS
        self._physics = physics

    def seconds_left(self) -> float:
        return max(self.empty_at - self._physics.now(), 0.0)


class SimSpot:
    """Makes a posed Spot model walk, reach and see. Autonomy is given `robot` and nothing else."""

    def __init__(self, physics: Physics, renderer: Renderer, rng: np.random.Generator, drift: bool) -> None:
        # As on a real Spot, the world frame lies wherever the robot was switched on.
        T_world_scene = Pose.from_planar(*rng.uniform((-5, -5, 0, -5), (5, 5, math.tau, -0.5)))
        scale, veer = rng.choice([-1.0, 1.0], 2) * drift
        self.base = SimBase(physics, T_world_scene, (float(scale), float(veer)))
        self.claw = SimClaw(physics)
        self.ray_caster = SimRayCaster(physics, self.base.T_world_scene, rng)
        self.battery = SimBattery(physics)
        # Spot's driver hands on every other pixel of the body's depth, so only those are rendered.
        thinned = (
            replace(mount, intrinsics=mount.intrinsics.thinned()) for mount in spot_model.DEPTH_CAMERAS
        )
        self.cameras, self.depth_cameras = (
            {
                mount.name: SimCamera(physics, renderer, mount, rng, self.base.T_world_scene)
                for mount in mounts
            }
            for mounts in (
                (spot_model.HAND_CAMERA, *spot_model.BODY_CAMERAS),
                (spot_model.HAND_DEPTH_CAMERA, *thinned),
            )
        )
        joints = [joint.name for joint in spot.JOINTS]
        force = SimForce(physics, self.base.T_world_scene, rng)
        self.robot = Robot(
            clock=physics,
            arm=SimArm(physics, spot.SpotKinematics(), joints, self.base.T_world_body, JOINT_SPEED, force),
            gripper=self.claw,
            cameras=self.cameras,
            depth_cameras=self.depth_cameras,
            base=self.base,
            ray_caster=self.ray_caster,
            force_sensor=force,
            battery=self.battery,
            postures=spot.SpotPostures(),
        )

    def miscalibrate_hand(self, rng: np.random.Generator) -> None:
        """The two hand cameras are one module, so they are off together."""
        colour, depth = self.cameras["hand"], self.depth_cameras["hand"]
        T_colour_depth, error = colour.T_mount_camera.inverse() @ depth.T_mount_camera, calibration_error(rng)
        colour.T_camera_believed = error
        depth.T_camera_believed = T_colour_depth.inverse() @ error @ T_colour_depth
