import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spaniel.bench import runner
from spaniel.errors import SpanielError

pytest.importorskip("distributed")

SUITE = """
import os, time
from pathlib import Path
from spaniel.bench.suite import Episode, Outcome
from spaniel.formats.ros_map import read_map
VERSION = 1
def plan(request):
    return [Episode("room", "m", seed, {"map": str(request.data / "map.yaml")}) for seed in range(5)]
def play(episode):
    free = int(read_map(Path(episode.options["map"])).free.sum())
    return Outcome(episode.seed % 2 == 0, float(free + episode.seed))
describe = conclude = lambda records: {}
"""


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and two workers, all on loopback."""
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        str(file),
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [[*dask, "scheduler", "--port", "0", *common]]
    commands += [[*dask, "worker", "--nthreads", "1", "--local-directory", str(tmp_path), *common]] * 2
    processes = [
        subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL, start_new_session=True)
        for command in commands
    ]
    try:
        from distributed import Client

        with Client(scheduler_file=str(file), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_a_cluster_that_loses_a_worker_and_shares_no_disk_gives_the_local_rows(
    cluster, tmp_path, monkeypatch
):
    address, workers = cluster
    (tmp_path / "room_suite.py").write_text(SUITE)
    Image.fromarray(np.pad(np.full((6, 7), 254, np.uint8), 1)).save(tmp_path / "room.pgm")
    header = "{image: room.pgm, resolution: 0.05, origin: [0, 0, 0], negate: 0, "
    (tmp_path / "map.yaml").write_text(header + "occupied_thresh: 0.65, free_thresh: 0.2}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(runner.SUITES, "room", "room_suite")
    request = runner.Request(data=tmp_path)
    local = runner.bench("room", request, workers=1)

    def sabotage(done, total):
        if done == 1:
            Path("room.pgm").unlink()
            time.sleep(0.2)
            os.killpg(workers[0].pid, signal.SIGKILL)

    remote = runner.bench("room", request, progress=sabotage, scheduler=address)
    assert remote["rows"] == local["rows"] and remote["errors"] == []
    assert (local["rows"][0]["successes"], local["rows"][0]["mean_seconds"]) == (3, 44.0)


def test_a_wrong_address_is_named(tmp_path):
    with pytest.raises(SpanielError, match="nonsense://"):
        runner.bench(
            "grasp", runner.Request(1, cases=("tool",)), tmp_path, scheduler="nonsense://127.0.0.1:1"
        )
