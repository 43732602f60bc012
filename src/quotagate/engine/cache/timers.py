"""Deadlines, at most one for each key."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Timers(Generic[Key]):
    def __init__(self) -> None:
        self._times: dict[Key, float] = {}
        # Also holds deadlines that have since been moved or cancelled.
        self._heap: list[tuple[float, int, Key]] = []
        self._numbers = count()

    def set(self, key: Key, time: float | None) -> None:
        if time is None:
            self._times.pop(key, None)
        elif self._times.get(key) != time:
            self._times[key] = time
            heapq.heappush(self._heap, (time, next(self._numbers), key))
            if len(self._heap) > 2 * len(self._times) + 64:
                self._compact()

    def no_later_than(self, key: Key, time: float) -> None:
        self.set(key, min(time, self._times.get(key, time)))

    @property
    def next(self) -> float | None:
        heap = self._heap
        while heap and self._times.get(heap[0][2]) != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def due(self, now: float) -> Iterator[Key]:
        while self._heap and self._heap[0][0] <= now:
            time, _, key = heapq.heappop(self._heap)
            if self._times.get(key) == time:
                del self._times[key]
                yield key

    def _compact(self) -> None:
        """A deadline that was cancelled and set again is in the heap twice."""
        first: dict[Key, tuple[float, int, Key]] = {}
        for item in sorted(self._heap):
            if self._times.get(item[2]) == item[0]:
                first.setdefault(item[2], item)
        self._heap = list(first.values())
