import json
from pathlib import Path

import pytest
from PIL import Image

from spaniel.api.settings import read_settings

KEYS = {"outcome", "placed", "found", "phantoms", "delivered", "wrong", "collisions", "seen_fraction"}
KEYS |= {"search_seconds", "mission_seconds", "wall_seconds", "tick_p99_ms"}


def test_a_run_prints_the_contracts_keys_and_leaves_a_folder(command):
    status, result = command("run", "--time-limit", 3, "--out", "a run")
    assert (status, result["outcome"], result["placed"]) == (1, "time_limit", 6)
    assert set(result) >= KEYS
    assert json.loads(Path("a run/result.json").read_text()) == result
    assert Image.open("a run/map.png").width > 500
    assert command("run", "--out", "a run")[0] == 2


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("scater: 3", "scater"),
        ("scatter: many", "scatter"),
        ("scatter: 1001", "1,000"),
        ("time_limit: -1", "time_limit"),
        ("find: ball=0", "find"),
        ("find: teapot", "teapot"),
        ("strategy: wander", "wander"),
        ("drop_off: [500, 500]", "drop-off"),
        ("start: [0, 0, 0]", "start"),
        ("map: nowhere.yaml", "nowhere.yaml"),
        ("find: [ball\nseed: 1", "line"),
        ("# nothing", "no settings"),
        ("find: &loop [*loop]", "aliases"),
        ("find:\N{NO-BREAK SPACE}ball\nseed: 1", "no-break"),
    ],
)
def test_a_wrong_setting_is_named(command, text, named):
    Path("mission.yaml").write_text(text, encoding="utf-8")
    status, result = command("run", "mission.yaml")
    assert status == 2 and named in result["error"]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "find", ["ball, cube=2", "[ball, cube=2]", "{ball: all, cube: 2}", "[ball, {cube: 2}]"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_mission_file_reads_the_same_however_it_was_typed_and_saved(tmp_path, find, encoding):
    file = tmp_path / "mission.yaml"
    file.write_bytes(f"find: {find}\r\ndrop-off: 1.5, 2\r\n".encode(encoding))
    assert read_settings(file) == read_settings(find={"ball": None, "cube": 2}, drop_off=(1.5, 2.0))
