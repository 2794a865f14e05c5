"""Detections drawn on images."""

import colorsys
import zlib
from collections.abc import Sequence

import cv2
import numpy as np

from spaniel.geometry import Array
from spaniel.perception.detection import MARGIN, Detection
from spaniel.perception.scoring import CONFIDENT, Answered

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_TILE = 420
_BAR = 20
_TRUE, _FOUND = (40, 230, 60), (255, 60, 200)


def _colour(hue: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, 0.7, 1))


def _box(canvas: Array, box: Sequence[float], colour: Sequence[int], text: str = "", line: int = 1) -> None:
    x0, y0, x1, y1 = map(round, box)
    cv2.rectangle(canvas, (x0, y0), (x1 - 1, y1 - 1), colour, line)
    if text:
        (width, height), below = cv2.getTextSize(text, _FONT, 0.4 * line, line)
        x, y = max(min(x0, canvas.shape[1] - width), 0), max(y0, height + below)
        cv2.rectangle(canvas, (x, y - height - below), (x + width, y), colour, -1)
        cv2.putText(canvas, text, (x, y - below), _FONT, 0.4 * line, (0, 0, 0), line, cv2.LINE_AA)


def draw_detections(image: Array, detections: Sequence[Detection], margin: bool = False) -> Array:
    """An RGB copy with boxes coloured by class, masks by object, and the margin of a search if asked."""
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image.copy()
    height, width = canvas.shape[:2]
    line = max(round(max(width, height) / 800), 1)
    for number, found in enumerate(detections):
        if found.mask is not None:
            canvas[found.mask] = canvas[found.mask] // 2 + np.array(_colour(number * 0.382), np.uint8) // 2
    if margin:
        _box(
            canvas,
            [MARGIN * width, MARGIN * height, (1 - MARGIN) * width, (1 - MARGIN) * height],
            (255, 255, 255),
            line=line,
        )
    for found in reversed(detections):
        colour = _colour(zlib.crc32(found.label.encode()) / 1000)
        # In a row of books, captions would hide one another and the books.
        roomy = len(detections) <= 12 or found.box[2] - found.box[0] > 50 * line
        _box(canvas, found.box, colour, f"{found.label} {found.score:.2f}" * roomy, line)
    return canvas


def contact_sheet(cases: Sequence[tuple[Array, Answered, str]], columns: int = 4) -> Array:
    """A grid of captioned RGB images, with true boxes in green and confident detections in pink."""
    columns = min(columns, len(cases))
    sheet = np.full((-(-len(cases) // columns) * (_TILE + _BAR), columns * _TILE, 3), 24, np.uint8)
    for number, (image, answered, caption) in enumerate(cases):
        scale = (_TILE - 4) / max(image.shape[:2])
        size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        for item in answered.truth:
            _box(small, [side * scale for side in item.box], _TRUE)
        claims = [found for found in answered.found if found.score >= CONFIDENT]
        for found in claims:
            _box(small, [side * scale for side in found.box], _FOUND, found.label * (len(claims) <= 8))
        x, y = number % columns * _TILE + 2, number // columns * (_TILE + _BAR) + _BAR
        sheet[y : y + size[1], x : x + size[0]] = small
        cv2.putText(sheet, caption[:52], (x, y - 6), _FONT, 0.45, (240, 240, 240), 1, cv2.LINE_AA)
    return sheet
