"""`spaniel capture`."""

import sys
import threading
from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json
from spaniel.cli.run import may_move


def capture(
    folder: Path,
    /,
    *,
    robot: str,
    certificate: Path | None = None,
    rounds: int = 1,
    yes: bool = False,
    json: JsonFlag = False,
) -> int:
    """Take hand and front photographs in both arm poses, ready for `spaniel label`. Only the arm moves.

    Example: `spaniel capture photos --robot spot://192.168.80.3 --rounds 10`

    Args:
        folder: Where to add the photographs.
        robot: spot://HOST or spot://HOST:PORT.
        certificate: The file that a virtual Spot wrote.
        rounds: How often to go through the poses. Between rounds it waits for you to move the objects.
        yes: Neither ask before the first motion nor wait between rounds.
    """
    from spaniel.api.capture import capture

    result = capture(
        folder, robot, certificate, rounds=rounds, confirm=lambda: yes or may_move(), rearranged=_Enter(yes)
    )
    if json:
        print_json(result)
    else:
        print(f"Added {result['images']} photographs to {folder}. Next: spaniel label {folder}")
        if "reason" in result:
            print(result["reason"], file=sys.stderr)
        if result["poses_skipped"]:
            print(f"{result['poses_skipped']} poses were too near a wall, and were left out.")
    return 0 if result["rounds"] == rounds and result["images"] else 1


class _Enter:
    """Says whether Enter has been pressed. It never blocks, since the lease must be kept meanwhile."""

    def __init__(self, always: bool) -> None:
        self._always, self._line = always, ""
        self._reader: threading.Thread | None = None

    def __call__(self) -> bool:
        if self._always:
            return True
        if self._reader is None:
            print("Move the objects, step clear, and press Enter. Ctrl-C ends.", file=sys.stderr, flush=True)
            self._reader = threading.Thread(target=self._read, daemon=True)
            self._reader.start()
        if self._reader.is_alive():
            return False
        if not self._line:
            raise KeyboardInterrupt
        self._reader = None
        return True

    def _read(self) -> None:
        self._line = sys.stdin.readline()
