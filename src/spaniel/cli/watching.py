"""What the commands that have a live page share."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from spaniel.cli.output import print_table

if TYPE_CHECKING:
    from spaniel.view.page import Page

ViewFlag = Annotated[bool, Parameter(name="--view", help="Watch and steer it on a page in your browser.")]
Port = Annotated[int, Parameter(help="The page's port on this computer, or the next free one above it.")]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def watching(view: bool, speed: float, port: int, as_json: bool) -> Iterator["Page | None"]:
    """Yield a page if one is wanted. Without `--json` it stays afterwards, for whoever is looking."""
    if not view:
        yield None
        return
    from spaniel.view.page import Page

    with Page(speed, port) as page:
        say(f"Watch at {page.url}")
        yield page
        at_terminal = sys.stdin is not None and sys.stdin.isatty()
        if not as_json and not page.interrupted and (at_terminal or page.watched):
            sys.stdout.flush()
            say(f"The page stays at {page.url} until Ctrl-C.")
            page.hold(while_watched=not at_terminal)


def print_failures(failures: Iterable[Mapping[str, Any]]) -> None:
    from spaniel.view.moment import stamp

    rows = (
        [
            one["label"],
            *(one["position"] or (None, None))[:2],
            one["cause"].replace("_", " "),
            stamp(one["time"]),
            one["detail"],
        ]
        for one in failures
    )
    print_table(["left behind", "x", "y", "cause", "see at", ""], rows)
