"""Skills: generators that yield once a tick, read from top to bottom, and are cancelled by closing them."""

from collections.abc import Generator
from contextlib import closing

from spaniel.robot.frame import Frame
from spaniel.robot.protocols import Camera, Clock, Motion, Status

type Skill[Result] = Generator[None, None, Result]


def pause(clock: Clock, seconds: float) -> Skill[None]:
    end = clock.now() + seconds
    while clock.now() < end - 1e-9:
        yield


def finish(*motions: Motion) -> Skill[bool]:
    """Wait for motions to end, and say whether all arrived. Closing the skill cancels them."""
    try:
        while any(motion.status() is Status.RUNNING for motion in motions):
            yield
    finally:
        for motion in motions:
            motion.cancel()
    return all(motion.status() is Status.DONE for motion in motions)


def fresh_frame(clock: Clock, camera: Camera, patience: float = 6.0) -> Skill[Frame | None]:
    """A frame exposed no earlier than now, or None if none comes within `patience` seconds."""
    asked = clock.now()
    while clock.now() < asked + patience:
        yield
        frame = camera.capture()
        if frame is not None and frame.time >= asked - 1e-9:
            return frame
    return None


def perform[Result](skill: Skill[Result], clock: Clock, tick: float = 0.1) -> Result:
    """Run one skill to its end, outside a behaviour tree."""
    with closing(skill):
        while True:
            try:
                next(skill)
            except StopIteration as end:
                result: Result = end.value
                return result
            clock.sleep(tick)
