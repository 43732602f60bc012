"""Step 1a: follow up the timers that have run out."""

from collections.abc import Iterator

from quotagate.engine.cache.nodes import footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination, Reservation
from quotagate.engine.cycle import starvation
from quotagate.engine.cycle.enforce import Enforcer
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.cycle.intake import Intake
from quotagate.engine.cycle.observe import Observer
from quotagate.engine.cycle.preempt import Preemptor
from quotagate.engine.fit.filters import has_conflict
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.decisions import Action
from quotagate.engine.model.objects import Stage
from quotagate.engine.queue.holds import Hold
from quotagate.engine.queue.pending import Queue


class Timekeeper:
    def __init__(
        self,
        queue: Queue,
        observer: Observer,
        preemptor: Preemptor,
        enforcer: Enforcer,
        intake: Intake,
        evictor: Evictor,
    ) -> None:
        self._cache = queue.cache
        self._queue = queue
        self._observer = observer
        self._preemptor = preemptor
        self._enforcer = enforcer
        self._intake = intake
        self._evictor = evictor

    def follow_clock(self) -> Iterator[Action | None]:
        cache, queue, now = self._cache, self._queue, self._cache.now
        for key in queue.backoff.ended(now):
            if isinstance(key, PodRecord):
                cache.timers.set(key, now)
        for record in cache.timers.due(now):
            if record in cache.assumed and record.promised and record.promised[1] <= now:
                cache.remove(record)
                continue
            cache.refresh(record)
            cache.changes.pods[record] = None
            yield from self._enforcer.insist(record, self._intake.suspects)
            yield None
        for record in self._evictor.budget_timers.due(now):
            cache.refund_budget(record)
        self._observer.observe()
        for reservation in list(cache.reservations.timers.due(now)):
            if reservation in cache.reservations:
                yield from self._expire(reservation)
        starvation.follow_clock(queue)
        self._observer.observe()
        yield from self._enforcer.gang_timeouts(self._observer.lineups)

    def _expire(self, reservation: Reservation) -> Iterator[None]:
        if isinstance(reservation, Hold):
            for pause in starvation.expire(self._queue, reservation):
                yield pause
                self._observer.observe()
        elif isinstance(reservation, Nomination):
            self._preemptor.expire(reservation)
        else:
            for record in list(reservation.nodes):
                self._stop_keeping_room(record)

    def _stop_keeping_room(self, record: PodRecord) -> None:
        cache = self._cache
        if record.placeholder:
            # It is removed when its gang is lined up.
            if key := record.gang_key or self._observer.lineups.restarts.gang_of(record):
                cache.gangs.changed[key] = None
            return
        cache.reservations.let_go(record)
        info = cache.nodes.by_name.get(record.slot.node) if record.slot else None
        if (
            info
            and info.bit & cache.allowed_nodes(record)
            and record.pod.stage is Stage.UNSCHEDULABLE
            and not has_conflict(WhatIf(cache), record, info, at_once=True)
        ) and all(info.now.get(resource, 0) >= 0 for resource in footprint(record.pod.requests)):
            self._queue.reject(record)
        cache.refresh(record)
        cache.changes.pods[record] = None
