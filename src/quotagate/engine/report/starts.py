"""When a waiting workload starts at the latest, or why that is not known.

The first workload of a quota gets its time from its hold. Those behind it get theirs from the pods
of their own quota that are just like theirs: wherever one of those runs, its end makes room for
one more. No such bound holds for pods of other sizes, since the scheduler chooses their nodes.
"""

import heapq
from collections.abc import Hashable, Iterator
from itertools import islice
from operator import itemgetter

from quotagate.engine.cache.domains import nesting_of
from quotagate.engine.cache.pods import PodOrder, PodRecord, Workload
from quotagate.engine.fit.estimate import STARTING
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Reason, ReservationState, Wait
from quotagate.engine.model.wording import PodList, Text, instant, some_of
from quotagate.engine.queue.holds import Hold
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter

# Each start moves the times of those behind, and each new time is written to a pod.
MOST_TIMED = 20

Starts = dict[PodRecord, float]


def with_start(queue: Queue, waiter: Waiter, record: PodRecord, wait: Wait) -> Wait:
    """`record` is one of the waiter's pods."""
    hold, first = waiter.hold, waiter.workload[0]
    is_first = bool(waiter.together) or record is first
    starts_by = starts_in(queue, record).get(first if is_first else record)
    wait = wait._replace(starts_by=starts_by)
    if starts_by is not None:
        promise = f"it starts by {instant(starts_by)} if pods end within their limits"
        if hold is None or not is_first:
            return wait._replace(advice=f"{promise} and nothing else takes the room first")
        elsewhere = "" if hold.line else " and the cluster has room then"
        advice = f"room is held for it, and {promise}{elsewhere}"
        return _held(wait, hold)._replace(advice=advice, assumes_room=not hold.line)
    if hold is not None and hold.starts_by is None:
        return _held(wait, hold)._replace(advice=_what_is_held(queue, hold, wait))
    has_limits = queue.cache.limited.entries or queue.cache.times.run_time_of(record)
    if has_limits and wait.reason in FOR_LACK_OF_ROOM:
        return wait._replace(advice=f"its start time is unknown: {_why_unknown(queue, waiter)}")
    return wait


def _what_is_held(queue: Queue, hold: Hold, wait: Wait) -> Text:
    """Where only a node is lacking: which one, and the pods that must end there."""
    nodes, until = queue.cache.nodes, f"held for it until {instant(hold.ends)}"
    held = hold.room.nodes if wait.reason is Reason.NO_NODE else {}
    pods = [
        record.pod
        for info in nodes.each(nodes.named(held))
        for record in info.pods
        if record.is_admitted and not record.is_terminating
        if any(record.requests.get(r) and info.later[r] < n for r, n in held[info.name].items())
    ]
    if not pods:
        return f"room that comes free is {until}"
    where = f"room on {some_of(sorted(held))} is {until}"
    return f"{where}, where it waits for ", PodList(tuple(pods)), " to end"


def _held(wait: Wait, hold: Hold) -> Wait:
    return wait._replace(reservation=ReservationState.GATHERING, held_until=hold.ends)


def starts_in(queue: Queue, record: PodRecord) -> Starts:
    """In the record's quota, by the first pod of each workload that has a time."""
    quota = record.quota
    hold = queue.holds.of_quota.get(quota)
    if hold is None or hold.starts_by is None:
        return {}
    first, waiting = hold.waiter.workload[0], len(queue.waiting.get(quota, ()))
    basis = (hold.starts_by, first, quota.changes, waiting)
    if hold.timed[0] != basis:
        hold.timed = basis, dict(_starts(queue, hold, hold.starts_by))
    return hold.timed[1]


def _starts(queue: Queue, hold: Hold, time: float) -> Iterator[tuple[PodRecord, float]]:
    cache, head = queue.cache, hold.waiter.workload
    yield head[0], time
    shape = _shape(head[0])
    if not (_is_plain(queue, head, shape) and _keeps_its_order(queue, hold)):
        return
    # When each place for one such pod is free.
    places = sorted(
        ends[0] + record.pod.grace
        for record in cache.ledger.of_quota(hold.waiter.quota.name)
        if (ends := cache.limited.entries.get(record)) and _shape(record) == shape
    )
    # The first may take any of those that are free in time for it.
    places = [at for number, at in enumerate(places) if number >= len(head) or at > time]
    ahead = head
    for workload in islice(_behind(queue, hold.waiter), MOST_TIMED - 1):
        # A gang may stay whole until its last pod ends.
        if all(limits := [cache.times.run_time_of(record) or 0 for record in ahead]):
            ends_at = time + STARTING + max(limits) + max(record.pod.grace for record in ahead)
            places = sorted(places + [ends_at] * len(ahead))
        if len(places) < len(workload) or not _is_plain(queue, workload, shape):
            return
        time, places = max(time, places[len(workload) - 1]), places[len(workload) :]
        ahead = workload
        yield workload[0], time


def _behind(queue: Queue, head: Waiter) -> Iterator[Workload]:
    def workloads(waiter: Waiter) -> Iterator[tuple[PodOrder, Workload]]:
        if waiter.together:
            yield queue.filed[waiter.together[0]].order, waiter.together
        yield from ((order, (record,)) for order, record in waiter.alike)

    lines = (workloads(each) for each in queue.waiters[head.quota].values())
    for _, workload in heapq.merge(*lines, key=itemgetter(0)):
        if workload[0] is not head.workload[0]:
            yield workload


def _shape(record: PodRecord) -> Hashable:
    return record.signature.shape, frozenset(record.pod.charge.items())


def _is_plain(queue: Queue, workload: Workload, shape: Hashable) -> bool:
    """Whether a free place for each of its pods is all that it needs."""
    return all(
        _shape(record) == shape
        and not nesting_of(record, queue.cache.gangs.of(record))
        and record.quota is workload[0].quota
        and record.pod.preemptible
        and not (record.is_admitted or record.placeholder or record.nomination)
        and not (record.pod.shared_claims or record.pod.placement.peers)
        and not (record.pod.placement.unmodelled or record in queue.backoff.entries)
        for record in workload
    )


def _keeps_its_order(queue: Queue, hold: Hold) -> bool:
    """Whether the quota's queue is first come, first served, and may use again what it has."""
    levels = hold.waiter.quota.path
    return (
        queue.cache.policy.lends_leftovers
        and not any(level.terms.members_by or level.terms.stop_borrowing for level in levels)
        and all(account.staying <= account.max for account in hold.room.levels)
    )


def _why_unknown(queue: Queue, waiter: Waiter) -> str:
    hold = queue.holds.of_quota.get(waiter.quota)
    if hold is not None and (hold.starts_by is not None or hold is not waiter.hold):
        return "it depends on the workloads ahead of it in its quota"
    return "it depends on pods with no run-time limit, or on other waiting workloads"
