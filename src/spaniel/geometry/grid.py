"""Square cells on the floor."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spaniel.geometry.pose import Array


@dataclass(frozen=True, slots=True)
class Grid:
    """Cell [row, column] spans `cell` metres from (x + column * cell, y + row * cell)."""

    x: float
    y: float
    cell: float
    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def index(self, points: ArrayLike) -> tuple[Array, Array]:
        """The rows and columns of points (..., 2 or more). One outside the grid gets the nearest cell."""
        cells = ((np.asarray(points)[..., :2] - (self.x, self.y)) / self.cell).astype(int)
        cells = np.minimum(np.maximum(cells, 0), (self.columns - 1, self.rows - 1))
        return cells[..., 1], cells[..., 0]

    def centres(self, rows: ArrayLike, columns: ArrayLike) -> Array:
        """The points (..., 2) in the middle of these cells."""
        centres: Array = (np.stack([columns, rows], axis=-1) + 0.5) * self.cell + (self.x, self.y)
        return centres

    def window(self, point: ArrayLike, radius: float) -> tuple[slice, slice]:
        """The rows and columns of the square that reaches `radius` from a point."""
        x, y = np.asarray(point)[:2].tolist()
        row, column = int((y - self.y) // self.cell), int((x - self.x) // self.cell)
        reach = int(radius / self.cell) + 1
        return (
            slice(max(row - reach, 0), max(row + reach + 1, 0)),
            slice(max(column - reach, 0), max(column + reach + 1, 0)),
        )

    def cells(self, mask: Array, point: ArrayLike, radius: float) -> tuple[Array, Array]:
        """The rows and columns at which `mask` is set, within `radius` of a point."""
        window = self.window(point, radius)
        rows, columns = np.nonzero(mask[window])
        rows, columns = rows + window[0].start, columns + window[1].start
        near = np.linalg.norm(self.centres(rows, columns) - np.asarray(point)[:2], axis=1) <= radius
        return rows[near], columns[near]

    def discs(self, points: Array, radius: float) -> tuple[Array, Array]:
        """The rows and columns within `radius` of any of some points (N, 2) on the grid. They may repeat."""
        reach = int(radius / self.cell) + 1
        rows, columns = (each[:, None] + np.arange(-reach, reach + 1) for each in self.index(points))
        rows, columns = rows.clip(0, self.rows - 1), columns.clip(0, self.columns - 1)
        dx, dy = np.moveaxis(self.centres(rows, columns) - points[:, None], 2, 0)
        point, row, column = np.nonzero(dy[:, :, None] ** 2 + dx[:, None] ** 2 <= radius**2)
        return rows[point, row], columns[point, column]
