"""Line charts as inline SVG. The report's style sheet colours a line by its name."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

# Positions from 0 to 1 along the bottom, and their labels.
Ticks = Sequence[tuple[float, str]]

_WIDTH, _HEIGHT = 460, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 18, 10, 26


class Line(NamedTuple):
    # Spread evenly from the left edge to `reach`, a part of the width.
    values: Sequence[float]
    reach: float = 1
    # Its level from there to the right edge.
    after: float = 0


def line_chart(title: str, lines: Mapping[str, Line], ticks: Ticks) -> str:
    highest = max(max(*line.values, line.after) for line in lines.values())
    highest = highest if highest > 1e-6 else 1
    step = round_step(highest / 4)
    top = math.ceil(highest / step - 1e-9) * step
    parts = []
    for level in (step * n for n in range(round(top / step) + 1)):
        y = _y(level / top)
        parts.append(f'<path class="grid" d="M{_LEFT} {y}H{_WIDTH - _RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{_short(level)}</text>')
    for at, label in ticks:
        parts.append(f'<text x="{_x(at)}" y="{_HEIGHT - 8}" text-anchor="middle">{label}</text>')
    for name, (values, reach, after) in lines.items():
        points = [(reach * n / (len(values) - 1), value) for n, value in enumerate(values)]
        points += [(reach, after), (1, after)] if reach < 1 else []
        drawn = " ".join(f"{_x(x)},{_y(value / top)}" for x, value in points)
        parts.append(f'<polyline class="{name}" points="{drawn}"/>')
    legend = "".join(f'<span class="key {name}">{name}</span>' for name in lines)
    return (
        f"<figure><figcaption><b>{escape(title)}</b>{legend}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></figure>"
    )


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on that is at least this."""
    power: float = 10.0 ** math.floor(math.log10(least))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= least)


def _short(level: float) -> str:
    for suffix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if level >= size:
            return f"{level / size:.4g}{suffix}"
    return f"{level:.4g}"


def _x(part: float) -> float:
    return round(_LEFT + part * (_WIDTH - _LEFT - _RIGHT), 1)


def _y(part: float) -> float:
    return round(_HEIGHT - _BOTTOM - part * (_HEIGHT - _TOP - _BOTTOM), 1)
