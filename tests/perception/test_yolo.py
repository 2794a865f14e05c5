"""Models with constant outputs, in the layouts that Ultralytics exports."""

import numpy as np
import pytest

from spaniel import SpanielError, load_detector

onnx = pytest.importorskip("onnx")
IMAGE = np.zeros((64, 128, 3), np.uint8)  # Halved to fit 64 x 64, under a border of 16 rows.
BOX = (32, 16, 96, 48)


def export(path, outputs, **changes):
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    tensors = [onnx.numpy_helper.from_array(np.array([each], np.float32)) for each in outputs]
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [f"output{n}"], value=each) for n, each in enumerate(tensors)],
        "yolo",
        [helper.make_tensor_value_info("images", real, [1, 3, 64, 64])],
        [helper.make_tensor_value_info(f"output{n}", real, each.dims) for n, each in enumerate(tensors)],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    metadata = {"names": "{0: 'mug', 1: 'plate'}", "imgsz": "[64, 64]", "task": "detect"} | changes
    helper.set_model_props(model, {key: value for key, value in metadata.items() if value})
    onnx.save(model, path / "model.onnx")
    return path / "model.onnx"


ANCHORS = np.transpose([[32, 32, 32, 16, 0.1, 0.9], [33, 32, 32, 16, 0.1, 0.8], [9, 30, 8, 8, 0.01, 0.01]])
ROWS = np.array([[16, 24, 48, 40, 0.9, 1], [0] * 6])


@pytest.mark.parametrize(
    ("output", "metadata"), [(ANCHORS, {}), (ROWS, {"end2end": "True"}), (ROWS, {"args": "{'nms': True}"})]
)
def test_each_layout_gives_the_box_in_the_image(tmp_path, output, metadata):
    detector = load_detector(export(tmp_path, [output], **metadata))
    (found,) = detector.detect(IMAGE)
    assert (detector.labels, found.label) == (("mug", "plate"), "plate")
    assert (*found.box, found.score) == pytest.approx((*BOX, 0.9))
    assert detector.detect(IMAGE[..., 0])[0].box == found.box


@pytest.mark.parametrize(
    ("output", "metadata"),
    [(np.vstack([ANCHORS, np.ones(3)]), {}), (np.column_stack([ROWS, np.ones(2)]), {"end2end": "True"})],
)
def test_a_mask_is_its_prototype_within_the_box(tmp_path, output, metadata):
    left_half = np.tile(np.repeat([1, -1], 8), (1, 16, 1))
    detector = load_detector(export(tmp_path, [output, left_half], task="segment", **metadata))
    wanted = np.zeros((64, 128), bool)
    wanted[16:48, 32:64] = True
    assert (detector.detect(IMAGE, masks=True)[0].mask == wanted).all()


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"names": None}, "unknown model layout"),
        ({"names": "{0: 'mug'}"}, "do not fit its 1 classes"),
        ({"task": "pose"}, "is a pose model"),
        ({"head": "RTDETRDecoder"}, "RTDETR"),
    ],
)
def test_other_layouts_are_refused(tmp_path, metadata, message):
    with pytest.raises(SpanielError, match=rf"model\.onnx: .*{message}"):
        load_detector(export(tmp_path, [ANCHORS], **metadata))
