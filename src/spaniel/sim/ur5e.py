"""A simulated UR5e: its links, its jaw and its wrist force sensor."""

from dataclasses import dataclass
from itertools import pairwise

import mujoco
import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.robot import GripperState, Motion, Status
from spaniel.robot.ur5e import BONES, FLANGE_TO_HAND, JOINTS, TORQUES, Box, Jaw, add_links
from spaniel.sim.arm import add_servo
from spaniel.sim.physics import PERIOD, TIMESTEP, Command, Physics
from spaniel.sim.textures import add_material

BASE = "ur5e"
FINGERS = ("lower_finger", "upper_finger")
GRIP = 40.0
"""Newtons with which each finger squeezes."""

_GEOM = mujoco.mjtGeom
_JAW_SPEED = 0.15
_FORCE_SIGMA = 0.3


@dataclass(frozen=True)
class _Link:
    radius: float
    mass: float
    stiffness: float
    damping: float


_LINKS = (
    _Link(0.06, 3.7, 2000, 100),
    _Link(0.05, 8.4, 2000, 100),
    _Link(0.04, 2.3, 2000, 70),
    _Link(0.04, 1.2, 1000, 30),
    _Link(0.04, 1.2, 1000, 30),
    _Link(0.034, 0.2, 1000, 30),
)


def add_ur5e(spec: mujoco.MjSpec, T_world_base: Pose) -> None:
    """Add the arm and its jaw. The controller holds up their weight, and their parts never hit each other."""
    metal, cap, black = (
        add_material(spec, np.array(colour), gloss)
        for colour, gloss in (((0.78, 0.79, 0.8), 0.4), ((0.45, 0.64, 0.8), 0.2), ((0.13, 0.13, 0.14), 0.2))
    )
    base = spec.worldbody.add_body(name=BASE, pos=T_world_base.position, quat=T_world_base.wxyz)
    base.add_geom(
        type=_GEOM.mjGEOM_CYLINDER, fromto=(0, 0, 0, 0, 0, 0.09), size=(0.075, 0, 0), material=metal
    )
    *links, hand = add_links(base)
    for name, body, link, bone, torque in zip(JOINTS, links, _LINKS, BONES, TORQUES, strict=True):
        corners = [(0.0, 0.0, 0.07 * (body is links[0])), *bone]
        for number, (start, end) in enumerate(pairwise(corners)):
            if body is links[-1]:
                kind, material = _GEOM.mjGEOM_CYLINDER, metal
            else:
                kind, material = _GEOM.mjGEOM_CAPSULE, metal if number == 1 else cap
            radius = link.radius + 0.008 * (len(bone) > 1 and number != 1)
            geom = body.add_geom(type=kind, fromto=(*start, *end), size=(radius, 0, 0), material=material)
            geom.mass = link.mass / len(bone)
        spec.joint(name).armature = 0.1
        add_servo(spec, name, link.stiffness, link.damping, torque)
        # The real controller interpolates between set points. Steps would shake the force sensor.
        spec.actuator(name).dyntype = mujoco.mjtDyn.mjDYN_FILTEREXACT
        spec.actuator(name).dynprm[0] = PERIOD
    _add_jaw(spec, hand, black, metal)
    for body in (base, *base.find_all("body")):
        body.gravcomp = 1.0
    for geom in base.find_all("geom"):
        geom.contype, geom.conaffinity = 0, int(geom.parent.name not in (BASE, JOINTS[0]))


def _add_box(body: mujoco.MjsBody, box: Box, side: int, mass: float, material: str) -> mujoco.MjsGeom:
    centre, half = np.mean(box, axis=1) * (1, 1, side), np.ptp(box, axis=1) / 2
    return body.add_geom(type=_GEOM.mjGEOM_BOX, pos=centre, size=half, mass=mass, material=material)


def _add_jaw(spec: mujoco.MjSpec, hand: mujoco.MjsBody, black: str, metal: str) -> None:
    (back, front), (_, radius), _ = Jaw.BODY
    axis = (back, 0, 0, front, 0, 0)
    hand.add_geom(type=_GEOM.mjGEOM_CYLINDER, fromto=axis, size=(radius, 0, 0), mass=0.7, material=black)
    for name, side in zip(FINGERS, (-1, 1), strict=True):
        finger = hand.add_body(name=name)
        slide = mujoco.mjtJoint.mjJNT_SLIDE
        finger.add_joint(name=name, type=slide, axis=(0, 0, side), armature=1.0, damping=30.0)
        _add_box(finger, Jaw.KNUCKLE, side, 0.07, black)
        pad = _add_box(finger, Jaw.FINGER, side, 0.03, metal)
        pad.friction, pad.condim, pad.priority = (0.9, 0.005, 0.0001), 4, 1
    linkage = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=FINGERS[0], name2=FINGERS[1])
    linkage.data[:5], linkage.solref = (0, 1, 0, 0, 0), (2 * TIMESTEP, 1)
    add_servo(spec, FINGERS[0], 20000, 200, 2 * GRIP)
    hand.add_site(name="flange", pos=(-FLANGE_TO_HAND, 0, 0))
    spec.add_sensor(
        name="wrist",
        type=mujoco.mjtSensor.mjSENS_FORCE,
        objtype=mujoco.mjtObj.mjOBJ_SITE,
        objname="flange",
        nsample=round(PERIOD / TIMESTEP),
    )


class SimJaw:
    """The `Gripper` of `add_ur5e`. It starts by holding the opening that it has."""

    def __init__(self, physics: Physics) -> None:
        self.shape = Jaw()
        self._physics = physics
        self._fingers = [physics.data.joint(name) for name in FINGERS]
        self._servo = physics.data.actuator(FINGERS[0])
        self._goal = self._target = self._opening()
        self._command: Command | None = None
        physics.controllers.append(self._control)

    def _opening(self) -> float:
        return float(sum(finger.qpos[0] for finger in self._fingers))

    def _squeezing(self) -> bool:
        return bool(self._servo.force[0] < -1.9 * GRIP)

    def state(self) -> GripperState:
        blocked = self._command is not None and self._command.status() is Status.BLOCKED
        return GripperState(self._opening(), blocked and self._squeezing())

    def move(self, opening: float, deadline: float) -> Motion:
        command = Command(self._physics, deadline)

        def start() -> None:
            if self._command is not None:
                self._command.end(Status.CANCELLED)
            self._command, self._target = command, self._opening()
            self._goal = min(max(opening, 0.0), self.shape.max_opening)

        self._physics.send(start)
        return command

    def _control(self) -> None:
        command, step = self._command, _JAW_SPEED * PERIOD
        if command is not None and command.status() in (Status.RUNNING, Status.BLOCKED):
            self._target += min(max(self._goal - self._target, -step), step)
            if abs(self._opening() - self._goal) < 0.0005:
                command.end(Status.DONE)
                self._target = self._goal
            elif self._squeezing() and abs(sum(finger.qvel[0] for finger in self._fingers)) < 0.01:
                command.end(Status.BLOCKED)
        self._servo.ctrl[0] = self._target / 2


class WristSensor:
    """The `ForceSensor` between the flange and the jaw. A held object's weight counts as force."""

    def __init__(self, physics: Physics, rng: np.random.Generator) -> None:
        model, steps = physics.model, round(PERIOD / TIMESTEP)
        self._rng, self._site = rng, physics.data.site("flange")
        # A sensor's history holds two counters, then the times, then the readings.
        start = model.sensor_historyadr[model.sensor("wrist").id] + 2 + steps
        self._readings = physics.data.history[start : start + 3 * steps].reshape(steps, 3)
        self._weight = model.body("hand").subtreemass[0] * model.opt.gravity

    def _last_period(self) -> Array:
        """The world force (N, 3) in each physics step, less the jaw's weight."""
        forces: Array = -self._readings @ self._site.xmat.reshape(3, 3).T - self._weight
        return forces

    def force(self) -> Array:
        """The mean over the last period, with noise."""
        noisy: Array = self._last_period().mean(axis=0) + self._rng.normal(0, _FORCE_SIGMA, 3)
        return noisy

    def true_peak(self) -> float:
        """The largest force in any physics step of the last period. Only referees read it."""
        return float(np.linalg.norm(self._last_period(), axis=1).max())
