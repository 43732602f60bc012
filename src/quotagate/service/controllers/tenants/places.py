"""Where a namespace's workloads stand in the queue of a quota that it shares with others."""

from collections import defaultdict

from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.status.tenant import LONGEST_QUEUE
from quotagate.workloads.names import WorkloadName, workload_of

_MOST_PLACES = 200


def places_by_namespace(engine: Engine, quota: str) -> dict[str, dict[str, int]]:
    """By the UID of each workload's first pod. Empty where a namespace can count for itself."""
    if not 1 < engine.figures(quota).waiting <= LONGEST_QUEUE:
        return {}
    places: dict[str, dict[str, int]] = defaultdict(dict)
    seen: set[WorkloadName] = set()
    for place, waiting in enumerate(at_once(engine.queue(quota)), 1):
        pod = waiting[0]
        own, workload = places[pod.namespace], workload_of(pod)
        if workload not in seen and len(own) < _MOST_PLACES:
            seen.add(workload)
            own[pod.uid] = place
    return places if len(places) > 1 else {}
