from pathlib import Path

import numpy as np

from spaniel.bench import detect as suite
from spaniel.bench.suite import Request
from spaniel.formats.datasets import read_dataset
from spaniel.formats.images import read_image

MISSION = """
objects:
  puck:
    parts: [{shape: cylinder, size: [0.08, 0.03], colour: [1, 0, 0]}]
"""


def test_a_users_object_is_rendered_under_its_label(command):
    Path("mission.yaml").write_text(MISSION)
    status, result = command(
        "dataset", "set", "--images", 6, "--views", "search", "--mission", "mission.yaml"
    )
    data = read_dataset("set")
    assert (status, data.labels) == (0, ("ball", "cube", "bottle", "book", "puck"))
    assert (len(data.part("train")), len(data.part("val"))) == (5, 1)
    middles = [
        read_image(photo.path)[int(240 * each.box[1::2].sum()), int(320 * each.box[::2].sum())]
        for photo in data.photos
        for each in photo.objects
        if each.label == "puck"
    ]
    assert len(middles) == result["objects"]["puck"] > 0
    red, green, blue = np.median(middles, axis=0)
    assert red > 2 * max(green, blue)


def test_the_same_seed_gives_the_same_files_and_none_is_overwritten(command):
    statuses = [command("dataset", name, "--images", 2, "--views", "shelf")[0] for name in "aba"]
    first, second = ([path.read_bytes() for path in sorted(Path(name).rglob("*.*"))] for name in "ab")
    assert (statuses, len(first), first) == ([0, 0, 2], 5, second)


def test_the_benchmark_scores_the_frames_of_an_episode():
    (episode,) = suite.plan(Request(episodes=1, cases=("top-down",)))
    figures = suite.describe([(episode, suite.play(episode))])
    assert figures["frames"] == 5
    assert 0 < figures["map50_95"] <= figures["map50"] <= 1
