"""Pause and stop, for work that can simply wait while it is paused."""

import time


class Switch:
    def __init__(self) -> None:
        self.paused = self.stopped = False

    def pause(self) -> None:
        self.paused = True

    def resume(self) -> None:
        self.paused = False

    def stop(self) -> None:
        self.paused, self.stopped = False, True

    def wait(self) -> None:
        while self.paused and not self.stopped:
            time.sleep(0.05)
