"""The videos of a whole report."""

from pathlib import Path
from tempfile import TemporaryDirectory

import spaniel


def film(folder: Path, seed: int) -> None:
    """Film one errand and one retrieval by the UR5e, unless their videos are there already."""
    with TemporaryDirectory(prefix="spaniel-") as scratch:
        if not (video := folder / "a book and a ball.mp4").exists():
            run = spaniel.run_mission(out=Path(scratch, "run"), find="book:red,ball", scatter=2, seed=seed)
            spaniel.replay(run["folder"], video=video)
        if not (video := folder / "a full shelf.mp4").exists():
            spaniel.shelf(look="library", seed=seed, video=video, out=Path(scratch, "shelf"))
