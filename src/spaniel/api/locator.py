"""The object map for a few lines of Python."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from spaniel.errors import SpanielError
from spaniel.geometry import Intrinsics, Pose
from spaniel.localization.object_map import MapObject, ObjectMap
from spaniel.perception.boxes import as_box
from spaniel.perception.detection import Detection
from spaniel.robot.frame import Frame


class Locator:
    """Takes boxes and a pose for each frame, and says at any time where the objects are.

    locator = Locator(Intrinsics(640, 480, 552, 552, 320, 240))
    for pose, boxes in frames: locator.add(pose, boxes)
    print(locator.objects())
    """

    def __init__(self, camera: Intrinsics, method: str = "consensus", *, forget: bool = False) -> None:
        if not min(camera.width, camera.height, camera.fx, camera.fy) > 0:
            raise SpanielError("The camera's width, height, fx and fy must be above zero.")
        self._camera, self._map, self._frames = camera, ObjectMap(method, forget=forget), 0

    def add(
        self,
        pose: Pose | ArrayLike,
        boxes: Iterable[Detection | tuple[str, float, Sequence[float]]],
        time: float | None = None,
    ) -> None:
        """Take in one frame.

        Args:
            pose: world from the optical frame, as a `Pose`, a 4 x 4 matrix or x y z qx qy qz qw.
            boxes: each a `Detection`, or (label, score, (x0, y0, x1, y1)) in pixels.
            time: in seconds. With it, frames of a fast camera that show nothing new are skipped.
        """
        try:
            found = [
                box
                if isinstance(box, Detection)
                else Detection(str(box[0]), float(box[1]), as_box(np.asarray(box[2])))
                for box in boxes
            ]
        except (TypeError, ValueError, LookupError) as error:
            raise SpanielError("Give each box as (label, score, (x0, y0, x1, y1)).") from error
        self._frames += 1
        frame = Frame("camera", self._frames if time is None else time, self._camera, _as_pose(pose))
        self._map.observe(frame, found)

    def objects(self) -> list[MapObject]:
        """Each has a `label`, `position`, `sigma`, `size` and `sightings`."""
        return self._map.objects()


def _as_pose(pose: Pose | ArrayLike) -> Pose:
    if isinstance(pose, Pose):
        return pose
    numbers = np.array(pose, float)
    if numbers.shape in ((4, 4), (3, 4)):
        return Pose(numbers[:3, :3], numbers[:3, 3])
    if numbers.shape == (7,):
        return Pose.from_xyzw(numbers[:3], numbers[3:] if numbers[3:].any() else [np.nan] * 4)
    raise SpanielError(
        f"A pose is a 4 x 4 matrix or x y z qx qy qz qw, not an array of shape {numbers.shape}."
    )
