"""Why a pod waits: its verdict as data, and in one or two plain sentences."""

from quotagate.engine.cache.nodes import footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.fit.nodes import place
from quotagate.engine.fit.request import requests_of
from quotagate.engine.fit.verdict import Assignment, Blocked
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.decisions import QUEUED, Limit, Reason, ReservationState, Wait
from quotagate.engine.model.wording import (
    PodList,
    Text,
    instant,
    named,
    some_of,
)
from quotagate.engine.preemption.timing import PROMPT
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter
from quotagate.engine.report.growth import about_new_nodes, with_growth
from quotagate.engine.report.nodes import no_node
from quotagate.engine.report.shortage import shortage
from quotagate.engine.report.starts import with_start

_MOST_FLAVORS = 3
_UNSCHEDULABLE = "released, but the scheduler finds no node for it"


def why(queue: Queue, record: PodRecord) -> Wait | None:
    if record not in queue.waiting.get(record.quota, ()):
        return None
    if wait := queue.awaiting_nodes.get(record):
        return wait
    filed = queue.filed.get(record)
    if filed is not None:
        return _why_of(queue, filed.waiter, record)
    if refusal := queue.backoff.get(record, queue.cache.now):
        return refusal
    if record.is_admitted:
        return Wait(Reason.UNSCHEDULABLE, _UNSCHEDULABLE, advice=_about_its_node(queue, record))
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
            growth = about_new_nodes(request) or "the declared capacity leaves room to add one"
            return Wait(Reason.UNSCHEDULABLE, _UNSCHEDULABLE, advice=growth)
        return Wait(Reason.UNSCHEDULABLE, _UNSCHEDULABLE) if request.released else QUEUED
    if verdict.wait is not None:
        return verdict.wait
    if waiter.has_room_reserved:
        reserved = "that pod was moved, and its room is reserved"
        return Wait(Reason.MOVING, "waiting for the pod that it replaces to stop", advice=reserved)
    wait = shortage(queue, waiter, verdict)
    if wait.reason in (Reason.NO_NODE, Reason.NEVER_FITS) and not wait.limits:
        wait = with_growth(queue, verdict, wait)
    if request.released:
        reason = wait.reason if waiter.failed_search and waiter.failed_search.obstacle else None
        unplaced = (f"{_UNSCHEDULABLE}: ", wait.text)
        return wait._replace(reason=reason or Reason.UNSCHEDULABLE, text=unplaced)
    gang = request.first.gang_key if len(request.workload) > 1 else None
    opening = "it can never get" if wait.reason is Reason.NEVER_FITS else "waiting for"
    text = (f"{opening} ", _what(verdict, wait.limits, gang), ": ", wait.text)
    return with_start(queue, waiter, record, wait._replace(text=text, gang=gang))


def _what(blocked: Blocked, limits: tuple[Limit, ...], gang: str | None) -> Text:
    """As in `16 nvidia.com/gpu of flavor h100 for 4 pods of gang ns/train`."""
    request = blocked.request
    what = "nodes" if gang else "a node"
    flavors = [flavor for each in (blocked, *blocked.others) for flavor in each.request.flavors]
    if limits:
        resource = request.cache.tree.flavored.get(limits[0].resource, limits[0].resource)
        what = f"{format_amount(resource, limits[0].asked)} {resource}"
        # Beside a plain limit, a flavor's name would make that figure read as the flavor's.
        is_flavored = resource != limits[0].resource
        flavors = [flavor for flavor in flavors if is_flavored and flavor.resource == resource]
    if tried := [flavor.name for flavor in flavors]:
        what += f" of flavor {' or '.join(list(dict.fromkeys(tried))[:_MOST_FLAVORS])}"
    if gang is None:
        return what
    pods = sum(not each.placeholder for each in request.workload)
    whose = f"{pods} pods" if pods == len(request.workload) else "the present and coming pods"
    return f"{what} for {whose} of ", named("gang", gang)


def _not_queued(queue: Queue, record: PodRecord) -> Wait:
    pod, key = record.pod, record.gang_key
    if not record.is_managed:
        return QUEUED
    if record.membership.refusal is not None:
        return record.membership.refusal
    if pod.is_stopped:
        return Wait(Reason.STOPPED, "its workload was stopped", advice=pod.veto or "")
    if pod.veto is not None:
        return Wait(Reason.VETOED, f"it is held back: {pod.veto}")
    if pod.other_gates:
        gates = some_of(pod.other_gates)
        return Wait(
            Reason.OTHER_GATE,
            f"waiting for another controller to remove scheduling gate {gates}",
            advice="it takes no room until then",
        )
    lineup = queue.lineups.get(key or "")
    if key is None or lineup is None:
        return QUEUED
    if lineup.is_elastic and pod.replica:
        text = f"waiting for the rest of the {pod.replica.hosts} hosts of its replica"
        return Wait(Reason.GANG_INCOMPLETE, text, gang=key, advice="they start together")
    follows = ("waiting for ", named("gang", key), " to start its minimum")
    return lineup.wait or Wait(Reason.QUEUED, follows, gang=key)


def _nominated(nomination: Nomination) -> Wait:
    victims = tuple(r.pod for r in nomination.plan.victims_left if not r.placeholder)
    nodes = some_of(sorted(set(filter(None, nomination.nodes.values()))))
    held, state = "room is held for it" + (f" on {nodes}" if nodes else ""), nomination.state
    if state is ReservationState.READY:
        ready = "waiting for pods released before it to get nodes"
        return Wait(Reason.QUEUED, ready, reservation=state, advice=held)
    # Most victims go within a minute, and a time for each would only cost writes.
    is_slow = nomination.ready_at > nomination.due + PROMPT and not nomination.moves
    starts_by = nomination.ready_at if is_slow else None
    if starts_by:
        held += f", and it starts by {instant(starts_by)} since grace periods are long"
    leaving = PodList(victims) if victims else "terminating pods"
    wait = Wait(
        Reason.RECLAIMING,
        ("waiting for ", leaving, " to stop"),
        victims=victims,
        starts_by=starts_by,
        reservation=state,
        advice=held,
    )
    if not nomination.is_planned:
        return wait
    if nomination.moves:
        moving = ("waiting for ", PodList(victims), f" to be moved, from {instant(nomination.due)}")
        return wait._replace(reason=Reason.MOVING, text=moving, due=nomination.due)
    due, budgets = nomination.due, _overruled(nomination.plan)
    text = (
        ("waiting for ", PodList(victims)),
        f" to be evicted at {instant(due)}, {_what_it_waits_for(nomination)}",
        (", which overrules ", named("PodDisruptionBudget", *budgets)) if budgets else "",
    )
    return wait._replace(reason=nomination.waits_for, text=text, due=due, budgets=budgets)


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
