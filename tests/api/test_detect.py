"""`detect` and `evaluate`, with the blob detector, whose answers are known."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from spaniel import Intrinsics, Pose
from spaniel.formats.bag_writer import BagWriter
from spaniel.formats.images import read_image, write_image
from spaniel.robot import Frame

BOX = [40, 30, 70, 60]
IMAGE = np.full((96, 128, 3), 128, np.uint8)
IMAGE[30:60, 40:70] = (20, 50, 230)


def boxes(entry):
    return [each["box"] for each in entry["detections"]]


@pytest.mark.parametrize("turn", [0, 90])
def test_paths_are_echoed_and_each_image_is_drawn(command, turn):
    for name in ("a.png", "more/a.png"):
        write_image(Path(name), IMAGE)
    options = "--model", "blobs", "--masks", "--margin", "--out", "drawn", "--turn", turn
    status, result = command("detect", "./a.png", "more", *options)
    assert (status, [each["path"] for each in result["images"]]) == (0, ["./a.png", "more/a.png"])
    assert len({each["drawing"] for each in result["images"]}) == 2
    for entry in result["images"]:
        assert boxes(entry) == [pytest.approx(BOX, abs=1)]
        assert (read_image(entry["drawing"]) != IMAGE).any()


def test_a_corrupt_image_is_named_and_costs_the_others_nothing(command):
    write_image(Path("good.png"), IMAGE)
    Path("cut.png").write_bytes(Path("good.png").read_bytes()[:120])
    status, result = command("detect", "cut.png", "good.png", "--model", "blobs")
    assert (status, len(result["images"])) == (2, 1)
    assert "cut.png: corrupt image" in result["error"]


def test_a_video_gives_every_other_frame(command):
    video = cv2.VideoWriter("a.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (128, 96))
    for _ in range(5):
        video.write(IMAGE[..., ::-1])
    video.release()
    _, result = command("detect", "a.avi", "--model", "blobs", "--every", 2)
    assert [(each["frame"], each["t"]) for each in result["images"]] == [(0, 0), (2, 0.2), (4, 0.4)]
    assert boxes(result["images"][2]) == [pytest.approx(BOX, abs=2)]


def test_the_frames_of_a_bag_are_counted_by_camera(command):
    with BagWriter(Path("bag")) as bag:
        for number, camera in enumerate(["hand", "left"] * 2):
            bag.write(Frame(camera, 1.0 + number, Intrinsics.centred(128, 96, 100), Pose(), IMAGE))
    _, result = command("detect", "bag", "--model", "blobs", "--every", 2)
    topics = [each["topic"] for each in result["images"]]
    assert topics == ["/camera/hand/compressed", "/camera/left/compressed"]
    assert boxes(result["images"][0]) == [pytest.approx(BOX, abs=2)]


@pytest.mark.parametrize("options", [("gone.png",), (".",), (), ("--turn", 45), ("--every", 0)])
def test_bad_requests_are_refused(command, options):
    assert command("detect", *options)[0] == 2


def test_evaluate_scores_by_class_name_and_puts_the_worst_first(command):
    for name, image in (("a", IMAGE), ("b", IMAGE * 0)):
        write_image(Path(f"set/{name}.png"), image)
        Path(f"set/{name}.txt").write_text(f"0 {55 / 128} {45 / 96} {30 / 128} {30 / 96}")
    Path("set/classes.txt").write_text("block")
    _, unnamed = command("evaluate", "set", "--model", "blobs")
    status, result = command("evaluate", "set", "--model", "blobs", "--rename", "block=Cube")
    assert (unnamed["unknown_classes"], result["unknown_classes"], status) == (["block"], [], 0)
    assert result["map50"] == result["classes"]["cube"]["ap50"] == pytest.approx(0.5, abs=0.01)
    assert result["worst"][0] == {"path": str(Path("set/b.png")), "missed": 1, "false": 0}
    assert read_image(result["sheet"]).any()


@pytest.mark.parametrize("name", ["ALPHA.PNG", "deep é.png", "deep.tif", "turned.JPG"])
def test_an_image_reads_the_same_however_it_was_saved(tmp_path, name):
    pixels = np.random.default_rng(0).integers(0, 255, (4, 6, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    image, path, tags = Image.fromarray(pixels), tmp_path / name, Image.Exif()
    if name.startswith("deep"):
        cv2.imencode(path.suffix, pixels[..., ::-1].astype(np.uint16) * 257)[1].tofile(path)
    elif name.startswith("turned"):
        tags[ExifTags.Base.Orientation] = 6
        image.transpose(Image.Transpose.ROTATE_90).save(path, exif=tags, quality=100, subsampling=0)
    else:
        image.convert("RGBA").save(path)
    assert np.abs(read_image(path) - pixels.astype(int)).max() <= 2
