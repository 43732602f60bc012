"""A quick look over every node, or every topology domain, so that the best are searched first."""

import heapq
from collections.abc import Iterable

from quotagate.engine.cache.nodes import NodeInfo, NodeSet
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.preemption.candidates import Candidates, Ground, Preference
from quotagate.engine.preemption.search import Pausable
from quotagate.engine.preemption.victims import Cost

# Cheapest first, as a heap.
Survey = list[tuple[Cost, NodeSet]]

_NOBODY = Cost(Preference(Ground(False, 0), False, 0), 0, 0)
_PODS_BETWEEN_PAUSES = 512


def survey(
    view: WhatIf,
    candidates: Candidates,
    places: Iterable[tuple[NodeSet, list[NodeInfo]]],
    need: Amounts,
) -> Pausable[Survey]:
    found, seen = [], 0
    for place, infos in places:
        if cost := _estimate(view, candidates, infos, need):
            found.append((cost, place))
        seen += sum(len(info.pods) + 1 for info in infos)
        if seen > _PODS_BETWEEN_PAUSES:
            seen = 0
            yield
    heapq.heapify(found)
    return found


def _estimate(
    view: WhatIf, candidates: Candidates, infos: list[NodeInfo], need: Amounts
) -> Cost | None:
    """Roughly what it would cost to free that much. None only if it cannot be done."""
    gaps, now = dict(need), view.cache.now
    pods = []
    for info in infos:
        free = view.free_on(info)
        for resource in need:
            gaps[resource] -= free.get(resource, 0)
        for record in info.pods:
            pod = record.pod
            if pod.preemptible and (ground := candidates.ground(record.quota)):
                age = now - pod.since if pod.node and pod.since else 0
                pods.append((ground, bool(pod.node), pod.priority, age, record.number, record))
    gaps = {resource: gap for resource, gap in gaps.items() if gap > 0}
    if not gaps:
        return _NOBODY
    work, evicted, gangs = 0.0, 0, set()
    for ground, on_node, priority, age, _, record in sorted(pods):
        requests = {**record.requests, "pods": 1}
        if any(map(requests.get, gaps)) and candidates.is_available(record):
            count = 1
            if gang := record.pod.gang and view.cache.gangs.of(record):
                count = 0 if gang in gangs else gang.role_of(record).minimum or 1
                gangs.add(gang)
            work += count * (age + 1) * candidates.size_of(record.amounts) if on_node else 0
            evicted += count
            for resource in list(gaps):
                gaps[resource] -= requests.get(resource, 0)
                if gaps[resource] <= 0:
                    del gaps[resource]
            if not gaps:
                return Cost(Preference(ground, on_node, priority), work, evicted)
    return None
