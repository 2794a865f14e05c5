"""Frames, objects and books as the messages that the log and the page take."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from spaniel.formats import messages
from spaniel.formats.messages import Marker, Picture
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.localization.crossings import GAP, Crossings
from spaniel.localization.localizer import Localizer, MapObject
from spaniel.localization.ranging import centre_ray
from spaniel.manipulation.shelf.spines import Spine
from spaniel.mission.events import Read
from spaniel.perception.detection import Detection
from spaniel.perception.upright import quarter_turns
from spaniel.robot import Frame

_PICTURE_SIDE = 320
_MOST_CROSSINGS = 600
_LONGEST_RAY = 6.0


def reading(read: Read) -> str:
    holds = " and ".join(entry.label for entry in read.books) or "none that is wanted"
    rows = read.case.rows
    return f"Read bookcase {read.number}: {sum(map(len, rows))} books in {len(rows)} rows, with {holds}"


def book(spine: Spine, target: bool, T_run_deck: Pose | None = None) -> messages.Book:
    a, b, c, d = (T_run_deck or Pose()).apply(spine.corners()).round(4).tolist()
    red, green, blue = (255 * spine.colour).clip(0, 255).astype(int).tolist()
    return messages.Book((a, b, c, d), (red, green, blue), target)


def marker(entry: MapObject, status: str, floor: float = 0.0) -> Marker:
    x, y, z = entry.position.tolist()
    position = round(x, 3), round(y, 3), round(z - floor, 3)
    sigma, size = round(min(entry.sigma, 100.0), 3), round(min(entry.size, 100.0), 3)
    return Marker(int(entry.id), entry.label, position, sigma, size, status)


def look(
    t: float,
    frame: Frame,
    found: Sequence[Detection],
    entries: Iterable[MapObject],
    floor: float | None = None,
) -> messages.Look:
    """Each ray ends at the entry that it points at, or else at the floor or after a few metres."""
    eye, ends = frame.T_world_camera.position, []
    offsets = np.array([entry.position - eye for entry in entries]).reshape(-1, 3)
    distances = np.linalg.norm(offsets, axis=1)
    for one in found:
        direction = centre_ray(frame, one)
        aimed = distances[offsets @ direction > 0.998 * distances]
        down = (floor - eye[2]) / direction[2] if floor is not None and direction[2] < 0 else _LONGEST_RAY
        ends.append(
            eye
            + direction * (aimed.min() if len(aimed) else 1.0 if floor is None else min(down, _LONGEST_RAY))
        )
    start, *tips = (np.array([eye, *ends]) - (0, 0, floor or 0.0)).round(3).tolist()
    return messages.Look(t, frame.camera, start, tips)


def crossings(t: float, localizer: Localizer, floor: float = 0.0) -> messages.Crossings | None:
    """An even sample of them, if the method has any."""
    if not isinstance(localizer, Crossings):
        return None
    points, gaps = localizer.crossings()
    rows = np.column_stack([points - (0, 0, floor), gaps / GAP])[:: len(gaps) // _MOST_CROSSINGS + 1]
    return messages.Crossings(t, rows.round(3).tolist())


def picture(
    t: float,
    camera: str,
    image: Array,
    found: Sequence[Detection] = (),
    turns: int = 0,
    side: int = _PICTURE_SIDE,
    lens: Intrinsics | None = None,
) -> Picture:
    """The image is reduced, and then given so many anticlockwise quarter turns.

    Boxes are in its own pixels, or else in those of `lens`.
    """
    height, width = image.shape[:2]
    if (scale := side / max(height, width)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    jpeg = cv2.imencode(".jpg", np.rot90(image, turns), (cv2.IMWRITE_JPEG_QUALITY, 70))[1].tobytes()
    boxes = []
    width, height = (lens.width, lens.height) if lens else (width, height)
    for one in found:
        x0, y0, x1, y1 = (np.divide(one.box, (width, height, width, height))).round(4).tolist()
        for _ in range(turns):
            x0, y0, x1, y1 = y0, 1 - x1, y1, 1 - x0
        boxes.append((one.label, round(float(one.score), 2), x0, y0, x1, y1))
    return Picture(t, {"sec": int(t), "nsec": int(t % 1 * 1e9)}, camera, "jpeg", jpeg, boxes)


def upright_picture(t: float, frame: Frame, found: Sequence[Detection], margin: bool = True) -> Picture:
    assert frame.image is not None
    message = picture(
        t, frame.camera, frame.image, found, quarter_turns(frame.T_world_camera), lens=frame.intrinsics
    )
    message.margin = margin
    return message
