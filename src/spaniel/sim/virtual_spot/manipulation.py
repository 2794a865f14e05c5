"""The manipulation service. `servo` stands in for Spot's planner, so a pick is by real contact."""

import math
from itertools import count
from typing import Any

import numpy as np
from bosdyn.api import manipulation_api_pb2 as api
from bosdyn.api.basic_command_pb2 import RobotCommandFeedbackStatus as Feedback
from bosdyn.api.lease_pb2 import LeaseUseResult

from spaniel.formats.spot_messages import WORLD, transform, vector_of
from spaniel.geometry import Array
from spaniel.manipulation.grasp import Ending, GraspJob
from spaniel.manipulation.servo import servo
from spaniel.manipulation.workspace import Workspace
from spaniel.mission.mission import TICK, Mission
from spaniel.mission.orders import Methods, Orders
from spaniel.navigation.frontier import Frontier
from spaniel.perception.blobs import BlobDetector
from spaniel.robot.skill import Skill, finish, pause
from spaniel.sim.virtual_spot.leases import Leases
from spaniel.sim.virtual_spot.machine import Fields, Machine, RefusalError, Steps, Task

_ENDINGS = {
    Ending.CLOSED: api.MANIP_STATE_GRASP_SUCCEEDED,
    Ending.MISSED: api.MANIP_STATE_GRASP_FAILED,
    Ending.ABSENT: api.MANIP_STATE_GRASP_PLANNING_NO_SOLUTION,
    Ending.OUT_OF_REACH: api.MANIP_STATE_GRASP_PLANNING_NO_SOLUTION,
}
_FINAL = {*_ENDINGS.values(), api.MANIP_STATE_GRASP_FAILED_TO_RAYCAST_INTO_MAP}


class Manipulation:
    """Takes things from the floor, and from above whatever the grasp parameters say.

    Unless it walks there, it knows of no wall but what the hand's own camera shows.
    """

    def __init__(self, machine: Machine, leases: Leases) -> None:
        self._machine, self._leases, self._ids = machine, leases, count(1)
        self._picks: dict[int, Task] = {}
        self._state = api.MANIP_STATE_UNKNOWN

    def manipulation_api(self, request: Any) -> Fields:
        use, machine = self._leases.use(request.lease), self._machine
        if use["status"] != LeaseUseResult.STATUS_OK:
            return {"lease_use_result": use}
        if not machine.motors or machine.behaviour_fault is not None:
            raise RefusalError("INVALID_REQUEST", "The motors are off, or there is a behaviour fault.")
        kind = request.WhichOneof("manipulation_cmd")
        if kind not in ("pick_object", "pick_object_in_image", "pick_object_ray_in_world"):
            raise RefusalError("INVALID_REQUEST", f"The virtual Spot has no {kind or 'empty request'}.")
        pick = getattr(request, kind)
        mode = getattr(pick, "walk_gaze_mode", api.PICK_AUTO_WALK_AND_GAZE)
        if mode == api.PICK_PLAN_ONLY:
            raise RefusalError("INVALID_REQUEST", "The virtual Spot cannot plan without picking.")
        try:
            target = self._target(kind, pick)
        except (KeyError, ZeroDivisionError) as error:
            raise RefusalError(
                "INVALID_REQUEST", f"A frame or the camera model is missing: {error}"
            ) from None
        walks = mode in (api.PICK_WALK_GAZE_UNKNOWN, api.PICK_AUTO_WALK_AND_GAZE)
        self._picks[id := next(self._ids)] = machine.start("whole", Task(self._steps(target, walks)))
        return {"lease_use_result": use, "manipulation_cmd_id": id}

    def manipulation_api_feedback(self, request: Any) -> Fields:
        if (task := self._picks.get(request.manipulation_cmd_id)) is None:
            raise RefusalError("INVALID_REQUEST", "There is no request with this id.")
        state = task.feedback["current_state"]
        if task.status != Feedback.STATUS_PROCESSING and state not in _FINAL:
            state = api.MANIP_STATE_GRASP_FAILED
        return {"manipulation_cmd_id": request.manipulation_cmd_id, "current_state": state}

    def override_grasp(self, request: Any) -> Fields:
        holding, carry = (
            request.api_grasp_override.override_request,
            request.carry_state_override.override_request,
        )
        if holding == api.ApiGraspOverride.OVERRIDE_NOT_HOLDING and carry:
            raise RefusalError("INVALID_REQUEST", "An empty claw has no carry state.")
        if holding:
            self._machine.holding_override = holding == api.ApiGraspOverride.OVERRIDE_HOLDING
        self._machine.carry_state = carry or self._machine.carry_state
        return {}

    def _target(self, kind: str, pick: Any) -> Array | None:
        if kind == "pick_object_in_image":
            pose = transform(pick.transforms_snapshot_for_camera, WORLD, pick.frame_name_image_sensor)
            focal, centre = (
                pick.camera_model.intrinsics.focal_length,
                pick.camera_model.intrinsics.principal_point,
            )
            ends = [
                (0, 0, 0),
                ((pick.pixel_xy.x - centre.x) / focal.x, (pick.pixel_xy.y - centre.y) / focal.y, 1),
            ]
            start, end = pose.apply(ends)
        elif kind == "pick_object":
            point = self._machine.frames()[pick.frame_name].apply(vector_of(pick.object_rt_frame))
            return point if np.isfinite(point).all() else None
        else:
            pose = self._machine.frames()[pick.frame_name]
            start, end = pose.apply([vector_of(pick.ray_start_rt_frame), vector_of(pick.ray_end_rt_frame)])
        usable = 0 < np.linalg.norm(end - start) < math.inf
        return self._machine.world.spot.ray_caster.cast(start, end - start) if usable else None

    def _steps(self, target: Array | None, walks: bool) -> Steps:
        machine = self._machine
        yield {"current_state": api.MANIP_STATE_ATTEMPTING_RAYCASTING}
        if target is None:
            yield {"current_state": api.MANIP_STATE_GRASP_FAILED_TO_RAYCAST_INTO_MAP}
            return
        while machine.suffers("endless-grasp"):
            yield {"current_state": api.MANIP_STATE_SEARCHING_FOR_GRASP}
        machine.standing, machine.holding_override = True, None
        for _ in self._pick(target, walks):
            for _ in pause(machine.physics, TICK):
                yield {"current_state": self._state}
        yield {"current_state": self._state}

    def _pick(self, target: Array, walks: bool) -> Skill[None]:
        """A mission is built for its map, its walker and its stances. It is never ticked."""
        detector = BlobDetector()
        mission = Mission(self._machine.robot, Orders({}), Methods(detector, Frontier, servo))
        robot, stances = mission.robot, mission.errands.stances
        assert robot.postures is not None
        target, self._state = (
            mission.state.drift.T_map_odom.apply(target),
            api.MANIP_STATE_SEARCHING_FOR_GRASP,
        )
        if walks or self._machine.stowed:
            yield from finish(
                robot.arm.move_joints(robot.postures.look(0.0, robot.postures.tilt_range[1]), math.inf)
            )
        if walks:
            for _ in pause(robot.clock, 0.3):
                mission.senses.scan()
                yield
            self._state = api.MANIP_STATE_WALKING_TO_OBJECT
            for _ in mission.walker.go(lambda survey: stances.around(survey, target)):
                mission.senses.scan()
                yield
        self._state = api.MANIP_STATE_MOVING_TO_GRASP
        workspace = Workspace(
            robot, robot.postures, mission.walker, stances.span if walks else (0.0, math.inf)
        )
        result = yield from servo(GraspJob(workspace, detector, None, target))
        self._state = _ENDINGS[result.ending]
