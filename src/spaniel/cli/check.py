"""`spaniel check`."""

from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json, print_table


def check(
    *,
    robot: str | None = None,
    certificate: Path | None = None,
    ros: bool = False,
    seconds: float = 4.0,
    json: JsonFlag = False,
) -> int:
    """Test a robot link or a ROS graph without moving anything, and say what is missing.

    Example: `spaniel check --robot spot://192.168.80.3`

    Args:
        robot: spot://HOST or spot://HOST:PORT.
        certificate: The file that a virtual Spot wrote.
        ros: Check that the ROS 2 graph has what locate --ros needs.
        seconds: How long to listen to the ROS graph.
    """
    from spaniel.api.check import check

    result = check(robot, certificate, ros=ros, seconds=seconds)
    if json:
        print_json(result)
    else:
        print_table(["check", "verdict", "detail"], (each.values() for each in result["checks"]))
        print("Ready." if result["ready"] else "Not ready.")
    return 0 if result["ready"] else 1
