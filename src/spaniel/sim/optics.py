"""What a real sensor does to a perfect picture: blur, exposure, noise and holes."""

from functools import cache

import cv2
import numpy as np

from spaniel.geometry import Array

EXPOSURE_SECONDS = 0.01
PIXEL_SIGMA = 3.0
DEPTH_RANGE = 4.0
DEPTH_SIGMA_SHARE = 0.01
DEPTH_SIGMA_LEAST = 0.002
DEPTH_DROPOUTS = 0.05
_EDGE_SHARE = 0.03
_BANK = 1 << 21


@cache
def _banks() -> dict[str, Array]:
    """Drawing fresh noise costs more than rendering, so frames take a random stretch of these."""
    rng = np.random.default_rng(0)
    normal = rng.standard_normal(_BANK, np.float32)
    return {
        "normal": normal,
        "pixel": np.rint(normal * PIXEL_SIGMA).astype(np.int8),
        "kept": rng.random(_BANK) >= DEPTH_DROPOUTS,
    }


def _noise(name: str, like: Array, rng: np.random.Generator) -> Array:
    bank = _banks()[name]
    if like.size >= _BANK:
        bank = np.resize(bank, like.size + _BANK)
    start = rng.integers(len(bank) - like.size)
    return bank[start : start + like.size].reshape(like.shape)


def smear(image: Array, shift: Array) -> Array:
    """Blur along the pixel displacement (2,) that the scene made during the exposure."""
    length = float(np.hypot(*shift))
    if length < 1.0:
        return image
    reach = np.ceil(np.abs(shift) / 2).astype(int)
    taps = np.rint(np.linspace(-0.5, 0.5, 4 * int(length) + 4)[:, None] * shift).astype(int) + reach
    line = np.zeros(2 * reach[::-1] + 1, np.float32)
    np.add.at(line, (taps[:, 1], taps[:, 0]), 1 / len(taps))
    return cv2.filter2D(image, -1, line)


def noisy_image(image: Array, shift: Array, rng: np.random.Generator) -> Array:
    """An RGB or grey image with motion blur, a varied exposure and pixel noise."""
    exposed = cv2.convertScaleAbs(smear(image, shift), alpha=rng.uniform(0.8, 1.2))
    return cv2.add(exposed, _noise("pixel", image, rng), dtype=cv2.CV_8U)


def noisy_depth(depth: Array, rng: np.random.Generator) -> Array:
    """Depth with range noise, dropouts, holes on the far side of edges, and nothing past the rated range."""
    valid = _noise("kept", depth, rng) & (depth < DEPTH_RANGE)
    # Inverse depth is linear across any flat surface, so its curvature finds steps and spares slanted floors.
    inverse = 1.0 / depth
    valid &= cv2.Laplacian(inverse, -1, borderType=cv2.BORDER_REPLICATE) < _EDGE_SHARE * inverse
    sigma = np.maximum(depth * np.float32(DEPTH_SIGMA_SHARE), np.float32(DEPTH_SIGMA_LEAST))
    measured: Array = (depth + sigma * _noise("normal", depth, rng)) * valid
    return measured
