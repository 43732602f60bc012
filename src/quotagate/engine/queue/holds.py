"""Room that is held for a starving workload as pods end by themselves. It evicts nobody."""

from collections.abc import Hashable, Iterable

from quotagate.engine.cache.accounts import ByAccount
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nominations import Overlay
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cache.tree import Quota
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.estimate import STARTING
from quotagate.engine.model.amounts import add_to
from quotagate.engine.queue.waiters import Waiter


class Hold(Overlay):
    """It binds the workloads behind it in its quota and, while it is wide, every borrower."""

    def __init__(
        self, waiter: Waiter, asked: ByAccount, lacks: Hashable, tier: Tier, ends: float
    ) -> None:
        super().__init__()
        self.waiter = waiter
        self.levels = self.usage = asked
        # Of the holds that lack the same, the oldest is wide. None if its own max is in the way.
        self.lacks = lacks
        self.ends = ends
        # How well its quota covered it at the last look.
        self.tier = tier
        # When run-time limits say that the room will be there. Work that ends by then may use it.
        self.starts_by: float | None = None
        # Something has happened that may have moved that time.
        self.is_outdated = False
        # The start times that follow from that in its quota, and what they were worked out from.
        self.timed: tuple[Hashable, dict[PodRecord, float]] = (None, {})


class Holds:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.of_quota: dict[Quota, Hold] = {}
        cache.held_in = self.of_quota
        # Oldest first.
        self.wide: dict[Hold, None] = {}
        self.timers: Timers[Waiter] = Timers()
        # Waiters that still lacked room when their quota's hold ran out, and when. Oldest first.
        self.lapsed: dict[Waiter, float] = {}
        self._lacking: dict[Hashable, dict[Hold, None]] = {}

    def add(self, hold: Hold) -> None:
        self.of_quota[hold.waiter.quota] = hold.waiter.hold = hold
        self.timers.set(hold.waiter, hold.ends)
        if hold.lacks is not None:
            self._lacking.setdefault(hold.lacks, {})[hold] = None

    def renew(self, taken_since: float) -> None:
        """Room that was taken since then is free. A hold that ran out later may now get further."""
        while self.lapsed and next(reversed(self.lapsed.values())) > taken_since:
            waiter = self.lapsed.popitem()[0]
            self.timers.no_later_than(waiter, max(waiter.holds_after, self._cache.now))

    def is_free(self, lacks: Hashable) -> bool:
        return lacks not in self._lacking

    def lacking(self, lacks: Hashable) -> Iterable[Hold]:
        return self._lacking.get(lacks, ())

    def is_next(self, hold: Hold) -> bool:
        """Whether it may become wide."""
        return hold not in self.wide and next(iter(self.lacking(hold.lacks)), None) is hold

    def widen(self, hold: Hold) -> None:
        self.wide[hold] = None
        if hold.starts_by is not None:
            self._cache.signal(self)
        self._cache.held_from_borrowers = merged(self.wide)

    def remove(self, hold: Hold, *, is_alone: bool) -> Hold | None:
        """Returns the hold that may become wide in its place. `is_alone`: in its quota's queue."""
        cache, waiter = self._cache, hold.waiter
        del self.of_quota[waiter.quota]
        waiter.hold = None
        self.timers.set(waiter, None)
        if hold in self.wide or not is_alone:
            cache.signal(hold)
            cache.signal(waiter.quota)
        if hold in self.wide:
            del self.wide[hold]
            cache.held_from_borrowers = merged(self.wide)
            cache.nodes.gained |= cache.nodes.named(hold.nodes)
            for name in {level.quota for level in hold.levels} & cache.tree.quotas.keys():
                cache.tree.touch(cache.tree.quotas[name or ""])
        if hold.lacks is None:
            return None
        line = self._lacking[hold.lacks]
        del line[hold]
        if not line:
            del self._lacking[hold.lacks]
        first = next(iter(line), None)
        return first if first and self.is_next(first) else None

    def binding(self, waiter: Waiter, *, at_once: bool = True) -> tuple[list[Hold], list[Hold]]:
        """The holds that it must respect in any case, and those that it must if it borrows."""
        # A plan that has evicted nobody yet is no leave to start in held room instead.
        is_planning = waiter.nomination and waiter.nomination.due is not None
        if not self.of_quota or (waiter.under_way and not is_planning):
            return [], []
        own = self.of_quota.get(waiter.quota)
        ahead = [own] if own and own.waiter.order < waiter.order else []
        others = []
        for hold in self.wide:
            if hold is waiter.hold:
                break
            others += [hold] if hold is not own else []
        if not at_once or (ends := self._end_of(waiter)) is None:
            return ahead, others
        return _not_backfilled(ahead, ends), _not_backfilled(others, ends)

    def _end_of(self, waiter: Waiter) -> float | None:
        """When its room would be free again if it started now."""
        longest = 0.0
        for record in waiter.workload:
            if not (limit := self._cache.run_time_of(record)):
                return None
            longest = max(longest, limit + record.pod.grace)
        return self._cache.now + STARTING + longest


def _not_backfilled(holds: list[Hold], ends: float) -> list[Hold]:
    return [h for h in holds if h.starts_by is None or ends > h.starts_by]


def merged(holds: Iterable[Hold]) -> Overlay:
    """Without their usage: that counts only in a hold's own quota."""
    overlay = Overlay()
    for hold in holds:
        for level, amount in hold.levels.items():
            overlay.levels[level] = overlay.levels.get(level, 0) + amount
        for node, need in hold.nodes.items():
            add_to(overlay.nodes.setdefault(node, {}), need)
    return overlay
