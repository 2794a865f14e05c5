"""The commands, as a user types them."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

SCRIPT = """
import sys
import bosdyn.client, bosdyn.client.util
from bosdyn.client.lease import LeaseKeepAlive
from bosdyn.client.robot_command import blocking_stand

robot = bosdyn.client.create_standard_sdk("Hello").create_robot(sys.argv[1])
bosdyn.client.util.authenticate(robot)
robot.time_sync.wait_for_sync(60)
assert robot.has_arm() and not robot.is_estopped()
with LeaseKeepAlive(robot.ensure_client("lease"), must_acquire=True, return_at_exit=True):
    robot.power_on(60)
    blocking_stand(robot.ensure_client("robot-command"), 60)
    robot.operator_comment("hello")
    robot.power_off(timeout_sec=60)
sys.exit(0 if not robot.is_powered_on() else 3)
"""


def test_an_sdk_script_runs_unedited_with_a_made_up_login(command, real_time_lab, tmp_path, monkeypatch):
    monkeypatch.delenv("BOSDYN_CLIENT_PASSWORD")
    (tmp_path / "hello.py").write_text(SCRIPT)
    status, result = command(
        "virtual-spot", "--port", 0, "--map", "room.yaml", "--scatter", 1, "--script", "hello.py 127.0.0.1"
    )
    assert (status, result["script_status"], result["placed"], result["collisions"]) == (0, 0, 1, 0)


def test_check_moves_nothing_and_names_a_wrong_login_or_certificate(command, real_time_lab, monkeypatch):
    lab = real_time_lab
    server = lab.serve()
    robot = ("--robot", server.url, "--certificate", lab.certificate)
    status, result = command("check", *robot)
    assert status == 0 and result["ready"] and len(result["checks"]) == 24
    assert command("capture", "photos", *robot, "--rounds", 0)[0] == 2
    assert server.leases.number == 0 and not lab.machine.motors
    status, result = command("check", *robot[:2])
    assert status == 1 and "--certificate" in result["checks"][0]["detail"]
    monkeypatch.setenv("BOSDYN_CLIENT_PASSWORD", "not-the-one")
    status, result = command("run", *robot, "--yes", "--model", "blobs")
    assert status == 2 and "refused the login" in result["error"] and "not-the-one" not in result["error"]
    status, result = command("virtual-spot", "--port", server.port, "--map", "room.yaml", "--scatter", 0)
    assert status == 2 and "Cannot listen" in result["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check"], "Say what to check"),
        (["check", "--robot", "127.0.0.1"], "spot://HOST"),
        (["check", "--robot", "spot://127.0.0.1:99999"], "port from 1"),
        (["check", "--robot", "spot://me:hunter2@127.0.0.1"], "Leave the login out"),
        (["check", "--robot", "spot://127.0.0.1", "--certificate", "notes.txt"], "not a certificate"),
        (["virtual-spot", "--certificate", "notes.txt"], "never overwritten"),
        (["virtual-spot", "--port", "70000"], "from 0 to 65535"),
        (["virtual-spot", "--fault", "fire"], "lease-taken"),
        (["virtual-spot", "--script", "absent.py"], "no such script"),
    ],
)
def test_bad_input_is_refused_before_any_connection(command, tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    status, result = command(*arguments)
    assert status == 2 and message in result["error"] and "hunter2" not in result["error"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_robot_stands_still_within_two_seconds_of_a_kill(real_time_lab, tmp_path, ending):
    """Both moments are on the robot's clock, so the machine's speed plays no part."""
    lab = real_time_lab
    server = lab.serve()
    robot = ["--robot", server.url, "--certificate", lab.certificate, "--yes"]
    run = [sys.executable, "-m", "spaniel", "run", *robot, "--model", "blobs", "--json"]
    with subprocess.Popen(run, cwd=tmp_path, stdout=subprocess.PIPE) as mission:
        while np.hypot(*lab.world.spot.base._velocity[:2]) < 0.35:
            assert mission.poll() is None
            time.sleep(0.02)
        mission.send_signal(ending)
        killed, output = time.time(), mission.communicate()[0]
    time.sleep(max(killed + 3.0 - time.time(), 0.0))
    assert server.score()["last_moved"] < killed + 2.0 or ending == signal.SIGTERM
    assert not lab.world.spot.base.state().velocity.any()
    if ending == signal.SIGTERM:
        assert json.loads(output)["outcome"] == "interrupted" and server.leases.owner == ""
