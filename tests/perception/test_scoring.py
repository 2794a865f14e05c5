import pytest

from spaniel import Detection
from spaniel.perception.scoring import Answered, average_precision, mistakes

A, B, TINY = (0, 0, 20, 20), (50, 50, 70, 70), (90, 90, 94, 94)


def test_precision_matches_a_calculation_by_hand():
    # The false box comes first, and the true one overlaps by 0.77: right at 6 of the 10 thresholds.
    found = [Detection("mug", 0.9, B), Detection("mug", 0.8, (0, 0, 20, 26))]
    image = Answered([Detection("mug", 1, A)], found)
    figures = average_precision([image])
    assert (figures["map50"], figures["map50_95"]) == pytest.approx((0.5, 0.3))
    assert mistakes(image) == (0, 1)


def test_labels_and_small_objects_can_be_left_out():
    images = [Answered([Detection("mug", 1, A), Detection("mug", 1, TINY)], [Detection("plate", 0.9, A)])]
    assert average_precision(images)["map50"] == 0
    assert average_precision(images, any_class=True, smallest=8)["map50"] == 1


def test_no_detection_scores_zero():
    assert average_precision([Answered([Detection("mug", 1, A)], [])])["map50"] == 0
