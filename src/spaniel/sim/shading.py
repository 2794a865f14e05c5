"""The compiled loop that colours a traced image."""

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.sim.tracing import BOX, CAPSULE, CYLINDER, MESH, ONE, PLANE, ZERO

HALF = np.float32(0.5)
RED, GREEN, BLUE, GLOSS, REPEAT_U, REPEAT_V, UNIFORM, MEAN = range(8)
"""Columns of the material table. MEAN starts the texture's mean colour."""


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
    step = ONE / lens[0]
    for row in range(height):
        down = (np.float32(row) + HALF - lens[3]) / lens[1]
        end = 0
        while end < width:
            # A run of pixels on one geom shares all that is read from the tables.
            start, g = end, ids[row, end]
            while end < width and ids[row, end] == g:
                end += 1
            if g < 0:
                for column in range(start, end):
                    for k in range(3):
                        image[row, column, k] = np.uint8(255 * light[4, k])
                continue
            shape, sx, sy, sz = kind[g], size[g, 0], size[g, 1], size[g, 2]
            ox, oy, oz = local[g, 0, 3], local[g, 1, 3], local[g, 2, 3]
            ax, ay, az = local[g, 0, 0], local[g, 1, 0], local[g, 2, 0]
            bx = local[g, 0, 1] * down + local[g, 0, 2]
            by = local[g, 1, 1] * down + local[g, 1, 2]
            bz = local[g, 2, 1] * down + local[g, 2, 2]
            lx = ax * light[0, 0] + local[g, 0, 1] * light[0, 1] + local[g, 0, 2] * light[0, 2]
            ly = ay * light[0, 0] + local[g, 1, 1] * light[0, 1] + local[g, 1, 2] * light[0, 2]
            lz = az * light[0, 0] + local[g, 2, 1] * light[0, 1] + local[g, 2, 2] * light[0, 2]
            address, texture_width, texture_height = textures[g, 0], textures[g, 1], textures[g, 2]
            red, green, blue = materials[g, RED], materials[g, GREEN], materials[g, BLUE]
            mean_r, mean_g, mean_b = materials[g, MEAN], materials[g, MEAN + 1], materials[g, MEAN + 2]
            gloss, repeat_u, repeat_v = materials[g, GLOSS], materials[g, REPEAT_U], materials[g, REPEAT_V]
            ux = uy = uz = ONE
            if materials[g, UNIFORM] == ZERO and shape != PLANE:
                round_ = shape in (CAPSULE, CYLINDER)
                ux, uy, uz = HALF / sx, HALF / (sx if round_ else sy), HALF / (sy if round_ else sz)
            grain = step * max(ux, uz) * repeat_u * np.float32(texture_width / 16)
            for column in range(start, end):
                across = (np.float32(column) + HALF - lens[2]) * step
                dx, dy, dz = ax * across + bx, ay * across + by, az * across + bz
                t = depth[row, column]
                x, y, z = ox + t * dx, oy + t * dy, oz + t * dz
                nx = ny = nz = ZERO
                if shape == PLANE:
                    nz = ONE
                elif shape == BOX:
                    gx, gy, gz = abs(x) - sx, abs(y) - sy, abs(z) - sz
                    if gx >= gy and gx >= gz:
                        nx = ONE if x > 0 else -ONE
                    elif gy >= gz:
                        ny = ONE if y > 0 else -ONE
                    else:
                        nz = ONE if z > 0 else -ONE
                elif shape == MESH:
                    best = -ONE
                    for f in range(faces[g, 0], faces[g, 1]):
                        gap = planes[f, 0] * x + planes[f, 1] * y + planes[f, 2] * z + planes[f, 3]
                        if gap > best:
                            best, nx, ny, nz = gap, planes[f, 0], planes[f, 1], planes[f, 2]
                elif shape == CYLINDER and abs(z) - sy > np.sqrt(x * x + y * y) - sx:
                    nz = ONE if z > 0 else -ONE
                elif shape in (CYLINDER, CAPSULE):
                    nx, ny, nz = x / sx, y / sx, (z - max(-sy, min(sy, z))) / sx
                else:
                    nx, ny, nz = x / (sx * sx), y / (sy * sy), z / (sz * sz)
                    unit = ONE / np.sqrt(nx * nx + ny * ny + nz * nz)
                    nx, ny, nz = nx * unit, ny * unit, nz * unit
                unit = ONE / np.sqrt(dx * dx + dy * dy + dz * dz)
                facing = abs(nx * dx + ny * dy + nz * dz) * unit
                lit = nx * lx + ny * ly + nz * lz
                glint = max(np.float32(2) * lit * facing + (lx * dx + ly * dy + lz * dz) * unit, ZERO)
                for _ in range(4):
                    glint *= glint
                glint *= gloss
                # Light wraps a little round the far side, as it does in a room, so no two faces look alike.
                lit = max(lit, ZERO) * np.float32(0.7) + (lit + ONE) * np.float32(0.15)
                r, gr, b = mean_r, mean_g, mean_b
                if address >= 0:
                    if abs(nz) >= abs(nx) and abs(nz) >= abs(ny):
                        u, v = x * ux, -y * uy
                    elif abs(nx) >= abs(ny):
                        u, v = (y if nx > 0 else -y) * uy, -z * uz
                    else:
                        u, v = (-x if ny > 0 else x) * ux, -z * uz
                    u, v = u * repeat_u + HALF, v * repeat_v + HALF
                    i = min(np.int32((u - np.floor(u)) * np.float32(texture_width)), texture_width - 1)
                    j = min(np.int32((v - np.floor(v)) * np.float32(texture_height)), texture_height - 1)
                    at = np.uint64(address + 3 * (j * texture_width + i))
                    # In place of mipmaps, a texture fades to its mean where one pixel covers many texels.
                    sharp = facing / (facing + grain * t + np.float32(1e-6))
                    r += sharp * (np.float32(texels[at]) - r)
                    gr += sharp * (np.float32(texels[at + np.uint64(1)]) - gr)
                    b += sharp * (np.float32(texels[at + np.uint64(2)]) - b)
                r = r * red * (light[1, 0] * lit + light[2, 0] + light[3, 0] * facing) + glint
                gr = gr * green * (light[1, 1] * lit + light[2, 1] + light[3, 1] * facing) + glint
                b = b * blue * (light[1, 2] * lit + light[2, 2] + light[3, 2] * facing) + glint
                image[row, column, 0] = np.uint8(min(r, np.float32(255)))
                image[row, column, 1] = np.uint8(min(gr, np.float32(255)))
                image[row, column, 2] = np.uint8(min(b, np.float32(255)))
    return image
