"""The reference grasp: five looks, each from lower down, and then straight down."""

from collections.abc import Sequence

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.grasp import FLOOR_GAP, Ending, GraspJob, GraspResult, at_height, ray_of
from spaniel.manipulation.workspace import pointing_down
from spaniel.robot.skill import Skill, fresh_frame

_FIRST_HEIGHT = 0.7
_SHIFT = -0.025
"""The reference's -0.07 m, tuned for this claw: the fixed jaw must come down behind the object."""
_SINK = 0.03
"""How far below the surface that the ray cast met the hand frame ends."""


def steps(job: GraspJob, heights: Sequence[float] = (0.6, 0.5, 0.4, 0.3, 0.2)) -> Skill[GraspResult]:
    """The claw closes along the arm's heading, unless a wall makes it turn."""
    workspace, robot, position = job.workspace, job.workspace.robot, job.position
    opening, lowest = robot.gripper.shape.max_opening, workspace.floor + robot.gripper.shape.reach + FLOOR_GAP
    robot.gripper.move(opening, workspace.deadline())

    def above(point: Array, z: float) -> Array:
        return np.array([point[0] + _SHIFT * np.cos(closing), point[1] + _SHIFT * np.sin(closing), z])

    route = None
    for closing in workspace.closings(position + np.array([0, 0, 0.3]), opening):
        joints = workspace.solve(
            pointing_down(above(position, position[2] + _FIRST_HEIGHT), closing), opening
        )
        if joints is not None and (route := workspace.route(joints, opening)):
            break
    if not route or not (yield from workspace.follow(route)):
        return GraspResult(Ending.OUT_OF_REACH, position)
    for height in (*heights, None):
        if height is not None:
            frame = yield from fresh_frame(robot.clock, robot.camera("hand"))
            if frame is None or not (seen := job.candidates(frame)):
                return GraspResult(Ending.ABSENT, position)
            misses = [np.linalg.norm(at_height(frame, one, position[2]) - position) for one in seen]
            nearest = seen[int(np.argmin(misses))]
            caster = robot.ray_caster
            hit = caster.cast(frame.T_world_camera.position, ray_of(frame, nearest)) if caster else None
            position = at_height(frame, nearest, position[2]) if hit is None else hit
            if workspace.solve(pointing_down(above(position, lowest), closing), opening) is None:
                yield from workspace.step_within_reach(position)
                closing = next(iter(workspace.closings(above(position, lowest), opening)), closing)
        z = max(position[2] - _SINK, lowest) if height is None else position[2] + height
        pose = pointing_down(above(position, z), closing)
        if workspace.solve(pose, opening) is None:
            return GraspResult(Ending.OUT_OF_REACH, position)
        yield from workspace.slide(pose)
    return (yield from job.close(position))


def steps_early(job: GraspJob) -> Skill[GraspResult]:
    """`steps` with larger early steps, which commit sooner to one of several close objects."""
    return steps(job, (0.45, 0.32, 0.26, 0.22, 0.2))
