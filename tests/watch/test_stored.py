import json
import shutil
from collections import Counter, deque

import av
import msgspec
import numpy as np
import pytest
from mcap.reader import make_reader

from spaniel.api.replay import read_timeline
from spaniel.api.saved import mission_records, restore_state
from spaniel.formats.checkpoints import Checkpoints
from spaniel.formats.log import LogWriter, read_log
from spaniel.formats.messages import SEEN
from spaniel.formats.plain import MisfitError
from spaniel.geometry import Pose
from spaniel.view.moment import camera_image, cells


def test_the_stored_run_replays(stored):
    timeline = read_timeline(stored)
    last = timeline.last
    assert sorted(one.status for one in last.objects) == ["carried", "delivered", "discarded"]
    assert sorted(one.cause for one in last.end.failures) == ["discarded", "not_fetched"]
    assert sum((cells(tile) == SEEN).sum() for tile in last.tiles.values()) > 1000
    assert camera_image(last.picture).std() > 2
    assert len(timeline.at(20).trail) > len(timeline.at(5).trail) > 1


def test_the_stored_checkpoint_gives_its_state(stored, start):
    run = start()
    saved = Checkpoints(stored).read()
    state, _ = restore_state(mission_records(), saved["state"], run.mission.state, run.world.spot.base)
    labels = state.deliveries[0].entry.label, state.discards[0].entry.label, state.load.entry.label
    assert sorted(labels) == ["ball", "bottle", "cube"]
    assert state.floor.looks.astype(bool).sum() > 1000 and len(state.floor.tall.points()) > 300
    assert len(state.trail) > 50 and state.outcome == "stopped"
    assert len(mission_records().from_plain(saved["causes"]).stories) == 3


def test_the_stored_run_resumes(stored, command, tmp_path):
    status, result = command("resume", shutil.copytree(stored, tmp_path / "run"))
    assert (status, result["delivered"], result["collisions"]) == (0, 2, 0)
    assert [failure["cause"] for failure in result["failures"]] == ["discarded"]


def test_a_standard_reader_opens_a_log(stored, tmp_path):
    logged = list(read_log(stored / "log.mcap"))
    LogWriter(tmp_path / "log.mcap", logged).close()
    with (tmp_path / "log.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert next(reader.iter_metadata()).metadata == {"format": "2"}
        assert reader.get_summary().statistics.message_count == len(logged)
        for schema, _, message in reader.iter_messages():
            assert json.loads(message.data).keys() <= json.loads(schema.data)["properties"].keys()


def test_a_log_damaged_anywhere_gives_what_came_before(stored, tmp_path):
    whole, logged = (stored / "log.mcap").read_bytes(), list(read_log(stored / "log.mcap"))
    rng, counts = np.random.default_rng(0), []
    for cut in np.sort(rng.integers(0, len(whole), 60)):
        for tail in (b"", bytes(3000), rng.bytes(3000)):
            (tmp_path / "torn").write_bytes(whole[:cut] + tail)
            kept = list(read_log(tmp_path / "torn"))
            assert kept == logged[: len(kept)]
        counts.append(len(kept))
    assert counts == sorted(counts) and counts[30] > len(logged) / 4


def test_plain_data_round_trips_and_builds_only_our_records():
    records = mission_records()
    table = np.zeros(40, [("ray", [("origin", float, 3)]), ("count", int, (2, 2))])
    table["count"] = 7
    values = [{(1, "a"): {2.5}}, Counter("aab"), deque([1], 3), [(1.0, 2.0)] * 20, [0.5] * 20, -np.inf]
    arrays = [table, table[0:0], np.array(table[0]), np.array(["a", None], object), np.eye(30)[::2]]
    packed = msgspec.msgpack.encode(records.to_plain([values, arrays, Pose.from_planar(1, 2, 3)]))
    same_values, same_arrays, pose = records.from_plain(msgspec.msgpack.decode(packed))
    assert same_values == values and same_values[2].maxlen == 3 and pose.planar == pytest.approx([1, 2, 3])
    assert all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in zip(arrays, same_arrays, strict=True))
    for plain in (
        {"is": "record", "kind": "subprocess.Popen", "fields": {}},
        {"is": "array", "type": "|O", "shape": [1], "bytes": bytes(8)},
        {"is": "array", "type": "<f8", "shape": [10**12], "lz4": b"0"},
    ):
        with pytest.raises(MisfitError):
            records.from_plain(plain)


def test_view_writes_a_video_and_overwrites_nothing(stored, command, tmp_path):
    shutil.copy(stored / "log.mcap", tmp_path)
    status, result = command("view", "log.mcap", "--video", "run.mp4", "--speed", 100)
    assert (status, result["outcome"], len(result["failures"])) == (0, "stopped", 2)
    with av.open(str(tmp_path / "run.mp4")) as file:
        frames = [frame.to_ndarray(format="gray") for frame in file.decode(video=0)]
    assert np.abs(frames[-1].astype(int) - frames[0]).mean() > 5
    for arguments in (
        (stored, "--video", "run.mp4"),
        (stored, "--html", "run.mp4"),
        ("run.mp4",),
        ("nowhere",),
    ):
        assert command("view", *arguments)[0] == 2
