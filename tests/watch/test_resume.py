import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml

import spaniel
from spaniel.api.replay import read_timeline
from spaniel.api.saved import mission_records
from spaniel.api.settings import read_settings
from spaniel.api.simulation import world_for
from spaniel.errors import RobotLostError
from spaniel.formats.checkpoints import Checkpoints
from spaniel.formats.run_folder import locked
from spaniel.geometry import Intrinsics, Pose
from spaniel.localization.object_map import METHODS, ObjectMap
from spaniel.mission.events import Ticked
from spaniel.robot import Frame
from spaniel.sim.saving import WorldSaver


def at(seconds, act):
    """An `on_start` that acts once, at a time of the mission."""

    def on_start(run):
        due = [act]
        run.listen(
            lambda event: (
                isinstance(event, Ticked) and run.mission.elapsed >= seconds and due and due.pop()(run)
            )
        )

    return on_start


@pytest.fixture(scope="module")
def interrupted(room, tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted") / "run"
    result = spaniel.run_mission(
        out=folder, on_start=at(4, lambda run: os.kill(os.getpid(), signal.SIGINT)), **room
    )
    assert result["outcome"] == "interrupted"
    return folder


@pytest.fixture
def folder(interrupted, tmp_path):
    return shutil.copytree(interrupted, tmp_path / "copy")


def test_killed_while_carrying_and_torn_it_still_delivers(room, command, tmp_path):
    flags = [f"--{key}={value}" for key, value in room.items()]
    with subprocess.Popen(
        [sys.executable, "-m", "spaniel", "run", *flags, "--out=run"], stderr=subprocess.PIPE
    ) as process:
        assert any(b"Picked up" in line for line in process.stderr)
        process.send_signal(signal.SIGSTOP)
        assert "in use by another" in command("resume", "run")[1]["error"]
        process.kill()
    for path in (tmp_path / "run/log.mcap", max(tmp_path.glob("run/checkpoint.*"), key=os.path.getmtime)):
        os.truncate(path, path.stat().st_size - 700)
    status, result = command("resume", "run")
    assert (status, result["delivered"], result["found"], result["collisions"]) == (0, 1, 1, 0)
    notes = [note.kind for note in read_timeline(tmp_path / "run").last.notes]
    assert notes[-2:] == ["resumed", "delivered"] and notes.count("resumed") == 1
    assert command("resume", "run") == (0, result)


def test_a_restored_world_and_state_are_the_saved_ones(start):
    first = start()
    first.until(lambda: first.mission.agenda.entries(True))
    first.steering.discard(first.mission.agenda.entries(True)[0].id)
    first.steering.move_drop_off((0.4, 0.1))
    first.wait(0.5)
    second = start(saved=first.save())
    assert len(second.resume_notes) == 1
    assert second.save()["state"] == first.save()["state"]
    assert np.array_equal(second.mission.state.floor.tall.slots, first.mission.state.floor.tall.slots)
    assert second.mission.orders.drop_off.tolist() == [0.4, 0.1]
    assert np.allclose(second.mission.walker.pose(), first.mission.walker.pose(), atol=0.005)
    assert second.referee.score() == first.referee.score()
    third = start()
    WorldSaver(third.world, third.referee).restore(first.save()["world"])
    origin, down = first.world.spot.base.T_world_body().position, np.array([0, 0, -1.0])
    noisy = [run.world.spot.ray_caster.cast(origin, down)[2] for run in (first, third)]
    assert noisy[0] == pytest.approx(noisy[1], abs=1e-6)
    assert [failure.cause for failure in second.causes.failures()] == ["discarded"]


@pytest.mark.parametrize("method", METHODS)
def test_each_localizer_goes_on_as_if_it_had_never_stopped(method):
    lens, depth = Intrinsics(64, 48, 55, 55, 32, 24), np.full((48, 64), 1.0, np.float32)
    maps = [ObjectMap(method)]
    for step in range(16):
        if step == 10:
            records = mission_records()
            maps.append(records.from_plain(records.to_plain(maps[0])))
        pose = Pose.looking_at(np.array([np.cos(step / 8), np.sin(step / 8), 0.3]), np.zeros(3))
        for each in maps:
            found = [spaniel.Detection("ball", 0.9, (27, 19, 37, 29))]
            each.observe(Frame("hand", step, lens, pose, depth=depth), found, lambda eye, way: eye + way)
    (kept,), (restored,) = (each.objects() for each in maps)
    assert (kept.id, kept.sightings, *kept.position) == (restored.id, restored.sightings, *restored.position)


def test_maps_that_no_longer_fit_are_made_again(start):
    first = start()
    first.until(lambda: first.mission.state.target and first.mission.walker.pose()[0] > 1)
    saved = first.save()
    saved["state"]["objects"]["fields"]["of_another_release"] = 1
    saved["state"]["floor"]["fields"]["tall"]["fields"]["used"] = 10**9
    second = start(saved=saved)
    assert len(second.resume_notes) == 3
    second.until(lambda: second.mission.state.load)


def test_a_full_disk_stops_it_and_leaves_a_folder_that_opens(folder, monkeypatch):
    write = os.write

    def nearly_full(file, content):
        if (folder / ".reserve").exists():
            if len(content) < 100:
                raise OSError(28, "No space left on device")
            content = content[:-50]
        return write(file, content)

    result = spaniel.resume_mission(
        folder, on_start=at(5.5, lambda run: monkeypatch.setattr(os, "write", nearly_full))
    )
    assert result["outcome"] == "disk_full" and "No space left" in result["reason"]
    assert result["mission_seconds"] < 8
    assert read_timeline(folder).last.end.outcome == "disk_full"
    assert json.loads((folder / "result.json").read_bytes()) == result
    assert Checkpoints(folder).read()["seconds"] >= result["mission_seconds"]


def test_a_lost_robot_is_resumed_unless_it_rebooted(room, tmp_path):
    world = world_for(read_settings(**room))
    robot, folder = replace(world.spot.robot, frame_id="boot 1"), tmp_path / "run"

    def lose():
        if world.physics.now() > 2:
            raise RobotLostError("The lease was taken.")

    world.physics.watchers.append(lose)
    result = spaniel.run_mission(robot=robot, out=folder, **room)
    assert (result["outcome"], result["reason"]) == ("robot_lost", "The lease was taken.")
    world.physics.watchers.remove(lose)
    world.physics.sleep(10)
    with pytest.raises(spaniel.SpanielError, match="rebooted"):
        spaniel.resume_mission(folder, robot=replace(robot, frame_id="boot 2"))
    result = spaniel.resume_mission(folder, robot=robot, on_start=at(3, lambda run: run.steering.stop()))
    assert (result["outcome"], result["mission_seconds"]) == ("stopped", pytest.approx(3.2, abs=0.2))


@pytest.mark.parametrize("key", ["strategy", "grasp", "localizer", "model"])
def test_a_folder_imports_nothing_by_itself(folder, command, tmp_path, key):
    (tmp_path / f"theirs_{key}.py").write_text("open('ran', 'w').close()")
    settings = yaml.safe_load((folder / "settings.yaml").read_text())
    (folder / "settings.yaml").write_text(yaml.safe_dump(settings | {key: f"theirs_{key}:method"}))
    status, result = command("resume", folder)
    assert status == 2 and "--trust" in result["error"] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("run.json", '{"format": 99}', "upgrade Spaniel"),
        ("run.json", '{"form', "not JSON"),
        ("checkpoint.*", "", "both checkpoints"),
        ("settings.yaml", "{model: blobs, seed: 77, scatter: 2}", "another simulated world"),
    ],
)
def test_refusals_change_nothing(folder, command, name, content, words):
    for path in folder.glob(name):
        path.write_text(content)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, result = command("resume", folder)
    assert status == 2 and words in result["error"]
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def test_no_link_is_written_through(folder, tmp_path):
    (folder / "log.mcap.partial").symlink_to(tmp_path / "precious")
    with pytest.raises(spaniel.SpanielError, match="is a link"), locked(folder):
        pass
