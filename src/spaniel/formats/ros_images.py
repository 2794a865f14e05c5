"""Pictures and depth, from and to ROS messages. Nothing here knows of files."""

import io
import re
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image

from spaniel.errors import LimitError, SpanielError
from spaniel.formats import ros_types
from spaniel.formats.images import MAX_PIXELS
from spaniel.geometry import Array

_ENCODINGS: dict[str, tuple[str, int, int | None]] = {  # The type of a value, the channels, the way to RGB.
    "rgb8": ("u1", 3, None),
    "rgb16": ("u2", 3, None),
    "bgr8": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "bgr16": ("u2", 3, cv2.COLOR_BGR2RGB),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2RGB),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "mono8": ("u1", 1, None),
    "8uc1": ("u1", 1, None),
    "mono16": ("u2", 1, None),
    "16uc1": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    **{
        f"bayer_{pattern}{8 * size}": (f"u{size}", 1, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
        for size in (1, 2)
    },
}
_DEPTH_HEADER = struct.Struct("<iff")
_JPEG_QUALITY = 92


def is_depth(topic: str, message: Any) -> bool:
    """Whether an Image or CompressedImage holds distances, even in a form that `depth_of` refuses."""
    kind = _kind(message)
    if kind.startswith(("16uc1", "32fc1")) or "compresseddepth" in kind:
        return True
    named = re.search(r"(^|[/_])depth([/_]|$)", topic) and not re.search(
        r"rgb|infra|/ir|/color/|depth_cam", topic
    )
    return bool(named) and not kind.startswith(("rgb", "bgr"))


def image_of(message: Any) -> Array:
    """uint8, RGB (H, W, 3) or grey (H, W), from an Image or a CompressedImage."""
    kind = _kind(message)
    if hasattr(message, "encoding"):
        pixels, conversion = _raw(message), _ENCODINGS[kind][2]
    else:
        pixels = _unpacked(message.data, kind)
        conversion = cv2.COLOR_BGR2RGB if pixels.ndim == 3 else None
        if pixels.ndim == 2 and (source := kind.partition(";")[0]).startswith("bayer"):
            conversion = _ENCODINGS.get(source, ("", 0, None))[2]
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max(float(pixels.max()), 1.0))
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(message: Any) -> Array:
    """float32 metres, 0 for no reading, from an Image, a CompressedImage or compressedDepth."""
    kind = _kind(message)
    if "rvl" in kind:
        raise SpanielError(
            "RVL-compressed depth is not supported; record it with compressedDepth's png format"
        )
    if hasattr(message, "encoding"):
        values = _raw(message)
    elif "compresseddepth" in kind and bytes(message.data[:4]) != b"\x89PNG":
        values = _unpacked(message.data[_DEPTH_HEADER.size :], kind)
        if kind.startswith("32fc1") and values.dtype == np.uint16:
            _, scale, shift = _DEPTH_HEADER.unpack_from(message.data)
            with np.errstate(all="ignore"):
                values = np.where(values > 0, scale / (values.astype(np.float32) - shift), 0.0)
    else:
        values = _unpacked(message.data, kind)
    if values.dtype == np.uint8 or values.ndim != 2:
        raise SpanielError(
            f'8-bit depth ("{kind}") holds no distances; record the raw or the compressedDepth topic'
        )
    if values.dtype == np.uint16:
        values = np.where(values == 65535, 0, values) / np.float32(1000)
    return np.where(np.isfinite(values) & (values > 0), values, 0).astype(np.float32)


def _kind(message: Any) -> str:
    return str(message.encoding if hasattr(message, "encoding") else message.format).lower()


def _raw(message: Any) -> Array:
    if _kind(message) not in _ENCODINGS:
        raise SpanielError(f'the image encoding "{message.encoding}" is not supported')
    value, channels, _ = _ENCODINGS[_kind(message)]
    height, width = message.height, message.width
    if height * width > MAX_PIXELS:
        raise LimitError("an image", height * width, MAX_PIXELS, "pixels")
    data, row = np.frombuffer(message.data, np.uint8), width * channels * int(value[1])
    step = len(data) // max(height, 1)
    if not 0 < row <= step or not height or (channels == 2 and width % 2):
        raise SpanielError(f"{len(data)} bytes do not make a {width} x {height} {message.encoding} image")
    rows = np.ascontiguousarray(data[: step * height].reshape(height, step)[:, :row])
    pixels = rows.view((">" if message.is_bigendian else "<") + value).astype(value, copy=False)
    return pixels.reshape(height, width, channels) if channels > 1 else pixels


def _unpacked(data: Any, kind: str) -> Array:
    """Pixels in OpenCV's channel order. Pillow reads them, since it tells the size before it decodes."""
    try:
        with Image.open(io.BytesIO(data)) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise LimitError("an image", picture.width * picture.height, MAX_PIXELS, "pixels")
            if picture.mode in ("L", "I;16", "F"):
                return np.asarray(picture)
            return cv2.cvtColor(np.asarray(picture.convert("RGB")), cv2.COLOR_RGB2BGR)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SpanielError(f'a compressed image ("{kind}") is not a whole JPEG, PNG or TIFF') from error


def jpeg_message(head: Any, image: Array) -> Any:
    """A CompressedImage of an RGB or grey image."""
    pixels = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return ros_types.build(ros_types.COMPRESSED_IMAGE, header=head, format="jpeg", data=data.ravel())


def depth_message(head: Any, depth: Array) -> Any:
    """A 16UC1 Image in millimetres."""
    millimetres = np.where((depth > 0) & (depth < 65.5), np.rint(depth * 1000), 0).astype("<u2")
    height, width = depth.shape
    return ros_types.build(
        ros_types.IMAGE,
        header=head,
        height=height,
        width=width,
        encoding="16UC1",
        is_bigendian=0,
        step=2 * width,
        data=millimetres.ravel().view(np.uint8),
    )
