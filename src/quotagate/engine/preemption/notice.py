"""Every victim is told one reclaim delay before it is evicted, whichever plan first named it."""

from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.model.policy import TIME_TO_STOP
from quotagate.engine.preemption.plans import Plan
from quotagate.engine.preemption.timing import Timing


def with_notice(plan: Plan, delay: float, deadline: float | None) -> Plan:
    """A plan that is made again keeps its clock, but may have new victims."""
    now = plan.request.cache.now
    pods = [record for victim in plan.victims for record in victim.records if _runs(record)]
    due = max((record.told_since(now) + delay for record in pods), default=now)
    if (later := due - plan.ready_at) <= 0:
        return plan
    timing = plan.timing._replace(due=due, horizon=plan.timing.horizon + later)
    gone_at = plan.gone_at + later
    if deadline is not None and gone_at > deadline and plan.is_reclaim:
        # Or a tenant could shield each victim at the end of its notice, for ever.
        timing = Timing(due).forced_from(max(deadline - TIME_TO_STOP, due))
        gone_at = min(gone_at, timing.horizon)
    return plan._replace(timing=timing, ready_at=due, gone_at=gone_at)


def _runs(record: PodRecord) -> bool:
    return record.state is State.BOUND and not record.is_terminating
