"""The `spaniel` command: one thin file a subcommand, each imported only when it is called."""

import sys
from collections.abc import Sequence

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
_EXAMPLES = """\
  spaniel run --find ball,cube=2 --view       a mission in a generated building, on a live page
  spaniel run --find book:red,ball            the red book from its shelf, and every ball
  spaniel shelf --video shelf.mp4             one book from a full row
  spaniel locate walk.bag                     a 3D object map from a recording
  spaniel train photos --out mine.onnx        your own objects"""


def _overview() -> str:
    commands = "\n".join(f"  {name:<14}{summary}" for name, summary in _COMMANDS.items())
    return (
        f"Usage: spaniel COMMAND [--help] [--json]\n\nMake a robot find things and bring them back.\n\n"
        f"Commands:\n{commands}\n\nExamples:\n{_EXAMPLES}\n\n`spaniel --version` prints the version."
    )


def _version() -> str:
    from importlib.metadata import version

    return version("spaniel")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 if the job is done, 1 if it fell short and 2 for bad input."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments in ([], ["--help"], ["-h"]):  # Importing the parser takes longer than all of this should.
        print(_overview())
        return 0
    from cyclopts import App, CycloptsError, Parameter

    from spaniel.cli.output import refuse

    app = App(
        name="spaniel",
        version=_version,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
    )
    for name in _COMMANDS:
        function = name.replace("-", "_")
        app.command(f"spaniel.cli.{function}:{function}", name=name)
    try:
        status: int = app(arguments, exit_on_error=False, print_error=False)
    except (SpanielError, CycloptsError) as error:
        return refuse(str(error), "--json" in arguments)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return refuse(cause, "--json" in arguments)
    return status
