import numpy as np
import pytest

from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.lattice import Lattice
from spaniel.navigation.survey import Survey
from spaniel.navigation.walker import MARGIN
from spaniel.navigation.wide_ways import WideWays
from spaniel.robot.spot import FOOTPRINT

NEAR, BEYOND = (-2.0, 0.0), (2.0, 0.0)


def survey_by_a_door(width, place):
    """A wall along x = 0 parts the floor in two."""
    floor = FloorMap(np.zeros(2), 0.0, 4.0)
    along = np.arange(width / 2, 5, 0.06)
    hits = np.full((2 * len(along), 6), 3.0)
    hits[:, 0], hits[:, 1] = 0.0, np.concatenate([along, -along]) + 0.05
    floor.tall.add(hits, floor.corner)
    points = floor.tall.points()
    lattice = Lattice.around(points, floor.grid, floor.known, FOOTPRINT, MARGIN)
    start = np.array([*floor.grid.index(place), 0])
    return Survey(floor, points, lattice, np.array([[*place, 0.0]]), start, lattice)


@pytest.mark.parametrize(("width", "wide"), [(0.62, False), (0.8, True)])
def test_a_room_behind_a_door_that_only_just_fits_is_not_on_a_wide_way(width, wide):
    survey = survey_by_a_door(width, NEAR)
    reachable = WideWays(FOOTPRINT, 0.08).reachable(survey)
    assert survey.reachable[survey.grid.index(BEYOND)] and reachable[survey.grid.index(NEAR)]
    assert bool(reachable[survey.grid.index(BEYOND)]) == wide


def test_both_sides_of_a_narrow_door_count_once_the_robot_has_been_through():
    ways = WideWays(FOOTPRINT, 0.08)
    ways.reachable(survey_by_a_door(0.62, NEAR))
    survey = survey_by_a_door(0.62, BEYOND)
    assert ways.reachable(survey)[survey.grid.index([NEAR, BEYOND])].all()
