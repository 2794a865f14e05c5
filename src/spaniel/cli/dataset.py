"""`spaniel dataset`."""

from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json


def dataset(
    folder: Path,
    /,
    *,
    images: int = 1000,
    mission: Path | None = None,
    views: str = "",
    tile: int | None = None,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Render labelled training images, in a YOLO layout that Ultralytics also reads.

    Example: `spaniel dataset rendered --images 500`.

    Args:
        folder: A new folder.
        images: How many; a tenth are for validation.
        mission: A mission file whose objects are rendered too, as new classes.
        views: Some of search, body, top-down, shelf, distant, room, bookcase, table and shop, with commas.
        tile: Write squares of this many pixels round an object, instead of 640 x 480 frames.
        seed: The same seed gives the same images.
    """
    from spaniel.api.dataset import dataset
    from spaniel.view.progress import progress_bar

    names = [name.strip() for name in views.split(",") if name.strip()]
    with progress_bar("dataset") as progress:
        result = dataset(
            folder, images, mission=mission, tile=tile, seed=seed, views=names, progress=progress
        )
    if json:
        print_json(result)
    else:
        counts = ", ".join(f"{label} {count}" for label, count in result["objects"].items())
        print(f"Wrote {images} images to {folder}. Objects: {counts}.")
