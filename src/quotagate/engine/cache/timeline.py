"""Things in order of a time, so that the late ones are found without a look at the rest."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Timeline(Generic[_Item]):
    def __init__(self) -> None:
        self.entries: dict[_Item, tuple[float, int, _Item]] = {}
        self._sorted: list[tuple[float, int, _Item]] = []

    def set(self, item: _Item, number: int, time: float | None) -> None:
        if old := self.entries.pop(item, None):
            del self._sorted[bisect_left(self._sorted, old[:2])]
        if time is not None:
            self.entries[item] = (time, number, item)
            insort(self._sorted, self.entries[item])

    @property
    def first(self) -> float | None:
        return self._sorted[0][0] if self._sorted else None

    def after(self, time: float) -> list[tuple[float, int, _Item]]:
        return self._sorted[bisect_left(self._sorted, (time, math.inf)) :]

    def between(self, start: float, end: float) -> list[tuple[float, int, _Item]]:
        first, last = (bisect_left(self._sorted, (time, math.inf)) for time in (start, end))
        return self._sorted[first:last]

    def first_after(self, time: float) -> float | None:
        index = bisect_left(self._sorted, (time, math.inf))
        return self._sorted[index][0] if index < len(self._sorted) else None

    def last_by(self, time: float) -> float | None:
        index = bisect_left(self._sorted, (time, math.inf))
        return self._sorted[index - 1][0] if index else None

    def __iter__(self) -> Iterator[tuple[float, int, _Item]]:
        return iter(self._sorted)
