"""The scheduling cycle, from top to bottom."""

from collections.abc import Iterator

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import footprint
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle import deadline, starvation
from quotagate.engine.cycle.admit import book, releases_for
from quotagate.engine.cycle.enforce import Enforcer, Revoker
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.cycle.intake import Intake
from quotagate.engine.cycle.observe import Observer
from quotagate.engine.cycle.preempt import Preemptor
from quotagate.engine.fit.filters import has_conflict
from quotagate.engine.fit.quota import share_thresholds
from quotagate.engine.fit.verdict import Assignment, Blocked, Signal, Threshold, Verdict
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.decisions import Action, Reason, Release
from quotagate.engine.model.objects import Stage
from quotagate.engine.preemption.plans import worthwhile
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.queue.wakeups import NOBODY, FailedSearch, Precedence

_EVICTING_COULD_HELP = frozenset(
    {Reason.AT_MAX, Reason.OVER_SHARE, Reason.NO_ROOM, Reason.NO_NODE, Reason.ROOM_HELD}
)
# A cycle ends after this many waiters, so that `now` does not go stale under load.
_MOST_EXAMINED = 20_000


class Cycle:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self.observer = Observer(cache, queue)
        self.evictor = Evictor(cache)
        self.intake = Intake(cache, queue, self.evictor)
        self.preemptor = Preemptor(cache, queue, self.evictor)
        self.enforcer = Enforcer(cache, queue, self.evictor)
        self._revoker = Revoker(cache, queue, self.evictor)
        self.is_in_charge = False
        self._version_decided = -1

    def run(self) -> Iterator[Action | None]:
        cache, queue, observer = self._cache, self._queue, self.observer
        self.is_in_charge = True
        # 1. Observe: deadlines that have passed, and all that has changed.
        yield from self._follow_clock()
        observer.observe()
        if observer.unmanaged:
            yield from self._release_unmanaged()
        queue.wakeups.follow_clock()
        # Plans that are due together can spare each other's victims, but also undo each other.
        # After that, each is carried out before the next is made, so the first one always holds.
        one_by_one, self.preemptor.came_to_nothing = self.preemptor.came_to_nothing, False
        # 2. Order: by precedence, then by their quota's turn, then by priority and age.
        for _ in range(_MOST_EXAMINED):
            if (head := queue.wakeups.next()) is None:
                break
            # 3. Admit it, or 4. nominate it, or let it sleep.
            yield from self._examine(*head)
            if one_by_one and self.preemptor.due:
                yield from self.preemptor.evict_due()
            yield None
            observer.observe()
        # 5. Evict: for the plans that are due, and to enforce limits.
        self._version_decided = cache.version
        if self.preemptor.due:
            yield from self.preemptor.evict_due()
        self.preemptor.plans.forget()
        if self.intake.ungated:
            yield from self.intake.ungated.evict_rivals()
        if self.intake.suspects:
            yield from self.enforcer.over_max(self.intake.suspects)
        if cache.limited.entries:
            yield from self.enforcer.run_time_limits()
        yield from self.enforcer.drain(observer.to_drain)
        yield from observer.overstays.evict_due(self.evictor)
        yield from self._revoker.sweep()

    @property
    def has_work(self) -> bool:
        observer = self.observer
        return bool(
            self._queue.wakeups.may_have_next
            or observer.has_news
            or observer.unmanaged
            or self.intake.suspects
            or (observer.to_drain and not self.enforcer.is_pausing)
            or (self.preemptor.due and self._cache.version != self._version_decided)
        )

    @property
    def next_deadline(self) -> float | None:
        queue = self._queue
        deadlines = (
            self._cache.timers.next,
            queue.reviews.next,
            queue.gang_timers.next,
            queue.backoff.timers.next,
            queue.holds.timers.next,
            queue.wakeups.search_timers.next,
            self.evictor.budget_timers.next,
            self.enforcer.next_deadline,
            self.observer.overstays.timers.next,
            self._revoker.next_sweep,
        )
        return min((time for time in deadlines if time is not None), default=None)

    def is_idle(self) -> bool:
        """Whether every waiting workload has been offered the room that there is."""
        self.observer.observe()
        return self._queue.wakeups.first_precedence() == NOBODY

    def stand_down(self) -> None:
        cache, queue = self._cache, self._queue
        self.is_in_charge = False
        for waiter in [each for waiters in queue.waiters.values() for each in waiters.values()]:
            queue.dissolve(waiter)
        for record in list(cache.ledger.records.values()):
            record.clock = record.within_min_since = None
            if record.state is State.RELEASED and record not in cache.reservations:
                self.take_back_release(record)

    def take_back_release(self, record: PodRecord) -> None:
        if record.pod.stage is Stage.GATED:
            record.admitted_at = record.start = record.evicted_at = None
            self._cache.refresh(record)

    def _examine(self, waiter: Waiter, precedence: Precedence) -> Iterator[Action | None]:
        queue = self._queue
        queue.reconsidered.add(waiter.quota.name)
        verdict = queue.verdict(waiter)
        if isinstance(verdict, Blocked) and self._count_in_best_flavor(waiter, verdict):
            return
        if isinstance(verdict, Blocked) and self._set_apart(waiter, verdict):
            return
        restarts = self.observer.lineups.restarts
        if isinstance(verdict, Blocked) and restarts.give_way(waiter, verdict):
            return
        claims = self._claims(waiter, verdict)
        if waiter.nomination is None:
            deadline.follow_min(self._cache, waiter, claims)
        if claims:
            wanted = _reclaim_precedence(claims[0])
            if precedence < wanted and queue.wakeups.defer(waiter, wanted):
                return
            search, version = self.preemptor.search(waiter, claims), self._cache.version
            try:
                while queue.has(waiter) and not waiter.buckets:
                    if waiter.workload != verdict.request.workload:
                        queue.wakeups.wake(waiter)
                        break
                    yield next(search)
                    self.observer.observe()
                return
            except StopIteration as end:
                if end.value is None:
                    return
                waiter.failed_search = end.value
            if version != self._cache.version:
                verdict = queue.verdict(waiter)
        else:
            waiter.failed_search = None
        if isinstance(verdict, Blocked):
            self._sleep(waiter, verdict)
        elif verdict.request.released and (verdict.for_growth or not verdict.nodes):
            # It is up to the autoscaler. If no node comes, the pod is filed again as overdue.
            stalled = (Signal(State.OVERDUE), Precedence.UNDER_WAY)
            queue.wakeups.sleep(waiter, [stalled, *self._search_again(waiter)])
        elif not (
            self._must_wait_its_turn(waiter, verdict, precedence)
            or self.preemptor.awaits_landings(waiter, verdict)
        ):
            yield from self._admit(waiter, verdict)

    def _claims(self, waiter: Waiter, verdict: Verdict) -> list[Verdict]:
        """The choices of flavor for which a search for victims is worth making."""
        queue = self._queue
        if waiter.nomination is not None or waiter.is_doomed:
            return []
        if isinstance(verdict, Assignment):
            options: list[Verdict] = [verdict] if queue.should_reclaim_first(verdict) else []
        else:
            options = [b for b in (verdict, *verdict.others) if b.reason in _EVICTING_COULD_HELP]
        if options and queue.rejection_of(waiter):
            return []
        return [each for each in options if worthwhile(each.request, each.view, each.entitlement)]

    def _must_wait_its_turn(self, waiter: Waiter, fits: Assignment, now: Precedence) -> bool:
        """A loan comes last. So does a pod that would pass a loan of higher priority."""
        if now is Precedence.LOAN or waiter.under_way:
            return False
        is_last = fits.entitlement.beyond_share or self._queue.is_behind_a_loan(waiter)
        return bool(is_last) and self._queue.wakeups.defer(waiter, Precedence.LOAN)

    def _admit(self, waiter: Waiter, assignment: Assignment) -> list[Release]:
        cache, queue, request = self._cache, self._queue, assignment.request
        releases = {} if request.released else releases_for(assignment)
        keep = request.released or waiter.nomination is not None
        had_hold, waiter.is_heir = waiter.hold is not None or waiter.is_heir, False
        queue.take_turn(waiter)
        queue.end_hold(waiter)
        waiter.stalled_since, waiter.failed_search = cache.now, None
        queue.leave(request.first)
        if queue.has(waiter):
            queue.wakeups.wake(waiter)
        if had_hold:
            starvation.pass_on(queue, waiter)
        for record in filter(cache.ledger.has, waiter.replaces):
            cache.remove(record)
        if request.first.placeholder and request.gang is None:
            # The loans that it called in are back, and what its quota keeps stays free by itself.
            cache.remove(request.first)
            return []
        book(assignment, releases, keep=keep)
        for key in (
            {record.gang_key for record in request.workload} if assignment.for_growth else ()
        ):
            if key in queue.lineups:
                queue.lineups[key or ""].awaits_growth = True
        return [releases[r] for r in request.workload if r in releases and not r.placeholder]

    def _sleep(self, waiter: Waiter, blocked: Blocked) -> None:
        cache, queue = self._cache, self._queue
        if waiter.nomination is not None:
            is_planned, nodes = waiter.nomination.due is not None, dict(waiter.nomination.nodes)
            flavors = {flavor for record in waiter.workload for flavor in record.flavors}
            own = next((b for b in blocked.others if set(b.request.flavors) == flavors), blocked)
            lost_right = is_planned and own.reason not in _EVICTING_COULD_HELP
            may_stay = not (own.wait or lost_right)
            if is_planned and own.reason in (Reason.BUDGET_SPENT, Reason.MEMBER_AT_MAX):
                may_stay = not self.observer.is_barred_in_the_end(waiter, waiter.nomination)
            may_clash = may_stay and blocked.request.minds_peers
            if may_clash and self.observer.oust_worse_plans(waiter, waiter.nomination):
                queue.wakeups.wake(waiter)
                return
            if not (may_stay and self.observer.keeps_its_room(waiter)):
                queue.dissolve(waiter)
                return
            if deadline.could_be_sooner(waiter, waiter.nomination, own):
                queue.dissolve(waiter)
                return
            if waiter.nomination.nodes != nodes:
                queue.wakeups.wake(waiter)
                return
        else:
            held = cache.held_from_borrowers
            starvation.consider_holding(cache, queue, waiter, blocked)
            if held is not cache.held_from_borrowers:
                # Its verdict counted other holds than there are now.
                queue.wakeups.wake(waiter)
                return
        thresholds = list(self._search_again(waiter))
        if waiter.nomination is not None:
            reasons = deadline.reasons_to_hurry(waiter.nomination, blocked)
            thresholds += ((each, Precedence.UNDER_WAY) for each in reasons)
        for each in (blocked, *blocked.others):
            precedence = (
                Precedence.LOAN if each.entitlement.beyond_share else Precedence.WITHIN_SHARE
            )
            if waiter.under_way:
                precedence = Precedence.UNDER_WAY
            thresholds += ((threshold, precedence) for threshold in each.thresholds)
            if each.reason in _EVICTING_COULD_HELP and waiter.nomination is None:
                rights = share_thresholds(each, Signal((waiter.quota, "priorities")))
                thresholds += ((threshold, Precedence.WITHIN_SHARE) for threshold in rights)
        queue.wakeups.sleep(waiter, thresholds)

    def _search_again(
        self, waiter: Waiter
    ) -> Iterator[tuple[Threshold | FailedSearch, Precedence]]:
        if (failed := waiter.failed_search) is not None:
            yield failed, Precedence.SEARCH_AGAIN
            yield from ((Signal(each), Precedence.WITHIN_SHARE) for each in failed.subjects)
        if self._queue.rejection_of(waiter):
            yield Signal(waiter.workload[0].signature), Precedence.WITHIN_SHARE

    def _count_in_best_flavor(self, waiter: Waiter, blocked: Blocked) -> bool:
        """A waiting workload counts in one flavor's request: the one that it has most right to."""
        request = blocked.request
        if request.released or waiter.nomination or not self._cache.flavors.by_name:
            return False
        moved = [(r, s.flavors) for s in request.pod_sets for r in s.pods if r.flavors != s.flavors]
        for record, flavors in moved:
            record.flavors = flavors
            self._cache.refresh(record)
        if has_moved := any(record.flavors == flavors for record, flavors in moved):
            self._queue.wakeups.wake(waiter)
        return has_moved

    def _set_apart(self, waiter: Waiter, blocked: Blocked) -> bool:
        """A rule that came after the pods were filed may be against the first of them alone."""
        queue, first = self._queue, blocked.request.first
        if waiter.together or not blocked.request.minds_peers:
            return False
        if is_stale := queue.filed[first].likeness != queue.likeness(first):
            self._cache.changes.pods[first] = None
            queue.wakeups.wake(waiter)
        return is_stale

    def _release_unmanaged(self) -> Iterator[Release]:
        cache, unmanaged = self._cache, self.observer.unmanaged
        while unmanaged:
            record = unmanaged.popitem()[0]
            is_refused = self._queue.backoff.get(record, cache.now)
            if record.state is State.GATED and not (record.is_managed or is_refused):
                record.admitted_at = cache.now
                cache.refresh(record)
                if not record.placeholder:
                    yield Release(record.pod, record.quota.name)

    def _follow_clock(self) -> Iterator[Action | None]:
        cache, queue, now = self._cache, self._queue, self._cache.now
        for key in queue.backoff.ended(now):
            cache.signal(key)
            if isinstance(key, PodRecord):
                cache.timers.set(key, now)
        for record in cache.timers.due(now):
            if record in cache.reservations and record.promised and record.promised[1] <= now:
                cache.remove(record)
                continue
            if record.start and record.start.kept_until and record.start.kept_until <= now:
                self._stop_keeping_node(record)
            cache.refresh(record)
            cache.changes.pods[record] = None
            yield from self.enforcer.insist(record, self.intake.suspects)
            yield None
        for record in self.evictor.budget_timers.due(now):
            cache.refund_budget(record)
        self.observer.observe()
        for waiter in list(queue.reviews.due(now)):
            self.preemptor.review(waiter)
        for pause in starvation.follow_clock(cache, queue):
            yield pause
            self.observer.observe()
        yield from self.enforcer.gang_timeouts(self.observer.lineups)

    def _stop_keeping_node(self, record: PodRecord) -> None:
        cache, start = self._cache, record.start
        assert start is not None
        record.start = start._replace(kept_until=None)
        info = cache.nodes.by_name.get(start.assumed_node or "")
        if (
            info
            and info.bit & cache.allowed_nodes(record)
            and record.pod.stage is Stage.UNSCHEDULABLE
            and not has_conflict(WhatIf(cache), record, info, at_once=True)
        ) and all(info.now.get(resource, 0) >= 0 for resource in footprint(record.pod.requests)):
            self._queue.reject(record)


def _reclaim_precedence(verdict: Verdict) -> Precedence:
    tier = tier_of(verdict.request, verdict.entitlement)
    if tier <= Tier.SCARCE_MIN:
        return Precedence.RECLAIM_MIN
    return Precedence.RECLAIM_SHARE if tier is Tier.SHARE else Precedence.RECLAIM_OTHER
