from pathlib import Path

import pytest

from spaniel.bench import runner
from spaniel.bench.report import write_csv, write_page
from spaniel.bench.statistics import time_ratio, wilson
from spaniel.bench.suite import Episode, Outcome

SUITE = """
import os, time
from spaniel.bench.suite import Episode, Outcome
VERSION = 1
def plan(request):
    limits = {"works": 60.0, "crashes": 60.0, "raises": 60.0, "hangs": 1.0}
    return [Episode(case, "m", 0, timeout=limit) for case, limit in limits.items()]
def play(episode):
    open(episode.case, "a").write("x")
    {"crashes": lambda: os._exit(3), "raises": lambda: 1 / 0, "hangs": lambda: time.sleep(99)}.get(episode.case, int)()
    return Outcome(True, 2.0)
describe = conclude = lambda records: {}
"""


def test_broken_episodes_count_as_failures_and_an_interrupted_bench_goes_on(tmp_path, monkeypatch):
    (tmp_path / "toy_suite.py").write_text(SUITE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(runner.SUITES, "toy", "toy_suite")

    def interrupt(done, total):
        if done == 1:
            raise KeyboardInterrupt

    assert not runner.bench("toy", workers=1, progress=interrupt)["complete"]
    report = runner.bench("toy", workers=1)
    assert [row["successes"] for row in report["rows"]] == [1, 0, 0, 0]
    assert [error["error"].split(":")[0] for error in report["errors"]] == [
        "crashed",
        "ZeroDivisionError",
        "hung",
    ]
    assert Path("works").read_text() == "x"


def test_intervals_and_ratios():
    assert wilson(8, 10) == pytest.approx([0.490, 0.943], abs=1e-3)
    times = {("a", 0): 1.0, ("b", 0): 4.0, ("a", 1): 3.0, ("b", 1): 4.0, ("a", 2): 9.0, ("b", 2): None}
    records = [
        (Episode("c", method, seed), Outcome(time is not None, time))
        for (method, seed), time in times.items()
    ]
    assert time_ratio(records, "a", "b") == {"ratio": 0.5, "pairs": 2, "interval": [0.25, 0.75]}


def test_the_grasp_suite_runs_from_the_command(command):
    status, report = command("bench", "grasp", "--episodes", 1, "--cases", "tool", "--methods", "servo")
    assert status == 0
    assert [(row["case"], row["method"], row["episodes"]) for row in report["rows"]] == [("tool", "servo", 1)]
    assert report["errors"] == []


@pytest.mark.parametrize(
    "arguments", [("nothing",), ("mission", "--methods", "best"), ("search", "--data", "none")]
)
def test_a_bad_request_is_refused_before_any_episode(command, arguments):
    assert command("bench", *arguments)[0] == 2
    assert not Path("runs").exists()


def test_a_users_text_stays_text_in_the_table_and_the_page(tmp_path):
    records = [(Episode("c", "=1+1<script>", 0), Outcome(False, figures={"seen_by": [(0, 0), (5, 1)]}))]
    report = runner._report("search", records, runner.Request()) | {"complete": True}
    write_csv(tmp_path / "a.csv", records)
    write_page(tmp_path / "a.html", [(report, records)])
    assert (tmp_path / "a.csv").read_text().splitlines()[1].startswith("c,'=1+1<script>,0,False")
    assert "<script" not in (page := (tmp_path / "a.html").read_text()) and "<polyline" in page
    assert (
        report["failures"][0]["replay"]
        == "spaniel bench search --cases c --methods '=1+1<script>' --seed 0 --episodes 1"
    )
