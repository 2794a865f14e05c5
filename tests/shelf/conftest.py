import pytest

from spaniel.api.shelf_episode import new_task
from spaniel.manipulation.shelf.naming import ByColour
from spaniel.perception.segmenters import colour_blobs
from spaniel.robot.skill import perform
from spaniel.sim.shelf_world import ShelfScene, ShelfWorld


class Seen:
    """A shelf after the robot's first look, with the renderer's own masks of the working row."""

    def __init__(self, **scene):
        self.world = ShelfWorld(ShelfScene(**scene), ByColour())
        self.task = new_task(self.world, ByColour(), colour_blobs)
        self.view = perform(self.task.look(), self.world.physics)
        geoms, model = self.task.camera.truth.render.geoms, self.world.physics.model
        self.masks = [geoms == model.geom(book.spine).id for book in self.world.row]
        self.centres = [book.spine_corners()[:, 1].mean() for book in self.world.row]


@pytest.fixture(scope="session")
def look_at():
    return Seen


@pytest.fixture(scope="session")
def seen():
    """Shared between tests, which must not move the robot."""
    return Seen(books=10, seed=4)
