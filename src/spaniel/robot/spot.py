"""The geometry of Spot, its arm and its claw, shared by the simulator and any driver."""

import math
from dataclasses import dataclass

import numpy as np

from spaniel.geometry import Array, Pose, rotation_about, wrap
from spaniel.robot.protocols import Footprint

FOOTPRINT = Footprint(length=1.10, width=0.50)
BODY_HEIGHT = 0.52


@dataclass(frozen=True)
class Joint:
    name: str
    origin: tuple[float, float, float]
    """In the parent link. No joint's frame is rotated."""
    axis: tuple[float, float, float]
    low: float
    high: float
    torque: float


JOINTS = (
    Joint("sh0", (0.292, 0, 0.188), (0, 0, 1), -2.618, 3.142, 90.9),
    Joint("sh1", (0, 0, 0), (0, 1, 0), -3.142, 0.524, 181.8),
    Joint("el0", (0.3385, 0, 0), (0, 1, 0), 0.0, 3.142, 90.9),
    Joint("el1", (0.4033, 0, 0.075), (1, 0, 0), -2.793, 2.793, 30.3),
    Joint("wr0", (0, 0, 0), (0, 1, 0), -1.833, 1.833, 30.3),
    Joint("wr1", (0, 0, 0), (1, 0, 0), -2.880, 2.880, 30.3),
)
FINGER = Joint("f1x", (0.11745, 0, 0.01482), (0, 1, 0), -1.571, 0.0, 15.32)
STOWED = np.array([0.0, -3.14, 3.14, 0.0, 0.0, 0.0])
WRIST_TO_HAND = 0.19557

_SHOULDER = np.array(JOINTS[0].origin)
_UPPER = JOINTS[2].origin[0]
_FORE = math.hypot(*JOINTS[3].origin)
_SLACK = 0.005
_CRANK = math.atan2(JOINTS[3].origin[2], JOINTS[3].origin[0])


class SpotKinematics:
    """The arm's `Kinematics`. The wrist's three axes meet in a point, so the inverse has a closed form."""

    def _chain(self, joints: Array) -> tuple[Array, Array, Pose]:
        sh0, sh1, el0, el1, wr0, wr1 = joints.tolist()
        upper = rotation_about("z", sh0) @ rotation_about("y", sh1)
        fore = upper @ rotation_about("y", el0)
        hand = fore @ rotation_about("x", el1) @ rotation_about("y", wr0) @ rotation_about("x", wr1)
        elbow = _SHOULDER + _UPPER * upper[:, 0]
        wrist = elbow + fore @ JOINTS[3].origin
        return elbow, wrist, Pose(hand, wrist + WRIST_TO_HAND * hand[:, 0])

    def forward(self, joints: Array) -> Pose:
        return self._chain(joints)[2]

    def skeleton(self, joints: Array) -> Array:
        elbow, wrist, hand = self._chain(joints)
        return np.array([_SHOULDER, elbow, wrist, hand.position])

    def inverse(self, T_body_hand: Pose, near: Array) -> Array | None:
        x, y, z = (T_body_hand.apply([-WRIST_TO_HAND, 0.0, 0.0]) - _SHOULDER).tolist()
        cosine = (x * x + y * y + z * z - _UPPER**2 - _FORE**2) / (2 * _UPPER * _FORE)
        if abs(cosine) > 1.0:
            return None
        bend, wanted = math.acos(cosine), near.tolist()
        lift = math.atan2(_FORE * math.sin(bend), _UPPER + _FORE * cosine)
        solutions = []
        for side in (1.0, -1.0):
            sh0 = math.atan2(side * y, side * x) if math.hypot(x, y) > 1e-6 else wanted[0]
            sh1, el0 = wrap(math.atan2(-z, side * math.hypot(x, y)) - lift), bend + _CRANK
            fore = rotation_about("z", sh0) @ rotation_about("y", sh1 + el0)
            wrist = fore.T @ T_body_hand.rotation
            (a, b, c), (d, _, _), (g, _, _) = wrist.tolist()
            if math.hypot(b, c) < 0.2:
                # A nearly straight wrist would spin both its rolls to make up the last millimetre.
                (ahead, _, _), (aside, cos, sin), (down, _, _) = rotation_about("x", -wanted[3]) @ wrist
                if abs(aside) < _SLACK:
                    solutions.append(
                        (sh0, sh1, el0, wanted[3], math.atan2(-down, ahead), math.atan2(-sin, cos))
                    )
            for flip in (1.0, -1.0):
                wr0 = flip * math.atan2(math.hypot(b, c), a)
                solutions.append(
                    (sh0, sh1, el0, math.atan2(flip * d, -flip * g), wr0, math.atan2(flip * b, flip * c))
                )
        allowed = [
            angles
            for angles in solutions
            if all(joint.low <= angle <= joint.high for joint, angle in zip(JOINTS, angles, strict=True))
        ]
        return np.array(min(allowed, key=lambda angles: math.dist(angles, wanted))) if allowed else None


class SpotPostures:
    """The `Postures` of an arm folded upright over its shoulder, with the hand camera 1.28 m high."""

    pan_range = (-2.6, 2.6)
    tilt_range = (0.713, 0.95)

    def look(self, pan: float, tilt: float) -> Array:
        # The wrist is near its limit, so most of a steeper tilt comes from folding the elbow.
        steeper = tilt - self.tilt_range[0]
        return np.array([pan, -2.1 - 0.63 * steeper, 1.23 + 1.26 * steeper, 0.0, 1.74 + 0.37 * steeper, 0.0])


def _solid(*corners: tuple[float, float, float]) -> Array:
    """The corners of a symmetric solid in the hand frame, from (x, z, width) in the wrist's frame."""
    return np.array([(x - WRIST_TO_HAND, side * width / 2, z) for x, z, width in corners for side in (-1, 1)])


PALM = _solid((0.05, -0.04, 0.07), (0.05, 0.04, 0.07), (0.146, -0.06, 0.082), (0.146, 0.032, 0.082))
JAW = _solid((0.146, -0.036, 0.082), (0.146, -0.06, 0.082), (0.236, -0.036, 0.029), (0.236, -0.06, 0.029))
_KNUCKLE = ((0.195, 0.022, 0.08), (0.205, 0.04, 0.08))
FINGER_PARTS = (
    _solid((0.12, 0.032, 0.094), (0.11, 0.055, 0.094), *_KNUCKLE),
    _solid(*_KNUCKLE, (0.236, -0.036, 0.04), (0.24, -0.026, 0.04)),
)
"""The shut finger, as two convex solids."""
HINGE = np.subtract(FINGER.origin, (WRIST_TO_HAND, 0.0, 0.0))
_TIP = np.array([0.236 - WRIST_TO_HAND, 0.0, -0.036])
_FINGER_LENGTH = math.dist(HINGE, _TIP)


class Claw:
    """The `GripperShape` of a fixed lower jaw and one hinged finger."""

    max_opening = 2 * _FINGER_LENGTH * math.sin(-FINGER.low / 2)
    palm = float(PALM[:, 0].max())
    reach = float(HINGE[0] + _FINGER_LENGTH)

    def opening(self, angle: float) -> float:
        """The gap between the tips at a finger angle."""
        return max(2 * _FINGER_LENGTH * math.sin(-angle / 2), 0.0)

    def angle(self, opening: float) -> float:
        return -2 * math.asin(min(max(opening, 0.0), self.max_opening) / (2 * _FINGER_LENGTH))

    def jaws(self, opening: float) -> tuple[float, float]:
        return float(_TIP[2]), float(self._opened(_TIP, opening)[2])

    def tips(self, opening: float) -> Pose:
        x, _, z = (upper := self._opened(_TIP, max(opening, 1e-4))) - _TIP
        return Pose(rotation_about("y", math.atan2(x, z)), (_TIP + upper) / 2)

    def outline(self, opening: float) -> Array:
        return np.vstack([PALM, JAW, self._opened(np.vstack(FINGER_PARTS), opening)])

    def encloses(self, points: Array) -> Array:
        x, y, z = (points - _TIP).T
        run, rise = _KNUCKLE[0][0] - WRIST_TO_HAND - _TIP[0], _KNUCKLE[0][1] - _TIP[2]
        from_finger = (run * z - rise * x) / math.hypot(run, rise)
        walls = np.array([from_finger, z, rise - z, x + _TIP[0] - self.palm, _KNUCKLE[0][2] / 2 - np.abs(y)])
        inside: Array = walls.min(axis=0) > 0.007
        return inside

    def _opened(self, points: Array, opening: float) -> Array:
        return Pose(rotation_about("y", self.angle(opening)), HINGE).apply(points - HINGE)
