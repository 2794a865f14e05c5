import numpy as np

from spaniel.geometry import Intrinsics, Pose, rotation_about
from spaniel.navigation.floor_map import FloorMap
from spaniel.navigation.scan import scan_of
from spaniel.robot import Frame
from spaniel.robot.spot import FOOTPRINT


def test_doubting_the_trail_forgets_what_stands_on_it_and_keeps_the_post_beside_it():
    floor = FloorMap(np.zeros(2), 0.0, 0.6)
    person, post = [(1.0, y) for y in (-0.1, 0.1, 0.32)], [(2.0, 0.3), (2.06, 0.3)]
    floor.tall.add(np.array([(*point, 0, 0, 1, 3) for point in person + post]), floor.corner)
    floor.forget_along(np.linspace((0, 0), (3, 0), 31), FOOTPRINT.width)
    assert np.allclose(floor.tall.points(), post)


def test_floor_at_the_edge_of_the_view_is_no_evidence_against_a_loose_thing():
    lens = Intrinsics.centred(240, 424, 216.0)
    pose = Pose(
        rotation_about("z", -np.pi / 2) @ rotation_about("x", -np.pi / 2 - 0.4), np.array([0.5, 0, 0.5])
    )
    down = -(lens.unproject(np.dstack(np.meshgrid(np.arange(240), np.arange(424))) + 0.5) @ pose.rotation[2])
    depth = np.where(down > 0.1, 0.5 / down, 0).astype(np.float32)
    bare = scan_of(Frame("front", 0.0, lens, pose, depth=depth), 0.0, pose, FOOTPRINT).floor
    x, _, z = pose.inverse().apply(np.pad(bare, ((0, 0), (0, 1)))).T
    assert 0.06 < (z * lens.cx / lens.fx - np.abs(x)).min() < 0.08
