"""When a workload's room will be free at the latest, going by the running pods' limits."""

import heapq
import math
from collections.abc import Container, Hashable, Iterator

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.domains import Places
from quotagate.engine.fit.nodes import all_fit, place
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import Load, WhatIf

# What is allowed for a released pod to be bound, and for its end to be seen.
STARTING = 10
# When a pod will be gone, its number, and the pod.
_Departure = tuple[float, int, PodRecord]


def earliest_room(
    request: Request, held: WhatIf, refused: Container[Hashable], only_on: Places | None = None
) -> tuple[float, Places] | None:
    """The time and the nodes. None if pods without a limit, or what is `held`, are in the way.

    `refused` has the pods that the API server has just refused to evict.
    """
    cache, asked = request.cache, request.asked
    if any(len(s.claims) < len(s.pods[0].pod.shared_claims) for s in request.pod_sets):
        # Another pod pays for its claim. That may end first, and it would then need more.
        return None
    view = held.under()
    # Terminating pods are gone from the books, but take their time too.
    view.restore(Load(record for _, _, record in cache.leaving))
    time, departures, look_at_nodes = cache.now, _departures(cache, refused), True
    while True:
        if look_at_nodes and not view.lacking(asked):
            if (places := _places(request, view, only_on)) is not None:
                return (time, places) if _keeps_its_partners(request, view, places, time) else None
            look_at_nodes = False
        if (departure := next(departures, None)) is None:
            return None
        gone_at, _, record = departure
        time = max(time, gone_at)
        view.remove(load := Load([record]))
        look_at_nodes |= (request.minds_peers and record.is_terminating) or any(
            view.has_room(info, pod_set.need, at_once=False)
            for pod_set in request.on_nodes
            for info in cache.nodes.each(cache.nodes.named(load.nodes) & pod_set.nodes)
        )


def _places(request: Request, view: WhatIf, only_on: Places | None) -> Places | None:
    if only_on is None:
        return place(request, view, at_once=False)
    return only_on if all_fit(request, view, only_on, at_once=False) else None


def _landing(cache: Cache) -> Iterator[tuple[float, PodRecord]]:
    """Released pods with their limits, which count from when they have a node."""
    for record in cache.unplaced:
        if record.slot and not record.is_leaving and (limit := cache.times.run_time_of(record)):
            yield limit, record


def _departures(cache: Cache, refused: Container[Hashable]) -> Iterator[_Departure]:
    """By when they will be gone, so that a slow pod delays only those who need its room."""
    landing = [(cache.now + STARTING + limit, r.number, r) for limit, r in _landing(cache)]
    stopping = list(cache.leaving)
    for ends_at, number, record in heapq.merge(cache.limited, sorted(landing)):
        while stopping and stopping[0][0] <= ends_at:
            yield heapq.heappop(stopping)
        # The room of some goes to a plan, or to their claim's other users.
        frees_nothing = record.victim_of or cache.claims.would_pass_on(record)
        if not (frees_nothing or ends_at < cache.now or record in refused):
            heapq.heappush(stopping, (ends_at + record.pod.grace, number, record))
    yield from sorted(stopping)


def stopped_by(time: float, view: WhatIf, but_for: Container[PodRecord] = ()) -> Load:
    """The pods in that view whose run-time limits are over by then."""
    cache = view.cache
    ending = [record for _, _, record in cache.limited.between(-math.inf, time)]
    ending += (record for limit, record in _landing(cache) if cache.now + limit <= time)
    return Load(record for record in ending if record not in view.gone and record not in but_for)


def _keeps_its_partners(request: Request, view: WhatIf, places: Places, time: float) -> bool:
    """Their own limits may stop the pods that it must be near by that time."""
    if not request.minds_peers:
        return True
    view.remove(stopped_by(time, view))
    return all_fit(request, view, places, at_once=False)
