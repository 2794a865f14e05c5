"""A mission's live progress in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.text import Text

from spaniel.mission.events import (
    Delivered,
    Event,
    Listener,
    Looked,
    PickedUp,
    Read,
    Setback,
    Steered,
    Ticked,
)
from spaniel.mission.mission import Mission
from spaniel.view.moment import stamp
from spaniel.view.to_messages import reading


@contextmanager
def commentary() -> Iterator[Callable[[Mission], Listener]]:
    """Yield a maker of listeners that print on standard error, above a status line in a terminal."""
    console = Console(stderr=True, highlight=False)
    announced: set[int] = set()

    def listen(mission: Mission, event: Event) -> None:
        def say(text: str, style: str = "") -> None:
            console.print(Text(f"{stamp(mission.elapsed):>6} {text}", style))

        match event:
            case Ticked(_, step) if console.is_terminal:
                status.start()
                status.update(
                    Text(f"{stamp(mission.elapsed)} {step}; {len(mission.state.deliveries)} delivered")
                )
            case Looked(_, found) if found:
                for entry in mission.agenda.entries(True):
                    if entry.id not in announced:
                        announced.add(entry.id)
                        say(f"Saw a {entry.label}")
            case Read():
                say(reading(event))
                announced.update(entry.id for entry in event.books)
            case PickedUp(_, entry):
                say(f"Picked up a {entry.label}")
            case Delivered(_, entry):
                say(f"Delivered a {entry.label}", "green")
            case Setback(_, message):
                say(message, "yellow")
            case Steered(_, _, message):
                say(message, "cyan")

    # The status line starts with the first tick, so that it never overwrites a question.
    status = console.status("")
    try:
        yield lambda mission: partial(listen, mission)
    finally:
        status.stop()
