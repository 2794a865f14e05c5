"""`spaniel detect`."""

import sys
from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json, print_table


def detect(
    *images: str,
    model: str | None = None,
    masks: bool = False,
    out: Path | None = None,
    margin: bool = False,
    score: float = 0.5,
    every: int = 1,
    topic: str | None = None,
    turn: int = 0,
    json: JsonFlag = False,
) -> int:
    """Find objects in images, a video or a bag.

    Example: `spaniel detect photos --masks --out drawn`.

    Args:
        images: Image files, folders of them, videos or ROS bags.
        model: An ONNX file or a Hugging Face name; by default the shipped network.
        masks: Outline each object too.
        out: A new folder for pictures with the detections drawn in.
        margin: Draw the margin outside which a search drops detections.
        score: The least score to print and draw. The JSON lists scores down to 0.05.
        every: Take only every so many frames of a video or bag.
        topic: A bag's image topic.
        turn: For a sideways camera: the degrees clockwise that make its images upright.
    """
    from spaniel.api.detect import detect
    from spaniel.view.progress import progress_bar

    with progress_bar("detect") as progress:
        result = detect(
            images,
            model,
            masks=masks,
            out=out,
            margin=margin,
            score=score,
            every=every,
            topic=topic,
            turn=turn,
            progress=progress,
        )
    errors = result["errors"]
    if json:
        print_json(result | ({"error": errors[0]} if errors else {}))
    elif result["images"]:
        rows: list[tuple[str, ...]] = []
        for image in result["images"]:
            name = " ".join(str(image[key]) for key in ("path", "topic", "frame") if key in image)
            found = [each for each in image["detections"] if each["score"] >= score]
            rows += [
                (name, each["label"], f"{each['score']:.2f}", " ".join(f"{side:.0f}" for side in each["box"]))
                for each in found
            ] or [(name, "nothing", "", "")]
        print_table(("image", "label", "score", "box (x0 y0 x1 y1)"), rows)
        if out:
            print(f"The drawings are in {out}")
    for warning in result["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    for error in errors:
        print(f"Error: {error}", file=sys.stderr)
    return 2 if errors else 0
