"""Coloured rectangles and a floating gripper, without physics, noise or delay.

A rectangle that a finger overlaps goes back with it, as far as the back wall lets it. One that the fingers
have closed on goes in and out with the hand. The toy shows that a strategy needs only the robot protocols.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array, Pose
from spaniel.manipulation.shelf.moves import Fingers, T_hand_tips
from spaniel.manipulation.shelf.naming import ByColour, ByPlace, Wanted
from spaniel.manipulation.shelf.workcell import Workcell
from spaniel.perception.colours import COLOURS
from spaniel.robot import ArmState, Frame, GripperShape, GripperState, Robot, Status
from spaniel.robot.ur5e import Jaw
from spaniel.sim.bookcase import DEPTH, SETBACK, WIDTH
from spaniel.sim.shelf_referee import CAME_OUT, HOLD_SECONDS, Verdict
from spaniel.sim.shelf_world import DECK, EYE, T_WORLD_HOME, ShelfScene, plan_rows
from spaniel.sim.spines import row_colours

_PERIOD = 0.02
_JAW_SPEED = 0.15
_GAP = 0.002


@dataclass(eq=False)
class _Rectangle:
    left: float
    right: float
    top: float
    front: float
    depth: float
    """Of the book that it stands for."""
    colour: Array


@dataclass
class _Motion:
    state: Status = Status.RUNNING

    def status(self) -> Status:
        return self.state

    def cancel(self) -> None:
        if self.state is Status.RUNNING:
            self.state = Status.CANCELLED


class _Arm:
    """It is its own `Kinematics`: the joints are the hand's position and quaternion."""

    def __init__(self, hand: Pose) -> None:
        self.kinematics = self
        self.hand = self.goal = hand
        self.speed, self.motion = 0.0, _Motion(Status.DONE)

    def forward(self, joints: Array) -> Pose:
        return Pose.from_wxyz(joints[:3], joints[3:])

    def inverse(self, T_body_hand: Pose, near: Array) -> Array:
        return np.concatenate([T_body_hand.position, T_body_hand.wxyz])

    def skeleton(self, joints: Array) -> Array:
        return self.forward(joints).apply(np.array([[-0.3, 0, 0], [0, 0, 0]]))

    def state(self) -> ArmState:
        return ArmState(self.inverse(self.hand, np.zeros(7)), Pose(), self.hand)

    def move_joints(self, joints: Array, deadline: float, speed: float | None = None) -> _Motion:
        return self.move_hand(self.forward(joints), deadline, speed or 0.5)

    def move_hand(
        self, T_world_hand: Pose, deadline: float, speed: float, force_limit: float | None = None
    ) -> _Motion:
        self.stop()
        self.goal, self.speed, self.motion = T_world_hand, speed, _Motion()
        return self.motion

    def stop(self) -> None:
        self.motion.cancel()


class _Gripper:
    def __init__(self, shape: GripperShape) -> None:
        self.shape = shape
        self.opening = self.goal = 0.045
        self.held: list[_Rectangle] = []
        self.motion = _Motion(Status.DONE)

    def state(self) -> GripperState:
        return GripperState(self.opening, bool(self.held))

    def move(self, opening: float, deadline: float) -> _Motion:
        self.motion.cancel()
        self.goal, self.motion = min(max(opening, 0.0), self.shape.max_opening), _Motion()
        return self.motion


class ToyShelf:
    """The scene, its referee, and the robot's `Clock` and `Camera`. The gripper may have any shape."""

    workcell = Workcell(DECK)
    intrinsics, T_mount_camera, on_hand = EYE.intrinsics, EYE.T_mount_camera, False

    def __init__(self, scene: ShelfScene, wanted: Wanted, shape: GripperShape | None = None) -> None:
        if not isinstance(wanted, ByColour | ByPlace) or scene.arrangement != "closed":
            raise SpanielError("The toy has plain upright rectangles, named by colour or by place.")
        rng = np.random.default_rng([scene.seed, scene.books])
        (row, *_), self.target = plan_rows(scene, wanted, rng)
        colours = row_colours(rng, row.books, set(row.paint.values()))
        widths = rng.uniform(0.015, 0.05, row.books) + _GAP
        edges = np.cumsum([0, *widths]) * min(1, (WIDTH - 0.04) / widths.sum())
        edges = edges[-1] / 2 - edges
        self._row = []
        for place, (height, depth) in enumerate(rng.uniform((0.18, 0.12), (0.26, 0.19), (row.books, 2))):
            colour = np.array(COLOURS[row.paint[place]]) if place in row.paint else colours[place]
            front = SETBACK if row.layout == "front" else DEPTH - depth
            top = DECK.T_world_deck.position[2] + height
            self._row.append(_Rectangle(edges[place], edges[place + 1] + _GAP, top, front, depth, colour))
        self._before = [each.front for each in self._row]
        self._arm, self._gripper = _Arm(T_WORLD_HOME), _Gripper(shape or Jaw())
        self._periods = 0
        self._clear_since: dict[int, float] = {}
        self.robot = Robot(self, self._arm, self._gripper, {EYE.name: self})

    def now(self) -> float:
        return self._periods * _PERIOD

    def sleep(self, seconds: float) -> None:
        for _ in range(max(round(seconds / _PERIOD), 1)):
            self._periods += 1
            if self._arm.motion.state is Status.RUNNING:
                self._move_hand()
            if self._gripper.motion.state is Status.RUNNING:
                self._move_fingers()
            clear = [self._row.index(each) for each in self._gripper.held if each.front + each.depth < 0]
            self._clear_since = {place: self._clear_since.get(place, self.now()) for place in clear}

    def _tips(self, hand: Pose) -> Array:
        return (hand @ T_hand_tips(self._gripper.shape, self._gripper.opening)).position

    def _within(self, tips: Array, right: float, left: float) -> list[_Rectangle]:
        """The rectangles that the fingertips have passed, in a span beside the middle of the hand."""
        x, y, z = tips
        return [
            each
            for each in self._row
            if each.front < x - 1e-9 and z < each.top and each.right < y + left and each.left > y + right
        ]

    def _move_hand(self) -> None:
        arm, gripper = self._arm, self._gripper
        share = min(arm.speed * _PERIOD / max(arm.hand.distance_to(arm.goal), 1e-9), 1.0)
        hand = arm.hand.towards(arm.goal, share)
        tips, fingers, half = (
            self._tips(hand),
            Fingers.of(gripper.shape, gripper.opening),
            gripper.opening / 2,
        )
        met = self._within(tips, fingers.right, -half) + self._within(tips, half, fingers.left)
        pushed = [each for each in met if each not in gripper.held]
        if any(tips[0] + each.depth > DEPTH for each in pushed):
            arm.motion.state = Status.BLOCKED
            return
        for each in pushed:
            each.front = tips[0]
        for each in gripper.held:
            each.front += hand.position[0] - arm.hand.position[0]
        arm.hand, arm.motion.state = hand, Status.DONE if share == 1 else Status.RUNNING

    def _move_fingers(self) -> None:
        gripper, step = self._gripper, _JAW_SPEED * _PERIOD
        between = self._within(self._tips(self._arm.hand), -gripper.opening / 2, gripper.opening / 2)
        least = between[0].left - between[-1].right if between else -math.inf
        gripper.opening += min(max(gripper.goal - gripper.opening, -step), step)
        gripper.held = between if gripper.opening <= least else []
        if gripper.held:
            gripper.opening, gripper.motion.state = least, Status.BLOCKED
        elif abs(gripper.opening - gripper.goal) < 1e-9:
            gripper.motion.state = Status.DONE

    def capture(self) -> Frame:
        lens, T_world_camera = self.intrinsics, self.T_mount_camera
        image = np.full((lens.height, lens.width, 3), 205, np.uint8)
        x = np.full((lens.height, lens.width), DEPTH, np.float32)
        low = DECK.T_world_deck.position[2]
        for each in sorted(self._row, key=lambda each: -each.front):
            sides = ((each.left, low), (each.left, each.top), (each.right, each.top), (each.right, low))
            corners = T_world_camera.inverse().apply([(each.front, y, z) for y, z in sides])
            outline = np.rint(16 * (lens.project(corners) - 0.5)).astype(np.int32)
            cv2.fillConvexPoly(image, outline, (255 * each.colour).tolist(), shift=4)
            cv2.polylines(image, [outline], True, (140 * each.colour).tolist(), shift=4)
            cv2.fillConvexPoly(x, outline, (each.front,), shift=4)
        # The camera neither rolls nor yaws, so a ray's slope along x depends on its image row alone.
        middle = np.column_stack([np.full(lens.height, lens.cx), np.arange(lens.height) + 0.5])
        slopes = lens.unproject(middle) @ T_world_camera.rotation[0]
        depth = ((x - T_world_camera.position[0]) / slopes[:, None]).astype(np.float32)
        return Frame(EYE.name, self.now(), lens, T_world_camera, image, depth)

    def verdict(self) -> Verdict:
        held = {
            k: since for k, since in self._clear_since.items() if self.now() - since > HOLD_SECONDS - 1e-9
        }
        out = {k for k, each in enumerate(self._row) if each.front < self._before[k] - CAME_OUT}
        seconds = round(held[self.target], 2) if self.target in held else None
        others = set(held) - {self.target}
        return Verdict(seconds is not None, bool(others), len(out - {self.target}), 0.0, seconds)
