"""When a workload's room will be free at the latest, going by the running pods' limits."""

import heapq
import math
from collections.abc import Container, Hashable

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.nodes import Places, all_fit, place
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import Load, WhatIf

# What is allowed for a released pod to be bound, and for its end to be seen.
STARTING = 10


def earliest_room(
    request: Request, held: WhatIf, refused: Container[Hashable]
) -> tuple[float, Places] | None:
    """The time and the nodes. None if pods without a limit, or what is `held`, are in the way.

    `refused` has the pods that the API server has just refused to evict.
    """
    cache, asked = request.cache, request.asked
    if any(len(s.claims) < len(s.pods[0].pod.shared_claims) for s in request.pod_sets):
        # Another pod pays for its claim. That may end first, and it would then need more.
        return None
    view = held.under()
    # Terminating pods are gone from the view, but take their time too.
    time = max(cache.leaving.last_by(float("inf")) or cache.now, cache.now)
    # A limit counts from when the pod has a node, which a released one is about to.
    landing = [
        (cache.now + STARTING + limit, record.number, record)
        for record in cache.unplaced
        if record.slot and not record.is_leaving and (limit := cache.times.run_time_of(record))
    ]
    ends = heapq.merge(cache.limited, sorted(landing))
    look_at_nodes = True
    while True:
        if look_at_nodes and not view.lacking(asked):
            if (places := place(request, view, at_once=False)) is not None:
                return (time, places) if _keeps_its_partners(request, view, places, time) else None
            look_at_nodes = False
        if (end := next(ends, None)) is None:
            return None
        ends_at, _, record = end
        if ends_at < cache.now or record in refused:
            continue
        if record.victim_of or cache.claims.would_pass_on(record):
            # Its room goes to a plan, or to its claim's other users.
            continue
        time = max(time, ends_at + record.pod.grace)
        view.remove(load := Load([record]))
        look_at_nodes |= any(
            view.has_room(info, pod_set.need, at_once=False)
            for pod_set in request.on_nodes
            for info in cache.nodes.each(cache.nodes.named(load.nodes) & pod_set.nodes)
        )


def stopped_by(time: float, view: WhatIf, but_for: Container[PodRecord] = ()) -> Load:
    """The pods in that view whose run-time limits are over by then."""
    ending = (record for _, _, record in view.cache.limited.between(-math.inf, time))
    return Load(record for record in ending if record not in view.gone and record not in but_for)


def _keeps_its_partners(request: Request, view: WhatIf, places: Places, time: float) -> bool:
    """Their own limits may stop the pods that it must be near by that time."""
    if not request.minds_peers:
        return True
    view.remove(stopped_by(time, view))
    return all_fit(request, view, places, at_once=False)
