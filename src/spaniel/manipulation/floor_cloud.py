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
_SLENDER, _STANDING = 2.0, 0.15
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

    def height(self, floor: float) -> float:
        """By most of its points, since the highest of many noisy ones would make a flat thing seem tall."""
        return float(np.percentile(self.target[:, 2], 80) - floor)

    def is_even(self, floor: float) -> bool:
        """Whether it is about as high as it is long, like a ball or a cube."""
        sides = sorted([self.height(floor), _longer_side(self.target)])
        return bool(sides[1] < 1.7 * sides[0] + 0.012)

    @classmethod
    def of(
        cls, detection: Detection, colour: Frame, depth: Frame, near: Array, floor: float
    ) -> "FloorCloud | None":
        """The patch of raised floor that best fills a detection's box, cut to its mask if it has one.

        None while the image's edge cuts the box.
        """
        box, lens = np.array(detection.box), colour.intrinsics
        if box[:2].min() < 3 or (box[2:] > (lens.width - 3, lens.height - 3)).any():
            return None
        points, patches = _raised(depth, near, floor)
        pixels = lens.project(colour.T_world_camera.inverse().apply(points))
        slack = 0.1 * (box[2:] - box[:2]) + 4
        inside = np.all((pixels > box[:2] - slack) & (pixels < box[2:] + slack), axis=1)
        if detection.mask is not None and detection.mask.any():
            grown = cv2.dilate(detection.mask.astype(np.uint8), np.ones((15, 15), np.uint8))
            columns, rows = np.clip(pixels.astype(int), 0, np.array(grown.shape[::-1]) - 1).T
            inside &= grown[rows, columns] > 0
        counts = np.bincount(patches[inside])
        if not (
            choices := [inside & (patches == patch) for patch in np.flatnonzero(counts >= _LEAST_POINTS)]
        ):
            return None
        boxes = np.array([[*pixels[choice].min(axis=0), *pixels[choice].max(axis=0)] for choice in choices])
        # What stands behind the object, such as a wall, fills the box too, but not where its ray lands.
        away = np.array([np.linalg.norm(points[choice, :2] - near[:2], axis=1).min() for choice in choices])
        best = int(np.argmax(overlap(boxes, box[None]).ravel() / (0.03 + away)))
        mine = _grown(points, patches, points[choices[best]])
        return cls(points[mine], points[~mine])

    @classmethod
    def at(cls, depth: Frame, place: Array, floor: float) -> "FloorCloud | None":
        """Whatever stands at a place."""
        points, patches = _raised(depth, place, floor)
        away = np.linalg.norm(points[:, :2] - place[:2], axis=1)
        if (near := away < 0.07).sum() < _LEAST_POINTS:
            return None
        mine = patches == np.argmax(np.bincount(patches[near]))
        return cls(points[mine], points[~mine])

    @classmethod
    def on_end(cls, depth: Frame, place: Array, floor: float, length: float) -> "FloorCloud | None":
        """The nearest slender thing to a place that stands on end, and is about so long."""
        points, patches = _raised(depth, place, floor)
        away = np.linalg.norm(points[:, :2] - place[:2], axis=1)
        for patch in dict.fromkeys(patches[np.argsort(away)[: np.count_nonzero(away < 0.3)]].tolist()):
            mine = patches == patch
            height = points[mine, 2].max() - floor
            width = _longer_side(points[mine])
            if height > max(_SLENDER * width, _STANDING) and 0.7 < height / (length + 1e-6) < 1.5:
                return cls(points[mine], points[~mine])
        return None

    def followed(self, depth: Frame, floor: float) -> "FloorCloud | None":
        """The same object in a later frame, or None if it is not there. It can never slip to a neighbour."""
        points, patches = _raised(depth, self.centre, floor)
        if (mine := _grown(points, patches, self.target)).sum() < _LEAST_POINTS:
            return None
        # A low camera no longer has all the neighbours in view, so they are kept from the first look.
        return FloorCloud(points[mine], self.others[~_beside(self.others, points[mine])])


def _longer_side(points: Array) -> float:
    """Of the least rectangle that holds the points, as seen from above."""
    return max(cv2.minAreaRect((points - points[0])[:, :2].astype(np.float32))[1])


def _beside(points: Array, seed: Array) -> Array:
    """Which points are next to one of `seed`, as seen from above."""
    beside: Array = np.isfinite(cKDTree(seed[:, :2]).query(points[:, :2], distance_upper_bound=2 * _CELL)[0])
    return beside


def _grown(points: Array, patches: Array, seed: Array) -> Array:
    """Which points belong with `seed`: those beside it, and the whole of each patch that is half so."""
    beside = _beside(points, seed)
    mine: Array = beside | (2 * np.bincount(patches, beside) > np.bincount(patches))[patches]
    return mine


def _raised(depth: Frame, near: Array, floor: float) -> tuple[Array, Array]:
    """The points around a place that stand above the floor by more than the depth's noise.

    Each comes with a number, which is shared by those that join up as seen from above.
    """
    assert depth.depth is not None
    # The median takes most of the noise, and fills dropouts.
    points = depth.intrinsics.cloud(cv2.medianBlur(depth.depth, 3))
    points, height = (
        depth.T_world_camera.apply(points[points[:, 2] > NEAREST]),
        depth.T_world_camera.position[2] - floor,
    )
    points = points[points[:, 2] > floor + 0.004 + 0.016 * height]
    points = points[np.abs(points[:, :2] - near[:2]).max(axis=1) < _AROUND]
    cell = max(_CELL, 0.014 * height)
    columns, rows = ((points[:, :2] - near[:2] + _AROUND) / cell).astype(int).T
    plan = np.zeros((int(2 * _AROUND / cell) + 1,) * 2, np.uint8)
    plan[rows, columns] = 1
    patches = cv2.connectedComponents(plan)[1][rows, columns]
    voxels = np.floor((points - near) / (_CELL / 2)).astype(int) @ (1, 1 << 12, 1 << 24)
    kept = np.unique(voxels, return_index=True)[1]
    kept = kept[np.bincount(patches)[patches[kept]] >= _LEAST_POINTS / 2]
    return points[kept], patches[kept]
