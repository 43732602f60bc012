"""A right to evict depends on the quota's usage, so later pods could keep taking it away."""

import math
from collections.abc import Iterator

from quotagate.engine.cache.accounts import summed_upward
from quotagate.engine.cache.pods import charge_of
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.shares import floor, runtime
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.quota import tied_units
from quotagate.engine.fit.verdict import Assignment, BelowShare, Blocked, Signal, Threshold, Verdict
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.wording import named_pod
from quotagate.engine.queue.waiters import Waiter


def unless_it_spoils_a_plan(waiter: Waiter, fits: Assignment) -> Verdict:
    """It waits out the plan of a starving workload that is ahead of it in its quota."""
    if waiter.under_way:
        return fits
    for plan in fits.request.cache.reservations.by_quota.get(waiter.quota, ()):
        has_a_right = plan.is_planned and plan.tier < Tier.NONE
        if has_a_right and _is_starving_ahead(plan, fits) and _loses_its_right(plan, fits):
            holder = plan.workload[0].pod
            text = ("what is left of its quota's share is held for ", named_pod(holder))
            wait = Wait(Reason.ROOM_HELD, text, holder=holder)
            return Blocked(*fits[:3], Reason.QUEUED, (Signal(plan), *_more_share(fits)), wait=wait)
    return fits


def _more_share(fits: Assignment) -> Iterator[Threshold]:
    """There may be enough for both once its quota uses less, or its share grows."""
    request = fits.request
    yield Signal(request.quota)
    for level in request.asked:
        if level.parent and level.is_shared:
            yield BelowShare(level, runtime(level) - level.staying + 1)


def _is_starving_ahead(plan: Nomination, fits: Assignment) -> bool:
    cache, first = fits.request.cache, plan.workload[0]
    has_waited = first.clock and first.clock.is_starving(cache.now, cache.policy)
    return bool(has_waited) and first.order < fits.request.first.order


def _loses_its_right(plan: Nomination, fits: Assignment) -> bool:
    """A flavor's min may cover the later pod, and not the plan."""
    request, view, flavored = fits.request, fits.view, fits.request.cache.tree.flavored
    needed = charge_of(plan.workload)
    for account in needed.keys() & request.needs.keys():
        is_flavor, usage = account.resource in flavored, view.usage_of(account)
        if plan.tier is Tier.FLAVOR_MIN:
            bound = floor(account) if is_flavor else math.inf
        elif is_flavor:
            # It may rest on its share of the flavor, if it is within that.
            rests_on_it = plan.tier > Tier.SCARCE_MIN and usage <= runtime(account)
            bound = runtime(account) if rests_on_it else math.inf
        elif plan.tier <= Tier.SCARCE_MIN:
            bound = min(runtime(account), account.min)
        else:
            bound = runtime(account)
        if usage + request.needs[account] > bound:
            return True
    by_share = plan.tier > Tier.SCARCE_MIN
    return by_share and not summed_upward(needed).keys().isdisjoint(tied_units(request, view))
