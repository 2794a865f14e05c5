"""Shortest ways over a grid, heading aside."""

import math

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array

_LONGEST_STEP = 256
_UNIT = 10
"""Step lengths are rounded to tenths of a cell, so that a ring of buckets can stand in for a heap."""


def spread(
    cost: Array, rows: Array, columns: Array, limit: float = math.inf, until: int = -1
) -> tuple[Array, Array]:
    """The least total cost from any of some cells to every cell, and which of them is the nearest.

    Args:
        cost: float32, from 1 to 15 for crossing a cell, or 0 where the way is barred, as all along the edge.
        limit: cells that cost more than this stay infinite.
        until: the flat index of a cell. The search ends a little beyond it, and the rest cost as much as that.
    """
    return _dial(cost, np.atleast_1d(rows * cost.shape[1] + columns), min(limit * _UNIT, 2e9), until)


@kernel
def _dial(cost: Array, sources: Array, limit: float, until: int) -> tuple[Array, Array]:
    width, weights = cost.shape[1], cost.ravel()
    total, owner = np.full(cost.size, np.inf, np.float32), np.full(cost.size, -1, np.int32)
    heads = np.full(_LONGEST_STEP, -1)
    room = len(sources) + 8 * np.count_nonzero(weights) + 8 * len(sources)
    cells, links = np.empty(room, np.int32), np.empty(room, np.int32)
    for i in range(len(sources)):
        total[sources[i]], owner[sources[i]] = 0, i
        cells[i], links[i], heads[0] = sources[i], heads[0], i
    used = waiting = len(sources)
    offsets = np.array([-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1])
    now = 0
    while waiting and now <= limit:
        entry = heads[now % _LONGEST_STEP]
        if entry < 0:
            now += 1
            continue
        heads[now % _LONGEST_STEP] = links[entry]
        waiting -= 1
        cell = cells[entry]
        if total[cell] < now:
            continue
        if cell == until:
            limit = now + 30 * _UNIT
        for k in range(8):
            other = cell + offsets[k]
            if weights[other] > 0:
                then = now + int(weights[other] * (_UNIT if k < 4 else _UNIT * 1.4142) + 0.5)
                if then < total[other]:
                    total[other], owner[other] = then, owner[cell]
                    cells[used], links[used] = other, heads[then % _LONGEST_STEP]
                    heads[then % _LONGEST_STEP] = used
                    used += 1
                    waiting += 1
    beyond = now / _UNIT if until >= 0 else np.inf
    for cell in range(cost.size):
        total[cell] = total[cell] / _UNIT if total[cell] <= limit else beyond
    return total.reshape(cost.shape), owner.reshape(cost.shape)
