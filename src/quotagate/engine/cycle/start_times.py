"""A hold's start time: when run-time limits say that its room will be there."""

import math

from quotagate.engine.cache.pods import PodRecord, charge_of
from quotagate.engine.cache.shares import runtime
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle import expiry
from quotagate.engine.fit.domains import Places
from quotagate.engine.fit.estimate import STARTING, earliest_room
from quotagate.engine.fit.quota import asked_of_members
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Blocked
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.decisions import Binds
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.holds import Hold, merged
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter

Estimate = tuple[float, Places]


def estimate(queue: Queue, waiter: Waiter, blocked: Blocked) -> Estimate | None:
    """Where leftovers are not lent, its start would also depend on what others ask for."""
    cache, holds = queue.cache, queue.holds
    if not (cache.limited.entries and cache.policy.lends_leftovers):
        return None
    # It may be a borrower by then, so older holds count whatever its share is today.
    older, hold = holds.binding(waiter, at_once=False)[1], waiter.hold
    if hold is not None:
        # No hold binds a workload within its share, so a better right that waits comes first.
        hold.tier = tier_of(blocked.request, blocked.entitlement)
        better, line = min(hold.tier, Tier.SCARCE_SHARE), holds.in_line(hold.line)
        ahead = (each for each in line if each.tier < better and each.binds is Binds.OWN_QUEUE)
        older += (each for each in ahead if not _still_borrows(queue, each, hold.starts_by))
    promised = [h for h in holds.against_borrowers if h.starts_by and h not in (hold, *older)]
    request, refused = blocked.request, queue.backoff.entries
    if promised and hold and hold.starts_by:
        # It takes room that is promised to a younger hold only to keep its own promise.
        beside_them = WhatIf(cache, merged([*older, *promised]))
        found = earliest_room(request, beside_them, refused)
        if found and _moves_onto(promised, hold, found[1]):
            # There is room for both by then, but what it holds meanwhile could put them off.
            found = earliest_room(request, beside_them, refused, only_on=hold.places)
        if found and found[0] <= hold.starts_by:
            return found
    return earliest_room(request, WhatIf(cache, merged(older)), refused)


def _still_borrows(queue: Queue, hold: Hold, time: float | None) -> bool:
    """Its quota's terminating pods keep it beyond its share until after that time."""
    quota, flavored = hold.waiter.quota, queue.cache.tree.flavored
    own = [a for a in hold.room.levels if a.quota == quota.name and a.resource not in flavored]
    if time is None or not any(account.terminating for account in own):
        return False
    slow = (r for _, _, r in queue.cache.leaving.between(time, math.inf) if r.quota is quota)
    left = charge_of(slow)
    return any(
        account.is_shared
        and account.staying + left[account] + hold.room.levels[account] > runtime(account)
        for account in own
        if account in left
    )


def _moves_onto(others: list[Hold], hold: Hold, places: Places) -> bool:
    if places.keys() != hold.places.keys():
        return False
    new_nodes = {node for record, node in places.items() if node != hold.nodes[record]}
    return any(not new_nodes.isdisjoint(other.room.nodes) for other in others)


def promise(hold: Hold, request: Request, found: Estimate) -> None:
    hold.starts_by, places = found
    hold.earliest_start = min(hold.earliest_start, hold.starts_by)
    hold.room.members = asked_of_members(request)
    hold.ends = expiry.of_start_time(hold.starts_by)
    request.cache.reservations.timers.set(hold, hold.ends)
    hold.hold_nodes(request, places if hold.line is not None else {})


def revise(queue: Queue, hold: Hold, blocked: Blocked) -> None:
    cache, hold.is_outdated = queue.cache, False
    is_binding = hold.line is None or hold.binds is Binds.BORROWERS
    found = estimate(queue, hold.waiter, blocked) if is_binding else None
    if (found[0] if found else None) == hold.starts_by:
        return
    if found is None:
        hold.starts_by = None
        queue.holds.end_start_time(hold)
    else:
        cache.nodes.gained |= cache.nodes.named(hold.room.nodes)
        promise(hold, blocked.request, found)
        _doubt_younger_holds(queue, hold)
    look_again_once_bound(queue, hold.waiter)
    cache.signal(hold)
    if hold.binds is Binds.BORROWERS:
        queue.holds.bind_borrowers(hold)


def _doubt_younger_holds(queue: Queue, hold: Hold) -> None:
    """Those that were promised room on the nodes that it holds now."""
    for other in reversed(queue.holds.against_borrowers):
        if other is hold:
            return
        if other.starts_by is not None and other.room.nodes.keys() & hold.room.nodes.keys():
            _doubt(queue, other)


def _doubt(queue: Queue, hold: Hold) -> None:
    hold.is_outdated = True
    queue.wakeups.wake(hold.waiter)


def keep_earliest_start(queue: Queue, hold: Hold) -> None:
    """What has put a start off may come to nothing, so backfill keeps to the earlier time."""
    if hold.starts_by is None or hold.earliest_start == hold.starts_by:
        return
    if hold.earliest_start > queue.cache.now:
        queue.holds.timers.no_later_than(hold.waiter, hold.earliest_start)
        return
    hold.earliest_start = hold.starts_by
    queue.cache.signal(hold)
    queue.cache.signal(queue.holds)


def offer_to_the_next(queue: Queue, started: PodRecord) -> None:
    """The first in that quota's queue may be asleep, and can now be given a time."""
    cache, waiters = queue.cache, queue.waiters.get(started.quota)
    has_limits = cache.limited.entries or cache.times.run_time_of(started)
    if waiters and has_limits and started.quota not in queue.holds.of_quota:
        queue.wakeups.wake(min(waiters.values(), key=lambda waiter: waiter.order))


def doubt_worse_rights(queue: Queue, hold: Hold) -> None:
    """It would take the room before them, so their start times no longer stand."""
    for other in queue.holds.against_borrowers:
        if other.line == hold.line and other.tier > hold.tier and other.starts_by is not None:
            _doubt(queue, other)


def look_again_once_bound(queue: Queue, waiter: Waiter) -> None:
    """A run-time limit counts from when its pod has a node, so the time may then improve."""
    cache, newest = queue.cache, next(reversed(queue.cache.unplaced), None)
    if (
        newest
        and cache.times.run_time_of(newest)
        and (newest.admitted_at or 0) > cache.now - STARTING
    ):
        queue.holds.timers.no_later_than(waiter, cache.now + STARTING)
