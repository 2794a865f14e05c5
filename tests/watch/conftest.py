from pathlib import Path

import numpy as np
import pytest

from spaniel.api.run import Run, methods_for
from spaniel.api.settings import read_settings
from spaniel.api.simulation import world_for
from spaniel.formats.ros_map import FloorPlan, write_map
from spaniel.geometry import Pose


@pytest.fixture(scope="session")
def room(tmp_path_factory):
    """The settings of a mission for one ball in an empty room."""
    path = tmp_path_factory.mktemp("room") / "room.yaml"
    write_map(path, FloorPlan(np.pad(np.ones((64, 110), bool), 2), 0.05, Pose()))
    return {"map": path, "model": "blobs", "find": "ball", "scatter": 1, "seed": 1, "start": "1.0,1.7,0"}


@pytest.fixture(params=["format-1", "format-2"])
def stored(request):
    """A run folder of each format, which every release must open. Never write one again."""
    return Path(__file__).parent / request.param


class Driven(Run):
    def until(self, happened, seconds=60.0):
        """Tick until something has happened, and fail if it does not."""
        end = self.mission.elapsed + seconds
        while not happened():
            assert self.mission.elapsed < end and self.mission.state.outcome is None
            self.wait(0.1)

    def wait(self, seconds):
        for _ in range(round(seconds * 10)):
            self.mission.tick()
            self.mission.robot.clock.sleep(0.1)


@pytest.fixture
def start(room):
    """Build a mission in the room that a test ticks itself."""

    def build(saved=None, detector=None, **changes):
        settings = read_settings(**room | changes)
        return Driven(settings, methods_for(settings, detector), world_for(settings), saved=saved)

    return build
