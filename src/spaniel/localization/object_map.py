"""The one object map, for recordings and missions alike."""

import math
from collections.abc import Sequence

import numpy as np

from spaniel.errors import SpanielError
from spaniel.localization.absence import Absence
from spaniel.localization.localizer import Cast, Localizer, MapObject, View
from spaniel.localization.ranging import centre_ray
from spaniel.perception.detection import Detection
from spaniel.plugins import resolve
from spaniel.robot.frame import Frame

__all__ = ["METHODS", "MapObject", "ObjectMap"]

METHODS = {
    "consensus": "spaniel.localization.consensus:Consensus",
    "rays": "spaniel.localization.consensus:rays",
    "raycast": "spaniel.localization.surface:RayCast",
    "depth": "spaniel.localization.surface:Depth",
    "crossings": "spaniel.localization.crossings:Crossings",
}
_FARTHEST = 1e9
_KEPT_REMOVALS = 8


def usable_pose(frame: Frame) -> bool:
    pose = frame.T_world_camera
    return bool(np.abs(pose.position).max() < _FARTHEST and abs((pose.rotation**2).sum() - 3) < 0.1)


def usable_box(found: Detection, frame: Frame) -> bool:
    """Whether a box has an area, a score, and a place in or near the image. Anything NaN has not."""
    x0, y0, x1, y1 = found.box
    width, height = frame.intrinsics.width, frame.intrinsics.height
    return (
        -2 * width < x0 < min(x1, width)
        and 0 < x1 < 3 * width
        and -2 * height < y0 < min(y1, height)
        and 0 < y1 < 3 * height
        and 0 <= found.score < _FARTHEST
    )


class ObjectMap:
    """Where things are, from boxes and camera poses. Its state is plain data, so it can be pickled.

    `method` is one of `METHODS`, or a `module:callable` that returns a `Localizer`. With `forget`, an entry
    leaves the map when its place has been in plain view several times and nothing was there.
    """

    def __init__(self, method: str = "consensus", *, forget: bool = True) -> None:
        make = resolve("localization method", method, METHODS)
        try:
            self.localizer: Localizer = make()
        except TypeError as error:
            raise SpanielError(
                f'The localization method "{method}" must take no arguments: {error}'
            ) from error
        if not isinstance(self.localizer, Localizer):
            raise SpanielError(
                f'The localization method "{method}" must return a Localizer: '
                "an object with observe, objects and remove."
            )
        self._absence = Absence() if forget else None
        self._discarded: dict[int, MapObject] = {}
        self._removed: list[tuple[float, MapObject]] = []
        self._latest = -math.inf
        self._objects: list[MapObject] | None = None

    def observe(
        self,
        frame: Frame,
        detections: Sequence[Detection],
        cast: Cast | None = None,
        *,
        floor: float | None = None,
        most_drift: float = math.inf,
    ) -> None:
        """Take in every frame on which the detector ran: an empty one is evidence too.

        The other arguments are those of a `View`. Poses and boxes that are not numbers are passed over.
        """
        if not usable_pose(frame):
            return
        fresh = [
            found for found in detections if usable_box(found, frame) and not self._outdated(frame, found)
        ]
        view = View(frame, fresh, cast, floor, most_drift)
        self.localizer.observe(view)
        self._latest = max(self._latest, frame.time)
        self._objects = None
        if self._absence is not None:
            for id in self._absence.gone(view, self.objects(confirmed_only=False)):
                self.remove(id)

    def repeats(self, frame: Frame) -> bool:
        """Whether the method would pass over a frame, so that no detector need run on it."""
        return bool(getattr(self.localizer, "repeats", lambda frame: False)(frame))

    def objects(self, confirmed_only: bool = True) -> list[MapObject]:
        """The entries. An id vanishes when its entry is removed, or proves to be an older one seen again."""
        if self._objects is None:
            entries = self.localizer.objects()
            self._discarded |= {entry.id: entry for entry in entries if self._is_discarded(entry)}
            self._objects = [entry for entry in entries if entry.id not in self._discarded]
        return [entry for entry in self._objects if entry.confirmed or not confirmed_only]

    def remove(self, id: int) -> None:
        """Forget an object that was picked up or is gone. Only fresh sightings can make an entry there."""
        for entry in self.objects(confirmed_only=False):
            if entry.id == id:
                self.localizer.remove(id)
                self._removed = [*self._removed, (self._latest, entry)][-_KEPT_REMOVALS:]
                self._objects = None

    def discard(self, id: int) -> None:
        """Hide an object for good, even when it is seen again."""
        self._discarded |= {entry.id: entry for entry in self.objects(False) if entry.id == id}
        self._objects = None

    def _is_discarded(self, entry: MapObject) -> bool:
        return any(
            entry.id == old.id or math.dist(entry.position, old.position) < min(entry.size, old.size) / 2
            for old in self._discarded.values()
        )

    def _outdated(self, frame: Frame, found: Detection) -> bool:
        """Whether a late frame shows an object that has been removed since it was taken."""
        for time, entry in self._removed:
            if frame.time <= time:
                offset = entry.position - frame.T_world_camera.position
                if np.linalg.norm(np.cross(offset, centre_ray(frame, found))) < entry.size:
                    return True
        return False
