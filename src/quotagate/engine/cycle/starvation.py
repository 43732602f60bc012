"""Against starvation: room is held for a workload that others have been passing for too long.

    blocked ──(--hold-after)──> holds against its own queue ──(first in line)──> and borrowers
       ^                                     │                                        │
       └─────────── backs off <──────────────┴──────────(`expiry.py`)─────────────────┘

A workload that can be given a start time holds at once: see `start_times.py`.
"""

from collections.abc import Hashable, Iterator
from operator import itemgetter

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.shares import runtime
from quotagate.engine.cycle import expiry, start_times
from quotagate.engine.fit.admission import fit
from quotagate.engine.fit.nodes import emptiest_places, place, started_since
from quotagate.engine.fit.verdict import BehindHold, Blocked, Signal
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Binds, Reason
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.holds import Hold
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Lack, Waiter
from quotagate.engine.queue.wakeups import Precedence


def consider_holding(queue: Queue, waiter: Waiter, blocked: Blocked) -> None:
    """For a waiter that cannot start and has no plan."""
    hold = waiter.hold
    is_timed = bool(hold and hold.starts_by)
    choices = [blocked] if _could_gather(blocked, is_timed=is_timed) else []
    choices += filter(_could_gather, blocked.others)
    if not choices:
        queue.end_hold(waiter)
        return
    blocked = _flavor_to_hold(queue, waiter, choices)
    line = _line_of(blocked)
    if hold is None:
        hold = _begin(queue, waiter, blocked, line)
    elif (hold.line is None and line is not None) or hold.flavors != blocked.request.flavors:
        # Other quotas' borrowing is what is in the way by now, or another flavor will do.
        queue.end_hold(waiter)
        hold = _begin(queue, waiter, blocked, line, ends=hold.ends)
    elif queue.holds.has_its_turn(hold):
        if estimate := start_times.estimate(queue, waiter, blocked):
            start_times.promise(hold, blocked.request, estimate)
    elif hold.is_outdated:
        start_times.revise(queue, hold, blocked)
    if hold is not None and queue.holds.has_its_turn(hold):
        _bind_borrowers(queue, hold, blocked)
    if hold is not None:
        start_times.keep_earliest_start(queue, hold)


def follow_clock(queue: Queue) -> None:
    """A hold that binds only its own quota comes and goes while its waiter sleeps."""
    cache = queue.cache
    for waiter in queue.holds.timers.due(cache.now):
        queue.reconsidered.add(waiter.quota.name)
        if waiter.hold is not None:
            waiter.hold.is_outdated = True
        if waiter.hold or cache.limited.entries or not _begin_asleep(queue, waiter):
            queue.wakeups.wake(waiter)


def expire(queue: Queue, hold: Hold) -> Iterator[None]:
    """The room did not come together, so the others may pass, and its whole quota backs off."""
    cache, holder = queue.cache, hold.waiter
    queue.reconsidered.add(holder.quota.name)
    if cache.limited.entries or hold.binds is Binds.BORROWERS or hold.starts_by is not None:
        queue.wakeups.wake(holder)
    pause = expiry.length_of_hold(cache, holder) / 2
    waiters = list(queue.waiters[holder.quota].values())
    queue.end_hold(holder)
    holder.lack = Lack(hold.room.levels, hold.flavors, hold.line, hold.tier)
    # The next in its quota has the first turn afterwards.
    own_pause = 2 * pause if len(waiters) > 1 else pause
    for waiter in filter(queue.has, waiters):
        shortest = own_pause if waiter is holder else pause
        queue.holds.back_off(waiter, shortest, lacks_room=_lacks_room(cache, waiter))
        if waiter is holder:
            queue.holds.timers.set(holder, queue.holds.begins(holder))
        yield


def _flavor_to_hold(queue: Queue, waiter: Waiter, choices: list[Blocked]) -> Blocked:
    """One in which only pods that passed it are in its way, best the one that it holds."""
    blocked = choices[0]
    if hold := waiter.hold:
        held = next((each for each in choices if each.request.flavors == hold.flavors), blocked)
        if len(choices) == 1 or hold.starts_by is not None:
            return held
        # Quotas that are within their share may have filled it since.
        return next((e for e in (held, *choices) if _lacks_only_what_passed_it(e, True)), held)
    if len(choices) == 1:
        return blocked
    if soonest := _with_the_soonest_start(queue, waiter, choices):
        return soonest
    if queue.holds.begins(waiter) > queue.cache.now:
        return blocked
    # Its own quota's pods are the only ones that a hold is sure to stop.
    tries = ((each, own_only) for own_only in (True, False) for each in choices)
    return next((each for each, own in tries if _lacks_only_what_passed_it(each, own)), blocked)


def _with_the_soonest_start(queue: Queue, waiter: Waiter, choices: list[Blocked]) -> Blocked | None:
    """Of those in which it can be given a start time."""
    first_in_line = (each for each in choices if not queue.holds.in_line(_line_of(each)))
    estimates = ((start_times.estimate(queue, waiter, each), each) for each in first_in_line)
    timed = [(estimate[0], each) for estimate, each in estimates if estimate]
    return min(timed, key=itemgetter(0))[1] if timed else None


def _lacks_only_what_passed_it(blocked: Blocked, own_only: bool) -> bool:
    request, view = blocked.request, WhatIf(blocked.request.cache)
    infos = {info: None for s in request.pod_sets for info in request.cache.nodes.each(s.nodes)}
    since = request.first.pod.created
    passed = (record for info in infos for record in started_since(info, since))
    view.remove(Load(record for record in passed if record.quota is request.quota or not own_only))
    return not view.lacking(request.asked) and place(request, view, at_once=False) is not None


def _begin(
    queue: Queue, waiter: Waiter, blocked: Blocked, line: Hashable, ends: float | None = None
) -> Hold | None:
    """None if it is too soon, or if a workload ahead of it in its quota has the hold."""
    cache, holds, request = queue.cache, queue.holds, blocked.request
    other, waiter.lack = holds.of_quota.get(waiter.quota), None
    if other is not None and other.waiter.order < waiter.order:
        return None
    tier = tier_of(request, blocked.entitlement)
    waiter.lack = Lack(request.asked, request.flavors, line, tier)
    # A start time is a promise, so the room is held from the moment that one can be given.
    estimate = None if holds.in_line(line) else start_times.estimate(queue, waiter, blocked)
    if (begins := holds.begins(waiter)) > cache.now and ends is None and estimate is None:
        holds.timers.set(waiter, begins)
        start_times.look_again_once_bound(queue, waiter)
        return None
    if other is not None:
        queue.end_hold(other.waiter)
    hold = Hold(waiter, waiter.lack, ends or cache.now + expiry.length_of_hold(cache, waiter))
    if estimate is not None:
        start_times.promise(hold, request, estimate)
    _add(queue, hold)
    return hold


def _begin_asleep(queue: Queue, waiter: Waiter) -> bool:
    """False if that takes a new verdict: to choose a flavor, to be first in line, or to end
    another's hold."""
    cache, holds, lack = queue.cache, queue.holds, waiter.lack
    if lack is None or lack.flavors or not waiter.buckets:
        return False
    if (other := holds.of_quota.get(waiter.quota)) is not None:
        if is_behind := other.waiter.order < waiter.order:
            queue.wakeups.sleep(waiter, [(Signal(other), Precedence.WITHIN_SHARE)])
        return is_behind
    if holds.begins(waiter) > cache.now or (lack.line is not None and not holds.in_line(lack.line)):
        return False
    _add(queue, Hold(waiter, lack, cache.now + expiry.length_of_hold(cache, waiter)))
    return True


def _add(queue: Queue, hold: Hold) -> None:
    queue.holds.add(hold)
    start_times.doubt_worse_rights(queue, hold)
    _wake_those_ahead(queue, hold)
    start_times.look_again_once_bound(queue, hold.waiter)


def _bind_borrowers(queue: Queue, hold: Hold, blocked: Blocked) -> None:
    request = blocked.request
    if hold.starts_by is None:
        hold.hold_nodes(request, emptiest_places(request, request.first.pod.created) or {})
    queue.holds.bind_borrowers(hold)
    _wake_those_ahead(queue, hold)


def _wake_those_ahead(queue: Queue, hold: Hold) -> None:
    """The hold does not bind them, so none may sleep as if it did."""
    for other in queue.waiters[hold.waiter.quota].values():
        if other.order < hold.waiter.order and (
            hold.binds is Binds.BORROWERS
            or any(isinstance(bucket.threshold, BehindHold) for bucket in other.buckets)
        ):
            queue.wakeups.wake(other)


def _lacks_room(cache: Cache, waiter: Waiter) -> bool:
    """With no hold in its way. Without flavors to choose from, what it last asked for can tell."""
    view = WhatIf(cache)
    if waiter.lack and not cache.flavors.by_name and view.lacking(waiter.lack.asked):
        return True
    return isinstance(fit(waiter.workload, view), Blocked)


def _line_of(blocked: Blocked) -> Hashable:
    """Holds that lack the same would only stand in each other's way."""
    request = blocked.request
    may_not_borrow = blocked.entitlement.beyond_share and not request.cache.policy.lends_leftovers
    if blocked.reason is Reason.AT_MAX or may_not_borrow:
        return None
    levels = frozenset((limit.quota, limit.resource) for limit in blocked.limits)
    return request.quota.path[-1], levels or tuple(s.nodes for s in request.on_nodes)


def _could_gather(blocked: Blocked, *, is_timed: bool = False) -> bool:
    request = blocked.request
    if blocked.reason not in FOR_LACK_OF_ROOM or request.released or request.first.placeholder:
        return False
    if any(record.pod.blocked_elsewhere for record in request.workload):
        return False
    if request.cache.tree.is_kept_from(request.asked):
        return False
    if request.minds_peers and not is_timed and emptiest_places(request) is None:
        # It is other pods that keep it out. Unless they end in time, free room is of no use.
        return False
    # A flavor's share is no limit.
    flavored, lends = request.cache.tree.flavored, request.cache.policy.lends_leftovers
    return lends or all(n <= runtime(a) or a.resource in flavored for a, n in request.needs.items())
