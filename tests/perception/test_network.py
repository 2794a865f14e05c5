"""The shipped network, on a plain scene."""

import os
import subprocess
import sys

import cv2
import mujoco
import numpy as np
import pytest

from spaniel import Intrinsics, Pose, SpanielError, load_detector
from spaniel.perception.boxes import overlap
from spaniel.perception.onnx_models import SHIPPED
from spaniel.sim.renderer import Renderer
from spaniel.sim.rooms import add_floor
from spaniel.sim.things import DISTRACTORS, TARGETS, add_thing


@pytest.fixture(scope="module")
def scene():
    """An image of one thing of each kind, and their masks."""
    spec, rng = mujoco.MjSpec(), np.random.default_rng(0)
    add_floor(spec, rng, plain=True)
    for number, label in enumerate(TARGETS + DISTRACTORS):
        place = np.array([0.35 * (number // 3), 0.3 * (number % 3 - 1), 0.6])
        add_thing(spec, label, label, place, rng, plain=label in TARGETS, lying=False)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    camera = Pose.looking_at((-0.7, 0, 0.8), (0.15, 0, 0))
    render = Renderer(model).render(data, Intrinsics.centred(640, 480, 552), camera)
    return render.image, {label: model.geom_bodyid[render.geoms] == model.body(label).id for label in TARGETS}


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("scale", [1, 2])
def test_it_outlines_the_targets_and_passes_over_the_distractors(scene, grey, scale):
    image, masks = scene
    image = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if grey else image).repeat(scale, 0).repeat(scale, 1)
    found = [each for each in load_detector().detect(image, masks=True) if each.score >= 0.5]
    assert sorted(each.label for each in found) == sorted(TARGETS)
    for each in found:
        mask = masks[each.label].repeat(scale, 0).repeat(scale, 1)
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        assert overlap(np.array(each.box), np.array([x, y, x + width, y + height])) > 0.7
        assert (each.mask & mask).sum() / (each.mask | mask).sum() > 0.7


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000, 3), (33, 47, 3), (700, 5)])
def test_boxes_and_masks_fit_an_image_of_any_shape(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    for each in load_detector().detect(image, masks=True):
        x0, y0, x1, y1 = each.box
        assert 0 <= x0 < x1 <= shape[1] + 1e-3
        assert 0 <= y0 < y1 <= shape[0] + 1e-3
        assert each.mask.shape == shape[:2]


def test_it_is_small_and_runs_without_torch_or_telemetry():
    assert SHIPPED.stat().st_size < 8e6
    code = (
        "import os, sys, numpy, spaniel; spaniel.load_detector().detect(numpy.zeros((8, 8), 'u1'));"
        "print('torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=clean).split() == [b"False", b"1"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("broken.onnx", r"broken\.onnx: not an ONNX model"),
        ("gone.onnx", r"gone\.onnx: no such model"),
        ("best.pt", "Export it first"),
    ],
)
def test_a_bad_model_is_named(tmp_path, name, message):
    (tmp_path / "broken.onnx").write_bytes(SHIPPED.read_bytes()[:1000])
    with pytest.raises(SpanielError, match=message):
        load_detector(tmp_path / name)
