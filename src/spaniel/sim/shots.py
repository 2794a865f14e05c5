"""Labelled pictures of a stage, from the poses in which robots and people look at things."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import mujoco
import numpy as np
from scipy import ndimage

from spaniel.geometry import Array, Intrinsics, Pose, rotation_about
from spaniel.perception.boxes import as_box
from spaniel.perception.detection import Detection
from spaniel.robot import spot
from spaniel.sim import optics, pictures, stages
from spaniel.sim.spot_model import BODY_CAMERAS, HAND_CAMERA, ROBOT_GROUP, pose_spot
from spaniel.sim.stages import Kinds, Stage

FULL = (640, 480)
_FURTHEST = 3.5
_DRAWN = np.array([1, 1, 1, 0, 0, 0], np.uint8)
_AWAY = np.array([50.0, 50.0, 0.0])


@dataclass(frozen=True)
class View:
    """The ranges from which a camera is drawn. Angles are in degrees, and pitch is downward."""

    stage: Callable[[np.random.Generator, Kinds], Stage]
    focal: tuple[float, float]
    pitch: tuple[float, float]
    roll: float
    """The most, either way."""
    height: tuple[float, float] | None = None
    """Above the floor; or else `distance` from the subject is given."""
    distance: tuple[float, float] = (0.0, _FURTHEST)
    heading: float = 180.0
    """The most, either way from +x."""
    sideways: float = math.inf
    """The camera's greatest distance from y = 0."""
    blur: float = 8.0
    """The longest smear, in pixels."""
    grey: float = 0.0
    """The share of grey images."""


VIEWS = {
    "search": View(stages.room_stage, (552, 552), (28, 57), 2, height=(0.9, 1.35)),
    "body": View(stages.room_stage, (330, 330), (14, 22), 12, height=(0.46, 0.56), blur=5, grey=1),
    "top-down": View(stages.room_stage, (552, 552), (65, 90), 180, height=(0.15, 0.8), blur=5),
    "shelf": View(
        stages.bookcase_stage, (416, 552), (5, 35), 3, distance=(0.5, 0.9), heading=20, sideways=0.3, blur=2
    ),
    "distant": View(stages.room_stage, (170, 400), (5, 40), 8, height=(0.25, 0.9), blur=5, grey=0.6),
    "room": View(stages.room_stage, (300, 600), (5, 90), 20, distance=(0.15, 2.5), grey=0.2),
    "bookcase": View(
        stages.bookcase_stage, (330, 600), (-10, 45), 15, distance=(0.25, 2), heading=50, grey=0.15
    ),
    "table": View(stages.table_stage, (300, 700), (10, 90), 25, distance=(0.2, 1.5), blur=4, grey=0.1),
    "shop": View(
        stages.shop_stage, (400, 700), (-15, 20), 8, distance=(0.4, 1.2), heading=20, blur=2, grey=0.05
    ),
}
"""The first four are what a simulated robot sees. The others are there for the sake of real photographs."""


@dataclass(frozen=True, eq=False)
class Shot:
    image: Array
    """uint8 RGB (H, W, 3); a grey camera's has three equal channels."""
    owners: Array
    """int16 (H, W): one more than the index of the object that each pixel shows, or 0."""
    stage: Stage

    def boxes(self) -> Array:
        """(N, 4) round what is seen of each object of the stage, and zeros for the rest."""
        boxes = np.zeros((len(self.stage.classes), 4))
        for index, spans in enumerate(ndimage.find_objects(self.owners)):
            if spans:
                boxes[index] = spans[1].start, spans[0].start, spans[1].stop, spans[0].stop
        return boxes

    def objects(self) -> list[Detection]:
        """What a perfect detector would report."""
        boxes = self.boxes()
        return [
            Detection(str(self.stage.classes[index]), 1.0, as_box(boxes[index]), self.owners == index + 1)
            for index in np.flatnonzero(boxes.any(axis=1) & self.stage.labelled).tolist()
        ]


def aim(
    stage: Stage, name: str, rng: np.random.Generator, size: tuple[int, int] = FULL
) -> tuple[Intrinsics, Pose]:
    """Draw a camera that has some object in view, and stand Spot where that camera would be its own.

    A `size` under FULL gives the part of the frame that holds the object, most often shrunk until it fits.
    """
    view, books = VIEWS[name], stage.classes == "book"
    subjects = np.flatnonzero(books | ~books.any())
    for _ in range(200):
        chosen = subjects[rng.integers(len(subjects))]
        subject, pixel = stage.centres[chosen], rng.random(2) ** (1, 1.4) * FULL
        camera = Intrinsics.centred(*FULL, rng.uniform(*view.focal))
        heading, pitch, roll = np.radians(
            rng.uniform((-view.heading, view.pitch[0], -view.roll), (view.heading, view.pitch[1], view.roll))
        )
        roll += math.pi / 2 * (name == "shop" and rng.random() < 0.15)
        rotation = rotation_about("z", heading - math.pi / 2) @ rotation_about("x", -math.pi / 2 - pitch)
        rotation = rotation @ rotation_about("z", roll)
        ray = rotation @ camera.rays(pixel)
        if view.height:
            distance = (rng.uniform(*view.height) - subject[2]) / max(-ray[2], 1e-3)
        else:
            distance = math.exp(rng.uniform(*np.log(view.distance)))
        eye = subject - distance * ray
        if (
            0.08 < distance < _FURTHEST
            and eye[2] > 0.05
            and abs(eye[1]) < view.sideways
            and _in_sight(stage, eye, ray, distance)
        ):
            break
    T_world_camera = Pose(rotation, eye)
    if view.stage is stages.room_stage:
        _stand_spot(stage, name, T_world_camera, heading, rng)
    if size != FULL:
        zoom = min(size) * distance / (3.2 * stage.radii[chosen] * camera.fx) * rng.uniform(0.5, 1.3)
        zoom = 1 if books.any() or rng.random() < 0.12 else min(zoom, 1)
        if rng.random() < 0.12:
            pixel = next(iter(rng.permutation(_round_parts(stage, camera, T_world_camera))), pixel)
        if not books.any() and rng.random() < (0.6 if size[1] > 150 else 0.08):  # Walls and floors.
            pixel, zoom = rng.random(2) ** (1, 2) * FULL, max(size[1] / FULL[1], 0.25) ** rng.integers(2)
        cx, cy = zoom * (np.array([camera.cx, camera.cy]) - pixel) + rng.uniform(0.25, 0.75, 2) * size
        camera = replace(
            camera, width=size[0], height=size[1], fx=zoom * camera.fx, fy=zoom * camera.fy, cx=cx, cy=cy
        )
    return camera, T_world_camera


def _round_parts(stage: Stage, camera: Intrinsics, T_world_camera: Pose) -> Array:
    """The pixels (N, 2) of Spot's feet and joints, which are easily taken for balls."""
    parts = (stage.model.geom_group == ROBOT_GROUP) & (stage.model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE)
    points = T_world_camera.inverse().apply(stage.data.geom_xpos[parts])
    pixels = camera.project(points[points[:, 2] > 0.05])
    inside: Array = pixels[((pixels > 0) & (pixels < FULL)).all(axis=1)]
    return inside


def _in_sight(stage: Stage, eye: Array, ray: Array, distance: float) -> bool:
    """Whether no wall or furniture stands in the way. Those are the geoms of the world body."""
    geom = np.empty(1, np.int32)
    start = eye + distance * ray
    while (reach := mujoco.mj_ray(stage.model, stage.data, start, -ray, _DRAWN, True, -1, geom)) >= 0:
        distance -= reach + 1e-3
        if distance < 0:
            break
        if stage.model.geom_bodyid[geom[0]] == 0 and not stage.wild:
            return False
        start = eye + distance * ray
    return True


def _stand_spot(
    stage: Stage, name: str, T_world_camera: Pose, heading: float, rng: np.random.Generator
) -> None:
    joints, eye = spot.STOWED, T_world_camera.position
    finger = spot.FINGER.low * (1 if rng.random() < 0.85 else rng.uniform(0.4, 1))
    if name == "body":
        mount = BODY_CAMERAS[rng.integers(len(BODY_CAMERAS))].T_mount_camera
        yaw = heading - math.atan2(mount.rotation[1, 2], mount.rotation[0, 2])
        place = np.array([*(eye - rotation_about("z", yaw) @ mount.position)[:2], yaw])
    elif name == "distant":
        place = _AWAY
    elif name == "room":  # A colleague, seen from outside.
        place = np.array(
            [*(T_world_camera.apply([0, 0, 0.6])[:2] + rng.normal(0, 1, 2)), rng.uniform(0, math.tau)]
        )
        joints = rng.uniform(*np.transpose([(joint.low, joint.high) for joint in spot.JOINTS]))
    else:
        T_world_hand = T_world_camera @ HAND_CAMERA.T_mount_camera.inverse()
        yaw = heading + rng.normal(0, 0.5)
        behind = rng.uniform(0.3, 0.6) if name == "search" else rng.uniform(0.6, 0.9)
        x, y = eye[:2] - behind * np.array([math.cos(yaw), math.sin(yaw)])
        T_world_body = Pose.from_planar(x, y, yaw, spot.BODY_HEIGHT)
        reached = spot.SpotKinematics().inverse(T_world_body.inverse() @ T_world_hand, np.zeros(6))
        place, joints = (_AWAY, joints) if reached is None else (T_world_body.planar, reached)
    pose_spot(stage.model, stage.data, place, joints, finger)


def expose(image: Array, name: str, rng: np.random.Generator) -> Array:
    """What the sensor of this view makes of a perfect RGB picture."""
    view, turn = VIEWS[name], rng.uniform(0, math.pi)
    shift = view.blur * rng.random() ** 2 * np.array([math.cos(turn), math.sin(turn)])
    if rng.random() < view.grey:
        return cv2.cvtColor(
            optics.noisy_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), shift, rng), cv2.COLOR_GRAY2RGB
        )
    return optics.noisy_image(image, shift, rng)


def shoot(
    stage: Stage, name: str, rng: np.random.Generator, size: tuple[int, int] = FULL, roughen: float = 0.25
) -> Shot:
    """One picture in the view of this name.

    Args:
        roughen: the chance that a tame stage gets shadows and the faults of a photograph, as wild ones do.
    """
    render = stage.renderer.render(stage.data, *aim(stage, name, rng, size))
    assert render.image is not None
    image, owners = render.image, stage.owner[render.geoms]
    if stage.wild and rng.random() < 0.6:
        # The floor is geom 0; in a shop the wall behind the books is geom 1.
        backdrop = (render.geoms <= (1 if name == "shop" else 0)).view(np.uint8)
        cv2.copyTo(pictures.random_picture(rng, *size), backdrop, image)
    if VIEWS[name].stage is stages.room_stage and rng.random() < 0.15:
        image = pictures.camouflaged(image, owners > 0, rng)
    if stage.wild or rng.random() < roughen:
        if rng.random() < 0.7:
            image = pictures.with_shadows(image, owners > 0, rng)
        image = pictures.photographed(image, rng)
        if stage.wild and rng.random() < 0.6 and rng.random() > VIEWS[name].grey:
            return Shot(image, owners, stage)  # Phones hide their noise.
    return Shot(expose(image, name, rng), owners, stage)


class Studio:
    """An endless supply of shots. Building a stage costs many pictures, so each serves for a while."""

    def __init__(self, rng: np.random.Generator, kept: int, uses: int, kinds: Kinds | None = None) -> None:
        self._rng, self._kept, self._uses, self._kinds = rng, kept, uses, kinds or {}
        self._stages: dict[tuple[object, int], Stage] = {}

    def shoot(self, name: str, size: tuple[int, int] = FULL) -> Shot:
        build = VIEWS[name].stage
        slot = build, int(self._rng.integers(self._kept))
        if slot not in self._stages or self._rng.random() < 1 / self._uses:
            self._stages[slot] = build(self._rng, self._kinds)
        return shoot(self._stages[slot], name, self._rng, size)
