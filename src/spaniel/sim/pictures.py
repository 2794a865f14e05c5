"""Procedural pictures, and the faults of real photographs, that prepare the network for the real world."""

from functools import cache

import cv2
import numpy as np

from spaniel.geometry import Array
from spaniel.sim.textures import random_colour

_SIDE = 384
_BANK = 160


def _clouds(rng: np.random.Generator, slope: float) -> Array:
    """Noise in about -1..1 whose strength falls by `slope` with each finer octave."""
    field = np.zeros((2, 2), np.float32)
    for octave in range(8):
        side = 3 * 2**octave
        field = cv2.resize(field, (side, side)) + slope**octave * rng.standard_normal(
            (side, side), np.float32
        )
    scaled: Array = (field - field.mean()) / (2 * field.std())
    return scaled


def _scribble(picture: Array, rng: np.random.Generator, colour: list[float], reach: float) -> None:
    at = rng.uniform(0, _SIDE, 2)
    kind, (x, y) = rng.integers(5), at.astype(int).tolist()
    points = (at + rng.normal(0, reach, (rng.integers(3, 7), 2))).astype(np.int32)
    if kind == 0:
        cv2.fillPoly(picture, [points], colour, cv2.LINE_AA)
    elif kind == 1:
        curve = cv2.resize(points.astype(np.float32), (2, 40), interpolation=cv2.INTER_CUBIC)
        cv2.polylines(picture, [curve.astype(np.int32)], False, colour, int(rng.integers(1, 6)), cv2.LINE_AA)
    elif kind == 2:
        word = "".join(map(chr, rng.integers(65, 122, 9)))
        cv2.putText(
            picture, word, (x - 60, y), int(rng.integers(5)), min(reach / 20, 2), colour, 2, cv2.LINE_AA
        )
    elif kind == 3:
        cv2.rectangle(picture, (x, y), points[0].tolist(), colour, -1)
    else:
        cv2.ellipse(picture, (x, y), (int(reach), int(reach * 0.4)), rng.uniform(0, 180), 0, 360, colour, -1)


@cache
def _picture(number: int) -> Array:
    rng = np.random.default_rng(number)
    palette = [255 * random_colour(rng, rng.random(), darkest=0.0) for _ in range(rng.integers(2, 9))]
    picture = np.full((_SIDE, _SIDE, 3), palette[0], np.uint8)
    for reach in np.sort(4 / rng.uniform(0.03, 1, rng.choice([0, 4, 30, 300])))[::-1]:
        colour = palette[rng.integers(len(palette))] * rng.uniform(0.6, 1.2)
        _scribble(picture, rng, colour.tolist(), reach * rng.choice([1, 3]))
    blend = _clouds(rng, rng.uniform(0.4, 1.1))[..., None].clip(0, 1) * rng.random() ** 2
    grain = 1 + rng.uniform(0, 0.3) * _clouds(rng, rng.uniform(0.6, 1.4))[..., None]
    mixed: Array = ((picture + blend * (palette[1] - picture)) * grain).clip(0, 255).astype(np.uint8)
    return mixed


def random_picture(rng: np.random.Generator, width: int, height: int) -> Array:
    """Cloth, stone, print or clutter, as uint8 RGB."""
    turn = rng.uniform(0, 360) if rng.random() < 0.5 else 0.0
    warp = cv2.getRotationMatrix2D(rng.uniform(0, _SIDE, 2).tolist(), turn, 2 ** rng.uniform(-1, 1))
    source = _picture(int(rng.integers(_BANK)))
    return cv2.warpAffine(source, warp, (width, height), borderMode=cv2.BORDER_REFLECT)


def with_shadows(image: Array, casters: Array, rng: np.random.Generator) -> Array:
    """Darken the ground beside the `casters` (bool), since the ray caster draws no shadows."""
    reach = rng.uniform(1, 3) ** 3
    slide = np.array([[1, 0, rng.normal(0, reach)], [0, 1, rng.normal(0, reach)]])
    shadow = cv2.warpAffine(
        casters.view(np.uint8) * np.uint8(rng.uniform(40, 170)), slide, casters.shape[::-1]
    )
    shadow = cv2.blur(shadow, (int(rng.uniform(1, 2 + reach)),) * 2) * ~casters
    return cv2.multiply(image, cv2.merge([255 - shadow] * 3), scale=1 / 255)


def camouflaged(image: Array, things: Array, rng: np.random.Generator) -> Array:
    """Tint the `things` (bool) most of the way towards the colour of the ground behind them."""
    inside, outside = (cv2.mean(image, each.view(np.uint8))[:3] for each in (things, ~things))
    tint = (np.add(outside, 4) / np.add(inside, 4)) ** rng.uniform(0.6, 1)
    return cv2.copyTo(cv2.transform(image, np.diag(tint)), things.view(np.uint8), image.copy())


def photographed(image: Array, rng: np.random.Generator) -> Array:
    """An RGB image with uneven light, a colour cast, another tone curve, soft focus and JPEG blocks."""
    light = rng.normal(1, rng.uniform(0, 0.22), (*rng.integers(2, 6, 2), 1)) * rng.normal(1, 0.05, 3)
    gain = cv2.resize((128 * light).clip(30, 255).astype(np.uint8), image.shape[1::-1])
    image = cv2.multiply(image, gain, scale=1 / 128)
    haze = 0.15 * rng.random() ** 3
    curve = haze + (1 - haze) * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25))
    image = cv2.LUT(image, (255 * curve).astype(np.uint8))
    if rng.random() < 0.7:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.2))
    if rng.random() < 0.3:
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image
