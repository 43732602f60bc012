"""Step 4a: look for a plan for a waiter that cannot start. This changes no books."""

import math
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from quotagate.engine.cache.pods import Clock
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle.deadline import deadline_of, reclaim_delay
from quotagate.engine.cycle.due import Due, due_of, due_of_moves
from quotagate.engine.cycle.search_budget import SearchBudget
from quotagate.engine.fit.quota import borrows_meanwhile, entitlement_of
from quotagate.engine.fit.verdict import Verdict
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.selectors import ANYWHERE
from quotagate.engine.preemption.finder import Finder, Seen
from quotagate.engine.preemption.giving_way import in_the_way
from quotagate.engine.preemption.joining import plan_to_join
from quotagate.engine.preemption.movable import Movable
from quotagate.engine.preemption.move_planner import MovePlanner, could_move_for
from quotagate.engine.preemption.obstacles import Obstacles, describe
from quotagate.engine.preemption.plans import Confirmer, Plan
from quotagate.engine.preemption.prospects import Prospects
from quotagate.engine.preemption.rules import outranked, tier_of
from quotagate.engine.preemption.search import Pausable, Steps
from quotagate.engine.preemption.timing import PROMPT, Times, Timing
from quotagate.engine.queue.holds import Hold
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.queue.wakeups import FailedSearch


class Proposal(NamedTuple):
    plan: Plan
    due: Due
    cancels: list[Nomination]


class PlanSearch:
    def __init__(self, queue: Queue) -> None:
        self._cache = queue.cache
        self._queue = queue
        self._prospects = Prospects(queue.cache)
        self._budget = SearchBudget()
        self._seen = Seen()
        # The plans of this cycle, since the last start or fact from outside.
        self._made: set[Hashable] = set()
        # How often one came up again. That takes a fault, which the checker reports.
        self.repeats = 0

    def note_fact(self) -> None:
        self._made.clear()

    def forget(self) -> None:
        """What one search saw serves the next for one cycle only."""
        self._seen = Seen()
        self._made.clear()
        self._queue.horizons.forget()

    def search(self, waiter: Waiter, verdicts: list[Verdict]) -> Pausable[Proposal | FailedSearch]:
        """`verdicts` has one for each choice of flavors. A failure is what it is to sleep on."""
        cache, first, quota = self._cache, waiter.workload[0], waiter.quota
        key = _search_key(waiter, verdicts)
        failed = self._queue.wakeups.searches.get(key) or waiter.failed_search
        if failed is None or failed.key != key:
            failed = FailedSearch(key)
        if failed.version == cache.version:
            return failed
        failed.looks = []
        had_its_turn = waiter.failed_search and waiter.failed_search.not_before <= cache.now
        if not (had_its_turn or self._budget.allows(quota, cache.now)):
            if failed.not_before <= cache.now:
                failed.not_before = self._budget.book(quota, cache.now, None)
            return failed
        version, of_moves, obstacles = cache.version, cache.moves.version, Obstacles()
        first.clock = first.clock or Clock(cache.now, None)
        steps = Steps(self._first_plan(waiter, verdicts, obstacles))
        yield from steps
        if steps.result is not None:
            if self._is_new(steps.result.plan):
                return steps.result
            self.repeats += 1
        first.clock = first.clock and first.clock.without_plan(cache.now)
        failed.version, failed.subjects = version, obstacles.subjects
        failed.is_needless = obstacles.is_needless
        if not obstacles.met_movable_pods:
            failed.looks = [self._prospects.quick_look(verdict) for verdict in verdicts]
            if any(map(could_move_for, verdicts)):
                failed.looks.append(lambda: cache.moves.version == of_moves)
        failed.obstacle = describe(obstacles, cache, self._queue.backoff)
        failed.not_before = self._budget.book(quota, cache.now, steps.count + len(verdicts))
        return failed

    def confirm_due(self, plan: Plan, gone_at: float) -> Proposal | None:
        """The plan as it stands now that it is due, if it may still evict."""
        now = self._cache.now
        timing = plan.timing._replace(due=now)
        if timing.forced_at is not None:
            timing = timing.forced_from(max(timing.forced_at, now))
        else:
            timing = timing._replace(horizon=max(timing.horizon, gone_at) + now - plan.timing.due)
        confirmer = Confirmer(
            self._queue, self._prospects, plan.tier_before, Obstacles(), is_due=True
        )
        confirmed = confirmer.confirm(plan.request, plan.draft, timing).plan
        if confirmed is None or (due := due_of(confirmed, None)).at > now:
            return None
        return self._propose(confirmed, due)

    def _is_new(self, plan: Plan) -> bool:
        """A dropped plan comes again only after a new fact, or a change in who has which right."""
        by_tier = self._cache.reservations.by_tier
        key = (
            tuple((record.pod.uid, plan.places.get(record)) for record in plan.request.workload),
            frozenset(record.pod.uid for record in plan.pods_to_evict),
            plan.joins and plan.joins.workload[0].pod.uid,
            plan.request.first.within_min_since,
            sum(len(each) for tier, each in by_tier.items() if tier < plan.tier_before),
        )
        is_new = key not in self._made
        self._made.add(key)
        return is_new

    def _first_plan(
        self, waiter: Waiter, verdicts: list[Verdict], obstacles: Obstacles
    ) -> Pausable[Proposal | None]:
        is_needless = False
        for verdict in verdicts:
            if found := (yield from self._plan_for(verdict, obstacles)):
                plan, due = found
                is_needless = True
                if _is_after_its_start_time(due, waiter):
                    # Another flavor may have quicker victims.
                    continue
                if _is_worth_holding(plan, due, waiter, self._queue):
                    return self._propose(plan, due)
                break
        if is_needless:
            # The room is coming anyway, so nothing that the search met is why it waits.
            obstacles.clear()
            obstacles.is_needless = True
            return None
        for verdict in filter(could_move_for, verdicts):
            if proposal := (yield from self._moves_for(waiter, verdict, obstacles)):
                return proposal
        return None

    def _moves_for(
        self, waiter: Waiter, verdict: Verdict, obstacles: Obstacles
    ) -> Pausable[Proposal | None]:
        request, tier = verdict.request, tier_of(verdict.request, verdict.entitlement)
        timing = Timing(due := self._cache.now + reclaim_delay(request), due + PROMPT)
        movable = Movable(request, self._queue.backoff, due)
        look = partial(self._queue.horizons.view, timing.horizon)
        found = yield from MovePlanner(request, movable).find(look)
        obstacles.met_movable_pods |= movable.met_any
        if found is None:
            if movable.spent_budgets and not obstacles.budgets_matter:
                movable.ignores_budgets = True
                if (yield from MovePlanner(request, movable).find(look)):
                    obstacles.budgets, obstacles.shield = movable.spent_budgets, None
                    obstacles.budgets_matter = True
            return None
        plan = Plan(request, found[0], [], timing, tier, tier, moves=tuple(found[1]))
        when, starts_by = due_of_moves(plan), waiter.hold and waiter.hold.starts_by
        return None if starts_by and starts_by <= when.gone_at else Proposal(plan, when, [])

    def _plan_for(
        self, verdict: Verdict, obstacles: Obstacles
    ) -> Pausable[tuple[Plan, Due] | None]:
        """It joins a plan, unless victims of its own would give it the room sooner."""
        cache, request = self._cache, verdict.request
        delay, tier = reclaim_delay(request), tier_of(request, verdict.entitlement)
        clock = request.first.clock
        since = clock.planned_since(cache.now) if clock else cache.now
        deadline = deadline_of(request) if tier <= Tier.SCARCE_MIN else None
        times = Times(delay, max(since + delay, cache.now), deadline)
        if joined := plan_to_join(request, tier, self._queue, times.due + PROMPT):
            return joined, due_of(joined, since)
        confirmer = Confirmer(self._queue, self._prospects, tier, obstacles)
        plan = yield from Finder(request, confirmer, self._seen).find(times)
        if plan is None and outranked(request, tier):
            # With their room it may lack only what nobody owes it.
            beside = confirmer._replace(tier=Tier.NONE, obstacles=Obstacles())
            plan = yield from Finder(request, beside, self._seen).find(times)
        if plan is None and obstacles.subjects and not obstacles.budgets_matter:
            unhindered = Finder(request, confirmer, self._seen).but_for_budgets(times.due)
            obstacles.budgets_matter = (yield from unhindered) is not None
        gone_at = due_of(plan, since).gone_at if plan else math.inf
        if gone_at > times.due + PROMPT:
            plan = plan_to_join(request, tier, self._queue, gone_at) or plan
        return plan and (plan, due_of(plan, since))

    def _propose(self, plan: Plan, due: Due) -> Proposal | None:
        if plan.victims and not plan.keeps_its_partners(self._queue.horizons, due.gone_at):
            return None
        cancels = [] if plan.joins else in_the_way(plan, self._queue.horizons)
        return None if cancels is None else Proposal(plan._replace(timing=due.timing), due, cancels)


def _search_key(waiter: Waiter, verdicts: list[Verdict]) -> Hashable:
    """Pods whose selectors differ, but come to the same nodes, share one search."""
    first = waiter.workload[0]
    request = verdicts[0].request
    if waiter.together or request.minds_peers or request.has_topology or first.pod.shared_claims:
        return waiter
    nodes = tuple((v.request.flavors, v.request.pod_sets[0].nodes) for v in verdicts)
    return first.signature._replace(placement=ANYWHERE), first.state, nodes, bool(first.replaces)


def _is_after_its_start_time(due: Due, waiter: Waiter) -> bool:
    starts_by = waiter.hold.starts_by if waiter.hold else None
    return starts_by is not None and due.gone_at > starts_by


def _is_worth_holding(plan: Plan, due: Due, waiter: Waiter, queue: Queue) -> bool:
    """Room that is being vacated anyway is held if the workload has the best right to it."""
    request = plan.request
    own, wide = queue.holds.binding(waiter)
    # A start time in its quota may rest on the pods that it would displace.
    is_behind_a_promise = any(hold.starts_by for hold in own)
    if plan.victims:
        return plan.is_reclaim or not is_behind_a_promise
    if request.first.win is not None:
        return True
    # It would not wait for its own room if that of an earlier start time came free first.
    would_pass = any(hold.starts_by and hold.starts_by < due.gone_at for hold in own)
    if would_pass or (own and not _fits_beside(plan, own, queue)):
        return False
    if any(a.used + need > a.max for a, need in request.needs.items()):
        return False
    if wide and (plan.tier > Tier.SHARE or borrows_meanwhile(request)):
        return False
    # Room that is promised goes to no pod that borrows anything.
    is_promised = any(hold.starts_by for hold in wide)
    borrows = is_promised and entitlement_of(request, WhatIf(queue.cache)).beyond_share
    return plan.tier < Tier.NONE and not borrows


def _fits_beside(plan: Plan, holds: list[Hold], queue: Queue) -> bool:
    view = queue.horizons.view(plan.timing.horizon, outranked(plan.request, plan.tier_before))
    return plan.fits(view.under(*(hold.room for hold in holds)))
