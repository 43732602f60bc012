"""The scheduling cycle, from top to bottom.

It makes progress. A waiter that is examined starts, is nominated or sleeps. A sleeper wakes only
when the books or a timer say so. Only starts and nominations change the books, and neither can go
on for ever: a pod starts once, and no plan is made twice without a new fact from outside.
"""

import math
from collections.abc import Hashable, Iterator

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.deployments import rollouts_of
from quotagate.engine.cache.pods import State
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle import deadline, start_times, starvation
from quotagate.engine.cycle.admit import book, releases_for
from quotagate.engine.cycle.enforce import Enforcer, Revoker
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.cycle.find_plan import PlanSearch, Proposal
from quotagate.engine.cycle.intake import Intake
from quotagate.engine.cycle.lost_room import keeps_its_room
from quotagate.engine.cycle.observe import Observer
from quotagate.engine.cycle.preempt import Preemptor
from quotagate.engine.cycle.rollouts import as_surge
from quotagate.engine.cycle.timekeeper import Timekeeper
from quotagate.engine.fit.quota import share_thresholds
from quotagate.engine.fit.verdict import Assignment, Blocked, Signal, Threshold, Verdict
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Action, Release
from quotagate.engine.preemption.finder import worthwhile
from quotagate.engine.preemption.giving_way import ahead_of_lower_priorities
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.preemption.search import Steps
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.queue.wakeups import NOBODY, FailedSearch, Precedence

# A cycle ends after this many waiters, so that `now` does not go stale under load.
_MOST_EXAMINED = 20_000


class Cycle:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self.observer = Observer(cache, queue)
        self.evictor = Evictor(cache)
        self.intake = Intake(cache, queue, self.evictor)
        self.plan_search = PlanSearch(queue)
        self.preemptor = Preemptor(queue, self.plan_search, self.evictor)
        self.enforcer = Enforcer(cache, queue, self.evictor)
        self._revoker = Revoker(cache, queue, self.evictor)
        self._timekeeper = Timekeeper(
            queue, self.observer, self.preemptor, self.enforcer, self.intake, self.evictor
        )
        self._version_decided = -1
        # The flavors that each waiting workload has turned to in this cycle.
        self._turned_to: set[Hashable] = set()

    def run(self) -> Iterator[Action | None]:
        cache, queue, observer = self._cache, self._queue, self.observer
        if self.intake.in_charge_since is None:
            self.intake.in_charge_since = cache.now
        self._turned_to.clear()
        # 1. Observe: deadlines that have passed, and all that has changed.
        yield from self._timekeeper.follow_clock()
        observer.observe()
        if observer.unmanaged:
            yield from self._release_unmanaged()
        queue.wakeups.follow_clock()
        if cache.moves.steps:
            self.preemptor.mover.follow_steps()
            observer.observe()
        if queue.awaiting_nodes:
            yield from observer.node_requests.follow()
            observer.observe()
        if self.preemptor.due:
            yield from self._evict_due()
        # 2. Order: by precedence, then by their quota's turn, then by priority and age.
        for _ in range(_MOST_EXAMINED):
            if (head := queue.wakeups.next()) is None:
                break
            # 3. Admit it, or 4. nominate it, or let it sleep.
            yield from self._examine(*head)
            yield None
            observer.observe()
            if queue.awaiting_nodes:
                # A node that has just come is theirs, whoever is next.
                yield from observer.node_requests.follow()
                observer.observe()
        # 5. Evict: for the plans that have no delay, and to enforce limits.
        self._version_decided = cache.version
        if self.preemptor.due:
            yield from self._evict_due()
        self.plan_search.forget()
        if self.intake.ungated:
            yield from self.intake.ungated.evict_rivals()
        if self.intake.suspects:
            yield from self.enforcer.over_max(self.intake.suspects)
        if cache.limited.entries:
            yield from self.enforcer.run_time_limits()
        yield from self.enforcer.drain(observer.to_drain)
        yield from observer.overstays.evict_due(self.evictor)
        yield from observer.stock_outs.evict_due(self.evictor)
        yield from self._revoker.sweep()

    def admit_only(self) -> None:
        """Steps 1 to 3. Whoever could reclaim sleeps as if its search were still to come."""
        self._turned_to.clear()
        self.observer.observe()
        while head := self._queue.wakeups.next():
            waiter, precedence = head
            verdict = self._verdict(waiter)
            if not (isinstance(verdict, Blocked) and self._has_another_try(waiter, verdict)):
                may_reclaim = self._worth_a_search(waiter, verdict)
                waiter.failed_search = FailedSearch(waiter) if may_reclaim else None
                self._start_or_sleep(waiter, verdict, precedence)
            self.observer.observe()

    @property
    def has_work(self) -> bool:
        observer, is_under_way = self.observer, self.preemptor.due or self._cache.moves.steps
        return bool(
            self._queue.wakeups.may_have_next
            or observer.has_news
            or observer.unmanaged
            or self.intake.suspects
            or (observer.to_drain and not self.enforcer.is_pausing)
            or (is_under_way and self._cache.version != self._version_decided)
        )

    @property
    def next_deadline(self) -> float | None:
        queue = self._queue
        deadlines = (
            self._cache.timers.next,
            self._cache.outages.timers.next,
            self._cache.reservations.timers.next,
            queue.gang_timers.next,
            queue.backoff.timers.next,
            queue.holds.timers.next,
            queue.wakeups.search_timers.next,
            self.evictor.budget_timers.next,
            self.preemptor.mover.timers.next,
            self.enforcer.next_deadline,
            self.observer.overstays.timers.next,
            self.observer.stock_outs.timers.next,
            self.observer.node_requests.timers.next,
            self._revoker.next_sweep,
        )
        return min((time for time in deadlines if time is not None), default=None)

    def is_idle(self) -> bool:
        """Whether every waiting workload has been offered the room that there is."""
        self.observer.observe()
        is_due = (self.observer.node_requests.timers.next or math.inf) <= self._cache.now
        return self._queue.wakeups.first_precedence() == NOBODY and not is_due

    def stand_down(self) -> None:
        cache, queue = self._cache, self._queue
        self.intake.in_charge_since = None
        for waiter in [each for waiters in queue.waiters.values() for each in waiters.values()]:
            queue.dissolve(waiter)
        self.preemptor.mover.forget_steps()
        self.observer.node_requests.forget()
        for record in list(cache.ledger.records.values()):
            record.clock = record.within_min_since = None
            if record.state is State.RELEASED and record not in cache.assumed:
                cache.take_back_release(record)

    def _evict_due(self) -> Iterator[Action | None]:
        for eviction in self.preemptor.evict_due():
            yield eviction
            if eviction is None:
                self.observer.observe()

    def _examine(self, waiter: Waiter, precedence: Precedence) -> Iterator[Action | None]:
        queue = self._queue
        queue.reconsidered.add(waiter.quota.name)
        verdict = self._verdict(waiter)
        if isinstance(verdict, Blocked) and self._has_another_try(waiter, verdict):
            return
        worth_a_search = self._worth_a_search(waiter, verdict)
        if waiter.nomination is None:
            deadline.follow_min(self._cache, waiter, worth_a_search)
        if not worth_a_search:
            waiter.failed_search = None
            yield from self._start_or_sleep(waiter, verdict, precedence)
            return
        wanted = _reclaim_precedence(worth_a_search[0])
        # Or the pods that a starving workload's plan kept out would pass while it is made again.
        is_next = precedence >= wanted or self._had_a_plan_and_starves(waiter)
        if is_next or not queue.wakeups.defer(waiter, wanted):
            yield from self._search(waiter, verdict, worth_a_search, precedence)

    def _verdict(self, waiter: Waiter) -> Verdict:
        if waiter.workload[0].pod.deployment and waiter.nomination is None:
            return as_surge(self._queue, waiter)
        return self._queue.verdict(waiter)

    def _had_a_plan_and_starves(self, waiter: Waiter) -> bool:
        cache, clock = self._cache, waiter.workload[0].clock
        return bool(clock and clock.planned and clock.is_starving(cache.now, cache.policy))

    def _has_another_try(self, waiter: Waiter, blocked: Blocked) -> bool:
        """Each of these mends what made the verdict out of date, and wakes the waiter."""
        return (
            self._count_in_best_flavor(waiter, blocked)
            or self._set_apart(waiter, blocked)
            or self.observer.lineups.restarts.give_way(waiter, blocked)
        )

    def _search(
        self, waiter: Waiter, verdict: Verdict, choices: list[Verdict], precedence: Precedence
    ) -> Iterator[Action | None]:
        queue, version = self._queue, self._cache.version
        search = Steps(self.plan_search.search(waiter, choices))
        for pause in search:
            yield pause
            self.observer.observe()
            if not queue.has(waiter) or waiter.buckets:
                # It has left, or has been woken and is examined anew.
                return
            if waiter.workload != verdict.request.workload:
                queue.wakeups.wake(waiter)
                return
        if isinstance(search.result, Proposal):
            yield from self.preemptor.nominate(waiter, search.result)
            return
        waiter.failed_search = search.result
        if version != self._cache.version:
            verdict = queue.verdict(waiter)
        yield from self._start_or_sleep(waiter, verdict, precedence)

    def _start_or_sleep(
        self, waiter: Waiter, verdict: Verdict, precedence: Precedence
    ) -> list[Release]:
        queue = self._queue
        if isinstance(verdict, Blocked):
            self._sleep(waiter, verdict)
        elif verdict.request.released and (verdict.for_growth or not verdict.nodes):
            # It is up to the autoscaler. If no node comes, the pod is filed again as overdue.
            queue.wakeups.sleep(waiter, list(self._search_again(waiter)))
        elif not (
            self._must_wait_its_turn(waiter, verdict, precedence)
            or self.preemptor.awaits_landings(waiter, verdict)
        ):
            return self._admit(waiter, verdict)
        return []

    def _worth_a_search(self, waiter: Waiter, verdict: Verdict) -> list[Verdict]:
        """The choices of flavor for which a search for victims is worth making."""
        queue = self._queue
        if waiter.nomination is not None or waiter.is_doomed or waiter.has_room_reserved:
            return []
        if isinstance(verdict, Assignment):
            choices = queue.instead_of_growth(waiter, verdict) if verdict.for_growth else []
        else:
            choices = [verdict, *verdict.others]
        options: list[Verdict] = [each for each in choices if each.reason in FOR_LACK_OF_ROOM]
        if options and queue.rejection_of(waiter):
            return []
        options = [ahead_of_lower_priorities(each) for each in options]
        return [each for each in options if worthwhile(each.request, each.view, each.entitlement)]

    def _must_wait_its_turn(self, waiter: Waiter, fits: Assignment, now: Precedence) -> bool:
        """A loan comes last. So does a pod that would pass a loan of higher priority."""
        if now is Precedence.LOAN or waiter.under_way:
            return False
        is_last = fits.entitlement.beyond_share or self._queue.is_behind_a_loan(waiter)
        return bool(is_last) and self._queue.wakeups.defer(waiter, Precedence.LOAN)

    def _admit(self, waiter: Waiter, assignment: Assignment) -> list[Release]:
        cache, queue, request = self._cache, self._queue, assignment.request
        asks_for_nodes = self.observer.node_requests.is_for(assignment)
        releases = {} if request.released or asks_for_nodes else releases_for(assignment)
        # A winner's nomination may have run out at the very moment that its room came free.
        keep = request.released or waiter.nomination is not None or request.first.win is not None
        if not request.first.placeholder:
            self.plan_search.note_fact()
        queue.take_turn(waiter)
        queue.end_hold(waiter)
        waiter.stalled_since, waiter.failed_search = cache.now, None
        queue.leave(request.first)
        if queue.has(waiter):
            queue.wakeups.wake(waiter)
        start_times.offer_to_the_next(queue, request.first)
        if cache.moves.steps:
            cache.moves.take_over(request.workload, waiter.replaces)
        for record in filter(cache.ledger.has, waiter.replaces):
            cache.remove(record)
        if request.first.calls_in_loans:
            self.observer.windows.reserve(assignment)
            return []
        if asks_for_nodes:
            self.observer.node_requests.ask(assignment)
        else:
            book(assignment, releases, keep=keep)
        if assignment.for_growth:
            for record in request.workload:
                if lineup := queue.lineups.get(record.gang_key or ""):
                    lineup.awaits_growth = True
        return [releases[r] for r in request.workload if r in releases and not r.placeholder]

    def _sleep(self, waiter: Waiter, blocked: Blocked) -> None:
        cache, queue = self._cache, self._queue
        if waiter.nomination is None and self._asks_for_fewer_nodes(waiter):
            return
        if waiter.nomination is None:
            held = cache.reservations.against_borrowers
            starvation.consider_holding(queue, waiter, blocked)
            if held is not cache.reservations.against_borrowers:
                # Its verdict counted other holds than there are now.
                queue.wakeups.wake(waiter)
        elif not self._stands(waiter, waiter.nomination, blocked):
            queue.dissolve(waiter)
            return
        if waiter.buckets:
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
            if each.reason in FOR_LACK_OF_ROOM and waiter.nomination is None:
                rights = share_thresholds(each, Signal((waiter.quota, "priorities")))
                thresholds += ((threshold, Precedence.WITHIN_SHARE) for threshold in rights)
        queue.wakeups.sleep(waiter, thresholds)

    def _asks_for_fewer_nodes(self, waiter: Waiter) -> bool:
        """For a window whose search has failed. Its placeholders are replaced by others."""
        first, windows = waiter.workload[0], self.observer.windows
        return first.calls_in_loans and waiter.has_no_plan_to_come and windows.ask_for_less(first)

    def _stands(self, waiter: Waiter, nomination: Nomination, blocked: Blocked) -> bool:
        own = next((each for each in blocked.others if each.request.has_its_flavors), blocked)
        if own.wait or (nomination.is_planned and own.reason not in FOR_LACK_OF_ROOM):
            return False
        if nomination.is_planned and not nomination.plan.victims_left:
            return False
        if not keeps_its_room(self._queue, nomination):
            return False
        return not deadline.could_be_sooner(waiter, nomination, own)

    def _search_again(
        self, waiter: Waiter
    ) -> Iterator[tuple[Threshold | FailedSearch, Precedence]]:
        if (failed := waiter.failed_search) is not None:
            yield failed, Precedence.SEARCH_AGAIN
            yield from ((Signal(each), Precedence.WITHIN_SHARE) for each in failed.subjects)
        if waiter.workload[0].pod.deployment:
            yield Signal(rollouts_of(waiter.quota)), Precedence.WITHIN_SHARE
        if self._queue.rejection_of(waiter):
            yield Signal(waiter.workload[0].signature), Precedence.WITHIN_SHARE

    def _count_in_best_flavor(self, waiter: Waiter, blocked: Blocked) -> bool:
        """A waiting workload counts in one flavor's request: the one that it has most right to."""
        request = blocked.request
        if request.released or waiter.nomination or not self._cache.flavors.by_name:
            return False
        moved = [(r, s.flavors) for s in request.pod_sets for r in s.pods if r.flavors != s.flavors]
        # Its own request moves the shares that it chooses by, so the other can always look better.
        choice = (request.first, *(pod_set.flavors for pod_set in request.pod_sets))
        if not moved or choice in self._turned_to:
            return False
        self._turned_to.add(choice)
        for record, flavors in moved:
            self._cache.count_in_flavors(record, flavors)
        if has_moved := any(record.flavors == flavors for record, flavors in moved):
            self._queue.wakeups.wake(waiter)
        return has_moved

    def _set_apart(self, waiter: Waiter, blocked: Blocked) -> bool:
        """A rule that came after the pods were filed may be against the first of them alone."""
        queue, first = self._queue, blocked.request.first
        if waiter.together or not blocked.request.minds_peers:
            return False
        if is_stale := queue.filed[first].likeness != queue.likeness(first):
            if waiter.hold:
                queue.narrow_to_first(waiter)
            else:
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


def _reclaim_precedence(verdict: Verdict) -> Precedence:
    tier = tier_of(verdict.request, verdict.entitlement)
    if tier <= Tier.SCARCE_MIN:
        return Precedence.RECLAIM_MIN
    return Precedence.RECLAIM_SHARE if tier is Tier.SHARE else Precedence.RECLAIM_OTHER
