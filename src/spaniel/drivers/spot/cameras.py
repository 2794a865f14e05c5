"""Spot's image sources, as `Camera`s."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import bosdyn.client
import cv2
import numpy as np
from bosdyn.api.image_pb2 import Image, ImageRequest, ImageSource
from bosdyn.client.image import ImageClient

from spaniel.drivers.spot.link import Link
from spaniel.drivers.spot.reply import Reply
from spaniel.drivers.spot.session import Session, SpotError, explained
from spaniel.formats.ros_messages import camera_from_matrices
from spaniel.formats.spot_messages import WORLD, WRIST, seconds_of, transform
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.robot import Frame, spot

_ON_BODY = ("frontleft", "frontright", "left", "right", "back")
VISUAL_SOURCES = {"hand": "hand_color_image"} | {name: f"{name}_fisheye_image" for name in _ON_BODY}
DEPTH_SOURCES = {"hand": "hand_depth"} | {name: f"{name}_depth" for name in _ON_BODY}
_JPEG_QUALITY = 90
_COLOUR_FIRST = (Image.PIXEL_FORMAT_RGB_U8, Image.PIXEL_FORMAT_GREYSCALE_U8)


def sources_of(session: Session) -> dict[str, Any]:
    with explained("list the cameras"):
        sources = session.client(ImageClient).list_image_sources(timeout=session.patience.connecting)
    return {source.name: source for source in sources}


class SpotCamera:
    """Its lens and mount come from a first image.

    Attributes:
        newest: the ImageResponse behind the last frame.
    """

    def __init__(self, session: Session, name: str, source: Any, link: Link | None = None) -> None:
        client, self._name = session.client(ImageClient), name
        self.on_hand, self._depth = name == "hand", source.image_type == ImageSource.IMAGE_TYPE_DEPTH
        request = ImageRequest(image_source_name=source.name, image_format=Image.FORMAT_RAW)
        if not self._depth:
            request.image_format, request.quality_percent = Image.FORMAT_JPEG, _JPEG_QUALITY
            listed = [each for each in _COLOUR_FIRST if each in source.pixel_formats]
            request.pixel_format = listed[0] if listed else Image.PIXEL_FORMAT_UNKNOWN
            request.fallback_formats.extend(listed[1:])
        with explained(f'get an image from "{source.name}"'):
            (self.newest,) = client.get_image([request], timeout=session.patience.connecting)
        self._reply = Reply(lambda: client.get_image_async([request], timeout=session.patience.reply), link)
        try:
            self.intrinsics, self.T_mount_camera = self._frame(self.newest).intrinsics, self._mount()
        except (KeyError, ValueError) as error:
            raise SpotError(f'The image from "{source.name}" cannot be used: {error.args[0]}.') from None

    def capture(self) -> Frame | None:
        with suppress(bosdyn.client.Error, KeyError, ValueError):
            for response in self._reply.get() or ():
                frame, self.newest = self._frame(response), response
                return frame
        return None

    def _mount(self) -> Pose:
        snapshot, sensor = self.newest.shot.transforms_snapshot, self.newest.shot.frame_name_image_sensor
        if not self.on_hand:
            return transform(snapshot, "body", sensor)
        wrist = WRIST if WRIST in snapshot.child_to_parent_edge_map else WRIST.removeprefix("arm0.")
        return transform(snapshot, wrist, sensor).shifted([-spot.WRIST_TO_HAND, 0, 0])

    def _frame(self, response: Any) -> Frame:
        shot, lens = response.shot, intrinsics_of(response)
        pose = transform(shot.transforms_snapshot, WORLD, shot.frame_name_image_sensor)
        frame = Frame(self._name, seconds_of(shot.acquisition_time), lens, pose)
        if not self._depth:
            return replace(frame, image=_picture(shot.image))
        raw = np.frombuffer(shot.image.data, "<u2").reshape(lens.height, lens.width)
        if not self.on_hand:  # Mapping needs no more than every other pixel.
            raw, lens = raw[::2, ::2], lens.thinned()
        depth = np.where(raw == 65535, 0, raw) / np.float32(response.source.depth_scale or 1000.0)
        return replace(frame, intrinsics=lens, depth=depth)


def intrinsics_of(response: Any) -> Intrinsics:
    """The lens of an ImageResponse. Some sources list another size than their images have."""
    source, image = response.source, response.shot.image
    if (kind := source.WhichOneof("camera_models")) is None:
        raise ValueError("it has no camera model")
    lens = getattr(source, kind).intrinsics
    pinhole = lens if kind == "pinhole" else lens.pinhole_intrinsics
    focal, centre = pinhole.focal_length, pinhole.principal_point
    names = {"pinhole": "", "pinhole_brown_conrady": "k1 k2 p1 p2 k3", "kannala_brandt": "k1 k2 k3 k4"}[kind]
    matrix = [focal.x, 0, centre.x, 0, focal.y, centre.y, 0, 0, 1]
    distortion, model = [getattr(lens, name) for name in names.split()], kind * (kind == "kannala_brandt")
    return camera_from_matrices((image.cols, image.rows), matrix, distortion, model, (), (), False)[0]


def _picture(image: Any) -> Array:
    data = np.frombuffer(image.data, np.uint8)
    if image.format == Image.FORMAT_RAW:
        return data.reshape(image.rows, image.cols, -1)[..., :3].squeeze().copy()
    if not len(data) or (pixels := cv2.imdecode(data, cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("it is not a whole JPEG")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
