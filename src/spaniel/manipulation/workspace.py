"""The arm of a standing robot, kept off the walls."""

import math
from itertools import pairwise

import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.navigation.walker import Walker
from spaniel.robot import Postures, Robot, Status
from spaniel.robot.skill import Skill, finish, pause

MOVE_SECONDS = 8.0
HAND_SPEED = 0.5
ABOVE_THINGS = 0.33
"""A hand this high passes over anything loose on the floor."""
_LOADED_SPEED = 0.9
"""Radians a second. A large load works its way out of a claw that swings faster."""
_SPARE = 0.02
_ROOMY, _AROUND = 0.7, 2.0
_LINK_RADIUS = 0.045
_WALL_GAP, _PASSING = 0.03, 0.04
_HUB = (0.3, -0.05)
"""How far from and above the shoulder a drawn-in hand is. On the way to a higher one, it would swing outward."""
_DOWN = rotation_about("y", math.pi / 2)


def pointing_down(position: Array, closing: float) -> Pose:
    """A hand that points at the floor, with its z, the moving finger's side, at the heading `closing`."""
    return Pose(rotation_about("z", closing) @ _DOWN, np.asarray(position, float))


class Workspace:
    """Reach and clearance from where the robot stands. Walls and furniture count as endlessly tall."""

    def __init__(self, robot: Robot, postures: Postures, walker: Walker, span: tuple[float, float]) -> None:
        """`span` is how near to the shoulder, and how far from it, the hand works well on the floor."""
        self.robot, self.floor, self._postures = robot, walker.floor.floor, postures
        self._walker, self._span = walker, span
        self._load: Array = np.empty((0, 3))
        self._visited: list[Array] = []
        """The postures from which routes were planned."""
        self._walls = self._nearby(walker.floor.tall.points())

    def shun_the_unseen(self) -> None:
        """Keep off what depth has not seen into, too. A stance vouches only for the way to its target."""
        floor = self._walker.floor
        unseen = floor.grid.cells(~floor.known, self.robot.arm.state().T_world_body.position, _AROUND)
        self._walls = self._nearby(np.vstack([floor.tall.points(), floor.grid.centres(*unseen)]))

    def carry(self, points: Array) -> None:
        """Keep a large load off the walls too, given points (N, 3) on it in the hand frame."""
        self._load = points

    def deadline(self) -> float:
        return self.robot.clock.now() + MOVE_SECONDS

    def bearing(self, point: Array) -> float:
        """The heading from the shoulder to a point."""
        x, y = self._from_shoulder(point)
        return math.atan2(y, x)

    def step_within_reach(self, point: Array) -> Skill[None]:
        """If a point is too near or too far for the arm, take a short step. By a wall the arm stops first."""
        outward = self._from_shoulder(point)
        radius, (near, far) = math.hypot(*outward), self._span
        if near <= radius <= far:
            return
        arm, opening = self.robot.arm, self.robot.gripper.state().opening
        offset = np.append(outward, 0.0) * (1 - min(max(radius, near + _SPARE), far - _SPARE) / radius)
        yield from self.settle(point)
        for share in (1.0, 0.8, 0.6, 0.4):
            state = arm.state()
            bodies = [state.T_world_body.shifted(part * share * offset) for part in (0.5, 1.0)]
            if all(self._clear(state.joints[None], opening, body) for body in bodies) and (
                yield from self._walker.step(share * offset)
            ):
                return

    def wall_gaps(self, points: Array) -> Array:
        gaps: Array = self._walls.query(points[..., :2], distance_upper_bound=0.5)[0]
        return gaps

    def solve(self, T_world_hand: Pose, opening: float, near: Array | None = None) -> Array | None:
        """Joints for a pose, or None if it is out of reach or too near a wall."""
        T_world_body = self.robot.arm.state().T_world_body
        # Solving from a plain forward posture keeps the wrist from flipping between nearby poses.
        near = self._postures.look(0.0, self._postures.tilt_range[1]) if near is None else near
        joints = self.robot.arm.kinematics.inverse(T_world_body.inverse() @ T_world_hand, near)
        return joints if joints is not None and self._clear(joints[None], opening) else None

    def closings(self, position: Array, opening: float) -> list[float]:
        """The headings at which a hand can point down at a position, the most natural first."""
        headings = self.bearing(position) + np.radians([0, 30, -30, 60, -60, 90, -90, 120, -120, 160, -160])
        return [h for h in headings if self.solve(pointing_down(position, h), opening) is not None]

    def route(self, goal: Array, opening: float) -> list[Array] | None:
        """Joint waypoints from here to `goal`: straight if that is clear, or else with the hand drawn in."""
        start, tight = self.robot.arm.state().joints, None
        self._visited.append(start)
        for route in self._routes(start, goal):
            spare = self._spare_along(route, opening)
            # On the way, the arm keeps further off than it must at its ends.
            if spare.min() > max(min(_PASSING, spare[0] - 0.005, spare[-1] - 0.005), 0.0):
                return route
            tight = tight or (route if spare.min() > 0 else None)
        return tight

    def settle(self, point: Array) -> Skill[None]:
        """If a point is by a wall, let the arm come to rest, so that its next move starts where it was planned."""
        if self._walls.query(point[:2])[0] < _ROOMY:
            self.robot.arm.stop()
            yield from pause(self.robot.clock, 0.3)

    def follow(self, route: list[Array]) -> Skill[bool]:
        speed = _LOADED_SPEED if len(self._load) else None
        for joints in route:
            if not (yield from finish(self.robot.arm.move_joints(joints, self.deadline(), speed))):
                return False
        return True

    def slide(self, T_world_hand: Pose, speed: float = HAND_SPEED) -> Skill[bool]:
        """Move the hand in a straight line."""
        return (yield from finish(self.robot.arm.move_hand(T_world_hand, self.deadline(), speed)))

    def tuck(self) -> Skill[bool]:
        """Lift the hand clear of the floor, and fold the arm for walking."""
        arm = self.robot.arm
        hand = arm.state().T_world_hand
        if (low := self.floor + ABOVE_THINGS - hand.position[2]) > 0.1:
            rising = arm.move_hand(hand.shifted([0, 0, low]), self.deadline(), 2 * HAND_SPEED)
            while (
                rising.status() is Status.RUNNING
                and arm.state().T_world_hand.position[2] < hand.position[2] + 0.02
            ):
                yield
        goal = self._postures.look(0.0, self._postures.tilt_range[1])
        opening = self.robot.gripper.state().opening
        if (route := self.route(goal, opening)) is None:
            # An arm that has reached round a post goes back the way it came.
            back = self._visited[::-1]
            routes = [
                [*back[1 : count + 1], *rest]
                for count, last in enumerate(back)
                for rest in self._routes(last, goal)
            ]
            route = max(routes, key=lambda one: min(self._spare_along(one, opening).min(), _SPARE))
        return (yield from self.follow(route))

    def _nearby(self, points: Array) -> cKDTree:
        here = self.robot.arm.state().T_world_body.position[:2]
        return cKDTree(points[np.linalg.norm(points - here, axis=1) < _AROUND])

    def _from_shoulder(self, point: Array) -> Array:
        state = self.robot.arm.state()
        shoulder = state.T_world_body.apply(self.robot.arm.kinematics.skeleton(state.joints)[0])
        offset: Array = point[:2] - shoulder[:2]
        return offset

    def _routes(self, start: Array, goal: Array) -> list[list[Array]]:
        kinematics, tilt = self.robot.arm.kinematics, self._postures.tilt_range[1]
        hubs = []
        for joints in (start, goal):
            shoulder, hand = kinematics.skeleton(joints)[0], kinematics.forward(joints)
            outward = (hand.position - shoulder)[:2]
            pan = math.atan2(outward[1], outward[0])
            hub = None
            # A hand that is down at the floor draws in toward the shoulder, keeping the claw's heading.
            if hand.rotation[2, 0] < -0.7 and hand.position[2] < shoulder[2]:
                inward = shoulder + np.append(outward * _HUB[0] / np.linalg.norm(outward), _HUB[1])
                closing = math.atan2(hand.rotation[1, 2], hand.rotation[0, 2])
                hub = kinematics.inverse(pointing_down(inward, closing), joints)
            hubs.append(
                []
                if hub is None
                else [hub, self._postures.look(float(np.clip(pan, *self._postures.pan_range)), tilt)]
            )
        first, last = hubs
        routes = [[goal], [*first[:1], *last[:1], goal], [*first, *last[::-1], goal]]
        if len(self._load):  # A long load would swing out, so it first goes straight up.
            hand, lift = kinematics.forward(start), [start]
            for rise in np.arange(0.15, kinematics.forward(goal).position[2] - hand.position[2], 0.15):
                higher = kinematics.inverse(hand.shifted((0, 0, rise)), lift[-1])
                if higher is None or np.abs(higher - lift[-1]).max() > 1.0:
                    break
                lift.append(higher)
                routes.append([*lift[2:-1:2], higher, goal])
        return routes

    def _spare_along(self, route: list[Array], opening: float) -> Array:
        ends = pairwise([self.robot.arm.state().joints, *route])
        legs = [np.linspace(a, b, int(np.abs(b - a).max() / 0.06) + 2)[1:] for a, b in ends]
        return self._spare(np.vstack(legs), opening)

    def _clear(self, postures: Array, opening: float, T_world_body: Pose | None = None) -> bool:
        return bool(self._spare(postures, opening, T_world_body).min() > 0)

    def _spare(self, postures: Array, opening: float, T_world_body: Pose | None = None) -> Array:
        """How much further than they must the links and the gripper are from the walls, in postures (N, joints)."""
        if self._walls.n == 0:
            return np.full(len(postures), np.inf)
        kinematics = self.robot.arm.kinematics
        T_world_body = T_world_body or self.robot.arm.state().T_world_body
        outline = np.vstack([self.robot.gripper.shape.outline(opening), self._load])
        bones = np.array([kinematics.skeleton(joints) for joints in postures])
        links = np.linspace(bones[:, :-1], bones[:, 1:], 9)
        claws = np.array([kinematics.forward(joints).apply(outline) for joints in postures])
        spare: Array = np.minimum(
            self.wall_gaps(T_world_body.apply(links)).min(axis=(0, 2)) - _LINK_RADIUS - _WALL_GAP / 2,
            self.wall_gaps(T_world_body.apply(claws)).min(axis=1) - _WALL_GAP,
        )
        return spare
