"""A virtual Spot on loopback whose time passes only when someone sleeps, so that no test depends on speed."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("bosdyn")

import bosdyn.client
import bosdyn.util

from spaniel.api.virtual_spot import serving
from spaniel.drivers.spot.control import controlling
from spaniel.drivers.spot.session import Patience, Session

LOGIN = ("tester", "a-secret-of-the-tests")


class SteppedClock:
    def __init__(self):
        self._now, self._lock = time.time(), threading.Lock()

    def now(self):
        return self._now

    def sleep(self, seconds):
        with self._lock:
            self._now += max(seconds, 0.0)


class Lab:
    """Starts one virtual Spot in an empty room of 5 x 3.5 m, and connects to it."""

    login = LOGIN

    def __init__(self, folder, stack):
        self.clock, self.certificate, self._stack = SteppedClock(), folder / "spot.crt", stack
        self.warnings = []
        Image.fromarray(np.pad(np.full((70, 100), 254, np.uint8), 4)).save(folder / "room.png")
        (folder / "room.yaml").write_text(
            "image: room.png\nresolution: 0.05\norigin: [-0.2, -0.2, 0]\nnegate: 0\n"
            "occupied_thresh: 0.65\nfree_thresh: 0.2\n"
        )
        self.settings = {
            "map": folder / "room.yaml",
            "start": (1.0, 1.75, 0.0),
            "model": "blobs",
            "scatter": 0,
        }

    def serve(self, **settings):
        settings = self.settings | settings
        self.server = self._stack.enter_context(
            serving(LOGIN, certificate=self.certificate, clock=self.clock, **settings)
        )
        self.machine, self.world = self.server.machine, self.server.machine.world
        return self.server

    def wait(self, seconds):
        for _ in range(round(seconds / 0.1)):
            self.clock.sleep(0.1)
            with self.machine.lock:
                self.machine.catch_up()

    def put(self, number, x, y):
        """Set the scene: stand a thing at a place of the robot's starting frame."""
        with self.machine.lock:
            model, data = self.world.physics.model, self.world.physics.data
            start = model.jnt_qposadr[model.body_jntadr[self.world.bodies[number]]]
            data.qpos[start : start + 2] = self.world.T_start_scene().inverse().apply([x, y, 0])[:2]
        self.wait(0.3)

    def session(self, sync=60.0):
        return closing(Session(self.server.url, self.certificate, self.clock, Patience(60.0, 60.0, sync)))

    @contextmanager
    def driving(self, confirm=lambda: True, sync=60.0):
        with self.session(sync) as session, controlling(session, confirm, self.warnings.append) as robot:
            yield robot

    def robot(self):
        return self._stack.enter_context(self.driving())

    def sdk(self, name="stock", log_in=True):
        """The stock client's robot."""
        sdk = bosdyn.client.create_standard_sdk(name, cert_resource_glob=str(self.certificate))
        robot = sdk.create_robot("127.0.0.1")
        robot.update_secure_channel_port(self.server.port)
        self._stack.enter_context(robot)
        self._stack.callback(robot.shutdown)
        if log_in:
            robot.authenticate(*LOGIN)
            robot.time_sync.wait_for_sync(60.0)
        return robot


@pytest.fixture
def login(monkeypatch):
    monkeypatch.setenv("BOSDYN_CLIENT_USERNAME", LOGIN[0])
    monkeypatch.setenv("BOSDYN_CLIENT_PASSWORD", LOGIN[1])
    return LOGIN


@pytest.fixture
def lab(tmp_path, login):
    with ExitStack() as stack:
        lab = Lab(tmp_path, stack)
        bosdyn.util.set_clock_source(lab.clock.now)
        stack.callback(bosdyn.util.set_clock_source, time.time)
        yield lab


@pytest.fixture
def real_time_lab(tmp_path, login):
    with ExitStack() as stack:
        lab = Lab(tmp_path, stack)
        lab.clock = None
        yield lab
