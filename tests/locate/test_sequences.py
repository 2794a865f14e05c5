import csv
import json
import math
import random

import numpy as np
import pytest
from PIL import Image

import spaniel
from spaniel.bench import locate as suite
from spaniel.bench.suite import Request


def test_the_command_writes_json_csv_and_a_picture(command, scene, tmp_path):
    scene.things[0] = ("=SUM(A1)", scene.things[0][1])
    folder = scene.sequence(tmp_path / "walk")
    result = scene.check(command("locate", folder, "--out", "map"))
    assert json.loads((tmp_path / "map/objects.json").read_text()) == result
    rows = list(csv.DictReader((tmp_path / "map/objects.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["'=SUM(A1)", "bottle", "cube"]
    assert [float(rows[1][axis]) for axis in "xyz"] == result["objects"][1]["position"]
    assert result["objects"][1]["size"] == pytest.approx(2 * scene.radius, rel=0.05)
    with Image.open(tmp_path / "map/map.png") as picture:
        assert len(picture.getcolors(10**6)) > 50
    assert "never overwritten" in command("locate", folder, "--out", "map")[1]["error"]


def test_three_lines_of_python(scene):
    locator = spaniel.Locator(scene.camera)
    for t in scene.times:
        pose = scene.pose(t)
        matrix = np.vstack([np.column_stack([pose.rotation, pose.position]), [0, 0, 0, 1]])
        locator.add(matrix, [(each.label, each.score, each.box) for each in scene.boxes(pose)])
    objects = [{"label": each.label, "position": each.position} for each in locator.objects()]
    scene.check((0, {"objects": objects}))
    with pytest.raises(spaniel.SpanielError, match="4 x 4"):
        locator.add([1, 2, 3], [])
    with pytest.raises(spaniel.SpanielError, match="label, score"):
        locator.add(pose, [(1, 2, 3, 4)])


def test_labels_and_scores_choose_the_boxes(command, scene, tmp_path):
    folder = scene.sequence(tmp_path / "walk")
    _, result = command("locate", folder, "--labels", "cube, cup")
    assert [each["label"] for each in result["objects"]] == ["cube"] and "cup" in result["warnings"][0]
    assert command("locate", folder, "--score", 0.95)[1]["lacking"] == "detections"


def test_crossings(command, scene, tmp_path):
    scene.check(command("locate", scene.sequence(tmp_path / "walk"), "--method", "crossings", "--out", "map"))


@pytest.mark.parametrize("shuffled", ["lines", "stamps"])
def test_bad_poses_empty_frames_and_disorder_move_nothing(command, scene, tmp_path, shuffled):
    clean, lines = command("locate", scene.sequence(tmp_path / "clean"))[1], scene.lines()
    if shuffled == "lines":
        random.Random(0).shuffle(lines)
    else:
        for line, t in zip(lines, random.Random(0).sample(scene.times, 20), strict=True):
            line["t"] = t
    for at, fault in enumerate(
        [
            {"position": [math.nan] * 3},
            {"quaternion": [0] * 4},
            {"position": None},
            {"position": [0, math.inf, 0]},
        ]
    ):
        lines.insert(4 * at, lines[at] | fault)
    lines.append(scene.lines()[-1] | {"t": 9.0, "detections": []})
    _, result = command("locate", scene.sequence(tmp_path / "dirty", lines))
    assert result["objects"] == clean["objects"]
    assert "4 of 25 frames have no valid pose" in result["warnings"][0]
    assert "out of order" in result["warnings"][1]


def test_files_as_windows_saves_them_and_a_cut_last_line(command, scene, tmp_path):
    folder = scene.sequence(tmp_path / "walk")
    clean = command("locate", folder)[1]["objects"]
    for file in folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    with (folder / "frames.jsonl").open("a") as file:
        file.write('{"t": 5, "posi')
    _, result = command("locate", folder / "frames.jsonl")
    assert result["objects"] == clean and "truncated" in result["warnings"][0]


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"position": [1, 2]}, "position"),
        ({"quaternion": "up"}, "quaternion"),
        ({"t": "noon"}, '"t"'),
        ({"detections": [{"label": "ball", "box": [1, 2, 3]}]}, "box"),
        ({"detections": 7}, "detections"),
    ],
)
def test_a_bad_line_is_named(command, scene, tmp_path, fault, named):
    lines = scene.lines()
    lines[2] |= fault
    status, result = command("locate", scene.sequence(tmp_path / "walk", lines))
    assert status == 2 and "line 3" in result["error"] and named in result["error"]


def test_bad_cameras_and_options_are_named(command, scene, tmp_path):
    folder = scene.sequence(tmp_path / "walk")
    for arguments, named in [
        (("--method", "depth"), "no depth"),
        (("--method", "best"), "consensus"),
        (("--frame", "map"), "--frame"),
        (("--start", "5", "--end", "2"), "--start"),
    ]:
        assert named in command("locate", folder, *arguments)[1]["error"]
    for text, named in [
        ('{"width": 640}', '"height" is missing'),
        ("[", "not JSON"),
        ('{"width": -1}', "-1"),
    ]:
        (folder / "camera.json").write_text(text)
        assert named in command("locate", folder)[1]["error"]
    assert "neither" in command("locate", tmp_path)[1]["error"]


@pytest.mark.parametrize("lacking", ["detections", "poses", "parallax"])
def test_an_empty_result_says_what_was_lacking(command, scene, tmp_path, lacking):
    fault = {"detections": {"detections": []}, "poses": {"position": None}}.get(lacking, {})
    lines = [scene.lines()[0] | {"t": t} | fault for t in scene.times]
    status, result = command("locate", scene.sequence(tmp_path / "walk", lines), "--out", "map")
    assert (status, result["objects"], result["lacking"]) == (1, [], lacking)
    assert result["advice"]


def test_the_benchmark_scores_a_sequence(scene, tmp_path):
    (tmp_path / "sequences").mkdir()
    folder = scene.sequence(tmp_path / "sequences" / "aldoma")
    truth = [{"label": label, "position": centre, "radius": 0.1} for label, centre in scene.things]
    (folder / "truth.json").write_text(json.dumps([truth[0], truth[1] | {"label": "cup"}]))
    (folder / "ignore.json").write_text(json.dumps(truth[2:]))
    (episode,) = suite.plan(Request(cases=("aldoma",), methods=("consensus",), data=tmp_path))
    row = suite.describe([(episode, suite.play(episode))])
    assert (row["matched"], row["false"], row["missed"], row["f1"]) == (1, 1, 1, 0.5)


def test_real_sequences(command, shared):
    _, office = command("locate", shared / "sequences" / "tum_fr3_office", "--labels", "teddy bear")
    assert [each["label"] for each in office["objects"]] == ["teddy bear"]
    truth = json.loads((shared / "sequences" / "aldoma" / "truth.json").read_text())
    objects = command("locate", shared / "sequences" / "aldoma")[1]["objects"]
    assert len(suite.match(objects, truth)) == len(objects) == 6
