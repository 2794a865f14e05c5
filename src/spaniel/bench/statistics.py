"""Intervals for benchmark figures."""

import math

_Z95 = 1.959964


def wilson(successes: int, trials: int) -> list[float]:
    """The 95% Wilson score interval of a success rate."""
    if trials == 0:
        return [0.0, 1.0]
    square = _Z95**2
    centre = (successes + square / 2) / (trials + square)
    half = _Z95 * math.sqrt(successes * (trials - successes) / trials + square / 4) / (trials + square)
    return [round(max(centre - half, 0.0), 3), round(min(centre + half, 1.0), 3)]
