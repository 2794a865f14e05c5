"""A depth image reduced to what matters on the floor."""

import math
from dataclasses import dataclass

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array, Pose
from spaniel.robot import Footprint, Frame

TALL = (0.3, 1.6)
"""The heights at which a point is a wall or furniture. Anything between LOW and these is a loose object."""
LOW = 0.026
LOW_RANGE = 2.3
"""Past this, a loose object covers too few pixels to stand out from the floor."""
RECESS_RANGE = 2.6
_RECESS = (0.11, 0.55)
"""How far behind a front its hollow ends."""
_OWN_RANGE = 0.8
_SURROUND = 0.07
"""Floor this near the edge of the view may be the foot of a thing that stands just outside it."""
BINS = 320
BIN_WIDTH = 0.01
"""Bins are even in the tangent of the bearing, like the columns of an upright image."""


@dataclass(frozen=True, eq=False)
class Scan:
    time: float
    eye: Array
    """The camera's x, y and heading."""
    clear: Array
    """(BINS,): how far ahead of the camera each bin is free of tall things."""
    walls: Array
    """(N, 5): x, y, the surface's normal (zero at corners), and the range."""
    low: Array
    """(M, 2): points on loose objects."""
    floor: Array
    """(K, 2): nearby points of bare floor, where a loose object would have shown."""
    recesses: Array
    """(L, 2): those of `walls` that overhang a hollow, as the decks of a bookcase do."""


def scan_of(frame: Frame, floor: float, T_body_camera: Pose, footprint: Footprint) -> Scan:
    """Reduce a depth frame from a roughly level camera, which may be rolled any way.

    Points inside the footprint are the robot's own legs, and are left out.
    """
    assert frame.depth is not None
    lens, pose = frame.intrinsics, frame.T_world_camera
    heading = math.atan2(pose.rotation[1, 2], pose.rotation[0, 2])
    eye = np.array([pose.position[0], pose.position[1], heading])
    pinhole = np.array([lens.fx, lens.fy, lens.cx, lens.cy])
    rotation = np.ascontiguousarray(pose.rotation)
    body = np.column_stack([T_body_camera.rotation, T_body_camera.position])[:2]
    body /= [[footprint.length / 2], [footprint.width / 2]]
    return Scan(
        frame.time, eye, *_reduce(frame.depth, pinhole, rotation, pose.position[2] - floor, eye, body)
    )


@kernel
def _reduce(
    depth: Array, lens: Array, rotation: Array, height: float, eye: Array, body: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """`body` (2, 4) carries a camera point into the footprint, scaled to span -1 to 1."""
    cos, sin = math.cos(eye[2]), math.sin(eye[2])
    forward, leftward = cos * rotation[0] + sin * rotation[1], cos * rotation[1] - sin * rotation[0]
    points = np.empty((depth.size, 5), np.float32)  # ahead, left, height, bin, metres from the image's edge
    nearest, clear, count = np.full(BINS, np.inf), np.zeros(BINS), 0
    for row in range(depth.shape[0]):
        v = (row + 0.5 - lens[3]) / lens[1]
        for column in range(depth.shape[1]):
            z, u = depth[row, column], (column + 0.5 - lens[2]) / lens[0]
            ahead = z * (forward[0] * u + forward[1] * v + forward[2])
            up = height + z * (rotation[2, 0] * u + rotation[2, 1] * v + rotation[2, 2])
            if not ahead > 0.02 or up > TALL[1]:
                continue
            if z < _OWN_RANGE:
                along = z * (body[0, 0] * u + body[0, 1] * v + body[0, 2]) + body[0, 3]
                across = z * (body[1, 0] * u + body[1, 1] * v + body[1, 2]) + body[1, 3]
                if abs(along) < 1 and abs(across) < 1:
                    continue
            left = z * (leftward[0] * u + leftward[1] * v + leftward[2])
            sector = math.floor(left / ahead / BIN_WIDTH) + BINS // 2
            if not 0 <= sector < BINS:
                continue
            if up > TALL[0]:
                nearest[sector] = min(nearest[sector], ahead)
            else:
                clear[sector] = max(clear[sector], 0.95 * ahead)
            if up > TALL[0] or ahead < LOW_RANGE:
                inset = min(row, depth.shape[0] - 1 - row, column, depth.shape[1] - 1 - column)
                points[count, 0], points[count, 1], points[count, 2] = ahead, left, up
                points[count, 3], points[count, 4] = sector, inset * z / lens[0]
                count += 1
    sums, tops, hollows = np.zeros((BINS, 3)), np.zeros(BINS), np.full(BINS, np.inf)
    low, bare = np.empty((count, 2)), np.empty((count, 2))
    lows = bares = 0
    for i in range(count):
        ahead, left, up, sector = points[i, 0], points[i, 1], points[i, 2], int(points[i, 3])
        x, y = eye[0] + cos * ahead - sin * left, eye[1] + sin * ahead + cos * left
        if up > TALL[0]:
            # The mean of the nearest surface has a fraction of one pixel's noise, and none of the minimum's bias.
            if ahead < 1.06 * nearest[sector] + 0.01:
                sums[sector, 0] += x
                sums[sector, 1] += y
                sums[sector, 2] += 1
                tops[sector] = max(tops[sector], up)
            elif _RECESS[0] < ahead - 1.03 * nearest[sector] < _RECESS[1]:
                hollows[sector] = min(hollows[sector], up)
        elif up < LOW / 2:
            if points[i, 4] > _SURROUND and (nearest[sector] < np.inf or clear[sector] > ahead + 0.25):
                bare[bares, 0], bare[bares, 1] = x, y
                bares += 1
        elif up > LOW and 2 <= sector < BINS - 2 and ahead * ahead + left * left < LOW_RANGE**2:
            wall = min(
                nearest[sector - 2],
                nearest[sector - 1],
                nearest[sector],
                nearest[sector + 1],
                nearest[sector + 2],
            )
            # Where nothing above the point was in view, it may be the foot of a wall.
            if ahead < 0.98 * wall - 0.03 and (wall < np.inf or clear[sector] > ahead + 0.2):
                low[lows, 0], low[lows, 1] = x, y
                lows += 1
    walls, overhangs, found = np.zeros((BINS, 5)), np.zeros(BINS, np.bool_), 0
    for sector in range(BINS):
        if sums[sector, 2] > 0:
            x, y = sums[sector, 0] / sums[sector, 2], sums[sector, 1] / sums[sector, 2]
            clear[sector] = cos * (x - eye[0]) + sin * (y - eye[1])
            if sums[sector, 2] >= 3:
                walls[found, 0], walls[found, 1], walls[found, 4] = x, y, math.hypot(x - eye[0], y - eye[1])
                overhangs[found] = tops[sector] > hollows[sector] + 0.03 and walls[found, 4] < RECESS_RANGE
                found += 1
    _add_normals(walls[:found])
    # At an upright edge, one or two sectors hold both the edge and what lies behind it.
    recesses = [i for i in range(3, found - 3) if overhangs[i] and overhangs[i - 3 : i + 4].sum() >= 5]
    return clear, walls[:found], low[:lows], bare[:bares], walls[np.array(recesses, np.int64), :2]


@kernel
def _add_normals(walls: Array) -> None:
    """Give a normal, facing the camera, to each point that lies in a straight run."""
    for i in range(len(walls)):
        x, y = walls[i, 0], walls[i, 1]
        a = b = i
        while a > 0 and (walls[a, 0] - x) ** 2 + (walls[a, 1] - y) ** 2 < 0.01:
            a -= 1
        while b < len(walls) - 1 and (walls[b, 0] - x) ** 2 + (walls[b, 1] - y) ** 2 < 0.01:
            b += 1
        dx, dy = walls[b, 0] - walls[a, 0], walls[b, 1] - walls[a, 1]
        length = math.hypot(dx, dy)
        if (
            a < i < b
            and 0.15 < length < 0.5
            and abs((x - walls[a, 0]) * dy - (y - walls[a, 1]) * dx) < 0.025 * length
        ):
            walls[i, 2], walls[i, 3] = -dy / length, dx / length
