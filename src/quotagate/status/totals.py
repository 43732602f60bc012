"""The totals of the whole cluster, pools included."""

from typing import NamedTuple

from quotagate.api.flavors.flavor import has_labels
from quotagate.common.steps import Steps
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amount, add_to
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.engine.model.selectors import CORDON
from quotagate.state.cluster import ClusterState


class Total(NamedTuple):
    name: str
    capacity: Amount
    used: Amount
    # The part of the capacity that is on cordoned nodes, in use or not.
    cordoned: Amount


def flavors_last(resource: str) -> tuple[bool, str]:
    return resource.startswith(FLAVOR_PREFIX), resource


def totals_of(state: ClusterState) -> Steps[list[Total]]:
    """Of each resource that a quota names or a pod uses.

    A node that is out counts with what still runs on it, and any other only if it is ready.
    """
    engine, used = state.engine, dict[str, Amount]()
    running: dict[str, dict[str, Amount]] = {name: {} for name in engine.nodes_out}
    for name in state.quota_names():
        spec = engine.quotas.get(name)
        if spec or name in RESERVED_QUOTAS:
            named = spec.max if spec and name not in RESERVED_QUOTAS else ()
            add_to(used, {**dict.fromkeys(named, 0), **engine.own_used(name)})
            if running:
                for pod in engine.pods(name):
                    if pod.node in running and engine.is_admitted(pod.uid):
                        add_to(running[pod.node], pod.charge)
        yield
    flavors = list(engine.flavors.values())
    on_nodes: dict[str, Amount] = {}
    cordoned: dict[str, Amount] = {}
    for node in engine.nodes:
        room = node.counted_capacity
        if node.name in running:
            room = {r: min(amount, running[node.name].get(r, 0)) for r, amount in room.items()}
        if node.usable or node.name in running:
            by_flavor = {f.key: room.get(f.resource, 0) for f in flavors if has_labels(node, f)}
            for tally in (on_nodes, cordoned) if CORDON in node.taints else (on_nodes,):
                add_to(tally, {**room, **by_flavor})
        yield
    add_to(on_nodes, engine.growth())
    declared = {flavor.key: flavor.capacity for flavor in flavors if flavor.capacity is not None}
    capacity = {**on_nodes, **declared, **engine.policy.capacity}
    known = used.keys() - {"pods"} | {flavor.key for flavor in flavors}
    return [
        Total(name, capacity.get(name, 0), used.get(name, 0), cordoned.get(name, 0))
        for name in sorted(known, key=flavors_last)
        if capacity.get(name) or name.startswith(FLAVOR_PREFIX)
    ]
