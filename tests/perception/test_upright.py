import math

import cv2
import numpy as np
import pytest

from spaniel import Detection, Intrinsics, Pose
from spaniel.geometry import rotation_about
from spaniel.perception.upright import detect_in_frame, quarter_turns
from spaniel.robot import Frame


class Brightest:
    labels = ("spot",)

    def detect(self, image, masks=False):
        self.seen = image
        x, y, width, height = cv2.boundingRect(image)
        return [Detection("spot", 1.0, (x, y, x + width, y + height), image > 0)]


def picture(T_world_camera, intrinsics):
    """Of a patch that hangs above and to the right of the line of sight."""
    corners = T_world_camera.inverse().apply([[2, -0.2, 0.2], [2, -0.6, 0.4]])
    (x0, y0), (x1, y1) = np.sort(np.rint(intrinsics.project(corners)).astype(int), axis=0)
    image = np.zeros((intrinsics.height, intrinsics.width), np.uint8)
    image[y0:y1, x0:x1] = 255
    return image, (x0, y0, x1, y1)


@pytest.mark.parametrize("quarters", range(4))
def test_a_rolled_camera_shows_the_detector_an_upright_image(quarters):
    level = Pose.looking_at((0, 0, 0), (1, 0, 0))
    rolled, lens = level @ Pose(rotation_about("z", quarters * math.pi / 2)), Intrinsics.centred(64, 48, 50)
    (image, box), detector = picture(rolled, lens), Brightest()
    (found,) = detect_in_frame(detector, Frame("side", 0.0, lens, rolled, image), masks=True)
    upright, _ = picture(level, Intrinsics.centred(*detector.seen.shape[::-1], 50))
    assert (detector.seen == upright).all()
    assert found.box == box
    assert (found.mask == (image > 0)).all()


def test_a_camera_that_looks_down_is_not_turned():
    assert quarter_turns(Pose.looking_at((0, 0, 1), (0.1, 0, 0)) @ Pose(rotation_about("z", 1.5))) == 0
