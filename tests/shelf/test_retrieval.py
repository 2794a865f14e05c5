import numpy as np
import pytest

from spaniel import Pose, take_book
from spaniel.api.shelf_episode import new_task, play
from spaniel.api.shelf_methods import load_strategy
from spaniel.manipulation.shelf.events import Attempt, Step
from spaniel.manipulation.shelf.moves import facing
from spaniel.manipulation.shelf.naming import ByColour, ByPlace
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.segmenters import colour_blobs
from spaniel.robot.skill import perform
from spaniel.robot.spot import Claw
from spaniel.robot.ur5e import UR5eKinematics
from spaniel.sim.shelf_referee import is_disturbed
from spaniel.sim.shelf_world import ShelfScene, ShelfWorld
from spaniel.sim.toy_shelf import ToyShelf


def episode(strategy, wanted=None, world=None, **scene):
    wanted, events = wanted or ByColour(), []
    world = world or ShelfWorld(ShelfScene(**scene), wanted)
    task = new_task(world, wanted, colour_blobs, [events.append])
    result = play(world, task, load_strategy(strategy))
    return result, [event.move.kind for event in events if isinstance(event, Step) and event.move]


def test_clearance_takes_the_book_in_one_stroke_and_lays_it_down():
    result, moves = episode("clearance")
    assert moves == ["straddle"]
    assert result["retrieved"] and result["laid_down"] and not (result["disturbed"] or result["collisions"])


def test_the_adapter_pushes_both_neighbours_and_then_grasps():
    result, moves = episode("adapter")
    assert moves == ["push", "push", "grasp"] and result["retrieved"]


def test_without_pushes_a_full_row_is_refused_and_a_lone_book_is_taken():
    result, moves = episode("adapter-no-push")
    assert (result["outcome"], moves, result["peak_force"]) == ("no_room", [], pytest.approx(0, abs=1))
    result, moves = episode("adapter-no-push", books=1)
    assert result["retrieved"] and moves == ["grasp"]


def test_a_row_against_the_back_wall_is_felt_and_left_alone():
    result, _ = episode("clearance", books=16, look="warehouse", layout="back", seed=2)
    assert result["outcome"] == "blocked" and "back wall" in result["reason"]
    assert result["disturbed"] == 0 and 20 < result["peak_force"] < 40


def test_a_book_that_sticks_out_is_taken_from_the_back_wall():
    result, moves = episode("clearance", books=8, look="gallery", layout="back", seed=3)
    assert result["retrieved"] and result["disturbed"] == 0 and moves[-1] == "grasp"


def test_the_referee_overrules_a_strategy_that_takes_another_book_or_none():
    world = ShelfWorld(ShelfScene(seed=1), ByPlace(3))
    result, _ = episode("clearance", ByPlace(6), world)
    assert (result["outcome"], result["retrieved"], result["wrong_book"]) == ("wrong_book", False, True)

    def boast(task):
        yield

    assert episode(boast, books=3)[0]["outcome"] == "dropped"


def test_a_strategy_that_never_ends_is_stopped():
    def dawdle(task):
        while True:
            yield

    assert episode(dawdle, world=ToyShelf(ShelfScene(), ByColour()))[0]["outcome"] == "timeout"


@pytest.mark.parametrize("tips", [(0.2, 0.0, 0.07), (0.1, 0.0, 0.34), (-0.1, 0.0, -0.15), (-0.1, 1.5, 0.1)])
def test_moves_through_books_boards_the_floor_or_out_of_reach_are_not_made(seen, tips):
    with pytest.raises(GaveUp, match="was not made"):
        perform(seen.task.reach(facing(np.array(tips))), seen.world.physics)


def test_a_silent_camera_ends_the_attempt():
    world = ShelfWorld(ShelfScene(books=3), ByColour())
    world.robot.camera("eye").silent = True
    assert episode("clearance", world=world)[0]["outcome"] == "no_image"


@pytest.mark.parametrize(
    ("strategy", "shape"), [("clearance", None), ("adapter", None), ("clearance", Claw())]
)
def test_strategies_need_only_the_protocols(strategy, shape):
    toy, events = ToyShelf(ShelfScene(seed=5), ByColour(), shape), []
    attempt = take_book(
        toy.robot, "eye", toy.workcell, strategy=strategy, segmenter="blobs", listeners=[events.append]
    )
    toy.sleep(1.0)
    assert attempt == events[-1] == Attempt("retrieved") and toy.verdict().retrieved
    assert events[0].masks and any(event.target and event.move for event in events[:-1])


def test_what_counts_as_disturbed():
    before = Pose(position=np.array([0.1, 0.0, 0.3]))
    assert not is_disturbed(before, before.shifted((0.05, 0.004, 0)))
    assert is_disturbed(before, before.shifted((-0.011, 0, 0)))
    assert is_disturbed(before, Pose.from_wxyz(before.position, (1, 0.05, 0, 0)))


def test_the_arm_has_the_published_dimensions_and_inverts_its_poses():
    kinematics, rng = UR5eKinematics(), np.random.default_rng(0)
    assert kinematics.forward(np.zeros(6)).position == pytest.approx([-0.8172, -0.2329 - 0.156, 0.0628])
    for joints in rng.uniform(0.4, 1.4, (10, 6)):
        pose = kinematics.forward(joints)
        assert kinematics.forward(kinematics.inverse(pose, joints + 0.1)).distance_to(pose) < 1e-4
