"""Which upright surfaces depth has seen from the front, and which of them are hollow as a bookcase is."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from spaniel.geometry import Array
from spaniel.navigation.obstacles import Obstacles
from spaniel.navigation.scan import RECESS_RANGE, Scan
from spaniel.navigation.sight import in_line_of_sight
from spaniel.navigation.survey import Survey

NARROWEST = 0.4
"""The least width of a bookcase that is noticed."""
_CELL, _DIRECTIONS = 0.1, 16
_OFFSET = 1 << 20
_NEAR, _TURN_WEIGHT = 0.22, 0.2
"""A surface is faced if it was seen from within 60 degrees of its normal, which counts as about 0.2 m."""
_STANDS = (0.7, 1.0, 1.3)


def _keys(points: Array, towards: Array) -> Array:
    """One number for each cell and direction."""
    x, y = np.floor(points / _CELL).astype(np.int64).T + _OFFSET
    turn = np.rint(np.arctan2(towards[:, 1], towards[:, 0]) / math.tau * _DIRECTIONS).astype(np.int64)
    keys: Array = (x * 2 * _OFFSET + y) * _DIRECTIONS + turn % _DIRECTIONS
    return keys


class Faces:
    """The search of walls and furniture, as the floor map is of the floor.

    Attributes:
        recesses: (N, 4), a place where something overhangs a hollow, and the direction from which it was seen.
    """

    def __init__(self) -> None:
        self.recesses = np.empty((0, 4))
        self._seen = np.empty(0, np.int64)
        self._settled = np.empty((0, 3))

    def add(self, scan: Scan) -> None:
        near = scan.walls[scan.walls[:, 4] < RECESS_RANGE, :2]
        self.mark_seen(near, scan.eye[:2] - near)
        if len(scan.recesses):
            towards = scan.eye[:2] - scan.recesses
            rows = np.hstack([scan.recesses, towards / np.linalg.norm(towards, axis=1, keepdims=True)])
            rows = np.vstack([rows, self.recesses])
            # The newest sighting of each place is from nearest, as a rule.
            rows = rows[np.unique(np.rint(rows[:, :2] / 0.04) @ (1, 1j), return_index=True)[1]]
            self.recesses = self._unsettled(rows)

    def mark_seen(self, points: Array, towards: Array) -> None:
        keys = np.unique(_keys(points, towards))
        places = np.searchsorted(self._seen, keys)
        new = np.append(self._seen, -1)[places] != keys
        self._seen = np.insert(self._seen, places[new], keys[new])

    def settle(self, place: Array, radius: float) -> None:
        """Pay no more heed to recesses near a place."""
        self._settled = np.vstack([self._settled, (*place[:2], radius)])
        self.recesses = self._unsettled(self.recesses)

    def hollows(self) -> Array:
        """For each run of recesses, the middle of its front and the heading into it (N, 3)."""
        tree, found = cKDTree(self.recesses[:, :2]), []
        count, groups = connected_components(tree.sparse_distance_matrix(tree, 0.15), directed=False)
        for group in range(count):
            points, towards = np.hsplit(self.recesses[groups == group], 2)
            # A wall of shelves is taken a stretch at a time.
            end = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
            points = points[np.linalg.norm(points - end, axis=1) < 1.1]
            if len(points) >= 8:
                middle = points.mean(axis=0)
                along, normal = np.linalg.svd(points - middle, full_matrices=False)[2]
                x, y = -normal * np.sign(towards.sum(axis=0) @ normal)
                if np.ptp(spread := (points - middle) @ along) >= NARROWEST:
                    found.append((*(middle + along * (spread.max() + spread.min()) / 2), math.atan2(y, x)))
        return np.reshape(found, (-1, 3))

    def faced(self, faces: Array) -> Array:
        """Which of the points with their normals (N, 4) have been seen from the front."""
        cells, turn = np.divmod(self._seen, _DIRECTIONS)
        places = (np.column_stack(np.divmod(cells, 2 * _OFFSET)) - _OFFSET + 0.5) * _CELL
        turn = turn * math.tau / _DIRECTIONS
        tree = cKDTree(np.column_stack([places, _TURN_WEIGHT * np.cos(turn), _TURN_WEIGHT * np.sin(turn)]))
        gaps = tree.query(faces * (1, 1, _TURN_WEIGHT, _TURN_WEIGHT), distance_upper_bound=_NEAR)[0]
        faced: Array = np.isfinite(gaps)
        return faced

    def unseen(self, survey: Survey) -> Array:
        """Points with their normals (N, 4) on flat stretches that were never faced, nearest first.

        Those before which the robot cannot stand are left out: it could take nothing from them.
        """
        faces = _flat(survey.floor.tall)
        faces = faces[~self.faced(faces)]
        metres = np.full(len(faces), np.inf)
        for distance in _STANDS:
            stands, near = (faces[:, :2] + each * faces[:, 2:] for each in (distance, 0.15))
            clear = in_line_of_sight(survey.grid, survey.floor.transparent(), stands, near)
            metres = np.minimum(metres, np.where(clear, survey.metres[survey.grid.index(stands)], np.inf))
        company = cKDTree(faces * (1, 1, 0.5, 0.5)).query_ball_point(
            faces * (1, 1, 0.5, 0.5), NARROWEST / 2 + _CELL / 2, return_length=True
        )
        keep = np.flatnonzero(np.isfinite(metres) & (company > NARROWEST / _CELL))
        nearest_first: Array = faces[keep[np.argsort(metres[keep], kind="stable")]]
        return nearest_first

    def _unsettled(self, rows: Array) -> Array:
        gaps = np.linalg.norm(rows[:, None, :2] - self._settled[:, :2], axis=2)
        kept: Array = rows[(gaps > self._settled[:, 2]).all(axis=1)]
        return kept


def _flat(tall: Obstacles) -> Array:
    """A point and its normal (N, 4) for each cell of a flat surface."""
    faces = tall.surfaces()
    faces = faces[(lengths := np.linalg.norm(faces[:, 2:], axis=1)) > 0.6]
    faces[:, 2:] /= lengths[lengths > 0.6, None]
    one_a_cell: Array = faces[
        np.unique(_keys(faces[:, :2], faces[:, 2:]) // _DIRECTIONS, return_index=True)[1]
    ]
    return one_a_cell
