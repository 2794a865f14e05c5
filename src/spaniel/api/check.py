"""What a robot or a ROS graph lacks. Nothing is moved."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spaniel.api.robots import require_spot
from spaniel.drivers.finding import Finding
from spaniel.errors import SpanielError


def check(
    robot: str | None = None,
    certificate: Path | str | None = None,
    *,
    ros: bool = False,
    seconds: float = 4.0,
) -> dict[str, Any]:
    """Returns `ready` and the `checks`: each a `name`, a `verdict` (ok, warning, missing) and a `detail`.

    Args:
        robot: spot://HOST[:PORT].
        certificate: the file that a virtual Spot wrote.
        ros: check that the ROS 2 graph has what `locate --ros` needs.
        seconds: how long to listen to that graph.
    """
    if robot is None and not ros:
        raise SpanielError("Say what to check: --robot spot://HOST, --ros or both.")
    found: list[Finding] = []
    if robot is not None:
        require_spot("Checking a Spot")
        from spaniel.drivers.spot.findings import findings
        from spaniel.drivers.spot.session import Session

        with closing(Session(robot, None if certificate is None else Path(certificate))) as session:
            found += findings(session)
    if ros:
        from spaniel.api.ros import graph_findings

        found += graph_findings(seconds)
    return {
        "ready": all(each.verdict != "missing" for each in found),
        "checks": [asdict(each) for each in found],
    }
