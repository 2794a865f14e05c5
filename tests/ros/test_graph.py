import json
import signal

import pytest


def report(process):
    return json.loads(process.communicate(timeout=300)[0].splitlines()[-1])


def test_rclpy_receives_a_mission_and_its_click_discards_an_object(island, tmp_path):
    peer = island.peer("watch")
    mission = island.spaniel(
        "run", "--ros", "--model", "blobs", "--scatter", 30, "--search-only", "--out", "run"
    )
    seen = report(peer)
    mission.send_signal(signal.SIGINT)
    (discarded,) = [each for each in report(mission)["objects"] if each["status"] == "discarded"]
    assert discarded["label"] == seen["label"]
    assert discarded["position"] == pytest.approx(seen["position"], abs=0.1)
    assert "spaniel" in seen["nodes"] and seen["frame"] == "map"
    assert seen["arrows"] > 1 and seen["crossings"] > 0 and seen["cells"] == [-1, 0, 100]
    assert "  search: " in seen["tree"] and "RUNNING" in seen["tree"]
    assert seen["types"]["/spaniel/hand/detections"] == ["vision_msgs/msg/Detection2DArray"]
    assert seen["types"]["/tf"] == ["tf2_msgs/msg/TFMessage"]


def test_locate_follows_an_rclpy_camera_and_obeys_its_click(island):
    peer = island.peer("camera")
    island.script("transforms.py")
    locate = island.spaniel("locate", "--ros", "--model", "blobs")
    seen = report(peer)
    assert (seen["label"], seen["frame"]) == ("ball", "odom") and "spaniel_locate" in seen["nodes"]
    assert seen["position"] == pytest.approx([2.0, -0.2, 0.2], abs=0.2)
    locate.send_signal(signal.SIGINT)
    result = report(locate)
    assert result["objects"] == [] and result["complete"] and result["topics"] == ["/camera/image_raw"]


def test_locate_reads_live_detections_in_place_of_images(island):
    island.script("transforms.py", "boxes")
    result = report(island.spaniel("locate", "--ros", "--end", 4))
    (mug,) = result["objects"]
    assert (result["topics"], result["frame"], mug["label"]) == (["/detections"], "odom", "mug")
    assert mug["position"] == pytest.approx([2.0, -0.2, 0.2], abs=0.05)


def test_check_names_what_the_graph_lacks(island):
    empty = island.spaniel("check", "--ros", "--seconds", 0.2)
    assert "Nothing is published in domain 0, on this computer" in report(empty)["checks"][0]["detail"]
    assert empty.returncode == 1
    island.script("transforms.py")
    for _ in range(20):
        checks = {
            each["name"]: each for each in report(island.spaniel("check", "--ros", "--seconds", 2))["checks"]
        }
        if "/tf_static" in checks:
            break
    assert checks["/tf_static"]["verdict"] == "ok"
    assert (
        checks["locate --ros"]["verdict"] == "missing" and "camera images" in checks["locate --ros"]["detail"]
    )
