"""Pods that a run-time limit or a drain has ended, and that a budget or a grace period keeps."""

import math
from collections.abc import Iterator

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cache.times import EVICTION_TIMEOUT
from quotagate.engine.cycle.evictor import Evictor, leaver
from quotagate.engine.model.decisions import Cause, Evict
from quotagate.engine.model.policy import TIME_TO_STOP


class Overstays:
    """The reclaim deadline holds for them too. It counts from when they should have gone."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.timers: Timers[PodRecord] = Timers()

    def note(self, record: PodRecord) -> None:
        """Call after each change to a pod. A deadline never counts from before we saw the pod."""
        if (end := self._end_of(record)) is None:
            self.timers.set(record, None)
        else:
            self.timers.no_later_than(record, self._forced_at(max(end[0], self._cache.now)))

    def evict_due(self, evictor: Evictor) -> list[Evict]:
        return evictor.by_workload(self._evict_each(evictor))

    def _evict_each(self, evictor: Evictor) -> Iterator[Evict]:
        now = self._cache.now
        for record in list(self.timers.due(now)):
            if (end := self._end_of(record)) is None:
                continue
            # Its limit may have been raised since, and the limit on evictions holds.
            if (allowed_at := max(self._forced_at(end[0]), evictor.earliest(1))) > now:
                self.timers.set(record, allowed_at)
                continue
            # In case this eviction is lost.
            self.timers.set(record, now + EVICTION_TIMEOUT)
            pod, force = record.pod, not record.quota.keeps_budgets
            if pod.grace_ends is not None and pod.grace_ends <= now + TIME_TO_STOP:
                continue
            if force or pod.grace_ends is not None:
                is_whole = bool(pod.gang) and pod.grace_ends is None
                leavers = (leaver(record, TIME_TO_STOP, force=force),)
                yield evictor.evict(Evict(leavers, end[1], end[2], whole=is_whole), insist=False)

    def _forced_at(self, since: float) -> float:
        return since + max((self._cache.policy.reclaim_deadline or 0) - TIME_TO_STOP, TIME_TO_STOP)

    def _end_of(self, record: PodRecord) -> tuple[float, Cause, str] | None:
        """When it has to go, and why."""
        cache, pod = self._cache, record.pod
        is_ours = record.is_managed and not (pod.critical or pod.adopted)
        if cache.policy.reclaim_deadline is None or record.state is not State.BOUND or not is_ours:
            return None
        if any(level.terms.drain for level in record.quota.path):
            return -math.inf, Cause.DRAINED, "at the deadline, as its quota is draining"
        if (ends_at := cache.times.limit_ends_at(record)) is not None:
            return ends_at, Cause.RUN_TIME_LIMIT, "at the deadline, past its run-time limit"
        return None
