"""Who is examined next. A blocked waiter sleeps under its thresholds until one is crossed.

Waiters under one threshold share a bucket. A bucket that is crossed gives up its waiters one at a
time, in fair order, and only for as long as it stays crossed. So freed room wakes the few that it
can serve, and nobody else is looked at.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import IntEnum
from itertools import count

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import NodeSet, fits
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.shares import runtime
from quotagate.engine.cache.timers import Timers
from quotagate.engine.fit.verdict import (
    BehindHold,
    BelowShare,
    Gauge,
    MemberHolds,
    NodeGain,
    NodeRoom,
    RoomInAll,
    Signal,
    Threshold,
)
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.decisions import Wait
from quotagate.engine.queue.waiters import Order, Waiter


class Precedence(IntEnum):
    UNDER_WAY = 0
    WITHIN_SHARE = 1
    RECLAIM_MIN = 2
    RECLAIM_SHARE = 3
    RECLAIM_OTHER = 4
    SEARCH_AGAIN = 5
    LOAN = 6


# Worse than any precedence.
NOBODY = len(Precedence)

# How far a quota is above its min for its weight, and when it last had a start.
Turn = tuple[float, int]


# The pause after a quick look, for each hundred quotas: ten times what it takes.
_LOOK_COST = 0.001
_ANY_CHANGE = Signal("any change")
_NO_GAUGES: Mapping[type, list[tuple[Amount, int, "Bucket"]]] = {}


class FailedSearch:
    """A threshold too: needs a change that leaves it a prospect, and for its time to have come."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        # The cache's version when the search began. None if it has yet to be made.
        self.version: int | None = None
        self.not_before = 0.0
        self.obstacle: Wait | None = None
        # What that obstacle depends on.
        self.subjects: list[Hashable] = []
        # It found a plan, but the room comes as soon without one.
        self.is_needless = False
        # For each choice of flavors: a quick look, which can tell that a search would fail again.
        self.looks: list[Callable[[], bool]] = []

    def is_crossed(self, cache: Cache) -> bool:
        if self.version == cache.version or self.not_before > cache.now:
            return False
        if self.looks and self.obstacle is None and all(look() for look in self.looks):
            self.version = cache.version
            self.not_before = cache.now + len(cache.tree.quotas) // 100 * _LOOK_COST
        return self.version != cache.version


class Bucket:
    def __init__(self, threshold: Threshold | FailedSearch | None, precedence: Precedence) -> None:
        # None for the waiters that are awake.
        self.threshold = threshold
        self.precedence = precedence
        # What it is filed under, if that is a figure of an account.
        self.gauge: Gauge | None = None
        self.quotas: list[tuple[Turn, Quota]] = []
        self.waiters: dict[Quota, list[tuple[Order, Waiter]]] = {}
        # Its entry in the heap of buckets that may be crossed, if it is there.
        self.entry: tuple[Precedence, Turn, Order, int, Bucket] | None = None

    @property
    def head(self) -> tuple[Turn, Order, Waiter]:
        turn, quota = self.quotas[0]
        order, waiter = self.waiters[quota][0]
        return turn, order, waiter


class Wakeups:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._numbers = count()
        self._buckets: dict[tuple[object, type, Precedence], Bucket] = {}
        self._open: list[tuple[Precedence, Turn, Order, int, Bucket]] = []
        self._turns: dict[Quota, Turn] = {}
        self._buckets_of: dict[Quota, dict[Bucket, None]] = {}
        # The buckets by what they watch. Those on one gauge are in order of their amounts.
        self._gauges: dict[Account, dict[type, list[tuple[Amount, int, Bucket]]]] = {}
        self._subjects: dict[Hashable, dict[Bucket, None]] = {}
        self._on_nodes: dict[Bucket, NodeSet] = {}
        # Under each account, the children at or below which somebody waits for a larger share.
        self._share_watches: dict[Account | None, dict[Account, None]] = {}
        self._divided: dict[Account, tuple[Amount, int | None]] = {}
        self._unchanged_since_search: dict[Bucket, None] = {}
        self.searches: dict[Hashable, FailedSearch] = {}
        self.search_timers: Timers[Bucket] = Timers()

    def wake(self, waiter: Waiter, precedence: Precedence = Precedence.WITHIN_SHARE) -> None:
        self.remove(waiter)
        self._add(waiter, None, Precedence.UNDER_WAY if waiter.under_way else precedence)

    def defer(self, waiter: Waiter, precedence: Precedence) -> bool:
        """Let it wait its turn, if anybody else has that precedence or a better one."""
        if self.first_precedence() > precedence:
            return False
        self._add(waiter, None, precedence)
        return True

    def sleep(
        self, waiter: Waiter, thresholds: Iterable[tuple[Threshold | FailedSearch, Precedence]]
    ) -> None:
        """It is not examined again before something has changed, whatever its thresholds say."""
        for threshold, precedence in thresholds:
            is_open = self._is_open(threshold, precedence)
            self._add(waiter, _ANY_CHANGE if is_open else threshold, precedence)

    def remove(self, waiter: Waiter) -> None:
        buckets, waiter.buckets = waiter.buckets, []
        for bucket in buckets:
            self._take_out(bucket, waiter)
            if not bucket.quotas:
                self._drop(bucket)

    def reorder(self, waiter: Waiter, order: Order) -> None:
        for bucket in waiter.buckets:
            self._take_out(bucket, waiter)
        waiter.order = order
        for bucket in waiter.buckets:
            self._put_in(bucket, waiter)

    def set_turn(self, quota: Quota, turn: Turn | None) -> None:
        old = self._turns.pop(quota, None)
        if turn is not None:
            self._turns[quota] = turn
        if old and turn and old != turn:
            for bucket in self._buckets_of.get(quota, ()):
                del bucket.quotas[bisect_left(bucket.quotas, (old,))]
                insort(bucket.quotas, (self._turns[quota], quota))
                if bucket.entry:
                    self._push(bucket)

    def turn_of(self, quota: Quota) -> Turn | None:
        return self._turns.get(quota)

    def first_precedence(self) -> int:
        """Of the next waiter to be examined, or `NOBODY`."""
        heap, cache = self._open, self._cache
        while heap:
            entry = heap[0]
            bucket, threshold = entry[4], entry[4].threshold
            assert not isinstance(threshold, NodeGain | Signal)
            if bucket.entry is not entry:
                heapq.heappop(heap)
            elif threshold is not None and not threshold.is_crossed(cache):
                bucket.entry = None
                if isinstance(threshold, FailedSearch):
                    self._unchanged_since_search[bucket] = None
                elif isinstance(threshold, RoomInAll):
                    self._set_gauge(bucket, threshold.lacking(cache))
            elif bucket.head[:2] != entry[1:3]:
                self._push(bucket)
            else:
                return entry[0]
        return NOBODY

    def next(self) -> tuple[Waiter, Precedence] | None:
        if self.first_precedence() == NOBODY:
            return None
        bucket = self._open[0][4]
        waiter = bucket.head[2]
        self.remove(waiter)
        return waiter, bucket.precedence

    @property
    def may_have_next(self) -> bool:
        return bool(self._open)

    # What has changed

    def quotas_changed(self, quotas: Iterable[Quota]) -> None:
        changed: dict[Account | None, list[Account]] = {}
        for quota in quotas:
            self.signal(quota)
            for account in quota.accounts.values():
                for kind, buckets in self._gauges.get(account, _NO_GAUGES).items():
                    if kind is not BelowShare:
                        self._read_gauges(buckets)
                if account in self._share_watches.get(account.parent, ()):
                    changed.setdefault(account.parent, []).append(account)
        if None in changed:
            self._read_shares(changed[None], changed)

    def nodes_gained(self, gained: NodeSet) -> None:
        for bucket in [bucket for bucket, nodes in self._on_nodes.items() if nodes & gained]:
            threshold = bucket.threshold
            if not isinstance(threshold, NodeGain):
                self._push(bucket)
                continue
            need, infos = dict(threshold.need), self._cache.nodes.each(threshold.nodes & gained)
            if any(fits(need, info.now) and fits(need, info.later) for info in infos):
                self._wake_all(bucket)

    def signal(self, subject: Hashable) -> None:
        for bucket in list(self._subjects.get(subject, ())):
            if isinstance(bucket.threshold, Signal):
                self._wake_all(bucket)
            else:
                self._push(bucket)

    def anything_changed(self) -> None:
        self.signal(_ANY_CHANGE.subject)
        buckets, self._unchanged_since_search = self._unchanged_since_search, {}
        for bucket in buckets:
            search = bucket.threshold
            assert isinstance(search, FailedSearch)
            if search.version == self._cache.version:
                self._unchanged_since_search[bucket] = None
            else:
                self.search_timers.set(bucket, search.not_before)

    def follow_clock(self) -> None:
        for bucket in self.search_timers.due(self._cache.now):
            self._push(bucket)

    def _read_gauges(self, buckets: list[tuple[Amount, int, Bucket]]) -> None:
        gauge = buckets[0][2].gauge
        assert gauge is not None
        reading = gauge.read(self._cache)
        for amount, _, bucket in buckets:
            if amount > reading:
                break
            self._push(bucket)

    def _read_shares(
        self, accounts: Iterable[Account], changed: dict[Account | None, list[Account]]
    ) -> None:
        """Only where it is divided anew can a share move that nothing was posted to."""
        for account in accounts:
            if buckets := self._gauges.get(account, _NO_GAUGES).get(BelowShare):
                self._read_gauges(buckets)
            if children := self._share_watches.get(account):
                total = runtime(account)
                is_tight = account.children_want > total or account.unweighted_children
                division = (total, account.shifts) if is_tight else (0, None)
                is_new, self._divided[account] = self._divided.get(account) != division, division
                self._read_shares(children if is_new else changed.get(account, ()), changed)

    def _wake_all(self, bucket: Bucket) -> None:
        for waiter in [waiter for each in bucket.waiters.values() for _, waiter in each]:
            self.wake(waiter)

    def _push(self, bucket: Bucket) -> None:
        if not bucket.quotas:
            return
        entry, (turn, order, _) = bucket.entry, bucket.head
        if entry is None or entry[1] != turn or entry[2] != order:
            bucket.entry = (bucket.precedence, turn, order, next(self._numbers), bucket)
            heapq.heappush(self._open, bucket.entry)

    # The buckets

    def _is_open(self, threshold: Threshold | FailedSearch, precedence: Precedence) -> bool:
        """Whether its bucket is giving up its waiters right now."""
        if isinstance(threshold, Signal | NodeGain | FailedSearch):
            return False
        bucket = self._buckets.get((threshold, type(threshold), precedence))
        return bool(bucket and bucket.entry) and threshold.is_crossed(self._cache)

    def _add(
        self, waiter: Waiter, threshold: Threshold | FailedSearch | None, precedence: Precedence
    ) -> None:
        key = (threshold, type(threshold), precedence)
        bucket = self._buckets.get(key)
        if bucket is None:
            bucket = self._buckets[key] = Bucket(threshold, precedence)
            self._watch(bucket)
        elif bucket in waiter.buckets:
            return
        waiter.buckets.append(bucket)
        self._put_in(bucket, waiter)
        if isinstance(threshold, FailedSearch):
            self.searches[threshold.key] = threshold
            self._unchanged_since_search[bucket] = None

    def _put_in(self, bucket: Bucket, waiter: Waiter) -> None:
        quota = waiter.quota
        if quota not in bucket.waiters:
            bucket.waiters[quota] = []
            insort(bucket.quotas, (self._turns[quota], quota))
            self._buckets_of.setdefault(quota, {})[bucket] = None
        insort(bucket.waiters[quota], (waiter.order, waiter))
        if bucket.threshold is None or bucket.entry:
            self._push(bucket)

    def _take_out(self, bucket: Bucket, waiter: Waiter) -> None:
        quota = waiter.quota
        waiters = bucket.waiters[quota]
        del waiters[bisect_left(waiters, (waiter.order,))]
        if not waiters:
            del bucket.waiters[quota], self._buckets_of[quota][bucket]
            del bucket.quotas[bisect_left(bucket.quotas, (self._turns[quota],))]
            if not self._buckets_of[quota]:
                del self._buckets_of[quota]

    def _watch(self, bucket: Bucket) -> None:
        match threshold := bucket.threshold:
            case Gauge():
                self._set_gauge(bucket, threshold)
            case RoomInAll():
                self._set_gauge(bucket, threshold.rooms[0])
            case NodeRoom() | NodeGain():
                self._on_nodes[bucket] = threshold.nodes
            case Signal() | MemberHolds() | BehindHold():
                self._subjects.setdefault(_subject(threshold), {})[bucket] = None

    def _drop(self, bucket: Bucket) -> None:
        threshold, bucket.entry = bucket.threshold, None
        del self._buckets[threshold, type(threshold), bucket.precedence]
        match threshold:
            case Gauge() | RoomInAll():
                self._set_gauge(bucket, None)
            case NodeRoom() | NodeGain():
                del self._on_nodes[bucket]
            case Signal() | MemberHolds() | BehindHold():
                del self._subjects[subject := _subject(threshold)][bucket]
                if not self._subjects[subject]:
                    del self._subjects[subject]
            case FailedSearch():
                self.searches.pop(threshold.key, None)
                self._unchanged_since_search.pop(bucket, None)
                self.search_timers.set(bucket, None)

    def _set_gauge(self, bucket: Bucket, new: Gauge | None) -> None:
        old, bucket.gauge = bucket.gauge, new
        if old is new:
            return
        if old is not None:
            kinds = self._gauges[old.account]
            gauges = kinds[type(old)]
            first = bisect_left(gauges, (old.amount,))
            del gauges[next(i for i in count(first) if gauges[i][2] is bucket)]
            if not gauges:
                del kinds[type(old)]
            if not kinds:
                del self._gauges[old.account]
            if isinstance(old, BelowShare):
                self._unwatch_share(old.account)
        if new is not None:
            gauges = self._gauges.setdefault(new.account, {}).setdefault(type(new), [])
            insort(gauges, (new.amount, next(self._numbers), bucket))
            if isinstance(new, BelowShare):
                for level in new.account.levels:
                    self._share_watches.setdefault(_above(level), {})[level] = None

    def _unwatch_share(self, account: Account) -> None:
        for level in account.levels:
            if level in self._share_watches or BelowShare in self._gauges.get(level, ()):
                return
            self._divided.pop(level, None)
            siblings = self._share_watches[above := _above(level)]
            del siblings[level]
            if not siblings:
                del self._share_watches[above]


def _above(level: Account) -> Account | None:
    """The level's parent, even if the account has been closed since."""
    return level.levels[1] if len(level.levels) > 1 else None


def _subject(threshold: Signal | MemberHolds | BehindHold) -> Hashable:
    if isinstance(threshold, BehindHold):
        return threshold.quota
    return threshold.subject if isinstance(threshold, Signal) else threshold.member[0]
