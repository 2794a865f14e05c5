"""Our grasp: lock on to one object, and follow it down in depth."""

import math

import numpy as np

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.manipulation.floor_cloud import NEAREST, FloorCloud
from spaniel.manipulation.grasp import Ending, GraspJob, GraspResult, at_height
from spaniel.manipulation.pinch import PLAY, THIN, Pinch, best_pinch
from spaniel.manipulation.workspace import HAND_SPEED, pointing_down
from spaniel.robot import Camera, Status
from spaniel.robot.skill import Skill, finish, fresh_frame

_LOOKS = ((0.44, 0.0), (0.65, 0.0), (0.8, 0.0), (0.8, 0.3), (0.8, -0.3))
"""Where to look from until the object shows: the hand's height, and a sideways step of the gaze."""
_LOOKING_BACK = Pose(rotation_about("y", 0.25))
"""A hand that tips past straight down has the object in view well before it gets there."""
_EVEN = ("ball", "cube")
"""The classes whose name says their shape, so that depth can tell a detector's mistake."""
_SAME_OBJECT = 0.45
_ALIGNED = (0.006, 0.06)
"""The metres and radians within which the hand must be over its goal before it comes down."""
_WATCH_FROM = 0.7
"""From higher up, depth is too noisy to outline a small thing."""
_SHAPE_FROM, _CLOSE_FROM = 0.08, 0.05
"""How far before it must be ready the claw narrows, and shuts."""
_AWKWARD = 0.5
"""A pinch that costs more is worth a step of the body."""
_SERVO_SECONDS = 6.0


def servo(job: GraspJob) -> Skill[GraspResult]:
    """Needs a depth camera on the hand."""
    workspace, robot = job.workspace, job.workspace.robot
    widest = robot.gripper.shape.max_opening
    robot.gripper.move(widest, workspace.deadline())
    cloud, delay = yield from _find(job)
    if isinstance(cloud, Ending):
        return GraspResult(cloud, job.position)
    if job.label in _EVEN and not cloud.is_even(workspace.floor):
        return GraspResult(Ending.ABSENT, cloud.centre)
    pinch = best_pinch(cloud, workspace)
    if pinch is None or pinch.cost > _AWKWARD:
        yield from workspace.step_within_reach(cloud.centre)
        yield
        cloud = _followed(job, cloud) or cloud
        pinch = best_pinch(cloud, workspace)
    if pinch is None:
        return GraspResult(Ending.OUT_OF_REACH, cloud.centre)
    top = max(
        cloud.target[:, 2].max(), min(cloud.others[:, 2].max(initial=-math.inf), workspace.floor + 0.28)
    )
    hover = float(top + robot.gripper.shape.reach + 2.5 * PLAY)
    # A half-shut finger hides the object, so the claw stays wide for as long as the walls and the height allow.
    if (route := _route_over(job, pinch, hover, widest)) is None:
        yield from fresh_frame(robot.clock, robot.depth_cameras["hand"])
        cloud = _followed(job, cloud) or cloud
        pinch = best_pinch(cloud, workspace) or pinch
        yield from finish(robot.gripper.move(pinch.opening, workspace.deadline()))
    if (route := route or _route_over(job, pinch, hover, pinch.opening)) is None:
        return GraspResult(Ending.OUT_OF_REACH, cloud.centre)
    yield from workspace.follow(route[:-1])
    end, soon = robot.clock.now() + _SERVO_SECONDS, robot.arm.state().T_world_hand
    while not _may_descend(soon, pinch, hover):
        if robot.clock.now() > end:
            return GraspResult(Ending.OUT_OF_REACH, cloud.centre)
        before, then = robot.arm.state().joints, robot.clock.now()
        if (goal := workspace.solve(_lifted(pinch, hover), pinch.opening)) is None:
            return GraspResult(Ending.OUT_OF_REACH, cloud.centre)
        robot.arm.move_joints(goal, then + 1.0)
        yield
        # Where the hand will be when the next command reaches the arm.
        arm = robot.arm.state()
        lead = 0.8 * delay * np.abs(arm.joints - before).max() / (robot.clock.now() - then)
        share = min(lead / (np.abs(goal - arm.joints).max() + 1e-6), 1.0)
        soon = arm.T_world_body @ robot.arm.kinematics.forward(arm.joints + share * (goal - arm.joints))
        if soon.position[2] < hover + _SHAPE_FROM or workspace.solve(_lifted(pinch, hover), widest) is None:
            robot.gripper.move(pinch.opening, workspace.deadline())
        if (later := _followed(job, cloud)) is None:
            return GraspResult(Ending.ABSENT, cloud.centre)
        if later is not cloud:
            cloud, pinch = later, best_pinch(later, workspace, keep=pinch.closing) or pinch
    robot.gripper.move(pinch.opening, workspace.deadline())
    descent = robot.arm.move_hand(pinch.T_world_hand, workspace.deadline(), 1.5 * HAND_SPEED)
    # Fingertips that shut early would land on top of a thin thing.
    early = _CLOSE_FROM if cloud.height(workspace.floor) > THIN else PLAY
    while (
        descent.status() is Status.RUNNING
        and robot.arm.state().T_world_hand.distance_to(pinch.T_world_hand) > early
    ):
        yield
    return (yield from job.close(cloud.centre))


def _followed(job: GraspJob, cloud: FloorCloud) -> FloorCloud | None:
    """The cloud in the newest depth: the same one if the camera cannot tell, and None if the object is gone."""
    robot = job.workspace.robot
    camera, clear = (
        robot.depth_cameras["hand"],
        robot.gripper.state().opening > 0.9 * robot.gripper.shape.max_opening,
    )
    depth = camera.capture() if clear else None
    if depth is None or not _shows(depth.T_world_camera, cloud, camera):
        return cloud
    return cloud.followed(depth, job.workspace.floor)


def _may_descend(T_world_hand: Pose, pinch: Pinch, hover: float) -> bool:
    """Whether a straight line to the pinch is lined up by the time that the fingertips are among the things."""
    *aside, above = T_world_hand.position - pinch.T_world_hand.position
    left = min((hover - 2 * PLAY - pinch.T_world_hand.position[2]) / max(above, 1e-3), 1.0)
    return bool(
        T_world_hand.position[2] < hover + _SHAPE_FROM
        and left * math.hypot(*aside) < _ALIGNED[0]
        and left * T_world_hand.angle_to(pinch.T_world_hand) < _ALIGNED[1]
    )


def _find(job: GraspJob) -> Skill[tuple[FloorCloud | Ending, float]]:
    """Reach out, watching all the way, until the object is wholly in view. Also says how late the arm obeys."""
    workspace, robot = job.workspace, job.workspace.robot
    ending, aim, delay = Ending.OUT_OF_REACH, job.position, 0.0
    began, still = robot.clock.now(), robot.arm.state().joints
    for height, aside in _LOOKS:
        if aside:
            workspace.shun_the_unseen()
        route = _route_to_look(job, aim, height, aside)
        for joints in route:
            ending = Ending.ABSENT
            motion = robot.arm.move_joints(joints, workspace.deadline())
            while motion.status() is Status.RUNNING:
                yield
                arm = robot.arm.state()
                if np.abs(arm.joints - still).max() < 0.01:
                    delay = min(robot.clock.now() - began, 0.3)
                if arm.T_world_hand.position[2] < workspace.floor + _WATCH_FROM:
                    cloud, aim = _glance(job, aim)
                    if cloud is not None:
                        return cloud, delay
        if route and (yield from fresh_frame(robot.clock, robot.camera("hand"))):
            cloud, aim = _glance(job, aim)
            if cloud is not None:
                return cloud, delay
    return ending, delay


def _glance(job: GraspJob, aim: Array) -> tuple[FloorCloud | None, Array]:
    """Lock on to the object if it is in view. Also returns where to look next."""
    robot, floor = job.workspace.robot, job.workspace.floor
    if (depth := robot.depth_cameras["hand"].capture()) is None:
        return None, aim
    if job.label is None:
        cloud = FloorCloud.at(depth, aim, floor)
    elif (colour := robot.camera("hand").capture()) is None:
        return None, aim
    else:
        seen = {one: at_height(colour, one, job.position[2]) for one in job.candidates(colour, masks=True)}
        nearest = min(seen, key=lambda one: math.dist(seen[one], job.position), default=None)
        if nearest is not None and math.dist(seen[nearest], job.position) < _SAME_OBJECT:
            aim = seen[nearest]
            cloud = FloorCloud.of(nearest, colour, depth, aim, floor)
        else:  # From above, a standing bottle shows a detector little but its cap.
            cloud = FloorCloud.on_end(depth, aim, floor, job.size)
    return (
        cloud if cloud and _shows(depth.T_world_camera, cloud, robot.depth_cameras["hand"]) else None
    ), aim


def _shows(T_world_camera: Pose, cloud: FloorCloud, camera: Camera) -> bool:
    """Whether all of the object lies inside a camera's image."""
    lens = camera.intrinsics
    points = T_world_camera.inverse().apply(cloud.target)
    pixels = lens.project(points)
    return bool(
        points[:, 2].min() > NEAREST + PLAY
        and np.all((pixels > 4) & (pixels < (lens.width - 4, lens.height - 4)))
    )


def _route_to_look(job: GraspJob, aim: Array, height: float, aside: float) -> list[Array]:
    """A route to a pose whose camera points at `aim`, or as near it as the arm and the walls allow."""
    workspace, robot = job.workspace, job.workspace.robot
    opening, bearing = robot.gripper.shape.max_opening, workspace.bearing(aim)
    outward = np.array([math.cos(bearing), math.sin(bearing), 0.0])
    aim = aim + aside * np.array([-outward[1], outward[0], 0.0])
    turned = pointing_down(np.array([0, 0, workspace.floor + height]), bearing) @ _LOOKING_BACK
    camera = turned @ robot.camera("hand").T_mount_camera
    axis = camera.rotation[:, 2]
    hand = aim - (camera.position + axis * (aim[2] - camera.position[2]) / axis[2])
    hand[2] = workspace.floor + height
    for back in (0.0, 0.08, 0.16, 0.24, 0.32):
        rotation = turned.rotation @ rotation_about("y", -math.atan2(back, height))
        joints = workspace.solve(Pose(rotation, hand - back * outward), opening)
        if joints is not None and (route := workspace.route(joints, opening)):
            return route
    return []


def _lifted(pinch: Pinch, z: float) -> Pose:
    return pinch.T_world_hand.shifted([0, 0, max(z - pinch.T_world_hand.position[2], 0.0)])


def _route_over(job: GraspJob, pinch: Pinch, hover: float, opening: float) -> list[Array] | None:
    joints = job.workspace.solve(_lifted(pinch, hover), opening)
    return None if joints is None else job.workspace.route(joints, opening)
