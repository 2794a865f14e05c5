"""Spot's MuJoCo model and the mounts of its cameras."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.robot import spot
from spaniel.sim.arm import add_servo
from spaniel.sim.camera import CameraMount
from spaniel.sim.renderer import HIDDEN
from spaniel.sim.rooms import BLOCKS_FOOTPRINT

ROBOT_GROUP = 2
CLAW_FRICTION = 1.0
CLAW_TORQUE = 5.5
PLANAR_JOINTS = ("x", "y", "yaw")
SWAY_JOINTS = ("roll", "pitch")

_GEOM = mujoco.mjtGeom
_YELLOW, _DARK, _GREY = (0.96, 0.76, 0.1, 1), (0.1, 0.1, 0.11, 1), (0.32, 0.33, 0.35, 1)
# No part of the robot has a contact affinity, so its parts meet the world but not each other.
_SOLID: dict[str, Any] = {"contype": 1, "conaffinity": 0, "mass": 0, "group": ROBOT_GROUP}
_LOOK: dict[str, Any] = {"contype": 0, "conaffinity": 0, "mass": 0, "group": ROBOT_GROUP}

_BODY_CAMERAS = {  # The depth frame's position and orientation (w x y z), and the visual frame's position.
    "frontleft": ((0.4161, 0.0388, 0.0244), (0.5240, 0.1444, 0.8086, -0.2254), (0.3847, 0.0352, -0.0465)),
    "frontright": ((0.4166, -0.0357, 0.0249), (0.5179, -0.1442, 0.8130, 0.2235), (0.3877, -0.0363, -0.0463)),
    "left": ((-0.1609, 0.1125, 0.0372), (0.6069, -0.7948, 0.0010, 0.0027), (-0.0842, 0.1166, 0.0374)),
    "right": ((-0.1697, -0.1085, 0.0363), (0.6085, 0.7936, -0.0003, -0.0007), (-0.0936, -0.1114, 0.0333)),
    "back": ((-0.4166, -0.0368, 0.0098), (0.4279, -0.5622, -0.5635, 0.4282), (-0.4197, 0.0400, 0.0115)),
}
HAND_CAMERA = CameraMount(
    "hand",
    "hand",
    Pose.from_wxyz((0.13806 - spot.WRIST_TO_HAND, 0.020205, 0.02452), (0.5377, -0.4592, 0.4592, -0.5377)),
    Intrinsics.centred(640, 480, 552.029),
    "colour",
    on_hand=True,
)
HAND_DEPTH_CAMERA = CameraMount(
    "hand",
    "hand",
    Pose.from_wxyz((0.13495 - spot.WRIST_TO_HAND, 0, 0.00799), (0.7604, 0, 0.6494, 0)),
    Intrinsics(224, 171, 210.6, 210.6, 109.0, 87.0),
    "depth",
    on_hand=True,
)
BODY_CAMERAS = tuple(
    CameraMount(name, "body", Pose.from_wxyz(visual, wxyz), Intrinsics.centred(640, 480, 330.0), "grey")
    for name, (_, wxyz, visual) in _BODY_CAMERAS.items()
)
DEPTH_CAMERAS = tuple(
    CameraMount(name, "body", Pose.from_wxyz(position, wxyz), Intrinsics.centred(424, 240, 216.0), "depth")
    for name, (position, wxyz, _) in _BODY_CAMERAS.items()
)


def add_spot(spec: mujoco.MjSpec) -> None:
    """Add a standing Spot at the origin. `pose_spot` puts it in its place.

    The body glides on planar joints, and the legs are for show.
    """
    body = spec.worldbody.add_body(name="body", pos=(0, 0, spot.BODY_HEIGHT), gravcomp=1)
    _weigh(body, 32.5, (0, 0, 0), (0.5, 2.0, 2.2))
    for axis, name in zip(np.eye(3), PLANAR_JOINTS, strict=True):
        turns = name == "yaw"
        body.add_joint(
            name=name, axis=axis, type=mujoco.mjtJoint.mjJNT_HINGE if turns else mujoco.mjtJoint.mjJNT_SLIDE
        )
        drive = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        drive.set_to_velocity(kv=1000 if turns else 6000)
        drive.forcelimited, drive.forcerange = True, (-100, 100) if turns else (-300, 300)
    for axis, name in zip(np.eye(3), SWAY_JOINTS, strict=False):
        body.add_joint(name=name, axis=axis)
        add_servo(spec, name, 20000, 400, 1000)
    _add_torso(body)
    for ahead in (1, -1):
        for left in (1, -1):
            _add_leg(body, ahead * 0.29785, left * 0.166)
    _add_claw(spec, _add_arm(spec, body))


def pose_spot(model: mujoco.MjModel, data: mujoco.MjData, place: Array, joints: Array, finger: float) -> None:
    """Set the starting state: x, y and yaw, the arm's joints and the finger's angle."""
    names = (*PLANAR_JOINTS, *(joint.name for joint in spot.JOINTS), spot.FINGER.name)
    for name, value in zip(names, (*place, *joints, finger), strict=True):
        data.joint(name).qpos[0] = value
    mujoco.mj_forward(model, data)


def _weigh(body: mujoco.MjsBody, mass: float, centre: Sequence[float], inertia: Sequence[float]) -> None:
    body.explicitinertial, body.mass, body.ipos, body.inertia = True, mass, centre, inertia


def _rod(
    body: mujoco.MjsBody, ends: Sequence[float], radius: float, colour: Sequence[float], **kind: Any
) -> None:
    body.add_geom(type=_GEOM.mjGEOM_CAPSULE, fromto=ends, size=(radius, 0, 0), rgba=colour, **kind)


def _add_torso(body: mujoco.MjsBody) -> None:
    box = _GEOM.mjGEOM_BOX
    # The envelope reaches from knee height up: it meets walls and furniture, and passes over loose objects.
    envelope = (spot.FOOTPRINT.length / 2, spot.FOOTPRINT.width / 2, 0.15)
    body.add_geom(
        type=box, size=envelope, pos=(0, 0, -0.05), **{**_SOLID, "contype": BLOCKS_FOOTPRINT, "group": HIDDEN}
    )
    body.add_geom(type=box, size=(0.445, 0.12, 0.085), pos=(0.005, 0, -0.01), rgba=_DARK, **_SOLID)
    body.add_geom(type=box, size=(0.22, 0.128, 0.06), pos=(0, 0, 0.02), rgba=_YELLOW, **_LOOK)
    body.add_geom(type=box, size=(0.43, 0.122, 0.02), pos=(0, 0, 0.083), rgba=_YELLOW, **_LOOK)
    body.add_geom(
        type=_GEOM.mjGEOM_CYLINDER, size=(0.06, 0.035, 0), pos=(0.292, 0, 0.135), rgba=_DARK, **_LOOK
    )


def _add_leg(body: mujoco.MjsBody, x: float, y: float) -> None:
    knee, foot = (x - 0.21, y, -0.24), (x + 0.02, y, 0.035 - spot.BODY_HEIGHT)
    _rod(body, (x, y * 0.6, 0, x, y, 0), 0.055, _YELLOW, **_LOOK)
    _rod(body, (x, y, 0, *knee), 0.04, _YELLOW, **_LOOK)
    _rod(body, (*knee, *foot), 0.02, _DARK, **_LOOK)
    body.add_geom(size=(0.033, 0, 0), pos=foot, rgba=_GREY, **_LOOK)


def _add_arm(spec: mujoco.MjSpec, parent: mujoco.MjsBody) -> mujoco.MjsBody:
    links = {}
    for joint, mass in zip(spot.JOINTS, (2.0, 1.5, 1.5, 0.8, 0.7, 0.9), strict=True):
        parent = links[joint.name] = parent.add_body(name=joint.name, pos=joint.origin, gravcomp=1)
        _weigh(parent, mass, ({"sh1": 0.17, "el0": 0.2, "wr1": 0.1}.get(joint.name, 0), 0, 0), (0.005,) * 3)
        parent.add_joint(name=joint.name, axis=joint.axis, range=(joint.low, joint.high), armature=0.1)
        add_servo(spec, joint.name, 30 * joint.torque, 1.2 * joint.torque, joint.torque)
    _rod(links["sh0"], (0, -0.03, 0, 0, 0.03, 0), 0.055, _DARK, **_SOLID)
    _rod(links["sh1"], (0, 0, 0, 0.3385, 0, 0), 0.038, _YELLOW, **_SOLID)
    _rod(links["el0"], (0, 0, 0, 0.04, 0, 0.075), 0.042, _DARK, **_SOLID)
    _rod(links["el0"], (0.06, 0, 0.075, 0.36, 0, 0.075), 0.035, _YELLOW, **_SOLID)
    _rod(links["wr1"], (0, 0, 0, 0.05, 0, 0), 0.04, _DARK, **_SOLID)
    return parent.add_body(name="hand", pos=(spot.WRIST_TO_HAND, 0, 0))


def _add_claw(spec: mujoco.MjSpec, hand: mujoco.MjsBody) -> None:
    finger = hand.add_body(name="finger", pos=spot.HINGE, gravcomp=1)
    _weigh(finger, 0.2, (0.05, 0, 0), (0.0005,) * 3)
    name = spot.FINGER.name
    finger.add_joint(
        name=name, axis=spot.FINGER.axis, range=(spot.FINGER.low, spot.FINGER.high), armature=0.02
    )
    add_servo(spec, name, 60, 1.5, CLAW_TORQUE)
    solids = [(hand, spot.PALM, _GREY), (hand, spot.JAW, _DARK)]
    solids += [(finger, part - spot.HINGE, _YELLOW) for part in spot.FINGER_PARTS]
    for number, (body, corners, colour) in enumerate(solids):
        mesh = spec.add_mesh(name=f"claw{number}", uservert=corners.ravel()).name
        pad = body.add_geom(
            type=_GEOM.mjGEOM_MESH, meshname=mesh, rgba=colour, condim=4, priority=1, **_SOLID
        )
        pad.friction = (CLAW_FRICTION, 0.01 * CLAW_FRICTION, 0)
