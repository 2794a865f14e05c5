"""Colours by name, and how far apart two colours look."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from spaniel.geometry import Array

COLOURS = {
    "red": (0.82, 0.09, 0.09),
    "orange": (0.95, 0.5, 0.1),
    "yellow": (0.95, 0.85, 0.15),
    "green": (0.12, 0.6, 0.2),
    "teal": (0.08, 0.58, 0.6),
    "blue": (0.12, 0.28, 0.8),
    "purple": (0.5, 0.18, 0.65),
    "pink": (0.95, 0.55, 0.7),
    "brown": (0.45, 0.28, 0.14),
    "black": (0.08, 0.08, 0.08),
    "grey": (0.5, 0.5, 0.5),
    "white": (0.94, 0.94, 0.92),
}
"""RGB in 0..1."""


def lab(rgb: ArrayLike) -> Array:
    """CIELAB (..., 3) of RGB (..., 3) in 0..1."""
    rgb = np.asarray(rgb, np.float32)
    return cv2.cvtColor(rgb.reshape(-1, 1, 3).clip(0, 1), cv2.COLOR_RGB2Lab).reshape(rgb.shape)


def colour_gap(seen: ArrayLike, name: str, light: tuple[float, float] = (0.6, 1.3)) -> Array:
    """The CIELAB distance from colours (..., 3) to a named one, at the light level that suits each."""
    shades = lab(np.linspace(*light, 15)[:, None] * COLOURS[name])
    gaps: Array = np.linalg.norm(lab(seen)[..., None, :] - shades, axis=-1).min(axis=-1)
    return gaps
