"""What `fit` answers, and the thresholds on which a workload that is blocked sleeps."""

from collections.abc import Hashable
from typing import NamedTuple

from quotagate.engine.cache.accounts import Account, ByAccount
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.pods import Member, PodRecord
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.shares import runtime
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import NOTHING, Amount
from quotagate.engine.model.decisions import Limit, Reason, Wait
from quotagate.engine.model.signature import Items


class Gauge(NamedTuple):
    """Needs a figure of an account to reach an amount."""

    account: Account
    amount: Amount
    # For `Room` alone.
    later: Amount = 0

    def read(self, cache: Cache) -> Amount:
        raise NotImplementedError

    def is_crossed(self, cache: Cache) -> bool:
        return self.read(cache) >= self.amount


class Room(Gauge):
    """Needs this much free now, and `later` once leaving pods have gone."""

    def read(self, cache: Cache) -> Amount:
        level = self.account
        return level.max - level.outside - level.now + (0 if level.parent else level.overdue)

    def is_crossed(self, cache: Cache) -> bool:
        level, free = self.account, self.read(cache)
        return free >= self.amount and free + level.now - level.later >= self.later


class RoomToBorrow(Room):
    """The same, beside what is held for starving workloads."""

    def read(self, cache: Cache) -> Amount:
        return Room.read(self, cache) - cache.reservations.against_borrowers.levels.get(
            self.account, 0
        )


class RoomInAll(NamedTuple):
    """Needs room in several resources at once. It is enough to watch one that lacks it."""

    rooms: tuple[Room, ...]
    # Tuples of the same figures are equal, whatever their class.
    kind: type[Room]

    def lacking(self, cache: Cache) -> Room | None:
        for room in self.rooms:
            if not room.is_crossed(cache):
                return room
        return None

    def is_crossed(self, cache: Cache) -> bool:
        return self.lacking(cache) is None


class BelowShare(Gauge):
    def read(self, cache: Cache) -> Amount:
        return runtime(self.account) - self.account.staying


class BelowMin(Gauge):
    def read(self, cache: Cache) -> Amount:
        return self.account.min - self.account.staying


class PinnedBelowMin(Gauge):
    def read(self, cache: Cache) -> Amount:
        return self.account.min - self.account.pinned_used - self.account.pinned_held


class MemberHolds(NamedTuple):
    """Needs a member to hold no more than this."""

    member: Member
    resource: str
    most: Amount

    def is_crossed(self, cache: Cache) -> bool:
        return cache.ledger.members.get(self.member, NOTHING).get(self.resource, 0) <= self.most


class BehindHold(NamedTuple):
    """Needs its quota's hold to end with no heir, or this much of its max to be free beside it."""

    quota: Quota
    account: Account
    amount: Amount

    def is_crossed(self, cache: Cache) -> bool:
        hold, level = cache.reservations.against_own_queue.get(self.quota), self.account
        if hold is None:
            return True
        return max(level.now, level.later) + hold.levels.get(level, 0) + self.amount <= level.max


class NodeRoom(NamedTuple):
    """Needs these nodes to have room now for so many such pods."""

    nodes: NodeSet
    need: Items
    as_borrower: bool
    pods: int

    def is_crossed(self, cache: Cache) -> bool:
        held = cache.reservations.against_borrowers
        view = WhatIf(cache, held) if self.as_borrower else WhatIf(cache)
        need, lacking = dict(self.need), self.pods
        for info in cache.nodes.with_room(self.nodes, need):
            if view.has_room(info, need, at_once=True):
                free = view.free_on(info)
                lacking -= int(min(min(free[r], info.now[r]) // n for r, n in self.need))
                if lacking <= 0:
                    return True
        return False


class NodeGain(NamedTuple):
    """Needs one of these nodes to gain room, and then to have this much."""

    nodes: NodeSet
    need: Items


class Signal(NamedTuple):
    """Needs something to happen to a quota, a disruption budget, a hold or a back-off."""

    subject: Hashable


Threshold = Gauge | RoomInAll | MemberHolds | BehindHold | NodeRoom | NodeGain | Signal


class Entitlement(NamedTuple):
    """By how much the workload would take its quota beyond its share, and beyond its min."""

    beyond_share: ByAccount
    beyond_min: ByAccount
    # The flavors whose min covers it. Such a min covers the plain resource too.
    flavor_mins: frozenset[str]


class Assignment(NamedTuple):
    request: Request
    entitlement: Entitlement
    view: WhatIf
    # A pod without one is left to the scheduler, or with `for_growth` to an autoscaler.
    nodes: dict[PodRecord, str]
    for_growth: bool = False
    # If no node comes, it is made again for another flavor.
    has_other_flavors: bool = False


class Blocked(NamedTuple):
    request: Request
    entitlement: Entitlement
    view: WhatIf
    reason: Reason
    # Nothing can change the answer until one of these is crossed, or the quotas or nodes change.
    thresholds: tuple[Threshold, ...]
    limits: tuple[Limit, ...] = ()
    # Set where the words come from elsewhere: a policy, or a back-off.
    wait: Wait | None = None
    # The same for the other flavors that it accepts.
    others: tuple["Blocked", ...] = ()
    # Why no node is asked for, where one could be added.
    no_growth: str = ""


Verdict = Assignment | Blocked
