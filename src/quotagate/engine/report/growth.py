"""Whether a new node was asked for, is on its way or was refused, in words."""

from quotagate.engine.cache.pods import State
from quotagate.engine.fit.growth import groups_for
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Blocked
from quotagate.engine.model.autoscaling import NodeGroup
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.queue.backoff import GangTimedOut
from quotagate.engine.queue.pending import Queue


def about_new_nodes(request: Request) -> str | None:
    """For a workload that has been released."""
    pairs = [(group, s.need) for s in request.on_nodes for group in groups_for(request, s)]
    if growing := [group.name for group, _ in pairs if group.is_growing and not group.refusal]:
        return f"a node of {growing[0]} is on its way"
    if asked := [group.name for group, need in pairs if group.holds(need) and not group.refusal]:
        is_late = request.first.state is State.OVERDUE
        return f"a node of {asked[0]} was asked for" + (", and has not come" if is_late else "")
    return None


def with_growth(queue: Queue, blocked: Blocked, wait: Wait) -> Wait:
    """For a workload that lacks nodes."""
    request = blocked.request
    barred = queue.backoff.get(GangTimedOut(request.first.gang_key or "", True), queue.cache.now)
    if barred and not request.released:
        return wait._replace(advice=barred.advice, due=barred.due)
    if no_growth := next(filter(None, (b.no_growth for b in (blocked, *blocked.others))), None):
        return wait._replace(advice=no_growth)
    groups = [group for pod_set in request.on_nodes for group in groups_for(request, pod_set)]
    if groups and all(group.refusal for group in groups):
        return wait._replace(advice=f"{groups[0].name} was refused a node: {groups[0].refusal}")
    if request.released:
        return wait._replace(advice=about_new_nodes(request) or wait.advice)
    cause = None if request.needs_a_domain else _why_none_is_added(request, groups)
    if cause and wait.reason is Reason.NEVER_FITS:
        return wait._replace(advice=cause)
    # Within its min, why nobody is evicted says more.
    if cause and blocked.entitlement.beyond_min:
        return wait._replace(advice=f"it starts when other pods end, since {cause}")
    return wait


def _why_none_is_added(request: Request, suitable: list[NodeGroup]) -> str | None:
    if suitable:
        return f"{suitable[0].name} cannot grow by that much"
    for pod_set in request.on_nodes[:1]:
        placement = pod_set.pods[0].pod.placement
        required = (*placement.node_selector, *(r for term in placement.affinity for r in term))
        for group in (each for each in request.cache.groups.all if each.supplies(pod_set.need)):
            if taints := [each.key for each in group.taints if not placement.tolerates((each,))]:
                return f"{group.name} has the taint {taints[0]}, which it does not tolerate"
            if unknown := [r.key for r in required if not (group.knows(r.key) or r.accepts(None))]:
                return f"{group.name} does not know the label {unknown[0]}, and adds no node for it"
    return None
