"""The quickest way through the lattice, by A* over cells and headings."""

import heapq
import math

import numpy as np

from spaniel.compiled import kernel
from spaniel.geometry import Array
from spaniel.navigation.distances import spread
from spaniel.navigation.lattice import ALL, CLOSE, HEADINGS, NEAR, TURN, TURN_STEP, Lattice
from spaniel.robot import Speeds
from spaniel.robot.paths import step_seconds

_MOVES = np.array([(r, c) for r in range(-2, 3) for c in range(-2, 3) if math.gcd(r, c) == 1])
_NEAR_COST, _CLOSE_COST = 1.5, 0.25
_GREED = 1.2
"""Weighting the estimate gives up a few percent of the path's cost for a tenth of the search."""
_CRAB_COST = 0.7
"""The time lost by walking askew counts extra, since the next walk mostly has to make the turn after all."""
_TURN_SHARE = 0.6
"""Smoothing spreads a turn over the walking around it, so a turn costs only this share of its time."""


def crossing_cost(lattice: Lattice, reachable: Array) -> Array:
    """For `spread`: the cost of each reachable cell at its best heading."""
    cost = np.zeros(reachable.shape, np.float32)
    inside = reachable > 0
    words = ~lattice.blocked[inside]
    cost[inside] = 1 + _NEAR_COST * (words >> NEAR & ALL == 0) + _CLOSE_COST * (words >> CLOSE & ALL == 0)
    return cost


def plan(
    lattice: Lattice, cost: Array, start: Array, goals: Array, speeds: Speeds, toll: Array
) -> Array | None:
    """The states (N, 3) from `start` to the cheapest of the `goals` (M, 3), or None if there is no way.

    Args:
        cost: from `crossing_cost`.
        toll: float32, a factor of at least 1 on the time spent in each cell.
    """
    grid = lattice.grid
    walked, _ = spread(cost * toll, goals[:, 0], goals[:, 1], until=int(start[0] * grid.columns + start[1]))
    moves = np.column_stack([_MOVES[:, 1], _MOVES[:, 0], np.zeros(len(_MOVES))]) * grid.cell
    seconds = step_seconds(moves[None], np.arange(HEADINGS)[:, None] * TURN_STEP, speeds)
    seconds += _CRAB_COST * (seconds - np.hypot(*moves.T[:2]) / speeds.forward)
    wanted = np.zeros(grid.shape, np.int64)
    np.bitwise_or.at(wanted, (goals[:, 0], goals[:, 1]), 1 << goals[:, 2])
    estimate = walked * np.float32(_GREED * grid.cell / speeds.forward)
    turn = _TURN_SHARE * TURN_STEP / speeds.turn
    states = _search(lattice.blocked, toll, estimate, wanted, np.array(start), _MOVES, seconds, turn)
    return states if len(states) else None


@kernel
def _search(
    blocked: Array,
    toll: Array,
    estimate: Array,
    goals: Array,
    start: Array,
    moves: Array,
    seconds: Array,
    turn: float,
) -> Array:
    width, words = blocked.shape[1], blocked.ravel()
    tolls, estimates, wanted = toll.ravel(), estimate.ravel(), goals.ravel()
    # Cells get their rows in the tables when first met, so memory follows the search and not the map.
    slots, room = np.zeros(blocked.size, np.int32), np.count_nonzero(words & ALL != ALL) + 2
    spent, came_from = np.empty((room, HEADINGS), np.float32), np.empty((room, HEADINGS), np.int64)
    first = (start[0] * width + start[1]) * HEADINGS + start[2]
    slots[first // HEADINGS], used = 1, 2
    spent[1], came_from[1, start[2]] = np.inf, -1
    spent[1, start[2]] = 0
    frontier = [(0.0, first)]
    while frontier:
        state = heapq.heappop(frontier)[1]
        cell, heading = state // HEADINGS, state % HEADINGS
        so_far = spent[slots[cell], heading]
        if so_far < 0:
            continue
        spent[slots[cell], heading] = -1
        if wanted[cell] >> heading & 1:
            trail = [state]
            while state != first:
                state = came_from[slots[state // HEADINGS], state % HEADINGS]
                trail.append(state)
            states = np.empty((len(trail), 3), np.int64)
            for i in range(len(trail)):
                state = trail[-1 - i]
                states[i, 0], states[i, 1] = divmod(state // HEADINGS, width)
                states[i, 2] = state % HEADINGS
            return states
        for k in range(len(moves) + 2):
            if k < len(moves):
                rows, columns = moves[k, 0], moves[k, 1]
                other, facing, time = cell + rows * width + columns, heading, seconds[heading, k]
                word = words[other]
                if rows and columns:  # The two cells that the move passes between.
                    word |= words[cell + rows // 2 * width + (columns + 1) // 2]
                    word |= words[cell + (rows + 1) // 2 * width + columns // 2]
                    word |= words[cell + rows // 2 * width + columns // 2]
                    word |= words[cell + (rows + 1) // 2 * width + (columns + 1) // 2]
            else:
                left = k == len(moves)
                other, facing, time = cell, (heading + (1 if left else -1)) % HEADINGS, turn
                word = words[cell]
                if word >> (TURN + (heading if left else facing) % 16) & 1:
                    continue
            word >>= facing % 16
            if word & 1:
                continue
            if slots[other] == 0:
                slots[other] = used
                spent[used] = np.inf
                used += 1
            total = so_far + time * tolls[other] * (
                1 + _NEAR_COST * (word >> NEAR & 1) + _CLOSE_COST * (word >> CLOSE & 1)
            )
            if total < spent[slots[other], facing] - 1e-4:
                spent[slots[other], facing], came_from[slots[other], facing] = total, state
                heapq.heappush(frontier, (total + estimates[other], other * HEADINGS + facing))
    return np.empty((0, 3), np.int64)
