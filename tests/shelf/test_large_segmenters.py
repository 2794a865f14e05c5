import numpy as np
import pytest

from spaniel import Detection, SpanielError
from spaniel.api.shelf_methods import load_segmenter
from spaniel.perception import large_segmenters
from spaniel.perception.segmenters import BookDetector


def test_mask_rcnn_loads_a_weights_file_and_keeps_to_books(tmp_path):
    torch = pytest.importorskip("torch")
    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    state = detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    for head in ("box_predictor.cls_score", "box_predictor.bbox_pred", "mask_predictor.mask_fcn_logits"):
        state[f"roi_heads.{head}.weight"].zero_()
    for name in ("cls_logits", "bbox_pred"):
        state[f"rpn.head.{name}.weight"].zero_()
    state["roi_heads.mask_predictor.mask_fcn_logits.bias"].fill_(5)
    state["roi_heads.box_predictor.cls_score.bias"][[1, 84]] = 9  # Every box is a person, and a book.
    torch.save(state, tmp_path / "weights.pth")
    segment = load_segmenter("mask-rcnn", tmp_path / "weights.pth")
    segment._model.rpn._post_nms_top_n["testing"] = 3  # Three boxes rather than a thousand, for speed.
    segment._model.roi_heads.nms_thresh = 1.0
    masks = segment(np.zeros((64, 1333, 3), np.uint8))
    assert len(masks) == 3 and all(mask.shape == (64, 1333) and mask.dtype == bool for mask in masks)


def test_mask_rcnn_explains_weights_that_it_cannot_get(tmp_path, monkeypatch):
    detection = pytest.importorskip("torchvision.models.detection")

    def offline(*arguments, **keywords):
        raise OSError("no route")

    monkeypatch.setattr(detection.MaskRCNN_ResNet50_FPN_Weights, "get_state_dict", offline)
    (tmp_path / "page.pth").write_text("<html>")
    for model, words in ((None, "give it as --model"), (tmp_path / "page.pth", "not a PyTorch file")):
        with pytest.raises(SpanielError, match=words):
            load_segmenter("mask-rcnn", model)


def test_sam_is_prompted_by_the_click_and_by_each_book(monkeypatch):
    def block(x0, y0, x1, y1):
        mask = np.zeros((120, 160), bool)
        mask[y0:y1, x0:x1] = True
        return mask

    class Sam:
        def encode(self, image):
            return None

        def masks(self, encoded, prompt):
            letter, spine, row = block(48, 48, 53, 53), block(45, 10, 56, 110), block(0, 10, 160, 110)
            return [block(*prompt)] if len(prompt) == 4 else [letter, row, spine]

    class Detector:
        labels = ("ball", "book")

        def detect(self, image, masks=False):
            return [Detection("book", 0.9, (10, 10, 20, 100)), Detection("ball", 0.9, (90, 90, 99, 99))]

    monkeypatch.setattr(large_segmenters, "Sam", Sam)
    masks = large_segmenters.PromptedSam(BookDetector(Detector()), (50, 50))(
        np.zeros((120, 160, 3), np.uint8)
    )
    assert [mask.sum() for mask in masks] == [1100, 900]
