"""Step 1: file the pods that changed, and wake the waiters whose thresholds were crossed."""

import math
from itertools import chain

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import Gang
from quotagate.engine.cache.pods import UNPLACED, WAITING, PodRecord, State
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cycle.lineup import Lineups
from quotagate.engine.cycle.lost_room import cancel_overcommitted, move_placeholders
from quotagate.engine.cycle.node_requests import NodeRequests
from quotagate.engine.cycle.overstays import Overstays
from quotagate.engine.cycle.stock_outs import StockOuts
from quotagate.engine.cycle.windows import Windows
from quotagate.engine.model.objects import Stage
from quotagate.engine.queue.pending import Lineup, Queue
from quotagate.engine.queue.waiters import Waiter

_NEVER_SETTLES = 1000


class Observer:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self.lineups = Lineups(cache, queue)
        self.overstays = Overstays(cache)
        self.stock_outs = StockOuts(queue)
        self.node_requests = NodeRequests(queue)
        self._version = cache.version
        self._waits_in: dict[PodRecord, Quota] = {}
        self._needs_node_in: dict[PodRecord, str] = {}
        self.windows = Windows(cache)
        # For the steps that follow: gated pods that are not ours to hold, and pods to drain.
        self.unmanaged: dict[PodRecord, None] = {}
        self.to_drain: dict[PodRecord, None] = {}
        # For those who write status, until they take them.
        self.changed_quotas: set[Quota] = set()
        self.changed_gangs: set[str] = set()

    @property
    def has_news(self) -> bool:
        cache = self._cache
        return cache.version != self._version or bool(
            cache.changes.pods or cache.tree.touched or cache.gangs.changed
        )

    def observe(self) -> None:
        cache = self._cache
        lineups_updated: dict[str, int] = {}
        while self.has_news:
            self._version = cache.version
            if cache.changes.layout or cache.changes.quotas:
                self._rebuild()
            if cache.changes.idle:
                self._follow_idle()
            if cache.changes.pods or cache.gangs.changed:
                self._file_changed(lineups_updated)
            cache.tree.settle()
            if cache.reservations.to_rebook:
                cache.credits.rebook()
            self._follow_books()

    def _file_changed(self, updates: dict[str, int]) -> None:
        cache, changes = self._cache, self._cache.changes
        while changes.pods or cache.gangs.changed:
            pods, changes.pods = changes.pods, {}
            for record in pods:
                self._file(record)
            while cache.gangs.changed and not changes.pods:
                self.changed_gangs.add(key := cache.gangs.changed.popitem()[0])
                self.lineups.update(key)
                updates[key] = updates.get(key, 0) + 1
                if updates[key] > _NEVER_SETTLES + len(cache.gangs.by_key):
                    # Our own fault. Nothing here yields, so it would stop the webhook too.
                    raise RuntimeError(f"the lineup of gang {key} does not settle")

    def _follow_books(self) -> None:
        cache, queue, wakeups = self._cache, self._queue, self._queue.wakeups
        touched, cache.tree.touched = cache.tree.touched, {}
        gained, lost = cache.nodes.gained, cache.nodes.lost
        cache.nodes.gained = cache.nodes.lost = 0
        signals, cache.changes.signals = cache.changes.signals, {}
        while cache.ledger.new_priorities:
            quota = cache.ledger.new_priorities.popitem()[0]
            waiting, running = queue.priorities.get(quota), quota.priorities
            if waiting and running and max(waiting) > min(running):
                signals[quota, "priorities"] = None
        while cache.ledger.took_room:
            queue.doubt_start_times(cache.ledger.took_room.popitem()[0])
        self.changed_quotas.update(touched)
        self.windows.usage_changed(touched)
        if lost and cache.reservations.placeholders:
            move_placeholders(queue, lost)
        if (gained or lost) and queue.awaiting_nodes:
            self.node_requests.look_again(gained, lost)
        if gained:
            self.stock_outs.nodes_gained()
        if not queue.waiters:
            return
        self._take_turns(touched)
        if cache.reservations.has_nominations:
            cancel_overcommitted(queue, touched, lost)
        wakeups.quotas_changed(touched)
        if gained:
            wakeups.nodes_gained(gained)
        for subject in signals:
            wakeups.signal(subject)
        wakeups.anything_changed()

    def _take_turns(self, touched: dict[Quota, None]) -> None:
        queue = self._queue
        for quota in touched:
            if quota in queue.waiters:
                queue.update_turn(quota)
                queue.reconsidered.add(quota.name)
            if quota.terms.members_by:
                self._take_member_turns(quota)

    def _rebuild(self) -> None:
        """Accounts, terms or sets of nodes were replaced, and with them the thresholds."""
        cache, queue, changes = self._cache, self._queue, self._cache.changes
        quotas, changes.quotas = changes.quotas, {}
        is_layout, changes.layout = changes.layout, False
        queue.holds.shorten_backoffs(-math.inf)
        queue.horizons.forget()
        self.windows.terms_changed(quotas)
        self.stock_outs.look_again()
        self.node_requests.look_again()
        if is_layout and cache.flavors.by_name:
            # They may have been seen before any node of a flavor that they accept.
            with_no_node = chain(cache.unplaced, *queue.waiting.values())
            for record in [each for each in with_no_node if not each.flavors]:
                cache.refresh(record)
        for quota in list(queue.waiters) if is_layout else quotas:
            for waiter in list(queue.waiters.get(quota, {}).values()):
                if quota in quotas:
                    queue.end_hold(waiter)
                queue.wakeups.wake(waiter)
        if quotas:
            self._wake_gangs_of(quotas)
        # What any quota keeps idle may have changed, and a start time counts on the rest.
        queue.doubt_start_times()

    def _follow_idle(self) -> None:
        """Who is busy again is spared at once. Who has become idle may be of use to anybody."""
        cache, queue = self._cache, self._queue
        changed, cache.changes.idle = cache.changes.idle, set()
        has_grown = not changed.isdisjoint(cache.idle)
        for waiter in [each for waiters in queue.waiters.values() for each in waiters.values()]:
            plan = waiter.nomination
            if plan and plan.is_planned:
                if (has_grown and plan.is_patient) or not changed.isdisjoint(plan.victims):
                    queue.dissolve(waiter)
            elif has_grown and queue.has(waiter):
                queue.wakeups.wake(waiter)

    def _wake_gangs_of(self, quotas: dict[Quota, None]) -> None:
        """A gang's waiter is filed under one quota, and may have pods of others."""
        queue = self._queue
        for gang in filter(None, (lineup.waiter for lineup in queue.lineups.values())):
            if queue.has(gang) and not gang.quotas.isdisjoint(quotas):
                queue.end_hold(gang)
                queue.wakeups.wake(gang)

    def _file(self, record: PodRecord) -> None:
        cache, state = self._cache, record.state
        is_gated = state in WAITING and record.admitted_at is None
        is_refused = state in UNPLACED and record.pod.stage is Stage.UNSCHEDULABLE
        if awaits_nodes := record in self._queue.awaiting_nodes:
            self.node_requests.note(record)
        is_waiting = is_gated or is_refused or (awaits_nodes and state in UNPLACED)
        self._note_waiting(record, is_waiting and not record.placeholder)
        if record.pod.narrowed or record in self.stock_outs.pinned:
            self.stock_outs.note(record)
        if state > State.RELEASED:
            self._note_progress(record)
        if state is State.FINISHED:
            # A replica that does not lead never works through these.
            self.to_drain.pop(record, None)
            self.unmanaged.pop(record, None)
        elif cache.tree.terms and any(level.terms.drain for level in record.quota.path):
            self.to_drain[record] = None
        if is_gated and not record.is_managed:
            self.unmanaged[record] = None
        self._queue_up(record, is_gated=is_gated)

    def _note_progress(self, record: PodRecord) -> None:
        """The scheduler has answered, or the pod has ended."""
        queue = self._queue
        queue.wakeups.signal(record)
        if record.state >= State.BOUND:
            queue.end_rejection(record)
            self.overstays.note(record)
        if record.state > State.BOUND and record.admitted_at is not None:
            queue.holds.shorten_backoffs(record.admitted_at)

    def _queue_up(self, record: PodRecord, *, is_gated: bool) -> None:
        cache, queue = self._cache, self._queue
        wants_room = record.is_managed and (record.may_start or record.needs_node)
        gang = cache.gangs.of(record) if record.pod.gang else None
        if gang or self._needs_node_in:
            self._note_needing_node(record, gang if wants_room and not is_gated else None)
        filed = queue.filed.get(record)
        if not wants_room:
            queue.leave(record)
            return
        if filed and filed.order[1] != -record.pod.queue_priority:
            queue.follow_queue_priority(record)
            filed = queue.filed[record]
        likeness = queue.likeness(record)
        is_single = is_gated and not (record.placeholder or record.pod.replica)
        is_alone = gang is None or (is_single and self._is_elastic(gang))
        is_same = filed and filed.is_current(likeness, record.order)
        if filed and is_same and (is_alone or self._stays_together(record, filed.waiter)):
            return
        queue.leave(record)
        if record.calls_in_loans:
            if workload := self.windows.workload_of(record):
                queue.join_together(workload, under_way=False)
        elif is_alone and not (is_gated and cache.moves.steps and self._takes_over_a_move(record)):
            queue.join(record, likeness)

    def _takes_over_a_move(self, record: PodRecord) -> bool:
        """A replacement gets a waiter of its own, for the room that is reserved for it."""
        queue = self._queue
        waiters = queue.waiters.get(record.quota, {}).values()
        taken = {placeholder for waiter in waiters for placeholder in waiter.replaces}
        if room := [] if record.pod.gang else self._cache.moves.room_for([record], taken):
            queue.join_together((record,), under_way=True).replaces = tuple(room)
        return bool(room)

    def _stays_together(self, record: PodRecord, waiter: Waiter) -> bool:
        """A member that was nominated by itself loses that once its gang lacks its minimum."""
        lineup = self._queue.lineups.get(record.gang_key or "")
        of_lineup = (lineup.waiter, *lineup.replicas.values()) if lineup else ()
        return bool(waiter.together and (record.is_admitted or waiter in of_lineup))

    def _is_elastic(self, gang: Gang) -> bool:
        lineup = self._queue.lineups.get(gang.key)
        return lineup is not None and lineup.is_elastic

    def _note_waiting(self, record: PodRecord, is_waiting: bool) -> None:
        waiting = self._queue.waiting
        old, new = self._waits_in.get(record), record.quota if is_waiting else None
        if new is not None:
            self._queue.reconsidered.add(new.name)
        if old is not new and old is not None:
            del self._waits_in[record], waiting[old][record]
            self.changed_quotas.add(old)
            if not waiting[old]:
                del waiting[old]
        if old is not new and new is not None:
            self._waits_in[record] = new
            waiting.setdefault(new, {})[record] = None
            self.changed_quotas.add(new)

    def _note_needing_node(self, record: PodRecord, gang: Gang | None) -> None:
        lineups = self._queue.lineups
        if (old := self._needs_node_in.pop(record, None)) in lineups:
            lineups[old or ""].needing_nodes.pop(record, None)
        if gang is not None and record not in self._queue.backoff.entries:
            self._needs_node_in[record] = gang.key
            lineups.setdefault(gang.key, Lineup()).needing_nodes[record] = None
            self._cache.gangs.changed[gang.key] = None

    def _take_member_turns(self, top: Quota) -> None:
        for quota in top.subtree():
            for waiter in self._queue.waiters.get(quota, {}).values():
                self._queue.reorder(waiter)
