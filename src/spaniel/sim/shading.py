"""The compiled loops that colour a traced image.

Each row is cut into runs of pixels on one geom. A run passes through a few short loops, which vectorise where
one long loop would not; they hand on their results in the rows of a scratch array.
"""

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.sim.tracing import BOX, CAPSULE, CYLINDER, MESH, ONE, PLANE, ZERO

HALF = np.float32(0.5)
RED, GREEN, BLUE, GLOSS, REPEAT_U, REPEAT_V, UNIFORM, MEAN = range(8)
"""Columns of the material table. MEAN starts the texture's mean colour."""
_RAY, _POINT, _NORMAL, _TEXEL, _FACING, _LIT, _GLINT, _SHARP, _ROWS = 0, 3, 6, 9, 12, 13, 14, 15, 16
"""Rows of the scratch array. The first four have three each."""


@kernel
def _sign(value: float) -> float:
    return ONE if value > ZERO else -ONE


@kernel
def _normals(g: int, shape: int, size: Array, faces: Array, planes: Array, count: int, run: Array) -> None:
    sx, sy, sz = size[g, 0], size[g, 1], size[g, 2]
    if shape == PLANE:
        for i in range(count):
            run[_NORMAL, i], run[_NORMAL + 1, i], run[_NORMAL + 2, i] = ZERO, ZERO, ONE
        return
    if shape == BOX:
        for i in range(count):
            x, y, z = run[_POINT, i], run[_POINT + 1, i], run[_POINT + 2, i]
            gx, gy, gz = abs(x) - sx, abs(y) - sy, abs(z) - sz
            on_x = (gx >= gy) & (gx >= gz)
            run[_NORMAL, i] = _sign(x) * np.float32(on_x)
            run[_NORMAL + 1, i] = _sign(y) * np.float32(~on_x & (gy >= gz))
            run[_NORMAL + 2, i] = _sign(z) * np.float32(~on_x & (gy < gz))
        return
    for i in range(count):
        x, y, z = run[_POINT, i], run[_POINT + 1, i], run[_POINT + 2, i]
        nx = ny = nz = ZERO
        if shape == MESH:
            best = -ONE
            for f in range(faces[g, 0], faces[g, 1]):
                gap = planes[f, 0] * x + planes[f, 1] * y + planes[f, 2] * z + planes[f, 3]
                if gap > best:
                    best, nx, ny, nz = gap, planes[f, 0], planes[f, 1], planes[f, 2]
        elif shape == CYLINDER and abs(z) - sy > np.sqrt(x * x + y * y) - sx:
            nz = _sign(z)
        elif shape in (CYLINDER, CAPSULE):
            nx, ny, nz = x / sx, y / sx, (z - max(-sy, min(sy, z))) / sx
        else:
            nx, ny, nz = x / (sx * sx), y / (sy * sy), z / (sz * sz)
            unit = ONE / np.sqrt(nx * nx + ny * ny + nz * nz)
            nx, ny, nz = nx * unit, ny * unit, nz * unit
        run[_NORMAL, i], run[_NORMAL + 1, i], run[_NORMAL + 2, i] = nx, ny, nz


@kernel
def _light(lx: float, ly: float, lz: float, gloss: float, count: int, run: Array) -> None:
    for i in range(count):
        dx, dy, dz = run[_RAY, i], run[_RAY + 1, i], run[_RAY + 2, i]
        nx, ny, nz = run[_NORMAL, i], run[_NORMAL + 1, i], run[_NORMAL + 2, i]
        unit = ONE / np.sqrt(dx * dx + dy * dy + dz * dz)
        facing = abs(nx * dx + ny * dy + nz * dz) * unit
        lit = nx * lx + ny * ly + nz * lz
        glint = max(np.float32(2) * lit * facing + (lx * dx + ly * dy + lz * dz) * unit, np.float32(0.01))
        for _ in range(4):
            glint *= glint
        # Light wraps a little round the far side, as it does in a room, so no two faces look alike.
        run[_LIT, i] = max(lit, ZERO) * np.float32(0.7) + (lit + ONE) * np.float32(0.15)
        run[_FACING, i], run[_GLINT, i] = facing, glint * gloss


@kernel
def _texture(
    g: int, shape: int, size: Array, materials: Array, textures: Array, texels: Array, count: int, run: Array
) -> float:
    """Look up each pixel's texel, with _SHARP as scratch. Returns how many texels a metre holds."""
    address, width, height = textures[g, 0], np.float32(textures[g, 1]), np.float32(textures[g, 2])
    repeat_u, repeat_v = materials[g, REPEAT_U], materials[g, REPEAT_V]
    ux = uy = uz = ONE
    if materials[g, UNIFORM] == ZERO and shape != PLANE:
        across = 0 if shape in (CAPSULE, CYLINDER) else 1
        ux, uy, uz = HALF / size[g, 0], HALF / size[g, across], HALF / size[g, across + 1]
    for i in range(count):
        x, y, z = run[_POINT, i] * ux, run[_POINT + 1, i] * uy, run[_POINT + 2, i] * uz
        nx, ny, nz = run[_NORMAL, i], run[_NORMAL + 1, i], run[_NORMAL + 2, i]
        level = (abs(nz) >= abs(nx)) & (abs(nz) >= abs(ny))
        sideways = y * _sign(nx) if abs(nx) >= abs(ny) else -x * _sign(ny)
        u, v = (x if level else sideways) * repeat_u + HALF, HALF - (y if level else z) * repeat_v
        column = min(np.floor((u - np.floor(u)) * width), width - ONE)
        run[_SHARP, i] = min(np.floor((v - np.floor(v)) * height), height - ONE) * width + column
    for i in range(count):
        at = np.uint64(address + 3 * np.int32(run[_SHARP, i]))
        for k in range(np.uint64(3)):
            run[np.uint64(_TEXEL) + k, i] = texels[at + k]
    density: float = max(ux, uz) * repeat_u * width
    return density


@kernel
def shade(
    depth: Array,
    ids: Array,
    local: Array,
    kind: Array,
    size: Array,
    faces: Array,
    planes: Array,
    materials: Array,
    textures: Array,
    texels: Array,
    lens: Array,
    light: Array,
) -> Array:
    """An RGB image. `light` has rows for the sun's direction in the camera frame, then the colours of the
    sun, the ambient light, the headlight and the sky. `textures` has each geom's address, width and height.
    """
    height, width = depth.shape
    image = np.empty((height, width, 3), np.uint8)
    run, colours = np.zeros((_ROWS, width + 8), np.float32), np.empty((3, width), np.int32)
    across = (np.arange(width).astype(np.float32) + HALF - lens[2]) / lens[0]
    for row in range(height):
        down = (np.float32(row) + HALF - lens[3]) / lens[1]
        end = 0
        while end < width:
            first, start, g = end, np.uint64(end), ids[row, end]
            while end < width and ids[row, np.uint64(end)] == g:
                end += 1
            count = end - first
            if g < 0:
                for k in range(3):
                    colours[k, start:end] = np.int32(255 * light[4, k])
                continue
            for k in range(3):
                a, b, origin = local[g, k, 0], local[g, k, 1] * down + local[g, k, 2], local[g, k, 3]
                for i in range(count):
                    ray = a * across[start + np.uint64(i)] + b
                    run[_RAY + k, i], run[_POINT + k, i] = (
                        ray,
                        origin + depth[row, start + np.uint64(i)] * ray,
                    )
            _normals(g, kind[g], size, faces, planes, count, run)
            lx = local[g, 0, 0] * light[0, 0] + local[g, 0, 1] * light[0, 1] + local[g, 0, 2] * light[0, 2]
            ly = local[g, 1, 0] * light[0, 0] + local[g, 1, 1] * light[0, 1] + local[g, 1, 2] * light[0, 2]
            lz = local[g, 2, 0] * light[0, 0] + local[g, 2, 1] * light[0, 1] + local[g, 2, 2] * light[0, 2]
            _light(lx, ly, lz, materials[g, GLOSS], count, run)
            grain, textured = ZERO, textures[g, 0] >= 0
            if textured:
                grain = _texture(g, kind[g], size, materials, textures, texels, count, run) / lens[0]
            for i in range(count):
                # In place of mipmaps, a texture fades to its mean where one pixel covers many texels.
                covered = grain * np.float32(1 / 16) * depth[row, start + np.uint64(i)] + np.float32(1e-6)
                run[_SHARP, i] = np.float32(textured) * run[_FACING, i] / (run[_FACING, i] + covered)
            for k in range(3):
                mean, tint = materials[g, MEAN + k], materials[g, RED + k]
                sun, ambient, headlight = light[1, k] * tint, light[2, k] * tint, light[3, k] * tint
                for i in range(count):
                    value = mean + run[_SHARP, i] * (run[_TEXEL + k, i] - mean)
                    value = (
                        value * (sun * run[_LIT, i] + ambient + headlight * run[_FACING, i]) + run[_GLINT, i]
                    )
                    colours[k, start + np.uint64(i)] = min(np.int32(value), np.int32(255))
        for column in range(width):
            for k in range(3):
                image[row, column, k] = colours[k, column]
    return image
