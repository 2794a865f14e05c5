"""The image service: sideways cameras, grey ones, and depth in several scales."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from bosdyn.api.image_pb2 import Image, ImageResponse, ImageSource

from spaniel.formats.spot_messages import WORLD, WRIST, time_fields
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.mission.events import Looked
from spaniel.sim import spot_model
from spaniel.sim.camera import CameraMount, SimCamera
from spaniel.sim.physics import body_pose
from spaniel.sim.virtual_spot.machine import T_HAND_WRIST, T_ODOM_VISION, Fields, Machine, snapshot_of

_GREY, _RGB, _DEPTH = Image.PIXEL_FORMAT_GREYSCALE_U8, Image.PIXEL_FORMAT_RGB_U8, Image.PIXEL_FORMAT_DEPTH_U16
_PIXEL_FORMATS = {"colour": [_RGB, _GREY], "grey": [_GREY], "depth": [_DEPTH]}


@dataclass(frozen=True)
class _Source:
    camera: SimCamera
    kind: str
    sensor: str
    depth_scale: float = 0.0
    """As it is listed. Where a real robot lists none, the values are millimetres."""

    @property
    def encodings(self) -> list[int]:
        return [Image.FORMAT_RAW] if self.kind == "depth" else [Image.FORMAT_JPEG, Image.FORMAT_RAW]


class Images:
    def __init__(self, machine: Machine, rng: np.random.Generator) -> None:
        self._machine, world = machine, machine.world

        def extra(mount: CameraMount, sensor: str, scale: float = 0.0, **changes: Any) -> _Source:
            mount = replace(mount, **changes)
            camera = SimCamera(world.physics, world.renderer, mount, rng, world.spot.base.T_world_scene)
            return _Source(camera, mount.kind, sensor, scale)

        colour, tof = "hand_color_image_sensor", "hand_depth_sensor"
        self._sources = {
            "hand_color_image": _Source(world.spot.cameras["hand"], "colour", colour),
            "hand_depth": _Source(world.spot.depth_cameras["hand"], "depth", tof, 1000.0),
            "hand_image": extra(spot_model.HAND_DEPTH_CAMERA, tof, kind="grey"),
            "hand_color_in_hand_depth_frame": extra(spot_model.HAND_DEPTH_CAMERA, tof, kind="colour"),
            "hand_depth_in_hand_color_frame": extra(spot_model.HAND_CAMERA, colour, 1000.0, kind="depth"),
        }
        for visual, depth in zip(spot_model.BODY_CAMERAS, spot_model.DEPTH_CAMERAS, strict=True):
            name = visual.name
            self._sources |= {
                f"{name}_fisheye_image": _Source(world.spot.cameras[name], "grey", f"{name}_fisheye"),
                f"{name}_depth": extra(depth, name, 999.0),
                f"{name}_depth_in_visual_frame": extra(visual, f"{name}_fisheye", kind="depth"),
            }
        for name in ("hand_color_image", "back_depth"):  # Load the kernels before any client waits on them.
            self._sources[name].camera.capture()

    def list_image_sources(self, request: Any) -> Fields:
        return {
            "image_sources": [
                self._described(name, each.camera.intrinsics) for name, each in self._sources.items()
            ]
        }

    def get_image(self, request: Any) -> Fields:
        return {"image_responses": [self._image(each) for each in request.image_requests]}

    def _described(self, name: str, lens: Intrinsics) -> Fields:
        source = self._sources[name]
        model = {
            "focal_length": {"x": lens.fx, "y": lens.fy},
            "principal_point": {"x": lens.cx, "y": lens.cy},
        }
        return {
            "name": name,
            "cols": lens.width,
            "rows": lens.height,
            "depth_scale": source.depth_scale,
            "pinhole": {"intrinsics": model},
            "image_type": ImageSource.IMAGE_TYPE_DEPTH
            if source.kind == "depth"
            else ImageSource.IMAGE_TYPE_VISUAL,
            "pixel_formats": _PIXEL_FORMATS[source.kind],
            "image_formats": source.encodings,
        }

    def _image(self, request: Any) -> Fields:
        if (source := self._sources.get(request.image_source_name)) is None:
            return {"status": ImageResponse.STATUS_UNKNOWN_CAMERA}
        offered, ratio = _PIXEL_FORMATS[source.kind], request.resize_ratio or 1.0
        formats = [
            each
            for each in (request.pixel_format or offered[0], *request.fallback_formats)
            if each in offered
        ]
        if not formats:
            return {"status": ImageResponse.STATUS_UNSUPPORTED_PIXEL_FORMAT_REQUESTED}
        if (encoding := request.image_format or source.encodings[0]) not in source.encodings:
            return {"status": ImageResponse.STATUS_UNSUPPORTED_IMAGE_FORMAT_REQUESTED}
        if not 0.01 <= ratio <= 1:
            return {"status": ImageResponse.STATUS_UNSUPPORTED_RESIZE_RATIO_REQUESTED}
        if (frame := source.camera.capture()) is None:
            return {"status": ImageResponse.STATUS_IMAGE_DATA_ERROR}
        if frame.image is None:
            assert frame.depth is not None
            pixels = np.rint(frame.depth * (source.depth_scale or 1000.0)).astype("<u2")
        else:
            to_grey = frame.image.ndim == 3 and formats[0] == _GREY
            pixels = cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY) if to_grey else frame.image
        if source.camera is self._machine.world.spot.cameras[frame.camera]:
            self._machine.referee(Looked(frame, (), ()))
        if ratio < 1:
            way = cv2.INTER_NEAREST_EXACT if frame.image is None else cv2.INTER_AREA
            pixels = cv2.resize(pixels, None, fx=ratio, fy=ratio, interpolation=way)
        rows, columns = pixels.shape[:2]
        data = (
            pixels.tobytes() if encoding == Image.FORMAT_RAW else _jpeg(pixels, request.quality_percent or 75)
        )
        shot = {
            "acquisition_time": time_fields(self._machine.stamp(frame.time)),
            "transforms_snapshot": self._snapshot(source, frame.T_world_camera),
            "frame_name_image_sensor": source.sensor,
            "image": {
                "cols": columns,
                "rows": rows,
                "data": data,
                "format": encoding,
                "pixel_format": formats[0],
            },
        }
        described = self._described(request.image_source_name, frame.intrinsics.resized(columns, rows))
        return {"status": ImageResponse.STATUS_OK, "shot": shot, "source": described}

    def _snapshot(self, source: _Source, T_world_camera: Pose) -> Fields:
        """The frames as they stood at the exposure."""
        physics = self._machine.physics
        T_scene_body = body_pose(physics.exposure()[1], physics.model.body("body").id)
        frames = {
            WORLD: Pose(),
            "odom": T_ODOM_VISION.inverse(),
            "body": self._machine.world.spot.base.T_world_scene() @ T_scene_body,
            source.sensor: T_world_camera,
        }
        if source.camera.on_hand:
            frames[WRIST] = T_world_camera @ source.camera.T_mount_camera.inverse() @ T_HAND_WRIST
        return snapshot_of(frames)


def _jpeg(pixels: Array, quality: float) -> bytes:
    pixels = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(min(max(quality, 1), 100))])[
        1
    ].tobytes()
