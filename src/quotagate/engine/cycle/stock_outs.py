"""A pod that gets no node of its flavor is evicted, so that its owner makes it for another."""

from collections.abc import Iterator

from quotagate.engine.cache.gangs import LIVE
from quotagate.engine.cache.pods import UNPLACED, PodRecord, State
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cycle.evictor import Evictor, leaver
from quotagate.engine.fit.growth import groups_for
from quotagate.engine.fit.request import requests_of
from quotagate.engine.model.autoscaling import TIME_TO_ARRIVE
from quotagate.engine.model.decisions import Cause, Evict, Reason, Wait
from quotagate.engine.queue.backoff import OutOfStock
from quotagate.engine.queue.pending import Queue

_FIRST_BACKOFF, _LONGEST_BACKOFF = 300, 3600


def back_off(queue: Queue, record: PodRecord) -> None:
    """From its flavors, and twice as long each time in a row."""
    backoff, now = queue.backoff, queue.cache.now
    for key in (OutOfStock(record.quota.name, flavor.name) for flavor in record.flavors):
        if not backoff.get(key, now):
            length = min(_FIRST_BACKOFF * 2 ** min(backoff.times(key), 10), _LONGEST_BACKOFF)
            wait = Wait(Reason.NO_NODE, f"flavor {key.flavor} got no node", due=now + length)
            backoff.set(key, wait, remember=_LONGEST_BACKOFF)


class StockOuts:
    def __init__(self, queue: Queue) -> None:
        self._cache, self._queue = queue.cache, queue
        # When each pod is next looked at.
        self.timers: Timers[PodRecord] = Timers()
        self.pinned: dict[PodRecord, None] = {}

    def note(self, record: PodRecord) -> None:
        """After a change to a pod that has other flavors."""
        is_waiting = record.state in UNPLACED
        self.timers.set(record, self._cache.now if is_waiting else None)
        if is_waiting:
            self.pinned[record] = None
        else:
            self.pinned.pop(record, None)

    def look_again(self) -> None:
        """An autoscaler may have refused a node, or given up on one."""
        for record in self.pinned:
            self.timers.set(record, self._cache.now)

    def evict_due(self, evictor: Evictor) -> Iterator[Evict]:
        cache = self._cache
        for record in list(self.timers.due(cache.now)):
            if not (record.needs_node and record.flavors) or record.nomination:
                continue
            if self._queue.backoff.get(record, cache.now) or not (cause := self._no_hope(record)):
                continue
            gangs = cache.gangs.group(key) if (key := record.gang_key) else []
            pods = [r for gang in gangs for r in gang.each(*LIVE) if r.is_admitted] or [record]
            if not all(map(_may_leave, pods)):
                continue
            if (allowed_at := evictor.earliest(len(pods))) > cache.now:
                self.timers.set(record, allowed_at)
                continue
            back_off(self._queue, record)
            flavors = " and ".join(flavor.name for flavor in record.flavors)
            grounds = f"because flavor {flavors} {cause}, so that it is made again for another"
            eviction = Evict(tuple(map(leaver, pods)), Cause.STOCK_OUT, grounds, whole=bool(gangs))
            yield evictor.evict(eviction, insist=bool(gangs))

    def _no_hope(self, record: PodRecord) -> str | None:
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


def _may_leave(record: PodRecord) -> bool:
    """One that runs must be one that a gang's timeout could evict."""
    pod = record.pod
    return pod.is_made_again and not pod.critical and (pod.preemptible or not pod.node)
