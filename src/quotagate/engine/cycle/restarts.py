"""A job that restarts itself keeps its room.

A member that fails or is deleted, and not by us, leaves a placeholder on its node. The gang's new
pods take that over. It ends sooner if the owner does, or if a workload with a better right asks.
"""

from collections import Counter
from dataclasses import dataclass, field

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import LIVE, Gang, Phase
from quotagate.engine.cache.pods import PodRecord, Start, State
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle.placeholders import placeholder_for
from quotagate.engine.fit.verdict import Blocked
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Reason
from quotagate.engine.model.objects import Role
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter

# For all of a gang's restarts together, so that failing over and over gains it nothing.
HOLD_SECONDS = 300
# It has that time again once it has needed none of it for this long.
RENEWED_AFTER = 1800

_FOR_LACK_OF_ROOM = FOR_LACK_OF_ROOM | {Reason.NON_PREEMPTIBLE_OVER_MIN, Reason.MEMBER_AT_MAX}


@dataclass
class _Hold:
    restarted_by: tuple[str, int]
    ends: float
    placeholders: list[PodRecord] = field(default_factory=list)


class Restarts:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self._restartable: dict[str, Amount] = {}
        # Both by gang. The second has the seconds that it has left, and when it last used any.
        self._holds: dict[str, _Hold] = {}
        self._left: dict[str, tuple[float, float]] = {}
        # By gang: when the run began that its restarts have carried on.
        self._began: dict[str, float] = {}

    def set_restartable(self, owner: str, groups: int) -> None:
        before = self._restartable.pop(owner, 0)
        if groups:
            self._restartable[owner] = groups
        if groups < before:
            for key, hold in self._holds.items():
                if hold.restarted_by[0] == owner:
                    self._cache.gangs.changed[key] = None

    def follow(self, gang: Gang) -> None:
        """Hold the room of the members that have just left, and no more than the gang lacks."""
        cache = self._cache
        departed = cache.gangs.departed.pop(gang.key, [])
        is_evicted = any(record.evicted_at or record.victim_of for record in departed)
        added = [] if is_evicted else [self._hold_room_of(gang, record) for record in departed]
        if hold := self._holds.get(gang.key):
            is_over = (
                is_evicted or hold.ends <= cache.now or not self._may_restart(hold.restarted_by)
            )
            self._keep(gang.key, [] if is_over else self._up_to(gang, hold, gang.lacking()))
        if new := next((record for record in added if record and cache.ledger.has(record)), None):
            self._wake_better_rights(new)
        if gang.key not in cache.gangs.by_key and gang.key not in self._holds:
            self._left.pop(gang.key, None)
            self._began.pop(gang.key, None)

    def gang_of(self, placeholder: PodRecord) -> str | None:
        holds = self._holds.items()
        return next((key for key, hold in holds if placeholder in hold.placeholders), None)

    def taken_over(self, gang: Gang, starting: dict[Role, int]) -> list[PodRecord]:
        """The placeholders whose room goes to the members that start now."""
        hold = self._holds.get(gang.key)
        coming = {r: n + gang.count(Phase.EXPECTED, role=r.name) for r, n in starting.items()}
        if not (hold and any(coming.values())):
            return []
        return self._up_to(gang, hold, coming) if gang.count(*LIVE) else list(hold.placeholders)

    def give_way(self, waiter: Waiter, blocked: Blocked) -> bool:
        """Ends the holds that are in the way of a better right. True if the waiter tries again."""
        if not self._holds:
            return False
        ways = [each for each in (blocked, *blocked.others) if each.reason in _FOR_LACK_OF_ROOM]
        own = {record.gang_key for record in waiter.workload}
        ended = [
            key
            for key, hold in self._holds.items()
            if key not in own
            if any(_yields(record, way) for way in ways for record in hold.placeholders)
        ]
        for key in ended:
            self._keep(key, [])
            self._cache.gangs.changed[key] = None
        if ended:
            self._queue.wakeups.wake(waiter)
        return bool(ended)

    def _may_restart(self, restarted_by: tuple[str, int]) -> bool:
        owner, group = restarted_by
        return group < self._restartable.get(owner, 0)

    def _hold_room_of(self, gang: Gang, member: PodRecord) -> PodRecord | None:
        cache, pod = self._cache, member.pod
        has_left = member.is_terminating or member.state is State.FINISHED
        if not (has_left and member.is_managed and pod.restarted_by):
            return None
        if not self._may_restart(pod.restarted_by):
            return None
        began = self._began.setdefault(gang.key, pod.since or cache.now)
        # Each run has a run-time limit of its own, so restarts could keep the room for ever.
        if (limit := cache.times.run_time_of(member)) and began + limit <= cache.now:
            return None
        if (hold := self._holds.get(gang.key)) is None:
            left, last_used = self._left.get(gang.key, (HOLD_SECONDS, cache.now))
            left = HOLD_SECONDS if last_used + RENEWED_AFTER <= cache.now else left
            hold = self._holds[gang.key] = _Hold(pod.restarted_by, cache.now + left)
        like = placeholder_for(pod, pod.role, pod.template)
        record = cache.add_placeholder(like._replace(gang=None, max_run_time=None))
        record.admitted_at, record.flavors = cache.now, member.flavors
        # A replacement may be deleted again before the scheduler has placed it.
        node = pod.node or (member.start.assumed_node if member.start else None)
        record.start = Start(None, node)
        cache.reservations.add_ready({record: node}, hold.ends)
        cache.refresh(record)
        hold.placeholders.append(record)
        return record

    def _up_to(self, gang: Gang, hold: _Hold, counts: dict[Role, int]) -> list[PodRecord]:
        """That many of each role's placeholders; all of them while no member names the roles."""
        placeholders = list(filter(self._cache.ledger.has, hold.placeholders))
        if gang.spec is None:
            return placeholders
        left, chosen = Counter(counts), []
        for record in placeholders:
            if left[role := gang.role_of(record)] > 0:
                left[role] -= 1
                chosen.append(record)
        return chosen

    def _keep(self, key: str, kept: list[PodRecord]) -> None:
        cache, hold, staying = self._cache, self._holds[key], set(kept)
        for record in hold.placeholders:
            if record not in staying and cache.ledger.has(record):
                cache.remove(record)
        hold.placeholders = kept
        if not kept:
            del self._holds[key]
            self._left[key] = (max(hold.ends - cache.now, 0), cache.now)

    def _wake_better_rights(self, placeholder: PodRecord) -> None:
        """No room has come free on the books, so nothing else would wake them."""
        for quota, waiters in list(self._queue.waiters.items()):
            is_own = quota is placeholder.quota
            if is_own or any(each.staying < each.min for each in quota.accounts.values()):
                for waiter in list(waiters.values()):
                    if not is_own or waiter.workload[0].pod.priority > placeholder.pod.priority:
                        self._queue.wakeups.wake(waiter)


def _yields(placeholder: PodRecord, blocked: Blocked) -> bool:
    request = blocked.request
    if placeholder.quota is request.quota:
        may_displace = request.cache.policy.displace and request.first.pod.may_displace
        has_right = may_displace and request.priority > placeholder.pod.priority
    else:
        has_right = tier_of(request, blocked.entitlement) <= Tier.SCARCE_MIN
    return has_right and _is_in_the_way(placeholder, blocked)


def _is_in_the_way(placeholder: PodRecord, blocked: Blocked) -> bool:
    if blocked.limits:
        levels = {None, *(quota.name for quota in placeholder.quota.path)}
        amounts = placeholder.amounts
        return any(each.quota in levels and amounts.get(each.resource) for each in blocked.limits)
    node = blocked.request.cache.nodes.named([placeholder.slot and placeholder.slot.node])
    return any(node & each.nodes for each in blocked.request.on_nodes)
