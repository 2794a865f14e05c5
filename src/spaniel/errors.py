"""Every error that Spaniel raises on purpose. The command prints their message and exits with 2."""

from collections.abc import Iterable
from os import PathLike


class SpanielError(Exception):
    """Bad input. The message says what was given, which rule it breaks and what to do."""


class BadFileError(SpanielError):
    """A file is missing or does not hold what it should."""

    def __init__(self, path: str | PathLike[str], problem: str) -> None:
        super().__init__(f"{path}: {problem}")


class UnknownNameError(SpanielError):
    """A name is not one of the choices."""

    def __init__(self, kind: str, name: str, choices: Iterable[str]) -> None:
        super().__init__(f'No {kind} "{name}". The choices are: {", ".join(choices)}.')


class LimitError(SpanielError):
    """Input is past one of the stated limits."""

    def __init__(self, subject: str, amount: float, limit: float, unit: str) -> None:
        super().__init__(f"{subject}: {amount:,.0f} {unit} is past the limit of {limit:,.0f} {unit}.")


class MissingExtraError(SpanielError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra. In Spaniel\'s folder, run: pip install ".[{extra}]"'
        )


class RobotLostError(SpanielError):
    """The robot no longer obeys: its lease was taken, it was e-stopped or faulted, or the link is down."""
