"""Whether an autoscaler could add the nodes that a workload lacks."""

from collections.abc import Container

from quotagate.engine.cache.nodes import fits
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.fit.pod_sets import PodSet
from quotagate.engine.fit.request import Request
from quotagate.engine.model.amounts import NOTHING, Amount, add_to


def headroom(request: Request, pod_set: PodSet) -> dict[str, Amount]:
    """What is declared and not yet there: for the pods' flavors, their pool or the cluster."""
    cache, first = request.cache, pod_set.pods[0]
    if pool := cache.tree.pool_of(first.quota):
        declared, present = pool.pool_grows_to, cache.tree.pool_totals.get(pool.name, NOTHING)
    else:
        declared, present = cache.policy.capacity, cache.nodes.capacity
    room = {resource: amount - present.get(resource, 0) for resource, amount in declared.items()}
    for flavor in first.flavors if request.released else pod_set.flavors:
        if flavor.capacity is not None:
            room[flavor.resource] = cache.flavors.headroom(flavor)
    return room


def growth_serves(request: Request, places: Container[PodRecord]) -> bool:
    """Whether there is headroom for the pods that have no place."""
    if any(record.state is State.OVERDUE for record in request.workload):
        return False
    lacking: dict[str, Amount] = {}
    for pod_set in request.on_nodes:
        if count := sum(record not in places for record in pod_set.pods):
            add_to(lacking, pod_set.need, count)
            if not _covers(request, headroom(request, pod_set), lacking):
                return False
    return True


def growth_has_stalled(request: Request) -> bool:
    """Whether another pod has waited in vain for a node with what this one needs."""
    growing = {r for s in request.on_nodes for r in headroom(request, s) if r in s.need}
    return any(
        other.state is State.OVERDUE
        and any(map(other.pod.requests.get, growing))
        and set(other.flavors) <= {*request.flavors, *request.first.flavors}
        for other in request.cache.unplaced
    )


def _covers(request: Request, room: dict[str, Amount], lacking: dict[str, Amount]) -> bool:
    asked = {resource: lacking[resource] for resource in room if resource in lacking}
    if not asked:
        return any(amount > 0 for amount in room.values())
    capped = {resource: amount for resource, amount in asked.items() if room[resource] < amount}
    # A resource that cannot grow does no harm, as long as it is not the one that is lacking.
    return len(capped) < len(asked) and (
        not capped or any(fits(capped, info.later) for info in request.cache.nodes.by_name.values())
    )
