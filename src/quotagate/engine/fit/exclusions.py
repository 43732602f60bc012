"""Where a released pod that has no node could do harm, unless its release keeps it off."""

from collections.abc import Iterator, Mapping

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.pods import PodRecord, Workload
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import NodeGain, Signal, Threshold
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.objects import CRITICAL_PRIORITY, Pod
from quotagate.engine.model.selectors import PodSelector


def exposed_nodes(cache: Cache, workload: Workload) -> set[str]:
    """Nodes where the scheduler's own preemption could take another quota's pod for these."""
    if (priority := _preempting_priority(workload)) is None:
        return set()
    own = {record.quota for record in workload}
    return {
        record.pod.node
        for quota in cache.tree.quotas.values()
        if quota not in own and not quota.outside
        if min(quota.priorities, default=priority) < priority
        or any(quota.own["pinned_used"].values())
        for record in cache.ledger.of_quota(quota.name)
        if record.pod.node and record.pod.priority < priority and record.is_admitted
    }


def repelling_nodes(cache: Cache, workload: Workload) -> NodeSet:
    """Where these pods would, by an anti-affinity, keep a nominated pod off its node."""
    found = 0
    samples = {record.signature: record.pod for record in workload}.values()
    for _, _, nomination in cache.reservations.nominations:
        if nomination.workload[0] in workload:
            continue
        for pod in samples:
            found |= nodes_that_repel(cache, pod, nomination.places)
    return found


def nodes_that_repel(cache: Cache, pod: Pod, places: Mapping[PodRecord, str]) -> NodeSet:
    """Where an anti-affinity would set this pod against one of those."""
    nodes, found = cache.nodes, 0
    for other, name in places.items():
        node = nodes.by_name[name].node if name in nodes.by_name else None
        for term in _terms_between(pod, other.pod):
            if node and term.topology in node.labels:
                found |= nodes.domains(term.topology)[node.labels[term.topology]]
    return found


def _terms_between(one: Pod, other: Pod) -> Iterator[PodSelector]:
    for pod, about in ((one, other), (other, one)):
        if peers := pod.placement.peers:
            yield from (t for t in peers.anti_affinity if t.has(about.namespace, about.labels))


def outranks_everybody(workload: Workload) -> bool:
    """Any tenant may name a system-critical class, with no admin having offered it."""
    return (_preempting_priority(workload) or 0) >= CRITICAL_PRIORITY


def needed_exclusion(request: Request, view: WhatIf) -> Threshold | None:
    """None if it is safe to release with no node in view and no exclusion. Else when to look again.

    It is not safe where room is held, or where the scheduler would preempt a pod of any quota.
    """
    cache, nodes = request.cache, request.cache.nodes
    usable: NodeSet = 0
    for pod_set in request.on_nodes:
        usable |= pod_set.nodes & nodes.large_enough(pod_set.need)
    held = cache.reservations.kept_nodes().union(*(hold.nodes for hold in view.holds))
    if usable & nodes.named(held):
        return Signal(cache.reservations)
    if usable and outranks_everybody(request.workload):
        # It would preempt whatever comes to these nodes later.
        return Signal(cache.reservations)
    if (priority := _preempting_priority(request.workload)) is None:
        return None
    for info in nodes.each(usable):
        if any(r.pod.priority < priority and r.is_managed for r in info.pods):
            return NodeGain(info.bit, frozenset())
    return None


def _preempting_priority(workload: Workload) -> int | None:
    return max((r.pod.priority for r in workload if r.pod.may_displace), default=None)
