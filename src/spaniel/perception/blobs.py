"""A detector for worlds in which colour gives the class away."""

from collections.abc import Mapping

import cv2
import numpy as np

from spaniel.geometry import Array
from spaniel.perception.detection import Detection

_HUES = {"ball": 0.0, "cube": 230.0, "bottle": 125.0}
_HUE_TOLERANCE = 25.0
_LEAST_PIXELS = 16


class BlobDetector:
    """Reports each connected patch of a class's hue, in degrees. It sees nothing in a grey image."""

    needs_colour = True

    def __init__(self, hues: Mapping[str, float] = _HUES) -> None:
        self.labels = tuple(hues)
        self._class_of_hue = np.zeros(256, np.uint8)
        for number, hue in enumerate(hues.values(), 1):
            self._class_of_hue[:180][
                np.abs((2 * np.arange(180) - hue + 180) % 360 - 180) < _HUE_TOLERANCE
            ] = number

    def detect(self, image: Array, masks: bool = False) -> list[Detection]:
        if image.ndim == 2:
            return []
        hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
        vivid = cv2.inRange(hsv, np.array([0, 130, 40]), np.array([255, 255, 255]))
        classes = cv2.bitwise_and(cv2.LUT(cv2.extractChannel(hsv, 0), self._class_of_hue), vivid)
        detections = []
        for number, label in enumerate(self.labels, 1):
            patches = (classes == number).view(np.uint8)
            for outline in cv2.findContours(patches, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                x, y, width, height = cv2.boundingRect(outline)
                if (area := int(patches[y : y + height, x : x + width].sum())) < _LEAST_PIXELS:
                    continue
                mask = cv2.fillPoly(np.zeros_like(patches), [outline], 1).view(bool) if masks else None
                score = area / (area + _LEAST_PIXELS / 2)
                detections.append(Detection(label, score, (x, y, x + width, y + height), mask))
        return sorted(detections, key=lambda found: -found.score)
