"""A quick look over every node, or every topology domain, so that the best are searched first."""

import heapq
from collections.abc import Iterable

from quotagate.engine.cache.nodes import NodeInfo, NodeSet
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amount, Amounts
from quotagate.engine.preemption.candidates import Candidates
from quotagate.engine.preemption.preference import Ground, Harm, Preference
from quotagate.engine.preemption.search import Pausable
from quotagate.engine.preemption.victims import Cost, by_priority

# A cost, and the node or domain that it is for.
Entry = tuple[Cost, NodeSet]

_NOBODY = Cost(Preference(Harm.NONE, Ground(False, 0), False, 0), 0, (), 0)
_PODS_BETWEEN_PAUSES = 512


def survey(
    view: WhatIf,
    candidates: Candidates,
    places: Iterable[tuple[NodeSet, list[NodeInfo]]],
    need: Amounts,
) -> Pausable[list[Entry]]:
    """Cheapest first, as a heap."""
    found, seen = [], 0
    for place, infos in places:
        if cost := estimate(view, candidates, infos, need):
            found.append((cost, place))
        seen += sum(len(info.pods) + 1 for info in infos)
        if seen > _PODS_BETWEEN_PAUSES:
            seen = 0
            yield
    heapq.heapify(found)
    return found


def estimate(
    view: WhatIf, candidates: Candidates, infos: list[NodeInfo], need: Amounts
) -> Cost | None:
    """Roughly what it would cost to free that much. None only if it cannot be done."""
    free = [view.free_on(info) for info in infos]
    gaps = {r: gap for r, n in need.items() if (gap := n - sum([f.get(r, 0) for f in free])) > 0}
    if not gaps:
        return _NOBODY
    work: dict[int, float] = {}
    evicted, harmed, gangs = 0, 0, set()
    amounts, size = None, 0
    # Every pod of the cluster may come through here, so this loop calls and copies little.
    for harm, ground, on_node, priority, age, _, record in _cheapest_first(view, candidates, infos):
        if not candidates.is_available(record):
            continue
        if not _narrow(gaps, record.requests):
            continue
        count = 1
        if gang := record.pod.gang and view.cache.gangs.of(record):
            count = 0 if gang in gangs else gang.role_of(record).minimum or 1
            gangs.add(gang)
        if record.amounts != amounts:
            amounts, size = record.amounts, candidates.size_of(record.amounts)
        work[priority] = work.get(priority, 0) + (
            count * (age + 1) * size if record.pod.node else 0
        )
        evicted += count
        harmed += bool(harm and count)
        if not gaps:
            return Cost(
                Preference(harm, ground, on_node, priority), harmed, by_priority(work), evicted
            )
    return None


def _narrow(gaps: dict[str, Amount], requests: Amounts) -> bool:
    """Takes off what one pod frees, and drops the gaps that it closes. False if that is nothing."""
    helps = False
    for resource in list(gaps):
        if freed := 1 if resource == "pods" else requests.get(resource, 0):
            helps, gaps[resource] = True, gaps[resource] - freed
            if gaps[resource] <= 0:
                del gaps[resource]
    return helps


def _cheapest_first(
    view: WhatIf, candidates: Candidates, infos: list[NodeInfo]
) -> list[tuple[Harm, Ground, bool, int, float, int, PodRecord]]:
    """The pods of quotas that owe, each after its preference, its age and its number."""
    now, pods = view.cache.now, []
    ground_of, harm_to, forced = (
        candidates.debtors.ground_of,
        candidates.harm_to,
        candidates.timing.forced,
    )
    for info in infos:
        for record in info.pods:
            pod = record.pod
            if (ground := ground_of(record)) and (pod.preemptible or candidates.can_go(record)):
                harm = harm_to(record) if forced or pod.fragile or pod.daemon else Harm.NONE
                age = now - pod.since if pod.node and pod.since else 0
                pods.append(
                    (harm, ground, record.has_a_node, pod.priority, age, record.number, record)
                )
    return sorted(pods)
