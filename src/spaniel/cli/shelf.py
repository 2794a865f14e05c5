"""`spaniel shelf`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spaniel.cli.output import JsonFlag, print_json
from spaniel.cli.watching import Port, ViewFlag, watching

Target = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def shelf(
    *,
    books: int = 12,
    look: str | None = None,
    layout: str = "front",
    arrangement: str = "closed",
    twins: int = 0,
    seed: int = 0,
    toy: bool = False,
    target: Target = None,
    strategy: str = "clearance",
    planner: str | None = None,
    segmenter: str | None = None,
    model: str | None = None,
    video: Path | None = None,
    view: ViewFlag = False,
    speed: float = 2.0,
    port: Port = 8080,
    out: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Take one book from a crowded shelf, in simulation.

    Example: `spaniel shelf --books 16 --target blue --video shelf.mp4`

    Args:
        books: How many stand in the working row.
        look: library (the default), office, warehouse or gallery.
        layout: front, with level spines; or back, against the back wall.
        arrangement: closed, open (at one end), squeezed or leaning.
        twins: How many other books have the wanted one's colour.
        seed: Chooses the books and the sensors' noise.
        toy: Use coloured rectangles without physics.
        target: A colour, a place (3, or -1 for the last), a pixel (310,240) or a spine's photograph.
            By default red, or with --view the book that you click.
        strategy: clearance, adapter, adapter-no-push, adapter-no-t-match, adapter-no-row-filter or
            module:callable.
        planner: The adapter's grasp planner: heuristic or module:callable.
        segmenter: network (the default), blobs, sam, mask-rcnn or module:callable.
        model: An ONNX file in place of the shipped network, or the weights of mask-rcnn.
        video: An MP4 file to write. Without --look it goes through all four looks.
        speed: How many times faster than the robot the video or the page runs.
        out: The run folder; by default a new one under runs.
    """
    from spaniel.api.shelf import shelf
    from spaniel.view.progress import progress_bar

    with watching(view, speed, port, json) as page:
        with progress_bar("shelf") as progress:
            result = shelf(
                books=books,
                look=look,
                layout=layout,
                arrangement=arrangement,
                twins=twins,
                seed=seed,
                toy=toy,
                target=target,
                strategy=strategy,
                planner=planner,
                segmenter=segmenter,
                model=model,
                video=video,
                speed=speed,
                out=out,
                page=page,
                progress=progress,
            )
        if json:
            print_json(result)
        else:
            for key, value in result.items():
                if key == "takes":
                    value = ", ".join(f"{take['look']} {take['outcome']}" for take in value)
                if value not in (None, ""):
                    print(f"{key.replace('_', ' '):>13}: {value}")
        return 0 if result["outcome"] == "retrieved" else 1
