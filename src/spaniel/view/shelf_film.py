"""One take across several shelf episodes, with the camera going half way round."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import cv2
import mujoco
import numpy as np

from spaniel.errors import SpanielError
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.manipulation.shelf.events import Attempt, Event, Step
from spaniel.sim.physics import PERIOD
from spaniel.sim.shelf_world import ShelfWorld
from spaniel.view.shelf_pictures import caption, draw_step, write_on
from spaniel.view.video import FRAME_RATE

SIZE = (960, 540)
_OVERSAMPLED = Intrinsics(1440, 810, 980, 980, 540, 405)
"""Its centre is to the left, so that the inset hides little."""
_CENTRE, _RADIUS, _RISE = np.array([-0.3, 0.0, 0.36]), 1.45, 0.55
_INSET = 288
_SLOWEST, _FASTEST = 0.1, 50.0


def check_speed(speed: float) -> None:
    if not _SLOWEST <= speed <= _FASTEST:
        raise SpanielError(f"--speed is {speed:g}, but must be from {_SLOWEST:g} to {_FASTEST:g}.")


class Take:
    """A listener that also records a world's motion, so that it can be filmed once its length is known."""

    def __init__(self, world: ShelfWorld, title: str) -> None:
        self._world, self._title, self._start = world, title, world.physics.now()
        self._states = [world.physics.data.qpos.copy()]
        self._events: list[tuple[float, Event]] = []
        world.physics.watchers.append(lambda: self._states.append(world.physics.data.qpos.copy()))

    def __call__(self, event: Event) -> None:
        self._events.append((self._world.physics.now() - self._start, event))

    @property
    def seconds(self) -> float:
        return (len(self._states) - 1) * PERIOD

    def frames(self, times: Array, angles: Array, speed: float) -> Iterator[Array]:
        """The scene at each time, from an angle to the left of straight on, with the robot's view inset."""
        model = self._world.physics.model
        data = mujoco.MjData(model)
        steps = [(time, event) for time, event in self._events if isinstance(event, Step)]
        steps = [(time, step) for time, step in steps if step.move] or steps
        insets = [_inset(step) for _, step in steps]
        for time, angle in zip(times, angles, strict=True):
            data.qpos[:] = self._states[round(time / PERIOD)]
            mujoco.mj_kinematics(model, data)
            eye = _CENTRE + np.array([-_RADIUS * math.cos(angle), _RADIUS * math.sin(angle), _RISE])
            picture = self._world.renderer.render(data, _OVERSAMPLED, Pose.looking_at(eye, _CENTRE)).image
            assert picture is not None
            image = cv2.resize(picture, SIZE, interpolation=cv2.INTER_LINEAR)
            if shown := bisect_right(steps, time, key=lambda entry: entry[0]):
                inset = insets[shown - 1]
                image[10 : 10 + len(inset), -10 - inset.shape[1] : -10] = inset
            ended = [event.outcome for at, event in self._events if isinstance(event, Attempt) and at <= time]
            write_on(image, "   ".join([self._title, f"{speed:g}x", f"{time:.1f} s", *ended]), (10, 10))
            yield image


def _inset(step: Step) -> Array:
    """The part of the eye camera's image that holds the working row."""
    drawn = draw_step(step, captioned=False)
    height, width, _ = drawn.shape
    middle = width / 2 if step.target is None else step.view.pixels(step.target.corners())[:, 0].mean()
    left = int(np.clip(middle - _INSET / 2, 0, width - _INSET))
    inset = drawn[round(0.36 * height) : round(0.86 * height), left : left + _INSET].copy()
    write_on(inset, caption(step), (0, 0), 0.8)
    return cv2.copyMakeBorder(inset, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))


def frame_times(takes: Sequence[Take], speed: float) -> list[Array]:
    return [np.arange(0, take.seconds, speed / FRAME_RATE) for take in takes]


def film(takes: Sequence[Take], speed: float) -> Iterator[Array]:
    """The frames of the takes, one after another, at `speed` times the robot's own pace."""
    times = frame_times(takes, speed)
    ends = np.cumsum([len(each) for each in times])
    angles = np.split(np.linspace(-math.pi / 2, math.pi / 2, ends[-1]), ends[:-1])
    for take, own_times, own_angles in zip(takes, times, angles, strict=True):
        yield from take.frames(own_times, own_angles, speed)
