"""One retrieval: what a strategy is given, and the skills from which it is built."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.shelf.calibration import sideways_error
from spaniel.manipulation.shelf.events import Attempt, Listener, Step
from spaniel.manipulation.shelf.moves import STANDOFF, Dipped, Move, T_hand_tips
from spaniel.manipulation.shelf.naming import Wanted, choose
from spaniel.manipulation.shelf.rows import fit_spines
from spaniel.manipulation.shelf.safety import FreeSpace
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK, GaveUp, Limits, Workcell
from spaniel.perception.segmenters import Segmenter, centroid
from spaniel.robot import Camera, Motion, Robot
from spaniel.robot.protocols import Hinged
from spaniel.robot.skill import Skill, finish, fresh_frame, pause

_LIFT = 0.012
_CREEP = 0.03
_LIGHT_TOUCH = 4.0
_PATIENCE = 3.0
"""Seconds that a motion may take beyond its length at full speed."""


@dataclass(eq=False)
class ShelfTask:
    """A robot before a shelf, with its hand where the camera sees the whole row.

    A strategy is a generator function of a `ShelfTask`. It returns with the book held clear of the shelf, or
    raises `GaveUp`. Every motion here is checked before it starts, and stops at the force limit.
    """

    robot: Robot
    camera: Camera
    workcell: Workcell
    wanted: Wanted
    segment: Segmenter
    limits: Limits = field(default_factory=Limits)
    listener: Listener = lambda event: None
    dip: float = 0.0
    """How far the hand points down as it goes in among the books."""
    camera_error: float = 0.0
    """How far to the left the camera is known to place things."""
    pushes: int = field(default=0, init=False)
    calibrated: bool = field(default=False, init=False)
    """Whether the sight of the fingers has corrected the camera, which the first look tries."""

    def __post_init__(self) -> None:
        self.shape = Dipped(self.robot.gripper.shape, self.dip) if self.dip else self.robot.gripper.shape
        self._T_world_deck = self.workcell.deck.T_world_deck
        self._T_deck_lookout = self._T_deck_hand()
        self._correction = np.array([0.0, -self.camera_error, 0.0])
        self._free: FreeSpace | None = None
        self._lane = -STANDOFF
        self._away = False

    def _T_deck_hand(self) -> Pose:
        return self._T_world_deck.inverse() @ self.robot.arm.state().T_world_hand

    def tips(self) -> Pose:
        """Where the fingertips are, in the deck frame."""
        gripper = self.robot.gripper
        return self._T_deck_hand() @ T_hand_tips(self.shape, gripper.state().opening)

    def glance(self) -> Skill[View]:
        """A fresh view, with the hand wherever it is."""
        frame = yield from fresh_frame(self.robot.clock, self.camera)
        if frame is None:
            raise GaveUp("no_image", "The camera is silent.")
        return View(frame, (self._T_world_deck.inverse() @ frame.T_world_camera).shifted(self._correction))

    def look(self) -> Skill[View]:
        """Take the arm out of the camera's way, and get a fresh view of the whole row."""
        yield from self.withdraw()
        view = yield from self.glance()
        if self._free is None and not self.camera.on_hand:
            view = self._calibrate(view)
        self._remember(view)
        return view

    def _remember(self, view: View) -> None:
        self._free = FreeSpace(self.robot, self.workcell, view, self.robot.arm.state())
        deck, (x, y, z) = self.workcell.deck, view.grid[::2, ::2].reshape(-1, 3).T
        row = x[(x > -0.06) & (np.abs(y) < deck.width / 2 - 0.02) & (z > 0.02) & (z < deck.height - 0.03)]
        self._lane = (float(np.percentile(row, 0.5)) if len(row) else 0.0) - STANDOFF / 2

    def _calibrate(self, view: View) -> View:
        gripper, hand = self.robot.gripper, self._T_deck_hand()
        if (error := sideways_error(view, self.shape, gripper.state().opening, hand)) is None:
            return view
        self._correction, self.calibrated = -error * hand.rotation[:, 2], True
        return view.moved(view.T_deck_camera.shifted(self._correction))

    def in_row(self, view: View, mask: Array) -> bool:
        """The row filter: whether a mask's centroid is within the working row's outline in the image."""
        row = view.pixels(self.workcell.deck.corners()).astype(np.float32)
        return cv2.pointPolygonTest(row, centroid(mask), False) > 0

    def find(self, view: View, masks: Sequence[Array]) -> tuple[list[Spine], Spine]:
        """The spines of the working row from the left, and the wanted one."""
        spines = fit_spines(view, [mask for mask in masks if self.in_row(view, mask)], self.workcell.deck)
        self.listener(Step(view, masks=masks, spines=spines))
        return spines, choose(self.wanted, view, spines)

    def _go(self, T_deck_hand: Pose, speed: float, opening: float | None = None) -> Skill[bool]:
        """Move the hand straight, and the fingers meanwhile. Returns whether the hand arrived."""
        return (yield from finish(*self._start(T_deck_hand, speed, opening)))

    def _start(self, T_deck_hand: Pose, speed: float, opening: float | None = None) -> list[Motion]:
        robot, goal, state = self.robot, self._T_world_deck @ T_deck_hand, self.robot.arm.state()
        if self._free is None:
            raise GaveUp("unreachable", "The arm may not move before the robot has looked.")
        gap = robot.gripper.state().opening
        if why := self._free.obstruction(state, goal, max(gap, opening or 0.0)):
            raise GaveUp("unreachable", f"The next move was not made: {why}.")
        way = max(state.T_world_hand.distance_to(goal), 0.2 * state.T_world_hand.angle_to(goal))
        deadline = robot.clock.now() + way / speed + _PATIENCE
        # A hand that force stopped is still pressed against something, and must be able to leave.
        pressing = 0.0 if robot.force_sensor is None else float(np.linalg.norm(robot.force_sensor.force()))
        leaving = T_deck_hand.position[0] < self._T_deck_hand().position[0] - 0.002
        limit = max(self.limits.force, pressing + 5.0) if leaving else self.limits.force
        motions: list[Motion] = [robot.arm.move_hand(goal, deadline, speed, limit)]
        if opening is not None and abs(opening - gap) > 0.001:
            motions.append(robot.gripper.move(opening, deadline))
        return motions

    def _travel(self, T_deck_hand: Pose, speed: float, opening: float | None = None) -> Skill[None]:
        if not (yield from self._go(T_deck_hand, speed, opening)):
            raise GaveUp("blocked", "The arm met something where its way should have been free.")

    def _at_x(self, T_deck_hand: Pose, x: float) -> Pose:
        return T_deck_hand.shifted((x - T_deck_hand.position[0], 0, 0))

    def withdraw(self) -> Skill[None]:
        """Go straight back as far as the hand started, or to its very pose if it carries the camera."""
        if not self._away:
            return
        yield from self._travel(
            self._at_x(self._T_deck_hand(), self._T_deck_lookout.position[0]), self.limits.free_speed
        )
        if self.camera.on_hand:
            widest = self.shape.max_opening
            yield from self._travel(self._T_deck_lookout, self.limits.free_speed, widest)
        self._away = False

    def stroke(self, move: Move) -> Skill[bool]:
        """Go to a move's start and make its stroke. Returns False if force stopped it short."""
        shape, limits = self.shape, self.limits
        T_tips_hand = T_hand_tips(shape, move.opening).inverse()
        start = Pose(move.T_deck_tips.rotation, move.start) @ T_tips_hand
        # The hand crosses the row only in a lane before the foremost book.
        lane = self._lane - shape.reach
        if (hand := self._T_deck_hand()).position[0] > lane + 0.004:
            yield from self._travel(self._at_x(hand, lane - STANDOFF / 2), limits.free_speed)
        self._away = True
        if start.position[0] > lane + 0.004:
            yield from self._travel(self._at_x(start, lane), limits.free_speed, move.opening)
            if not (yield from self._go(start, limits.contact_speed)):
                return False
        else:
            yield from self._travel(start, limits.free_speed, move.opening)
        self.pushes += move.kind != "grasp"
        speed = limits.feel_speed if move.doubtful else self._speed_among_books(move.T_deck_tips.position[0])
        return (yield from self._go(move.T_deck_tips @ T_tips_hand, speed))

    def _speed_among_books(self, tips_x: float) -> float:
        spare = self.workcell.deck.depth - self.limits.deepest_book - tips_x
        return self.limits.contact_speed if spare > 0 else self.limits.feel_speed

    def reach(self, T_deck_tips: Pose) -> Skill[bool]:
        """Move the fingertips straight, as fast as the limits allow. Returns False if force stopped them."""
        gripper, limits = self.robot.gripper, self.limits
        state, now, goal = gripper.state(), self.tips().position, T_deck_tips.position
        backing_out = goal[0] < now[0] and math.dist(goal[1:], now[1:]) < 0.2 * (now[0] - goal[0])
        if max(now[0], goal[0]) > self._lane + 0.004 and not backing_out:
            speed = self._speed_among_books(goal[0])
        else:
            speed = limits.carry_speed if state.holding else limits.free_speed
        self._away = True
        self.pushes += bool(goal[0] > max(now[0], self._lane + STANDOFF / 2))
        return (yield from self._go(T_deck_tips @ T_hand_tips(self.shape, state.opening).inverse(), speed))

    def ease_off(self, distance: float) -> Skill[None]:
        """Draw the hand straight back a little, with whatever it holds."""
        yield from self._travel(self._T_deck_hand().shifted((-distance, 0, 0)), self.limits.contact_speed)

    def close_in(self, thickness: float) -> Skill[None]:
        """Bring a fixed jaw up to a book while the other closes, so that neither shoves the row along."""
        shape, tips = self.shape, self.tips()
        if isinstance(shape, Hinged):
            for opening in np.linspace(self.robot.gripper.state().opening, thickness + 0.002, 3)[1:].tolist():
                yield from self._go(tips @ T_hand_tips(shape, opening).inverse(), _CREEP, opening)

    def give_way(self) -> Skill[None]:
        """Move sideways until a book that a fixed jaw holds no longer presses on its neighbour."""
        sensor = self.robot.force_sensor
        for _ in range(8 if sensor and isinstance(self.shape, Hinged) else 0):
            assert sensor is not None
            if abs(side := sensor.force() @ self._T_world_deck.rotation[:, 1]) < _LIGHT_TOUCH:
                break
            hand = self._T_world_deck @ self._T_deck_hand().shifted((0, math.copysign(0.001, side), 0))
            yield from finish(self.robot.arm.move_hand(hand, self.robot.clock.now() + _PATIENCE, _CREEP))

    def squeeze(self) -> Skill[float | None]:
        """Close the fingers. Returns the thickness of what they hold, or None if that is nothing."""
        yield from finish(self.robot.gripper.move(0.0, self.robot.clock.now() + _PATIENCE))
        state = self.robot.gripper.state()
        return state.opening if state.holding else None

    def release(self, opening: float) -> Skill[None]:
        yield from finish(self.robot.gripper.move(opening, self.robot.clock.now() + _PATIENCE))

    def pull_out(self) -> Skill[None]:
        """Draw the held book clear of the shelf, and check that it is still held."""
        clear = -self.limits.deepest_book - self.shape.reach + STANDOFF
        lifted = self._T_deck_hand().shifted((0, 0, _LIFT))
        # The pull replaces the lift on the way, so that the book neither scrapes the deck nor waits.
        (lift,) = self._start(lifted.shifted((-_LIFT / 4, 0, 0)), self.limits.carry_speed)
        try:
            yield from pause(self.robot.clock, 0.1)
            out = yield from self._go(self._at_x(lifted, clear), self.limits.carry_speed)
            out = out or (yield from self._go(self._at_x(lifted, clear), self.limits.contact_speed))
        finally:
            lift.cancel()
        if not out:
            yield from self.release(self.robot.gripper.state().opening + 0.008)
            raise GaveUp("stuck", f"The book does not come out at {self.limits.force:g} N.")
        self._away = False
        if not self.robot.gripper.state().holding:
            raise GaveUp("dropped", "The book slipped from the fingers.")

    def put_away(self, attempt: Attempt) -> Skill[Attempt]:
        """Lay a retrieved book down. If that fails, the attempt's reason says why."""
        try:
            if attempt.outcome == "retrieved":
                yield from self.lay_down()
        except GaveUp as stop:
            return Attempt(attempt.outcome, f"The book was not laid down. {stop}")
        return attempt

    def lay_down(self) -> Skill[None]:
        """Lay the held book flat on the table, with the fingers just off its edge, and let go."""
        gripper, T_world_table = self.robot.gripper, self.workcell.T_world_table
        if T_world_table is None:
            return
        thickness, shape = gripper.state().opening, self.shape
        # The book's head points to the table's left, and the jaw that was on the left is underneath.
        flat = rotation_about("x", -math.pi / 2) @ HAND_FACING_DECK
        tips = Pose(flat, np.array([-0.008, 0.0, thickness / 2 + 0.001]))
        lying = self._T_world_deck.inverse() @ T_world_table @ tips @ T_hand_tips(shape, thickness).inverse()
        # Rolling and swinging are done apart, since the shortest turn through both would dip the book.
        (x, _, z), side = self._T_deck_hand().position, 0.4 * self.workcell.deck.width
        rolled = Pose(flat, np.array([x, np.clip(lying.position[1], -side, side), z]))
        yield from self._travel(rolled, self.limits.carry_speed)
        yield from self._travel(lying.shifted((0, 0, 0.06)), self.limits.carry_speed)
        yield from self._go(lying, self.limits.contact_speed)
        yield from self.release(min(thickness + 0.02, shape.max_opening))
        yield from self._travel(lying @ Pose(position=np.array([-0.08, 0, 0])), self.limits.carry_speed)
        yield from pause(self.robot.clock, 0.3)


type Strategy = Callable[[ShelfTask], Skill[None]]


def retrieve(task: ShelfTask, strategy: Strategy) -> Skill[Attempt]:
    """Run a strategy. If it gives up, back away from the books."""
    attempt = Attempt("retrieved")
    try:
        yield from strategy(task)
    except GaveUp as stop:
        attempt = Attempt(stop.outcome, str(stop))
        try:
            if not task.robot.gripper.state().holding:
                yield from task.withdraw()
        except GaveUp as stuck:
            attempt = Attempt(stop.outcome, f"{stop} The hand is still at the shelf. {stuck}")
    task.listener(attempt)
    return attempt
