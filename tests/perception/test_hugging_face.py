import numpy as np
import pytest

from spaniel import SpanielError, load_detector

transformers = pytest.importorskip("transformers")


def test_a_saved_model_gives_boxes_in_the_pixels_of_the_image(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.YolosConfig(
        **sizes, image_size=[32, 32], num_detection_tokens=1, id2label={0: "N/A", 1: "mug"}
    )
    model = transformers.YolosForObjectDetection(config).requires_grad_(False)
    model.class_labels_classifier.layers[-1].bias[1] = 9
    model.bbox_predictor.layers[-1].weight.zero_()  # The box is then half the image, in its middle.
    model.save_pretrained(tmp_path)
    transformers.YolosImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    detector = load_detector(tmp_path)
    (found,) = detector.detect(np.zeros((40, 100), np.uint8))
    assert (detector.labels, found.label) == (("mug",), "mug")
    assert found.box == pytest.approx((25, 10, 75, 30))


def test_a_folder_with_another_kind_of_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(SpanielError, match="as an object detector"):
        load_detector(tmp_path)
