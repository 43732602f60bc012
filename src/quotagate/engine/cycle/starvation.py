"""Against starvation: room is held for a workload that others have been passing for too long."""

from collections.abc import Iterator

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.shares import runtime
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.admission import fit
from quotagate.engine.fit.estimate import STARTING, earliest_room
from quotagate.engine.fit.nodes import EVERYWHERE, Places, domains, emptiest_places
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import BehindHold, Blocked, Signal
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import add_to
from quotagate.engine.model.decisions import Reason
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.holds import Hold, merged
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.queue.wakeups import Precedence

_FOR_LACK_OF_ROOM = (
    Reason.AT_MAX, Reason.OVER_SHARE, Reason.NO_ROOM, Reason.NO_NODE, Reason.ROOM_HELD,
)  # fmt: skip
_SHORTEST_IN_HOLD_AFTERS = 4
_LONGEST = 24 * 3600


def consider_holding(cache: Cache, queue: Queue, waiter: Waiter, blocked: Blocked) -> None:
    """For a waiter that cannot start and has no plan."""
    holds, request = queue.holds, blocked.request
    if not _could_gather(blocked):
        queue.end_hold(waiter)
        return
    is_local = blocked.reason is Reason.AT_MAX or (
        blocked.entitlement.beyond_share and not cache.policy.lends_leftovers
    )
    hold = waiter.hold
    ends: float | None = None
    if hold is not None and hold.lacks is None and not is_local:
        # Its own quota has room by now, and other quotas' borrowing is what is in the way.
        queue.end_hold(waiter)
        ends, hold = hold.ends, None
    if hold is None:
        rival, waiter.to_hold = holds.of_quota.get(waiter.quota), None
        if rival is not None and rival.waiter.order < waiter.order:
            return
        lacks = None if is_local else _lacks(blocked)
        waiter.to_hold = (request.asked, lacks, tier_of(request, blocked.entitlement))
        # A start time is a promise, so the room is held from the moment that one can be given.
        estimate = _estimate(queue, waiter, blocked) if holds.is_free(lacks) else None
        if (begins := _begins(queue, waiter)) > cache.now and ends is None and estimate is None:
            holds.timers.set(waiter, begins)
            _look_again_once_bound(queue, waiter)
            return
        if rival is not None:
            queue.end_hold(rival.waiter)
        hold = Hold(waiter, *waiter.to_hold, ends or cache.now + _length(cache, waiter))
        if estimate is not None:
            _promise(hold, request, *estimate)
        _add(queue, hold)
    elif not holds.is_next(hold):
        if hold.is_outdated:
            _revise(queue, hold, blocked)
    elif estimate := _estimate(queue, waiter, blocked):
        _promise(hold, request, *estimate)
        holds.timers.set(waiter, hold.ends)
    if holds.is_next(hold):
        if hold.starts_by is None:
            ways = (emptiest_places(request, domain) for domain in _domains(blocked))
            _hold_nodes(hold, request, next(filter(None, ways), {}))
        holds.widen(hold)
        _wake_those_ahead(queue, hold)


def _begins(queue: Queue, waiter: Waiter) -> float:
    begins = max(waiter.stalled_since + queue.cache.policy.hold_after, waiter.holds_after)
    lapsed = queue.holds.lapsed.get(waiter)
    # Until a pod ends that outlasted the last hold, another would only keep room idle.
    return begins if lapsed is None else max(begins, lapsed + _LONGEST)


def _add(queue: Queue, hold: Hold) -> None:
    queue.holds.add(hold)
    _pass_worse_rights(queue, hold)
    _wake_those_ahead(queue, hold)
    _look_again_once_bound(queue, hold.waiter)


def _wake_those_ahead(queue: Queue, hold: Hold) -> None:
    """The hold does not bind them, so none may sleep as if it did."""
    for other in queue.waiters[hold.waiter.quota].values():
        if other.order < hold.waiter.order and (
            hold in queue.holds.wide
            or any(isinstance(bucket.threshold, BehindHold) for bucket in other.buckets)
        ):
            queue.wakeups.wake(other)


def _pass_worse_rights(queue: Queue, hold: Hold) -> None:
    """It would take the room before them, so their start times no longer stand."""
    for other in queue.holds.wide:
        if other.lacks == hold.lacks and other.tier > hold.tier and other.starts_by is not None:
            other.is_outdated = True
            queue.wakeups.wake(other.waiter)


def follow_clock(cache: Cache, queue: Queue) -> Iterator[None]:
    """A hold that binds only its own quota comes and goes while its waiter sleeps."""
    holds = queue.holds
    for waiter in holds.timers.due(cache.now):
        hold, is_timed = waiter.hold, bool(cache.limited.entries)
        queue.reconsidered.add(waiter.quota.name)
        if hold is None:
            if is_timed or not _join_the_line(queue, waiter):
                queue.wakeups.wake(waiter)
        elif cache.now < hold.ends:
            queue.wakeups.wake(waiter)
            hold.is_outdated = True
            holds.timers.set(waiter, hold.ends)
        else:
            if is_timed or hold in holds.wide or hold.starts_by is not None:
                queue.wakeups.wake(waiter)
            yield from _lapse(cache, queue, hold)


def _join_the_line(queue: Queue, waiter: Waiter) -> bool:
    """False if that takes a new verdict: it would be first in line, or oust another's hold."""
    cache, rival = queue.cache, queue.holds.of_quota.get(waiter.quota)
    if waiter.to_hold is None or not waiter.buckets:
        return False
    if rival is not None:
        if is_behind := rival.waiter.order < waiter.order:
            queue.wakeups.sleep(waiter, [(Signal(rival), Precedence.WITHIN_SHARE)])
        return is_behind
    lacks = waiter.to_hold[1]
    if _begins(queue, waiter) > cache.now or (lacks is not None and queue.holds.is_free(lacks)):
        return False
    _add(queue, Hold(waiter, *waiter.to_hold, cache.now + _length(cache, waiter)))
    return True


def _lapse(cache: Cache, queue: Queue, hold: Hold) -> Iterator[None]:
    """The room did not come together, so the others may pass."""
    holder = hold.waiter
    pause, waiters = _length(cache, holder) / 2, list(queue.waiters[holder.quota].values())
    queue.end_hold(holder)
    holder.to_hold = (hold.levels, hold.lacks, hold.tier)
    for waiter in waiters:
        waiter.holds_after = max(waiter.holds_after, cache.now + pause)
    # After the pause, the next in its quota has the first turn.
    holder.holds_after += pause * (len(waiters) > 1)
    for waiter in filter(queue.has, waiters):
        queue.holds.lapsed.pop(waiter, None)
        if _lacks_room(cache, waiter):
            queue.holds.lapsed[waiter] = cache.now
        if waiter is holder:
            queue.holds.timers.set(holder, _begins(queue, holder))
        yield


def _lacks_room(cache: Cache, waiter: Waiter) -> bool:
    """With no hold in its way. Without flavors to choose from, what it last asked for can tell."""
    view = WhatIf(cache)
    if waiter.to_hold and not cache.flavors.by_name and view.lacking(waiter.to_hold[0]):
        return True
    return isinstance(fit(waiter.workload, view), Blocked)


def _estimate(queue: Queue, waiter: Waiter, blocked: Blocked) -> tuple[float, Places] | None:
    """Where leftovers are not lent, its start would also depend on what others ask for."""
    cache = queue.cache
    if not (cache.limited.entries and cache.policy.lends_leftovers):
        return None
    # It may be a borrower by then, so older holds count whatever its share is today.
    older, hold = queue.holds.binding(waiter, at_once=False)[1], waiter.hold
    tier = tier_of(blocked.request, blocked.entitlement)
    if hold is not None:
        # No hold binds a workload within its share, so a better right that waits comes first.
        hold.tier, better = tier, min(tier, Tier.SCARCE_SHARE)
        line = queue.holds.lacking(hold.lacks)
        older += [h for h in line if h.tier < better and h not in queue.holds.wide]
    promised = [h for h in queue.holds.wide if h.starts_by and h is not hold and h not in older]
    if promised and hold and hold.starts_by:
        # It takes room that is promised to a younger hold only to keep its own promise.
        found = earliest_room(blocked.request, WhatIf(cache, merged([*older, *promised])))
        if found and found[0] <= hold.starts_by:
            return found
    return earliest_room(blocked.request, WhatIf(cache, merged(older)))


def pass_on(queue: Queue, started: Waiter) -> None:
    """The holder has started. The next in its quota may be asleep, and it is its turn."""
    if waiters := queue.waiters.get(started.quota):
        heir = min(waiters.values(), key=lambda waiter: waiter.order)
        heir.is_heir = True
        queue.wakeups.wake(heir)


def _look_again_once_bound(queue: Queue, waiter: Waiter) -> None:
    """A run-time limit counts from when its pod has a node, so the time may then improve."""
    cache, newest = queue.cache, next(reversed(queue.cache.unplaced), None)
    if newest and cache.run_time_of(newest) and (newest.admitted_at or 0) > cache.now - STARTING:
        queue.holds.timers.no_later_than(waiter, cache.now + STARTING)


def _revise(queue: Queue, hold: Hold, blocked: Blocked) -> None:
    cache, holds, hold.is_outdated = queue.cache, queue.holds, False
    is_binding = hold.lacks is None or hold in holds.wide
    estimate = _estimate(queue, hold.waiter, blocked) if is_binding else None
    if (estimate[0] if estimate else None) == hold.starts_by:
        return
    if estimate is None:
        hold.starts_by = None
    else:
        cache.nodes.gained |= cache.nodes.named(hold.nodes)
        _promise(hold, blocked.request, *estimate)
        holds.timers.set(hold.waiter, hold.ends)
    _look_again_once_bound(queue, hold.waiter)
    cache.signal(hold)
    if hold in holds.wide:
        holds.widen(hold)


def _promise(hold: Hold, request: Request, free_at: float, places: Places) -> None:
    hold.starts_by = free_at
    hold.ends = hold.starts_by + 60
    _hold_nodes(hold, request, places if hold.lacks is not None else {})


def _hold_nodes(hold: Hold, request: Request, places: Places) -> None:
    hold.nodes = {}
    for pod_set in request.on_nodes if places else ():
        for record in pod_set.pods:
            add_to(hold.nodes.setdefault(places[record], {}), pod_set.need)


def _domains(blocked: Blocked) -> list[int]:
    spec = blocked.request.gang and blocked.request.gang.spec
    is_confined = spec and spec.topology_required and blocked.request.on_nodes
    return domains(blocked.request, blocked.view)[::-1] if is_confined else [EVERYWHERE]


def _lacks(blocked: Blocked) -> tuple[object, ...]:
    """Holds that lack the same would only stand in each other's way."""
    request = blocked.request
    levels = frozenset((limit.quota, limit.resource) for limit in blocked.limits)
    return request.quota.path[-1], levels or tuple(s.nodes for s in request.on_nodes)


def _length(cache: Cache, waiter: Waiter) -> float:
    """As long as it has waited, so that in the end a hold outlasts any pod that passed it."""
    shortest = _SHORTEST_IN_HOLD_AFTERS * cache.policy.hold_after
    return max(min(cache.now - waiter.stalled_since, _LONGEST), shortest, 60)


def _could_gather(blocked: Blocked) -> bool:
    request = blocked.request
    if blocked.reason not in _FOR_LACK_OF_ROOM or request.released or request.first.placeholder:
        return False
    if request.first.nomination or any(r.pod.blocked_elsewhere for r in request.workload):
        return False
    if request.minds_peers and emptiest_places(request, EVERYWHERE) is None:
        # It is other pods that keep it out, and no room that comes free would change that.
        return False
    lends = request.cache.policy.lends_leftovers
    return lends or all(need <= runtime(account) for account, need in request.needs.items())
