"""The `spaniel` command: one thin file a subcommand, each imported only when it is called."""

import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from spaniel.cli.output import refuse
from spaniel.errors import SpanielError

_COMMANDS = {
    "run": "Search a building and fetch what is wanted.",
    "resume": "Go on with a mission that was stopped or crashed.",
    "view": "Replay a run, or make a page or a video of it.",
    "shelf": "Take one book from a crowded shelf.",
    "advise": "Say how to take a book, from one RGB-D image.",
    "locate": "Build a 3D object map from a recording.",
    "detect": "Find objects in images, a video or a bag.",
    "dataset": "Render labelled training images.",
    "label": "Label photographs with one click an object.",
    "train": "Teach the network your own objects.",
    "evaluate": "Score a model on labelled images.",
    "virtual-spot": "Serve a simulated Spot to the real SDK.",
    "check": "Test a robot link or a ROS graph, moving nothing.",
    "capture": "Take training photographs with a Spot.",
    "bench": "Measure Spaniel beside the reference methods.",
}


def _app() -> App:
    app = App(
        name="spaniel",
        help="Make a robot find things and bring them back.",
        version=lambda: version("spaniel"),
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
    )
    for order, (name, summary) in enumerate(_COMMANDS.items()):
        function = name.replace("-", "_")
        app.command(f"spaniel.cli.{function}:{function}", name=name, help=summary, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 if the job is done, 1 if it fell short and 2 for bad input."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        status: int = _app()(arguments, exit_on_error=False, print_error=False)
    except (SpanielError, CycloptsError) as error:
        return refuse(str(error), "--json" in arguments)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return refuse(cause, "--json" in arguments)
    return status
