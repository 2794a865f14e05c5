"""Methods by name: a built-in one, or the user's own as `module:callable`."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spaniel.errors import SpanielError, UnknownNameError


def resolve(kind: str, name: str, built_in: Mapping[str, str]) -> Callable[..., Any]:
    """Import the callable that `name` stands for; `built_in` maps short names to `module:callable`."""
    if name in built_in:
        found: Callable[..., Any] = pkgutil.resolve_name(built_in[name])
        return found
    if ":" not in name:
        raise UnknownNameError(kind, name, [*built_in, "module:callable"])
    # An installed command does not search the working folder, which is where users keep their module.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        named: object = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SpanielError(f'Cannot load the {kind} "{name}": {error}') from error
    if not callable(named):
        raise SpanielError(f'The {kind} "{name}" is not callable.')
    return named
