import math
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from spaniel import Pose, advise
from spaniel.formats.rgbd import read_rgbd, write_rgbd
from spaniel.manipulation.shelf.advice import camera_turned, shelf_axes
from spaniel.manipulation.shelf.view import View
from spaniel.perception.segmenters import centroid

CAMERA_INFO = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [440, 0, 319.5, 0, 440, 239.5, 0, 0, 1]}
"""


@pytest.fixture
def files(seen, command):
    write_rgbd(Path(), seen.view.frame)
    metres = seen.view.frame.depth
    np.save("metres.npy", np.where(metres > 0, metres, np.nan))
    Image.fromarray(metres).save("metres.tiff")
    Image.fromarray((metres * 10000).astype(np.uint16)).save("tenths.png")
    Image.fromarray((metres * 100).astype(np.uint8)).save("eight-bits.png")
    Image.fromarray(np.zeros((480, 640), np.uint16)).save("empty.png")
    Image.fromarray((metres[:, :480] * 1000).astype(np.uint16)).save("square.png")
    Path("info.yaml").write_text(CAMERA_INFO)
    Path("echo.yaml").write_text(
        "height: 480\nwidth: 640\nD: []\nK: [440, 0, 319.5, 0, 440, 239.5, 0, 0, 1]\n---\n"
    )
    Path("matrix.txt").write_bytes(b"\xef\xbb\xbf# K\r\n440 0 319.5\r\n0 440 239.5\r\n0 0 1\r\n")


def test_advice_pushes_the_two_neighbours_of_the_red_book(seen, files, command):
    status, result = command("advise", "eye.png", "depth.png", "--camera", "camera.json")
    place = seen.world.target
    assert (status, result["move"]["kind"], result["books"]) == (0, "straddle", 10)
    assert result["target"]["thickness"] == pytest.approx(seen.world.row[place].size[1], abs=0.003)
    assert (result["yaw"], result["pitch"]) == pytest.approx((0, 25.7), abs=1.5)
    for (x, y), neighbour in zip(result["move"]["touch_pixels"], (place + 1, place - 1), strict=True):
        assert seen.masks[neighbour][int(y), int(x)]
    assert Image.open(result["picture"]).size == (960, 720)


@pytest.mark.parametrize(
    ("depth", "camera", "unit"),
    [
        ("metres.npy", "440, 440, 319.5, 239.5", None),
        ("metres.tiff", "info.yaml", None),
        ("metres.tiff", "echo.yaml", None),
        ("tenths.png", "matrix.txt", 0.0001),
    ],
)
def test_every_form_of_file_gives_the_same_frame(seen, files, depth, camera, unit):
    frame = read_rgbd(Path("eye.png"), Path(depth), camera, unit)
    assert frame.intrinsics == seen.view.frame.intrinsics
    assert np.abs(frame.depth - seen.view.frame.depth).max() < 0.0002


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("tenths.png --camera camera.json", "--depth-unit"),
        ("eight-bits.png --camera camera.json", "not depth values"),
        ("eye.png --camera camera.json", "not depth values"),
        ("empty.png --camera camera.json", "no depth reading"),
        ("square.png --camera camera.json", "aligned"),
        ("missing.png --camera camera.json", "missing.png"),
        ("depth.png --camera 440,440", "No intrinsics"),
        ("depth.png --camera 0.7,0.9,0.5,0.5", "in its pixels"),
        ("depth.png --camera camera.json --yaw 10", "both"),
        ("depth.png --camera camera.json --target 700,1", "outside"),
    ],
)
def test_bad_frames_are_refused_with_the_cause(files, command, arguments, words):
    status, result = command("advise", "eye.png", *arguments.split())
    assert status == 2 and words in result["error"]


def test_a_large_image_keeps_its_own_pixels(seen, tmp_path):
    frame, place = seen.view.frame, seen.world.target
    x, y = 3 * np.array(centroid(seen.masks[place]))
    large = cv2.resize(frame.image, None, fx=3, fy=3)
    result = advise(large, frame.depth, frame.intrinsics, f"{x:.0f},{y:.0f}", segmenter="blobs", out=tmp_path)
    assert np.mean(result["target"]["pixels"], axis=0) == pytest.approx((x, y), abs=15)


def test_a_wall_has_no_book(tmp_path):
    blank, depth = np.full((120, 160, 3), 128, np.uint8), np.full((120, 160), 0.6)
    result = advise(blank, depth, "110,110,80,60", segmenter="blobs", out=tmp_path)
    assert (result["outcome"], result["move"]) == ("not_found", None)


@pytest.mark.parametrize(("number", "yaw", "pitch"), [(0, 25, 0), (2, 0, 0), (5, -25, 10)])
def test_the_camera_angles_of_real_frames(shared, number, yaw, pitch):
    folder = shared / "photos" / "shelf-rgbd"
    names = (f"frame-{number:06}.color.jpg", f"frame-{number:06}.depth.png", "cam.info.txt")
    frame = read_rgbd(*(folder / name for name in names))
    truth = camera_turned(math.radians(yaw), math.radians(pitch))
    assert math.degrees(shelf_axes(View(frame, Pose())).angle_to(truth)) < 6
