"""The reclaim deadline counts from when a waiting workload is within its min."""

from collections.abc import Iterator

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import BelowMin, Blocked, Signal, Threshold, Verdict
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.waiters import Waiter


def reclaim_delay(request: Request) -> float:
    cache = request.cache
    delay = request.quota.inherited("reclaim_delay") if cache.tree.terms else None
    return cache.policy.reclaim_delay if delay is None else delay


def deadline_of(request: Request) -> float | None:
    """For a workload that is within its min."""
    cache, since = request.cache, request.first.within_min_since
    if cache.policy.reclaim_deadline is None:
        return None
    return (cache.now if since is None else since) + cache.policy.reclaim_deadline


def follow_min(cache: Cache, waiter: Waiter, verdicts: list[Verdict]) -> None:
    """Start or stop its clock, by the verdicts on which it could evict."""
    first = waiter.workload[0]
    since = first.within_min_since
    if any(tier_of(each.request, each.entitlement) <= Tier.SCARCE_MIN for each in verdicts):
        first.within_min_since = cache.now if since is None else since
    elif since is not None and since < cache.now:
        first.within_min_since = None


def could_be_sooner(waiter: Waiter, nomination: Nomination, blocked: Blocked) -> bool:
    """Whether to plan again: it has come within its min, or a budget in its way has changed."""
    cache = blocked.request.cache
    if _is_slower_than_deadline(cache, nomination):
        follow_min(cache, waiter, [blocked])
        return waiter.workload[0].within_min_since is not None
    if not (nomination.budgets and nomination.is_planned):
        return False
    # Any later, a tenant could put the eviction off for ever by editing its budget.
    has_time = nomination.due - cache.now > reclaim_delay(blocked.request)
    return has_time and nomination.budgets != cache.budgets.of_pods(nomination.victims)


def reasons_to_hurry(nomination: Nomination, blocked: Blocked) -> Iterator[Threshold]:
    """What `could_be_sooner` depends on."""
    if _is_slower_than_deadline(blocked.request.cache, nomination):
        for account, need in blocked.request.needs.items():
            gap = blocked.view.usage_of(account) + need - account.min
            if gap > 0 and need <= account.min:
                yield BelowMin(account, account.min - account.staying + gap)
    if nomination.budgets:
        yield from map(Signal, (*nomination.budgets, *nomination.victims))


def _is_slower_than_deadline(cache: Cache, nomination: Nomination) -> bool:
    """And made while it was beyond its min."""
    deadline = cache.policy.reclaim_deadline
    if deadline is None or nomination.workload[0].within_min_since is not None:
        return False
    return nomination.ready_at > cache.now + deadline
