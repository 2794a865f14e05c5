"""What autonomy relies on, of the simulator and of the driver alike."""

import numpy as np
import pytest

from spaniel.api.settings import read_settings
from spaniel.api.simulation import world_for
from spaniel.geometry import Pose
from spaniel.manipulation.workspace import pointing_down
from spaniel.perception.blobs import BlobDetector
from spaniel.robot import Status
from spaniel.robot.paths import resampled, separation
from spaniel.robot.skill import finish, fresh_frame, perform


@pytest.fixture(params=["simulator", "driver"])
def robot(request, lab):
    """Facing a wall 4 m away, with a cube on the floor 0.85 m ahead."""
    scene = {"find": "cube", "scatter": 1}
    if request.param == "driver":
        lab.serve(**scene)
        lab.put(0, 0.85, 0.0)
        return lab.robot()
    world = world_for(read_settings(None, **lab.settings | scene))
    world.physics.data.qpos[-7:-5] = world.T_start_scene().inverse().apply([0.85, 0, 0])[:2]
    world.physics.sleep(0.3)
    return world.spot.robot


def ended(robot, motion):
    perform(finish(motion), robot.clock)
    return motion.status()


def soon(robot, seconds=20.0):
    return robot.clock.now() + seconds


def pose(robot):
    return robot.base.state().T_world_body.planar


def path_to(robot, *offset):
    start = pose(robot)
    goal = (Pose.from_planar(*start) @ Pose.from_planar(*offset)).planar
    return resampled(np.array([start, goal]), 0.025)


def over_floor(robot, ahead, height):
    state = robot.base.state()
    place = np.append(state.T_world_body.apply([ahead, 0, 0])[:2], state.floor + height)
    return pointing_down(place, state.T_world_body.yaw)


def reach(robot, hand):
    arm = robot.arm.state()
    joints = robot.arm.kinematics.inverse(arm.T_world_body.inverse() @ hand, arm.joints)
    assert ended(robot, robot.arm.move_joints(joints, soon(robot))) is Status.DONE


def test_sleep_passes_time_and_the_battery_drains(robot):
    before, charge = robot.clock.now(), robot.battery.seconds_left()
    robot.clock.sleep(1.0)
    assert robot.clock.now() - before == pytest.approx(1.0, abs=0.03)
    assert charge - robot.battery.seconds_left() == pytest.approx(1.0, abs=0.1)
    state = robot.base.state()
    assert state.T_world_body.position[2] - state.floor == pytest.approx(0.52, abs=0.01)


def test_the_base_arrives_within_its_speeds(robot):
    path, fastest = path_to(robot, -0.3, 0.9, 0.5), 0.0
    motion = robot.base.follow(path, soon(robot))
    assert motion.status() is Status.RUNNING
    while motion.status() is Status.RUNNING:
        robot.clock.sleep(0.1)
        fastest = max(fastest, np.hypot(*robot.base.state().velocity[:2]))
    assert motion.status() is Status.DONE
    assert separation(path[-1], pose(robot)) < 0.03
    assert 0.3 < fastest < 1.1 * robot.base.speeds.sideways


@pytest.mark.parametrize("how", ["deadline", "cancel", "stop"])
def test_base_and_arm_halt_when_told(robot, how):
    path, end = path_to(robot, 0, 1.3, 0), soon(robot, 0.8 if how == "deadline" else 20.0)
    motions = robot.base.follow(path, end), robot.arm.move_joints(robot.postures.look(2.0, 0.8), end, 0.5)
    robot.clock.sleep(0.8)
    if how == "stop":
        robot.stop()
    for motion in motions if how == "cancel" else ():
        motion.cancel()
    robot.clock.sleep(1.2)
    assert {each.status() for each in motions} == {Status.EXPIRED if how == "deadline" else Status.CANCELLED}
    there, joints = pose(robot), robot.arm.state().joints
    robot.clock.sleep(0.5)
    assert separation(there, pose(robot)) < 0.002 and 0.1 < separation(path[0], there) < 0.6
    assert robot.arm.state().joints == pytest.approx(joints, abs=0.002) and 0.1 < joints[0] < 0.6


def test_a_new_command_replaces_the_old_one_of_its_part_alone(robot):
    first = robot.arm.move_joints(robot.postures.look(1.0, 0.8), soon(robot))
    walk = robot.base.follow(path_to(robot, 0, 0.4, 0), soon(robot))
    robot.clock.sleep(0.3)
    goal = robot.postures.look(-2.0, 0.9)
    second = robot.arm.move_joints(goal, soon(robot))
    assert (ended(robot, second), ended(robot, walk), first.status()) == (
        Status.DONE,
        Status.DONE,
        Status.CANCELLED,
    )
    assert robot.arm.state().joints == pytest.approx(goal, abs=0.01)


def test_a_walk_into_a_wall_is_blocked(robot):
    assert ended(robot, robot.base.follow(path_to(robot, -1.0, 0, 0), soon(robot))) is Status.BLOCKED


def test_the_hand_moves_in_a_line_and_is_blocked_out_of_reach(robot):
    reach(robot, over_floor(robot, 0.8, 0.7))
    goal = over_floor(robot, 0.8, 0.3)
    motion = robot.arm.move_hand(goal, soon(robot), 0.2)
    while motion.status() is Status.RUNNING:
        robot.clock.sleep(0.1)
        assert robot.arm.state().T_world_hand.position[:2] == pytest.approx(goal.position[:2], abs=0.01)
    assert motion.status() is Status.DONE and robot.arm.state().T_world_hand.distance_to(goal) < 0.01
    assert ended(robot, robot.arm.move_hand(over_floor(robot, 2.0, 0.3), soon(robot), 0.5)) is Status.BLOCKED


def test_the_claw_holds_only_what_is_there(robot):
    gripper = robot.gripper
    assert ended(robot, gripper.move(0.0, soon(robot))) is Status.DONE and not gripper.state().holding
    assert ended(robot, gripper.move(0.12, soon(robot))) is Status.DONE
    assert gripper.state().opening == pytest.approx(0.12, abs=0.005)
    reach(robot, over_floor(robot, 0.835, 0.3))
    assert ended(robot, robot.arm.move_hand(over_floor(robot, 0.835, 0.06), soon(robot), 0.3)) is Status.DONE
    assert ended(robot, gripper.move(0.0, soon(robot))) is Status.BLOCKED
    assert ended(robot, robot.arm.move_hand(over_floor(robot, 0.835, 0.3), soon(robot), 0.3)) is Status.DONE
    robot.stop()
    robot.clock.sleep(0.5)
    assert gripper.state().holding


def test_frames_rays_and_depth_agree_on_the_world(robot):
    robot.gripper.move(robot.gripper.shape.max_opening, soon(robot))
    reach(robot, over_floor(robot, 0.8, 0.6))
    arm, floor = robot.arm.state(), robot.base.state().floor
    assert (
        set(robot.cameras)
        == set(robot.depth_cameras)
        == {"hand", "frontleft", "frontright", "left", "right", "back"}
    )
    for camera in (*robot.cameras.values(), *robot.depth_cameras.values()):
        frame = perform(fresh_frame(robot.clock, camera), robot.clock)
        pixels = frame.depth if frame.image is None else frame.image
        assert pixels.shape[:2] == (camera.intrinsics.height, camera.intrinsics.width)
        assert 0.05 < robot.clock.now() - frame.time < 0.2
        expected = (arm.T_world_hand if camera.on_hand else arm.T_world_body) @ camera.T_mount_camera
        assert frame.T_world_camera.distance_to(expected) < 0.01 > frame.T_world_camera.angle_to(expected)
        if frame.depth is not None:
            heights = frame.T_world_camera.apply(frame.intrinsics.cloud(frame.depth))[:, 2] - floor
            assert frame.depth.dtype == np.float32 and abs(np.median(heights[heights < 0.03])) < 0.006
    frame = robot.camera("hand").capture()
    (cube,) = BlobDetector().detect(frame.image)
    way = frame.T_world_camera.rotation @ frame.intrinsics.rays(cube.centre)
    hit = robot.ray_caster.cast(frame.T_world_camera.position, way)
    assert cube.label == "cube" and hit == pytest.approx(over_floor(robot, 0.85, 0.05).position, abs=0.07)
    assert robot.ray_caster.cast(frame.T_world_camera.position, np.array([0.0, 0.0, 1.0])) is None
