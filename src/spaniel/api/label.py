"""Labelling photographs."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spaniel.errors import SpanielError
from spaniel.formats.labelled_folder import LabelledFolder
from spaniel.perception.hugging_face import SAM, Sam
from spaniel.view.label_page import LabelServer


def label(
    photos: str | Path,
    classes: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    model: str = SAM,
    port: int = 0,
    ready: Callable[[str], object] = print,
) -> dict[str, Any]:
    """Serve the labelling page until Ctrl-C. Each change is saved at once, and a second call goes on.

    Args:
        out: the data set's folder; by default beside `photos`, with -labelled added to the name.
        ready: is given the page's address.
    """
    if not 0 <= port < 2**16:
        raise SpanielError(f"--port is {port}, but must be from 0 to 65535.")
    store = LabelledFolder(Path(photos), Path(out or f"{Path(photos).resolve()}-labelled"), classes)
    with LabelServer(store, Sam(model), port) as server, suppress(KeyboardInterrupt):
        ready(server.url)
        server.serve_forever()
    done = [objects for number in range(len(store.photos)) if (objects := store.objects(number)) is not None]
    counts = Counter(each.label for objects in done for each in objects)
    return {
        "folder": str(store.folder),
        "images": len(store.photos),
        "labelled": len(done),
        "objects": dict(counts),
    }
