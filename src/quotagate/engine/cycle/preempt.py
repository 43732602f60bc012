"""Step 4: nominate a workload for the room that a plan frees, and evict when the plan is due."""

import math
from collections.abc import Hashable, Iterator
from itertools import count
from weakref import WeakKeyDictionary

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import LIVE
from quotagate.engine.cache.nominations import Nomination
from quotagate.engine.cache.pods import Clock, PodRecord
from quotagate.engine.cache.tree import Quota
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle.deadline import deadline_of, reclaim_delay
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.fit.landings import last_landing
from quotagate.engine.fit.quota import borrows_meanwhile, entitlement_of
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Assignment, Signal, Verdict
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.decisions import Cause, Evict, Notice, Reason
from quotagate.engine.model.policy import TIME_TO_STOP
from quotagate.engine.model.selectors import ANYWHERE
from quotagate.engine.preemption.notice import with_notice
from quotagate.engine.preemption.obstacles import Obstacles, describe
from quotagate.engine.preemption.patience import with_patience
from quotagate.engine.preemption.plans import Plan, Plans
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.preemption.search import Pausable
from quotagate.engine.preemption.timing import Times, Timing
from quotagate.engine.preemption.victims import Victim
from quotagate.engine.queue.pending import LATENESS, Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.queue.wakeups import FailedSearch, Precedence

# A plan that must wait long is made again this often, in case something sooner has turned up.
_REPLAN_EVERY = 30
# One that waits by choice, for its victims to end by themselves, is made this many times at most,
# and this far apart: any sooner, the same victims nearly always come out.
_PATIENT_LOOKS, _PATIENT_GAP = 3, 180
# Each step of a search that fails costs its own quota this long a wait, after a free first second.
# That keeps one quota's failing searches to about a tenth of the time.
_STEP_COST, _FREE = 0.003, 1


class Preemptor:
    def __init__(self, cache: Cache, queue: Queue, evictor: Evictor) -> None:
        self._cache = cache
        self._queue = queue
        self._evictor = evictor
        self.plans = Plans(cache, queue)
        self.due: dict[Waiter, None] = {}
        # Whether a plan that was due has evicted nobody, until the cycle takes note.
        self.came_to_nothing = False
        self._plan_of: WeakKeyDictionary[Nomination, Plan] = WeakKeyDictionary()
        self._numbers = count()
        # By quota: until when its failed searches have used up its time, and what the last cost.
        self._booked: WeakKeyDictionary[Quota, tuple[float, float]] = WeakKeyDictionary()

    def search(self, waiter: Waiter, verdicts: list[Verdict]) -> Pausable[FailedSearch | None]:
        """Nominates it if there is a plan. Otherwise returns what it is to sleep on."""
        cache, first, quota = self._cache, waiter.workload[0], waiter.quota
        key = _search_key(waiter, verdicts)
        failed = self._queue.wakeups.searches.get(key) or waiter.failed_search
        if failed is None or failed.key != key:
            failed = FailedSearch(key)
        booked, cost = self._booked.get(quota, (-math.inf, 0))
        had_its_turn = waiter.failed_search and waiter.failed_search.not_before <= cache.now
        if failed.version == cache.version:
            return failed
        failed.looks = []
        if booked <= cache.now or had_its_turn:
            version, obstacles, steps = cache.version, Obstacles(), 0
            clock = first.clock or Clock(cache.now, None)
            for verdict in verdicts:
                search = self._find(verdict, clock, obstacles)
                try:
                    while True:
                        steps += 1
                        yield next(search)
                except StopIteration as end:
                    if end.value and _is_worth_holding(end.value, waiter, self._queue):
                        self._nominate(waiter, end.value, clock, _delay_of(end.value))
                        return None
                    if end.value:
                        obstacles = Obstacles()
                        break
            first.clock, cost = clock._replace(planned=None), steps * _STEP_COST
            failed.version, failed.subjects = version, obstacles.subjects
            failed.looks = [self.plans.prospects.quick_look(verdict) for verdict in verdicts]
            failed.obstacle = describe(obstacles, cache, self._queue.backoff)
        elif failed.not_before > cache.now:
            return failed
        failed.not_before = max(booked, cache.now - _FREE) + cost
        self._booked[quota] = (failed.not_before, cost)
        return failed

    def awaits_landings(self, waiter: Waiter, fits: Assignment) -> bool:
        """A leader starts only once no pod can land on the nodes of its pods to come."""
        cache, request = self._cache, fits.request
        names = [node for record, node in fits.nodes.items() if record.placeholder]
        landing = last_landing(cache, names) if names and not fits.for_growth else None
        if landing and waiter.nomination:
            self._queue.reviews.set(waiter, landing.by)
            self._queue.wakeups.sleep(waiter, [(Signal(landing.pod), Precedence.UNDER_WAY)])
        elif landing:
            now, tier = cache.now, tier_of(request, fits.entitlement)
            plan = Plan(request, fits.nodes, [], Timing(now, now), tier, tier, now, now)
            self._nominate(waiter, plan, Clock(now, None), Reason.QUEUED)
        return landing is not None

    def review(self, waiter: Waiter) -> None:
        """Its time has come: to evict, or to look for a better plan."""
        nomination = waiter.nomination
        if nomination and nomination.due is not None and nomination.due <= self._cache.now:
            self.due[waiter] = None
        else:
            self._queue.dissolve(waiter)

    def evict_due(self) -> Iterator[Evict | None]:
        """Only a plan that still holds evicts anybody, and only the victims that it still needs."""
        due = {w: w.nomination for w in self.due if self._queue.has(w) and w.nomination}
        self.due = {}
        for waiter in sorted(due, key=lambda each: self._evictor.place_of(due[each])):
            if self._queue.has(waiter) and (nomination := waiter.nomination):
                yield from self._carry_out(waiter, nomination)
            yield None

    def notice(self, record: PodRecord) -> Notice | None:
        nomination = record.victim_of
        plan = nomination and self._plan_of.get(nomination)
        if not (nomination and plan and nomination.due is not None):
            return None
        victim = next(victim for victim in plan.victims if record in victim.records)
        eviction = _eviction(record, plan.request, victim)
        return Notice(nomination.due, eviction.cause, eviction.message, eviction.for_pod)

    def _find(self, verdict: Verdict, clock: Clock, obstacles: Obstacles) -> Pausable[Plan | None]:
        cache, request = self._cache, verdict.request
        delay, tier = reclaim_delay(request), tier_of(request, verdict.entitlement)
        since = cache.now if clock.planned is None else clock.planned
        deadline = deadline_of(request) if tier <= Tier.SCARCE_MIN else None
        times = Times(delay, max(since + delay, cache.now), deadline)
        plan = yield from self.plans.find(request, tier, times, obstacles)
        return plan and with_patience(with_notice(plan, delay, deadline), since, delay, deadline)

    def _nominate(self, waiter: Waiter, plan: Plan, clock: Clock, delay: Reason) -> None:
        cache, queue, request = self._cache, self._queue, plan.request
        for victim in plan.victims:
            sharers = [other for r in victim.records for other in cache.claims.next_users(r)]
            for other in {r.victim_of or r.nomination: None for r in (*victim.records, *sharers)}:
                if other and (filed := queue.filed.get(other.workload[0])):
                    queue.dissolve(filed.waiter)
        if not waiter.together:
            queue.leave(request.first)
            if queue.has(waiter):
                queue.end_hold(waiter)
                queue.wakeups.wake(waiter)
            waiter = queue.join_together(request.workload, under_way=True)
        for record in filter(cache.ledger.has, waiter.replaces):
            cache.remove(record)
        queue.end_hold(waiter)
        waiter.under_way, waiter.replaces, waiter.failed_search = True, (), None
        queue.reorder(waiter)
        planned = cache.now if clock.planned is None else clock.planned
        request.first.clock = clock._replace(planned=planned)
        self._open(
            waiter, plan, next(self._numbers), plan.ready_at if plan.victims else None, delay
        )
        queue.wakeups.wake(waiter)

    def _open(
        self, waiter: Waiter, plan: Plan, number: int, due: float | None, delay: Reason
    ) -> None:
        cache, request = self._cache, plan.request
        for pod_set in () if request.released else request.pod_sets:
            for record in pod_set.pods:
                record.flavors = pod_set.flavors
        nodes = {record: plan.places.get(record) for record in request.workload}
        victims = tuple(record for victim in plan.victims for record in victim.records)
        nomination = Nomination(
            number, nodes, plan.tier, victims, cache.now, due, delay, plan.gone_at, plan.is_patient
        )
        if plan.awaits_deadline:
            nomination.budgets = cache.budgets.of_pods(victims)
        self._plan_of[nomination] = plan
        cache.nominate(nomination)
        for record in filter(cache.ledger.has, victims) if plan.timing.forced else ():
            record.gone_by = plan.gone_at
            cache.refresh(record)
        clock = request.first.clock or Clock(cache.now, None)
        if due is None:
            review = max(plan.gone_at, cache.now) + LATENESS
            replan = cache.now + max(cache.now - clock.entitled, _REPLAN_EVERY)
            if not nomination.has_evicted and replan < plan.gone_at:
                # It waits for pods that leave anyway, and a quicker way may turn up meanwhile.
                review = replan
            self._queue.reviews.set(waiter, review)
        elif due <= cache.now:
            self.due[waiter] = None
        else:
            wait = due - (clock.planned or cache.now)
            gap = max(wait / _PATIENT_LOOKS, _PATIENT_GAP) if plan.is_patient else _REPLAN_EVERY
            replan = max(cache.now + gap, plan.timing.due)
            # A new plan may have other victims, and they must have time for their notice.
            is_too_late = due - replan <= max(reclaim_delay(request), 1)
            self._queue.reviews.set(waiter, due if is_too_late else replan)

    def _carry_out(self, waiter: Waiter, nomination: Nomination) -> list[Evict]:
        cache, queue, plan = self._cache, self._queue, self._plan_of[nomination]
        is_reclaim = plan.is_reclaim
        allowed_at = self._evictor.turn_of(nomination, is_reclaim=is_reclaim)
        if allowed_at > cache.now:
            cache.postpone(nomination, allowed_at, Reason.EVICTION_LIMIT)
            queue.reviews.set(waiter, allowed_at)
            queue.reconsidered.add(waiter.quota.name)
            return []
        if landing := last_landing(cache, nomination.nodes.values(), nomination):
            self.due[waiter] = None
            queue.reviews.set(waiter, landing.by)
            return []
        cache.end_nomination(nomination)
        confirmed = self.plans.again(plan)
        if confirmed is None and self._drop_later_ones(nomination):
            confirmed = self.plans.again(plan)
        taken = confirmed and [r for v in confirmed.victims for r in v.records if r.victim_of]
        if confirmed is None or taken or confirmed.ready_at > cache.now:
            self.came_to_nothing = True
            queue.dissolve(waiter)
            return []
        request, rank = confirmed.request, (confirmed.tier, -confirmed.request.priority)
        evictions = [
            eviction
            for victim in confirmed.victims
            for eviction in self._evict(victim, confirmed, is_reclaim)
        ]
        # A later plan may have counted on the victims that this one has just spared for its sake.
        self.came_to_nothing |= not evictions
        for record in request.workload if evictions else ():
            record.win = cache.wins.new(record, rank)
        self._open(waiter, confirmed, nomination.number, None, nomination.delay)
        queue.wakeups.wake(waiter)
        return evictions

    def _drop_later_ones(self, nomination: Nomination) -> bool:
        """A plan is not undone by those made after it: they are made again instead."""
        cache, queue, quota = self._cache, self._queue, nomination.workload[0].quota
        later = [
            other.workload[0]
            for _, number, other in cache.nominations.by_readiness
            if number > nomination.number and not other.has_evicted
            if other.opened == cache.now or other.workload[0].quota is quota
        ]
        for filed in filter(None, map(queue.filed.get, later)):
            queue.dissolve(filed.waiter)
        return bool(later)

    def _evict(self, victim: Victim, plan: Plan, is_reclaim: bool) -> Iterator[Evict]:
        cache, timing = self._cache, plan.timing
        pods = [record for record in victim.records if not record.placeholder]
        gangs = cache.gangs.group(pods[0].gang_key or "") if victim.candidate.whole_gang else []
        is_whole = sum(gang.count(*LIVE) for gang in gangs) == len(pods)
        for record in victim.records:
            if record.placeholder:
                cache.remove(record)
                continue
            eviction = _eviction(record, plan.request, victim)._replace(whole=is_whole)
            if timing.forced_at is not None:
                left, pod = max(math.floor(timing.horizon - cache.now), TIME_TO_STOP), record.pod
                is_slow = (pod.grace_ends or cache.now + pod.grace) > cache.now + left
                force = timing.forced_at <= cache.now and not record.quota.keeps_budgets
                eviction = eviction._replace(grace=left if is_slow else None, force=force)
            yield self._evictor.evict(record, eviction, insist=bool(gangs), is_reclaim=is_reclaim)


def _search_key(waiter: Waiter, verdicts: list[Verdict]) -> Hashable:
    """Pods whose selectors differ, but come to the same nodes, share one search."""
    first = waiter.workload[0]
    if waiter.together or first.pod.placement.peers:
        return waiter
    nodes = tuple((v.request.flavors, v.request.pod_sets[0].nodes) for v in verdicts)
    return first.signature._replace(placement=ANYWHERE), first.state, nodes


def _delay_of(plan: Plan) -> Reason:
    if plan.ready_at <= plan.timing.due or plan.is_patient:
        return Reason.RECLAIM_PLANNED
    return Reason.RECLAIM_DEADLINE if plan.awaits_deadline else Reason.MIN_RUN_TIME


def _is_worth_holding(plan: Plan, waiter: Waiter, queue: Queue) -> bool:
    """Room that is being vacated anyway is held if the workload has the best right to it."""
    request = plan.request
    if plan.victims or request.first.win is not None:
        return True
    own, wide = queue.holds.binding(waiter)
    if own or any(a.used + need > a.max for a, need in request.needs.items()):
        return False
    # A borrower can lose a nomination, so it does not trade a start time for a later one.
    starts_by = waiter.hold.starts_by if waiter.hold else None
    is_later = starts_by is not None and plan.gone_at > starts_by
    if (wide or is_later) and (plan.tier > Tier.SHARE or borrows_meanwhile(request)):
        return False
    # Room that is promised goes to no pod that borrows anything.
    is_promised = any(hold.starts_by for hold in wide)
    borrows = is_promised and entitlement_of(request, WhatIf(queue.cache)).beyond_share
    return plan.tier < Tier.NONE and not borrows


def _eviction(record: PodRecord, owner: Request, victim: Victim) -> Evict:
    first, quota = owner.first, record.quota.name
    is_for_pod = not first.placeholder
    message = f"Evicted to make room for {f'pod {first.pod.key}' if is_for_pod else first.pod.name}"
    cause = Cause.DISPLACED if victim.candidate.own else Cause.RECLAIMED
    if victim.candidate.own:
        message += f", whose priority {first.pod.priority} in the same quota is above its own"
    elif victim.candidate.trespasser:
        message += f": its node is in the pool of quota {owner.quota.name}"
    elif not victim.candidate.holds_devices and owner.first.holds_devices:
        message += (
            f": quota {owner.quota.name} needs the node for its devices, and no min of quota "
            f"{quota} covers this pod"
        )
    elif victim.candidate.preference.ground.only_above_min:
        message += (
            f": quota {owner.quota.name} is within its min, and quota {quota} is above its own"
        )
    else:
        message += f": quota {owner.quota.name} takes back what quota {quota} borrowed"
    return Evict(record.pod, quota, cause, message, first.pod if is_for_pod else None)
