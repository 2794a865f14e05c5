"""The faults that a virtual Spot can be asked for."""

import math
import re
from dataclasses import dataclass

from spaniel.errors import SpanielError, UnknownNameError

FAULTS = (
    "lease-taken",
    "e-stop",
    "link-lost",
    "slow-replies",
    "behaviour-fault",
    "endless-grasp",
    "no-time-sync",
)
SLOW_SECONDS = 0.25
_NUMBER = r"\s*(\d+\.?\d*)\s*"


@dataclass(frozen=True)
class Fault:
    """`start` and `end` are seconds after the motors first come on. With no start, it is there from boot."""

    name: str
    start: float | None = None
    end: float = math.inf

    @classmethod
    def parse(cls, text: str) -> "Fault":
        """NAME, NAME@START or NAME@START-END."""
        name, at, times = text.partition("@")
        name = name.strip().lower().replace("behavior", "behaviour").replace("estop", "e-stop")
        if name not in FAULTS:
            raise UnknownNameError("fault", name, FAULTS)
        if not at:
            return cls(name)
        found = re.fullmatch(f"{_NUMBER}(?:-{_NUMBER})?", times)
        if found is None or float(found[2] or math.inf) <= float(found[1]):
            raise SpanielError(f'Write the fault "{text}" as {name}@START or {name}@START-END, in seconds.')
        return cls(name, float(found[1]), float(found[2] or math.inf))

    def holds(self, since_power: float) -> bool:
        """`since_power` is negative until the motors have come on."""
        return (self.start is None or self.start <= since_power) and since_power < self.end
