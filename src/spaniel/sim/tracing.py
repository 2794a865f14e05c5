"""The compiled loops of the ray caster.

Images are cut into square tiles. Geoms are visited from near to far, and a tile is skipped once all of it is
nearer than the geom. The loops over a tile's pixels have no branches, so they vectorise.
"""

import math

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array

PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = 0, 2, 3, 4, 5, 6, 7  # MuJoCo's mjtGeom
TILE = 16
AREA = TILE * TILE
NEAR = np.float32(0.01)
FAR = np.float32(1e4)
ZERO, ONE = np.float32(0.0), np.float32(1.0)


@kernel
def _bounds(local: Array, aabb: Array, lens: Array, corners: Array, out: Array) -> None:
    """Write a geom's nearest depth and pixel rectangle (x0, y0, x1, y1), clipping it at the near plane."""
    for corner in range(8):
        for axis in range(3):
            total = 0.0
            for k in range(3):
                total += local[k, axis] * (aabb[k] + aabb[3 + k] * (2 * (corner >> k & 1) - 1) - local[k, 3])
            corners[corner, axis] = total
    out[0], out[1], out[2], out[3], out[4] = FAR, 1e6, 1e6, -1e6, -1e6
    for a in range(8):
        if corners[a, 2] < NEAR:
            continue
        for k in range(4):
            b = a ^ (1 << k) if k < 3 else a
            if b != a and corners[b, 2] >= NEAR:
                continue
            share = 0.0 if b == a else (corners[a, 2] - NEAR) / (corners[a, 2] - corners[b, 2])
            z = corners[a, 2] if b == a else NEAR
            out[0] = min(out[0], z)
            for axis in range(2):
                along = corners[a, axis] + share * (corners[b, axis] - corners[a, axis])
                pixel = along / z * lens[axis] + lens[2 + axis]
                out[1 + axis] = min(out[1 + axis], pixel)
                out[3 + axis] = max(out[3 + axis], pixel)


@kernel
def place(
    geoms: Array, kind: Array, aabb: Array, xpos: Array, xmat: Array, rotation: Array, eye: Array, lens: Array
) -> tuple[Array, Array]:
    """For each geom: `T_geom_camera` (3, 4), and its nearest depth and pixel rectangle (5,)."""
    local = np.empty((len(kind), 3, 4), np.float32)
    bounds = np.full((len(kind), 5), FAR, np.float32)
    corners = np.empty((8, 3))
    for g in geoms:
        ahead = 0.0
        for k in range(3):
            ahead += (xpos[g, k] - eye[k]) * rotation[k, 2] + abs(aabb[g, k]) + aabb[g, 3 + k]
        if ahead < 0.0:
            continue
        for row in range(3):
            for column in range(4):
                total = 0.0
                for k in range(3):
                    total += xmat[g, 3 * k + row] * (
                        rotation[k, column] if column < 3 else eye[k] - xpos[g, k]
                    )
                local[g, row, column] = total
        if kind[g] == PLANE:
            bounds[g, 0], bounds[g, 1], bounds[g, 2] = 0.0, 0.0, 0.0
            continue
        _bounds(local[g], aabb[g], lens, corners, bounds[g])
        if bounds[g, 3] < 0 or bounds[g, 4] < 0 or bounds[g, 1] > lens[4] or bounds[g, 2] > lens[5]:
            bounds[g, 0] = FAR
    return local, bounds


@kernel
def _clip_slab(origin: float, half: float, ray: Array, enter: Array, leave: Array) -> None:
    for i in range(AREA):
        inverse = ONE / ray[i]
        a, b = (-half - origin) * inverse, (half - origin) * inverse
        enter[i] = max(enter[i], min(a, b))
        leave[i] = min(leave[i], max(a, b))


@kernel
def _clip_plane(plane: Array, x: float, y: float, z: float, rays: Array, enter: Array, leave: Array) -> None:
    nx, ny, nz = plane[0], plane[1], plane[2]
    height = nx * x + ny * y + nz * z + plane[3]
    for i in range(AREA):
        rate = nx * rays[0, i] + ny * rays[1, i] + nz * rays[2, i]
        t = -height / rate
        enter[i] = max(enter[i], t if rate < ZERO else -FAR)
        leave[i] = min(leave[i], t if rate >= ZERO else FAR)


@kernel
def _quadric(
    x: float, y: float, z: float, wx: float, wy: float, wz: float, rays: Array, enter: Array, leave: Array
) -> None:
    """Where rays from (x, y, z) enter and leave (wx X)^2 + (wy Y)^2 + (wz Z)^2 <= 1."""
    x, y, z = x * wx, y * wy, z * wz
    for i in range(AREA):
        dx, dy, dz = rays[0, i] * wx, rays[1, i] * wy, rays[2, i] * wz
        inverse = ONE / (dx * dx + dy * dy + dz * dz + np.float32(1e-12))
        middle = -(x * dx + y * dy + z * dz) * inverse
        # Working from the closest approach keeps small, far shapes exact in single precision.
        px, py, pz = x + middle * dx, y + middle * dy, z + middle * dz
        square = (ONE - px * px - py * py - pz * pz) * inverse
        half = np.sqrt(max(square, ZERO))
        enter[i] = middle - half if square > ZERO else FAR
        leave[i] = middle + half


@kernel
def _keep_nearer(geom: int, enter: Array, leave: Array, depth: Array, ids: Array) -> None:
    for i in range(AREA):
        hit = (enter[i] > NEAR) & (enter[i] <= leave[i]) & (enter[i] < depth[i])
        depth[i] = enter[i] if hit else depth[i]
        ids[i] = geom if hit else ids[i]


@kernel
def trace(
    order: Array,
    local: Array,
    bounds: Array,
    kind: Array,
    size: Array,
    faces: Array,
    planes: Array,
    lens: Array,
    far: float,
) -> tuple[Array, Array]:
    """Depth along z and geom ids (-1 for nothing), in tiles: (rows, columns, AREA)."""
    columns, rows = math.ceil(lens[4] / TILE), math.ceil(lens[5] / TILE)
    depth = np.full((rows, columns, AREA), far, np.float32)
    ids = np.full((rows, columns, AREA), -1, np.int32)
    deepest = np.full((rows, columns), far, np.float32)
    rays = np.empty((3, AREA), np.float32)
    enter, leave = np.empty(AREA, np.float32), np.empty(AREA, np.float32)
    across, down = np.empty(AREA, np.float32), np.empty(AREA, np.float32)
    for i in range(AREA):
        across[i], down[i] = (i % TILE + 0.5 - lens[2]) / lens[0], (i // TILE + 0.5 - lens[3]) / lens[1]
    for g in order:
        x, y, z = local[g, 0, 3], local[g, 1, 3], local[g, 2, 3]
        wide = ONE / size[g, 0]
        for row in range(max(int(bounds[g, 2]) // TILE, 0), min(int(bounds[g, 4]) // TILE + 1, rows)):
            for column in range(
                max(int(bounds[g, 1]) // TILE, 0), min(int(bounds[g, 3]) // TILE + 1, columns)
            ):
                if deepest[row, column] <= bounds[g, 0]:
                    continue
                tile_depth, tile_ids = depth[row, column], ids[row, column]
                for k in range(3):
                    a, b = local[g, k, 0], local[g, k, 1]
                    c = np.float32(local[g, k, 2] + a * column * TILE / lens[0] + b * row * TILE / lens[1])
                    for i in range(AREA):
                        rays[k, i] = a * across[i] + b * down[i] + c
                for i in range(AREA):
                    enter[i], leave[i] = -FAR, FAR
                if kind[g] == BOX:
                    for k in range(3):
                        _clip_slab(local[g, k, 3], size[g, k], rays[k], enter, leave)
                elif kind[g] in (MESH, PLANE):
                    for face in range(faces[g, 0], faces[g, 1]):
                        _clip_plane(planes[face], x, y, z, rays, enter, leave)
                elif kind[g] in (SPHERE, ELLIPSOID):
                    _quadric(x, y, z, wide, ONE / size[g, 1], ONE / size[g, 2], rays, enter, leave)
                else:
                    if kind[g] == CAPSULE:
                        for end in (-size[g, 1], size[g, 1]):
                            _quadric(x, y, z - end, wide, wide, wide, rays, enter, leave)
                            _keep_nearer(g, enter, leave, tile_depth, tile_ids)
                    _quadric(x, y, z, wide, wide, ZERO, rays, enter, leave)
                    _clip_slab(z, size[g, 1], rays[2], enter, leave)
                _keep_nearer(g, enter, leave, tile_depth, tile_ids)
                # Positive floats order as their bits do, and an integer maximum vectorises.
                bits, most = tile_depth.view(np.int32), np.int32(0)
                for i in range(AREA):
                    most = max(most, bits[i])
                deepest.view(np.int32)[row, column] = most
    return depth, ids
