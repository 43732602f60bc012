"""The more work a plan would lose, the longer it waits in case room comes free."""

from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.whatif import Load
from quotagate.engine.model.amounts import is_device
from quotagate.engine.preemption.plans import Plan


def with_patience(plan: Plan, since: float, delay: float, deadline: float | None) -> Plan:
    """One reclaim delay for each hour that was at stake when it was first planned."""
    request = plan.request
    if request.first.calls_in_loans:
        # A window's room is due when it opens.
        return plan
    hours = plan.hours_lost(since)
    if hours >= 2 and plan.claimed <= Tier.SCARCE_MIN:
        # An owner does not wait for borrowed work.
        hours *= _guaranteed_part(plan)
    later = since + min(delay * int(hours), request.cache.policy.max_patience) - plan.ready_at
    if deadline is not None:
        later = min(later, deadline - plan.gone_at)
    if later <= 0:
        return plan
    return plan._replace(
        ready_at=plan.ready_at + later, gone_at=plan.gone_at + later, is_patient=True
    )


def _guaranteed_part(plan: Plan) -> float:
    """How much of the victims is within their own min: a gang goes whole, if it borrows at all."""
    freed = Load(r for v in plan.victims if not v.candidate.own for r in v.records).charge
    flavored = plan.request.cache.tree.flavored
    plain = {account.resource for account in freed if account.resource not in flavored}
    parts = []
    for resource in [*filter(is_device, plain)] or plain:
        each = [(account, n) for account, n in freed.items() if account.resource == resource]
        within = sum(max(min(a.min - a.staying + n, n), 0) for a, n in each)
        parts.append(within / sum(n for _, n in each))
    return min(parts, default=0)
