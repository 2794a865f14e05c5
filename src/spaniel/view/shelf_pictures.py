"""What a shelf strategy saw and meant to do, drawn on its own image."""

from collections.abc import Sequence

import cv2
import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.shelf.events import Step

TARGET, PUSH, GRASP, OTHER = (60, 255, 90), (255, 220, 0), (0, 235, 255), (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SHIFT = 4
_WORDS = {"push": "push a neighbour", "straddle": "push with open fingers", "grasp": "grasp"}


def write_on(image: Array, text: str, corner: tuple[int, int], size: float = 1.0) -> None:
    """Letter an image in place, white on a dark plate whose top left is `corner`."""
    line, pad = max(round(size), 1), round(5 * size)
    (width, height), below = cv2.getTextSize(text, _FONT, 0.55 * size, line)
    x, y = corner
    image[y : y + height + below + 2 * pad, x : x + width + 2 * pad] //= 4
    cv2.putText(image, text, (x + pad, y + pad + height), _FONT, 0.55 * size, OTHER, line, cv2.LINE_AA)


def caption(step: Step) -> str:
    return "look" if step.move is None else _WORDS[step.move.kind]


def draw_step(step: Step, width: int | None = None, captioned: bool = True) -> Array:
    """The image with books in white, the target in green, push points in yellow and fingertips in blue."""
    view, lens = step.view, step.view.frame.intrinsics
    scale = (width or lens.width) / lens.width
    size = round(lens.width * scale), round(lens.height * scale)
    canvas = cv2.resize(view.image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    line = max(round(size[0] / 800), 1)

    def fine(points: Array) -> Array:
        return np.array(np.rint((view.pixels(points) * scale - 0.5) * 2**_SHIFT).clip(-1e7, 1e7), np.int32)

    def trace(points: Array, colour: Sequence[int], weight: int) -> None:
        cv2.polylines(canvas, [fine(points)], True, colour, weight * line, cv2.LINE_AA, _SHIFT)

    for spine in step.spines:
        trace(spine.corners(), OTHER, 1)
    if step.target is not None:
        trace(step.target.corners(), TARGET, 2)
    if (move := step.move) is not None:
        for touch in move.touches:
            end = touch + move.T_deck_tips.position - move.start
            start, tip = (tuple(fine(point).tolist()) for point in (touch, end))
            for colour, extra in (((0, 0, 0), line), (PUSH, 0)):
                cv2.arrowedLine(canvas, start, tip, colour, 2 * line + extra, cv2.LINE_AA, _SHIFT, 0.35)
                cv2.circle(canvas, start, (4 * line + extra) << _SHIFT, colour, -1, cv2.LINE_AA, _SHIFT)
        if move.kind == "grasp":
            for side in (-0.5, 0.5):
                pad = np.array([[0.0, -0.011, side * move.opening], [0.0, 0.011, side * move.opening]])
                trace(move.T_deck_tips.apply(pad), GRASP, 4)
    if captioned:
        write_on(canvas, caption(step), (0, 0), line)
    return canvas


def storyboard(steps: Sequence[Step], columns: int = 3) -> Array:
    """The last step of each view, side by side."""
    latest = {step.view.frame.time: step for step in steps}
    tiles = [draw_step(step) for step in latest.values()]
    columns = min(columns, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[first : first + columns]) for first in range(0, len(tiles), columns)])
