"""Small SVG plots."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle

type Series = Sequence[tuple[float, float]]
_COLOURS = ("#2b6cb0", "#dd6b20", "#2f855a", "#805ad5")
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 335, 28, 188


def line_plot(title: str, across: str, up: str, lines: Mapping[str, Series]) -> str:
    """Shares from 0 to 1 against anything."""
    xs = [x for line in lines.values() for x, _ in line]
    low, span = min(xs), max(xs) - min(xs) or 1.0

    def at(x: float, y: float) -> tuple[float, float]:
        return round(_LEFT + (x - low) / span * (_RIGHT - _LEFT), 1), round(_BOTTOM - y * (_BOTTOM - _TOP), 1)

    def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
        return f"<text x='{x}' y='{y}' text-anchor='{anchor}' {more}>{escape(words)}</text>"

    middle = (_LEFT + _RIGHT) / 2
    parts = [text(middle, 16, title, more="font-weight='bold'"), text(middle, _BOTTOM + 32, across)]
    parts.append(text(-(_TOP + _BOTTOM) / 2, 12, up, more="transform='rotate(-90)'"))
    for share in (0.0, 0.25, 0.5, 0.75, 1.0):
        x, y = at(low + share * span, share)
        parts.append(f"<path d='M{_LEFT} {y}H{_RIGHT}' stroke='#ddd'/>")
        parts += [
            text(_LEFT - 5, y + 4, f"{share:.0%}", "end"),
            text(x, _BOTTOM + 16, f"{low + share * span:.0f}"),
        ]
    for row, ((name, line), colour) in enumerate(zip(lines.items(), cycle(_COLOURS))):
        points = " ".join("{},{}".format(*at(x, y)) for x, y in line)
        parts.append(f"<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='2'/>")
        parts.append(text(_RIGHT - 4, _BOTTOM - 8 - 14 * row, name, "end", f"fill='{colour}'"))
    return f"<svg width='355' height='230' font-size='12' role='img'>{''.join(parts)}</svg>"
