"""Make the README's two animations from Spaniel's own videos: `python docs/media/make.py [mission|shelf]`."""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
from PIL import Image

import spaniel


def mission(scratch: Path, video: Path) -> None:
    print(spaniel.run_mission(scatter=4, seed=3, out=scratch / "run")["outcome"])
    spaniel.replay(scratch / "run", video=video, speed=14)


def shelf(scratch: Path, video: Path) -> None:
    spaniel.shelf(video=video, speed=5, out=scratch / "run")


for make in (mission, shelf):
    if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            make(Path(folder), video := Path(folder, "video.mp4"))
            with av.open(str(video)) as file:
                every_other = islice(file.decode(video=0), 0, None, 2)
                frames = [one.to_image().resize((640, 360), Image.Resampling.LANCZOS) for one in every_other]
        animation = Path(__file__).with_name(f"{make.__name__}.webp")
        frames[0].save(animation, save_all=True, append_images=frames[1:], duration=67, loop=0, quality=40)
