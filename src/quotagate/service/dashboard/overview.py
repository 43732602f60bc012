"""The totals of the whole cluster, pools included."""

from quotagate.engine.model.amounts import FLAVOR_PREFIX, add_to
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube.objects import Json
from quotagate.service.dashboard.waiting import waiting_counts
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.tasks import Pacer


def flavors_last(resource: str) -> tuple[bool, str]:
    return resource.startswith(FLAVOR_PREFIX), resource


async def overview(view: ClusterView) -> Json:
    engine, pacer = view.books.engine, Pacer()
    used, on_nodes = dict[str, int](), dict[str, int]()
    for name in view.quota_names():
        spec = engine.quotas.get(name)
        if spec or name in RESERVED_QUOTAS:
            named = spec.max if spec and name not in RESERVED_QUOTAS else ()
            add_to(used, {**dict.fromkeys(named, 0), **engine.own_used(name)})
        await pacer.breathe()
    nodes = engine.nodes
    for node in nodes:
        if node.usable:
            add_to(on_nodes, node.allocatable if node.capacity is None else node.capacity)
        await pacer.breathe()
    # The engine's own figure leaves out the pools, but it alone knows the flavors.
    capacity = {**engine.capacity(), **on_nodes, **engine.policy.capacity}
    return {
        "quotas": len(engine.quotas.keys() - RESERVED_QUOTAS),
        "nodes": len(nodes),
        "waiting": sum((await waiting_counts(view)).values()),
        "resources": [
            {"name": name, "capacity": capacity[name], "used": used[name]}
            for name in sorted(used.keys() & capacity.keys() - {"pods"}, key=flavors_last)
            if capacity[name]
        ],
    }
