from dataclasses import replace

import pytest

from spaniel.api.causes import Causes
from spaniel.manipulation.grasp import Ending, GraspResult
from spaniel.perception.blobs import BlobDetector


class Blind(BlobDetector):
    def detect(self, image, masks=False):
        return []


def only_failure(causes):
    (failure,) = causes.failures()
    return failure


def test_unseen_then_missed(start):
    run = start(detector=Blind())
    assert only_failure(run.causes).cause == "never_in_view"
    run.until(lambda: run.causes.telling)
    failure = only_failure(run.causes)
    assert (failure.cause, failure.time) == (
        "missed_by_detector",
        pytest.approx(run.mission.elapsed, abs=0.2),
    )
    assert failure.position[:2] == pytest.approx(
        run.world.T_start_scene().apply(run.world.positions()[0])[:2], abs=0.01
    )


def test_a_wrong_estimate_is_misplaced(start):
    run = start()
    localizer = run.mission.state.objects.localizer
    honest = localizer.objects
    localizer.objects = lambda: [replace(one, position=one.position - (0.6, 0, 0)) for one in honest()]
    run.until(lambda: "the map put it" in only_failure(run.causes).detail)
    assert only_failure(run.causes).cause == "misplaced"


@pytest.mark.parametrize(
    ("ending", "cause"), [(Ending.MISSED, "not_grasped"), (Ending.OUT_OF_REACH, "unreachable")]
)
def test_failed_grasps_with_and_without_a_referee(start, ending, cause):
    def grasp(job):
        yield
        return GraspResult(ending, job.position)

    run = start()
    run.mission.errands.methods = replace(run.mission.errands.methods, grasp=grasp)
    run.listen(unrefereed := Causes(run.mission))
    run.until(lambda: any(trouble.cause for trouble in run.mission.state.troubles))
    for failure in map(only_failure, (run.causes, unrefereed)):
        assert (failure.cause, failure.time) == (cause, pytest.approx(run.mission.elapsed, abs=0.2))
        assert ending.value in failure.detail


def test_a_ball_that_falls_is_dropped(start):
    run = start()
    run.listen(unrefereed := Causes(run.mission))
    run.until(lambda: run.mission.state.load)
    run.world.spot.claw.move(1.0, run.world.physics.now() + 2)
    run.until(lambda: run.mission.state.load is None)
    assert [only_failure(causes).cause for causes in (run.causes, unrefereed)] == ["dropped"] * 2


def test_what_is_asked_for_but_not_there_is_never_found(room, command, tmp_path):
    flags = [f"--{key}={value}" for key, value in (room | {"find": "ball=2"}).items()]
    (tmp_path / "far.yaml").write_text("start_gap: 4")
    status, result = command("run", "far.yaml", *flags, "--time-limit=1")
    assert status == 1
    assert [(one["cause"], one["position"] is None) for one in result["failures"]] == [
        ("never_in_view", False),
        ("never_found", True),
    ]
