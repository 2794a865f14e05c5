"""`spaniel train`."""

from pathlib import Path

from spaniel.cli.evaluate import print_precision, renamings
from spaniel.cli.output import JsonFlag, print_json


def train(
    data: str,
    /,
    *,
    out: Path,
    minutes: float = 10.0,
    mission: Path | None = None,
    rename: str = "",
    start: Path | None = None,
    size: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    json: JsonFlag = False,
) -> int:
    """Teach the network your own objects. Ctrl-C stops early and keeps the best model so far.

    Example: `spaniel train photos-labelled --out mine.onnx`.

    Args:
        data: A YOLO, Roboflow, Darknet or COCO folder, or its YAML or JSON file. The word renders trains a
            new network in simulation, as the shipped one was.
        out: The ONNX file to write.
        minutes: How long to train.
        mission: With renders, a mission file whose objects the shipped network is to learn as well.
        rename: New names for classes, as in red-cube=cube,blue-cube=cube. An empty name drops a class.
        start: An earlier result to go on from; by default the shipped network.
        size: The longer side to which images are shrunk; by default it suits the size of the objects.
        steps: Train for this many steps, however long they take.
        seed: The seed of the random choices.
    """
    from spaniel.api.train import train
    from spaniel.view.progress import progress_bar

    with progress_bar("train") as progress:
        result = train(
            data,
            out,
            minutes,
            mission=mission,
            rename=renamings(rename),
            start=start,
            size=size,
            steps=steps,
            seed=seed,
            progress=progress,
        )
    if json:
        print_json(result)
    else:
        print_precision(result)
        ending = "Interrupted" if result["interrupted"] else "Finished"
        print(f"{ending} after {result['steps']} steps. The best model is {out}; use it with --model.")
    return int(result["interrupted"])
