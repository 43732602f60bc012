"""The one back-off table: whatever is not to be tried again before some time, and why."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from quotagate.engine.cache.timers import Timers
from quotagate.engine.model.decisions import Wait


class Backoff(NamedTuple):
    # What a wait message says of it. Without a `due`, it lasts until it is cleared.
    wait: Wait
    # How often in a row this has happened.
    times: int = 1


class GangTimedOut(NamedTuple):
    """A gang that was released and not wholly placed. After growth, only growth is barred."""

    gang: str
    for_growth: bool


# No tuple, which would equal any other key of one gang.
@dataclass(frozen=True)
class Unheard:
    """A gang whose request for nodes nobody took up. Its pods are released for them instead."""

    gang: str


class OutOfStock(NamedTuple):
    """A flavor that got no node for a pod of this quota. No tenant can say so for another."""

    quota: str
    flavor: str


class BackoffTable:
    """Keyed by a pod (a write refused, or no node although one has room), a signature or a gang."""

    def __init__(self, signal: Callable[[Hashable], None]) -> None:
        """`signal` wakes whoever sleeps on a key, however its back-off ends."""
        self._signal = signal
        self.entries: dict[Hashable, Backoff] = {}
        self.timers: Timers[Hashable] = Timers()
        self._memory: dict[Hashable, float] = {}

    def set(self, key: Hashable, wait: Wait, *, remember: float = 0) -> None:
        """`remember`: for how long after its end a further one counts as being in a row."""
        self.entries[key] = Backoff(wait, self.times(key) + 1)
        self._memory[key] = (wait.due or 0) + remember
        self.timers.set(key, wait.due)

    def times(self, key: Hashable) -> int:
        return self.entries[key].times if key in self.entries else 0

    def next_length(self, key: Hashable, first: float, longest: float = math.inf) -> float:
        """Twice as long each time in a row."""
        return min(first * 2.0 ** min(self.times(key), 30), longest)

    def get(self, key: Hashable, now: float) -> Wait | None:
        entry = self.entries.get(key)
        return entry.wait if entry and (entry.wait.due is None or entry.wait.due > now) else None

    def clear(self, key: Hashable) -> None:
        if self.entries.pop(key, None):
            del self._memory[key]
            self.timers.set(key, None)
            self._signal(key)

    def ended(self, now: float) -> Iterator[Hashable]:
        for key in list(self.timers.due(now)):
            if self._memory[key] > now:
                self.timers.set(key, self._memory[key])
                self._signal(key)
            else:
                self.clear(key)
            yield key
