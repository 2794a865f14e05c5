"""Spot's own grasp planner, as a `Picker`. It has no cancel and no end time, so both are added here."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import bosdyn.client
from bosdyn.api import manipulation_api_pb2 as api
from bosdyn.api.keepalive.keepalive_pb2 import Policy
from bosdyn.client.keepalive import KeepaliveClient
from bosdyn.client.manipulation_api_client import ManipulationApiClient

from spaniel.drivers.spot.cameras import SpotCamera
from spaniel.drivers.spot.commands import Command
from spaniel.drivers.spot.link import END_SECONDS, Link
from spaniel.formats.spot_messages import WORLD, seconds_of, time_fields, vector_fields
from spaniel.geometry import Array
from spaniel.robot import Frame, Motion, Status

_RAY_LENGTH = 3.0
_ENDINGS = {api.MANIP_STATE_GRASP_SUCCEEDED: Status.DONE} | dict.fromkeys(
    (
        api.MANIP_STATE_GRASP_FAILED,
        api.MANIP_STATE_GRASP_PLANNING_NO_SOLUTION,
        api.MANIP_STATE_GRASP_FAILED_TO_RAYCAST_INTO_MAP,
    ),
    Status.BLOCKED,
)
_FROM_ABOVE = {
    "grasp_params_frame_name": WORLD,
    "allowable_orientation": [
        {
            "vector_alignment_with_tolerance": {
                "axis_on_gripper_ewrt_gripper": {"x": 1.0},
                "axis_to_align_with_ewrt_frame": {"z": -1.0},
                "threshold_radians": 0.3,
            }
        }
    ],
}


class SpotPicker:
    """The robot may look around but not walk, since its own walking knows nothing of the mission's fence."""

    def __init__(self, link: Link, cameras: Mapping[str, SpotCamera]) -> None:
        self._link, self._cameras = link, cameras
        self._client, self._keepalive = (
            link.session.client(each) for each in (ManipulationApiClient, KeepaliveClient)
        )
        self._pick = Command(-math.inf)
        self._pick.end(Status.DONE)
        self._policy: int | None = None
        link.chores.append(self._watch)

    def pick_pixel(self, frame: Frame, pixel: Array, deadline: float) -> Motion:
        shot, lens = self._cameras[frame.camera].newest.shot, frame.intrinsics
        if seconds_of(shot.acquisition_time) != frame.time:
            raise ValueError("a pick needs the camera's newest frame")
        # The request takes a pinhole alone, so any distortion is taken out of the pixel.
        ideal = lens.unproject(pixel)[:2] * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        model = {
            "focal_length": {"x": lens.fx, "y": lens.fy},
            "principal_point": {"x": lens.cx, "y": lens.cy},
        }
        fields = {
            "pixel_xy": vector_fields(ideal),
            "transforms_snapshot_for_camera": shot.transforms_snapshot,
            "frame_name_image_sensor": shot.frame_name_image_sensor,
            "camera_model": {"intrinsics": model},
        }
        return self._start("pick_object_in_image", fields, deadline)

    def pick_ray(self, origin: Array, direction: Array, deadline: float) -> Motion:
        fields = {
            "frame_name": WORLD,
            "ray_start_rt_frame": vector_fields(origin),
            "ray_end_rt_frame": vector_fields(origin + _RAY_LENGTH * direction / math.hypot(*direction)),
        }
        return self._start("pick_object_ray_in_world", fields, deadline)

    def _start(self, kind: str, fields: dict[str, Any], deadline: float) -> Motion:
        link = self._link
        self._pick.cancel()
        link.flush()
        link.forget_commands()
        self._pick = pick = Command(deadline)
        pick.on_cancel = link.stop_everything
        fields |= {"grasp_params": _FROM_ABOVE, "walk_gaze_mode": api.PICK_AUTO_GAZE}
        with link.guarded():
            self._halt_if_we_die()
            reply = self._client.manipulation_api_command(
                api.ManipulationApiRequest(**{kind: fields}), timeout=link.timeout
            )
            pick.id = reply.manipulation_cmd_id
        if pick.id is None:  # A request that timed out may have been obeyed.
            self._abandon(Status.BLOCKED)
        return pick

    def _halt_if_we_die(self) -> None:
        lease = self._link.session.robot.lease_wallet.get_lease().lease_proto
        action = {"halt_robot": {}, "after": time_fields(END_SECONDS + 0.2)}
        policy = Policy(name="spaniel pick", actions=[action], associated_leases=[lease])
        with suppress(bosdyn.client.ResponseError):  # Firmware that cannot halt finishes the pick.
            if self._policy is None:
                reply = self._keepalive.modify_policy(policy, timeout=self._link.timeout)
                self._policy = reply.added_policy.policy_id

    def _watch(self) -> None:
        pick, timeout = self._pick, self._link.timeout
        if pick.running and self._link.now() > pick.deadline:
            self._abandon(Status.EXPIRED)
        if pick.running:
            request = api.ManipulationApiFeedbackRequest(manipulation_cmd_id=pick.id)
            state = self._client.manipulation_api_feedback_command(request, timeout=timeout).current_state
            if (ending := _ENDINGS.get(state, Status.RUNNING)) is Status.BLOCKED:
                self._abandon(ending)
            pick.end(ending)
        if self._policy is not None and pick.running:
            self._keepalive.check_in(self._policy, timeout=timeout)
        elif self._policy is not None:
            with suppress(bosdyn.client.ResponseError):
                self._keepalive.modify_policy(policy_ids_to_remove=[self._policy], timeout=timeout)
            self._policy = None

    def _abandon(self, status: Status) -> None:
        self._pick.end(status)
        self._link.stop_everything()
