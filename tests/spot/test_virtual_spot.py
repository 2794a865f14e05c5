"""The virtual Spot, through the stock client and its own helpers alone."""

import math

import bosdyn.client
import cv2
import numpy as np
import pytest
from bosdyn.api import arm_command_pb2, image_pb2
from bosdyn.api import manipulation_api_pb2 as manipulation
from bosdyn.api.basic_command_pb2 import RobotCommandFeedbackStatus, SE2TrajectoryCommand
from bosdyn.api.robot_state_pb2 import ManipulatorState
from bosdyn.client import auth, estop, frame_helpers, image, keepalive, lease, power, robot_command
from bosdyn.client.robot_command import RobotCommandBuilder as Build

from spaniel.errors import SpanielError
from spaniel.perception.blobs import BlobDetector
from spaniel.sim.virtual_spot.faults import Fault
from spaniel.sim.virtual_spot.machine import SKEW

NAMED = arm_command_pb2.NamedArmPositionsCommand.Feedback


class Script:
    """What an SDK script does, with the lab's clock in place of `time.sleep`."""

    def __init__(self, lab, power_on=True):
        self.lab, self.robot = lab, lab.sdk()
        self.client = self.robot.ensure_client
        self.client("lease").acquire()
        if power_on:
            self.power_on()

    def power_on(self):
        self.client("power").power_command(power.power_pb2.PowerCommandRequest.REQUEST_ON_MOTORS)
        self.wait(1.0)

    def wait(self, seconds):
        for _ in range(math.ceil(seconds)):
            self.lab.wait(1.0)
            self.client("lease").retain_lease(self.robot.lease_wallet.get_lease())

    def do(self, command, wait, lasting=None):
        end = None if lasting is None else self.lab.clock.now() + lasting
        self.id = self.client("robot-command").robot_command(command, end_time_secs=end)
        self.wait(wait)
        return self.feedback()

    def feedback(self):
        return self.client("robot-command").robot_command_feedback(self.id).feedback.synchronized_feedback

    def state(self):
        return self.client("robot-state").get_robot_state()

    def pose(self, a, b):
        return frame_helpers.get_a_tform_b(self.state().kinematic_state.transforms_snapshot, a, b)

    def pick(self, **request):
        client = self.client("manipulation")
        id = client.manipulation_api_command(
            manipulation.ManipulationApiRequest(**request)
        ).manipulation_cmd_id
        for _ in range(30):
            self.wait(1.0)
            ask = manipulation.ManipulationApiFeedbackRequest(manipulation_cmd_id=id)
            name = manipulation.ManipulationFeedbackState.Name(
                client.manipulation_api_feedback_command(ask).current_state
            )
            if "GRASP_" in name:
                break
        return name


def test_a_wrong_password_or_token_is_refused_and_guessing_locks_logins(lab):
    lab.serve()
    robot = lab.sdk(log_in=False)
    assert robot.get_id().species == "spot"
    robot.user_token = "made-up"
    with pytest.raises(bosdyn.client.UnauthenticatedError):
        robot.list_services()
    with pytest.raises(auth.InvalidTokenError):
        robot.authenticate_with_token("made-up")
    for _ in range(6):
        with pytest.raises(auth.InvalidLoginError):
            robot.authenticate(lab.login[0], "wrong")
    with pytest.raises(auth.TemporarilyLockedOutError):
        robot.authenticate(*lab.login)
    lab.clock.sleep(61.0)
    robot.authenticate(*lab.login)
    robot.authenticate_with_token(robot.user_token)
    assert {"ray-cast", "keepalive", "local-grid-service"} <= {each.name for each in robot.list_services()}


def test_walking_needs_power_an_absolute_end_time_and_a_known_frame(lab):
    lab.serve()
    script, walk = Script(lab, power_on=False), Build.synchro_velocity_command(0.4, 0, 0.3)
    assert script.robot.time_sync.endpoint.clock_skew.ToNanoseconds() / 1e9 == pytest.approx(SKEW, abs=0.01)
    with pytest.raises(robot_command.NotPoweredOnError):
        script.do(walk, 0, 1.0)
    script.power_on()
    for error, command, lasting in (
        (robot_command.ExpiredError, walk, 2.0 - lab.clock.now()),
        (robot_command.TooDistantError, walk, 3600.0),
        (robot_command.UnknownFrameError, Build.synchro_velocity_command(0.4, 0, 0, frame_name="hand"), 1.0),
        (bosdyn.client.InvalidRequestError, Build.synchro_velocity_command(math.nan, 0, 0), 1.0),
        (robot_command.UnsupportedError, Build.battery_change_pose_command(), None),
    ):
        with pytest.raises(error):
            script.do(command, 0, lasting)
    start = script.pose("odom", "body")
    feedback = script.do(walk, 4, lasting=2.2).mobility_command_feedback
    moved = start.inverse() * script.pose("odom", "body")
    assert feedback.status == RobotCommandFeedbackStatus.STATUS_COMMAND_TIMED_OUT
    assert (moved.x, moved.y, moved.rot.to_yaw()) == pytest.approx((0.75, 0.22, 0.56), abs=0.08)
    script.do(Build.synchro_velocity_command(0, 0, 0), 1, lasting=1.0)
    assert (start.inverse() * script.pose("odom", "body")).x == pytest.approx(moved.x, abs=0.01)


def test_a_blocked_walk_reports_as_stopped_like_one_that_arrived(lab):
    lab.serve()
    script, names = Script(lab), SE2TrajectoryCommand.Feedback
    for ahead, goal in ((0.5, names.FINAL_GOAL_STATUS_ACHIEVABLE), (-2.0, names.FINAL_GOAL_STATUS_BLOCKED)):
        start, snapshot = script.pose("vision", "body"), script.state().kinematic_state.transforms_snapshot
        walk = Build.synchro_trajectory_command_in_body_frame(ahead, 0, 0, snapshot)
        feedback = script.do(walk, 6, lasting=20.0).mobility_command_feedback.se2_trajectory_feedback
        assert (feedback.status, feedback.final_goal_status) == (names.STATUS_AT_GOAL, goal)
        assert (start.inverse() * script.pose("vision", "body")).x == pytest.approx(
            max(ahead, -0.95), abs=0.03
        )
    assert lab.server.score()["collisions"] == 1


def test_the_arm_goes_where_each_kind_of_command_says(lab):
    lab.serve()
    script = Script(lab)
    assert script.state().manipulator_state.stow_state == ManipulatorState.STOWSTATE_STOWED
    assert script.pose("body", "hand").get_translation() == pytest.approx((0.5524, 0, 0.2635), abs=0.005)
    assert script.do(Build.synchro_stand_command(), 2).mobility_command_feedback.stand_feedback.status == 1
    reach = Build.arm_pose_command(0.75, 0.1, 0.25, 1, 0, 0, 0, "flat_body", seconds=2)
    script.do(Build.claw_gripper_open_fraction_command(0.5, build_on_command=reach), 5)
    assert robot_command.block_until_arm_arrives(script.client("robot-command"), script.id)
    assert script.pose("body", "hand").get_translation() == pytest.approx((0.75, 0.1, 0.25), abs=0.005)
    assert script.state().manipulator_state.gripper_open_percentage == pytest.approx(50, abs=2)
    assert script.do(
        Build.arm_gaze_command(2, 1, 0, "body"), 3
    ).arm_command_feedback.arm_gaze_feedback.gazing_at_target
    assert script.pose("hand", "body").transform_point(2, 1, 0)[1:] == pytest.approx((0, 0), abs=0.02)
    script.do(Build.arm_joint_command(0, -0.9, 1.8, 0, -0.9, 0), 3)
    assert script.pose("body", "hand").get_translation() == pytest.approx((1.0074, 0, 0.1839), abs=0.005)
    far = script.pose("vision", "body") * bosdyn.client.math_helpers.SE3Pose(
        1.5, 0, 0.2, script.pose("body", "body").rot
    )
    stalled = script.do(Build.arm_pose_command_from_pose(far.to_proto(), "vision", seconds=1), 3)
    assert stalled.arm_command_feedback.arm_cartesian_feedback.status == 4
    script.do(Build.synchro_velocity_command(0.3, 0, 0), 5, lasting=2.0)
    assert script.pose("vision", "hand").get_translation() == pytest.approx(far.get_translation(), abs=0.15)
    script.do(Build.safe_power_off_command(), 5)
    assert not script.robot.is_powered_on() and script.pose("body", "hand").x < 0.56


def test_images_are_sideways_grey_and_in_odd_scales(lab):
    lab.serve()
    client = lab.sdk().ensure_client("image")
    with pytest.raises(image.UnsupportedPixelFormatRequestedError):
        client.get_image(
            [
                image.build_image_request(
                    "back_fisheye_image", pixel_format=image_pb2.Image.PIXEL_FORMAT_RGB_U8
                )
            ]
        )
    with pytest.raises(image.UnknownImageSourceError):
        client.get_image_from_sources(["nose"])
    names = [each.name for each in client.list_image_sources()]
    shots = dict(zip(names, client.get_image_from_sources(names), strict=True))
    scales = [
        shots[name].source.depth_scale for name in ("hand_depth", "left_depth", "left_depth_in_visual_frame")
    ]
    assert scales == [1000, 999, 0]
    for name, down in (("frontleft", (1, 0)), ("left", (0, 1)), ("right", (0, -1))):
        depth = shots[f"{name}_depth"]
        snapshot, sensor = depth.shot.transforms_snapshot, depth.shot.frame_name_image_sensor
        T_body_sensor = frame_helpers.get_a_tform_b(snapshot, "body", sensor)
        assert -T_body_sensor.rot.to_matrix()[2, :2] == pytest.approx(down, abs=0.25)
        cloud = T_body_sensor.transform_cloud(image.depth_image_to_pointcloud(depth))
        assert np.percentile(cloud[:, 2], 15) == pytest.approx(-0.52, abs=0.015)
        picture = np.frombuffer(shots[f"{name}_fisheye_image"].shot.image.data, np.uint8)
        assert cv2.imdecode(picture, cv2.IMREAD_UNCHANGED).shape == (480, 640)


def test_a_pick_walks_up_and_grasps_by_contact_and_the_carry_state_rules_stowing(lab):
    lab.serve(find="cube", scatter=1)
    lab.put(0, 1.9, 0.2)
    script = Script(lab)
    script.do(Build.arm_gaze_command(1.9, 0, -0.5, "body", Build.claw_gripper_open_command()), 4)
    (response,) = script.client("image").get_image_from_sources(["hand_color_image"])
    picture = cv2.imdecode(np.frombuffer(response.shot.image.data, np.uint8), cv2.IMREAD_COLOR_RGB)
    x, y = BlobDetector().detect(picture)[0].centre
    request = {
        "pixel_xy": {"x": x, "y": y},
        "transforms_snapshot_for_camera": response.shot.transforms_snapshot,
        "frame_name_image_sensor": response.shot.frame_name_image_sensor,
        "camera_model": response.source.pinhole,
    }
    assert script.pick(pick_object_in_image=request) == "MANIP_STATE_GRASP_SUCCEEDED"
    script.do(Build.arm_carry_command(), 3)
    assert script.state().manipulator_state.is_gripper_holding_item and lab.world.positions()[0, 2] > 0.5
    stow = script.do(Build.arm_stow_command(), 2).arm_command_feedback.named_arm_position_feedback
    assert stow.status == NAMED.STATUS_STALLED_HOLDING_ITEM
    state = {"override_request": ManipulatorState.CARRY_STATE_CARRIABLE_AND_STOWABLE}
    override = script.client("manipulation").grasp_override_command
    override(manipulation.ApiGraspOverrideRequest(carry_state_override=state))
    script.wait(3)
    assert script.feedback().arm_command_feedback.named_arm_position_feedback.status == NAMED.STATUS_COMPLETE
    state = {"override_request": ManipulatorState.CARRY_STATE_NOT_CARRIABLE}
    override(manipulation.ApiGraspOverrideRequest(carry_state_override=state))
    lab.wait(8.0)
    assert not script.state().manipulator_state.is_gripper_holding_item
    sky = {"frame_name": "body", "ray_start_rt_frame": {"z": 1}, "ray_end_rt_frame": {"z": 2}}
    assert script.pick(pick_object_ray_in_world=sky) == "MANIP_STATE_GRASP_FAILED_TO_RAYCAST_INTO_MAP"


def test_a_live_lease_is_not_acquired_but_a_stale_one_is(lab):
    lab.serve()
    first, second = Script(lab), lab.sdk("second").ensure_client("lease")
    with pytest.raises(lease.ResourceAlreadyClaimedError):
        second.acquire()
    lab.wait(7.0)
    second.acquire()
    for error in (bosdyn.client.LeaseUseError, lease.LeaseNotOwnedByWallet):
        with pytest.raises(error):
            first.do(Build.stop_command(), 0)


def test_a_silent_estop_or_keepalive_cuts_the_power(lab):
    lab.serve()
    script = Script(lab, power_on=False)
    endpoint = estop.EstopEndpoint(script.client("estop"), "operator", 3.0)
    endpoint.force_simple_setup()
    with pytest.raises(power.EstoppedError):
        script.power_on()
    endpoint.allow()
    script.power_on()
    with pytest.raises(estop.MotorsOnError):
        endpoint.force_simple_setup()
    script.wait(3)
    assert script.robot.is_estopped() and not script.robot.is_powered_on()
    endpoint.allow()
    script.power_on()
    policy = keepalive.Policy()
    policy.add_controlled_motors_off_action(0.5)
    script.client("keepalive").modify_policy(policy)
    script.wait(1)
    assert not script.robot.is_estopped() and not script.robot.is_powered_on()
    with pytest.raises(power.KeepaliveMotorsOffError):
        script.power_on()


def test_faults_are_timed_from_the_motors_coming_on():
    fault = Fault.parse(" Behavior-Fault@2.5-4")
    assert [fault.holds(time) for time in (-math.inf, 2.4, 2.5, 3.9, 4.0)] == [
        False,
        False,
        True,
        True,
        False,
    ]
    assert Fault.parse("e-stop").holds(-math.inf)
    for text in ("fire", "e-stop@", "e-stop@soon", "e-stop@5-2", "e-stop@nan"):
        with pytest.raises(SpanielError):
            Fault.parse(text)
