"""What a checkpoint holds of a mission's state, and how that state is made again."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields, replace
from typing import Any

import numpy as np

from spaniel.formats.plain import MisfitError, Records
from spaniel.mission.state import MissionState
from spaniel.navigation import obstacles
from spaniel.navigation.floor_map import CELL, FloorMap
from spaniel.robot import Base

_LOOK_AGAIN = 1.5


def mission_records() -> Records:
    packages = (
        "geometry",
        "robot.frame",
        "perception.detection",
        "localization",
        "navigation",
        "manipulation.shelf.case",
        "manipulation.shelf.spines",
        "mission.state",
    )
    return Records(*(f"spaniel.{name}" for name in packages), "spaniel.api.causes")


def save_state(records: Records, state: MissionState) -> dict[str, Any]:
    """Each field apart, so that one that a later release cannot use costs none of the others."""
    saved, state = {}, replace(state, floor=_without_indices(state.floor))
    for field in fields(state):
        try:
            saved[field.name] = records.to_plain(getattr(state, field.name))
        except MisfitError:
            if field.name != "objects":  # A user's own localizer may hold anything.
                raise
    places = [entry.position.tolist() for entry in state.objects.objects()]
    return saved | {"object_places": places}


def restore_state(
    records: Records, saved: Mapping[str, Any], fresh: MissionState, base: Base
) -> tuple[MissionState, list[str]]:
    """The state, and what the user should know about it.

    The two maps are the methods' own working data. Where one does not fit this release or this localizer,
    the robot makes it again by looking.
    """
    values, warnings = {}, []
    for name in {field.name for field in fields(fresh)} & saved.keys():
        try:
            value = records.from_plain(saved[name])
            if name in ("floor", "drift"):
                _bring_up_to_date(value, getattr(fresh, name), fresh.floor.grid.shape)
            if name in ("floor", "objects"):
                records.check_alike(value, getattr(fresh, name))
            if name == "floor":
                _index(value)
            values[name] = value
        except MisfitError:
            if name not in ("floor", "objects"):
                raise
    state = replace(fresh, **values)
    if "floor" not in values:
        here = base.state()
        place = state.drift.T_map_odom.apply(here.T_world_body.position)[:2]
        state.floor = FloorMap(np.round(place / CELL) * CELL, here.floor, base.footprint.length / 2 + 0.1)
        state.search_ended = None
        warnings.append("The stored floor map does not fit this release, so the robot maps the floor again")
    if "objects" not in values:
        state.target = None
        for discard in state.discards:  # Ids start afresh, so only its place still tells.
            discard.entry, discard.neighbours = replace(discard.entry, id=-1), set()
        for place in saved["object_places"]:
            state.search_again(np.array(place), _LOOK_AGAIN)
        warnings.append("The object map could not be restored, so the robot looks again where objects were")
    return state, warnings


def _bring_up_to_date(stored: object, fresh: object, grid_shape: tuple[int, int]) -> None:
    """Attributes that have been added since start as in a fresh one, but a new grid cannot be made up."""
    kept, new = vars(stored), vars(fresh)
    for name in kept.keys() - new.keys():
        del kept[name]
    for name in new.keys() - kept.keys():
        if getattr(new[name], "shape", None) != grid_shape:
            kept[name] = new[name]


def _without_indices(floor: FloorMap) -> FloorMap:
    """The grids that merely index the obstacle tables are most of a large map's bytes."""
    floor = copy(floor)
    floor._walls = floor._transparent = None
    floor.tall, floor.low = copy(floor.tall), copy(floor.low)
    for layer in (floor.tall, floor.low):
        layer.slots, layer.table = layer.slots[:0, :0], layer.table[: layer.used]
    return floor


def _index(floor: FloorMap) -> None:
    """Build the indices again. The compiled kernels trust them, and a folder may come from anyone."""
    grid, fine = floor.grid, round(CELL / obstacles.FINE)
    if not (grid.cell == CELL and floor.known.shape == floor.looks.shape == floor.misses.shape == grid.shape):
        raise MisfitError("the floor map's grids do not agree")
    floor._walls = floor._transparent = None
    for layer in (floor.tall, floor.low):
        layer.slots = np.zeros((fine * grid.rows, fine * grid.columns), layer.slots.dtype)
        if layer.table.shape[1] != obstacles.Obstacles().table.shape[1] or not 0 < layer.used <= len(
            layer.table
        ):
            raise MisfitError("an obstacle table has another layout")
        cells = (layer.table[1 : layer.used, 1::-1] - floor.corner[::-1]) / obstacles.FINE
        if not ((cells >= 0) & (cells < layer.slots.shape)).all():
            raise MisfitError("an obstacle lies outside the floor map")
        layer.slots[tuple(cells.astype(int).T)] = np.arange(1, layer.used)
