"""Figures over several rounds, and the Markdown tables that show them."""

import os
import statistics
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MIB = 2**20


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = (self.header, ["---"] * len(self.header), *self.rows)
        return "\n".join([f"### {self.title}", "", *(f"| {' | '.join(x)} |" for x in lines), ""])


class Spread:
    """One figure, as each round gave it."""

    def __init__(self, values: Iterable[float]) -> None:
        self.values = list(values)

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __truediv__(self, other: "Spread") -> "Spread":
        """Round by round, so that a slow spell of the machine weighs on both sides."""
        return Spread(a / b for a, b in zip(self.values, other.values, strict=True))

    def show(self, digits: int, unit: str = "") -> str:
        middle, low, high = (
            f"{value:,.{digits}f}" for value in (self.median, min(self.values), max(self.values))
        )
        return f"{middle} {unit}".strip() + ("" if low == high else f" ({low} to {high})")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def ratio_row(title: str, cost: float, against: float) -> tuple[str, ...]:
    shown = (f"{s:.1f} s" if s >= 1 else f"{s * 1000:.3g} ms" for s in (cost, against))
    return (title, *shown, f"{cost / against:.1f}")


def children_s_cpu() -> float:
    """The seconds that the child processes which have ended took."""
    times = os.times()
    return times.children_user + times.children_system
