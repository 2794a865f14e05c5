"""The driver under each fault, and the problems that others met in the field."""

import threading

import numpy as np
import pytest
from bosdyn.api import image_pb2, local_grid_pb2
from bosdyn.api.robot_state_pb2 import ManipulatorState
from bosdyn.client import estop
from PIL import Image

from spaniel.api.capture import capture
from spaniel.api.mission import resume_mission, run_mission
from spaniel.drivers.spot.cameras import intrinsics_of
from spaniel.drivers.spot.findings import findings
from spaniel.drivers.spot.senses import cells_of
from spaniel.drivers.spot.session import SpotError
from spaniel.errors import RobotLostError
from spaniel.geometry import Pose
from spaniel.manipulation.workspace import pointing_down
from spaniel.mission.events import Looked, PickedUp, Ticked
from spaniel.robot import Status
from spaniel.robot.paths import resampled
from spaniel.robot.skill import finish, perform

ONE_CUBE = {"find": "cube=1", "model": "blobs"}


def walk(robot, metres=2.5):
    start = robot.base.state().T_world_body
    path = resampled(np.array([start.planar, (start @ Pose.from_planar(metres, 0, 0)).planar]), 0.025)
    return robot.base.follow(path, robot.clock.now() + 60.0)


def with_cube(lab, **settings):
    lab.serve(find="cube", scatter=1, **settings)
    lab.put(0, 1.6, 0.9)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("lease-taken", "lease was taken by tablet"),
        ("e-stop", "e-stopped"),
        ("link-lost", "stopped answering"),
        ("behaviour-fault", r"behaviour fault \(fall\)"),
    ],
)
def test_a_fault_halts_the_robot_and_is_named(lab, fault, message):
    server = lab.serve()
    with lab.driving() as robot:
        walk(robot)
        robot.clock.sleep(1.5)
        server.inject(fault)
        began = lab.clock.now()
        with pytest.raises(RobotLostError, match=message):
            robot.clock.sleep(10.0)
        robot.stop()
    lab.wait(3.0)
    assert began < lab.machine.moved_at < began + 2.0
    assert server.leases.number == 1 + (fault == "lease-taken")


def test_a_short_gap_in_the_link_is_ridden_out(lab):
    lab.serve(faults=["link-lost@5-6"])
    robot = lab.robot()
    assert perform(finish(walk(robot)), robot.clock)
    assert lab.machine.stamp() - lab.machine._powered_at > 6


def test_slow_replies_only_slow_a_walk_and_check_warns_of_them(lab):
    server = lab.serve()
    with lab.driving() as robot:
        server.inject("slow-replies")
        assert perform(
            finish(walk(robot, 1.5), robot.arm.move_joints(robot.postures.look(2.5, 0.8), 1e10)), robot.clock
        )
        assert robot.clock.slow and robot.camera("hand").capture()
        robot.clock.sleep(0.1)
        asked = lab.clock.now()
        assert robot.camera("hand").capture().time > robot.clock.now() - 3.0
        assert robot.camera("hand").capture() and lab.clock.now() - asked < 0.3
    with lab.session() as session:
        assert {each.name: each.verdict for each in findings(session)}["link"] == "warning"


def test_if_the_caller_hangs_the_base_and_the_arm_stop_by_themselves(lab):
    lab.serve()
    robot = lab.robot()
    walk(robot)
    robot.arm.move_joints(robot.postures.look(2.5, 0.8), robot.clock.now() + 60.0, speed=0.3)
    robot.clock.sleep(1.2)
    hung = lab.clock.now()
    lab.wait(4.0)
    assert hung < lab.machine.moved_at < hung + 2.0


def test_a_slow_move_after_a_fast_swing_is_as_brief_and_still_arrives(lab):
    lab.serve()
    robot = lab.robot()
    robot.arm.move_joints(robot.postures.look(2.5, 0.8), robot.clock.now() + 60.0)
    robot.clock.sleep(0.6)
    motion = robot.arm.move_joints(robot.postures.look(0.3, 0.8), robot.clock.now() + 60.0, speed=0.15)
    robot.clock.sleep(0.1)
    hung = lab.clock.now()
    lab.wait(4.0)
    assert lab.machine.moved_at < hung + 2.0
    assert perform(finish(motion), robot.clock)


def test_a_cancel_is_sent_again_until_the_robot_accepts_it(lab):
    server = lab.serve()
    robot = lab.robot()
    motion = robot.arm.move_joints(robot.postures.look(2.5, 0.8), robot.clock.now() + 60.0, speed=0.3)
    robot.clock.sleep(0.3)
    server.inject("link-lost")
    motion.cancel()
    server.heal()
    assert "arm_stop_feedback" not in lab.machine.tasks["arm_command"].feedback
    robot.clock.sleep(0.1)
    assert "arm_stop_feedback" in lab.machine.tasks["arm_command"].feedback


def test_a_stop_that_is_not_confirmed_is_reported(lab):
    server = lab.serve()
    with lab.driving():
        pass
    assert lab.warnings == [] and server.leases.owner == ""
    with lab.driving():
        server.inject("link-lost")
    assert "did not confirm" in lab.warnings[0]


def test_without_a_time_sync_nothing_moves_and_the_cause_is_named(lab):
    server = lab.serve(faults=["no-time-sync"])

    done = threading.Event()
    threading.Thread(
        target=lambda: [lab.clock.sleep(0.2) for _ in iter(lambda: done.wait(0.02), True)]
    ).start()
    try:
        with pytest.raises(SpotError, match="no time sync"), lab.driving(sync=1.0):
            pass
    finally:
        done.set()
    assert not lab.machine.motors and server.leases.number == 0


def test_a_held_lease_is_never_taken_and_a_refusal_moves_nothing(lab):
    server = lab.serve()
    with pytest.raises(SpotError, match="not confirmed"), lab.driving(lambda: False):
        pass
    assert server.leases.number == 0
    lab.sdk("spot_ros2").ensure_client("lease").acquire()
    with pytest.raises(SpotError, match=r"spot_ros2.*holds the lease"), lab.driving():
        pass
    with lab.session() as session:
        assert [each.name for each in findings(session) if each.verdict == "missing"] == ["lease"]
    assert server.leases.owner.startswith("spot_ros2") and not lab.machine.motors


def test_an_operators_estop_is_kept_and_obeyed(lab):
    server = lab.serve()
    endpoint = estop.EstopEndpoint(lab.sdk().ensure_client("estop"), "operator", 60.0)
    endpoint.force_simple_setup()
    with pytest.raises(SpotError, match="e-stopped"), lab.driving():
        pass
    endpoint.allow()
    config, robot = server.estop.config_id, lab.robot()
    endpoint.stop()
    with pytest.raises(RobotLostError, match="e-stopped"):
        robot.clock.sleep(0.1)
    assert server.estop.config_id == config


def test_the_hand_stops_at_its_force_limit(lab):
    lab.serve()
    robot = lab.robot()
    arm, base = robot.arm, robot.base.state()
    above = pointing_down(
        np.append(base.T_world_body.apply([0.75, 0, 0])[:2], base.floor + 0.08), base.T_world_body.yaw
    )
    joints = arm.kinematics.inverse(base.T_world_body.inverse() @ above, arm.state().joints)
    perform(finish(arm.move_joints(joints, 1e10)), robot.clock)
    motion = arm.move_hand(above.shifted([0, 0, -0.1]), 1e10, 0.03, force_limit=10.0)
    perform(finish(motion), robot.clock)
    assert motion.status() is Status.BLOCKED and robot.force_sensor.force()[2] > 10.0


def test_losing_the_lease_keeps_the_map_and_the_mission_resumes(lab, tmp_path):
    with_cube(lab)

    def take_it(event):
        if isinstance(event, Looked) and any(each.confirmed for each in event.objects):
            lab.server.inject("lease-taken")

    with lab.driving() as robot:
        first = run_mission(out=tmp_path / "run", robot=robot, listeners=[take_it], **ONE_CUBE)
    assert (first["outcome"], first["found"]) == ("robot_lost", 1)
    lab.server.heal()
    lab.wait(1.0)
    second = resume_mission(tmp_path / "run", robot=lab.robot())
    score = lab.server.score()
    assert (second["outcome"], score["delivered"], score["collisions"]) == ("done", 1, 0)
    assert not any(
        lab.login[1].encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    )


def test_a_book_is_freed_and_brought_over_the_wire(lab, tmp_path):
    lab.serve(find="book:red", scatter=1, seed=1)
    result = run_mission(out=tmp_path / "run", robot=lab.robot(), find="book:red", model="blobs")
    score = lab.server.score()
    assert (result["outcome"], result["delivered"], result["disturbed"]) == ("done", 1, None)
    assert [score[key] for key in ("delivered", "wrong", "disturbed", "collisions")] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("grasp", "faults"), [("pick-pixel", []), ("pick-ray", []), ("pick-ray", ["endless-grasp"])]
)
def test_a_pick_holds_the_object_or_is_stopped_for_the_servo(lab, tmp_path, grasp, faults):
    with_cube(lab, faults=faults)
    robot, states = lab.robot(), []

    def watch(event):
        if isinstance(event, Ticked) and (task := lab.machine.tasks.get("whole")):
            states.append(task.feedback.get("current_state", "stopped"))
        if isinstance(event, PickedUp):
            raise KeyboardInterrupt

    result = run_mission(out=tmp_path / "run", robot=robot, listeners=[watch], grasp=grasp, **ONE_CUBE)
    assert result["objects"][0]["status"] == "carried" and lab.world.positions()[0, 2] > 0.5
    assert states[-1] == ("stopped" if faults else 6)  # MANIP_STATE_GRASP_SUCCEEDED
    assert lab.machine.carry_state == ManipulatorState.CARRY_STATE_CARRIABLE
    stow = robot.arm.stow(robot.clock.now() + 60.0)
    robot.clock.sleep(0.3)
    assert (
        stow.status() is Status.BLOCKED and "arm_stop_feedback" in lab.machine.tasks["arm_command"].feedback
    )
    lab.wait(8.0)
    assert lab.server.leases.stale and lab.machine.holding and not lab.machine.stowed


def test_a_pick_is_halted_if_the_caller_hangs(lab):
    lab.serve(find="cube", scatter=1)
    lab.put(0, 0.85, 0.0)
    robot = lab.robot()
    base = robot.base.state()
    robot.picker.pick_ray(
        base.T_world_body.apply([0.85, 0, 0]), np.array([0, 0, -1.0]), robot.clock.now() + 60.0
    )
    robot.clock.sleep(0.2)
    hung = lab.clock.now()
    lab.wait(4.0)
    assert hung < lab.machine.moved_at < hung + 2.0 and not lab.machine.holding


def test_an_object_beyond_a_drop_is_seen_but_not_walked_to(lab, tmp_path):
    lab.serve(find="cube", scatter=1, keep_out=[[(2.9, 0.0), (3.3, 0.0), (3.3, 3.5), (2.9, 3.5)]])
    lab.put(0, 2.9, 0.0)
    farthest = [0.0]

    def watch(event):
        x, _, yaw = (lab.world.T_start_scene() @ Pose.from_planar(*lab.world.body_pose())).planar
        farthest.append(x + 0.55 * abs(np.cos(yaw)) + 0.25 * abs(np.sin(yaw)))

    result = run_mission(
        out=tmp_path / "run", robot=lab.robot(), listeners=[watch], time_limit=50, **ONE_CUBE
    )
    assert (result["found"], result["delivered"]) == (1, 0) and max(farthest) < 1.9


def test_ctrl_c_stops_the_robot_sooner_than_its_command_would_end(lab, tmp_path):
    lab.serve()
    pressed = []

    def press(event):
        if np.hypot(*lab.world.spot.base.state().velocity[:2]) > 0.3 and not pressed:
            pressed.append(lab.clock.now())
            raise KeyboardInterrupt

    with lab.driving() as robot:
        result = run_mission(out=tmp_path / "run", robot=robot, listeners=[press], **ONE_CUBE)
    lab.wait(2.0)
    assert result["outcome"] == "interrupted" and lab.machine.moved_at < pressed[0] + 0.8


def test_capture_adds_upright_colour_and_grey_frames_in_both_poses(lab, tmp_path):

    lab.serve()
    start, robot = lab.world.body_pose(), lab.robot()
    assert capture(tmp_path / "photos", robot)["images"] == 11
    capture(tmp_path / "photos", robot)
    photos = {file.stem[5:]: Image.open(file) for file in sorted((tmp_path / "photos").iterdir())}
    assert len(list((tmp_path / "photos").iterdir())) == 22
    kinds = {name: (photo.mode, photo.size) for name, photo in photos.items()}
    assert kinds["hand-search"] == kinds["hand-down"] == ("RGB", (640, 480))
    assert kinds["frontleft-search"] == kinds["frontright-down"] == ("L", (480, 640))
    assert lab.world.body_pose() == pytest.approx(start, abs=0.01)


def test_run_length_grids_repeat_cells_and_lenses_keep_their_distortion():
    grid = local_grid_pb2.LocalGrid(
        extent={"num_cells_x": 3, "num_cells_y": 2},
        cell_format="CELL_FORMAT_INT16",
        encoding="ENCODING_RLE",
        data=np.array([-300, 2], "<i2").tobytes(),
        rle_counts=[4, 2],
        cell_value_offset=1.0,
        unknown_cells=bytes([0, 0, 0, 0, 0, 1]),
    )
    np.testing.assert_array_equal(cells_of(grid), [[-299, -299, -299], [-299, 3, np.nan]])
    pinhole = {"focal_length": {"x": 300, "y": 300}, "principal_point": {"x": 320, "y": 240}}
    source = {"cols": 224, "kannala_brandt": {"intrinsics": {"pinhole_intrinsics": pinhole}}}
    lens = intrinsics_of(image_pb2.ImageResponse(source=source, shot={"image": {"cols": 640, "rows": 480}}))
    assert lens.width == 640 and lens.project([1.0, 0, 1.0])[0] == pytest.approx(
        320 + 300 * np.pi / 4, abs=0.5
    )
