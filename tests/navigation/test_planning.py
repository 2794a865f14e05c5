from itertools import permutations
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse import lil_matrix
from scipy.sparse.csgraph import dijkstra

from spaniel.geometry import Pose
from spaniel.geometry.grid import Grid
from spaniel.navigation.distances import spread
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.lattice import Lattice
from spaniel.navigation.ordering import improved, tour_cost
from spaniel.navigation.planner import crossing_cost, plan
from spaniel.navigation.smoothing import clearances, smoothed
from spaniel.navigation.sweeping import swept
from spaniel.navigation.walker import MARGIN, Walker
from spaniel.robot import BaseState
from spaniel.robot.paths import resampled
from spaniel.robot.spot import FOOTPRINT
from spaniel.sim.base import SPEEDS


def through_a_door(width, angle):
    """A path through a gap in a wall that crosses the middle of the floor at an angle, and the wall's points."""
    grid, along = Grid(-3.0, -3.0, 0.1, 60, 60), np.arange(width / 2, 5, 0.04)
    points = np.concatenate([along, -along])[:, None] * (-np.sin(angle), np.cos(angle)) + 0.013
    lattice = Lattice.around(points, grid, np.ones(grid.shape, bool), FOOTPRINT, MARGIN)
    start, goal = (
        np.array([*grid.index(side * np.array([np.cos(angle), np.sin(angle)])), 8]) for side in (-2, 2)
    )
    cost = crossing_cost(lattice, lattice.reachable(start))
    states = plan(lattice, cost, start, goal[None], SPEEDS, np.ones(grid.shape, np.float32))
    return states is not None and smoothed(lattice.poses(states), points, FOOTPRINT, 0.0), points


@pytest.mark.parametrize("angle", np.random.default_rng(0).uniform(0, np.pi, 6).round(2))
def test_the_body_turns_to_pass_a_narrow_door_and_not_a_narrower(angle):
    path, points = through_a_door(0.8, angle)
    assert clearances(path, points, FOOTPRINT).min() > 0.04
    assert through_a_door(0.5, angle)[0] is False


@pytest.mark.parametrize("angle", np.random.default_rng(1).uniform(0, np.pi, 4).round(2))
def test_a_swept_path_keeps_its_ends_and_its_clearance_and_bends_less(angle):
    path, points = through_a_door(1.0, angle)
    quick = swept(path, points, FOOTPRINT, SPEEDS, 1, np.empty((0, 2)))
    assert quick[[0, -1], :2] == pytest.approx(path[[0, -1], :2])
    assert clearances(quick, points, FOOTPRINT).min() > MARGIN
    jerks = [np.square(np.diff(resampled(each, 0.1), 2, axis=0)).sum() for each in (quick, path)]
    assert jerks[0] < jerks[1]


@pytest.mark.parametrize("seed", range(3))
def test_spread_agrees_with_dijkstra(seed):
    cost = np.pad(np.random.default_rng(seed).integers(0, 4, (9, 11)), 1).astype(np.float32)
    graph, width = lil_matrix((cost.size, cost.size)), cost.shape[1]
    for row, column in np.argwhere(cost):
        for r, c in np.argwhere(np.ones((3, 3))) - 1:
            graph[(row + r) * width + column + c, row * width + column] = cost[row, column] * np.hypot(r, c)
    expected = dijkstra(graph.tocsr(), indices=5 * width + 5).reshape(cost.shape)
    assert spread(cost, np.array([5]), np.array([5]))[0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_an_improved_tour_keeps_every_place_and_is_nearly_the_best(seed):
    places = np.random.default_rng(seed).random((7, 2))
    walks = np.linalg.norm(places[:, None] - places, axis=2)
    order = improved(walks, np.arange(7))
    assert order[0] == 0 and sorted(order) == list(range(7))
    assert tour_cost(walks, order) < 1.1 * min(
        tour_cost(walks, np.array([0, *rest])) for rest in permutations(range(1, 7))
    )


@pytest.mark.parametrize("side", [-1, 1])
def test_a_new_plan_in_a_corridor_keeps_the_distance_that_the_body_needs_to_brake(side):
    pose = Pose.from_planar(0.0, 0.0, 0.0)
    base = Mock(footprint=FOOTPRINT, speeds=SPEEDS, state=lambda: BaseState(pose, np.array([1.0, 0, 0]), 0.0))
    wall = np.column_stack([np.arange(-2, 3, 0.04), np.full(125, -0.45 * side)])
    walker = Walker(base, Mock(now=lambda: 0.0), FloorMap(np.zeros(2), 0.0, 4.0), lambda: wall, lambda _: 0.0)
    walker.path = np.linspace((0, 0, 0), (3, 0, 0), 76)
    survey = walker.survey()
    assert walker.head_for(survey, survey.states_near(np.array([0.5, 2.5 * side]), 0.0, 0.2))
    braking = walker.path[: round(0.7 / 0.04)]
    assert np.abs(braking[:, 1:]).max() < 0.005 and braking[-1, 0] > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_discs_hold_the_cells_round_each_point(seed):
    rng, grid = np.random.default_rng(seed), Grid(-1.0, 2.0, 0.1, 40, 60)
    points, radius = rng.uniform((-1, 2), (5, 6), (seed, 2)), rng.uniform(0.1, 1.5)
    together, each = np.zeros((2, *grid.shape), bool)
    together[grid.discs(points, radius)] = True
    for point in points:
        each[grid.cells(np.ones(grid.shape), point, radius)] = True
    assert np.array_equal(together, each)
