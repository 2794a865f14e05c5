"""`spaniel label`."""

import shlex
import sys
import webbrowser
from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json


def label(
    photos: Path,
    /,
    *,
    classes: str = "",
    out: Path | None = None,
    model: str = "facebook/sam2.1-hiera-tiny",
    port: int = 0,
    no_browser: bool = False,
    json: JsonFlag = False,
) -> None:
    """Label photographs with one click an object, on a local page.

    Example: `spaniel label photos --classes mug,plate`. Run it again to go on where you stopped.

    Args:
        photos: A folder of images. They are left as they are.
        classes: The names of your classes, separated by commas.
        out: The folder for the data set; by default PHOTOS-labelled.
        model: A SAM 2 model on Hugging Face, or a folder with one.
        port: The page's port; by default any free one.
        no_browser: Only print the address.
    """
    from spaniel.api.label import label

    def ready(url: str) -> None:
        print(f"Open {url} and press Ctrl-C here when you are done.", file=sys.stderr, flush=True)
        if not no_browser and not json:
            webbrowser.open(url)

    names = [name.strip() for name in classes.split(",") if name.strip()]
    result = label(photos, names, out=out, model=model, port=port, ready=ready)
    if json:
        print_json(result)
    else:
        print("Labelled {labelled} of {images} photographs.".format(**result))
        if result["objects"]:
            print(f"Next: spaniel train {shlex.quote(result['folder'])} --out mine.onnx")
