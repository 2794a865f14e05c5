"""The one object map, for recordings and missions alike."""

from collections.abc import Sequence

import numpy as np

from spaniel.localization.localizer import Cast, Localizer, MapObject, View
from spaniel.perception.detection import Detection
from spaniel.plugins import resolve
from spaniel.robot.frame import Frame

__all__ = ["METHODS", "MapObject", "ObjectMap"]

METHODS = {
    "consensus": "spaniel.localization.surface:RayCast",
    "raycast": "spaniel.localization.surface:RayCast",
}


class ObjectMap:
    """Where things are, from boxes and camera poses. Its state is plain data, so it can be pickled."""

    def __init__(self, method: str = "consensus") -> None:
        self._localizer: Localizer = resolve("localization method", method, METHODS)()
        self._discarded: list[MapObject] = []
        self._objects: list[MapObject] | None = None

    def observe(
        self,
        frame: Frame,
        detections: Sequence[Detection],
        cast: Cast | None = None,
        *,
        floor: float | None = None,
    ) -> None:
        """Take in every frame on which the detector ran: an empty one is evidence too."""
        self._localizer.observe(View(frame, detections, cast, floor))
        self._objects = None

    def objects(self, confirmed_only: bool = True) -> list[MapObject]:
        if self._objects is None:
            self._objects = [entry for entry in self._localizer.objects() if not self._is_discarded(entry)]
        return [entry for entry in self._objects if entry.confirmed or not confirmed_only]

    def remove(self, id: int) -> None:
        """Forget an object that was picked up or is gone. Only fresh sightings can make an entry there."""
        self._localizer.remove(id)
        self._objects = None

    def discard(self, id: int) -> None:
        """Hide an object for good, even when it is seen again."""
        self._discarded += [entry for entry in self.objects(False) if entry.id == id]
        self._objects = None

    def _is_discarded(self, entry: MapObject) -> bool:
        return any(
            entry.id == old.id or np.linalg.norm(entry.position - old.position) < old.size / 2
            for old in self._discarded
        )
