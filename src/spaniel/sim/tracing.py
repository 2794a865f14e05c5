"""The compiled loops of the ray caster.

Images are cut into square tiles. Each tile visits the geoms from near to far, and skips one if its rays pass
the geom's box or end before it. The loops over a tile's pixels have no branches, so they vectorise. They
compare depths by their bits, which order as positive floats do and spare the processor its slow masked stores.
"""

from typing import cast

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array

PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = 0, 2, 3, 4, 5, 6, 7  # MuJoCo's mjtGeom
TILE = 16
AREA = TILE * TILE
# Typed as floats, but single precision, or else they would widen all that they touch.
NEAR, FAR, ZERO, ONE = (cast(float, np.float32(value)) for value in (0.01, 1e4, 0.0, 1.0))
type Triple = tuple[float, float, float]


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
    geoms: Array,
    kind: Array,
    aabb: Array,
    xpos: Array,
    xmat: Array,
    rotation: Array,
    eye: Array,
    lens: Array,
    far: float,
) -> tuple[Array, Array]:
    """For each geom: `T_geom_camera` (3, 4), and its nearest depth and pixel rectangle (5,)."""
    local = np.empty((len(kind), 3, 4), np.float32)
    bounds = np.full((len(kind), 5), FAR, np.float32)
    corners, widest = np.empty((8, 3)), max(lens[2], lens[4] - lens[2]) / lens[0]
    for g in geoms:
        right = ahead = radius = 0.0
        for k in range(3):
            right += (xpos[g, k] - eye[k]) * rotation[k, 0]
            ahead += (xpos[g, k] - eye[k]) * rotation[k, 2]
            radius += abs(aabb[g, k]) + aabb[g, 3 + k]
        if not -radius < ahead < far + radius or abs(right) - radius > (ahead + radius) * widest:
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
def _slab(origin: float, half: float, ray: float) -> tuple[float, float]:
    """Where a ray enters and leaves the space between -half and half."""
    inverse = ONE / ray
    middle, reach = -origin * inverse, half * abs(inverse)
    return middle - reach, middle + reach


@kernel
def _quadric(x: float, y: float, z: float, dx: float, dy: float, dz: float) -> tuple[float, float]:
    """Where a ray enters and leaves the unit sphere."""
    inverse = ONE / (dx * dx + dy * dy + dz * dz + np.float32(1e-12))
    middle = -(x * dx + y * dy + z * dz) * inverse
    # Working from the closest approach keeps small, far shapes exact in single precision.
    px, py, pz = x + middle * dx, y + middle * dy, z + middle * dz
    square = (ONE - px * px - py * py - pz * pz) * inverse
    half = np.sqrt(abs(square))
    return middle - half if square > ZERO else FAR, middle + half


@kernel
def _entry(enter: float, leave: float) -> float:
    return enter if (enter > NEAR) & (enter <= leave) else FAR


@kernel
def _meet(
    shape: int, eye: Triple, size: Triple, planes: Array, first: int, last: int, rays: Array, hits: Array
) -> None:
    """Write where each of a tile's rays, which start at `eye` in the geom's frame, meets it; or FAR.

    `rays` is (5, AREA): the directions, and two rows of scratch.
    """
    x, y, z = eye
    wide = ONE / size[0]
    if shape == PLANE:
        for i in range(AREA):
            hits[i] = _entry(-z / rays[2, i], FAR if z > ZERO else ZERO)
    elif shape == BOX:
        for i in range(AREA):
            a, b = _slab(x, size[0], rays[0, i])
            c, d = _slab(y, size[1], rays[1, i])
            e, f = _slab(z, size[2], rays[2, i])
            hits[i] = _entry(max(a, c, e), min(b, d, f))
    elif shape == MESH:
        bits = rays.view(np.int32)
        for i in range(AREA):
            rays[3, i], rays[4, i] = ZERO, FAR
        for face in range(first, last):
            nx, ny, nz = planes[face, 0], planes[face, 1], planes[face, 2]
            height = nx * x + ny * y + nz * z + planes[face, 3]
            for i in range(AREA):
                rate = nx * rays[0, i] + ny * rays[1, i] + nz * rays[2, i]
                t = -height / rate
                bits[3, i] = max(bits[3, i], np.float32(t if rate < ZERO else ZERO).view(np.int32))
                bits[4, i] = min(bits[4, i], np.float32(t if rate >= ZERO else FAR).view(np.int32))
        for i in range(AREA):
            hits[i] = _entry(rays[3, i], rays[4, i])
    elif shape in (SPHERE, ELLIPSOID):
        wy, wz = ONE / size[1], ONE / size[2]
        for i in range(AREA):
            a, b = _quadric(x * wide, y * wy, z * wz, rays[0, i] * wide, rays[1, i] * wy, rays[2, i] * wz)
            hits[i] = _entry(a, b)
    else:
        for i in range(AREA):
            a, b = _quadric(x * wide, y * wide, ZERO, rays[0, i] * wide, rays[1, i] * wide, ZERO)
            c, d = _slab(z, size[1], rays[2, i])
            hits[i] = _entry(max(a, c), min(b, d))
        for i in range(AREA if shape == CAPSULE else 0):
            dx, dy, dz = rays[0, i] * wide, rays[1, i] * wide, rays[2, i] * wide
            a, b = _quadric(x * wide, y * wide, (z - size[1]) * wide, dx, dy, dz)
            c, d = _quadric(x * wide, y * wide, (z + size[1]) * wide, dx, dy, dz)
            hits[i] = min(hits[i], _entry(a, b), _entry(c, d))


@kernel
def _hidden(
    local: Array, aabb: Array, g: int, x: float, y: float, dx: float, dy: float, depth: float
) -> bool:
    """Whether no ray through a patch of the plane z = 1, (x, y) give or take (dx, dy), meets a geom's box in time."""
    enter, leave = 0.0, depth
    for k in range(3):
        middle = local[g, k, 0] * x + local[g, k, 1] * y + local[g, k, 2]
        spread = abs(local[g, k, 0]) * dx + abs(local[g, k, 1]) * dy
        least, most = middle - spread, middle + spread
        low, high = aabb[g, k] - aabb[g, 3 + k] - local[g, k, 3], aabb[g, k] + aabb[g, 3 + k] - local[g, k, 3]
        if low > 0:
            enter = max(enter, low / max(most, 1e-12))
        elif high < 0:
            enter = max(enter, high / min(least, -1e-12))
        if least > 0:
            leave = min(leave, high / least)
        elif most < 0:
            leave = min(leave, low / most)
    return enter > leave


@kernel
def trace(
    order: Array,
    local: Array,
    bounds: Array,
    aabb: Array,
    kind: Array,
    size: Array,
    faces: Array,
    planes: Array,
    lens: Array,
    far: float,
) -> tuple[Array, Array]:
    """Depth along z and geom ids (-1 for nothing), both (height, width)."""
    width, height = int(lens[4]), int(lens[5])
    depth, ids = np.empty((height, width), np.float32), np.empty((height, width), np.int32)
    rays, hits = np.empty((5, AREA), np.float32), np.empty(AREA, np.float32)
    across, down = np.empty(AREA, np.float32), np.empty(AREA, np.float32)
    for i in range(AREA):
        across[i], down[i] = (i % TILE + 0.5 - TILE / 2) / lens[0], (i // TILE + 0.5 - TILE / 2) / lens[1]
    limit = np.full(1, far, np.float32)[0]
    half_u, half_v = TILE / 2 / lens[0], TILE / 2 / lens[1]
    nearest, which = np.empty(AREA, np.float32), np.empty(AREA, np.int32)
    nearest_bits, hit_bits, in_row = nearest.view(np.int32), hits.view(np.int32), np.empty_like(order)
    for top in range(0, height, TILE):
        count = 0
        for g in order:
            in_row[count] = g
            count += (bounds[g, 2] < top + TILE) & (bounds[g, 4] >= top)
        for left in range(0, width, TILE):
            u, v = (left + TILE / 2 - lens[2]) / lens[0], (top + TILE / 2 - lens[3]) / lens[1]
            deepest = limit
            for i in range(AREA):
                nearest[i], which[i] = deepest, -1
            for at in range(count):
                g = in_row[at]
                if bounds[g, 0] >= deepest:
                    break
                if bounds[g, 1] >= left + TILE or bounds[g, 3] < left:
                    continue
                if kind[g] != PLANE and _hidden(local, aabb, g, u, v, half_u, half_v, deepest):
                    continue
                for k in range(3):
                    a, b = local[g, k, 0], local[g, k, 1]
                    c = np.float32(local[g, k, 2] + a * u + b * v)
                    for i in range(AREA):
                        rays[k, i] = a * across[i] + b * down[i] + c
                eye, half = (
                    (local[g, 0, 3], local[g, 1, 3], local[g, 2, 3]),
                    (size[g, 0], size[g, 1], size[g, 2]),
                )
                _meet(kind[g], eye, half, planes, faces[g, 0], faces[g, 1], rays, hits)
                most, geom = np.int32(0), np.int32(g)
                for i in range(AREA):
                    which[i] ^= (which[i] ^ geom) & np.int32(hit_bits[i] - nearest_bits[i]) >> 31
                    nearest_bits[i] = min(nearest_bits[i], hit_bits[i])
                    most = max(most, nearest_bits[i])
                deepest = np.int32(most).view(np.float32)
            for row in range(min(TILE, height - top)):
                for column in range(np.uint64(min(TILE, width - left))):
                    y, x, pixel = (
                        np.uint64(top + row),
                        np.uint64(left) + column,
                        np.uint64(row * TILE) + column,
                    )
                    depth[y, x], ids[y, x] = nearest[pixel], which[pixel]
    return depth, ids
