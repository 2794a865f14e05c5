"""`spaniel virtual-spot`."""

import shlex
import sys
from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json
from spaniel.errors import SpanielError


def virtual_spot(
    mission: Path | None = None,
    /,
    *,
    port: int = 8443,
    certificate: Path = Path("virtual-spot.crt"),
    map: Path | None = None,
    find: str | None = None,
    scatter: int | None = None,
    seed: int | None = None,
    start: str | None = None,
    plain: bool = False,
    fault: str = "",
    script: str = "",
    json: JsonFlag = False,
) -> int:
    """Serve a simulated Spot to the real SDK, until Ctrl-C.

    Example: `spaniel virtual-spot --script "hello_spot.py 127.0.0.1"`

    Args:
        mission: A YAML mission file, for the building and the objects. Its keep_out areas become drops.
        port: The port on 127.0.0.1; 0 for any free one.
        certificate: Where to write the certificate that clients must trust.
        map: A ROS map's yaml file; by default a building is generated.
        find: The classes to scatter; by default ball,cube,bottle.
        scatter: How many wanted objects to place; by default 6.
        seed: Chooses the building, the start and the objects.
        start: x,y,yaw in the map's frame.
        plain: Give each class one colour, for run --model blobs.
        fault: Faults separated by commas, each as NAME, NAME@START or NAME@START-END, in seconds after the
            motors come on. They are lease-taken, e-stop, link-lost, slow-replies, behaviour-fault,
            endless-grasp and no-time-sync.
        script: Run this SDK script, with its arguments, against the virtual Spot and then stop.
    """
    from spaniel.api.virtual_spot import virtual_spot

    def ready(url: str, made_up: dict[str, str]) -> None:
        lines = [f"A virtual Spot is at {url}"]
        if not script:
            lines += [
                "In another terminal:",
                *(f"  export {name}={value}" for name, value in made_up.items()),
            ]
            options = f"--certificate {shlex.quote(str(certificate.resolve()))}" + " --model blobs" * plain
            lines += [f"  spaniel run --robot {url} {options}", "Ctrl-C stops it, and prints the score."]
        print("\n".join(lines), file=sys.stderr, flush=True)

    try:
        words = shlex.split(script)
    except ValueError as error:
        raise SpanielError(f"--script: {error}.") from None
    result = virtual_spot(
        mission,
        port=port,
        certificate=certificate,
        faults=[each for each in fault.split(",") if each.strip()],
        script=words,
        ready=ready,
        map=map,
        find=find,
        scatter=scatter,
        seed=seed,
        start=start,
        model="blobs" if plain else None,
    )
    if json:
        print_json(result)
    else:
        for key, value in result.items():
            if value not in (None, []) and key != "last_moved":
                print(f"{key.replace('_', ' '):>18}: {value}")
    return 1 if result.get("script_status") else 0
