"""A search leaves out every nomination that it outranks. Only those in its way are cancelled."""

import math
from bisect import bisect_left

from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.fit.horizon import Horizons
from quotagate.engine.fit.quota import entitlement_of
from quotagate.engine.fit.verdict import Verdict
from quotagate.engine.preemption.plans import Plan
from quotagate.engine.preemption.rules import outranked, tier_of


def ahead_of_lower_priorities(verdict: Verdict) -> Verdict:
    """With the rights that it has once it has passed those plans in its own quota."""
    request = verdict.request
    own = request.cache.reservations.by_quota.get(request.quota, ())
    passed = [each for each in own if each.is_planned and each.priority < request.priority]
    while passed and not request.first.calls_in_loans:
        (view := verdict.view.under()).lift(*passed)
        entitlement = entitlement_of(request, view)
        tier = tier_of(request, entitlement)
        if all(each.tier >= tier for each in passed):
            return verdict._replace(view=view, entitlement=entitlement)
        # A better tier comes first whatever its priority, or plans could cancel in a circle.
        passed = [each for each in passed if each.tier >= tier]
    return verdict


def in_the_way(plan: Plan, horizons: Horizons) -> list[Nomination] | None:
    """The last in the table's order that will do. None if the plan does not fit even then."""
    cache, horizon = plan.request.cache, plan.timing.horizon
    # Its room must be there when it is promised, and still once the slowest pods have gone.
    times = (horizon, math.inf) if cache.leaving.first_after(horizon) else (math.inf,)

    def fits_without(cancelled: list[Nomination]) -> bool:
        return all(plan.fits(horizons.view(time, cancelled)) for time in times)

    needed = _with_the_same_pods(plan)
    if fits_without(needed):
        return needed
    others = [each for each in outranked(plan.request, plan.tier_before) if each not in needed]
    others.sort(key=lambda each: each.order(cache.now), reverse=True)
    # The shortest run of them that makes room ends in one that must go. Then look before that.
    while not fits_without(needed):
        runs = range(len(others) + 1)
        length = bisect_left(runs, True, key=lambda n: fits_without(needed + others[:n]))
        if length > len(others):
            return None
        needed.append(others[length - 1])
        del others[length - 1 :]
    return needed


def _with_the_same_pods(plan: Plan) -> list[Nomination]:
    """Those that would evict one of its victims, are for one, or would keep one's claim in use."""
    victims, claims = plan.pods_to_evict, plan.request.cache.claims
    sharers = (other for record in victims for other in claims.next_users(record))
    found = (each for r in (*victims, *sharers) for each in (r.victim_of, r.nomination))
    return [each for each in dict.fromkeys(found) if each]
