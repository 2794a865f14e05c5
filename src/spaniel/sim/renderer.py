"""Pictures of a MuJoCo scene without any GL library."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.sim import shading, tracing

type Colour = tuple[float, float, float]
HIDDEN = 3
"""Geoms of this group or a higher one collide but are not drawn, as in MuJoCo's own viewer."""


@dataclass(frozen=True)
class Lighting:
    towards_sun: tuple[float, float, float] = (0.35, 0.5, 0.8)
    sun: Colour = (0.45, 0.45, 0.45)
    ambient: Colour = (0.42, 0.42, 0.42)
    headlight: Colour = (0.2, 0.2, 0.2)
    sky: Colour = (0.82, 0.85, 0.9)


@dataclass(frozen=True, eq=False)
class Render:
    depth: Array
    """float32 (H, W): metres along z, and `far` where nothing was hit."""
    geoms: Array
    """int32 (H, W): geom ids, and -1 where nothing was hit."""
    image: Array | None
    """uint8 (H, W, 3) RGB, if colour was asked for."""


class Renderer:
    """Casts a ray for each pixel against planes, primitives and the convex hulls of meshes.

    Colours and textures come from the model's materials, so MuJoCo's own renderer can draw the same scene.
    A texture is projected along the axis nearest the surface normal; it fills each face, or repeats by the
    metre if the material is `texuniform`. There are no shadows and no transparency.
    """

    def __init__(self, model: mujoco.MjModel, lighting: Lighting | None = None) -> None:
        self.lighting = lighting or Lighting()
        self._shown = np.flatnonzero(model.geom_group < HIDDEN)
        self._kind = model.geom_type.copy()
        self._aabb = model.geom_aabb.copy()
        self._size = model.geom_size.astype(np.float32)
        spheres = self._kind == tracing.SPHERE
        self._size[spheres] = self._size[spheres, :1]
        self._faces, self._planes = _convex_faces(model)
        self._materials, self._textures = _materials(model)
        self._texels = model.tex_data.copy()

    def render(
        self,
        data: mujoco.MjData,
        intrinsics: Intrinsics,
        T_world_camera: Pose,
        colour: bool = True,
        far: float = float(tracing.FAR),
    ) -> Render:
        """Draw the geoms where `data` has them. A geom that holds the camera is not seen."""
        width, height = intrinsics.width, intrinsics.height
        lens = np.array(
            [intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy, width, height], np.float32
        )
        rotation = np.ascontiguousarray(T_world_camera.rotation)
        eye = np.ascontiguousarray(T_world_camera.position)
        local, bounds = tracing.place(
            self._shown, self._kind, self._aabb, data.geom_xpos, data.geom_xmat, rotation, eye, lens, far
        )
        visible = np.flatnonzero(bounds[:, 0] < far)
        order = visible[np.argsort(bounds[visible, 0], kind="stable")]
        shapes = (self._kind, self._size, self._faces, self._planes)
        depth, geoms = tracing.trace(order, local, bounds, self._aabb, *shapes, lens, far)
        if not colour:
            return Render(depth, geoms, None)
        lit = self.lighting
        sun = np.array(lit.towards_sun) @ rotation / np.linalg.norm(lit.towards_sun)
        light = np.array([sun, lit.sun, lit.ambient, lit.headlight, lit.sky], np.float32)
        looks = (self._materials, self._textures, self._texels)
        return Render(depth, geoms, shading.shade(depth, geoms, local, *shapes, *looks, lens, light))


def _convex_faces(model: mujoco.MjModel) -> tuple[Array, Array]:
    """Each geom's range of rows in a table of bounding planes, and that table. Row 0 serves every plane."""
    planes = [np.array([[0.0, 0.0, 1.0, 0.0]])]
    for start, number in zip(model.mesh_vertadr, model.mesh_vertnum, strict=True):
        equations = ConvexHull(model.mesh_vert[start : start + number]).equations
        planes.append(equations[np.unique(equations.round(4), axis=0, return_index=True)[1]])
    ends = np.cumsum([0, *map(len, planes)])
    shape = np.where(model.geom_type == tracing.MESH, model.geom_dataid + 1, 0)
    return np.column_stack([ends[shape], ends[shape + 1]]), np.concatenate(planes).astype(np.float32)


def _materials(model: mujoco.MjModel) -> tuple[Array, Array]:
    """The two tables that `shade` reads, a row for each geom."""
    materials = np.zeros((model.ngeom, shading.MEAN + 3), np.float32)
    materials[:, :3] = model.geom_rgba[:, :3]
    materials[:, shading.MEAN :] = 255.0
    textures = np.full((model.ngeom, 3), -1, np.int32)
    for material in range(model.nmat):
        geoms = model.geom_matid == material
        materials[geoms, : shading.MEAN] = (
            *model.mat_rgba[material, :3],
            255.0 * model.mat_specular[material],
            *model.mat_texrepeat[material],
            model.mat_texuniform[material],
        )
        if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
            start, width, height = model.tex_adr[texture], model.tex_width[texture], model.tex_height[texture]
            textures[geoms] = start, width, height
            texels = model.tex_data[start : start + 3 * width * height].reshape(-1, 3)
            materials[geoms, shading.MEAN :] = texels[::7].mean(axis=0)
    return materials, textures
