import json
from pathlib import Path

import av
import numpy as np
import pytest

from spaniel import SpanielError
from spaniel.bench import shelf as suite
from spaniel.bench.suite import Request
from spaniel.view.video import write_video

ROOT = Path(__file__).parents[2]


def test_the_default_command_takes_the_red_book_and_repeats_itself(command):
    status, result = command("shelf", "--out", "one")
    assert (status, result["outcome"], result["retrieved"], result["disturbed"]) == (0, "retrieved", True, 0)
    assert {"pushes", "peak_force", "task_seconds", "wall_seconds"} < set(result)
    assert json.loads(Path("one/result.json").read_text()) == result
    assert {"settings.yaml", "log.jsonl", "steps.png", "eye.png"} < {p.name for p in Path("one").iterdir()}
    assert command("shelf", "--out", "one")[0] == 2
    assert command("shelf", "--out", "two")[0] == 0
    assert Path("one/log.jsonl").read_text() == Path("two/log.jsonl").read_text()


def test_falling_short_is_status_one(command):
    status, result = command("shelf", "--toy", "--twins", 1)
    assert (status, result["outcome"]) == (1, "ambiguous")
    assert command("shelf", "--toy", "--twins", 1, "--target", "-2")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--books 41", "limit of 40"),
        ("--books 0", "at least 1"),
        ("--look attic", "library"),
        ("--layout side", "front"),
        ("--seed -1", "at least 0"),
        ("--target mauve", "names no book"),
        ("--target 13", "no place 13"),
        ("--target 900,10", "outside"),
        ("--target 5,5", "on no spine"),
        ("--target missing.png", "missing.png"),
        ("--strategy shove", "clearance"),
        ("--strategy math:sin", "generator"),
        ("--planner heuristic", "--strategy adapter"),
        ("--segmenter magic", "blobs"),
        ("--video film.avi", ".mp4"),
        ("--video film.mp4 --speed 0", "--speed"),
        ("--video film.mp4 --toy", "toy"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(command, arguments, words):
    status, result = command("shelf", *arguments.split())
    assert status == 2 and words in result["error"]
    assert not list(Path().iterdir())


def test_a_video_goes_through_the_four_looks(command):
    status, result = command("shelf", "--books", 6, "--segmenter", "blobs", "--video", "a.mp4", "--speed", 50)
    assert status == 0 and [take["look"] for take in result["takes"]] == ["office", "warehouse", "gallery"]
    with av.open("a.mp4") as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert 20 < len(frames) < 45 and frames[0].shape == (540, 960, 3)
    inset = frames[1][:260, -300:].astype(int)
    assert (np.abs(inset - (60, 255, 90)).sum(axis=2) < 120).sum() > 50, "the target is outlined"


def test_a_video_is_written_whole_or_not_at_all(tmp_path):
    def broken():
        yield np.zeros((33, 65, 3), np.uint8)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", broken())
    assert not list(tmp_path.iterdir())
    assert write_video(tmp_path / "a.mp4", [np.full((33, 65, 3), 200, np.uint8)] * 3) == 3
    with av.open(str(tmp_path / "a.mp4")) as file:
        assert next(file.decode(video=0)).to_ndarray(format="rgb24") == pytest.approx(200, abs=3)
    with pytest.raises(SpanielError, match="never overwritten"):
        write_video(tmp_path / "a.mp4", [])


@pytest.mark.parametrize(
    "method",
    [
        "planner=examples.shelf_planner:plan+segmenter=blobs",
        "examples.shelf_strategy:push_both_sides+segmenter=blobs",
        "agent=examples.shelf_agent:drive",
    ],
)
def test_the_examples_run_in_the_benchmark(method, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    (episode,) = suite.plan(Request(1, cases=("rows",), methods=(method,)))
    outcome = suite.play(episode)
    assert outcome.success and outcome.seconds == outcome.figures["task_seconds"]


def test_the_benchmark_compares_times_on_the_same_rows(command):
    status, report = command("bench", "shelf", "--cases", "toy", "--episodes", 2, "--workers", 1)
    ours, theirs = report["rows"]
    assert status == 0 and (ours["method"], theirs["method"], ours["episodes"]) == ("clearance", "adapter", 2)
    ratio = report["summary"]["toy, clearance"]["time_ratio"]
    assert ratio == pytest.approx(ours["mean_seconds"] / theirs["mean_seconds"], abs=0.002)


def test_the_environment_keeps_gymnasiums_rules():
    gymnasium = pytest.importorskip("gymnasium")
    from gymnasium.utils.env_checker import check_env

    env = gymnasium.make("spaniel.api.shelf_env:spaniel/Shelf-v0", books=3).unwrapped
    with pytest.warns(UserWarning, match="symmetric"):
        check_env(env, skip_render_check=True)
    env.reset(seed=0)
    before, reward, done, _, info = env.step(np.array([0.2, 0.0, 0.3, 0.0, 0.045]))
    assert "not made" in info["move"] and (reward, done) == (0, False) and before["tips"][0] < -0.1
    with pytest.raises(SpanielError, match="five finite"):
        env.step(np.full(5, np.nan))
    assert env.result()["outcome"] == "gave_up"
