"""The one way in which Spaniel compiles a function with Numba."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Enough for loops to vectorise, while infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, and keep the result on disk."""
    return cast(Function, numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy")(function))
