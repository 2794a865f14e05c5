"""`spaniel view`."""

import sys
from pathlib import Path
from typing import Any

from spaniel.cli.output import JsonFlag, print_json
from spaniel.cli.watching import Port, say


def view(
    folder: Path,
    /,
    *,
    html: Path | None = None,
    video: Path | None = None,
    speed: float | None = None,
    port: Port = 8080,
    json: JsonFlag = False,
) -> int:
    """Replay a run on a page with a time slider, or write it as a file to send.

    Example: `spaniel view runs/office --html office.html`

    Args:
        folder: The folder that `spaniel run` or `spaniel shelf` left, or its log.mcap.
        html: Write one file that replays it in any browser, with no server.
        video: Write an MP4 file.
        speed: How many times faster than the robot the video runs; by default so that it takes at most 45 s.
    """
    from spaniel.api.replay import replay
    from spaniel.view.progress import progress_bar

    def serving(summary: dict[str, Any]) -> None:
        say(f"Replaying at {summary['url']} until Ctrl-C.")
        if json:
            print_json(summary)
            sys.stdout.flush()

    if html is None and video is None:
        replay(folder, speed=speed, port=port, serving=serving)
        return 0
    with progress_bar("view") as progress:
        summary = replay(folder, html=html, video=video, speed=speed, progress=progress)
    if json:
        print_json(summary)
    else:
        print("Wrote", " and ".join(summary[key] for key in ("html", "video") if key in summary))
    return 0
