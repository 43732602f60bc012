"""A pod that gets no node where its release confined it is evicted, so that it is made again."""

from collections.abc import Iterator
from itertools import filterfalse

from quotagate.engine.cache.gangs import LIVE
from quotagate.engine.cache.nodes import NodeSet, footprint
from quotagate.engine.cache.pods import UNPLACED, PodRecord, State
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cycle.evictor import Evictor, leaver
from quotagate.engine.fit.growth import groups_for
from quotagate.engine.fit.nodes import takes
from quotagate.engine.fit.request import requests_of
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.autoscaling import TIME_TO_ARRIVE
from quotagate.engine.model.decisions import Cause, Evict, Reason, Wait
from quotagate.engine.model.objects import Narrowed
from quotagate.engine.model.selectors import HOSTNAME, NODE_ID, NODE_NAME, Requirement
from quotagate.engine.preemption.candidates import spare_members
from quotagate.engine.queue.backoff import OutOfStock
from quotagate.engine.queue.pending import Queue

_FIRST_BACKOFF, _LONGEST_BACKOFF = 300, 3600


def back_off(queue: Queue, record: PodRecord) -> None:
    """From its flavors, and twice as long each time in a row."""
    backoff, now = queue.backoff, queue.cache.now
    for key in (OutOfStock(record.quota.name, flavor.name) for flavor in record.flavors):
        if not backoff.get(key, now):
            length = backoff.next_length(key, _FIRST_BACKOFF, _LONGEST_BACKOFF)
            wait = Wait(Reason.NO_NODE, f"flavor {key.flavor} got no node", due=now + length)
            backoff.set(key, wait, remember=_LONGEST_BACKOFF)


class StockOuts:
    def __init__(self, queue: Queue) -> None:
        self._cache, self._queue = queue.cache, queue
        # When each pod is next looked at.
        self.timers: Timers[PodRecord] = Timers()
        self.pinned: dict[PodRecord, None] = {}
        # Those that are overdue, and wait for room on a node that they are kept off.
        self.excluded: dict[PodRecord, None] = {}
        self._held: NodeSet = 0

    def note(self, record: PodRecord) -> None:
        """After a change to a pod whose release narrowed it."""
        is_waiting = record.state in UNPLACED
        self.timers.set(record, self._cache.now if is_waiting else None)
        self.excluded.pop(record, None)
        if is_waiting:
            self.pinned[record] = None
        else:
            self.pinned.pop(record, None)

    def look_again(self) -> None:
        """An autoscaler may have refused a node, or given up on one."""
        for record in self.pinned:
            self.timers.set(record, self._cache.now)

    def nodes_gained(self) -> None:
        while self.excluded:
            self.timers.set(self.excluded.popitem()[0], self._cache.now)

    def evict_due(self, evictor: Evictor) -> Iterator[Evict]:
        cache = self._cache
        if self.excluded and self._held & ~self._held_nodes():
            self.nodes_gained()
        for record in list(self.timers.due(cache.now)):
            if not record.needs_node or record.nomination:
                continue
            if self._queue.backoff.get(record, cache.now) or not (cause := self._no_hope(record)):
                continue
            pods, is_whole = self._with_its_gang(record)
            if not all(map(_may_leave, pods)):
                continue
            if (allowed_at := evictor.earliest(len(pods))) > cache.now:
                self.timers.set(record, allowed_at)
                continue
            if record.pod.narrowed is Narrowed.PINNED:
                back_off(self._queue, record)
            eviction = Evict(tuple(map(leaver, pods)), Cause.STOCK_OUT, _grounds(record, cause))
            yield evictor.evict(eviction._replace(whole=is_whole), insist=is_whole)

    def _with_its_gang(self, record: PodRecord) -> tuple[list[PodRecord], bool]:
        """Who must go with it, and whether that is a whole gang."""
        gang, pod = self._cache.gangs.of(record), record.pod
        if gang is None:
            return [record], False
        if spare_members(gang, gang.role_of(record)) and not (pod.leader or pod.replica):
            return [record], False
        members = (r for each in self._cache.gangs.group(gang.key) for r in each.each(*LIVE))
        return [member for member in members if member.is_admitted], True

    def _no_hope(self, record: PodRecord) -> str | None:
        if record.pod.narrowed is Narrowed.EXCLUDED:
            if record.state is State.OVERDUE and self._is_kept_from_room(record):
                return "got no node in time"
            self._held = self._held_nodes() | (self._held if self.excluded else 0)
            self.excluded[record] = None
            return None
        request = requests_of(self._cache, (record,))[0]
        groups = groups_for(request, request.pod_sets[0])
        if groups and all(group.refusal for group in groups):
            return "was refused a node"
        if record.state is not State.OVERDUE:
            return None
        last_chance = (record.admitted_at or 0) + TIME_TO_ARRIVE
        if last_chance > self._cache.now and any(group.is_growing for group in groups):
            self.timers.set(record, last_chance)
            return None
        return "got no node in time"

    def _is_kept_from_room(self, record: PodRecord) -> bool:
        """Whether a node that it must avoid has room for it, which is held for nobody."""
        cache, nodes, placement = self._cache, self._cache.nodes, record.pod.placement
        terms = tuple(tuple(filterfalse(_is_an_exclusion, term)) for term in placement.affinity)
        avoided = nodes.allowed(placement._replace(affinity=terms if all(terms) else ()))
        avoided &= ~(cache.allowed_nodes(record) | cache.window_nodes.closed_to(record))
        view, need = WhatIf(cache), footprint(record.requests)
        return any(
            takes(view, info, record, need, at_once=True)
            for info in nodes.each(avoided & ~self._held_nodes())
        )

    def _held_nodes(self) -> NodeSet:
        return self._cache.nodes.named(self._cache.reservations.held_nodes())


def _is_an_exclusion(requirement: Requirement) -> bool:
    return requirement.operator == "NotIn" and requirement.key in (NODE_NAME, HOSTNAME, NODE_ID)


def _grounds(record: PodRecord, cause: str) -> str:
    flavors = " and ".join(flavor.name for flavor in record.flavors)
    if flavors and record.pod.narrowed is Narrowed.PINNED:
        return f"because flavor {flavors} {cause}, so that it is made again for another"
    return f"because it {cause}, so that it is made again for any node that has room"


def _may_leave(record: PodRecord) -> bool:
    """One that runs must be one that a gang's timeout could evict."""
    pod = record.pod
    return pod.is_made_again and not pod.critical and (pod.preemptible or not pod.node)
