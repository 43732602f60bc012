"""A Deployment's surge pod counts as if the old pod that waits for it had gone."""

from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.verdict import Blocked, Verdict
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Reason
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.waiters import Waiter


def as_surge(queue: Queue, waiter: Waiter) -> Verdict:
    """Its verdict: with that right, if it lacks room and no min covers it as it is."""
    cache, first = queue.cache, waiter.workload[0]
    if first.is_admitted:
        return queue.verdict(waiter)
    first.replaces = None
    verdict = queue.verdict(waiter)
    if not isinstance(verdict, Blocked) or len(waiter.workload) > 1:
        return verdict
    if cache.policy.revoke_after is not None:
        # It would be evicted for being above its share, over and over.
        return verdict
    is_short = verdict.reason in FOR_LACK_OF_ROOM and verdict.reason is not Reason.AT_MAX
    if is_short and tier_of(verdict.request, verdict.entitlement) > Tier.SCARCE_MIN:
        first.replaces = cache.deployments.replaced_by(first, cache.now)
    return queue.verdict(waiter) if first.replaces else verdict
