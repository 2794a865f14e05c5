import math
from dataclasses import replace

import numpy as np
import pytest

from spaniel.manipulation.floor_cloud import FloorCloud
from spaniel.manipulation.servo import servo
from spaniel.manipulation.workspace import pointing_down
from spaniel.mission.events import Delivered, PickedUp, Ticked
from spaniel.robot.skill import perform
from spaniel.sim import faults, spot_model, things

REFERENCE = {"strategy": "frontier", "grasp": "steps", "localizer": "raycast"}


def figures(result):
    return result["outcome"], result["delivered"], result["wrong"], result["collisions"]


@pytest.mark.parametrize("methods", [{}, REFERENCE], ids=["ours", "reference"])
def test_things_are_brought_to_the_drop_off_and_the_robot_goes_home(room, methods):
    run = room(("cube", 4.8, 0.8), ("ball", 4.5, 2.9), **methods)
    result = run.play()
    assert figures(result) == ("done", 2, 0, 0)
    assert result["seen_fraction"] > 0.99
    assert "all reachable floor was seen" in result["search_ended"]
    assert math.dist(run.world.body_pose()[:2], (1.0, 1.7)) < 0.3


def test_the_claw_opens_wider_than_any_ball_before_it_leaves_one(room):
    run, openings = room(("ball", 4.2, 1.7)), []
    run.listen(
        lambda event: isinstance(event, Delivered) and openings.append(run.world.spot.claw.state().opening)
    )
    assert run.play()["delivered"] == 1 and openings[0] > 0.095


def test_the_same_seed_gives_the_same_run(room):
    first, second = (room(("bottle", 4.5, 1.0), find="bottle=1") for _ in range(2))
    assert figures(first.play()) == figures(second.play()) == ("done", 1, 0, 0)
    assert np.array_equal(first.world.physics.data.qpos, second.world.physics.data.qpos)


def test_nothing_is_lifted_without_the_claws_friction(room, monkeypatch):
    assert room(("cube", 4.2, 1.7), find="cube=1").play()["delivered"] == 1
    monkeypatch.setattr(spot_model, "CLAW_FRICTION", 0.0)
    run = room(("cube", 4.2, 1.7), find="cube=1", time_limit=60)
    assert run.play()["delivered"] == 0
    assert any("Failed to take a cube" in message for message in run.setbacks)


def test_a_thing_too_deep_in_a_nook_for_an_upright_hand_is_taken_by_a_leaning_one(room):
    nook = [[4.5, 0, 6.1, 1.48], [4.5, 1.92, 6.1, 3.6]]
    run, leans = room(("ball", 4.9, 1.7), walls=nook), []
    hand = run.world.physics.data.body("hand")
    run.listen(lambda event: hand.xpos[0] > 4.6 and leans.append(hand.xmat[0]))
    assert figures(run.play()) == ("done", 1, 0, 0)
    assert max(leans) > 0.2


def test_what_is_delivered_in_a_gateway_leaves_a_lane_open(room):
    gate = [[2.45, 0, 2.55, 0.9], [2.45, 2.5, 2.55, 3.6]]
    near = ("ball", 0.5, 0.5), ("cube", 0.5, 3.0), ("ball", 1.5, 0.4), ("cube", 1.5, 3.2)
    run = room(*near, walls=gate)
    result = run.play()
    assert figures(result) == ("done", 4, 0, 0) and result["seen_fraction"] > 0.99
    across = np.sort([0.9, *run.world.positions()[:, 1], 2.5])
    assert np.diff(across).max() > 0.65


def test_an_arm_that_reached_round_a_post_folds_back_the_way_it_came(room):
    run = room(walls=[[1.46, 1.17, 1.54, 1.25]])
    mission, clock = run.mission, run.mission.robot.clock
    corners = [(x, y, 0, 0, 1, 3) for x in (0.46, 0.54) for y in (-0.53, -0.45)]
    mission.state.floor.tall.add(np.array(corners), mission.state.floor.corner)
    with mission.errands.arm_at_work() as workspace:
        for joints in ([-1.9, -2.4, 2.8, 0, 1.0, 0], [-1.9, -0.8, 0.8, 0, 1.7, 0]):
            assert perform(workspace.follow(workspace.route(np.array(joints), 0.0)), clock)
        assert perform(workspace.tuck(), clock)
    assert run.referee.collisions == []


def test_a_thing_beside_the_start_is_not_swept_over(room):
    assert figures(room(("ball", 0.9, 2.15), ("cube", 1.1, 1.25)).play()) == ("done", 2, 0, 0)


def test_a_thing_in_a_narrow_door_is_set_aside_to_reach_the_room_behind(room):
    door = [[3.8, 0, 3.9, 1.3], [3.8, 2.1, 3.9, 3.6]]
    both = ("ball", 3.85, 1.7), ("cube", 5.3, 0.7)
    run = room(*both, walls=door, find="cube=1")
    assert figures(run.play()) == ("done", 1, 0, 0)
    assert "Moved a thing out of the way" in run.setbacks
    run = room(*both, walls=door, find="cube=1", clear_way=False)
    assert figures(run.play()) == ("fell_short", 0, 0, 0)
    assert np.allclose(run.world.positions()[0, :2], (3.85, 1.7), atol=0.01)


def test_a_thing_that_shuts_off_a_room_is_moved_before_the_robot_goes_back_for_scraps(room):
    door = [[3.8, 0, 3.9, 1.3], [3.8, 2.1, 3.9, 3.6]]
    run = room(("ball", 3.85, 1.7), ("cube", 5.3, 0.7), walls=door, find="cube=1")
    state, ended = run.mission.state, []

    def leave_a_scrap(event):
        if not state.moved_aside:
            ended.append(state.search_ended)
            if run.mission.elapsed < 20:
                state.floor.search_again(np.array([-0.5, 1.3]), 0.25)

    run.listen(leave_a_scrap)
    assert figures(run.play()) == ("done", 1, 0, 0)
    assert state.moved_aside and not any(ended)


def test_a_robot_that_is_shut_in_with_its_load_puts_it_down_and_clears_the_way(room):
    door = [[3.3, 0, 3.4, 1.3], [3.3, 2.1, 3.4, 3.6]]
    run = room(("ball", 0.4, 0.4), ("cube", 5.6, 0.6), walls=door, find="cube=1")
    physics = run.world.physics
    ball = physics.model.body(run.world.bodies[0]).jntadr[0]

    def roll_into_the_door(event):
        if isinstance(event, PickedUp) and not run.setbacks:
            physics.data.joint(ball).qpos[:2] = 3.35, 1.7

    run.listen(roll_into_the_door)
    assert figures(run.play()) == ("done", 1, 0, 0)
    assert run.setbacks.count("Moved a thing out of the way") >= 2


@pytest.mark.parametrize("trouble", ["raises", "hangs"])
def test_a_broken_skill_fails_its_step_and_the_mission_goes_on(room, trouble):
    run, calls = room(("cube", 4.2, 1.7), find="cube=1"), []

    def grasp(job):
        calls.append(job)
        while len(calls) == 1:
            yield
            if trouble == "raises":
                raise ValueError("broken")
        return (yield from servo(job))

    run.mission.errands.methods = replace(run.mission.errands.methods, grasp=grasp)
    assert figures(run.play()) == ("done", 1, 0, 0)
    error, cause = ("ValueError", "broken") if trouble == "raises" else ("TimeoutError", "it hung")
    assert run.setbacks == [
        f'The step "fetch" ended with an unexpected {error}',
        f"Failed to take a cube: {cause}",
    ]


def test_a_box_that_the_detector_calls_a_cube_is_left_where_it_is(room, monkeypatch):
    monkeypatch.setitem(things.PLAIN_COLOURS, "box", things.PLAIN_COLOURS["cube"])
    run = room(("box", 4.2, 1.7), find="cube=1")
    assert run.play()["delivered"] == 0
    assert "Failed to take a cube: it was not there" in run.setbacks
    assert np.allclose(run.world.positions()[0, :2], (4.2, 1.7), atol=0.01)


@pytest.mark.parametrize(("length", "even"), [(0.055, True), (0.125, False)])
def test_noisy_depth_does_not_make_a_box_as_high_as_it_is_long(length, even):
    rng = np.random.default_rng(0)
    top = np.column_stack([rng.random((1000, 2)) * (length, 0.055), rng.normal(0.055, 0.007, 1000)])
    assert FloorCloud(top, np.empty((0, 3))).is_even(0.0) is even


def test_ctrl_c_stops_the_robot_and_keeps_the_result(room):
    run = room(("cube", 5.5, 1.7))

    def interrupt(event):
        if isinstance(event, Ticked) and event.time > 2.5:
            raise KeyboardInterrupt

    run.listen(interrupt)
    assert run.play()["outcome"] == "interrupted"
    run.world.physics.sleep(0.5)
    assert np.abs(run.world.spot.base.state().velocity).max() < 0.01


def test_a_dropped_load_is_noticed_and_fetched_again(room):
    run = room(("cube", 5.6, 1.7), find="cube=1")
    fault = faults.DroppedObject(run.world, np.random.default_rng(0))

    def at_once(event):
        fault(event)
        fault.next_time = 0.0 if fault.next_time < math.inf and not fault.struck else math.inf

    run.listen(at_once)
    assert figures(run.play()) == ("done", 1, 0, 0)
    assert (fault.struck, run.setbacks) == (1, ["Dropped a cube"])


def test_someone_in_a_doorway_does_not_end_the_search(room):
    door = [[3.8, 0, 3.9, 1.3], [3.8, 2.2, 3.9, 3.6]]
    run = room(("cube", 5.6, 0.5), walls=door, furnish=faults.Person.furnish, find="cube=1")
    state, person = run.mission.state, run.world.physics.data.mocap_pos[0]
    state.trail += [(0.0, x, 0.0, 0.0) for x in np.linspace(4.5, 0, 120)]  # It has been through that door.
    run.listen(lambda event: person.put(range(3), (3.85, 1.75, 0.85 if run.mission.elapsed < 14 else -5)))
    assert figures(run.play()) == ("done", 1, 0, 0)


def test_the_robot_stands_still_while_it_is_blind(room):
    run, places = room(("cube", 5.5, 1.7), time_limit=30), {}

    def blind(event):
        if isinstance(event, Ticked):
            places[round(event.time, 1)] = run.world.body_pose()
            for camera in run.world.spot.depth_cameras.values():
                camera.silent = event.time > 0.5

    run.listen(blind)
    run.play()
    assert np.allclose(places[4.0], places[12.0], atol=0.01)


def test_a_low_battery_sends_the_robot_home(room):
    run = room(("cube", 5.5, 0.6), ("ball", 5.5, 3.0), ("bottle", 4.5, 3.0))
    run.world.spot.battery.empty_at = 60.0
    result = run.play()
    assert result["outcome"] == "low_battery" and result["mission_seconds"] < 60
    assert math.dist(run.world.body_pose()[:2], (1.0, 1.7)) < 0.3


def test_a_keep_out_area_is_never_entered(room):
    run = room(("cube", 5.5, 1.7), keep_out=[[(4, 0), (6, 0), (6, 3.5), (4, 3.5)]])
    reached = []
    run.listen(lambda event: reached.append(run.world.body_pose()[0]))
    assert run.play()["delivered"] == 0
    assert max(reached) < 4 - 0.25


def test_a_thing_that_the_robot_can_walk_round_is_left_where_it_is(room):
    door = [[4.3, 0, 4.4, 1.3], [4.3, 2.1, 4.4, 3.6]]
    run = room(("ball", 4.35, 1.7), ("ball", 1.9, 1.55), walls=door, search_only=True, clear_way=False)
    run.play()
    clearing = replace(run.mission.errands.clearing, allowed=True)
    assert np.allclose(clearing.blocker().position[:2], (3.35, 0.0), atol=0.1)


def test_a_gap_that_looked_shut_just_as_the_search_ended_is_searched_after_all(room):
    door = [[3.3, 0, 3.4, 1.3], [3.3, 2.1, 3.4, 3.6]]
    run = room(("cube", 3.9, 0.4), walls=door, search_only=True)
    mission, reasons = run.mission, []
    avoid = mission.walker.avoid
    mission.walker.avoid = lambda: avoid() if reasons else np.array([[2.35, 0.0]])
    run.listen(lambda event: mission.state.search_ended and reasons.append(mission.state.search_ended))
    assert run.play()["found"] == 1


def test_a_hand_that_looks_aside_keeps_out_of_what_depth_has_not_seen(room):
    run = room(search_only=True)
    run.play()
    floor = run.mission.state.floor
    with run.mission.errands.arm_at_work() as workspace:
        place = run.mission.robot.arm.state().T_world_body.apply([0.75, 0.0, 0.0])
        pose = pointing_down(np.append(place[:2], floor.floor + 0.4), workspace.bearing(place))
        floor.known[floor.grid.cells(floor.known, place, 0.15)] = False
        assert workspace.solve(pose, 0.05) is not None
        workspace.shun_the_unseen()
        assert workspace.solve(pose, 0.05) is None


@pytest.mark.parametrize(("aside", "stops"), [(1.5, True), (2.2, False)])
def test_the_robot_stops_for_whoever_could_reach_its_path_while_it_brakes(room, aside, stops):
    run = room(("cube", 5.5, 1.7), time_limit=30)
    mission, speeds = run.mission, []

    def someone_moves(event):
        if isinstance(event, Ticked) and 1.5 < event.time < 3.5:
            floor, path = mission.state.floor, mission.walker.path
            floor.movers, floor.movers_time = path[min(40, len(path) - 1), None, :2] + (0, aside), event.time
            speeds.append(math.hypot(*mission.robot.base.state().velocity[:2]))

    run.listen(someone_moves)
    run.play()
    assert (speeds[-1] < 0.05) == stops
