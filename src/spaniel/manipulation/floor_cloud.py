"""One object's points, picked out of what stands on the floor."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array
from spaniel.perception.boxes import overlap
from spaniel.perception.detection import Detection
from spaniel.robot import Frame

NEAREST = 0.15
"""Anything nearer to the hand's camera is the gripper itself."""
_CELL = 0.007
_AROUND = 0.4
_LEAST_POINTS = 12


@dataclass(frozen=True, eq=False)
class FloorCloud:
    """World points (N, 3) on one object, and on all else that rises from the floor around it."""

    target: Array
    others: Array

    @property
    def centre(self) -> Array:
        centre: Array = (self.target.min(axis=0) + self.target.max(axis=0)) / 2
        return centre

    @classmethod
    def of(
        cls, detection: Detection, colour: Frame, depth: Frame, near: Array, floor: float
    ) -> "FloorCloud | None":
        """The patch of raised floor that best fills a detection's box, cut to its mask if it has one."""
        points = _raised(depth, near, floor)
        pixels = colour.intrinsics.project(colour.T_world_camera.inverse().apply(points))
        box = np.array(detection.box)
        slack = 0.1 * (box[2:] - box[:2]) + 4
        inside = np.all((pixels > box[:2] - slack) & (pixels < box[2:] + slack), axis=1)
        if detection.mask is not None and detection.mask.any():
            grown = cv2.dilate(detection.mask.astype(np.uint8), np.ones((15, 15), np.uint8))
            columns, rows = np.clip(pixels.astype(int), 0, np.array(grown.shape[::-1]) - 1).T
            inside &= grown[rows, columns] > 0
        patches = _patches(points, near)
        choices = [
            inside & (patches == patch)
            for patch in np.flatnonzero(np.bincount(patches[inside]) >= _LEAST_POINTS)
        ]
        if not choices:
            return None
        boxes = np.array([[*pixels[choice].min(axis=0), *pixels[choice].max(axis=0)] for choice in choices])
        # What stands behind the object, such as a wall, fills the box too, but not where its ray lands.
        away = np.array([np.linalg.norm(points[choice, :2] - near[:2], axis=1).min() for choice in choices])
        mine = _beside(points, points[choices[int(np.argmax(overlap(boxes, box[None]).ravel() / (0.03 + away)))]])
        return cls(points[mine], points[~mine])

    def followed(self, depth: Frame, floor: float) -> "FloorCloud | None":
        """The same object in a later frame, or None if it is not there. It can never slip to a neighbour."""
        points = _raised(depth, self.centre, floor)
        patches, known = _patches(points, self.centre), _beside(points, self.target)
        # From nearer, more of a thin thing stands out from the floor: a patch that is half ours is all ours.
        mine = known | (2 * np.bincount(patches, known) > np.bincount(patches))[patches]
        if mine.sum() < _LEAST_POINTS:
            return None
        # A low camera no longer has all the neighbours in view, so they are kept from the first look.
        return FloorCloud(points[mine], self.others[~_beside(self.others, points[mine])])


def _beside(points: Array, seed: Array) -> Array:
    """Which points are next to one of `seed`, as seen from above."""
    beside: Array = np.isfinite(cKDTree(seed[:, :2]).query(points[:, :2], distance_upper_bound=2 * _CELL)[0])
    return beside


def _raised(depth: Frame, near: Array, floor: float) -> Array:
    """The points around a place that stand above the floor by more than the depth's noise."""
    assert depth.depth is not None
    # The median takes most of the noise, and fills dropouts.
    points = depth.intrinsics.cloud(cv2.medianBlur(depth.depth, 3))
    points = depth.T_world_camera.apply(points[points[:, 2] > NEAREST])
    least = 0.004 + 0.016 * (depth.T_world_camera.position[2] - floor)
    points = points[(points[:, 2] > floor + least) & (np.abs(points[:, :2] - near[:2]).max(axis=1) < _AROUND)]
    patches = _patches(points, near)
    points = points[np.bincount(patches)[patches] >= _LEAST_POINTS / 2]
    voxels = np.floor((points - near) / (_CELL / 2)).astype(int) @ (1, 1 << 12, 1 << 24)
    thinned: Array = points[np.unique(voxels, return_index=True)[1]]
    return thinned


def _patches(points: Array, near: Array) -> Array:
    """A number for each point, shared by those that join up as seen from above."""
    columns, rows = ((points[:, :2] - near[:2] + _AROUND) / _CELL).astype(int).T
    plan = np.zeros((int(2 * _AROUND / _CELL) + 1,) * 2, np.uint8)
    plan[rows, columns] = 1
    patches: Array = cv2.connectedComponents(plan)[1][rows, columns]
    return patches
