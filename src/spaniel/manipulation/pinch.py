"""How to take an object from above, from its points and the gripper's own shape."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import ConvexHull

from spaniel.geometry import Array, Pose, rotation_about, wrap
from spaniel.manipulation.floor_cloud import FloorCloud
from spaniel.manipulation.grasp import FLOOR_GAP
from spaniel.manipulation.workspace import Workspace, pointing_down
from spaniel.robot import GripperShape

PLAY = 0.01
"""The gap left between the object and the palm or a finger, for the errors of depth and of the arm."""
_HEADINGS = 24
THIN = 0.04
_HEMMED = 0.2
"""The cost of a wall that keeps the claw from opening wide."""
_LEANS, _LEANING = (0.25, 0.5, 0.7), 1.0
"""The radians by which a hand leans outward if it cannot reach straight down, and the cost of that."""


@dataclass(frozen=True, eq=False)
class Pinch:
    T_world_hand: Pose
    opening: float
    cost: float = 0.0
    """Zero for one that is square, central and clear of all else."""

    @property
    def closing(self) -> float:
        return math.atan2(self.T_world_hand.rotation[1, 2], self.T_world_hand.rotation[0, 2])


def best_pinch(cloud: FloorCloud, workspace: Workspace, keep: float | None = None) -> Pinch | None:
    """The reachable pinch that is the most square to the object and the clearest of its neighbours.

    Args:
        keep: a closing heading already chosen. Only pinches close to it are tried.
    """
    shape = workspace.robot.gripper.shape
    top = float(np.percentile(cloud.target[:, 2], 99.5))
    z = max(top + PLAY + shape.palm, workspace.floor + shape.reach + FLOOR_GAP)
    # Only what rises above the fingertips comes between the fingers.
    part = cloud.target[cloud.target[:, 2] > min(z - shape.reach - PLAY, top - PLAY), :2]
    narrow, widths = _narrowest(part)
    natural = workspace.bearing(cloud.centre) if keep is None else keep
    options, meeting = [], _lowest_meeting(shape) if top - workspace.floor < THIN else None
    for step in range(_HEADINGS):
        closing = narrow + step * math.tau / _HEADINGS
        turn = abs(wrap(closing - natural))
        if keep is not None and turn > 0.3:
            continue
        # Flat sides want a square pinch, which is where the width is least or, as on a cube, least nearby.
        skew = max(widths[step] - widths.min() - PLAY / 2, 0.0) / widths.min()
        for along in (0.0, 0.3, -0.3) if widths.max() > 2 * widths.min() else (0.0,):
            if skew < 0.5 and (pinch := _pinch(part, closing, along, z, shape)) is not None:
                if meeting is not None:
                    pinch = _scooping(pinch, workspace.floor, *meeting)
                options.append((4 * skew + 0.15 * turn + abs(along), pinch))
    best = _best_of(options, cloud, workspace)
    for lean in _LEANS if best is None else ():
        bearing = workspace.bearing(cloud.centre)
        leaning = [
            (cost + _LEANING + abs(math.cos(pinch.closing - bearing)), _leaning(pinch, bearing, lean, shape))
            for cost, pinch in options
            if abs(math.cos(pinch.closing - bearing)) < 0.8
        ]
        if (best := _best_of(leaning, cloud, workspace)) is not None:
            break
    return best


def _best_of(options: list[tuple[float, Pinch]], cloud: FloorCloud, workspace: Workspace) -> Pinch | None:
    shape, best, least = workspace.robot.gripper.shape, None, math.inf
    for cost, pinch in sorted(options, key=lambda option: option[0]):
        if cost >= least:
            break
        cost += 60 * max(_intrusion(pinch, cloud.others, shape) + PLAY, 0.0)
        if cost < least and workspace.solve(pinch.T_world_hand, pinch.opening) is not None:
            cost += _HEMMED * (workspace.solve(pinch.T_world_hand, shape.max_opening) is None)
            if cost < least:
                best, least = replace(pinch, cost=cost), cost
    return best


def _narrowest(points: Array) -> tuple[float, Array]:
    """The heading across which points (N, 2) are narrowest, and their width at each heading from that one on."""
    hull = cv2.convexHull((points - points.mean(axis=0)).astype(np.float32))[:, 0]
    headings = np.arange(4 * _HEADINGS) * math.tau / (4 * _HEADINGS)
    widths = np.ptp(hull @ np.array([np.cos(headings), np.sin(headings)]), axis=0) + 1e-3
    best = int(np.argmin(widths))
    return float(headings[best]), np.roll(widths, -best)[::4]


def _pinch(points: Array, closing: float, along: float, z: float, shape: GripperShape) -> Pinch | None:
    """The pinch with the least opening, `along` times the object's half length from its middle."""
    axes = np.array([[math.cos(closing), math.sin(closing)], [-math.sin(closing), math.cos(closing)]])
    across, lengthwise = axes @ points.T
    # Points crowd where an object is thick, so their mean is nearer its centre of mass than its middle is.
    half = np.ptp(lengthwise) / 2
    middle = lengthwise.mean() if half > np.ptp(across) else lengthwise.min() + half
    middle += along * half
    between = across[np.abs(lengthwise - middle) < np.abs(shape.outline(0.0)[:, 1]).max()]
    if not len(between):
        return None
    for opening in np.linspace(0.0, shape.max_opening, 30):
        low, high = shape.jaws(opening)
        if high - low >= np.ptp(between) + 2.5 * PLAY:
            position = np.array([between.min() - PLAY - low, middle]) @ axes
            return Pinch(pointing_down(np.append(position, z), closing), float(opening))
    return None


def _scooping(pinch: Pinch, floor: float, turn: Array, tip: Array, height: float) -> Pinch:
    """The pinch, tipped so that the fingertips meet as near to the floor as they can.

    A hinged finger swings lower than the jaw that it closes on, and would meet a thin thing above its middle.
    """
    rotation, place = pinch.T_world_hand.rotation @ turn, pinch.T_world_hand.apply(tip)
    place[2] = floor + FLOOR_GAP / 2 + height
    return replace(pinch, T_world_hand=Pose(rotation, place - rotation @ tip))


def _leaning(pinch: Pinch, bearing: float, lean: float, shape: GripperShape) -> Pinch:
    """The pinch with the wrist swung back toward the shoulder, and its lowest point as high as before."""
    hand, outline = pinch.T_world_hand, shape.outline(pinch.opening)
    facing = rotation_about("z", bearing)
    turn, pivot = facing @ rotation_about("y", -lean) @ facing.T, hand.apply([shape.reach - 2 * PLAY, 0, 0])
    swung = Pose(turn @ hand.rotation, pivot + turn @ (hand.position - pivot))
    rise = hand.apply(outline)[:, 2].min() - swung.apply(outline)[:, 2].min()
    return replace(pinch, T_world_hand=swung.shifted([0, 0, rise]))


def _lowest_meeting(shape: GripperShape) -> tuple[Array, Array, float]:
    """The hand's turn, the fixed fingertip, and how far that tip then stays above the gripper's lowest sweep."""
    tip = np.array([shape.outline(0.0)[:, 0].max(), 0.0, shape.jaws(0.0)[0]])
    sweep = np.vstack([shape.outline(opening) for opening in np.linspace(0, shape.max_opening, 30)]) - tip
    turns = [rotation_about("y", angle) for angle in np.linspace(-0.3, 0.3, 31)]
    heights = [float((sweep @ turn[0]).max()) for turn in turns]
    return turns[int(np.argmin(heights))], tip, min(heights)


def _intrusion(pinch: Pinch, points: Array, shape: GripperShape) -> float:
    """How deep the deepest point lies in the space that the gripper sweeps coming down; negative if none does."""
    points = pinch.T_world_hand.inverse().apply(points)
    points = points[np.abs(points[:, 1:]).max(axis=1) < shape.max_opening]
    if not len(points):
        return -math.inf
    outline = shape.outline(pinch.opening)
    faces = ConvexHull(np.vstack([outline, outline - (1.0, 0.0, 0.0)])).equations
    return float(-(points @ faces[:, :3].T + faces[:, 3]).max(axis=1).min())
