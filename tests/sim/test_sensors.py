import mujoco
import numpy as np
import pytest

from spaniel.geometry import Intrinsics, Pose
from spaniel.robot import spot
from spaniel.sim.renderer import HIDDEN, Renderer
from spaniel.sim.world import World, lay_out, scene_of


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    layout = lay_out(None, ["ball", "cube", "bottle"] * 2, rng)
    return World(layout, scene_of(layout, rng), rng)


@pytest.mark.parametrize("seed", range(8))
def test_the_ray_caster_agrees_with_mujoco(world, seed):
    model, data, rng = world.physics.model, world.physics.data, np.random.default_rng(seed)
    target = data.body("hand").xpos if seed % 2 else world.positions()[seed]
    eye = target + rng.uniform((-0.1, -0.1, 0.3), (0.1, 0.1, 0.6)) + seed % 2 * rng.uniform(-0.2, 0.2, 3)
    lens, pose = Intrinsics.centred(100, 70, 60.0), Pose.looking_at(eye, target)
    render = Renderer(model).render(data, lens, pose, colour=False)
    rays = lens.unproject(np.dstack(np.meshgrid(np.arange(100), np.arange(70))) + 0.5).reshape(-1, 3)
    geoms, depth = np.empty(len(rays), np.int32), np.empty(len(rays))
    groups = (np.arange(6) < HIDDEN).astype(np.uint8)
    directions = (rays @ pose.rotation.T).ravel()
    mujoco.mj_multiRay(model, data, eye, directions, groups, True, -1, geoms, depth, None, len(rays), 1e4)
    assert len(np.unique(geoms)) >= 2
    assert np.mean((np.abs(render.depth.ravel() - depth) < 1e-3) | (geoms < 0)) > 0.998
    assert np.mean(render.geoms.ravel() == geoms) > 0.98


@pytest.mark.parametrize(
    ("joints", "hand"),
    [
        ((0, 0, 0, 0, 0, 0), (1.2294, 0, 0.2630)),
        ((0, -0.9, 1.8, 0, -0.9, 0), (1.0074, 0, 0.1839)),
        ((0, -3.14, 3.14, 0, 0, 0), (0.5524, 0, 0.2635)),
    ],
)
def test_the_arm_has_spots_published_geometry(joints, hand):
    assert spot.SpotKinematics().forward(np.array(joints, float)).position == pytest.approx(hand, abs=2e-4)


def test_inverse_kinematics_undo_forward_and_both_match_the_model(world):
    kinematics, rng, model = spot.SpotKinematics(), np.random.default_rng(0), world.physics.model
    data = mujoco.MjData(model)
    for _ in range(200):
        joints = np.array([rng.uniform(max(joint.low, -3), joint.high) for joint in spot.JOINTS])
        joints[2] = max(joints[2], 0.25)
        pose = kinematics.forward(joints)
        again = kinematics.forward(kinematics.inverse(pose, joints + rng.normal(0, 0.05, 6)))
        assert again.distance_to(pose) < 0.0015 and again.angle_to(pose) < 0.01
        for joint, angle in zip(spot.JOINTS, joints, strict=True):
            data.joint(joint.name).qpos[0] = angle
        mujoco.mj_kinematics(model, data)
        assert data.body("hand").xpos - data.body("body").xpos == pytest.approx(pose.position, abs=1e-6)


def test_frames_and_commands_are_late(world):
    robot, clock = world.spot.robot, world.physics
    clock.sleep(0.5)
    assert clock.now() - robot.camera("hand").capture().time == pytest.approx(0.1)
    before = robot.gripper.state().opening
    robot.gripper.move(0.0, clock.now() + 2)
    clock.sleep(0.2)
    assert robot.gripper.state().opening == pytest.approx(before, abs=1e-3)
    clock.sleep(0.2)
    assert robot.gripper.state().opening < before - 0.03
