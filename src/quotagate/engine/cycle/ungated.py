"""Pods that were Pending before quotagate could gate them. The scheduler places them unasked.

They are left alone until they would do harm. Their controllers then make them again, with the gate.
"""

from collections.abc import Iterator

from quotagate.engine.cache.accounts import summed_upward
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import NodeInfo, fits, footprint
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cycle.evictor import Evictor, leaver
from quotagate.engine.cycle.plan_evictions import room_for
from quotagate.engine.fit.whatif import Load
from quotagate.engine.model.amounts import add_to, total
from quotagate.engine.model.decisions import Cause, Evict
from quotagate.engine.queue.backoff import BackoffTable


class UngatedPods:
    def __init__(self, cache: Cache, backoff: BackoffTable, evictor: Evictor) -> None:
        self._cache = cache
        self._backoff = backoff
        self._evictor = evictor
        self._pending: dict[PodRecord, None] = {}

    def note(self, record: PodRecord) -> bool:
        """Call after each change to a pod. Says whether it was one of these, and now has a node."""
        if self._cache.policy.is_system(record.pod.namespace):
            return False
        if record.state is State.UNMANAGED:
            self._pending[record] = None
            return False
        was_pending = record in self._pending
        self.forget(record)
        has_landed = was_pending and record.state is State.BOUND
        return has_landed and record.is_managed and not record.pod.adopted

    def forget(self, record: PodRecord) -> None:
        self._pending.pop(record, None)

    def evict_rivals(self) -> Iterator[Evict]:
        """Those that could take the room which leaving pods are clearing for another workload."""
        cache = self._cache
        cleared_for = [n for _, _, n in cache.reservations.nominations if not n.is_planned]
        for nomination in cleared_for:
            names = [*nomination.nodes.values(), *(each.pod.node for each in nomination.victims)]
            for info in cache.nodes.each(cache.nodes.named(names)):
                for rival in list(self._rivals_on(info)):
                    yield from self._evict(rival, nomination)

    def __bool__(self) -> bool:
        return bool(self._pending)

    def _rivals_on(self, info: NodeInfo) -> Iterator[PodRecord]:
        """Those that fit in what is left over may have it, unless that passes a max."""
        left = dict(info.later)
        # To the scheduler, room that is held is free.
        held = (r.slot for r in info.pods if r.slot and not r.slot.now)
        cleared = total([left, *(footprint(slot.requests) for slot in held)])
        for record in filter(self._may_land, self._pending):
            need = footprint(record.pod.requests)
            if fits(need, cleared) and self._cache.allowed_nodes(record) & info.bit:
                if fits(need, left) and _fits_every_max(record):
                    add_to(left, need, -1)
                else:
                    yield record

    def _may_land(self, record: PodRecord) -> bool:
        is_blocked = record.pod.blocked_elsewhere or record.pod.other_gates
        is_handled = record.is_terminating or record in self._backoff.entries
        return record.is_managed and not (is_blocked or is_handled)

    def _evict(self, rival: PodRecord, nomination: Nomination) -> Iterator[Evict]:
        """The pending members of a gang go together, so that they come back to queue together."""
        opening, for_pod = room_for(nomination.workload[0])
        grounds = (
            opening,
            ": it was Pending before quotagate could gate it, and would have taken that room. "
            "Create it again, and it waits its turn",
        )
        gang = self._cache.gangs.of(rival)
        members = gang.members if gang else [rival]
        if leavers := [leaver(r) for r in members if r in self._pending and self._may_land(r)]:
            eviction = Evict(tuple(leavers), Cause.RECLAIMED, grounds, for_pod)
            yield self._evictor.evict(eviction, insist=False)


def _fits_every_max(record: PodRecord) -> bool:
    levels = summed_upward(Load([record]).charge)
    return all(level.later + need <= level.max for level, need in levels.items() if level.quota)
