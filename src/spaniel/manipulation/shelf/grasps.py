"""Grasp planners: what they are given and return, the heuristic one, and the judging of their grasps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.shelf.moves import FIRM_GRIP, GRIP, Fingers, facing, grip_height
from spaniel.manipulation.shelf.spines import outline_points
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK
from spaniel.robot import GripperShape

DEFAULT_ORIENTATIONS = np.array(
    [rotation_about("y", pitch) @ HAND_FACING_DECK for pitch in np.radians(np.linspace(-45, 45, 80))]
)
"""Rotations (80, 3, 3) in the deck frame, about the shelf's width axis."""
QUALITY_WEIGHT = 0.15
THRESHOLD = 0.87
_OTHER_WAY_UP = Pose(rotation_about("x", math.pi))
_MARGINS = (0.006, 0.0045)


@dataclass(frozen=True, eq=False)
class Clouds:
    """What a planner is given. Points (N, 3) are in metres, in the camera's optical frame."""

    target: Array
    scene: Array
    """All that the camera sees, the target included."""
    colours: Array
    """The uint8 RGB (N, 3) of `scene`."""
    T_camera_deck: Pose
    gripper: GripperShape


@dataclass(frozen=True, eq=False)
class Grasp:
    T_camera_tips: Pose
    """Midway between the fingertips when they close. They approach along x, and close along z."""
    width: float
    """The gap between the fingers as they approach."""
    score: float
    """The planner's own opinion, from 0 to 1."""

    def __post_init__(self) -> None:
        pose = self.T_camera_tips
        rigid = (
            isinstance(pose, Pose) and np.shape(pose.rotation) == (3, 3) and np.shape(pose.position) == (3,)
        )
        if not (
            rigid
            and np.isfinite(pose.position).all()
            and np.allclose(pose.rotation @ pose.rotation.T, np.eye(3), atol=1e-3)
            and np.linalg.det(pose.rotation) > 0
        ):
            raise SpanielError(
                "A grasp needs a Pose with a right-handed rotation (3, 3) and a position (3,)."
            )
        if not (self.width > 0 and 0 <= self.score <= 1):
            raise SpanielError(
                f"A grasp has width {self.width} and score {self.score}. "
                "Give metres above 0, and a score from 0 to 1."
            )


type Planner = Callable[[Clouds], Iterable[Grasp]]


def heuristic(clouds: Clouds) -> list[Grasp]:
    """Pinch the spine from the front, at a few heights and widths, as deep as the fingers have room."""
    T_deck_camera = clouds.T_camera_deck.inverse()
    spine = outline_points(T_deck_camera.apply(clouds.target), T_deck_camera.position)
    if spine is None:
        return []
    scene = T_deck_camera.apply(clouds.scene)
    scene = scene[(np.abs(scene - spine.point(grip_height(spine))) < (0.09, 0.15, 0.15)).all(axis=1)]
    grasps = []
    for rise in (0.0, 0.025, 0.05):
        mouth = facing(spine.point(grip_height(spine) + rise), spine.lean)
        for margin in _MARGINS:
            width = min(spine.thickness + 2 * margin, clouds.gripper.max_opening)
            room = min(Fingers.of(clouds.gripper, width).room(scene, mouth, width / 2 - 0.001, 0.001))
            if (depth := min(room - 0.001, GRIP)) >= FIRM_GRIP:
                quality = depth / GRIP * (1 - 2 * rise) * math.sqrt(margin / _MARGINS[0])
                grasps.append(Grasp(clouds.T_camera_deck @ mouth.shifted((depth, 0, 0)), width, quality))
    return grasps


def approach_score(rotation: Array) -> float:
    """1 - d / pi, where d is the geodesic distance to the nearest default orientation."""
    cosine = (np.einsum("nij,ij->n", DEFAULT_ORIENTATIONS, rotation).max() - 1) / 2
    return 1 - math.acos(min(max(cosine, -1.0), 1.0)) / math.pi


def judged(grasps: Iterable[Grasp], T_deck_camera: Pose) -> list[tuple[Pose, float]]:
    """The `T_deck_tips` and width of each grasp that passes the threshold, the best first."""
    if not isinstance(grasps, Iterable):
        raise SpanielError(f"A planner must return a list of `Grasp` objects, and gave {grasps!r:.60}.")
    passed = []
    for grasp in grasps:
        if not isinstance(grasp, Grasp):
            raise SpanielError(f"A planner must return `Grasp` objects, and gave a {type(grasp).__name__}.")
        tips = T_deck_camera @ grasp.T_camera_tips
        # Swapping the fingers makes the same grasp.
        tips = max(tips, tips @ _OTHER_WAY_UP, key=lambda pose: approach_score(pose.rotation))
        score = (1 - QUALITY_WEIGHT) * approach_score(tips.rotation) + QUALITY_WEIGHT * grasp.score
        if score >= THRESHOLD:
            passed.append((score, tips, grasp.width))
    return [(tips, width) for _, tips, width in sorted(passed, key=lambda entry: -entry[0])]
