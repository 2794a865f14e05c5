"""The depth that goes with a camera's frames, in that camera's pixels."""

from collections import deque
from collections.abc import Iterator

from spaniel.formats.bags import Message

_LOOK_AHEAD = 500_000_000
_KEPT = 90
_SAME_VIEW = 150_000_000
"""Nanoseconds by which a depth image's stamp may differ from its picture's."""


class DepthQueue:
    """Reads a depth topic a little ahead of the frames that ask for it."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._near: deque[Message] = deque(maxlen=_KEPT)

    def nearest(self, frame: Message) -> Message | None:
        while not self._near or (
            self._near[-1].received < frame.received + _LOOK_AHEAD
            and not frame.stamp <= self._near[-1].stamp <= frame.stamp + _SAME_VIEW
        ):
            if (message := next(self._messages, None)) is None:
                break
            self._near.append(message)
        best = min(reversed(self._near), key=lambda message: abs(message.stamp - frame.stamp), default=None)
        return best if best and abs(best.stamp - frame.stamp) <= _SAME_VIEW else None
