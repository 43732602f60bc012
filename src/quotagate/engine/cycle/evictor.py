"""Every eviction goes through here: it is booked, counted against the limit, and followed up."""

import math
from collections import deque
from itertools import count

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.timers import Timers
from quotagate.engine.model.decisions import Evict

# A disruption budget's status shows an eviction well within this time.
_BUDGET_LAG = 5


class Evictor:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # Evictions that are made again if refused or lost, should the pod still deserve it.
        self.insisted: dict[PodRecord, Evict] = {}
        self.budget_timers: Timers[PodRecord] = Timers()
        self._all: deque[float] = deque()
        self._reclaims: deque[float] = deque()
        # The reclaims that wait for the limit, in the order in which they were due.
        self._in_line: dict[Nomination, int] = {}
        self._places = count()

    def evict(
        self, record: PodRecord, eviction: Evict, *, insist: bool, is_reclaim: bool = False
    ) -> Evict:
        cache = self._cache
        if not record.is_terminating:
            cache.wins.note_loss(record)
            cache.wins.expect_back(record)
        record.evicted_at = cache.now
        if insist:
            self.insisted[record] = eviction
        for recent in (self._all, self._reclaims) if is_reclaim else (self._all,):
            recent.append(cache.now)
            while recent[0] + 60 <= cache.now:
                recent.popleft()
        if cache.budgets.spend(record):
            self.budget_timers.set(record, cache.now + _BUDGET_LAG)
        cache.refresh(record)
        return eviction

    def place_in_line(self, plan: Nomination) -> float:
        return self._in_line.get(plan, math.inf)

    def turn_of(self, plan: Nomination, *, is_reclaim: bool) -> float:
        """The limit serves reclaims in order, or small ones would keep a large one out for ever."""
        cache = self._cache
        time = self.earliest(len(plan.victims), is_reclaim=is_reclaim)
        if not is_reclaim:
            return time
        while self._in_line:
            first = next(iter(self._in_line))
            if first in cache.reservations:
                time = time if first is plan else max(time, first.due)
                break
            del self._in_line[first]
        if time > cache.now:
            self._in_line.setdefault(plan, next(self._places))
        else:
            self._in_line.pop(plan, None)
        return time

    def earliest(self, evictions: int, *, is_reclaim: bool = False) -> float:
        """When the limit allows this many more. A gang larger than it goes in a quiet minute.

        A reclaim waits only for other reclaims, so no tenant can use the limit up on its own pods.
        """
        recent = self._reclaims if is_reclaim else self._all
        excess = min(len(recent) + evictions - self._cache.policy.evictions_per_minute, len(recent))
        return max(recent[excess - 1] + 60, self._cache.now) if excess > 0 else self._cache.now
