"""The order in which to visit some places."""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from spaniel.compiled import kernel
from spaniel.geometry import Array, wrap
from spaniel.navigation.distances import spread

_APART = 1e4
_SLOWING = 0.7
"""The metres that any stop costs, for the bend in the path."""
_TURNING = 2.0
"""The metres that a sharp bend costs for each radian past the first."""


def walks_between(cost: Array, rows: Array, columns: Array) -> Array:
    """The cost (N, N) of walking between cells, by way of their neighbours among them.

    One search from all of them at once finds which are neighbours; a search from each would be too slow.
    """
    total, owner = spread(cost, rows, columns)
    direct = np.full((len(rows), len(rows)), _APART)
    _join_regions(total, owner, direct)
    direct[(rows[:, None] == rows) & (columns[:, None] == columns)] = 1e-3
    walks: Array = shortest_path(direct, "FW", directed=False)
    return walks


@kernel
def _join_regions(total: Array, owner: Array, direct: Array) -> None:
    for row in range(owner.shape[0] - 1):
        for column in range(owner.shape[1] - 1):
            here = owner[row, column]
            if here >= 0:
                for r, c in ((row + 1, column), (row, column + 1)):
                    if owner[r, c] >= 0 and owner[r, c] != here:
                        direct[here, owner[r, c]] = min(
                            direct[here, owner[r, c]], total[row, column] + total[r, c] + 1
                        )


def tour_cost(walks: Array, order: Array) -> float:
    return float(walks[order[:-1], order[1:]].sum())


def with_worthwhile(
    walks: Array, places: Array, order: Array, gains: Array, rate: float, large: float
) -> Array:
    """An open tour from `order[0]` through the places that gain `large`, or `rate` for each metre of detour.

    Those of `order` keep their order, and each of the others goes where it adds the least.
    """
    for place in sorted(np.setdiff1d(np.arange(len(walks)), order), key=lambda place: -gains[place]):
        added = walks[order, place]
        added[:-1] += walks[place, order[1:]] - walks[order[:-1], order[1:]]
        if gains[place] >= min(rate * (added.min() + _SLOWING), large):
            order = np.insert(order, np.argmin(added) + 1, place)
    while len(order) > 1:
        detours = walks[order[:-1], order[1:]]
        detours[:-1] += detours[1:] - walks[order[:-2], order[2:]]
        legs = np.diff(places[order], axis=0)
        bends = np.abs(wrap(np.diff(np.arctan2(legs[:, 1], legs[:, 0]))))
        detours += _TURNING * np.maximum(np.append(bends, np.pi) - 1.0, 0.0)
        worth = gains[order[1:]] / np.minimum(rate * np.maximum(detours + _SLOWING, 1e-3), large)
        if worth.min() >= 1:
            break
        order = np.delete(order, np.argmin(worth) + 1)
    return order


@kernel
def improved(walks: Array, order: Array) -> Array:
    """Shorten an open tour by reversing stretches and moving short ones, keeping its first place."""
    order, count = order.copy(), len(order)
    for _ in range(20):
        changed = False
        for i in range(1, count):
            for j in range(i, count):
                before, first, last = order[i - 1], order[i], order[j]
                after = order[j + 1] if j + 1 < count else -1
                cut = walks[before, first] + (walks[last, after] if after >= 0 else 0.0)
                if walks[before, last] + (walks[first, after] if after >= 0 else 0.0) < cut - 1e-3:
                    _reverse(order, i, j)
                    changed = True
                    continue
                saved = cut - (walks[before, after] if after >= 0 else 0.0)
                for k in range(count if j - i < 3 else 0):
                    added = walks[order[k], first]
                    if k + 1 < count:
                        added += walks[last, order[k + 1]] - walks[order[k], order[k + 1]]
                    if (k < i - 1 or k > j) and added < saved - 1e-3:
                        low, middle, high = (i, j, k) if k > j else (k + 1, i - 1, j)
                        _reverse(order, low, middle)  # Three reversals swap two neighbouring stretches.
                        _reverse(order, middle + 1, high)
                        _reverse(order, low, high)
                        changed = True
                        break
        if not changed:
            break
    return order


@kernel
def _reverse(order: Array, low: int, high: int) -> None:
    while low < high:
        order[low], order[high] = order[high], order[low]
        low, high = low + 1, high - 1
