"""The geometry of a UR5e with a jaw like the Robotiq 2F-85, shared by the simulator and any driver."""

import itertools
import math

import mink
import mujoco
import numpy as np

from spaniel.geometry import Array, Pose, rotation_about

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
TORQUES = (150.0, 150.0, 150.0, 28.0, 28.0, 28.0)
JOINT_SPEED = math.pi
FLANGE_TO_HAND = 0.156

# The standard Denavit-Hartenberg parameters.
_D = (0.1625, 0.0, 0.0, 0.1333, 0.0997, 0.0996)
_A = (0.0, -0.425, -0.3922, 0.0, 0.0, 0.0)
_ALPHA = (math.pi / 2, 0.0, 0.0, math.pi / 2, -math.pi / 2, 0.0)
_RANGES = (math.tau, math.tau, math.pi, math.tau, math.tau, math.tau)

BONES = (
    ((0.0, 0.0, _D[0]),),
    ((0.0, 0.0, 0.138), (_A[1], 0.0, 0.138), (_A[1], 0.0, 0.06)),
    ((0.0, 0.0, 0.007), (_A[2], 0.0, 0.007)),
    ((0.0, 0.0, _D[3]),),
    ((0.0, 0.0, _D[4]),),
    ((0.0, 0.0, _D[5]),),
)
"""The corners of each link's centre line, in its own frame."""

_T_LINK_HAND = Pose(np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]), np.array([0, 0, _D[5] + FLANGE_TO_HAND]))
_TOLERANCE = 2e-5


def add_links(parent: mujoco.MjsBody) -> list[mujoco.MjsBody]:
    """Add the six jointed links, without shapes, and a body named "hand". Returns those seven bodies."""
    bodies, T_parent_link = [parent], Pose()
    for name, d, a, alpha, limit in zip(JOINTS, _D, _A, _ALPHA, _RANGES, strict=True):
        link = bodies[-1].add_body(name=name, pos=T_parent_link.position, quat=T_parent_link.wxyz)
        link.add_joint(name=name, axis=(0, 0, 1), range=(-limit, limit))
        bodies.append(link)
        T_parent_link = Pose(rotation_about("x", alpha), np.array([a, 0.0, d]))
    hand = bodies[-1].add_body(name="hand", pos=_T_LINK_HAND.position, quat=_T_LINK_HAND.wxyz)
    return [*bodies[1:], hand]


class UR5eKinematics:
    """The arm's `Kinematics` in the controller's base frame, solved by mink."""

    def __init__(self) -> None:
        spec = mujoco.MjSpec()
        spec.compiler.degree = False
        for body in add_links(spec.worldbody):
            body.add_geom(size=(0.01, 0, 0))  # MuJoCo refuses a moving body without mass.
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._configuration = mink.Configuration(self._model)
        self._task = mink.FrameTask("hand", "body", position_cost=1.0, orientation_cost=0.3, lm_damping=0.1)
        self._limits = [mink.ConfigurationLimit(self._model)]

    def _frames(self, joints: Array) -> tuple[Array, Array]:
        self._data.qpos[:] = joints
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.xmat[1:].reshape(-1, 3, 3), self._data.xpos[1:]

    def forward(self, joints: Array) -> Pose:
        rotations, origins = self._frames(joints)
        return Pose(rotations[-1].copy(), origins[-1].copy())

    def skeleton(self, joints: Array) -> Array:
        rotations, origins = self._frames(joints)
        corners = [origins[k] + rotations[k] @ corner for k, bone in enumerate(BONES) for corner in bone]
        return np.array([*corners, origins[-1]])

    def inverse(self, T_body_hand: Pose, near: Array) -> Array | None:
        self._configuration.update(near)
        self._task.set_target(mink.SE3(np.concatenate([T_body_hand.wxyz, T_body_hand.position])))
        for _ in range(40):
            if np.abs(self._task.compute_error(self._configuration)).max() < _TOLERANCE:
                return np.array(self._configuration.q)
            step = mink.solve_ik(self._configuration, [self._task], 1.0, "daqp", 1e-9, limits=self._limits)
            self._configuration.integrate_inplace(step, 1.0)
        return None


type Box = tuple[tuple[float, float], tuple[float, float], tuple[float, float]]
"""Ranges of x, y and z."""


class Jaw:
    """The `GripperShape` of two parallel fingers. They slide, where a 2F-85's also advance as they close."""

    max_opening = 0.085
    palm = -0.041
    reach = 0.019
    BODY: Box = ((-FLANGE_TO_HAND, -0.066), (-0.0375, 0.0375), (-0.0375, 0.0375))
    FINGER: Box = ((palm, reach), (-0.011, 0.011), (0.0, 0.01))
    KNUCKLE: Box = ((-0.09, palm), (-0.0175, 0.0175), (0.0, 0.0255))
    """The upper finger's parts when it is shut. The lower finger mirrors it."""

    def jaws(self, opening: float) -> tuple[float, float]:
        return -opening / 2, opening / 2

    def outline(self, opening: float) -> Array:
        upper = np.array([*itertools.product(*self.FINGER), *itertools.product(*self.KNUCKLE)])
        upper[:, 2] += opening / 2
        return np.vstack([list(itertools.product(*self.BODY)), upper, upper * (1, 1, -1)])
