from unittest.mock import Mock

import numpy as np
import pytest

from spaniel.localization.object_map import MapObject
from spaniel.mission.agenda import Agenda
from spaniel.mission.orders import Orders
from spaniel.mission.state import MissionState
from spaniel.navigation.floor_map import FloorMap


@pytest.mark.parametrize(
    ("score", "size", "depth_shows", "verdict"),
    [
        (0.9, 0.05, None, True),
        (0.9, 0.05, "tall", True),
        (0.5, 0.05, "low", True),
        (0.5, 0.05, None, False),
        (0.7, 0.6, None, False),
        (0.5, 0.05, "tall", None),
    ],
)
def test_a_weak_entry_needs_depth_to_bear_it_out(score, size, depth_shows, verdict):
    floor = FloorMap(np.zeros(2), 0.0, 4.0)
    if depth_shows:
        getattr(floor, depth_shows).add(np.array([[3.04, 1.0, 0, 0, 1, 3]]), floor.corner)
    entry = MapObject(1, "cube", np.array([3.0, 1.0, 0.03]), 0.01, size, 3, True, score, 0.0)
    state = MissionState(0.0, Mock(), floor, Mock(objects=lambda confirmed_only: [entry]))
    agenda = Agenda(Orders({"cube": None}), state, Mock())
    assert [len(agenda.entries(each)) for each in (True, False)] == [verdict is True, verdict is False]


@pytest.mark.parametrize(("count", "ended", "visits"), [(None, False, 0), (None, True, 1), (1, False, 1)])
def test_a_doubt_waits_for_the_end_of_a_search_that_it_cannot_cut_short(count, ended, visits):
    entry = MapObject(1, "cube", np.array([3.0, 1.0, 0.03]), 0.01, 0.05, 3, True, 0.55, 0.0)
    state = MissionState(
        0.0, Mock(), FloorMap(np.zeros(2), 0.0, 4.0), Mock(objects=lambda confirmed_only: [entry])
    )
    state.search_ended = ended
    assert len(Agenda(Orders({"cube": count}), state, Mock(now=lambda: 100.0)).to_inspect()) == visits
