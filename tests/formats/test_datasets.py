import json

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

from spaniel import SpanielError
from spaniel.formats.annotations import Annotation, outline_of
from spaniel.formats.datasets import read_dataset
from spaniel.formats.images import image_size, read_image, write_image
from spaniel.formats.yolo_folder import read_labels, write_labels

ROW = "1 0.5 0.5 0.2 0.4\n"
BOX = [0.4, 0.3, 0.6, 0.7]


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            write_image(folder / name, np.zeros((50, 100, 3), np.uint8))
        else:
            (folder / name).write_bytes(content.encode())
    return folder


def coco(name="a.jpg", **extra):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": name, "width": 100, "height": 50}],
            "categories": [
                {"id": 0, "name": "dishes", "supercategory": "none"},
                {"id": 1, "name": "mug", "supercategory": "dishes"},
                {"id": 5, "name": "plate", "supercategory": "dishes"},
            ],
            "annotations": [{"image_id": 7, "category_id": 5, "bbox": [40, 15, 20, 20], **extra}],
        }
    )


LAYOUTS = {
    "roboflow": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        "names: [mug, plate]",
        "valid/images/a.jpg": None,
        "valid/labels/a.txt": ROW,
    },
    "ultralytics, moved from another computer": {
        "dishes.yaml": "path: C:\\Users\\me\\dishes\nval: images\\val\nnames:\n  0: mug\n  1: plate",
        "images/val/a.JPG": None,
        "labels/val/a.txt": "\ufeff" + ROW.replace("\n", "\r\n\r\n"),
    },
    "polygons": {
        "data.yaml": "path:\nval: images\nnames: [mug, plate]",
        "images/a.png": None,
        "labels/a.txt": "1 0.4 0.3 0.6 0.3 0.5 0.7 0.4 0.3",
    },
    "darknet": {
        "obj.names": "mug\nplate\n",
        "valid.txt": "data/obj/a.jpg\n",
        "obj/a.jpg": None,
        "obj/a.txt": ROW,
        "obj/._a.jpg": "a resource fork",
    },
    "roboflow's coco": {"valid/_annotations.coco.json": coco(), "valid/a.jpg": None},
    "coco": {"annotations/instances_val2017.json": coco(), "val2017/a.jpg": None, "train2017/a.jpg": None},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_object(tmp_path, layout):
    data = read_dataset(make(tmp_path, LAYOUTS[layout]))
    (photo,) = data.photos
    (found,) = photo.objects
    assert (data.labels, photo.split, found.label) == (("mug", "plate"), "val", "plate")
    assert found.box == pytest.approx(BOX)


def test_a_run_length_mask_becomes_an_outline(tmp_path):
    mask = np.zeros((50, 100), np.uint8, order="F")
    mask[15:35, 40:60] = 1
    runs = {"size": [50, 100], "counts": rle.encode(mask)["counts"].decode()}
    data = read_dataset(make(tmp_path, {"a.json": coco(segmentation=runs), "a.jpg": None}))
    assert Annotation.from_outline("", data.photos[0].objects[0].outline).box == pytest.approx(BOX)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no images"),
        ({"a.jpg": None}, "none of its 1 images has a labelled object"),
        ({"a.jpg": None, "a.txt": "0 50 25 20 20"}, r"a\.txt: line 1: .*not pixels"),
        ({"a.jpg": None, "a.txt": ROW + "0 0.5 0.5"}, r"a\.txt: line 2"),
        ({"a.jpg": None, "a.txt": "0 nan 0.5 0.1 0.1"}, r"a\.txt: line 1"),
        ({"a.jpg": None, "a.txt": ROW, "classes.txt": "mug"}, "no class 1"),
        ({"data.yaml": "train: gone\nnames: [mug]"}, r"data\.yaml: there is no image"),
        ({"a.json": coco("gone.jpg")}, r"gone\.jpg, which is not there"),
        ({"a.json": coco()[:-9]}, r"a\.json: not COCO JSON"),
    ],
)
def test_a_bad_set_is_refused_with_the_file_and_the_cause(tmp_path, files, message):
    with pytest.raises(SpanielError, match=message):
        read_dataset(make(tmp_path, files))


@pytest.mark.parametrize(
    ("name", "images", "objects"),
    [
        ("book-spines", 67, 648),
        ("cubes-spheres", 100, 216),
        ("gripper-cubes", 50, 75),
        ("orange-ball", 36, 36),
        ("robocup-balls", 24, 253),
    ],
)
def test_real_exports_load_unchanged(shared, name, images, objects):
    photos = read_dataset(shared / "photos" / name).photos
    assert (len(photos), sum(len(photo.objects) for photo in photos)) == (images, objects)


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_in_pieces_keeps_its_box_through_a_label_file(tmp_path, seed):
    rng, mask = np.random.default_rng(seed), np.zeros((48, 64), np.uint8)
    for _ in range(3):
        cv2.circle(mask, rng.integers(48, size=2).tolist(), int(rng.integers(1, 9)), 1, -1)
    write_labels(tmp_path / "a.txt", [Annotation.from_outline("mug", outline_of(mask > 0))], ["mug"])
    x, y, width, height = cv2.boundingRect(mask)
    box = read_labels(tmp_path / "a.txt", ["mug"])[0].box * (64, 48, 64, 48)
    assert box == pytest.approx([x, y, x + width, y + height], abs=0.01)


def test_a_phone_photograph_is_turned_by_its_tag(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (40, 20, 3)
    assert image_size(tmp_path / "a.jpg") == (20, 40)
