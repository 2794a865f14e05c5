"""Grasps that leave the work to the robot's own planner, and fall back to `servo` if it hangs."""

from collections.abc import Callable

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.grasp import Ending, GraspJob, GraspResult, at_height, ray_of
from spaniel.manipulation.servo import servo
from spaniel.manipulation.workspace import pointing_down
from spaniel.perception.detection import Detection
from spaniel.robot import Frame, Motion, Status
from spaniel.robot.protocols import Picker
from spaniel.robot.skill import Skill, finish, fresh_frame, pause

PICK_SECONDS = 15.0
_LOOK_FROM = 0.6
type _Start = Callable[[Picker, Frame, Detection, float], Motion]


def pick_pixel(job: GraspJob) -> Skill[GraspResult]:
    """Point the planner at the centre of the object's box."""
    return _pick(job, lambda picker, frame, seen, end: picker.pick_pixel(frame, seen.centre, end))


def pick_ray(job: GraspJob) -> Skill[GraspResult]:
    """Give the planner the world ray through the centre of the object's box."""

    def start(picker: Picker, frame: Frame, seen: Detection, end: float) -> Motion:
        return picker.pick_ray(frame.T_world_camera.position, ray_of(frame, seen), end)

    return _pick(job, start)


def _pick(job: GraspJob, start: _Start) -> Skill[GraspResult]:
    workspace, robot = job.workspace, job.workspace.robot
    robot.gripper.move(robot.gripper.shape.max_opening, workspace.deadline())
    yield from workspace.step_within_reach(job.position)
    if robot.picker is not None and (yield from _look_down(job)):
        frame = yield from fresh_frame(robot.clock, robot.camera("hand"))
        if frame is not None and (seen := job.candidates(frame)):
            places: list[Array] = [at_height(frame, one, job.position[2]) for one in seen]
            nearest = int(np.argmin(np.linalg.norm(places - job.position, axis=1)))
            motion = start(robot.picker, frame, seen[nearest], robot.clock.now() + PICK_SECONDS)
            yield from finish(motion)
            if motion.status() is Status.DONE:
                return GraspResult(Ending.CLOSED, places[nearest])
            yield from pause(robot.clock, 0.5)
    return (yield from servo(job))


def _look_down(job: GraspJob) -> Skill[bool]:
    workspace = job.workspace
    opening, above = workspace.robot.gripper.shape.max_opening, job.position.copy()
    above[2] = workspace.floor + _LOOK_FROM
    for closing in workspace.closings(above, opening):
        joints = workspace.solve(pointing_down(above, closing), opening)
        if joints is not None and (route := workspace.route(joints, opening)):
            return (yield from workspace.follow(route))
    return False
