import math

import numpy as np

from spaniel.mission.events import Looked, Setback


def test_a_discard_outlasts_its_entry_until_it_is_undone(start):
    run, events = start(), []
    state = run.mission.state
    run.until(lambda: state.target and state.target.confirmed)
    ball = state.target
    run.steering.discard(ball.position + 0.1)
    run.wait(0.1)
    state.objects.remove(ball.id)
    state.search_again(ball.position, 1.0)
    run.listen(events.append)
    run.until(lambda: state.objects.objects())
    run.wait(1.0)
    assert any(isinstance(event, Looked) and event.detections for event in events)
    assert state.objects.objects()[0].id != ball.id
    assert state.target is None and not run.mission.agenda.to_fetch()
    assert min(math.dist(place, ball.position[:2]) for place in run.mission.agenda.underfoot()) < 0.1
    run.steering.undo()
    run.until(lambda: state.load)


def test_pause_halts_and_stop_takes_one_tick(start):
    run = start()
    base, state = run.world.spot.base, run.mission.state
    run.until(lambda: np.linalg.norm(base.state().velocity[:2]) > 0.4)
    run.steering.pause()
    run.wait(2.5)
    halted = run.world.body_pose()
    run.wait(1.0)
    assert np.allclose(run.world.body_pose(), halted, atol=0.005)
    run.steering.resume()
    run.until(lambda: np.abs(base.state().velocity).max() > 0.2)
    run.steering.stop()
    run.mission.tick()
    assert state.outcome == "stopped"
    run.wait(1.5)
    assert np.abs(base.state().velocity).max() < 0.01


def test_a_pause_in_the_grasp_keeps_the_ball_which_goes_to_the_moved_drop_off(start):
    run, refusals = start(), []
    run.listen(lambda event: isinstance(event, Setback) and refusals.append(event.message))
    run.until(lambda: run.world.positions()[0, 2] > 0.1)
    assert run.mission.state.load is None
    run.steering.pause()
    run.wait(0.5)
    for place in ((40, 0), (math.nan, 0), (0.5, 0.6)):
        run.steering.move_drop_off(place)
    run.steering.go_home()
    result = run.play()
    assert [message.startswith("The drop-off stays") for message in refusals] == [True, True]
    assert (result["outcome"], result["delivered"], result["failures"]) == ("recalled", 1, [])
    assert math.dist(run.world.T_start_scene().apply(run.world.positions()[0])[:2], (0.5, 0.6)) < 0.5
    assert math.hypot(*run.mission.walker.pose()[:2]) < 1.1
