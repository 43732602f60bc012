"""Step 1: file the pods that changed, and wake the waiters whose thresholds were crossed."""

import math

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import Gang
from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.nominations import Nomination
from quotagate.engine.cache.pods import UNPLACED, WAITING, PodRecord, State
from quotagate.engine.cache.tree import Quota
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle.lineup import Lineups
from quotagate.engine.cycle.overstays import Overstays
from quotagate.engine.fit.nodes import all_fit, place
from quotagate.engine.fit.quota import broken_member_max, broken_mins, stopped
from quotagate.engine.fit.request import Request, requests_of
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.queue.pending import Lineup, Queue
from quotagate.engine.queue.waiters import Waiter

_NEVER_SETTLES = 1000


class Observer:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self.lineups = Lineups(cache, queue)
        self.overstays = Overstays(cache)
        self._version = cache.version
        self._waits_in: dict[PodRecord, Quota] = {}
        self._needs_node_in: dict[PodRecord, str] = {}
        self._called_in: dict[Quota, dict[str, PodRecord]] = {}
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
        cache, queue = self._cache, self._queue
        changes, wakeups = cache.changes, queue.wakeups
        updates: dict[str, int] = {}
        while self.has_news:
            self._version = cache.version
            if changes.layout or changes.quotas:
                self._rebuild()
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
            cache.tree.settle()
            touched, cache.tree.touched = cache.tree.touched, {}
            gained, lost = cache.nodes.gained, cache.nodes.lost
            cache.nodes.gained = cache.nodes.lost = 0
            signals, changes.signals = changes.signals, {}
            while cache.ledger.new_priorities:
                quota = cache.ledger.new_priorities.popitem()[0]
                waiting, running = queue.priorities.get(quota), quota.priorities
                if waiting and running and max(waiting) > min(running):
                    signals[quota, "priorities"] = None
            while cache.ledger.took_room:
                queue.doubt_start_times(cache.ledger.took_room.popitem()[0])
            self.changed_quotas.update(touched)
            for quota in touched.keys() & self._called_in.keys() if self._called_in else ():
                self._call_in_loans(quota, anew=False)
            if lost and cache.held:
                self.lineups.move_placeholders(lost)
            if not queue.waiters:
                continue
            for quota in touched:
                if quota in queue.waiters:
                    queue.rank(quota)
                    queue.reconsidered.add(quota.name)
                if quota.terms.members_by:
                    self._take_member_turns(quota)
            if cache.nominations:
                self._drop_overcommitted(touched, lost)
            wakeups.quotas_changed(touched)
            if gained:
                wakeups.nodes_gained(gained)
            for subject in signals:
                wakeups.signal(subject)
            wakeups.anything_changed()

    def keeps_its_room(self, waiter: Waiter) -> bool:
        """Whether a nominated workload's room will be there once the leaving pods have gone.

        One that has evicted already, and whose nodes were taken, moves to others that will do.
        """
        cache, nomination = self._cache, waiter.nomination
        assert nomination is not None
        view, request = self._without_its_room(waiter, nomination), self._request_of(waiter)
        if request is None or broken_mins(request, view) or view.lacking(request.asked):
            return False
        if all_fit(request, view, nomination.places, at_once=False):
            return True
        moved = place(request, view, at_once=False) if nomination.has_evicted else None
        for record, node in (moved or {}).items():
            nomination.nodes[record] = node
            cache.refresh(record)
            self._queue.horizons.forget()
        if moved and waiter.buckets:
            self._queue.wakeups.wake(waiter)
        return bool(moved)

    def is_barred_in_the_end(self, waiter: Waiter, nomination: Nomination) -> bool:
        """By a policy, once its victims have gone. Until then later plans may count on them too."""
        view, request = self._without_its_room(waiter, nomination), self._request_of(waiter)
        return request is None or bool(stopped(request, view) or broken_member_max(request, view))

    def oust_worse_plans(self, waiter: Waiter, nomination: Nomination) -> bool:
        """Its search left them out. A clash of rules among pods overcommits nothing to drop them.

        Returns whether any had to go, and that helped.
        """
        queue, request = self._queue, self._request_of(waiter)
        if request is None:
            return False

        def fits_without(plans: list[Nomination]) -> bool:
            (view := self._without_its_room(waiter, nomination)).lift(*plans)
            return all_fit(request, view, nomination.places, at_once=False)

        worse = queue.horizons.outranked(request, nomination.tier)
        if fits_without([]) or not fits_without(worse):
            return False
        for plan in list(worse):
            if fits_without(others := [each for each in worse if each is not plan]):
                worse = others
        for filed in filter(None, (queue.filed.get(plan.workload[0]) for plan in worse)):
            queue.dissolve(filed.waiter)
        return True

    def _without_its_room(self, waiter: Waiter, nomination: Nomination) -> WhatIf:
        view = WhatIf(self._cache)
        view.unhold(nomination)
        view.remove(Load(filter(self._cache.ledger.has, waiter.replaces)))
        return view

    def _request_of(self, waiter: Waiter) -> Request | None:
        """In the flavors for which it is nominated."""
        flavors = {flavor for record in waiter.workload for flavor in record.flavors}
        requests = requests_of(self._cache, waiter.workload)
        return next((r for r in requests if r.released or set(r.flavors) == flavors), None)

    def _rebuild(self) -> None:
        """Accounts, terms or sets of nodes were replaced, and with them the thresholds."""
        cache, queue, changes = self._cache, self._queue, self._cache.changes
        quotas, changes.quotas = changes.quotas, {}
        is_layout, changes.layout = changes.layout, False
        queue.holds.renew(-math.inf)
        queue.horizons.forget()
        for quota in quotas:
            if quota.terms.calls_in_loans or quota in self._called_in:
                self._call_in_loans(quota, anew=True)
        for quota in list(queue.waiting) if is_layout and cache.flavors.by_name else ():
            for record in [r for r in queue.waiting[quota] if not r.flavors]:
                cache.refresh(record)
        for quota in list(queue.waiters) if is_layout else quotas:
            for waiter in list(queue.waiters.get(quota, {}).values()):
                if quota in quotas:
                    queue.end_hold(waiter)
                elif waiter.hold:
                    waiter.hold.is_outdated = waiter.hold.starts_by is not None
                queue.wakeups.wake(waiter)
        # A gang's waiter is filed under one quota, and may have pods of others.
        for lineup in queue.lineups.values() if quotas else ():
            gang = lineup.waiter
            if gang and queue.has(gang) and not gang.quotas.isdisjoint(quotas):
                queue.end_hold(gang)
                queue.wakeups.wake(gang)

    def _file(self, record: PodRecord) -> None:
        cache, queue, state = self._cache, self._queue, record.state
        is_gated = state in WAITING and record.admitted_at is None
        is_refused = state in UNPLACED and record.pod.stage is Stage.UNSCHEDULABLE
        self._note_waiting(record, (is_gated or is_refused) and not record.placeholder)
        if state > State.RELEASED:
            queue.wakeups.signal(record)
        if state >= State.BOUND:
            queue.end_rejection(record)
        if state > State.BOUND and record.admitted_at is not None:
            queue.holds.renew(record.admitted_at)
        if state is State.FINISHED:
            # A replica that does not lead never works through these.
            self.to_drain.pop(record, None)
            self.unmanaged.pop(record, None)
        elif cache.tree.terms and any(level.terms.drain for level in record.quota.path):
            self.to_drain[record] = None
        if state >= State.BOUND:
            self.overstays.note(record)
        if is_gated and not record.is_managed:
            self.unmanaged[record] = None
        wants_room = record.is_managed and (record.may_start or record.needs_node)
        gang = cache.gangs.of(record) if record.pod.gang else None
        if gang or self._needs_node_in:
            self._note_needing_node(record, gang if wants_room and not is_gated else None)
        filed = queue.filed.get(record)
        if not wants_room:
            queue.leave(record)
            return
        likeness = queue.likeness(record)
        is_alone = gang is None or (is_gated and not record.placeholder and self._is_elastic(gang))
        is_same = filed and (filed.likeness, filed.order) == (likeness, record.order)
        if filed and is_same and (is_alone or self._stays_together(record, filed.waiter)):
            return
        queue.leave(record)
        if is_alone:
            queue.join(record, likeness)

    def _stays_together(self, record: PodRecord, waiter: Waiter) -> bool:
        """A member that was nominated by itself loses that once its gang lacks its minimum."""
        lineup = self._queue.lineups.get(record.gang_key or "")
        return bool(
            waiter.together and (record.is_admitted or (lineup and lineup.waiter is waiter))
        )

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

    def _drop_overcommitted(self, touched: dict[Quota, None], lost: NodeSet) -> None:
        """Room that was held can be taken: by a better right, or by a pod that we do not gate."""
        cache, queue = self._cache, self._queue
        accounts = [account for quota in touched for account in quota.accounts.values()]
        levels = {a for a in accounts if a.later - (0 if a.parent else a.overdue) > a.limit}
        infos = [i for i in cache.nodes.each(lost) if min(i.later.values(), default=0) < 0]
        found = {r.nomination: None for info in infos for r in info.pods}
        for _, _, nomination in cache.nominations.by_readiness if levels else ():
            own = (a for r in nomination.workload for a in r.quota.accounts.values())
            if any(not levels.isdisjoint(account.levels) for account in own):
                found[nomination] = None
        for nomination in self._weakest_first(list(filter(None, found))):
            filed = queue.filed.get(nomination.workload[0])
            if filed and filed.waiter.nomination and not self.keeps_its_room(filed.waiter):
                queue.dissolve(filed.waiter)

    def _weakest_first(self, plans: list[Nomination]) -> list[Nomination]:
        """It agrees with `Horizons.outranked`, or a plan would oust itself."""
        highest: dict[tuple[Quota, Tier], int] = {}
        for quota in {plan.quota for plan in plans}:
            for each in self._cache.nominations.by_quota[quota]:
                key = (quota, each.tier)
                highest[key] = max(each.priority, highest.get(key, each.priority))

        def weakness(plan: Nomination) -> tuple[bool, Tier, float, int]:
            is_behind = plan.due is not None and plan.priority < highest[plan.quota, plan.tier]
            behind = -plan.priority if is_behind else -math.inf
            return plan.can_give_way(self._cache.now), plan.tier, behind, plan.number

        return sorted(plans, key=weakness, reverse=True)

    def _call_in_loans(self, quota: Quota, *, anew: bool) -> None:
        """A placeholder asks for the idle part of what the quota keeps, until that room is free."""
        cache = self._cache
        old = self._called_in.pop(quota, {})
        calls = quota.terms.calls_in_loans and cache.tree.quotas.get(quota.name) is quota
        cache.tree.settle()
        new = {}
        for resource, account in quota.accounts.items() if calls else ():
            record = old.get(resource)
            is_there = record is not None and cache.ledger.has(record)
            held = record.amounts[resource] if record and record.state is State.HELD else 0
            idle = account.kept - account.staying + held
            if idle > 0 and record and is_there and record.amounts[resource] == idle:
                new[resource] = old.pop(resource)
            elif idle > 0 and (anew or is_there):
                name = f"{resource} that quota {quota.name} keeps"
                pod = Pod(
                    f"loan/{quota.name}/{resource}/{idle}", "", name, NOTHING, {resource: idle}
                )
                new[resource] = cache.add_placeholder(pod._replace(quota=quota.name), quota)
        for record in filter(cache.ledger.has, old.values()):
            cache.remove(record)
        if new:
            self._called_in[quota] = new
