import numpy as np
import pytest

from spaniel.api.run import Run, methods_for
from spaniel.api.settings import read_settings
from spaniel.mission.events import Setback
from spaniel.sim.buildings import Building
from spaniel.sim.site import Site
from spaniel.sim.walls import plan_of
from spaniel.sim.world import Layout, Thing, World, scene_of


@pytest.fixture
def room():
    """Builds a `Run` in a plain 6 x 3.5 m room. The robot starts at (1, 1.7), with the drop-off at (2.5, 1.7)."""

    def build(*things, walls=(), furnish=None, **settings):
        outer = [[0, 0, 0.1, 3.6], [6, 0, 6.1, 3.6], [0, 0, 6.1, 0.1], [0, 3.5, 6.1, 3.6]]
        building, start = Building(np.array([*outer, *walls]), np.empty((0, 5))), np.array([1.0, 1.7, 0.0])
        placed = [
            Thing(label, np.array([x, y, 0.3]), label != "ball" or "find" not in settings)
            for label, x, y in things
        ]
        layout = Layout(Site(plan_of(building), start), building, start, np.array([2.5, 1.7]), placed)
        rng = np.random.default_rng(0)
        scene = scene_of(layout, rng, plain=True)
        if furnish:
            furnish(scene, layout)
        chosen = read_settings(**{"model": "blobs", "time_limit": 400, **settings})
        run = Run(chosen, methods_for(chosen), World(layout, scene, rng))
        run.setbacks = []
        run.listen(lambda event: isinstance(event, Setback) and run.setbacks.append(event.message))
        return run

    return build
