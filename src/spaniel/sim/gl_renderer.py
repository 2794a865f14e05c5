"""The same scenes through MuJoCo's own OpenGL renderer, with its shadows and smoothed edges."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import mujoco
import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.sim.renderer import Lighting


@contextmanager
def gl_renderer(
    model: mujoco.MjModel, lighting: Lighting, width: int, height: int
) -> Iterator[Callable[[mujoco.MjData, Intrinsics, Pose], Array]]:
    """Yield a function that draws RGB images from a centred camera."""
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    model.vis.quality.shadowsize = 2048
    model.vis.headlight.ambient, model.vis.headlight.diffuse = lighting.ambient, lighting.headlight
    model.stat.extent = 4.0  # Sets the reach of the shadow map.
    try:
        if sys.platform == "linux" and os.environ.get("MUJOCO_GL", "egl") == "egl":
            from mujoco.egl import GLContext
        else:
            from mujoco import GLContext
        window = GLContext(width, height)
        window.make_current()
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
    except Exception as error:  # Each platform fails in a way of its own.
        raise SpanielError(
            f"MuJoCo's renderer needs OpenGL (on Debian: apt install libegl1): {error}"
        ) from error
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    scene, area = mujoco.MjvScene(model, model.ngeom + 100), mujoco.MjrRect(0, 0, width, height)

    def draw(data: mujoco.MjData, intrinsics: Intrinsics, T_world_camera: Pose) -> Array:
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), everything, scene)
        _, down, forward = T_world_camera.rotation.T
        for eye in scene.camera:
            eye.pos, eye.forward, eye.up = T_world_camera.position, forward, -down
            eye.frustum_near, eye.frustum_far, eye.frustum_center, eye.frustum_width = 0.02, 40.0, 0.0, 0.0
            eye.frustum_top = eye.frustum_near * intrinsics.cy / intrinsics.fy
            eye.frustum_bottom = -eye.frustum_top
        towards = np.array(lighting.towards_sun) / np.linalg.norm(lighting.towards_sun)
        headlight, sun, scene.nlight = scene.lights[0], scene.lights[1], 2
        headlight.pos, headlight.dir = T_world_camera.position, forward
        sun.type, sun.castshadow, sun.attenuation = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, True, (1, 0, 0)
        sun.pos, sun.dir, sun.diffuse = T_world_camera.position + 6 * towards, -towards, lighting.sun
        sun.specular = (0.5, 0.5, 0.5)
        image = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_render(area, scene, context)
        mujoco.mjr_readPixels(image, None, area, context)
        return np.ascontiguousarray(image[::-1])

    try:
        yield draw
    finally:
        context.free()
        window.free()
