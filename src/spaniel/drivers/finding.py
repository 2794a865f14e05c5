"""One line of `spaniel check`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    name: str
    verdict: str
    """ok, warning or missing."""
    detail: str
