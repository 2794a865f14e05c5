"""Training photographs from a robot's own cameras."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from spaniel.api.robots import connect
from spaniel.errors import BadFileError, RobotLostError, SpanielError
from spaniel.formats.images import write_image
from spaniel.manipulation.photo_round import photo_round
from spaniel.perception.upright import quarter_turns
from spaniel.robot import Frame, Robot
from spaniel.robot.skill import perform


def capture(
    folder: Path | str,
    robot: Robot | str,
    certificate: Path | str | None = None,
    *,
    rounds: int = 1,
    confirm: Callable[[], bool] = lambda: True,
    rearranged: Callable[[], bool] = lambda: True,
) -> dict[str, Any]:
    """Add upright hand and front frames, with the arm searching and pointing down, to a folder.

    Args:
        robot: spot://HOST[:PORT], or your own robot.
        rounds: how often to go through the poses.
        confirm: asked before the first motion.
        rearranged: asked after each round but the last, until it says True; the robot stands still meanwhile.
    """
    folder = Path(folder)
    if rounds < 1:
        raise SpanielError(f"--rounds is {rounds}, but must be at least 1.")
    if folder.exists() and not folder.is_dir():
        raise BadFileError(folder, "is not a folder")
    saved: list[Path] = []
    numbers = (file.name.partition("-")[0] for file in folder.glob("*-*.jpg"))
    last = max((int(text) for text in numbers if text.isdecimal()), default=0)

    def keep(pose: str, frame: Frame) -> None:
        assert frame.image is not None
        saved.append(folder / f"{last + 1 + len(saved):04d}-{frame.camera}-{pose}.jpg")
        write_image(saved[-1], np.rot90(frame.image, quarter_turns(frame.T_world_camera)))

    done, skipped, reason = 0, 0, {}
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if isinstance(robot, str):
            robot = stack.enter_context(
                connect(robot, None if certificate is None else Path(certificate), confirm)
            )
        try:
            for _ in range(rounds):
                while done and not rearranged():
                    robot.clock.sleep(0.2)
                skipped += perform(photo_round(robot, keep), robot.clock)
                done += 1
        except RobotLostError as error:
            reason = {"reason": str(error)}
    return {"folder": str(folder), "images": len(saved), "rounds": done, "poses_skipped": skipped} | reason
