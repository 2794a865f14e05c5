"""Fits an ellipsoid to the planes of its sightings, for many objects at once.

An ellipsoid is a row of ten numbers, relative to an anchor, the place from which it was first seen: the unit
direction m to its centre, the inverse distance rho, and the six entries of a symmetric matrix S. Its centre
is anchor + m / rho, and it reaches |S n| / rho along a unit normal n. In these terms a thing whose distance
is still unknown is an ordinary case, and nothing depends on the scale of the scene.
"""

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.localizer import DRIFT

_ROUNDNESS = 0.3
"""How far S is expected to differ from a ball's, as a share of its radius."""
_NEAREST = 0.2
"""Metres; with no parallax, a thing may be anywhere beyond about this distance."""
_PAST_BORDER = 30.0
"""How many times less a cut edge says about an object that goes on past it."""
_OUTLIER = 1.0
"""Standard deviations past which a residual starts to lose its weight."""

_SQUARE = np.array([[4, 7, 8], [7, 5, 9], [8, 9, 6]])
_ROWS, _COLUMNS = np.array([0, 1, 2, 0, 0, 1]), np.array([0, 1, 2, 1, 2, 2])
_TWICE = np.array([0.5, 0.5, 0.5, 1.0, 1.0, 1.0])
_LOPSIDED = np.zeros((10, 10))
_LOPSIDED[4:7, 4:7] = np.eye(3) - 1 / 3
_LOPSIDED[7:, 7:] = 2 * np.eye(3)
_DAMPING = np.diag([1e-3, 1e-3, 1e-3, _NEAREST**2, *[1e-3] * 6])


def balls(sightings: Array, rho: Array) -> Array:
    """Round ellipsoids (N, 10) that fill the boxes of `sightings`, anchored at their origins."""
    states = np.zeros((len(sightings), 10))
    states[:, :3], states[:, 3] = sightings["direction"], rho
    states[:, 4:7] = sightings["angle"][:, None] / 2
    return states


def residuals(states: Array, anchors: Array, sightings: Array, travel: Array) -> tuple[Array, Array]:
    """How N ellipsoids miss their sightings (N, K), in standard deviations.

    An edge's residual is (n . p - |S n|) / |p|, where p = m + rho (anchor - origin); the fifth compares
    the distance with `reach`. Returns the residuals (N, K, 5) and their derivatives by the state
    (N, K, 5, 10). The deviations grow with the drift between a sighting and `travel` (N,).
    """
    count, slots = sightings.shape
    normals, reach, rho = sightings["normals"], sightings["reach"], states[:, 3:4]
    baseline = anchors[:, None] - sightings["origin"]
    p = states[:, None, :3] + rho[..., None] * baseline
    length = np.sqrt(np.einsum("nki,nki->nk", p, p)) + 1e-9
    unit = p / length[..., None]
    stretched = (normals.reshape(count, -1, 3) @ states[:, _SQUARE]).reshape(count, slots, 4, 3)
    extent = np.sqrt(np.einsum("nkei,nkei->nke", stretched, stretched)) + 1e-12

    misses = np.empty((count, slots, 5))
    misses[..., :4] = (np.einsum("nkei,nki->nke", normals, p) - extent) / length[..., None]
    misses[..., 4] = 1 - reach * rho / length
    slopes = np.zeros((count, slots, 5, 10))
    slopes[..., :4, :3] = normals
    slopes[..., 4, :3] = unit
    slopes[..., :3] -= misses[..., None] * unit[:, :, None]
    slopes[..., 3] = np.einsum("nkei,nki->nke", slopes[..., :3], baseline)
    slopes[..., 4, 3] -= reach
    stretched /= -extent[..., None]
    slopes[..., :4, 4:] = _TWICE * (
        stretched[..., _ROWS] * normals[..., _COLUMNS] + stretched[..., _COLUMNS] * normals[..., _ROWS]
    )

    drift = DRIFT * (travel[:, None] - sightings["travel"]) * rho / length
    noise = np.sqrt(sightings["noise"] ** 2 + drift[..., None] ** 2) + 1e-9
    noise[..., :4] *= 1 + (_PAST_BORDER - 1) * sightings["cut"] * (misses[..., :4] < 0)
    scale = sightings["weight"][..., None] / noise
    scale[..., 4] *= reach > 0
    return misses * scale, slopes * (scale / length[..., None])[..., None]


def improve(states: Array, anchors: Array, sightings: Array, travel: Array) -> tuple[Array, Array, Array]:
    """One robust Gauss-Newton step. Returns the states, their covariances and the residuals it began with."""
    misses, slopes = residuals(states, anchors, sightings, travel)
    count = len(states)
    flat, slopes = misses.reshape(count, -1, 1), slopes.reshape(count, -1, 10)
    weighted = (slopes / np.sqrt(1 + (flat / _OUTLIER) ** 2)).transpose(0, 2, 1)
    radius = np.abs(states[:, 4:7]).mean(1) + 1e-9
    prior = _LOPSIDED / (_ROUNDNESS * radius[:, None, None]) ** 2
    information = weighted @ slopes + prior + _DAMPING
    # Scaling a whole row changes nothing, so the length of m is held.
    information[:, :3, :3] += 1e8 * states[:, :3, None] * states[:, None, :3]
    covariances = np.linalg.inv(information)
    states = states - (covariances @ (weighted @ flat + prior @ states[..., None]))[..., 0]
    states /= np.sqrt((states[:, :3] ** 2).sum(1, keepdims=True))
    states[:, 3] = np.maximum(states[:, 3], 1e-6)
    return states, covariances, misses


def centres(states: Array, anchors: Array) -> Array:
    points: Array = anchors + states[:, :3] / states[:, 3:4]
    return points


def centre_covariances(states: Array, covariances: Array) -> Array:
    """(N, 3, 3), in square metres."""
    rho = states[:, 3, None, None]
    slopes = np.concatenate([np.eye(3) / rho, -states[:, :3, None] / rho**2], axis=2)
    spread: Array = slopes @ covariances[:, :4, :4] @ slopes.transpose(0, 2, 1)
    return spread
