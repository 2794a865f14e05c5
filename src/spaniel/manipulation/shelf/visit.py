"""What a standing robot with a camera on its hand does at a bookcase: read it, take a book, back out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spaniel.geometry import Array, Pose, rotation_about, wrap
from spaniel.manipulation.shelf.case import Case, measure_case
from spaniel.manipulation.shelf.clearance import clearance
from spaniel.manipulation.shelf.events import Attempt
from spaniel.manipulation.shelf.front import Front
from spaniel.manipulation.shelf.moves import GRIP, Dipped, T_hand_tips, facing, grip_height
from spaniel.manipulation.shelf.naming import AsBefore
from spaniel.manipulation.shelf.rows import fit_spines, tidied
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.task import ShelfTask, retrieve
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK, GaveUp, Limits, Workcell
from spaniel.manipulation.workspace import Workspace
from spaniel.navigation.survey import Survey
from spaniel.perception.rgbd import PairedCamera, smoothed
from spaniel.perception.segmenters import Segmenter
from spaniel.robot import Camera, Frame, Robot
from spaniel.robot.skill import Skill, finish, fresh_frame

READING_DISTANCE = 0.9
"""From the shoulder to the case."""
LIMITS = Limits(force=40.0)
"""A thick claw moves four books or more in one stroke."""
_READING, _LOOKOUT = 0.46, 0.38
"""How far the camera is from a row that it reads, and from a book that it is about to take."""
_OVERVIEW, _OVERVIEW_HEIGHT = 0.26, 1.0
"""The camera measures a case from this far before the shoulder, and above the floor."""
_OVERVIEW_TURNS = ((0.3, 0.66), (-0.3, 0.66), (-0.3, -0.25), (0.3, -0.25))
"""To the left, and down."""
_STRIP = 0.28
"""The stretch of a row that one view reads."""
_DIPS = (0.0, 0.35, -0.17)
_SPARE_REACH = 0.04
"""For a second push, or a stance that is a little off."""
_CLEAR = 0.27
"""Fingertips this far before a case may swing away with any book."""


def stances(survey: Survey, robot: Robot, T_world_case: Pose, left: float, distance: float) -> Array:
    """The best states (N, 3) with the shoulder at most `distance` before a place along the case."""
    shoulder = robot.arm.kinematics.skeleton(robot.arm.state().joints)[0]
    states = survey.states_near(
        T_world_case.apply([-distance, left, 0]), 0.0, math.hypot(*shoulder[:2]) + 0.35
    )
    x, y, yaw = survey.lattice.poses(states).T
    at = x + 1j * y + complex(*shoulder[:2]) * np.exp(1j * yaw)
    ahead, aside, _ = T_world_case.inverse().apply(np.column_stack([at.real, at.imag, 0 * x])).T
    nearer, off, pan = ahead + distance, np.abs(aside - left), np.abs(wrap(yaw - T_world_case.yaw))
    for most_nearer, most_off, most_pan in (
        (0.04, 0.05, 0.6),
        (0.04, 0.05, 1.7),
        (0.1, 0.1, 1.7),
        (0.2, 0.12, 2.0),
    ):
        chosen: Array = states[(nearer >= 0) & (nearer < most_nearer) & (off < most_off) & (pan < most_pan)]
        if len(chosen):
            break
    return chosen


def approach(robot: Robot, case: Case, row: int, spine: Spine) -> tuple[float, float] | None:
    """How far from the case the shoulder stands for a book, and how the hand dips; None if out of reach.

    Of the dips at which the arm can make the whole stroke, it is the one that turns its joints least.
    """
    kinematics, state = robot.arm.kinematics, robot.arm.state()
    ahead, aside, _ = kinematics.skeleton(state.joints)[0]
    height = case.deck(row).T_world_deck.position[2] + grip_height(spine) - state.T_world_body.position[2]
    depths = np.linspace(spine.front + GRIP + _SPARE_REACH, -_CLEAR - _SPARE_REACH, 8).tolist()
    for distance in np.arange(READING_DISTANCE - 0.05, 0.55, -0.02).tolist():
        turns = {}
        for dip in _DIPS:
            T_tips_hand = T_hand_tips(Dipped(robot.gripper.shape, dip), spine.thickness).inverse()
            hands = (facing(np.array([ahead + distance + x, aside, height])) @ T_tips_hand for x in depths)
            stroke = [kinematics.inverse(hand, 0 * state.joints) for hand in hands]
            if all(joints is not None for joints in stroke):
                turns[dip] = np.abs(np.diff(np.array(stroke), axis=0)).sum() + abs(dip)
        if turns:
            return distance, min(turns, key=turns.__getitem__)
    return None


def read_case(workspace: Workspace, T_world_guess: Pose, segment: Segmenter) -> Skill[Front | None]:
    """Measure the case that stands about there, and read its rows. None if it is no bookcase."""
    robot, clouds = workspace.robot, []
    depth_camera, state = robot.depth_cameras["hand"], robot.arm.state()
    in_world = state.T_world_body.apply(robot.arm.kinematics.skeleton(state.joints)[0])
    shoulder = T_world_guess.inverse().apply(in_world)
    for pan, dip in _OVERVIEW_TURNS:
        eye = shoulder * (1, 1, 0) + rotation_about("z", pan) @ (_OVERVIEW, 0, _OVERVIEW_HEIGHT)
        aim = eye + rotation_about("z", pan) @ rotation_about("y", dip)[:, 0]
        frame = yield from _frame_from(workspace, depth_camera, [T_world_guess @ Pose.looking_at(eye, aim)])
        assert frame.depth is not None
        clouds.append(frame.T_world_camera.apply(frame.intrinsics.cloud(smoothed(frame.depth))))
    if (case := measure_case(np.vstack(clouds), T_world_guess)) is None:
        return None
    camera, views, T_case_world = _rgbd(robot), [], case.T_world_case.inverse()
    sightings: list[tuple[float, int, Spine]] = []
    for row, left, half in _strips(case):
        deck = case.deck(row)
        # Looking away from the shoulder spares the wrist a half turn between strips.
        aim = np.array([0, left, min(deck.height, 0.3) / 2])
        x, y, _ = aim - T_case_world.apply(in_world)
        ways = (
            rotation_about("z", math.atan2(y, x)) @ rotation_about("y", dip)[:, 0] for dip in (0, 0.3, 0.55)
        )
        poses = [deck.T_world_deck @ Pose.looking_at(aim - _READING * way, aim) for way in ways]
        frame = yield from _frame_from(workspace, camera, poses)
        view = View(frame, deck.T_world_deck.inverse() @ frame.T_world_camera)
        views.append(view.moved(T_case_world @ frame.T_world_camera))
        masks = segment(view.image)
        yield
        sightings += [
            (abs(spine.centre - left) - half, row, spine) for spine in fit_spines(view, masks, deck)
        ]
    case.rows = [[] for _ in case.openings]
    # Near the edge of a view a spine may be cut short, so the most central sighting of each counts.
    for outside, row, spine in sorted(sightings, key=lambda sighting: sighting[0]):
        if outside < 0.02 and all(spine.overlap(other) < 0.5 for other in case.rows[row]):
            case.rows[row].append(replace(spine, mask=None))
    case.rows = [tidied(spines) for spines in case.rows]
    return Front(case, views) if any(case.rows) else None


def _strips(case: Case) -> Iterator[tuple[int, float, float]]:
    """The row, the middle and half the width of each, to and fro from the top."""
    count = math.ceil(case.width / _STRIP)
    half = case.width / count / 2
    lefts = np.linspace(1, -1, count) * (case.width / 2 - half)
    for turn, row in enumerate(reversed(range(len(case.openings)))):
        yield from ((row, left, half) for left in lefts[:: (-1) ** turn].tolist())


def _rgbd(robot: Robot) -> Camera:
    return PairedCamera(robot.camera("hand"), robot.depth_cameras["hand"])


def _frame_from(workspace: Workspace, camera: Camera, poses: Sequence[Pose]) -> Skill[Frame]:
    """A frame of either hand camera, with the colour camera at the first of these poses that it can reach."""
    robot = workspace.robot
    T_camera_hand = robot.camera("hand").T_mount_camera.inverse()
    yield from _bring_hand(workspace, [pose @ T_camera_hand for pose in poses])
    if (frame := (yield from fresh_frame(robot.clock, camera))) is None:
        raise GaveUp("no_image", "The camera is silent.")
    return frame


def _bring_hand(workspace: Workspace, poses: Sequence[Pose]) -> Skill[None]:
    opening, straight = workspace.robot.gripper.shape.max_opening, 0 * workspace.robot.arm.state().joints
    for pose in poses:
        joints = workspace.solve(pose, opening, straight)
        if (
            joints is not None
            and (route := workspace.route(joints, opening))
            and (yield from workspace.follow(route))
        ):
            return
    raise GaveUp("unreachable", "The arm cannot bring its camera before the books.")


def take_book(
    workspace: Workspace, case: Case, row: int, spine: Spine, dip: float, segment: Segmenter
) -> Skill[Attempt]:
    """Find a book that was read earlier, make room, and draw it out."""
    robot, deck, camera = workspace.robot, case.deck(row), _rgbd(workspace.robot)
    wanted, T_hand_camera = AsBefore(spine, case.rows[row]), robot.camera("hand").T_mount_camera
    ahead, aside, _ = HAND_FACING_DECK @ T_hand_camera.rotation[:, 2]
    tilt, level = rotation_about("y", dip), rotation_about("z", -math.atan2(aside, ahead)) @ HAND_FACING_DECK
    eye, slips = spine.point(spine.top / 2 + 0.015) - _LOOKOUT * tilt[:, 0], []
    eye[0] -= max(spine.front - 0.02, 0.0)  # Before a book that stands far in, the hand keeps its distance.
    try:
        # A camera that is off to the left is off as far to the right when it is upside down.
        for roll in (math.pi, 0.0):
            rotation = tilt @ rotation_about("x", roll) @ level @ T_hand_camera.rotation
            frame = yield from _frame_from(workspace, camera, [deck.T_world_deck @ Pose(rotation, eye)])
            view = View(frame, deck.T_world_deck.inverse() @ frame.T_world_camera)
            slips.append(wanted.slip(fit_spines(view, segment(view.image), deck)))
    except GaveUp as stop:
        return Attempt(stop.outcome, str(stop))
    error = (slips[1] - slips[0]) / 2
    task = ShelfTask(
        robot, camera, Workcell(deck, workspace.floor), wanted, segment, LIMITS, dip=dip, camera_error=error
    )
    return (yield from retrieve(task, clearance))


def back_out(workspace: Workspace, case: Case, keep: bool) -> Skill[None]:
    """If the hand is in or just before a case, draw it straight back. Unless it is to `keep` its hold, let go first."""
    robot = workspace.robot
    hand, gripper = robot.arm.state().T_world_hand, robot.gripper
    T_case_hand = case.T_world_case.inverse() @ hand
    x, y, _ = T_case_hand.apply([gripper.shape.reach, 0, 0])
    if not (-_CLEAR + 0.02 < x < 0.3 and abs(y) < case.width / 2 and T_case_hand.rotation[0, 0] > 0.8):
        return
    if gripper.state().holding and not keep:
        yield from finish(gripper.move(gripper.state().opening + 0.008, workspace.deadline()))
    back = hand.shifted(case.T_world_case.rotation @ (-_CLEAR - x, 0, 0.012))
    yield from finish(robot.arm.move_hand(back, workspace.deadline(), LIMITS.carry_speed, LIMITS.force))
