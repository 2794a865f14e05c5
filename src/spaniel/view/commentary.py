"""A mission's live progress in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from spaniel.mission.events import Delivered, Event, Listener, Looked, PickedUp, Setback, Steered, Ticked


@contextmanager
def commentary() -> Iterator[Listener]:
    """Yield a listener that prints what happens on standard error, above a status line in a terminal."""
    console = Console(stderr=True, highlight=False)
    started: float | None = None
    announced: set[int] = set()
    delivered = 0

    def stamp(time: float) -> str:
        minutes, seconds = divmod(max(int(time - (started or 0.0)), 0), 60)
        return f"{minutes:3d}:{seconds:02d}"

    def listen(event: Event) -> None:
        nonlocal started, delivered
        match event:
            case Ticked(time, step):
                started = time if started is None else started
                if console.is_terminal:
                    status.start()
                    status.update(Text(f"{stamp(time)} {step}; {delivered} delivered"))
            case Looked(frame, _, objects):
                for entry in objects:
                    if entry.confirmed and entry.id not in announced:
                        announced.add(entry.id)
                        console.print(Text(f"{stamp(frame.time)} Saw a {entry.label}"))
            case PickedUp(time, entry):
                console.print(Text(f"{stamp(time)} Picked up a {entry.label}"))
            case Delivered(time, entry):
                delivered += 1
                console.print(Text(f"{stamp(time)} Delivered a {entry.label}", "green"))
            case Setback(time, message):
                console.print(Text(f"{stamp(time)} {message}", "yellow"))
            case Steered(time, _, message):
                console.print(Text(f"{stamp(time)} {message}", "cyan"))

    # The status line starts with the first tick, so that it never overwrites a question.
    status = console.status("")
    try:
        yield listen
    finally:
        status.stop()
