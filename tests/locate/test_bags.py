import math
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

from spaniel import Intrinsics, Pose, SpanielError
from spaniel.formats.bag_writer import BagWriter
from spaniel.formats.bags import Bag, bag_images
from spaniel.formats.ros_images import depth_of, image_of
from spaniel.formats.ros_messages import camera_from_matrices
from spaniel.geometry.pose import rotation_about

SMALL = Intrinsics.centred(212, 120, 110.0)
BESIDE = Pose(rotation_about("y", 0.05), np.array([0.12, 0.02, 0.0]))


def numbers(pose):
    return ",".join(map(str, [*pose.position.tolist(), *pose.xyzw.tolist()]))


def refusal(outcome):
    assert outcome[0] == 2, outcome
    return outcome[1]["error"]


def only_file(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.suffix != ".yaml")


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *[("bag", each) for each in (None, "BZ2", "LZ4")],
        *[("sqlite3", each) for each in (None, "FILE", "MESSAGE")],
        *[("mcap", each) for each in (None, "STORAGE", "FILE")],
    ],
)
def test_every_storage_as_a_folder_and_as_a_bare_file(command, scene, tape, tmp_path, storage, compression):
    bag = tape.tf().info().boxes().write(tmp_path / "walk", storage, compression=compression)
    result = scene.check(command("locate", bag), labels=storage != "bag")
    assert (result["frame"], result["topics"], result["warnings"]) == ("odom", ["/detections"], [])
    (tmp_path / "alone").mkdir()
    assert command("locate", shutil.copy(only_file(bag), tmp_path / "alone"))[1] == result


@pytest.mark.parametrize("embedded", [True, False])
@pytest.mark.parametrize("distribution", ["foxy", "galactic", "humble"])
def test_each_layout_of_vision_msgs(command, scene, tape, tmp_path, distribution, embedded):
    bag = tape.tf().info().boxes().write(tmp_path / "walk", "sqlite3", distribution)
    if not embedded:
        with closing(sqlite3.connect(only_file(bag))) as database:
            database.executescript("DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata")
    scene.check(command("locate", bag))


def test_noetic_numbers_its_classes(command, tape, tmp_path):
    _, result = command("locate", tape.tf().info().boxes().write(tmp_path / "walk", "bag"))
    assert [each["label"] for each in result["objects"]] == ["0", "1", "2"]


@pytest.mark.parametrize("topic", ["/cam/image_raw", "/cam/image_raw/compressed", "/cam/compressed"])
def test_the_detector_runs_on_images(command, scene, tape, tmp_path, topic):
    bag = tape.tf().info().images(topic).images("/yolo/debug").write(tmp_path / "walk")
    assert scene.check(command("locate", bag, "--model", "blobs"), 0.02)["topics"] == [topic]


class UprightOnly:
    """Sees nothing unless the floor is in the lower half of the image."""

    def __init__(self):
        from spaniel.perception.blobs import BlobDetector

        self._blobs = BlobDetector()
        self.labels = self._blobs.labels

    def detect(self, image, masks=False):
        found = self._blobs.detect(image)
        return found if all(each.centre[1] > len(image) / 2 for each in found) else []


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_sideways_cameras_are_turned_upright_for_the_detector(scene, tape, tmp_path, turns):
    from spaniel import locate

    level = Pose.looking_at([0.0, 0.0, 0.4], [1.0, 0.0, 0.4])
    scene.mount = level @ Pose(rotation_about("z", turns * math.pi / 2))
    bag = tape.tf().info().images().write(tmp_path / "walk")
    scene.check((0, locate(bag, model=UprightOnly())), 0.02)


def test_lens_distortion_is_applied(command, scene, tape, tmp_path):
    scene.camera = replace(scene.camera, distortion=(-0.35, 0.1, 0.002, 0.0, 0.0))
    scene.mount = Pose.looking_at([0.2, 0.0, 0.5], [1.7, 0.35, 0.4])
    bag = tape.tf().info().boxes().write(tmp_path / "walk")
    scene.check(command("locate", bag))
    with pytest.raises(AssertionError):
        scene.check(command("locate", bag, "--rectified"))


def test_a_fisheye_lens_agrees_with_opencv():
    k, d = [300.0, 0, 320, 0, 300, 240, 0, 0, 1], [-0.02, 0.03, -0.01, 0.002]
    camera, _ = camera_from_matrices((640, 480), k, d, "equidistant", [0] * 9, [0] * 12, False)
    points = np.column_stack([np.random.default_rng(0).uniform(-1, 1, (50, 2)), np.ones(50)])
    pixels = cv2.fisheye.distortPoints(points[None, :, :2].copy(), camera.matrix, np.array(d))[0]
    assert np.abs(camera.project(points) - pixels).max() < 0.2


def test_a_missing_link_is_named_and_can_be_supplied(command, scene, tape, tmp_path):
    bag = tape.tf(mounted=False).poses("/odom").info().boxes().write(tmp_path / "walk")
    assert 'link from "base_link" to "cam_optical"' in refusal(command("locate", bag))
    scene.check(command("locate", bag, "--mount", numbers(scene.mount)))
    pitch = math.atan2(0.5, 1.5)
    scene.check(command("locate", bag, "--mount", f"0.2 0 0.5 {-math.pi / 2 - pitch} 0 {-math.pi / 2}"))
    assert "--mount" in refusal(command("locate", bag, "--mount", "-1,2,3"))
    assert "base_link" in refusal(command("locate", bag, "--mount", numbers(scene.mount), "--body", "bdy"))


def test_static_links_hold_whenever_they_were_recorded(command, scene, tape, tmp_path):
    tape.tf().messages[-1][2] = 50.0
    bag = tape.info().boxes().write(tmp_path / "walk")
    late = scene.check(command("locate", bag, "--start", 1.0))
    assert late["objects"][0]["sightings"] < command("locate", bag)[1]["objects"][0]["sightings"]


def test_a_split_bag_and_its_later_part_alone(command, scene, tape, tmp_path):
    everything = tape.tf().info().boxes().messages
    (folder := tmp_path / "walk").mkdir()
    for part in (0, 1):
        tape.messages = [each for each in everything if (each[2] > 0.6) == part or "info" in each[0]]
        only_file(tape.write(tmp_path / f"part{part}", "sqlite3")).rename(folder / f"walk_{part}.db3")
    scene.check(command("locate", folder))
    listing = {"rosbag2_bagfile_information": {"relative_file_paths": ["walk_0.db3", "walk_1.db3"]}}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(listing))
    scene.check(command("locate", folder / "walk_1.db3"))


@pytest.mark.parametrize("odometry", [True, False])
@pytest.mark.parametrize("mounted", [True, False])
def test_poses_from_a_topic(command, scene, tape, tmp_path, odometry, mounted):
    if mounted:
        tape.link("base_link", "cam_optical", scene.mount)
    bag = tape.poses("/pose", odometry).poses("/goal_pose", False).info().boxes().write(tmp_path / "walk")
    if not mounted:
        assert "--mount" in refusal(command("locate", bag))
    result = scene.check(command("locate", bag, *(() if mounted else ("--mount", numbers(scene.mount)))))
    assert (result["poses"], result["frame"]) == ("/pose", "odom" if odometry else "map")


def test_odometry_of_a_frame_below_the_root_of_the_static_tree(command, scene, tape, tmp_path):
    lift = Pose().shifted([0, 0, 0.1])
    tape.link("base_footprint", "base_link", lift).link("base_footprint", "cam_optical", lift @ scene.mount)
    scene.check(command("locate", tape.poses("/odom").info().boxes().write(tmp_path / "walk")))


def test_several_choices_are_listed(command, scene, tape, tmp_path):
    tape.link("base_link", "cam_optical", scene.mount).poses("/a").poses("/b").info().boxes().boxes(
        "/tracked"
    )
    bag = tape.write(tmp_path / "walk")
    assert "--topic as one of /detections, /tracked" in refusal(command("locate", bag))
    assert "--poses as one of /a, /b" in refusal(command("locate", bag, "--topic", "tracked"))
    assert "/a, /b" in refusal(command("locate", bag, "--topic", "tracked", "--poses", "c"))
    scene.check(command("locate", bag, "--topic", "tracked", "--poses", "b"))


def test_the_fixed_frame_is_the_map_unless_another_is_named(command, scene, tape, tmp_path):
    bag = (
        tape.tf()
        .link("/map", "/odom", Pose().shifted([5, 0, 0]), 0.5)
        .info()
        .boxes()
        .write(tmp_path / "walk")
    )
    _, result = command("locate", bag)
    assert result["frame"] == "map"
    assert result["objects"][0]["position"][0] == pytest.approx(5.0, abs=0.005)
    scene.check(command("locate", bag, "--frame", "odom"))
    scene.check(command("locate", bag, "--frame", "/odom"))
    assert "no moving link" in refusal(command("locate", bag, "--frame", "base_link"))
    assert "map, odom" in refusal(command("locate", bag, "--frame", "earth"))


def test_a_map_correction_may_pause(command, scene, tape, tmp_path):
    for t in (0.3, 0.35, 0.4, 0.45, 1.7, 1.75):
        tape.link("map", "odom", Pose().shifted([0.02 * (t > 1), 0, 0]), t)
    result = scene.check(command("locate", tape.tf().info().boxes().write(tmp_path / "walk")), 0.05)
    assert result["warnings"] == []


def test_a_tree_whose_root_is_the_body(command, scene, tape, tmp_path):
    for t in np.arange(-2, 90) * 0.025:
        tape.link("spot/body", "spot/vision", scene.body(t).inverse(), t)
    bag = tape.link("spot/body", "cam_optical", scene.mount).info().boxes().write(tmp_path / "walk")
    assert scene.check(command("locate", bag))["frame"] == "spot/vision"


def test_images_stamped_with_the_cameras_body_frame(command, scene, tape, tmp_path):
    tape.tf(mounted=False).link("base_link", "cam", Pose()).link("cam", "cam_optical", scene.mount)
    result = scene.check(
        command("locate", tape.info(frame="cam").boxes(frame="cam").write(tmp_path / "walk"))
    )
    assert "cam_optical" in result["warnings"][0]


def test_a_calibration_file_stands_in_for_camera_info(command, scene, tape, tmp_path):
    bag = tape.tf().boxes().write(tmp_path / "walk")
    assert "--calibration" in refusal(command("locate", bag))
    matrix = {"rows": 3, "cols": 3, "data": scene.camera.matrix.ravel().tolist()}
    file = tmp_path / "ost.yaml"
    file.write_text(yaml.safe_dump({"image_width": 320, "image_height": 240, "camera_matrix": matrix}))
    scene.check(command("locate", bag, "--calibration", file))
    file.write_text("image_width: 320")
    assert "camera_matrix" in refusal(command("locate", bag, "--calibration", file))


def stamps(message):
    return [each["header"]["stamp"] for each in message[3].get("transforms", [message[3]])]


@pytest.mark.parametrize("jump", [-1, 3])
def test_a_clock_that_jumps(command, scene, tape, tmp_path, jump):
    for message in tape.tf().info().boxes().messages:
        for stamp in stamps(message):
            stamp["sec"] += jump * (stamp["sec"] > 1000)
    scene.check(command("locate", tape.write(tmp_path / "walk")))


def test_late_messages_and_nan_poses_move_nothing(command, scene, tape, tmp_path):
    rng = np.random.default_rng(0)
    for message in tape.tf().info().boxes().messages:
        message[2] += rng.uniform(0, 0.6)
    for t in (0.32, 0.91):
        tape.link("odom", "base_link", Pose().shifted([math.nan] * 3), t)
    result = scene.check(command("locate", tape.write(tmp_path / "walk")))
    assert "2 transforms" in result["warnings"][0]


def test_no_pose_is_made_up_across_a_gap_or_on_another_clock(command, scene, tape, tmp_path):
    tape.tf().info().boxes()
    tape.messages = [each for each in tape.messages if each[0] != "/tf" or not 0.6 < each[2] < 1.4]
    assert "no pose" in scene.check(command("locate", tape.write(tmp_path / "gap")))["warnings"][0]
    for message in tape.messages:
        stamps(message)[0]["sec"] += 500 * (message[0] == "/tf")
    status, result = command("locate", tape.write(tmp_path / "clocks"))
    assert (status, result["lacking"]) == (1, "poses")
    assert "stamped 1000.0 to 1001.9 s, and the poses 1499.9" in result["warnings"][0]


@pytest.mark.parametrize("storage", ["bag", "sqlite3", "mcap"])
def test_a_truncated_bag_gives_what_can_be_read(command, scene, tape, tmp_path, storage):
    bag = tape.tf().info().images().write(tmp_path / "walk", storage)
    whole = only_file(bag).read_bytes()
    only_file(bag).write_bytes(whole[: len(whole) * 2 // 3])
    result = scene.check(command("locate", bag, "--model", "blobs"), 0.02)
    assert "truncated" in result["warnings"][0] and result["frames"] < 20


@pytest.mark.parametrize("storage", ["bag", "sqlite3", "mcap"])
def test_damage_anywhere_gives_a_result_or_a_refusal(command, tape, tmp_path, storage):
    file = only_file(tape.tf().info().boxes().write(tmp_path / "walk", storage))
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    for number, at in enumerate(rng.integers(0, len(whole), 12).tolist()):
        file.write_bytes(whole[:at] + (rng.bytes(40) + whole[at + 40 :] if number % 2 else b""))
        status, result = command("locate", file)
        assert ("error" if status == 2 else "objects") in result


def test_unregistered_depth_is_reprojected(command, scene, tape, tmp_path):
    tape.tf().link("cam_optical", "tof", BESIDE).info().boxes().depth("/depth", "tof", SMALL, BESIDE)
    result = scene.check(command("locate", tape.write(tmp_path / "walk"), "--method", "depth"), 0.015)
    assert (result["method"], result["valid_depth"]) == ("depth", 1.0)


def test_the_depth_cameras_mount_can_be_overridden(command, scene, tape, tmp_path):
    tape.tf().link("cam_optical", "tof", Pose()).info().boxes().depth("/depth", "tof", SMALL, BESIDE)
    arguments = "locate", tape.write(tmp_path / "walk"), "--method", "depth"
    with pytest.raises(AssertionError):
        scene.check(command(*arguments), 0.015)
    scene.check(command(*arguments, "--depth-mount", numbers(BESIDE)), 0.015)


def test_depth_of_zeros_falls_back_to_rays(command, scene, tape, tmp_path):
    tape.tf().info().boxes()
    assert "depth images" in refusal(command("locate", tape.write(tmp_path / "none"), "--method", "depth"))
    bag = tape.depth("/depth", "cam_optical", scene.camera, Pose(), scale=0).write(tmp_path / "zeros")
    result = scene.check(command("locate", bag, "--method", "depth"))
    assert (result["method"], result["valid_depth"]) == ("rays", 0.0)
    assert "0%" in result["warnings"][0]


def test_compressed_depth():
    def message(kind, values, header=b""):
        return SimpleNamespace(format=kind, data=header + cv2.imencode(".png", values)[1].tobytes())

    values, header = np.array([[0, 1500]], np.uint16), struct.pack("<iff", 0, 3200.0, -100.0)
    assert depth_of(message("16UC1; compressedDepth png", values, header)).tolist() == [[0, 1.5]]
    assert depth_of(message("32FC1; compressedDepth", values, header)).tolist() == [[0, 2.0]]
    with pytest.raises(SpanielError, match="8-bit"):
        depth_of(message("16UC1; png compressed", values.astype(np.uint8)))
    with pytest.raises(SpanielError, match="RVL"):
        depth_of(message("16UC1; compressedDepth rvl", values, header))


def test_padded_rows_and_channel_order():
    data = bytes([1, 2, 3, 0, 4, 5, 6, 0])
    message = SimpleNamespace(encoding="bgr8", height=2, width=1, is_bigendian=0, data=data)
    assert image_of(message).tolist() == [[[3, 2, 1]], [[6, 5, 4]]]


def test_a_recorded_bag_has_spot_ros2s_names_and_can_be_located(command, scene, tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("settings.yaml", "log.mcap"):
        (tmp_path / "run" / name).touch()
    assert "--record" in refusal(command("locate", tmp_path / "run"))
    with BagWriter(tmp_path / "run" / "bag") as writer:
        for t in scene.times:
            writer.write(replace(scene.frame(t), image=scene.image(scene.pose(t))))
    with Bag(tmp_path / "run" / "bag") as bag:
        assert sorted(bag.types) == ["/camera/hand/camera_info", "/camera/hand/compressed", "/tf"]
        assert bag.first("/camera/hand/compressed").header.frame_id == "hand_color_image_sensor"
    scene.check(command("locate", tmp_path / "run", "--model", "blobs"), 0.02)


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("aruco_images.bag", {"poses"}),
        ("spot_images_raw.bag", {"poses", "CameraInfo for"}),
        ("spot_images_compressed.bag", {"poses", "CameraInfo for"}),
        ("turtlesim_bz2.bag", {"images"}),
        ("nav2_turtlebot.mcap", {"images"}),
        ("ros2_db3_no_defs", {"images"}),
        ("ros2_db3_with_defs", {"images", "poses"}),
        ("ros2_db3_zstd", {"images", "poses"}),
    ],
)
def test_real_bags_are_told_what_they_lack(command, shared, name, lacks):
    listed, _, holds = (
        refusal(command("locate", shared / "bags" / name)).partition("lacks:")[2].partition("It holds")
    )
    assert {word for word in ("poses", "images", "CameraInfo for") if word in listed} == lacks
    assert "/" in holds


def test_real_bags_yield_their_messages(shared):
    with Bag(shared / "bags" / "ros2_db3_with_defs") as bag:
        assert len(list(bag.messages(["/topic"]))) == 10
    raw, packed = (
        list(bag_images(shared / "bags" / f"spot_images_{kind}.bag")) for kind in ("raw", "compressed")
    )
    assert len(raw) == 3
    for (_, _, one), (_, _, other) in zip(
        *(sorted(x, key=lambda y: y[0]) for x in (raw, packed)), strict=True
    ):
        assert np.abs(np.atleast_3d(one).astype(int) - np.atleast_3d(other)).mean() < 8  # JPEG
