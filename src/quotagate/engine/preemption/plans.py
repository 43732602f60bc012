"""Finding the plan that frees a workload's room soonest, and confirming it against the books."""

import math
from collections.abc import Hashable
from itertools import filterfalse
from typing import NamedTuple

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.nodes import EVERYWHERE, Places, all_fit, place
from quotagate.engine.fit.quota import entitlement_of
from quotagate.engine.fit.request import Request, requests_of
from quotagate.engine.fit.verdict import Entitlement
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.policy import TIME_TO_STOP
from quotagate.engine.preemption.candidates import Candidates
from quotagate.engine.preemption.obstacles import Obstacles
from quotagate.engine.preemption.planner import Draft, Findings, Planner
from quotagate.engine.preemption.prospects import Prospects
from quotagate.engine.preemption.rivals import detours, stop_rivals
from quotagate.engine.preemption.rules import Rights, rights_of, tier_of
from quotagate.engine.preemption.search import Pausable
from quotagate.engine.preemption.timing import Times, Timing
from quotagate.engine.preemption.victims import Victim, VictimSet
from quotagate.engine.queue.pending import Queue

# Victims that are gone this long after the plan is due count as equally quick.
_PROMPT = 60
# Victims that are gone within this time come before quicker ones whose job may fail.
_WORTH_WAITING = 900
# A plan that loses more hours than this gives way to one that loses so many times less.
_DEAR, _FAR_LESS = 1, 4
# Pods of the owner times victims, up to which it is placed anew to see whether one can be spared.
_MOST_REPLACED = 256


class Plan(NamedTuple):
    request: Request
    places: Places
    victims: list[Victim]
    timing: Timing
    # The tier by which it passes over other nominations, and its tier once the victims are gone.
    claimed: Tier
    tier: Tier
    # When the last victim may be evicted, and when it will be gone.
    ready_at: float
    gone_at: float
    # The workload's size, in the units of its victims'.
    size: int = 1
    is_patient: bool = False
    lacked: frozenset[str] = frozenset()
    # It evicts only once disruption budgets are overruled.
    awaits_deadline: bool = False

    @property
    def is_reclaim(self) -> bool:
        """It displaces no pod of its own quota."""
        return not any(victim.candidate.own for victim in self.victims)

    def hours_lost(self, at: float) -> float:
        """Other quotas' work up to that time, as if the victims were as large as the workload."""
        victims = (victim for victim in self.victims if not victim.candidate.own)
        return sum(victim.work_at(at) for victim in victims) / self.size / 3600


class Plans:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self.prospects = Prospects(cache, queue.horizons)
        self._findings: dict[Hashable, Findings] = {}

    def forget(self) -> None:
        """What one search saw serves the next for one cycle only."""
        self._findings.clear()
        self._queue.horizons.forget()

    def find(
        self, request: Request, tier: Tier, times: Times, obstacles: Obstacles
    ) -> Pausable[Plan | None]:
        """A plan that overrules nothing; or else one that the deadline allows, if there is one."""
        if times.deadline is None:
            return (yield from self._unforced(request, tier, times.due, math.inf, obstacles))[0]
        last = first = max(times.deadline, times.due + TIME_TO_STOP)
        while True:
            plan, later = yield from self._unforced(request, tier, times.due, last, obstacles)
            if plan is None:
                plan, forced = yield from self._forced(request, tier, times, last, obstacles)
                later = min(later, forced)
            if plan is not None or later == math.inf:
                return plan
            # No deadline hurries a minimum run time, or pods that leave and owe nothing.
            if last == first:
                at_last, _ = yield from self._forced(request, tier, times, math.inf, Obstacles())
                slowest, _ = yield from self._by(request, tier, Timing(times.due), obstacles)
                if not (at_last or slowest):
                    return None
            last = max(later, first + 2 * (last - first), last + 1)

    def again(self, plan: Plan) -> Plan | None:
        """The plan as it stands now that it is due, without the victims that it can spare."""
        now = self._cache.now
        timing = plan.timing._replace(due=now)
        if timing.forced_at is not None:
            timing = timing.forced_from(max(timing.forced_at, now))
        else:
            timing = timing._replace(
                horizon=max(timing.horizon, plan.gone_at) + now - plan.timing.due
            )
        draft = _draft_of(plan)
        return self._confirm(plan.request, plan.claimed, draft, timing, Obstacles(), is_due=True)

    def _unforced(
        self, request: Request, tier: Tier, due: float, last: float, obstacles: Obstacles
    ) -> Pausable[tuple[Plan | None, float]]:
        """Rather than put a job at risk, wait a while longer for other victims."""
        plan, later = yield from self._soonest(request, tier, Timing(due, last), obstacles)
        if plan and any(v.candidate.preference.harm and not v.candidate.own for v in plan.victims):
            timing = Timing(due, min(last, due + _WORTH_WAITING), spares_fragile=True)
            version = self._cache.version
            other, _ = yield from self._soonest(request, tier, timing, Obstacles())
            if other or version == self._cache.version:
                return other or plan, later
            plan = self._confirm(request, tier, _draft_of(plan), plan.timing, obstacles)
        return plan, later

    def _soonest(
        self, request: Request, tier: Tier, limit: Timing, obstacles: Obstacles
    ) -> Pausable[tuple[Plan | None, float]]:
        """Slow victims, and slow pods that are leaving anyway, count only if no quick ones do."""
        now, last = self._cache.now, limit.horizon
        horizon, slowest = min(limit.due + _PROMPT, last), None
        while True:
            timing = limit._replace(horizon=horizon)
            plan, later = yield from self._by(request, tier, timing, obstacles)
            if plan is not None or later > last or later == math.inf:
                return plan or slowest, later
            if slowest is None:
                # No use in going step by step if even the slowest victims would not do.
                slowest, beyond = yield from self._by(request, tier, limit, obstacles)
                if slowest is None:
                    return None, beyond
            horizon = min(max(later, now + 2 * (horizon - now)), last)

    def _forced(
        self, request: Request, tier: Tier, times: Times, last: float, obstacles: Obstacles
    ) -> Pausable[tuple[Plan | None, float]]:
        """Its victims have all of their notice and their time to stop, even if that is too late."""
        due = self._cache.now + times.notice
        timing = Timing(due).forced_from(max(last - TIME_TO_STOP, due))
        plan, later = yield from self._by(request, tier, timing, obstacles)
        if plan is None and self._cache.nominations.by_readiness.first_after(timing.horizon):
            plan, _ = yield from self._by(request, tier, timing._replace(cautious=True), obstacles)
        return plan, later

    def _by(
        self, request: Request, tier: Tier, timing: Timing, obstacles: Obstacles
    ) -> Pausable[tuple[Plan | None, float]]:
        """A plan within the horizon, or else the next horizon that is worth a try."""
        later = self._cache.leaving.first_after(timing.horizon) or math.inf
        view = self._view(request, tier, timing)
        left = worthwhile(request, view, entitlement_of(request, view))
        while left:
            if (rights := left.pop(0)).displaces and (timing.forced or timing.spares_fragile):
                continue
            plan, next_horizon = yield from self._with(rights, request, tier, timing, obstacles)
            by_min = next((each for each in (rights, *left) if each.by_min), None)
            if plan and by_min and _is_dear_by_share(plan):
                rights, version = by_min._replace(share_first=False), self._cache.version
                most = sum(victim.work for victim in plan.victims) / _FAR_LESS
                other, _ = yield from self._with(rights, request, tier, timing, Obstacles(), most)
                if other and _loses_far_less(other, plan):
                    return other, later
                if version != self._cache.version:
                    plan = self._confirm(request, tier, _draft_of(plan), timing, obstacles)
            if plan:
                return plan, later
            later = min(later, next_horizon)
        return None, later

    def _with(
        self,
        rights: Rights,
        request: Request,
        tier: Tier,
        timing: Timing,
        obstacles: Obstacles,
        most_work: float = math.inf,
    ) -> Pausable[tuple[Plan | None, float]]:
        first, later, within = request.first, math.inf, EVERYWHERE
        if self.prospects.has_none(request, by_min=bool(rights.by_min)):
            return None, later
        key = (first.signature, first.gang_key, request.flavors, rights, timing, tier)
        view, rivals = self._view(request, tier, timing), list[PodRecord]()
        while True:
            is_fresh = key not in self._findings
            if is_fresh:
                candidates = self._candidates(view, request, rights, timing)
                self._findings[key] = Findings(candidates, self.prospects)
            findings, obstacles.rivals = self._findings[key], []
            draft = yield from Planner(request, view, findings, obstacles).draft(within)
            if draft and sum(victim.work for victim in draft.victims) > most_work:
                return None, later
            if plan := draft and self._confirm(request, tier, draft, timing, obstacles):
                return plan, later
            if draft and obstacles.rivals:
                rivals = rivals or obstacles.rivals
                for detour in detours(request, view, draft, within):
                    if plan := self._confirm(request, tier, detour, timing, Obstacles()):
                        return plan, later
            later = min(later, findings.candidates.next_horizon)
            # What it saw for an earlier pod may be out of date.
            del self._findings[key]
            rival = next(iter(obstacles.rivals), None)
            if rival and within & (nodes := self._cache.allowed_nodes(rival)):
                within &= ~nodes
                obstacles.last_rival = rival
            elif is_fresh:
                break
        if rivals:
            plan = yield from self._rivals_first(rights, request, tier, timing, rivals)
        return plan, later

    def _rivals_first(
        self, rights: Rights, request: Request, tier: Tier, timing: Timing, rivals: list[PodRecord]
    ) -> Pausable[Plan | None]:
        """The cheapest victims may have used up what the rivals' quotas owe, where others don't."""
        view, given = self._view(request, tier, timing), dict[PodRecord, Victim]()
        candidates = self._candidates(view, request, rights, timing)
        while not all(map(given.get, rivals)):
            for rival in filterfalse(given.get, rivals):
                if not (options := candidates.with_pod(rival)):
                    return None
                victim = Victim(options[0], options[0].choices[0], self._cache.now)
                given.update(dict.fromkeys((rival, *victim.records), victim))
            findings, obstacles = Findings(candidates, self.prospects), Obstacles()
            victims = list(dict.fromkeys(given.values()))
            planner = Planner(request, view, findings, obstacles, victims)
            if (draft := (yield from planner.draft(EVERYWHERE))) is None:
                return None
            draft = draft._replace(victims=victims + draft.victims)
            if plan := self._confirm(request, tier, draft, timing, obstacles):
                return plan
            rivals = obstacles.rivals
        return None

    def _view(self, request: Request, tier: Tier, timing: Timing) -> WhatIf:
        return self._queue.horizons.view(request, tier, timing.horizon, cautious=timing.cautious)

    def _fits_in_the_end(self, request: Request, claimed: Tier, chosen: VictimSet) -> bool:
        """Cutting a grace period short frees no room that a slower plan is waiting for."""
        view = self._queue.horizons.view(request, claimed, math.inf)
        view.remove(Load((r for r in chosen.victim_of if not r.is_terminating), held_nodes=False))
        is_short = view.lacking(request.asked)
        return not is_short and all_fit(request, view, chosen.view.placed, at_once=False)

    def _candidates(
        self, view: WhatIf, request: Request, rights: Rights, timing: Timing
    ) -> Candidates:
        return Candidates(view, self._queue.backoff, request, rights, timing)

    def _confirm(
        self,
        drafted: Request,
        claimed: Tier,
        draft: Draft,
        timing: Timing,
        obstacles: Obstacles,
        *,
        is_due: bool = False,
    ) -> Plan | None:
        """Puts the draft together again from the books as they are now, under the rules."""
        self._cache.tree.settle()
        requests = requests_of(self._cache, drafted.workload)
        request = next((each for each in requests if each.flavors == drafted.flavors), None)
        if request is None or not _is_open(request, draft.places):
            return None
        view = self._view(request, claimed, timing)
        for rights in rights_of(request, entitlement_of(request, view), view):
            candidates = self._candidates(view, request, rights, timing)
            planner = Planner(request, view, Findings(candidates, self.prospects), obstacles)
            chosen = planner.new_set(unplanned=is_due)
            _place(request, chosen, draft.places)
            if draft.lacked:
                chosen.lacks_only(draft.lacked)
            for victim in draft.victims:
                was = victim.candidate
                chosen.take_anew(victim.records, whole=was.whole_gang, spare=bool(was.elastic_in))
            chosen.spare(list(chosen.victims))
            if not (chosen.suffices() and chosen.is_permitted()):
                continue
            if timing.forced and not self._fits_in_the_end(request, claimed, chosen):
                continue
            if moved := _spare_by_moving(request, chosen):
                plan = self._confirm(request, claimed, moved, timing, obstacles, is_due=is_due)
                if plan is not None:
                    return plan
            if stop_rivals(request, chosen, self._queue.backoff) and planner.is_acceptable(chosen):
                return self._plan(request, claimed, chosen, candidates)._replace(
                    lacked=draft.lacked
                )
        return None

    def _plan(
        self, request: Request, claimed: Tier, chosen: VictimSet, candidates: Candidates
    ) -> Plan:
        entitlement, timing = entitlement_of(request, chosen.view), candidates.timing
        pods = list(chosen.victim_of)
        ready_at = min(max(map(candidates.ready_at, pods), default=timing.due), timing.horizon)
        overrules_at = timing.forced_at if timing.forced and chosen.is_shielded() else None
        awaits_deadline = overrules_at is not None and overrules_at > ready_at
        ready_at = max(ready_at, overrules_at or ready_at)
        gone = [r.pod.grace_ends or ready_at + (r.pod.grace if r.pod.node else 0) for r in pods]
        # It may also count on pods that are leaving anyway.
        gone += [self._cache.leaving.last_by(timing.horizon) or timing.due]
        gone_at = max(gone)
        return Plan(
            request,
            dict(chosen.view.placed),
            list(chosen.victims),
            timing,
            claimed,
            min(claimed, tier_of(request, entitlement)),
            ready_at,
            min(gone_at, timing.horizon) if timing.forced else gone_at,
            sum(map(candidates.size_of, request.amounts.values())),
            awaits_deadline=awaits_deadline,
        )


def worthwhile(request: Request, view: WhatIf, entitlement: Entitlement) -> list[Rights]:
    """Its rights, but for those that cannot free what the tree lacks."""
    rights = rights_of(request, entitlement, view)
    if not rights:
        return rights
    flavored, full = request.cache.tree.flavored, view.lacking(request.asked)
    if any(level in request.needs and not level.children for level in full):
        return [each for each in rights if each.displaces]
    lacking = {name for a in full for name in (a.resource, flavored.get(a.resource))}
    return [each for each in rights if each.displaces or not full or lacking & each.by_share]


def _draft_of(plan: Plan) -> Draft:
    return Draft(plan.places, plan.victims, plan.lacked)


def _is_dear_by_share(plan: Plan) -> bool:
    """Whether it loses much, nearly all of it because quotas above their share go first."""
    now = plan.request.cache.now
    by_min = [
        victim for victim in plan.victims if victim.candidate.preference.ground.only_above_min
    ]
    hours = plan.hours_lost(now)
    return hours > _DEAR and plan._replace(victims=by_min).hours_lost(now) * _FAR_LESS <= hours


def _loses_far_less(plan: Plan, than: Plan) -> bool:
    """With no victim of a higher priority."""
    now = plan.request.cache.now
    ours, theirs = (
        max((v.candidate.preference.priority for v in p.victims), default=-math.inf)
        for p in (plan, than)
    )
    return ours <= theirs and plan.hours_lost(now) * _FAR_LESS <= than.hours_lost(now)


def _is_open(request: Request, places: Places) -> bool:
    named = request.cache.nodes.named
    return all(named([places.get(r)]) & s.nodes for s in request.on_nodes for r in s.pods)


def _place(request: Request, chosen: VictimSet, places: Places) -> None:
    for pod_set in request.on_nodes:
        for record in pod_set.pods:
            chosen.place(record, places[record], pod_set.need)


def _spare_by_moving(request: Request, chosen: VictimSet) -> Draft | None:
    """Victims chosen for one node or level, or for another plan, may make room on another node."""
    victims, view = list(chosen.victims), chosen.view
    if not (view.placed and 0 < len(victims) * len(request.workload) <= _MOST_REPLACED):
        return None
    places, within = dict(view.placed), _without(chosen.obstacles.last_rival, request)
    for pod_set in request.on_nodes:
        for record in pod_set.pods:
            view.unplace(record, pod_set.need)
    better, spared = None, []
    for victim in sorted(victims, key=lambda v: (v.candidate.preference, v.work), reverse=True):
        chosen.drop(victim)
        is_needed = chosen.short_levels() or _serves_another(view, victim)
        moved = None if is_needed else place(request, view, at_once=False, within=within)
        if moved is None:
            chosen.take(victim)
        else:
            better = moved
            spared.append(victim)
    draft = Draft(better, list(chosen.victims), chosen.lacking) if better else None
    chosen.take_all(reversed(spared))
    for pod_set in request.on_nodes:
        for record in pod_set.pods:
            view.place(record, places[record], pod_set.need)
    return draft


def _serves_another(view: WhatIf, victim: Victim) -> bool:
    """With the victim back, whether another nominated workload would lose its node."""
    nodes = view.cache.nodes
    return any(
        min(view.free_on(info).values()) < 0 and any(record.nomination for record in info.pods)
        for info in nodes.each(nodes.named(victim.load.nodes))
    )


def _without(rival: PodRecord | None, request: Request) -> NodeSet:
    return ~request.cache.allowed_nodes(rival) if rival else EVERYWHERE
