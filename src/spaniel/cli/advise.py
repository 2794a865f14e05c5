"""`spaniel advise`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spaniel.cli.output import JsonFlag, print_json

_WORDS = {
    "push": "Push one book in with shut fingers",
    "straddle": "Push in on both sides of the book with open fingers",
    "grasp": "Grasp the book",
}


def advise(
    colour: Path,
    depth: Path,
    /,
    *,
    camera: str,
    target: Annotated[str, Parameter(allow_leading_hyphen=True)] = "red",
    segmenter: str = "network",
    model: str | None = None,
    depth_unit: float | None = None,
    yaw: float | None = None,
    pitch: float | None = None,
    out: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Say how to take a book, from one RGB-D image.

    Example: `spaniel advise colour.jpg depth.png --camera 615,615,320,240 --target 410,220`

    Args:
        colour: An upright colour image.
        depth: Depth aligned to it: a 16-bit PNG, a float TIFF or a .npy array.
        camera: fx,fy,cx,cy, a camera.json, a ROS camera_info YAML, or a text file with the 3 x 3 matrix.
        target: A colour, a place (3, or -1 for the last), a pixel (310,240) or a spine's photograph.
        segmenter: network, blobs, sam, mask-rcnn or module:callable.
        model: An ONNX file in place of the shipped network, or the weights of mask-rcnn.
        depth_unit: The metres of one step of depth; by default 0.001 for whole numbers and 1 for others.
        yaw: Degrees that the camera is turned to the left from facing the shelf; by default found from depth.
        pitch: Degrees that it looks down. Give both angles or neither.
        out: The folder for the picture and the result; by default a new one under runs.
    """
    from spaniel.api.shelf_advice import advise

    result = advise(
        colour,
        depth,
        camera,
        target,
        segmenter=segmenter,
        model=model,
        depth_unit=depth_unit,
        yaw=yaw,
        pitch=pitch,
        out=out,
    )
    if json:
        print_json(result)
    elif move := result["move"]:
        print(f"{_WORDS[move['kind']]}. The book is {1000 * result['target']['thickness']:.0f} mm thick.")
        print(f"Fingertips {1000 * move['opening']:.0f} mm apart, from {move['start']} to {move['end']}")
        print(f"(metres in the camera's frame). The move is drawn in {result['picture']}")
        if result["reason"]:
            print(result["reason"])
    else:
        print(f"No move: {result['reason']} What was seen is drawn in {result['picture']}")
    return 0 if result["move"] else 1
