"""`spaniel run --record`: a mission's frames into a ROS 2 bag."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from spaniel.formats.bag_writer import BagWriter
from spaniel.geometry import Pose
from spaniel.mission.events import Event, Listener, Looked


@contextmanager
def recorder(folder: Path, T_map_mission: Callable[[], Pose]) -> Iterator[Listener]:
    """Yield a listener that writes each frame on which the detector ran, with its pose in the user's map."""
    with BagWriter(folder) as bag:

        def write(event: Event) -> None:
            if isinstance(event, Looked):
                bag.write(replace(event.frame, T_world_camera=T_map_mission() @ event.frame.T_world_camera))

        yield write
