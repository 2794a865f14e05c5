"""Replay a run from its log. Nothing else in the folder is read, and nothing in it is changed or run."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.log import read_log
from spaniel.formats.run_folder import LOG
from spaniel.geometry import Array
from spaniel.view.moment import Timeline

_SPEEDS = 0.1, 1000.0
_VIDEO_SECONDS = 45.0
_LONGEST = 7 * 86400.0


def replay(
    folder: Path | str,
    *,
    html: Path | str | None = None,
    video: Path | str | None = None,
    speed: float | None = None,
    port: int = 8080,
    serving: Callable[[dict[str, Any]], None] = lambda summary: None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Write a run as an HTML file, a video or both; with neither, serve it until Ctrl-C. Returns a summary.

    Args:
        folder: a run folder, or its log.
        speed: how many times faster than the robot the video runs; by default so that it takes at most 45 s.
        serving: called with the summary, whose `url` is the page's, once that is up.
        progress: called with the frames of the video that are done, and their total.
    """
    from spaniel.view.video import check_video_path, write_video

    timeline = read_timeline(Path(folder))
    end = timeline.last.end
    summary: dict[str, Any] = {
        "outcome": end and end.outcome,
        "seconds": timeline.seconds,
        "failures": to_builtins(end.result.get("failures", [])) if end else [],
    }
    if speed is not None and not _SPEEDS[0] <= speed <= _SPEEDS[1]:
        raise SpanielError(f"--speed is {speed:g}, but must be from {_SPEEDS[0]:g} to {_SPEEDS[1]:g}.")
    if video is not None:
        check_video_path(Path(video))
    if html is not None:
        summary["html"] = str(_write_html(Path(html), timeline))
    if video is not None:
        speed = speed or max(2.0, -(-timeline.seconds // _VIDEO_SECONDS))
        write_video(Path(video), _frames(timeline, speed, progress))
        summary["video"] = str(video)
    if html is None and video is None:
        from spaniel.view.replay import Replay

        page = Replay(timeline, port)
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
            stack.callback(page.server.stop)
            serving(summary := summary | {"url": page.server.url})
            page.serve()
    return summary


def read_timeline(path: Path) -> Timeline:
    if not path.exists():
        raise BadFileError(path, "no such folder; name the folder that a run left")
    log = path / LOG if path.is_dir() else path
    if not log.is_file():
        raise BadFileError(path, f"has no {LOG}; name the folder that `spaniel run` or `spaniel shelf` left")
    if not (logged := [message for message in read_log(log) if 0 <= message.t < _LONGEST]):
        raise BadFileError(log, "holds nothing that can be read")
    return Timeline(logged)


def _write_html(path: Path, timeline: Timeline) -> Path:
    from spaniel.view.replay import as_html

    if path.exists():
        raise BadFileError(path, "already exists and is never overwritten; choose a new name")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_text(as_html(timeline), encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


def _frames(timeline: Timeline, speed: float, progress: Callable[[float, float], None]) -> Iterator[Array]:
    from spaniel.view.film import film, frame_times

    total = len(frame_times(timeline, speed))
    for done, image in enumerate(film(timeline, speed), 1):
        progress(done, total)
        yield image
