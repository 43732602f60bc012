"""Why a pod waits: its verdict, in words and numbers."""

from collections.abc import Iterable

from quotagate.engine.cache.accounts import Account, summed_upward
from quotagate.engine.cache.nodes import fits, footprint
from quotagate.engine.cache.pods import PodRecord, Workload, charge_of
from quotagate.engine.cache.reservations import Nomination, Reservation
from quotagate.engine.cache.shares import floor, runtime
from quotagate.engine.fit.nodes import place
from quotagate.engine.fit.quota import borrows_meanwhile, tied_units
from quotagate.engine.fit.request import Request, requests_of
from quotagate.engine.fit.verdict import Assignment, Blocked
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amounts, format_amount, format_amounts, total
from quotagate.engine.model.decisions import Binds, Limit, Reason, ReservationState, Wait
from quotagate.engine.model.wording import (
    PodList,
    Private,
    Text,
    clauses,
    instant,
    named,
    named_placeholder,
    named_pod,
    some_of,
)
from quotagate.engine.preemption.timing import PROMPT
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.report.nodes import fragmented, kept_off, no_node
from quotagate.engine.report.starts import with_start

_QUEUED = Wait(Reason.QUEUED, "it waits for its turn")
_UNSCHEDULABLE = "released, but the scheduler finds no node for it"


def why(queue: Queue, record: PodRecord) -> Wait | None:
    if record not in queue.waiting.get(record.quota, ()):
        return None
    filed = queue.filed.get(record)
    if filed is not None:
        return _why_of(queue, filed.waiter, record)
    if refusal := queue.backoff.get(record, queue.cache.now):
        return refusal
    if record.is_admitted:
        return Wait(Reason.UNSCHEDULABLE, f"{_UNSCHEDULABLE}; {_about_its_node(queue, record)}")
    return _not_queued(queue, record)


def _about_its_node(queue: Queue, record: PodRecord) -> str:
    """For a released pod that is in no queue: it has a node in view, or is not ours to place."""
    if not queue.cache.policy.check_nodes:
        return "see the scheduler's events"
    kept = record.slot and queue.cache.nodes.by_name.get(record.slot.node)
    # Another pod may have landed on the node that is kept for it.
    if not kept or any(kept.now.get(resource, 0) < 0 for resource in footprint(record.requests)):
        request = requests_of(queue.cache, (record,))[0]
        if place(request, WhatIf(queue.cache), at_once=True) is None:
            return no_node(request, even_empty=False)
    return "a node has room for it now"


def _why_of(queue: Queue, waiter: Waiter, record: PodRecord) -> Wait:
    if nomination := waiter.nomination:
        return _nominated(nomination)
    verdict = queue.verdict(waiter)
    request = verdict.request
    if isinstance(verdict, Assignment):
        if request.released and verdict.for_growth:
            growth = "the declared capacity leaves room to add one"
            return Wait(Reason.UNSCHEDULABLE, f"{_UNSCHEDULABLE}; {growth}")
        return Wait(Reason.UNSCHEDULABLE, _UNSCHEDULABLE) if request.released else _QUEUED
    if verdict.wait is not None:
        return verdict.wait
    wait = _blocked(queue, waiter, verdict)
    text = _on_flavor(verdict, wait.text) if request.flavors else wait.text
    if request.released:
        reason = wait.reason if waiter.failed_search and waiter.failed_search.obstacle else None
        text = clauses([_UNSCHEDULABLE, text])
        return wait._replace(reason=reason or Reason.UNSCHEDULABLE, text=text)
    gang = request.first.gang_key if len(request.workload) > 1 else None
    if gang:
        pods = sum(not each.placeholder for each in request.workload)
        start = f"starts {pods} pods together" if pods > 1 else "starts this pod"
        rest = ", with room for its pods to come" if pods < len(request.workload) else ""
        text = (named("gang", gang), f" {start}{rest}; ", text)
    return with_start(queue, waiter, record, wait._replace(text=text, gang=gang))


def _on_flavor(blocked: Blocked, text: Text) -> Text:
    flavors = some_of([flavor.name for flavor in blocked.request.flavors])
    others = [flavor.name for other in blocked.others for flavor in other.request.flavors]
    rest = f"; it cannot start on {some_of(others)} either" if others else ""
    return f"on flavor {flavors}: ", text, rest


def describe(limit: Limit) -> str:
    most, asked = (format_amount(limit.resource, n) for n in (limit.limit, limit.asked))
    subject = f"quota {limit.quota}'s {limit.kind}" if limit.quota else "the capacity"
    return f"{limit.resource}: it asks for {asked}, and {subject} is {most} with {_taken(limit)}"


def _taken(limit: Limit) -> str:
    taken, held = (format_amount(limit.resource, n) for n in (limit.taken - limit.held, limit.held))
    by_whom = {"min": " by non-preemptible pods", "member max": " by this member"}.get(
        limit.kind, ""
    )
    return f"{taken} taken{by_whom}" + (f" and {held} held for other pods" if limit.held else "")


def _not_queued(queue: Queue, record: PodRecord) -> Wait:
    pod, key = record.pod, record.gang_key
    if not record.is_managed:
        return _QUEUED
    if record.membership.refusal is not None:
        return record.membership.refusal
    if pod.veto is not None:
        return Wait(Reason.VETOED, pod.veto)
    if pod.other_gates:
        gates = some_of(pod.other_gates)
        return Wait(Reason.OTHER_GATE, f"it takes no room until scheduling gate {gates} is removed")
    lineup = queue.lineups.get(key or "")
    if key is None or lineup is None:
        return _QUEUED
    follows = ("it follows once ", named("gang", key), " has its minimum")
    return lineup.wait or Wait(Reason.QUEUED, follows, gang=key)


def _nominated(nomination: Nomination) -> Wait:
    victims = tuple(r.pod for r in nomination.plan.victims_left if not r.placeholder)
    nodes = some_of(sorted(set(filter(None, nomination.nodes.values()))))
    asked = _listed(record.amounts for record in nomination.workload)
    held = f"{asked} is held for it" + (f" on {nodes}" if nodes else "")
    state = nomination.state
    if state is ReservationState.READY:
        ready = f"{held}; waiting for pods released before it to get nodes"
        return Wait(Reason.QUEUED, ready, reservation=state)
    if not nomination.is_planned:
        leaving = PodList(victims) if victims else "terminating pods"
        draining = (f"{held}; waiting for ", leaving, " to stop")
        wait = Wait(Reason.RECLAIMING, draining, victims=victims, reservation=state)
        return _with_time_if_slow(wait, nomination)
    due, budgets = nomination.due, _overruled(nomination.plan)
    text = (
        f"{held}; ",
        PodList(victims),
        f" will be evicted at {instant(due)}, {_what_it_waits_for(nomination)}",
        (", which overrules ", named("PodDisruptionBudget", *budgets)) if budgets else "",
    )
    wait = Wait(
        nomination.waits_for, text, victims=victims, due=due, reservation=state, budgets=budgets
    )
    return _with_time_if_slow(wait, nomination)


def _with_time_if_slow(wait: Wait, nomination: Nomination) -> Wait:
    """Most victims go within a minute, and a time for each would only cost writes."""
    if (ready_at := nomination.ready_at) <= nomination.due + PROMPT:
        return wait
    note = f"grace periods are long, so it starts by {instant(ready_at)}"
    return wait._replace(text=clauses([wait.text, note]), starts_by=ready_at)


def _what_it_waits_for(nomination: Nomination) -> str:
    cause = {
        Reason.MIN_RUN_TIME: "once the minimum run time is over",
        Reason.EVICTION_LIMIT: "once the limit on evictions a minute allows",
        Reason.RECLAIM_DEADLINE: "at the reclaim deadline",
    }.get(nomination.waits_for, "after the reclaim delay")
    if nomination.is_patient and nomination.waits_for is Reason.RECLAIM_PLANNED:
        cause += ", which is longer since hours of their work would be lost"
    return cause


def _overruled(nomination: Nomination) -> tuple[str, ...]:
    """At most two budgets, of one namespace."""
    if not nomination.budgets or nomination.waits_for is not Reason.RECLAIM_DEADLINE:
        return ()
    namespace = next(iter(nomination.budgets))[0]
    return tuple(f"{of}/{name}" for of, name in nomination.budgets if of == namespace)[:2]


def _blocked(queue: Queue, waiter: Waiter, blocked: Blocked) -> Wait:
    reason, limits, request = blocked.reason, blocked.limits, blocked.request
    obstacle = waiter.failed_search.obstacle if waiter.failed_search else None
    match reason:
        case Reason.NEVER_FITS if limits:
            return _wait(reason, limits, "it could not start even with nothing running")
        case Reason.NEVER_FITS:
            return Wait(reason, no_node(request, even_empty=True))
        case Reason.NON_PREEMPTIBLE_OVER_MIN:
            return _wait(reason, limits, "non-preemptible pods must fit within min")
        case Reason.MEMBER_AT_MAX:
            member = next(name for quota, name in waiter.members if quota.name == limits[0].quota)
            return _wait(reason, limits, f"the member is {member!r}")
        case Reason.AT_MAX:
            return _at_own_max(blocked, obstacle)
    if obstacle is not None:
        return obstacle._replace(text=_with_limits(limits, obstacle.text), limits=limits)
    by_peers = reason is Reason.NO_NODE and request.minds_peers
    if by_peers and (rules := kept_off(request, blocked.view)):
        return Wait(reason, clauses([rules, _why_nobody_is_evicted(queue, waiter, blocked)]))
    if holder := _holder(queue, waiter, blocked):
        name = named_placeholder(holder.pod) if holder.placeholder else named_pod(holder.pod)
        note: Text = ("the room that is free is held for ", name)
        if holder.calls_in_loans and holder.quota in request.quota.path:
            note = f"it starts once the loans that quota {holder.quota.name} calls in are back"
        wait = _wait(Reason.ROOM_HELD, limits, note)
        return wait._replace(holder=holder.pod)
    if blocked.entitlement.beyond_share and reason is not Reason.NO_NODE:
        return _over_share(blocked)
    note = _why_nobody_is_evicted(queue, waiter, blocked)
    if reason is Reason.NO_NODE:
        text = clauses([no_node(request, even_empty=False), note])
        return Wait(reason, text, fragmented=fragmented(request))
    is_off = queue.cache.policy.reclaim == "off"
    return _wait(Reason.RECLAIM_OFF if is_off else Reason.NO_ROOM, limits, note)


def _wait(reason: Reason, limits: tuple[Limit, ...], *notes: Text) -> Wait:
    return Wait(reason, _with_limits(limits, *notes), limits)


def _with_limits(limits: tuple[Limit, ...], *notes: Text) -> Text:
    return clauses([*map(describe, limits[:3]), *notes])


def _at_own_max(blocked: Blocked, obstacle: Wait | None) -> Wait:
    request, pod = blocked.request, blocked.request.first.pod
    own = {account.quota for account in request.needs}
    limits = tuple(limit for limit in blocked.limits if limit.quota in own)
    if pod.deployment and any(
        other.is_admitted
        and not other.is_terminating
        and (other.pod.namespace, other.pod.deployment) == (pod.namespace, pod.deployment)
        and other.pod.owner != pod.owner
        for other in request.cache.ledger.of_quota(request.quota.name)
    ):
        note = (
            "the rollout of ",
            Private(pod.namespace, f"Deployment {pod.deployment}", "a linked gang's Deployment"),
            " stalls if its old pods wait for this one: "
            "set maxUnavailable to 1 or more, or raise max by one pod",
        )
        return _wait(Reason.ROLLOUT_STALLED, limits, note)
    has_terminating = any(account.terminating for account in request.needs)
    terminating = "terminating pods count until they are gone" if has_terminating else ""
    if obstacle is None:
        return _wait(Reason.AT_MAX, limits, terminating)
    text = _with_limits(limits, terminating, obstacle.text)
    return obstacle._replace(reason=Reason.AT_MAX, text=text, limits=limits, due=None)


def _over_share(blocked: Blocked) -> Wait:
    over = blocked.entitlement.beyond_share
    shares = tuple(_share_limit(blocked.request, account, gap) for account, gap in over.items())
    if not blocked.limits:
        return _wait(Reason.OVER_SHARE, shares, "leftovers are not lent", *map(_scaling, over))
    full = blocked.limits[0]
    where = f"quota {full.quota}'s max" if full.quota else "the capacity"
    most = format_amount(full.resource, full.limit)
    note = f"too little {full.resource} is left to borrow: {where} is {most} with {_taken(full)}"
    wait = _wait(Reason.OVER_SHARE, shares, note, *map(_scaling, over))
    return wait._replace(limits=(*shares, *blocked.limits))


def _share_limit(request: Request, account: Account, gap: int) -> Limit:
    share = runtime(account) if request.cache.policy.enforce_runtime else account.max
    taken, asked = share + gap - request.needs[account], request.needs[account]
    held = max(taken - account.used, 0)
    return Limit("runtime", account.quota, account.resource, share, taken, asked, held)


def _scaling(account: Account) -> str:
    """Says so if the quota gets less than its min, naming the level at which mins were scaled."""
    if runtime(account) >= min(account.min, account.want):
        return ""
    level = [each for each in account.levels if floor(each) < each.min][-1:]
    parent = level[0].parent if level else None
    if parent is None:
        return ""
    mins, there, own, scaled = (
        format_amount(account.resource, amount)
        for amount in (parent.children_min, runtime(parent), account.min, floor(account))
    )
    whole = f"quota {parent.quota}'s runtime" if parent.quota else "the capacity"
    return f"the mins ({mins}) exceed {whole} ({there}), so its min of {own} is scaled to {scaled}"


def _holder(queue: Queue, waiter: Waiter, blocked: Blocked) -> PodRecord | None:
    """Whose held room is what keeps this one out."""
    cache, request = queue.cache, blocked.request
    if blocked.reason not in (Reason.ROOM_HELD, Reason.NO_NODE):
        return None
    own, wide = queue.holds.binding(waiter)
    is_loan = blocked.entitlement.beyond_share or borrows_meanwhile(request)
    holds = [*own, *(wide if is_loan else ())]
    binding = [(hold.waiter.workload, hold) for hold in holds]
    binding += [
        (tuple(each.nodes), each)
        for each in cache.reservations
        if each.binds is Binds.EVERYONE and next(iter(each.nodes)) not in waiter.replaces
    ]
    for workload, reservation in binding:
        if _is_in_the_way(workload, reservation, blocked):
            return workload[0]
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


def _listed(many: Iterable[Amounts]) -> str:
    return format_amounts({name: n for name, n in total(many).items() if n}) or "one more pod"


def _why_nobody_is_evicted(queue: Queue, waiter: Waiter, blocked: Blocked) -> Text:
    policy, failed = queue.cache.policy, waiter.failed_search
    if any(record.pod.blocked_elsewhere for record in waiter.workload):
        return "nobody is evicted for it, since the scheduler that it names is not running"
    if rejection := queue.rejection_of(waiter):
        return rejection.text
    request = blocked.request
    if not (request.needs or request.released or request.gang or request.first.pod.daemon):
        return "it is not left to the scheduler, which could preempt for it or give it held room"
    if policy.reclaim == "off":
        return "reclaim is off, so it waits for borrowers to finish"
    if policy.guarantee_usage or not policy.enforce_runtime:
        return "what is in use is never taken back here, so it waits for pods to finish"
    if waiter.quota.is_unsettled:
        return "nobody is evicted for it while its part of the quota tree is inconsistent"
    if policy.reclaim == "min" and blocked.entitlement.beyond_min:
        return "reclaim goes only as far as min, and it is beyond that"
    if blocked.entitlement.beyond_share:
        return "it is beyond its quota's share, so it waits for room to come free"
    if failed is None and all(bucket.threshold is None for bucket in waiter.buckets):
        return "victims have yet to be looked for"
    if failed is not None and failed.version is None:
        return "the search for victims waits behind other searches of its quota"
    if failed is not None and failed.is_needless:
        return "an eviction would not start it sooner"
    if tied_units(request, WhatIf(queue.cache)):
        return "it is within its share only by a tie with another quota, and a tie evicts nobody"
    note = "no set of pods that may be evicted would make room for it"
    if any(record.pod.placement.peers for record in request.workload):
        return f"{note} where its rules about other pods let it run"
    if blocked.entitlement.beyond_min:
        return note
    return f"{note}: the others are within their own min, or are never evicted"
