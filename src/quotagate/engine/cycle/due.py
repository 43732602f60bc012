"""When a victim is evicted: at the latest of these times.

1. Its notice is over. Every victim is told one reclaim delay ahead, whichever plan named it.
2. Its minimum run time is over.
3. The deadline has come, if a disruption budget must be overruled.
4. Patience is over. For each hour of work at stake that is an hour, up to `--max-patience`; for a
   min or a rollout, it is one reclaim delay, up to an hour.
5. The limit on evictions a minute allows it, and pods that were just released have landed.

The deadline of a workload within its min cuts patience and grace periods short, and nothing else.
"""

import math
from typing import NamedTuple

from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle.deadline import deadline_of, reclaim_delay
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.fit.landings import last_landing
from quotagate.engine.fit.whatif import Load
from quotagate.engine.model.amounts import is_device
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.policy import BEFORE_WINDOW, TIME_TO_STOP
from quotagate.engine.preemption.plans import Plan
from quotagate.engine.preemption.timing import Timing

_HOUR = 3600


class Due(NamedTuple):
    at: float
    waits_for: Reason
    # When the room should be free, and the limits under which the victims are to go.
    gone_at: float
    timing: Timing
    is_patient: bool = False


def due_of(plan: Plan, planned_since: float | None) -> Due:
    """By 1 to 4. `planned_since` is None for a plan whose time has come: it has waited enough."""
    cache, timing, pods = plan.request.cache, plan.timing, plan.pods_to_evict
    if joined := plan.joins:
        return Due(joined.due, joined.waits_for, joined.ready_at, timing, joined.is_patient)
    deadline = deadline_of(plan.request) if plan.tier_before <= Tier.SCARCE_MIN else None
    # A plan that takes over another's victims keeps the time of which they have had notice.
    expected = max((record.told_due(cache.now) for record in pods), default=math.inf)
    timing = timing._replace(due=min(timing.due, max(expected, cache.now)))
    protected = max(map(cache.times.protected_until, pods), default=-math.inf)
    overruled = timing.forced_at if plan.overrules_budgets else None
    at, waits_for = max(
        (timing.due, Reason.RECLAIM_PLANNED),
        (min(protected, timing.horizon), Reason.MIN_RUN_TIME),
        (-math.inf if overruled is None else overruled, Reason.RECLAIM_DEADLINE),
        key=lambda each: each[0],
    )
    due = Due(at, waits_for, _gone_at(plan, at), timing)
    due = _after_notice(due, plan, deadline, is_announced=planned_since is None)
    return due if planned_since is None else _after_patience(due, plan, deadline, planned_since)


def due_of_moves(plan: Plan) -> Due:
    """By 1 alone: a pod that is protected or would lose much is not moved."""
    cache, pods = plan.request.cache, plan.pods_to_evict
    at = max(record.told_since(cache.now) for record in pods) + reclaim_delay(plan.request)
    at = max(at, cache.now)
    return Due(at, Reason.MOVING, _gone_at(plan, at), plan.timing)


def put_off_until(
    nomination: Nomination, plan: Plan, evictor: Evictor
) -> tuple[float, Reason] | None:
    """By 5, which is known only once the rest have passed."""
    cache = plan.request.cache
    if (allowed_at := evictor.turn_of(nomination, is_reclaim=plan.is_reclaim)) > cache.now:
        return allowed_at, Reason.EVICTION_LIMIT
    landing = last_landing(cache, nomination.nodes.values(), nomination)
    return (landing.by, Reason.QUEUED) if landing else None


def _gone_at(plan: Plan, evicted_at: float) -> float:
    cache, timing = plan.request.cache, plan.timing
    pods = (record.pod for record in plan.pods_to_evict)
    gone = [pod.grace_ends or evicted_at + (pod.grace if pod.node else 0) for pod in pods]
    # It may also count on pods that are leaving anyway.
    gone.append(cache.leaving.last_by(timing.horizon) or timing.due)
    return min(max(gone), timing.horizon) if timing.forced else max(gone)


def _after_notice(due: Due, plan: Plan, deadline: float | None, *, is_announced: bool) -> Due:
    now, delay = plan.request.cache.now, reclaim_delay(plan.request)

    def needs_notice(record: PodRecord) -> bool:
        # Or a gang could put its eviction off for ever by restarting a member.
        began_meanwhile = is_announced and (record.pod.since or now) + delay > now
        return record.state is State.BOUND and not (record.is_terminating or began_meanwhile)

    told = (record.told_since(now) for record in plan.pods_to_evict if needs_notice(record))
    at = max(told, default=-math.inf) + delay
    if (later := at - due.at) <= 0:
        return due
    timing = due.timing._replace(due=at, horizon=due.timing.horizon + later)
    gone_at = due.gone_at + later
    if deadline is not None and gone_at > deadline and plan.is_reclaim:
        # Or a tenant could shield each victim at the end of its notice, for ever.
        timing = Timing(at).forced_from(max(deadline - TIME_TO_STOP, at))
        gone_at = min(gone_at, timing.horizon)
    return Due(at, Reason.RECLAIM_PLANNED, gone_at, timing)


def _after_patience(due: Due, plan: Plan, deadline: float | None, since: float) -> Due:
    request = plan.request
    if request.first.calls_in_loans:
        # A window's room is due when it opens, and borrowers may have it until then.
        coming = request.quota.terms.coming
        later = coming.opens_at - BEFORE_WINDOW - due.gone_at if coming else 0
    else:
        later = _patience(plan, since) + since - due.at
    # Work within its configured min has full patience, if it goes only because nodes are out.
    is_for_an_outage = request.cache.outages.out and _guaranteed_part(plan)
    if deadline is not None and not is_for_an_outage:
        later = min(later, deadline - due.gone_at)
    if later <= 0:
        return due
    return Due(due.at + later, Reason.RECLAIM_PLANNED, due.gone_at + later, due.timing, True)


def _patience(plan: Plan, since: float) -> float:
    request, hours = plan.request, plan.hours_lost(since)
    delay, most = reclaim_delay(request), request.cache.policy.max_patience
    is_within_min = plan.tier_before <= Tier.SCARCE_MIN
    if delay and not (is_within_min or request.relief):
        # Waiting costs what evicting would, and most often some pod ends first.
        return min(_HOUR * int(hours), most)
    if hours >= 2 and is_within_min:
        # A workload within its min does not wait for borrowed work.
        hours *= _guaranteed_part(plan)
    return min(delay * int(hours), most, _HOUR)


def _guaranteed_part(plan: Plan) -> float:
    """How much of the victims is within their own min: a gang goes whole, if it borrows at all."""
    freed = Load(r for v in plan.victims if not v.candidate.own for r in v.records).charge
    flavored = plan.request.cache.tree.flavored
    plain = {account.resource for account in freed if account.resource not in flavored}
    parts = []
    for resource in [*filter(is_device, plain)] or plain:
        each = [(account, n) for account, n in freed.items() if account.resource == resource]
        within = sum(max(min(a.min - a.staying + a.losing + n, n), 0) for a, n in each)
        parts.append(within / sum(n for _, n in each))
    return min(parts, default=0)
