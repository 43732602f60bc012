"""Gathering reservations: room held for a starving workload as pods end by themselves.

A quota has one hold at most, which binds the workloads behind it there. Holds that lack the same
room stand in one line, and the first of a line binds every borrower too.
"""

import math
from collections.abc import Hashable, Iterable

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.reservations import Overlay, Reservation
from quotagate.engine.cache.timers import Timers
from quotagate.engine.fit.domains import Places
from quotagate.engine.fit.estimate import STARTING
from quotagate.engine.fit.request import Request
from quotagate.engine.model.amounts import add_to
from quotagate.engine.model.decisions import Binds, ReservationState
from quotagate.engine.queue.waiters import Lack, Waiter

LONGEST_HOLD = 24 * 3600


class Hold(Reservation):
    def __init__(self, waiter: Waiter, lack: Lack, ends: float) -> None:
        super().__init__(ReservationState.GATHERING, {}, lack.tier)
        self.binds = Binds.OWN_QUEUE
        self.waiter = waiter
        self.flavors, self.line = lack.flavors, lack.line
        self.room = Overlay()
        self.room.levels = self.room.usage = lack.asked
        self.ends = ends
        # When run-time limits say that the room will be there.
        self.starts_by: float | None = None
        # The earliest such time that has yet to come. Work that ends by then may use the room.
        self.earliest_start = math.inf
        # Something has happened that may have moved that time.
        self.is_outdated = False
        # The start times that follow from that in its quota, and what they were worked out from.
        self.timed: tuple[Hashable, dict[PodRecord, float]] = (None, {})

    def hold_nodes(self, request: Request, places: Places) -> None:
        self.nodes, self.room.nodes = dict(places), {}
        for pod_set in request.on_nodes:
            for record in filter(places.__contains__, pod_set.pods):
                add_to(self.room.nodes.setdefault(places[record], {}), pod_set.need)


class Holds:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._table = cache.reservations
        self.of_quota: dict[Quota, Hold] = {}
        # Oldest first.
        self.against_borrowers: dict[Hold, None] = {}
        # When a waiter is next looked at: for its hold to begin, or for its start time.
        self.timers: Timers[Waiter] = Timers()
        self._lines: dict[Hashable, dict[Hold, None]] = {}
        # The waiters that back off for a day, and since when. Oldest first.
        self._backoffs: dict[Waiter, float] = {}

    def add(self, hold: Hold) -> None:
        quota = hold.waiter.quota
        self.of_quota[quota] = hold.waiter.hold = hold
        self.timers.set(hold.waiter, None)
        self._table.add(hold, hold.ends)
        self._table.against_own_queue[quota] = hold.room
        if hold.line is not None:
            self._lines.setdefault(hold.line, {})[hold] = None

    def remove(self, hold: Hold, *, is_alone: bool) -> Hold | None:
        """Returns the next in its line, if its turn has come. `is_alone`: in its quota's queue."""
        cache, waiter = self._cache, hold.waiter
        del self.of_quota[waiter.quota], self._table.against_own_queue[waiter.quota]
        waiter.hold = None
        self.end_start_time(hold)
        self._table.remove(hold)
        if hold.binds is Binds.BORROWERS or not is_alone:
            cache.signal(hold)
            cache.signal(waiter.quota)
        if hold.binds is Binds.BORROWERS:
            del self.against_borrowers[hold]
            self._table.against_borrowers = merged(self.against_borrowers)
            cache.nodes.gained |= cache.nodes.named(hold.room.nodes)
            for name in {level.quota for level in hold.room.levels} & cache.tree.quotas.keys():
                cache.tree.touch(cache.tree.quotas[name or ""])
        if hold.line is None:
            return None
        line = self._lines[hold.line]
        del line[hold]
        if not line:
            del self._lines[hold.line]
        first = next(iter(line), None)
        return first if first and self.has_its_turn(first) else None

    def end_start_time(self, hold: Hold) -> None:
        members, hold.room.members = hold.room.members, {}
        for member in members:
            self._cache.signal(member)
        if hold.earliest_start < math.inf and any(h is not hold for h in self.against_borrowers):
            # Older holds may now be backfilled.
            self._cache.signal(self)

    def in_line(self, line: Hashable) -> Iterable[Hold]:
        return self._lines.get(line, ())

    def has_its_turn(self, hold: Hold) -> bool:
        """It is first in its line, and binds no borrowers yet."""
        return hold.binds is Binds.OWN_QUEUE and next(iter(self.in_line(hold.line)), None) is hold

    def bind_borrowers(self, hold: Hold) -> None:
        if hold.binds is Binds.OWN_QUEUE:
            # Its own queue sleeps on figures that would now count it twice.
            self._cache.signal(hold)
        hold.binds, self.against_borrowers[hold] = Binds.BORROWERS, None
        if hold.starts_by is not None:
            self._cache.signal(self)
        self._table.against_borrowers = merged(self.against_borrowers)

    def binding(self, waiter: Waiter, *, at_once: bool = True) -> tuple[list[Hold], list[Hold]]:
        """The holds that it must respect in any case, and those that it must if it borrows."""
        # A plan that has evicted nobody yet is no leave to start in held room instead.
        is_planning = bool(waiter.nomination and waiter.nomination.is_planned)
        if not self.of_quota or (waiter.under_way and not is_planning):
            return [], []
        own = self.of_quota.get(waiter.quota)
        # A plan puts its workload first in the order, which must not count here.
        place = waiter.order._replace(is_new=True) if is_planning else waiter.order
        ahead = [own] if own and own.waiter.order < place else []
        others = []
        for hold in self.against_borrowers:
            if hold is waiter.hold:
                break
            if hold is not own:
                others.append(hold)
        if not at_once or (ends := self._end_of(waiter)) is None:
            return ahead, others
        others = [*ahead, *others]
        ahead, counted = _not_backfilled(ahead, ends), self._counted_on(others, ends)
        return ahead, [hold for hold in others if hold in counted and hold not in ahead]

    def _counted_on(self, holds: list[Hold], ends: float) -> set[Hold]:
        """A start time counts every older hold in full, so who outlasts it backfills none."""
        found = set(_not_backfilled(holds, ends))
        younger = {hold for hold in found if hold.starts_by is not None}
        for hold in self.against_borrowers:
            younger.discard(hold)
            if not younger:
                break
            found.add(hold)
        return found

    # After a hold has expired, another would only keep room idle until something has changed.

    def begins(self, waiter: Waiter) -> float:
        """When room may next be held for it."""
        begins = max(waiter.stalled_since + self._cache.policy.hold_after, waiter.holds_after)
        backoff = self._backoffs.get(waiter)
        return begins if backoff is None else max(begins, backoff + LONGEST_HOLD)

    def back_off(self, waiter: Waiter, shortest: float, *, lacks_room: bool) -> None:
        """For that long or, if its room is not there, for a day unless that is shortened."""
        waiter.holds_after = max(waiter.holds_after, self._cache.now + shortest)
        self.end_backoff(waiter)
        if lacks_room:
            self._backoffs[waiter] = self._cache.now

    def shorten_backoffs(self, taken_since: float) -> None:
        """Room that was taken since then is free. A hold that expired later may now get further."""
        while self._backoffs and next(reversed(self._backoffs.values())) > taken_since:
            waiter = self._backoffs.popitem()[0]
            self.timers.no_later_than(waiter, max(waiter.holds_after, self._cache.now))

    def end_backoff(self, waiter: Waiter) -> None:
        self._backoffs.pop(waiter, None)

    def _end_of(self, waiter: Waiter) -> float | None:
        """When its room would be free again if it started now."""
        longest = 0.0
        for record in waiter.workload:
            if not (limit := self._cache.times.run_time_of(record)):
                return None
            longest = max(longest, limit + record.pod.grace)
        return self._cache.now + STARTING + longest


def _not_backfilled(holds: list[Hold], ends: float) -> list[Hold]:
    return [h for h in holds if h.starts_by is None or ends > h.earliest_start]


def merged(holds: Iterable[Hold]) -> Overlay:
    """Without their usage: that counts only in a hold's own quota."""
    overlay = Overlay()
    for hold in holds:
        for level, amount in hold.room.levels.items():
            overlay.levels[level] = overlay.levels.get(level, 0) + amount
        for node, need in hold.room.nodes.items():
            add_to(overlay.nodes.setdefault(node, {}), need)
        for member, amounts in hold.room.members.items():
            add_to(overlay.members.setdefault(member, {}), amounts)
    return overlay
