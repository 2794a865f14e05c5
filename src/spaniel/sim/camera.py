"""A simulated camera."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.robot import Frame
from spaniel.sim import optics
from spaniel.sim.physics import PERIOD, Physics, body_pose
from spaniel.sim.renderer import Render, Renderer


@dataclass(frozen=True, eq=False)
class CameraMount:
    name: str
    body: str
    """The MuJoCo body that carries the camera."""
    T_mount_camera: Pose
    intrinsics: Intrinsics
    kind: Literal["colour", "grey", "depth", "rgbd"]
    on_hand: bool = False


@dataclass(frozen=True, eq=False)
class FrameTruth:
    """What really lay behind a frame. Only referees read it."""

    T_scene_camera: Pose
    render: Render
    blur: float
    """Pixels that the image's centre moved during the exposure."""


def calibration_error(rng: np.random.Generator) -> Pose:
    """How far a hand-eye calibration is off at a shelf."""
    shift, turn = (rng.normal(0, sigma, 3) for sigma in (0.002, np.radians(0.3)))
    return Pose.from_wxyz(shift, (1.0, *turn / 2))


class SimCamera:
    """A `Camera` whose frames are late, blurred and noisy.

    `T_world_scene` carries true poses into the robot's own world frame.

    Attributes:
        silent: whether it gives no frames.
        T_camera_believed: the calibration error, where the robot believes the camera is.
        truth: the truth behind the newest frame.
    """

    def __init__(
        self,
        physics: Physics,
        renderer: Renderer,
        mount: CameraMount,
        rng: np.random.Generator,
        T_world_scene: Callable[[], Pose] = Pose,
    ) -> None:
        self.intrinsics = mount.intrinsics
        self.on_hand = mount.on_hand
        self.silent = False
        self._T_world_scene = T_world_scene
        self.T_camera_believed = Pose()
        self.truth: FrameTruth | None = None
        self._physics, self._renderer, self._mount, self._rng = physics, renderer, mount, rng
        self._body = physics.model.body(mount.body).id

    @property
    def T_mount_camera(self) -> Pose:
        return self._mount.T_mount_camera @ self.T_camera_believed

    def capture(self) -> Frame | None:
        if self.silent:
            return None
        time, data, earlier = self._physics.exposure()
        kind = self._mount.kind
        T_scene_camera = body_pose(data, self._body) @ self._mount.T_mount_camera
        if kind == "depth":
            render = self._renderer.render(data, self.intrinsics, T_scene_camera, False, optics.DEPTH_RANGE)
        else:
            render = self._renderer.render(data, self.intrinsics, T_scene_camera)
        image, shift = render.image, np.zeros(2)
        if image is not None:
            shift = self._shift(render, T_scene_camera, body_pose(earlier, self._body))
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if kind == "grey" else image
            image = optics.noisy_image(image, shift, self._rng)
        depth = optics.noisy_depth(render.depth, self._rng) if kind in ("depth", "rgbd") else None
        self.truth = FrameTruth(T_scene_camera, render, float(np.hypot(*shift)))
        T_world_camera = self._T_world_scene() @ T_scene_camera @ self.T_camera_believed
        return Frame(self._mount.name, time, self.intrinsics, T_world_camera, image, depth)

    def _shift(self, render: Render, T_scene_camera: Pose, T_scene_earlier_mount: Pose) -> Array:
        """How far, in pixels, the surface at the image's centre moves during one exposure."""
        distance = max(float(render.depth[self.intrinsics.height // 2, self.intrinsics.width // 2]), 0.2)
        T_earlier_now = (T_scene_earlier_mount @ self._mount.T_mount_camera).inverse() @ T_scene_camera
        moved = T_earlier_now.apply([0.0, 0.0, distance])[:2] / distance * self.intrinsics.fx
        return moved * (optics.EXPOSURE_SECONDS / PERIOD)
