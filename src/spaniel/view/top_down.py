"""A picture of a mission from above: the robot's own map, its route and the objects."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spaniel.geometry import Array, Pose
from spaniel.manipulation.place import ZONE
from spaniel.mission.mission import Mission
from spaniel.navigation.floor_map import SEEN

_SIDE = 1300
_BAND = 64
UNKNOWN, UNSEEN, SEEN_FLOOR, WALL = (226, 228, 232), (255, 226, 170), (255, 255, 255), (40, 44, 52)
_ROUTE, _LOW, _DROP_OFF = (70, 130, 220), (150, 150, 160), (150, 70, 190)
_BOOKCASE = (190, 140, 90)
_FATES = {
    "delivered": (30, 150, 70),
    "found": (230, 130, 0),
    "carried": (230, 130, 0),
    "given up": (210, 40, 40),
    "discarded": (150, 150, 160),
}


def draw_mission(mission: Mission, T_map_start: Pose, result: Mapping[str, Any]) -> Image.Image:
    """Drawn in the map's frame, with x to the right and y up."""
    floor, grid = mission.state.floor, mission.state.floor.grid

    def in_map(points: Array) -> Array:
        return T_map_start.apply(np.pad(np.atleast_2d(points)[:, :2], ((0, 0), (0, 1))))[:, :2]

    known = in_map(grid.centres(*np.nonzero(floor.known)))
    low, high = known.min(axis=0) - 1.0, known.max(axis=0) + 1.0
    scale = min(_SIDE / (high - low).max(), 90.0)
    width, height = np.maximum(((high - low) * scale).astype(int), (760, 1))

    def pixels(points: Array) -> list[tuple[float, float]]:
        return [((x - low[0]) * scale, _BAND + (high[1] - y) * scale) for x, y in points.tolist()]

    xs, ys = np.meshgrid(low[0] + np.arange(width) / scale, high[1] - np.arange(-_BAND, height) / scale)
    cells = grid.index(T_map_start.inverse().apply(np.dstack([xs, ys, np.zeros_like(xs)])))
    kinds = floor.known * (2 - (floor.to_search()[0] | ((floor.looks < SEEN) & (floor.misses > 0))))
    image = Image.fromarray(np.array([UNKNOWN, UNSEEN, SEEN_FLOOR], np.uint8)[kinds[cells]])
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    for points, colour in (
        (floor.low.points(), _LOW),
        (floor.tall.points(), WALL),
        (mission.orders.fence.points, _FATES["given up"]),
    ):
        for centre in pixels(in_map(points)):
            pen.circle(centre, max(0.035 * scale, 0.8), colour)
    pen.line(
        pixels(in_map(np.array([(0, 0), *(step[1:3] for step in mission.state.trail)]))), _ROUTE, 2, "curve"
    )
    start, drop_off = pixels(in_map(np.array([(0, 0), mission.orders.drop_off])))
    pen.circle(drop_off, ZONE * scale, outline=_DROP_OFF, width=3)
    pen.regular_polygon((start, 9), 3, math.degrees(T_map_start.yaw) - 90, _ROUTE, WALL)
    for number, case in enumerate(mission.state.cases, 1):
        corners = [
            (x, side * case.width / 2, 0) for x, side in ((0, -1), (0, 1), (0.3, 1), (0.3, -1), (0.6, 0))
        ]
        *outline, behind = pixels(in_map(case.T_world_case.apply(corners)))
        pen.polygon(outline, _BOOKCASE, WALL)
        pen.text(behind, f"bookcase {number}", WALL, font, "mm", stroke_width=2, stroke_fill=SEEN_FLOOR)
    for entry in result["objects"]:
        ((x, y),) = pixels(np.array([entry["position"][:2]]))
        pen.circle((x, y), 6, _FATES[entry["status"]], WALL)
        pen.text((x + 9, y), entry["label"], WALL, font, "lm", stroke_width=2, stroke_fill=SEEN_FLOOR)
    for failure in (one for one in result["failures"] if one["position"]):
        ((x, y),) = pixels(np.array([failure["position"][:2]]))
        for side in (-7, 7):
            pen.line((x - 7, y - side, x + 7, y + side), _FATES["given up"], 3)
        text = f"{failure['label']}: {failure['cause'].replace('_', ' ')}"
        pen.text((x, y + 17), text, _FATES["given up"], font, "mm", stroke_width=2, stroke_fill=SEEN_FLOOR)
    _caption(pen, width, scale, result)
    return image


def _caption(pen: ImageDraw.ImageDraw, width: int, scale: float, result: Mapping[str, Any]) -> None:
    pen.rectangle((0, 0, width, _BAND), SEEN_FLOOR)
    placed = "" if result["placed"] is None else f" of {result['placed']}"
    title = "{outcome}: {found} found and {delivered} delivered{0} in {mission_seconds:.0f} s".format(
        placed, **result
    )
    pen.text((12, 18), title, WALL, ImageFont.load_default(19), "lm")
    font, x = ImageFont.load_default(14), 12.0
    keys = {"route": _ROUTE, "drop-off": _DROP_OFF, "unseen floor": UNSEEN, "low obstacle": _LOW}
    for name, colour in (keys | {name: _FATES[name] for name in ("delivered", "found", "given up")}).items():
        pen.circle((x + 6, 46), 6, colour, WALL)
        pen.text((x + 17, 46), name, WALL, font, "lm")
        x += 32 + font.getlength(name)
    metres = 1 if scale > 40 else 5 if scale > 8 else 20
    pen.line((width - 12 - metres * scale, 28, width - 12, 28), WALL, 3)
    pen.text((width - 12, 16), f"{metres} m", WALL, font, "rm")
