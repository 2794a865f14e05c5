"""What the robot knows of the ground around it: the local grids and the ray cast."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from bosdyn.api.local_grid_pb2 import LocalGrid, LocalGridResponse
from bosdyn.api.ray_cast_pb2 import RaycastResponse, RayIntersection

from spaniel.formats.spot_messages import WORLD, time_fields, vector_fields, vector_of
from spaniel.geometry import Array, Pose
from spaniel.sim.virtual_spot.machine import T_ODOM_VISION, Fields, Machine, snapshot_of

CELLS, CELL = 128, 0.03
_WALL_HEIGHT, _DROP_DEPTH, _MILLIMETRE = 2.0, 0.5, 0.001
_GRIDS = ("terrain", "terrain_valid", "intensity", "no_step", "obstacle_distance")


class Terrain:
    """The grids come from the floor plan, so they have no shadows.

    `drops` are polygons (N, 2) of the scene that the grids show as pits. The cameras show floor there.
    """

    def __init__(self, machine: Machine, drops: Sequence[Array]) -> None:
        self._machine, self._drops, self._plan = machine, drops, machine.world.layout.site.plan

    def get_local_grid_types(self, request: Any) -> Fields:
        return {"local_grid_type": [{"name": name} for name in _GRIDS]}

    def get_local_grids(self, request: Any) -> Fields:
        base, frames = self._machine.world.spot.base, self._machine.frames()
        corner = np.round(frames["body"].position / CELL - CELLS / 2) * CELL
        T_world_grid = Pose().shifted(corner * (1, 1, 0))
        walls, pits = self._masks(base.T_world_scene().inverse() @ T_world_grid)
        values: dict[str, Callable[[], Array]] = {
            "terrain": lambda: base.state().floor + _WALL_HEIGHT * walls - _DROP_DEPTH * pits,
            "terrain_valid": lambda: np.ones_like(walls),
            "intensity": lambda: np.where(walls, 200, 100).astype(np.uint8),
            "no_step": lambda: _signed_distance(walls | pits),
            "obstacle_distance": lambda: _signed_distance(walls),
        }
        replies = []
        for name in (each.local_grid_type_name for each in request.local_grid_requests):
            reply = {"local_grid_type_name": name, "status": LocalGridResponse.STATUS_NO_SUCH_GRID}
            if name in values:
                own = f"{name}_local_grid_corner"
                tree = {key: frames[key] for key in (WORLD, "odom", "body")} | {own: T_world_grid}
                grid = _encoded(values[name]()) | {
                    "local_grid_type_name": name,
                    "acquisition_time": time_fields(self._machine.stamp()),
                    "transforms_snapshot": snapshot_of(tree),
                    "frame_name_local_grid_data": own,
                    "extent": {"cell_size": CELL, "num_cells_x": CELLS, "num_cells_y": CELLS},
                }
                reply |= {"status": LocalGridResponse.STATUS_OK, "local_grid": grid}
            replies.append(reply)
        errors = sum("local_grid" not in reply for reply in replies)
        return {"local_grid_responses": replies, "num_local_grid_errors": errors}

    def raycast(self, request: Any) -> Fields:
        frames, kinds = self._machine.frames(), set(request.intersection_types)
        if (frame := frames.get(request.ray_frame_name or WORLD)) is None:
            return {"status": RaycastResponse.STATUS_UNKNOWN_FRAME}
        if not kinds <= set(RayIntersection.Type.values()[1:]):
            return {"status": RaycastResponse.STATUS_INVALID_INTERSECTION_TYPE}
        origin, way = (
            frame.apply(vector_of(request.ray.origin)),
            frame.rotation @ vector_of(request.ray.direction),
        )
        skipped = max(request.min_intersection_distance, 0.0)
        if not (np.isfinite([*origin, *way, skipped]).all() and way.any()):
            return {"status": RaycastResponse.STATUS_INVALID_REQUEST, "message": "The ray has no direction."}
        way /= np.linalg.norm(way)
        distances, mapped = {}, sorted(kinds - {RayIntersection.TYPE_GROUND_PLANE})
        if mapped or not kinds:
            hit = self._machine.world.spot.ray_caster.cast(origin + skipped * way, way)
            if hit is not None:
                distances[mapped[0] if mapped else RayIntersection.TYPE_VOXEL_MAP] = float(
                    (hit - origin) @ way
                )
        to_floor = (frames["gpe"].position[2] - origin[2]) / way[2] if way[2] else -1.0
        if to_floor >= skipped and (not kinds or RayIntersection.TYPE_GROUND_PLANE in kinds):
            distances[RayIntersection.TYPE_GROUND_PLANE] = float(to_floor)
        hits = [
            {
                "type": kind,
                "distance_meters": distance,
                "hit_position_in_hit_frame": vector_fields(T_ODOM_VISION.apply(origin + distance * way)),
            }
            for kind, distance in sorted(distances.items(), key=lambda item: item[1])
        ]
        tree = snapshot_of({key: frames[key] for key in (WORLD, "odom", "body")})
        return {
            "status": RaycastResponse.STATUS_OK,
            "hit_frame_name": "odom",
            "hits": hits,
            "transforms_snapshot": tree,
        }

    def _masks(self, T_scene_grid: Pose) -> tuple[Array, Array]:
        resolution, pits = self._plan.resolution, np.zeros((CELLS, CELLS), np.uint8)
        first = T_scene_grid.apply([CELL / 2, CELL / 2, 0])[:2] / resolution - 0.5
        cell_to_plan = np.column_stack([T_scene_grid.rotation[:2, :2] * CELL / resolution, first])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        free = cv2.warpAffine(self._plan.free.view(np.uint8), cell_to_plan, (CELLS, CELLS), flags=flags)
        for polygon in self._drops:
            corners = T_scene_grid.inverse().apply(np.pad(polygon, ((0, 0), (0, 1))))[:, :2] / CELL - 0.5
            cv2.fillPoly(pits, [np.rint(corners).astype(np.int32)], 1)
        return free == 0, (pits > 0) & (free > 0)


def _signed_distance(mask: Array) -> Array:
    """Metres to the nearest cell of a mask, negative inside it."""
    outside, inside = (cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 3) for each in (~mask, mask))
    metres: Array = np.clip(outside - inside, -CELLS, CELLS) * CELL
    return metres


def _encoded(values: Array) -> Fields:
    """Bytes raw, and lengths as scaled integers, run-length coded where that is shorter."""
    if values.dtype.itemsize == 1:
        return {
            "cell_format": LocalGrid.CELL_FORMAT_UINT8,
            "encoding": "ENCODING_RAW",
            "data": values.tobytes(),
        }
    offset = float(np.round(values.mean()))
    cells = np.rint((values.ravel() - offset) / _MILLIMETRE).astype("<i2")
    scaled = {
        "cell_format": LocalGrid.CELL_FORMAT_INT16,
        "cell_value_scale": _MILLIMETRE,
        "cell_value_offset": offset,
    }
    starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
    if len(starts) > len(cells) / 8:
        return scaled | {"encoding": "ENCODING_RAW", "data": cells.tobytes()}
    counts = np.diff(np.r_[starts, len(cells)]).tolist()
    return scaled | {"encoding": "ENCODING_RLE", "data": cells[starts].tobytes(), "rle_counts": counts}
