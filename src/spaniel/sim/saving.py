"""Saving a running world, and putting a freshly built one into the saved state."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import mujoco
import numpy as np

from spaniel.formats.plain import MisfitError, Records, attributes
from spaniel.robot import Robot
from spaniel.sim.physics import PERIOD, Command
from spaniel.sim.referee import Referee
from spaniel.sim.world import World

_PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION
_LEFT_OUT = {"layout", "renderer", "truth", "_velocity", "_step", "_speed", "_course", "_command"}
"""What building the world makes again, the last pictures, and the motion under way."""


class WorldSaver:
    """Keeps the physics, the random streams, and each attribute of a simulated part that has changed.

    Make it before the world first runs. A restored world stands still, as a real robot does when its
    commands stop coming; the claw keeps its hold.
    """

    def __init__(self, world: World, referee: Referee) -> None:
        self._physics, self._records = world.physics, Records("spaniel.geometry", "spaniel.sim.referee")
        seen: set[int] = set()
        self._parts = dict([*_parts(world, "world", seen), *_parts(referee, "referee", seen)])
        self._streams = {
            path: part for path, part in self._parts.items() if isinstance(part, np.random.Generator)
        }
        self._at_first = {
            path: {
                name: copy(value) if isinstance(value, np.ndarray) or _mutable(value) else value
                for name, value in attributes(part).items()
                if name not in _LEFT_OUT and self._is_plain(value)
            }
            for path, part in self._parts.items()
            if path not in self._streams
        }
        model = world.physics.model
        self._scene = np.array([model.nq, model.geom_size.sum(), np.abs(world.physics.data.qpos).sum()])
        """What stood where at first must match. Shapes need not, since a release may mend one."""

    def save(self) -> dict[str, Any]:
        model, plain = self._physics.model, self._records.to_plain
        state = np.empty(mujoco.mj_stateSize(model, _PHYSICS))
        mujoco.mj_getState(model, self._physics.data, state, _PHYSICS)
        changes: dict[str, dict[str, Any]] = {}
        for path, at_first in self._at_first.items():
            now = attributes(self._parts[path])
            for name, first in at_first.items():
                value = now[name]
                if value is first or (type(first) is np.ndarray and np.array_equal(value, first)):
                    continue
                try:
                    changes.setdefault(path, {})[name] = plain(value)
                except MisfitError:  # Such as commands on their way to the robot.
                    continue
        # MessagePack has no integers of 128 bits.
        streams = {path: _texts(stream.bit_generator.state) for path, stream in self._streams.items()}
        return {"scene": plain(self._scene), "physics": plain(state), "parts": changes, "streams": streams}

    def restore(self, saved: Mapping[str, Any]) -> None:
        physics, build = self._physics, self._records.from_plain
        state = build(saved["physics"])
        fits = state.shape == (mujoco.mj_stateSize(physics.model, _PHYSICS),)
        if not (fits and np.allclose(build(saved["scene"])[::2], self._scene[::2], rtol=1e-9)):
            raise MisfitError("these settings now build another simulated world")
        mujoco.mj_setState(physics.model, physics.data, state, _PHYSICS)
        physics.data.qvel[:] = 0
        for path, changes in saved["parts"].items():
            for name in changes.keys() & self._at_first.get(path, {}).keys():
                setattr(self._parts[path], name, build(changes[name]))
        for path in saved["streams"].keys() & self._streams.keys():
            self._streams[path].bit_generator.state = _numbers(saved["streams"][path])
        physics.sleep(PERIOD)

    def _is_plain(self, value: Any) -> bool:
        try:
            self._records.to_plain(value)
        except MisfitError:
            return False
        return True


def _mutable(value: Any) -> bool:
    return hasattr(value, "clear")


def _parts(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The simulator's own changeable objects and random streams, each under the first path to it."""
    if id(value) in seen or isinstance(value, Command):
        return
    seen.add(id(value))
    inside: Mapping[str, Any] = {}
    frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    if isinstance(value, np.random.Generator):
        yield path, value
    elif isinstance(value, dict):
        inside = value
    elif isinstance(value, Robot):
        inside = attributes(value)
    elif type(value).__module__.startswith("spaniel.sim.") and not frozen:
        yield path, value
        inside = attributes(value)
    for name, item in inside.items():
        if name not in _LEFT_OUT:
            yield from _parts(item, f"{path}.{name}", seen)


def _texts(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, "state": {name: str(number) for name, number in state["state"].items()}}


def _numbers(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, "state": {name: int(text) for name, text in state["state"].items()}}
