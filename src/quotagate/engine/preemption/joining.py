"""A workload that the surplus of another's plan would serve joins that plan, and evicts nobody."""

from collections.abc import Iterator

from quotagate.engine.cache.accounts import ByAccount
from quotagate.engine.cache.claims import sharing
from quotagate.engine.cache.credit import Freed
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.admission import fits_later
from quotagate.engine.fit.nodes import place
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.preemption.plans import Plan
from quotagate.engine.preemption.rules import outranked
from quotagate.engine.preemption.timing import Timing
from quotagate.engine.queue.pending import Queue


def plan_to_join(request: Request, tier: Tier, queue: Queue, by: float) -> Plan | None:
    """The oldest of those whose room is free by that time."""
    cache = request.cache
    if not cache.reservations.with_surplus:
        return None
    books = WhatIf(cache)
    short = books.lacking(request.asked)
    lacks_nodes = place(request, books, at_once=False) is None
    if not (short or lacks_nodes):
        return None
    # It can cancel those that it outranks, and so have their victims for itself.
    barred = {*outranked(request, tier), *_freeing_its_claims(request)}
    barred.update(_behind_its_hold(request, queue))
    for nomination in cache.reservations.with_surplus:
        surplus = nomination.surplus
        if surplus is None or nomination.ready_at > by or nomination in barred:
            continue
        if (lacks_nodes and not _frees_a_place(surplus, request)) or not _covers(surplus, short):
            continue
        view = queue.horizons.view(nomination.ready_at)
        view.use_surplus(nomination)
        places = None if view.lacking(request.asked) else place(request, view, at_once=False)
        (in_the_end := WhatIf(cache)).use_surplus(nomination)
        if places is not None and fits_later(request, in_the_end, places):
            timing = Timing(nomination.due, nomination.ready_at)
            return Plan(request, places, [], timing, tier, tier, joins=nomination)
    return None


def _behind_its_hold(request: Request, queue: Queue) -> Iterator[Nomination]:
    """Joining ends its hold. Such a workload would then start in that room, and drop its plan."""
    if (filed := queue.filed.get(request.first)) and filed.waiter.hold:
        own = request.cache.reservations.by_quota.get(request.quota, ())
        yield from (each for each in own if each.workload[0].order > request.first.order)


def _freeing_its_claims(request: Request) -> Iterator[Nomination | None]:
    """It would take such a claim over, and so keep the devices that the plan is after."""
    for record in request.workload:
        for claim in record.pod.shared_claims:
            bearer = request.cache.claims.bearer(sharing(record, claim))
            yield bearer.victim_of if bearer else None


def _frees_a_place(surplus: Freed, request: Request) -> bool:
    return any(
        info.bit & pod_set.nodes
        and all(free.get(r, 0) + info.later.get(r, 0) >= n for r, n in pod_set.need.items())
        for info, free in surplus.nodes.items()
        for pod_set in request.on_nodes
    )


def _covers(surplus: Freed, short: ByAccount) -> bool:
    return all(
        sum(amount for account, amount in surplus.charge.items() if level in account.levels) >= gap
        for level, gap in short.items()
    )
