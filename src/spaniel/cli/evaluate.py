"""`spaniel evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from spaniel.cli.output import JsonFlag, print_json, print_table
from spaniel.errors import SpanielError


def evaluate(
    data: Path,
    /,
    *,
    model: str | None = None,
    split: Literal["train", "val", "test", "all"] | None = None,
    rename: str = "",
    out: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Score a model on labelled images, and draw its worst cases.

    Example: `spaniel evaluate photos-labelled --model mine.onnx`.

    Args:
        data: A YOLO, Roboflow, Darknet or COCO folder, or its YAML or JSON file.
        model: An ONNX file or a Hugging Face name; by default the shipped network.
        split: By default val, or all if there are no validation images.
        rename: New names for the data's classes, as in spheres=ball,cubes=cube. An empty name drops a class.
        out: A new folder for the sheet of worst cases.
    """
    from spaniel.api.evaluate import evaluate
    from spaniel.view.progress import progress_bar

    with progress_bar("evaluate") as progress:
        result = evaluate(data, model, split=split, rename=renamings(rename), out=out, progress=progress)
    if json:
        print_json(result)
        return
    print_precision(result)
    if unknown := result["unknown_classes"]:
        print(f"The model has no class {', '.join(unknown)}. Match names with --rename OLD=NEW.")
    print("Scored {images} images (split: {split}). The worst are drawn in {sheet}".format(**result))


def renamings(text: str) -> dict[str, str]:
    pairs = [[name.strip() for name in pair.split("=")] for pair in text.split(",") if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise SpanielError(f'--rename is "{text}", but must look like OLD=NEW,OLD=NEW.')
    return dict(pairs)


def print_precision(result: Mapping[str, Any]) -> None:
    rows = [[name, *figures.values()] for name, figures in result["classes"].items()]
    rows.append(["mean", None, result["map50"], result["map50_95"]])
    if result.get("any_class"):
        rows.append(["ignoring classes", *result["any_class"].values()])
    print_table(("class", "objects", "AP50", "AP50-95"), rows)
