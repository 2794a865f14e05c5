"""`spaniel resume`."""

from pathlib import Path

from spaniel.cli.output import JsonFlag
from spaniel.cli.run import may_move, report
from spaniel.cli.watching import Port, ViewFlag, say, watching


def resume(
    folder: Path,
    /,
    *,
    robot: str | None = None,
    certificate: Path | None = None,
    yes: bool = False,
    trust: bool = False,
    ros: bool = False,
    view: ViewFlag = False,
    speed: float = 2.0,
    port: Port = 8080,
    json: JsonFlag = False,
) -> int:
    """Go on with a mission that was stopped or crashed, with its map, objects, deliveries and discards.

    Example: `spaniel resume runs/office`

    Args:
        folder: The folder that `spaniel run` left.
        robot: The robot's address, which must be given again unless it is on this computer.
        certificate: The file that a virtual Spot wrote; by default the one that the run used.
        yes: Let a real robot move without asking first.
        trust: Load the modules and models, and reach the robot, that the folder names.
        ros: Publish the mission on ROS 2.
        speed: How many times faster than real time a watched simulation runs; inf for no limit.
    """
    from spaniel.api.mission import resume_mission
    from spaniel.view.commentary import commentary

    with watching(view, speed, port, json) as page:
        with commentary() as narrator:
            result = resume_mission(
                folder,
                robot=robot,
                certificate=certificate,
                confirm=lambda: yes or may_move(),
                trust=trust,
                ros=ros,
                page=page,
                on_start=lambda run: run.listen(narrator(run.mission)),
                tell=say,
            )
        return report(result, json)
