"""Paths of planar poses (N, 3): x, y and yaw."""

import numpy as np

from spaniel.geometry import Array, wrap
from spaniel.robot.protocols import Speeds

LEVER = 0.6
"""The metres that one radian counts as, about as far as a corner of the body moves."""


def steps(path: Array) -> Array:
    """The differences (N - 1, 3) between consecutive poses."""
    differences = path[1:] - path[:-1]
    differences[:, 2] = wrap(differences[:, 2])
    return differences


def separation(path: Array, pose: Array) -> Array:
    """How far each pose of a path is from one pose, turning included."""
    offset = path - pose
    distance: Array = np.sqrt(offset[..., 0] ** 2 + offset[..., 1] ** 2 + (LEVER * wrap(offset[..., 2])) ** 2)
    return distance


def step_seconds(moves: Array, headings: Array, speeds: Speeds) -> Array:
    """The least time that each move (..., 3) takes at full speed, with the body at these headings."""
    cos, sin = np.cos(headings), np.sin(headings)
    ahead, left = moves[..., 0] * cos + moves[..., 1] * sin, moves[..., 1] * cos - moves[..., 0] * sin
    walking = np.hypot(ahead / np.where(ahead > 0, speeds.forward, speeds.sideways), left / speeds.sideways)
    seconds: Array = np.maximum(walking, np.abs(moves[..., 2]) / speeds.turn)
    return seconds


def resampled(path: Array, spacing: float) -> Array:
    """The same path with evenly spaced poses, and a yaw that does not jump by whole turns."""
    moves = steps(path)
    along = np.concatenate([[0.0], np.cumsum(np.linalg.norm(moves * (1, 1, LEVER), axis=1))])
    poses = path[0] + np.vstack([np.zeros(3), np.cumsum(moves, axis=0)])
    wanted = np.linspace(0, along[-1], int(along[-1] / spacing) + 2)
    return np.column_stack([np.interp(wanted, along, column) for column in poses.T])
