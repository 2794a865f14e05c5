"""`spaniel run`."""

import shlex
import sys
from pathlib import Path
from typing import Any

from spaniel.cli.output import JsonFlag, print_json, print_table
from spaniel.cli.watching import Port, ViewFlag, print_failures, watching


def run(
    mission: Path | None = None,
    /,
    *,
    map: Path | None = None,
    find: str | None = None,
    scatter: int | None = None,
    seed: int | None = None,
    start: str | None = None,
    drop_off: str | None = None,
    time_limit: float | None = None,
    search_only: bool = False,
    strategy: str | None = None,
    grasp: str | None = None,
    localizer: str | None = None,
    model: str | None = None,
    no_drift: bool = False,
    robot: str = "sim",
    certificate: Path | None = None,
    yes: bool = False,
    ros: bool = False,
    view: ViewFlag = False,
    speed: float = 2.0,
    port: Port = 8080,
    record: bool = False,
    out: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Search a building and fetch what is wanted.

    Example: `spaniel run --map office.yaml --find ball,cube=2`

    Args:
        mission: A YAML mission file. Flags override it.
        map: A ROS map's yaml file; by default a building is generated.
        find: The classes to fetch, each with an optional count; by default ball,cube,bottle. A book on a shelf is
            book:red, book:3, book:310,240 or book:spine.jpg.
        scatter: How many wanted objects the simulator places; by default 6.
        seed: Chooses the building, the start and the objects.
        start: x,y,yaw in the map's frame.
        drop_off: x,y in the map's frame; by default 1.5 m ahead of the start.
        time_limit: Seconds of robot time; by default 5400.
        search_only: Find the objects, but fetch nothing.
        strategy: tour, frontier or module:callable.
        grasp: servo, steps, steps-early or module:callable.
        localizer: consensus, rays, raycast, crossings or module:callable.
        model: An ONNX file, a Hugging Face name, blobs or module:callable.
        no_drift: Simulate perfect odometry.
        robot: sim or spot://HOST[:PORT].
        certificate: The file that a virtual Spot wrote.
        yes: Let a real robot move without asking first.
        ros: Publish the mission on ROS 2.
        speed: How many times faster than real time a watched simulation runs; inf for no limit.
        record: Also write a ROS 2 bag into the run folder.
        out: The run folder; by default a new one under runs.
    """
    from spaniel.api.mission import run_mission
    from spaniel.view.commentary import commentary

    with watching(view, speed, port, json) as page:
        with commentary() as narrator:
            result = run_mission(
                mission,
                out=out,
                on_start=lambda run: run.listen(narrator(run.mission)),
                robot=robot,
                certificate=certificate,
                confirm=lambda: yes or may_move(),
                ros=ros,
                page=page,
                record=record,
                map=map,
                find=find,
                scatter=scatter,
                seed=seed,
                start=start,
                drop_off=drop_off,
                time_limit=time_limit,
                search_only=search_only or None,
                strategy=strategy,
                grasp=grasp,
                localizer=localizer,
                model=model,
                drift=False if no_drift else None,
            )
        return report(result, json)


def may_move() -> bool:
    """Ask on standard error, which `--json` leaves free. No answer is a no."""
    print(
        "The robot is about to move. Is its way clear, and the e-stop at hand? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def report(result: dict[str, Any], as_json: bool) -> int:
    """Print a mission's result, and return its exit status."""
    from spaniel.api.run import RESUMABLE

    if as_json:
        print_json(result)
    else:
        if objects := result["objects"]:
            rows = (
                [one["label"], *one["position"][:2], one["status"], one.get("cause", "")] for one in objects
            )
            print_table(["object", "x", "y", "status", "cause"], rows)
        if failures := result["failures"]:
            print_failures(failures)
        for key, value in result.items():
            if not isinstance(value, list) and value is not None:
                print(f"{key.replace('_', ' '):>16}: {value}")
        folder = shlex.quote(result["folder"])
        print(f"\nTo replay it: spaniel view {folder}")
        if result["outcome"] in RESUMABLE:
            print(f"    To go on: spaniel resume {folder}")
    return 0 if result["outcome"] == "done" else 1
