"""A detector of your own, for an object of your own: python examples/own_detector.py

On the command line, name it as --model module:MagentaDetector.
"""

import cv2

import spaniel


class MagentaDetector:
    """Boxes are enough: the grasp finds the outline in depth."""

    labels = ("eraser",)
    needs_colour = True  # So the grey cameras do not count as having searched.

    def detect(self, image, masks=False):
        patches = cv2.inRange(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), (146, 215, 50), (154, 255, 255))
        boxes = cv2.connectedComponentsWithStats(patches)[2][1:].tolist()
        return [
            spaniel.Detection("eraser", 0.9, (x, y, x + w, y + h)) for x, y, w, h, area in boxes if area > 20
        ]


if __name__ == "__main__":
    eraser = {"parts": [{"shape": "box", "size": [0.08, 0.04, 0.045], "colour": [1, 0, 1]}], "mass": 0.06}
    result = spaniel.run_mission(
        find="eraser=1", scatter=8, objects={"eraser": eraser}, detector=MagentaDetector()
    )
    print(result["outcome"], "- see", result["folder"])
