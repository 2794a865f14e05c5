"""A running MuJoCo world: the robot's clock, late commands and stale sensors."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import mujoco

from spaniel.geometry import Array, Pose
from spaniel.robot import Status

TIMESTEP = 0.004
PERIOD = 0.02
"""Seconds between updates of the robot's controllers and the referee."""


@dataclass(frozen=True)
class Link:
    """The delays between autonomy and the robot, in seconds."""

    command_delay: float = 0.2
    image_latency: float = 0.1


def new_scene() -> mujoco.MjSpec:
    """An empty scene with contact settings under which a pinched object does not creep. Angles are radians."""
    return mujoco.MjSpec.from_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <option timestep="{TIMESTEP}" integrator="implicitfast" cone="elliptic" impratio="10"
                  noslip_iterations="3">
            <flag sleep="enable" primalnoslip="enable"/>
          </option>
          <default><geom solref="0.01 1" solimp="0.95 0.99 0.001"/></default>
        </mujoco>""")


def body_pose(data: mujoco.MjData, body: int) -> Pose:
    return Pose(data.xmat[body].reshape(3, 3).copy(), data.xpos[body].copy())


class Physics:
    """Steps a model, and is the `Clock` of the robot in it.

    Attributes:
        controllers: called before each period, to set actuators.
        watchers: called after each period; referees and recorders.
    """

    def __init__(self, model: mujoco.MjModel, link: Link | None = None) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.link = link or Link()
        self.controllers: list[Callable[[], None]] = []
        self.watchers: list[Callable[[], None]] = []
        self._periods = 0
        self._in_flight: deque[tuple[float, Callable[[], None]]] = deque()
        self._history: deque[Array] = deque(maxlen=round(self.link.image_latency / PERIOD) + 1)
        self._past = (mujoco.MjData(model), mujoco.MjData(model))
        self._past_is_of = -1
        for data in (self.data, *self._past):
            mujoco.mj_forward(model, data)

    def now(self) -> float:
        return self._periods * PERIOD

    def sleep(self, seconds: float) -> None:
        for _ in range(max(round(seconds / PERIOD), 1)):
            while self._in_flight and self._in_flight[0][0] <= self.now() + 1e-9:
                self._in_flight.popleft()[1]()
            for control in self.controllers:
                control()
            self._history.append(self.data.qpos.copy())
            mujoco.mj_step(self.model, self.data, round(PERIOD / TIMESTEP))
            self._periods += 1
            for watch in self.watchers:
                watch()

    def send(self, command: Callable[[], None]) -> None:
        """Run `command` on the robot once it has crossed the link."""
        self._in_flight.append((self.now() + self.link.command_delay, command))

    def exposure(self) -> tuple[float, mujoco.MjData, mujoco.MjData]:
        """When the images that arrive now were taken, the geometry then, and the geometry a period earlier."""
        states = [*self._history, self.data.qpos]
        taken = min(len(states) - 1, round(self.link.image_latency / PERIOD))
        if self._past_is_of != self._periods:
            self._past_is_of = self._periods
            for data, state in zip(self._past, (states[-1 - taken], states[0]), strict=True):
                data.qpos[:], data.mocap_pos[:] = state, self.data.mocap_pos
                mujoco.mj_kinematics(self.model, data)
        return (self._periods - taken) * PERIOD, *self._past


class Command:
    """The `Motion` of a simulated part."""

    def __init__(self, physics: Physics, deadline: float) -> None:
        self._physics = physics
        self._deadline = deadline
        self._status = Status.RUNNING

    def status(self) -> Status:
        if self._physics.now() > self._deadline:
            self.end(Status.EXPIRED)
        return self._status

    def cancel(self) -> None:
        if self.running:
            self._physics.send(lambda: self.end(Status.CANCELLED))

    @property
    def running(self) -> bool:
        return self.status() is Status.RUNNING

    def end(self, status: Status) -> None:
        """Called on the robot's side of the link. The first ending stands."""
        if self._status is Status.RUNNING:
            self._status = status
