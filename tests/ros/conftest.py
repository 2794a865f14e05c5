"""Every DDS test runs in a network namespace that has only loopback, with multicast off."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.importorskip("cyclonedds")

HERE = Path(__file__).parent
FAST_DDS = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<transport_descriptors><transport_descriptor><transport_id>lo</transport_id><type>UDPv4</type>
<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList></transport_descriptor></transport_descriptors>
<participant profile_name="lo" is_default_profile="true"><rtps>
<useBuiltinTransports>false</useBuiltinTransports><userTransports><transport_id>lo</transport_id></userTransports>
<builtin><metatrafficUnicastLocatorList>{lo}</metatrafficUnicastLocatorList>
<initialPeersList>{lo}</initialPeersList></builtin></rtps></participant></profiles>
""".format(lo="<locator><udpv4><address>127.0.0.1</address></udpv4></locator>")


class Island:
    """Starts processes in the namespace of process `holder`, and ends them."""

    def __init__(self, holder, folder, stack):
        self._enter = ["nsenter", "--target", str(holder), "--user", "--net", "--preserve-credentials"]
        self._folder, self._stack = folder, stack
        (folder / "fast_dds.xml").write_text(FAST_DDS)
        self._variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "CYCLONE", "RMW_"))
        }
        self._variables |= {
            "FASTDDS_DEFAULT_PROFILES_FILE": str(folder / "fast_dds.xml"),
            "ROS_LOG_DIR": str(folder / "log"),
        }

    def start(self, *command, **variables):
        process = subprocess.Popen(
            [*self._enter, *map(str, command)],
            cwd=self._folder,
            env=self._variables | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def spaniel(self, *arguments):
        return self.start(sys.executable, "-m", "spaniel", *arguments, "--json")

    def script(self, name, *arguments):
        return self.start(sys.executable, HERE / name, *arguments)

    def peer(self, role):
        if not (python := os.getenv("SPANIEL_RCLPY_PYTHON")):
            pytest.skip("SPANIEL_RCLPY_PYTHON does not name a Python that has rclpy")
        return self.start(python, HERE / "peer.py", role, ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT")


@pytest.fixture
def island(tmp_path):
    command = [
        "unshare",
        "--user",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        "ip link set lo up && echo up && cat",
    ]
    with ExitStack() as stack:
        try:
            holder = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
        except FileNotFoundError:
            pytest.skip("there is no unshare")
        if holder.stdout.readline() != b"up\n":
            pytest.skip("a network namespace cannot be made here")
        yield Island(holder.pid, tmp_path, stack)
