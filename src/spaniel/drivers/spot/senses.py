"""Spot's ray cast, local grid and battery."""

from contextlib import suppress
from typing import Any

import bosdyn.client
import cv2
import numpy as np
from bosdyn.api.local_grid_pb2 import LocalGrid, LocalGridResponse
from bosdyn.client.local_grid import LocalGridClient
from bosdyn.client.ray_cast import RayCastClient

from spaniel.drivers.spot.link import Link
from spaniel.drivers.spot.reply import Reply
from spaniel.drivers.spot.session import Session, SpotError, explained
from spaniel.formats.spot_messages import WORLD, seconds_of, transform, vector_of
from spaniel.geometry import Array

GRIDS = ("no_step", "obstacle_distance", "terrain", "terrain_valid")
DROP = 0.15
"""Ground this far below the floor is a drop."""
_BY_WALL = 0.1
"""No-step cells this near an obstacle are that obstacle, which the depth cameras place more exactly."""
_CELL_TYPES = {
    LocalGrid.CELL_FORMAT_FLOAT32: "<f4",
    LocalGrid.CELL_FORMAT_FLOAT64: "<f8",
    LocalGrid.CELL_FORMAT_INT8: "i1",
    LocalGrid.CELL_FORMAT_UINT8: "u1",
    LocalGrid.CELL_FORMAT_INT16: "<i2",
    LocalGrid.CELL_FORMAT_UINT16: "<u2",
}


class SpotRayCaster:
    def __init__(self, link: Link) -> None:
        self._link, self._client = link, link.session.client(RayCastClient)

    def cast(self, origin: Array, direction: Array) -> Array | None:
        if not self._link.silent:
            with suppress(bosdyn.client.Error):
                reply = self._client.raycast(
                    origin, direction, [], frame_name=WORLD, timeout=self._link.timeout
                )
                for hit in reply.hits[:1]:
                    T_world_hit = transform(reply.transforms_snapshot, WORLD, reply.hit_frame_name)
                    return T_world_hit.apply(vector_of(hit.hit_position_in_hit_frame))
        return None


class SpotBattery:
    def __init__(self, link: Link) -> None:
        self._link = link

    def seconds_left(self) -> float:
        return seconds_of(self._link.reading().message.power_state.locomotion_estimated_runtime)


class SpotFooting:
    def __init__(self, link: Link) -> None:
        require_grids(link.session)
        self._link, client = link, link.session.client(LocalGridClient)
        self._reply = Reply(lambda: client.get_local_grids_async(GRIDS, timeout=link.timeout), link)

    def unsafe(self) -> Array | None:
        with suppress(bosdyn.client.Error, KeyError, ValueError):
            good = (each for each in self._reply.get() or () if each.status == LocalGridResponse.STATUS_OK)
            grids = {each.local_grid_type_name: each.local_grid for each in good}
            return unsafe_points(grids, self._link.reading().base.floor)
        return None


def require_grids(session: Session) -> None:
    with explained("list the local grids"):
        kinds = session.client(LocalGridClient).get_local_grid_types(timeout=session.patience.connecting)
    if missing := sorted(set(GRIDS) - {kind.name for kind in kinds}):
        raise SpotError(f"Drops cannot be seen without the local grids {', '.join(missing)}.")


def cells_of(grid: Any) -> Array:
    """A LocalGrid's values (y, x), NaN where unknown."""
    raw = np.frombuffer(grid.data, _CELL_TYPES[grid.cell_format])
    if grid.encoding == LocalGrid.ENCODING_RLE:
        raw = np.repeat(raw, np.array(grid.rle_counts))
    values = raw.astype(np.float32) * (grid.cell_value_scale or 1.0) + grid.cell_value_offset
    if grid.unknown_cells:
        values[np.frombuffer(grid.unknown_cells, np.uint8) > 0] = np.nan
    cells: Array = values.reshape(grid.extent.num_cells_y, grid.extent.num_cells_x)
    return cells


def unsafe_points(grids: dict[str, Any], floor: float) -> Array:
    """The world outline (N, 3) of drops, and of no-step cells on open floor. `no_step` > 0 is safe."""
    cells = {name: cells_of(grid) for name, grid in grids.items()}
    rough = _outline(grids["no_step"], cells["no_step"] <= 0)
    rough = rough[~(_values_at(grids["obstacle_distance"], cells["obstacle_distance"], rough) < _BY_WALL)]
    heights = cells["terrain"] + _T_world_grid(grids["terrain"]).position[2]
    return np.vstack(
        [rough, _outline(grids["terrain"], (heights < floor - DROP) & (cells["terrain_valid"] > 0))]
    )


def _T_world_grid(grid: Any) -> Any:
    return transform(grid.transforms_snapshot, WORLD, grid.frame_name_local_grid_data)


def _outline(grid: Any, mask: Array) -> Array:
    rows, columns = np.nonzero(mask > cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)))
    local = np.column_stack([columns + 0.5, rows + 0.5, np.zeros(len(rows))]) * grid.extent.cell_size
    points: Array = _T_world_grid(grid).apply(local)
    return points


def _values_at(grid: Any, cells: Array, points: Array) -> Array:
    """Each grid has its own corner, since they are made at different moments."""
    index = (_T_world_grid(grid).inverse().apply(points)[:, :2] / grid.extent.cell_size).astype(int)
    columns, rows = np.clip(index, 0, np.array(cells.shape[::-1]) - 1).T
    values: Array = cells[rows, columns]
    return values
