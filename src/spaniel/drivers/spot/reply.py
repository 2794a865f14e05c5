"""A request that is made again and again."""

import math
from collections.abc import Callable
from typing import Any

from spaniel.drivers.spot.link import Link

_IN_USE_SECONDS = 3.0


class Reply:
    """On a slow link, round trips made one after another would starve the robot of commands. There, a request
    that is in use leaves together with the one for the state, and its reply serves until the next sleep.
    """

    def __init__(self, ask: Callable[[], Any], link: Link | None) -> None:
        """`ask` returns the SDK's future."""
        self._ask, self._link = ask, link
        self._early: Any = None
        self._used = -math.inf
        if link is not None:
            link.riders.append(self._ride)

    def get(self) -> Any:
        """None while the link is down, when a request would only wait in vain. Raises the SDK's errors."""
        if self._link is not None:
            if self._link.silent:
                return None
            self._used = self._link.now()
        return (self._early or self._ask()).result()

    def _ride(self) -> None:
        assert self._link is not None
        in_use = self._link.now() - self._used < _IN_USE_SECONDS
        self._early = self._ask() if in_use and self._link.slow and not self._link.silent else None
