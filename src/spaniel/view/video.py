"""MP4 files, written a frame at a time with no system library."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from spaniel.errors import BadFileError
from spaniel.geometry import Array

FRAME_RATE = 30


def check_video_path(path: Path) -> None:
    """Refuse a path that `write_video` would refuse, before the work of making the frames."""
    if path.suffix.lower() != ".mp4":
        raise BadFileError(path, "a video's name must end in .mp4")
    if path.exists():
        raise BadFileError(path, "already exists and is never overwritten; choose a new name")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    path.unlink()


def write_video(path: Path, frames: Iterable[Array], frame_rate: int = FRAME_RATE) -> int:
    """Encode uint8 RGB frames of one size as H.264 that browsers play. Returns their number.

    An odd last row or column is dropped, as the colour format demands. The file appears whole or not at all.
    """
    import av

    check_video_path(path)
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise BadFileError(path, "there is no frame to write")
    height, width = (side // 2 * 2 for side in first.shape[:2])
    partial, count = path.absolute().with_name(path.name + ".partial"), 0
    try:
        with av.open(str(partial), "w", "mp4", container_options={"movflags": "+faststart"}) as file:
            options = {"preset": "veryfast", "crf": "23"}
            stream = file.add_stream(
                "libx264", frame_rate, options, width=width, height=height, pix_fmt="yuv420p"
            )
            for image in chain([first], frames):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image[:height, :width]), "rgb24")
                file.mux(stream.encode(frame))
                count += 1
            file.mux(stream.encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count
