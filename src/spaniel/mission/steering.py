"""What an operator may tell a running mission."""

import math
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject
from spaniel.mission.agenda import nearest
from spaniel.mission.events import Setback, Steered
from spaniel.mission.state import Discard

if TYPE_CHECKING:
    from spaniel.mission.mission import Mission

_CLICK_REACH = 0.5


class Steering:
    """Any thread may call these methods. They return at once, and take effect at the start of the next tick.

    Places are in the mission's frame. A command that is obeyed emits `Steered`, and one that cannot be emits
    a `Setback` that says why.
    """

    def __init__(self, mission: "Mission") -> None:
        self.paused = False
        self._mission, self._state = mission, mission.state
        self._commands: SimpleQueue[Callable[[], None]] = SimpleQueue()
        if self._state.drop_off is not None:
            mission.orders.drop_off[:] = self._state.drop_off

    def discard(self, which: int | ArrayLike) -> None:
        """Leave an object alone, even when it is seen again. Give its id, or a place within 0.5 m of it."""
        self._commands.put(partial(self._discard, which if isinstance(which, int) else _place(which)))

    def undo(self, id: int | None = None) -> None:
        """Take back the discard of this object, or else the latest one."""
        self._commands.put(partial(self._undo, id))

    def pause(self) -> None:
        """Halt, and keep sensing. The claw keeps its hold, and the time limit runs on."""
        self._commands.put(partial(self._pause, True))

    def resume(self) -> None:
        self._commands.put(partial(self._pause, False))

    def stop(self, outcome: str = "stopped") -> None:
        """Halt and end the mission where it stands. `spaniel resume` can go on with it."""
        self._commands.put(partial(self._stop, outcome))

    def go_home(self) -> None:
        """Deliver what is carried, walk to the start, and end with the outcome "recalled"."""
        self._commands.put(self._go_home)

    def move_drop_off(self, place: ArrayLike) -> None:
        """Bring things here from now on. What has been delivered stays where it is."""
        self._commands.put(partial(self._move_drop_off, _place(place)))

    def obey(self) -> None:
        """Carry out the waiting commands. Only the mission's own thread calls this."""
        while not self._commands.empty():
            self._commands.get()()
        for discard in self._state.discards:
            discard.follow(self._state.objects.objects(confirmed_only=False))

    def _discard(self, which: int | Array) -> None:
        state, agenda = self._state, self._mission.agenda
        entries = agenda.entries(True) + agenda.entries(False)
        entry: MapObject | None
        if isinstance(which, int):
            entry = next((one for one in entries if one.id == which), None)
        else:
            entry = nearest(entries, which, _CLICK_REACH)
        if entry is None:
            return self._refuse("Nothing was discarded: the map has no such object")
        state.discards.append(Discard(entry, {one.id for one in entries} - {entry.id}))
        if state.target is not None and state.discarded(state.target):
            state.target = None
            self._mission.interrupt()
        self._tell("discard", f"Discarded a {entry.label}", entry.position)

    def _undo(self, id: int | None) -> None:
        state = self._state
        chosen = [one for one in state.discards if id is None or one.entry.id == id]
        if not chosen:
            return self._refuse("There is no discard to undo")
        state.discards.remove(chosen[-1])
        entry = chosen[-1].entry
        self._tell("undo", f"Took back the discard of a {entry.label}", entry.position)

    def _pause(self, paused: bool) -> None:
        if paused != self.paused:
            self.paused = paused
            if paused:  # A walk brakes along its path, which is known to be clear.
                self._mission.interrupt()
                self._mission.robot.arm.stop()
            self._tell(*(("pause", "Paused") if paused else ("resume", "Resumed")))

    def _stop(self, outcome: str) -> None:
        if self._state.outcome is None:
            self._mission.stop()
            self._state.outcome = outcome
            self._tell("stop", "Stopped" if outcome == "stopped" else f"Stopped: {outcome.replace('_', ' ')}")

    def _go_home(self) -> None:
        self.paused, self._state.recalled = False, self._state.recalled or "recalled"
        self._tell("go_home", "Called home")

    def _move_drop_off(self, place: Array) -> None:
        state, orders = self._state, self._mission.orders
        if not np.isfinite(place).all() or orders.fence.forbids(place):
            return self._refuse("The drop-off stays: the robot may not go there")
        cell = state.floor.grid.index(place)
        if not state.floor.transparent()[cell] or math.dist(state.floor.grid.centres(*cell), place) > 0.2:
            return self._refuse("The drop-off stays: the map shows no free floor there")
        orders.drop_off[:] = state.drop_off = place
        if state.load is not None:
            self._mission.interrupt()
        self._tell("move_drop_off", "Moved the drop-off", place)

    def _tell(self, command: str, message: str, position: Array | None = None) -> None:
        self._mission.emit(Steered(self._mission.robot.clock.now(), command, message, position))

    def _refuse(self, message: str) -> None:
        self._mission.emit(Setback(self._mission.robot.clock.now(), message))


def _place(point: ArrayLike) -> Array:
    x, y = np.asarray(point, float)[:2]
    return np.array([x, y])
