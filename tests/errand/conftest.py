import numpy as np
import pytest

from spaniel.formats.ros_map import FloorPlan, write_map
from spaniel.geometry import Pose


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """The settings of a mission in a room of 3.2 x 2.8 m, which has space for one bookcase."""
    path = tmp_path_factory.mktemp("study") / "study.yaml"
    write_map(path, FloorPlan(np.pad(np.ones((56, 64), bool), 2), 0.05, Pose()))
    return {"map": path, "seed": 1, "model": "blobs"}
