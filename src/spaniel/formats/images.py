"""Image and video files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from spaniel.errors import BadFileError, LimitError
from spaniel.geometry import Array

MAX_PIXELS = 50_000_000
IMAGE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"}


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise LimitError(str(path), picture.width * picture.height, MAX_PIXELS, "pixels")
            yield picture
    except Image.DecompressionBombError as error:
        raise BadFileError(path, f"is past the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise BadFileError(path, "not an image in a known format, such as JPEG or PNG") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise BadFileError(path, getattr(error, "strerror", None) or f"corrupt image ({error})") from error


def image_size(path: str | Path) -> tuple[int, int]:
    """The width and height that `read_image` would give, from the file's header."""
    with _opened(path) as picture:
        sideways = picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (picture.height, picture.width) if sideways else picture.size


def read_image(path: str | Path) -> Array:
    """uint8 RGB (H, W, 3), as a viewer shows it: turned by its EXIF tag, and on white where transparent."""
    with _opened(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith(("I", "F")):
            return np.repeat(_eight_bits(np.asarray(picture))[..., None], 3, axis=2)
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        return np.array(picture.convert("RGB"))


def _eight_bits(grey: Array) -> Array:
    """Cameras store 10 or 12 bits in a 16-bit file, so white is the top of the bits that are in use."""
    grey = np.nan_to_num(grey, posinf=0).clip(0)
    brightest = float(grey.max())
    fraction = grey.dtype.kind == "f" and brightest <= 1
    white = (
        1 if fraction else next((2**bits - 1 for bits in (8, 10, 12, 16) if brightest < 2**bits), brightest)
    )
    return np.rint(grey * (255 / white)).astype(np.uint8)


def write_image(path: Path, image: Array) -> None:
    """Save an RGB or grey image in the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, quality=95, compress_level=2)


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and below it, in order of name. Hidden files and folders are passed over."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def video_frames(path: Path) -> Iterator[tuple[float, Array]]:
    """Each frame's time in seconds, and its RGB image."""
    import cv2

    path.open("rb").close()  # OpenCV does not say why a file cannot be opened.
    video = cv2.VideoCapture(str(path.absolute()))
    try:
        if (
            pixels := video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT)
        ) > MAX_PIXELS:
            raise LimitError(str(path), pixels, MAX_PIXELS, "pixels")
        more, frame = video.read()
        if not more:
            raise BadFileError(path, "holds no video frame that can be decoded")
        while more:
            yield video.get(cv2.CAP_PROP_POS_MSEC) / 1000, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            more, frame = video.read()
    finally:
        video.release()
