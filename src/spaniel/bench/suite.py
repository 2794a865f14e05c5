"""What a benchmark suite gives the runner, and gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from spaniel.errors import UnknownNameError


@dataclass(frozen=True)
class Request:
    """What the user asked a suite for."""

    episodes: int | None = None
    """For each case and method; by default the suite's own number."""
    seed: int = 0
    """The first episode's seed; the others follow it."""
    cases: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    data: Path = Path("../shared/data")
    """The folder that holds `maps`, `sequences` and `photos`."""

    def seeds(self, default_episodes: int) -> range:
        return range(self.seed, self.seed + (self.episodes or default_episodes))

    def chosen_cases(self, known: Sequence[str], default: Sequence[str] | None = None) -> Sequence[str]:
        for case in self.cases:
            if case not in known:
                raise UnknownNameError("case", case, known)
        return self.cases or (known if default is None else default)


@dataclass(frozen=True)
class Episode:
    """One unit of work. All of it is plain JSON data, so it can be stored and sent to another process."""

    case: str
    method: str
    seed: int
    options: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 600.0
    """Wall seconds after which the episode counts as hung."""


@dataclass(frozen=True)
class Outcome:
    success: bool
    seconds: float | None = None
    """The time by which the suite compares methods."""
    figures: Mapping[str, Any] = field(default_factory=dict)
    """The suite's own JSON data; empty if the episode crashed or hung."""
    error: str | None = None


type Record = tuple[Episode, Outcome]


class Suite(Protocol):
    """A module with these names is a suite."""

    VERSION: int
    """Raised whenever figures stop being comparable with earlier ones."""

    def plan(self, request: Request) -> list[Episode]:
        """List the episodes, and refuse a bad request before any of them runs."""

    def play(self, episode: Episode) -> Outcome:
        """Run one episode, in a worker process with one thread."""

    def describe(self, records: Sequence[Record]) -> dict[str, Any]:
        """The suite's own columns for the row of one case and method."""

    def conclude(self, records: Sequence[Record]) -> dict[str, Any]:
        """Figures over the whole suite, such as pooled rates and ratios between methods."""
