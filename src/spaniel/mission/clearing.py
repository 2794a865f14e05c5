"""Loose things that bar the way: which one to move, and where to put it.

The body may not pass over anything on the floor, so one can in a doorway shuts off a room.
"""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from spaniel.geometry import Array
from spaniel.manipulation.place import ZONE
from spaniel.manipulation.stance import Stances
from spaniel.mission.state import MissionState
from spaniel.navigation.lattice import ALL, states_in
from spaniel.navigation.planner import plan
from spaniel.navigation.smoothing import clearances
from spaniel.navigation.survey import Survey
from spaniel.navigation.walker import MARGIN, Walker

_WORTH, _WORTH_A_METRE = 0.1, 0.04
"""The square metres of unseen floor for which a thing is moved, and the more that it takes from further away."""
_ONE_THING = 0.2
_BARRED_TOLL = 5.0


def find_blocker(
    walker: Walker, stances: Stances, movable: Array, waiting: Array
) -> tuple[Array, Array] | None:
    """The first thing on the best way to what is shut off, and that way (N, 2). None if nothing is.

    Args:
        movable: the obstacle points (N, 2) that lie on things which may be moved.
        waiting: wanted objects (M, 3) to which no way was found.
    """
    here, beyond = walker.survey(), walker.survey(passing=movable)
    if here is None or beyond is None or not len(movable):
        return None
    gained, cell = (beyond.reachable > 0) & (here.reachable == 0), beyond.grid.cell
    unseen = np.logical_or(*beyond.to_search) > np.logical_or(*here.to_search)
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(unseen.view(np.uint8))
    rows, columns = np.nonzero(unseen)
    metres = np.linalg.norm(beyond.grid.centres(rows, columns) - beyond.lead_in[-1, :2], axis=1)
    unseen[rows, columns] = (
        sizes[parts[rows, columns].astype(int), cv2.CC_STAT_AREA] * cell**2
        >= _WORTH + _WORTH_A_METRE * metres
    )
    side = round(1.6 / cell) | 1
    cells = np.nonzero(gained & cv2.dilate(unseen.view(np.uint8), np.ones((side, side), np.uint8)).view(bool))
    toll = np.where(gained, np.float32(_BARRED_TOLL), np.float32(1.0))
    tight = walker.survey(passing=movable, squeeze=True) if len(waiting) else None
    choices = [
        (survey, stances.around(survey, place, stretch=True))
        for survey in filter(None, (beyond, tight))
        for place in waiting
    ]
    for survey, goals in [*choices, (beyond, states_in(beyond.reachable[cells], *cells))]:
        if not len(goals):
            continue
        if (
            states := plan(survey.lattice, survey.cost, survey.start, goals, walker.base.speeds, toll)
        ) is None:
            continue
        way = beyond.lattice.poses(states)
        for pose in way[clearances(way, movable, walker.base.footprint) < MARGIN + 0.01][:1]:
            near = movable[np.linalg.norm(movable - pose[:2], axis=1) < 1.0]
            first = min(near, key=lambda point: clearances(pose[None], point[None], walker.base.footprint)[0])
            return near[np.linalg.norm(near - first, axis=1) < _ONE_THING].mean(axis=0), way[:, :2]
    return None


def movable_points(state: MissionState, underfoot: Array, drop_off: Array) -> Array:
    """The points on loose things, but for those that were delivered, discarded or tried in vain."""
    points = np.vstack([state.floor.low.points(), underfoot])
    fixed = [one.position[:2] for one in state.deliveries] + [
        one.entry.position[:2] for one in state.discards
    ]
    fixed += [trouble.position[:2] for trouble in state.troubles if trouble.given_up]
    free = cKDTree(np.reshape(fixed, (-1, 2))).query(points)[0] > _ONE_THING
    movable: Array = points[free & (np.linalg.norm(points - drop_off, axis=1) > ZONE)]
    return movable


def spots_aside(survey: Survey, state: MissionState, drop_off: Array) -> Array:
    """Places (N, 2) for a thing that was in the way, best first: near, by a wall, and where nobody walks."""
    assert state.way is not None
    floor, here = survey.floor, survey.lead_in[-1]
    spots = survey.grid.centres(*survey.grid.cells(floor.transparent(), here, 4.0))[::3]
    from_wall, from_things = (cKDTree(layer.points()).query(spots)[0] for layer in (floor.tall, floor.low))
    from_way, from_trail = (
        cKDTree(path).query(spots)[0] for path in (state.way, np.array(state.trail)[:, 1:3])
    )
    waiting = np.reshape([trouble.position[:2] for trouble in state.troubles], (-1, 2))
    roomy = survey.grid.centres(*survey.grid.cells(survey.reachable == ALL, here, 5.0))
    cost = (
        np.linalg.norm(spots - here[:2], axis=1)
        + 3 * np.minimum(from_wall, 1.0)
        + 10 * (from_way < 0.7)
        + 10 * (cKDTree(waiting).query(spots)[0] < 1.5)
        + 3 * (from_trail < 0.5)
        + 4 * (cKDTree(roomy).query(spots)[0] > 0.75)
    )
    allowed = (from_wall > 0.2) & (from_things > 0.25) & (np.linalg.norm(spots - drop_off, axis=1) > 2 * ZONE)
    best: Array = spots[allowed][np.argsort(cost[allowed], kind="stable")]
    return best
