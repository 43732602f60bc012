"""Where the parts of a line chart go. The report's template draws them as SVG."""

import math
from collections.abc import Mapping, Sequence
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


class Chart(NamedTuple):
    title: str
    # The height of each grid line, and the position of each tick, with their labels.
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, str]]
    # By the line's name, which gives it its colour.
    points: dict[str, str]
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    right: int = _WIDTH - _RIGHT


def line_chart(title: str, lines: Mapping[str, Line], ticks: Ticks) -> Chart:
    highest = max(max(*line.values, line.after) for line in lines.values())
    highest = highest if highest > 1e-6 else 1
    step = round_step(highest / 4)
    top = math.ceil(highest / step - 1e-9) * step
    levels = (step * n for n in range(round(top / step) + 1))
    return Chart(
        title,
        [(_y(level / top), _short(level)) for level in levels],
        [(_x(at), label) for at, label in ticks],
        {name: _points(line, top) for name, line in lines.items()},
    )


def _points(line: Line, top: float) -> str:
    values, reach, after = line
    points = [(reach * n / (len(values) - 1), value) for n, value in enumerate(values)]
    points += [(reach, after), (1, after)] if reach < 1 else []
    return " ".join(f"{_x(x)},{_y(value / top)}" for x, value in points)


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
