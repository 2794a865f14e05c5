"""The folder that a run leaves."""

from datetime import datetime
from itertools import count
from pathlib import Path

from spaniel.errors import BadFileError


def new_run_folder(out: Path | None, kind: str) -> Path:
    """Create `out`, or else a dated folder under `runs`. A folder that holds anything is never reused."""
    if out is not None:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise BadFileError(out, "already exists and is never overwritten; choose a new folder")
        out.mkdir(parents=True, exist_ok=True)
        return out
    stem = f"{kind}-{datetime.now():%Y%m%d-%H%M%S}"
    for number in count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder
