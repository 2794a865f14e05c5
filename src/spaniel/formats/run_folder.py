"""The folder that a run leaves."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from spaniel.errors import BadFileError

FORMAT = 2
"""Of the folder and its log. Every release opens the formats up to its own."""
LOG = "log.mcap"
_RESERVE_BYTES = 1_500_000


def check_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        advice = ", or go on with `spaniel resume`" * (out / "run.json").is_file()
        raise BadFileError(out, f"already exists and is never overwritten; choose a new folder{advice}")


def new_run_folder(out: Path | None, kind: str) -> Path:
    """Create `out`, or else a dated folder under `runs`. A folder that holds anything is never reused."""
    if out is not None:
        check_unused(out)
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


def check_format(path: Path, stored: object) -> None:
    if not str(stored).isdecimal():
        raise BadFileError(path, "was not written by Spaniel: it has no format version")
    if float(str(stored)) > FORMAT:
        raise BadFileError(
            path, f"has format {stored}, and this release opens up to {FORMAT}; upgrade Spaniel"
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of a folder. The system lifts the lock however this process ends."""
    if links := [path.name for path in folder.iterdir() if path.is_symlink()]:
        raise BadFileError(folder / links[0], "is a link, and Spaniel writes through none in a run folder")
    with (folder / ".lock").open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadFileError(folder, "is in use by another Spaniel process; stop that one first") from None
        yield


class Reserve:
    """Room on the disk that is held back, so that a run can close its files when the rest is full."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / ".reserve"
        with suppress(OSError):  # The first real write reports it.
            self._path.write_bytes(bytes(_RESERVE_BYTES))

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
