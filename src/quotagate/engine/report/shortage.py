"""Why a blocked workload cannot start: the cause, and what its user can do about it."""

from collections.abc import Iterable

from quotagate.engine.cache.accounts import Account, summed_upward
from quotagate.engine.cache.nodes import fits
from quotagate.engine.cache.pods import PodRecord, Workload, charge_of
from quotagate.engine.cache.reservations import Reservation
from quotagate.engine.cache.shares import floor, runtime
from quotagate.engine.cache.window_nodes import WindowRoom
from quotagate.engine.fit.growth import could_grow
from quotagate.engine.fit.quota import borrows_meanwhile, tied_units
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Blocked
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amount, format_amount, total
from quotagate.engine.model.decisions import Binds, Limit, Reason, Wait
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.wording import (
    Private,
    Text,
    named_placeholder,
    named_pod,
    nodes_are_out,
)
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.report.nodes import fragmented, kept_off, no_node, no_partner

_WHEN_OTHERS_END = "it starts when other pods end"
_WHEN_ITS_OWN_END = "it starts when other pods of its quota end"


def shortage(queue: Queue, waiter: Waiter, blocked: Blocked) -> Wait:
    """Its text is a cause, to follow what the workload waits for."""
    reason, limits, request = blocked.reason, blocked.limits, blocked.request
    obstacle = waiter.failed_search.obstacle if waiter.failed_search else None
    match reason:
        case Reason.NEVER_FITS:
            return _never_fits(blocked)
        case Reason.NON_PREEMPTIBLE_OVER_MIN:
            cause = f"non-preemptible pods must fit within {_limit(limits[0])}"
            return Wait(reason, cause, limits, advice="make it preemptible, or wait for such pods")
        case Reason.MEMBER_AT_MAX:
            member = next(name for quota, name in waiter.members if quota.name == limits[0].quota)
            cause = f"member {member!r} has too little left of {_limit(limits[0])}"
            cause += ", beside what is held for its earlier workload" if limits[0].held else ""
            return Wait(reason, cause, limits, advice="it starts when that member's other pods end")
        case Reason.AT_MAX:
            return _at_own_max(blocked, obstacle)
    if obstacle is None and (stall := _why_no_surge(waiter, blocked)):
        return _stalled(request.first.pod, stall, limits, "make room in its quota")
    if obstacle is not None:
        return obstacle._replace(limits=limits, advice=obstacle.advice or _WHEN_OTHERS_END)
    if request.needs_partners and (missing := no_partner(request, blocked.view)):
        return Wait(
            Reason.NO_NODE, missing, advice="it starts when a pod that it must be near runs"
        )
    by_peers = reason is Reason.NO_NODE and request.minds_peers
    if by_peers and (rules := kept_off(request, blocked.view)):
        return Wait(reason, rules, advice=_about_evictions(queue, waiter, blocked))
    if holder := _holder(queue, waiter, blocked):
        return _held_for(holder, blocked)
    if blocked.entitlement.beyond_share and reason is not Reason.NO_NODE:
        return _over_share(blocked)
    advice = _about_evictions(queue, waiter, blocked)
    if reason is Reason.NO_NODE:
        cause = no_node(request, even_empty=False)
        return Wait(reason, cause, fragmented=fragmented(request), advice=advice)
    reason = Reason.RECLAIM_OFF if queue.cache.policy.reclaim == "off" else Reason.NO_ROOM
    return Wait(reason, _too_little(limits), limits, advice=advice)


def _limit(limit: Limit) -> str:
    whose = f"quota {limit.quota}'s {limit.kind}" if limit.quota else "the capacity"
    amount, flavor = (
        format_amount(limit.resource, limit.limit),
        limit.resource.removeprefix(FLAVOR_PREFIX),
    )
    return f"{whose} of {amount}" + (f" for flavor {flavor}" if flavor != limit.resource else "")


def _too_little(limits: tuple[Limit, ...]) -> str:
    return f"too little is left of {_limit(limits[0])}" if limits else "too little is free"


def _never_fits(blocked: Blocked) -> Wait:
    wait, request = _too_large(blocked), blocked.request
    nodes, away = request.cache.nodes, request.cache.outages.unavailable
    could_help = away and all(limit.kind == "capacity" for limit in blocked.limits)
    if could_help and any(nodes.large_enough(s.need) & nodes.named(away) for s in request.on_nodes):
        advice = "some nodes are cordoned or not ready, and it may fit once they are back"
        return wait._replace(advice=advice)
    return wait


def _too_large(blocked: Blocked) -> Wait:
    if not blocked.limits:
        request, advice = blocked.request, "change the pod, or ask an admin for such a node"
        if request.needs_a_domain and any(could_grow(request, s) for s in request.on_nodes):
            advice = (
                "no autoscaler is known to add them in one domain, so make the topology preferred"
            )
        return Wait(blocked.reason, no_node(request, even_empty=True), advice=advice)
    limit = blocked.limits[0]
    if limit.kind == "min":
        cause = f"non-preemptible pods must fit within {_limit(limit)}"
        advice = "make it preemptible, or ask an admin for a higher min"
    else:
        cause = f"that is more than {_limit(limit)}"
        advice = "ask for less, or ask an admin for more"
        if limit.resource in blocked.request.cache.nodes.repriced:
            advice = "select only nodes whose cards are shared, " + advice
    return Wait(blocked.reason, cause, blocked.limits, advice=advice)


def _at_own_max(blocked: Blocked, obstacle: Wait | None) -> Wait:
    request, pod = blocked.request, blocked.request.first.pod
    own = {account.quota for account in request.needs}
    limits = tuple(limit for limit in blocked.limits if limit.quota in own)
    cause = _too_little(limits)
    if _is_rolling_out(request):
        return _stalled(pod, cause, limits, "ask an admin for a higher max")
    cause += ", beside what is held for other pods" if limits and limits[0].held else ""
    advice = f"{_WHEN_ITS_OWN_END}, or when an admin raises the max"
    if any(account.terminating for account in request.needs):
        advice = "its quota's terminating pods count until they are gone"
    if obstacle is None:
        return Wait(Reason.AT_MAX, cause, limits, advice=advice)
    both = (f"{cause}, and ", obstacle.text)
    return obstacle._replace(
        reason=Reason.AT_MAX, text=both, limits=limits, due=None, advice=advice
    )


def _is_rolling_out(request: Request) -> bool:
    first = request.first
    return any(
        other.is_admitted and not other.is_terminating and other.pod.owner != first.pod.owner
        for other in request.cache.deployments.replicas_of(first)
        if other.pod.created <= first.pod.created
    )


def _stalled(pod: Pod, cause: Text, limits: tuple[Limit, ...], cure: str) -> Wait:
    deployment = Private(pod.namespace, f"Deployment {pod.deployment}", "its Deployment")
    text = (cause, ", and the old pods of ", deployment, " may wait for this one")
    advice = f"set maxUnavailable to 1 or more, or {cure}"
    return Wait(Reason.ROLLOUT_STALLED, text, limits, advice=advice)


def _why_no_surge(waiter: Waiter, blocked: Blocked) -> str | None:
    """For a pod that lacks room below its max. None while its rollout may yet go on."""
    request = blocked.request
    cache, first = request.cache, request.first
    if request.released or not _is_rolling_out(request):
        return None
    if cause := cache.deployments.why_no_surge(first, cache.now):
        return f"no room is taken back for it, since {cause}"
    is_final = first.replaces and waiter.has_no_plan_to_come
    return "no borrower's room can be taken back for it" if is_final else None


def _over_share(blocked: Blocked) -> Wait:
    over = blocked.entitlement.beyond_share
    shares = [_share_limit(blocked.request, account, gap) for account, gap in over.items()]
    lacking = blocked.limits[0].resource if blocked.limits else ""
    lacking = blocked.request.cache.tree.flavored.get(lacking, lacking)
    # The message names the first, so that is best the resource that cannot be borrowed.
    shares.sort(key=lambda share: share.resource != lacking)
    share = format_amount(shares[0].resource, shares[0].limit)
    rest = "nothing is lent here"
    if blocked.limits:
        little = "too little" if lacking == shares[0].resource else f"too little {lacking}"
        rest = f"{little} is left of {_limit(blocked.limits[0])} to borrow"
    if rooms := blocked.request.cache.window_nodes.against(blocked.request.first):
        rest = f"a window of quota {rooms[0].quota.name} keeps nodes free"
    cause = f"that is beyond quota {shares[0].quota}'s share of {share}, and {rest}"
    advice = _scaled_min(over, len(blocked.request.cache.outages.out)) or _WHEN_OTHERS_END
    return Wait(Reason.OVER_SHARE, cause, (*shares, *blocked.limits), advice=advice)


def _share_limit(request: Request, account: Account, gap: Amount) -> Limit:
    share = runtime(account) if request.cache.policy.enforce_runtime else account.max
    taken, asked = share + gap - request.needs[account], request.needs[account]
    held = max(taken - account.used, 0)
    return Limit("runtime", account.quota, account.resource, share, taken, asked, held)


def _scaled_min(accounts: Iterable[Account], nodes_out: int) -> str | None:
    """If the quota gets less than its min: the level at which mins were scaled."""
    for account in accounts:
        scaled = [level for level in account.levels if floor(level) < level.min]
        parent = scaled[-1].parent if scaled else None
        if parent and runtime(account) < min(account.min, account.want):
            whole = f"quota {parent.quota}'s runtime" if parent.quota else "the capacity"
            own, left = (format_amount(account.resource, n) for n in (account.min, floor(account)))
            out = f" while {nodes_are_out(nodes_out)}" if nodes_out else ""
            return f"its min of {own} is scaled to {left}, since the mins exceed {whole}{out}"
    return None


def _held_for(holder: PodRecord, blocked: Blocked) -> Wait:
    name = named_placeholder(holder.pod) if holder.placeholder else named_pod(holder.pod)
    cause: Text = ("the room that is free is held for ", name)
    if holder.calls_in_loans and holder.quota in blocked.request.quota.path:
        cause = f"the loans that quota {holder.quota.name} calls in are not back yet"
    advice = "it starts when more room comes free"
    return Wait(Reason.ROOM_HELD, cause, blocked.limits, holder=holder.pod, advice=advice)


def _holder(queue: Queue, waiter: Waiter, blocked: Blocked) -> PodRecord | None:
    """Whose held room is what keeps this one out."""
    cache, request = queue.cache, blocked.request
    if window := _own_window(blocked):
        return window
    if blocked.reason not in (Reason.ROOM_HELD, Reason.NO_NODE):
        return None
    if window := cache.window_nodes.in_the_way_of(request.first):
        return window
    own, wide = queue.holds.binding(waiter)
    is_loan = blocked.entitlement.beyond_share or borrows_meanwhile(request)
    holds = [*own, *(wide if is_loan else ())]
    binding = [(hold.waiter.workload, hold) for hold in holds]
    binding += [
        (tuple(each.nodes), each)
        for each in cache.reservations
        if each.binds is Binds.EVERYONE and not isinstance(each, WindowRoom)
        if next(iter(each.nodes)) not in waiter.replaces
    ]
    for workload, reservation in binding:
        if _is_in_the_way(workload, reservation, blocked):
            return workload[0]
    return None


def _own_window(blocked: Blocked) -> PodRecord | None:
    """The placeholder that calls in its quota's loans, if that alone puts it beyond its share."""
    beyond, request = blocked.entitlement.beyond_share, blocked.request
    for nomination in request.cache.reservations.by_quota.get(request.quota, ()) if beyond else ():
        first = nomination.workload[0]
        held = total(each.amounts for each in nomination.workload if each.calls_in_loans)
        if all(gap <= held.get(account.resource, 0) for account, gap in beyond.items()):
            return first
    return None


def _is_in_the_way(workload: Workload, reservation: Reservation, blocked: Blocked) -> bool:
    request, nodes = blocked.request, blocked.request.cache.nodes
    if workload[0].is_admitted and not workload[0].nomination:
        # It is charged, and on its way to its node.
        return False
    if full := {(limit.quota, limit.resource) for limit in blocked.limits}:
        return any((a.quota, a.resource) in full for a in summed_upward(charge_of(workload)))
    held = nodes.named(reservation.nodes.values())
    return any(
        fits(pod_set.need, info.now)
        for pod_set in request.on_nodes
        for info in nodes.each(held & pod_set.nodes)
    )


def _about_evictions(queue: Queue, waiter: Waiter, blocked: Blocked) -> Text:
    """Why nobody is evicted for it, or has been so far."""
    if any(record.pod.blocked_elsewhere for record in waiter.workload):
        return "the scheduler that it names is not running, so remove its schedulerName"
    if rejection := queue.rejection_of(waiter):
        return rejection.text
    request, failed = blocked.request, waiter.failed_search
    if not (request.needs or request.released or request.gang or request.first.pod.daemon):
        return "it is not left to the scheduler, which could preempt for it or give it held room"
    cause = _why_no_right(queue, waiter, blocked)
    is_awake = all(bucket.threshold is None for bucket in waiter.buckets)
    if cause is None and (failed.version is None if failed else is_awake):
        return "it is within its quota's share, and victims have yet to be looked for"
    return f"{_WHEN_OTHERS_END}, since {cause or _why_no_victims(waiter, blocked)}"


def _why_no_right(queue: Queue, waiter: Waiter, blocked: Blocked) -> str | None:
    policy = queue.cache.policy
    if policy.reclaim == "off":
        return "reclaim is off"
    if policy.guarantee_usage or not policy.enforce_runtime:
        return "what is in use is never taken back here"
    if waiter.quota.is_unsettled:
        return "nobody is evicted while its part of the quota tree is inconsistent"
    if policy.reclaim == "min" and blocked.entitlement.beyond_min:
        return "reclaim goes only as far as min"
    return "it is beyond its quota's share" if blocked.entitlement.beyond_share else None


def _why_no_victims(waiter: Waiter, blocked: Blocked) -> str:
    if waiter.failed_search and waiter.failed_search.is_needless:
        return "an eviction would not start it sooner"
    if tied_units(blocked.request, WhatIf(blocked.request.cache)):
        return "it is within its share only by a tie with another quota"
    has_rules = any(record.pod.placement.peers for record in blocked.request.workload)
    # The borrowers may all be victims of other plans.
    has_plans = blocked.request.cache.reservations.has_nominations
    if has_rules or has_plans or blocked.entitlement.beyond_min:
        return "no set of pods that may be evicted would make room for it"
    return "the others are within their own min, or are never evicted"
