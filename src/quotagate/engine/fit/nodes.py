"""Finding a node for each pod of a workload, within the topology domains that it asks for."""

import heapq
import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, combinations_with_replacement, islice, product

from quotagate.engine.cache.nodes import NodeInfo, NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.domains import (
    Places,
    Seating,
    emptiest_first,
    keeps_to_its_domains,
    leaves_a_domain,
    most_placed,
    too_large,
    with_room,
)
from quotagate.engine.fit.filters import has_conflict, is_ruled_out
from quotagate.engine.fit.pod_sets import EVERYWHERE, PodSet
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amount, Amounts, add_to, total, weight

# Up to this many ways of placing a gang are all tried.
_FEW = 128


def place(request: Request, view: WhatIf, *, at_once: bool, within: NodeSet = -1) -> Places | None:
    """A node for every pod, if there is one."""
    if not request.has_topology:
        return _place_near(view, at_once, request, within)
    seating = Seating(request, view, partial(_place_near, view, at_once), partial(with_room, view))
    places = seating.places(request.groups, within)
    if places is None and len(request.on_nodes) > 1:
        return _any_way(request, view, at_once, within)
    return places


def _place_near(view: WhatIf, at_once: bool, request: Request, within: NodeSet) -> Places | None:
    places = _place_within(request, view, at_once, within)
    peers = request.first.pod.placement.peers
    if places is None and peers and peers.affinity and len(request.workload) > 1:
        # Pods that attract each other follow the first, which may have gone where few fit.
        each = request.cache.nodes.domains(peers.affinity[0].topology).values()
        tries = (_place_within(request, view, at_once, within & d) for d in each if within & d)
        return next(filter(None, tries), None)
    return places


def place_some(request: Request, view: WhatIf, at_once: bool, within: NodeSet) -> Places:
    """Nodes for as many of the pods as find one, taken in turn."""
    places: Places = {}
    left = [(pod_set, pod_set.pods[::-1]) for pod_set in request.on_nodes]
    while left:
        before = len(places)
        for pod_set, pods in left:
            for info in _nodes_to_try(pod_set, view, within):
                while pods and takes(view, info, pods[-1], pod_set.need, at_once=at_once):
                    places[record := pods.pop()] = info.name
                    if len(request.workload) > 1:
                        view.place(record, info.name, pod_set.need)
                if not pods:
                    break
        # By affinity or spread, a pod that was placed can open nodes to the rest.
        left = [each for each in left if each[1] and len(places) > before and request.minds_peers]
    if len(request.workload) > 1:
        request.unplace(view, places)
    return places


def takes(view: WhatIf, info: NodeInfo, record: PodRecord, need: Amounts, *, at_once: bool) -> bool:
    has_room = view.has_room(info, need, at_once=at_once)
    return has_room and not has_conflict(view, record, info, at_once=at_once)


def all_fit(request: Request, view: WhatIf, places: Places, *, at_once: bool) -> bool:
    """Whether each pod can have its place on the node given."""
    done: dict[PodRecord, NodeInfo] = {}
    for pod_set in request.on_nodes:
        for record in pod_set.pods:
            info = request.cache.nodes.by_name.get(places.get(record, ""))
            is_open = info and info.bit & pod_set.nodes
            if not (info and is_open and view.has_room(info, pod_set.need, at_once=at_once)):
                request.unplace(view, done)
                return False
            view.place(record, info.name, pod_set.need)
            done[record] = info
    # Only with all in place: a rule may need another of them.
    fit = not any(has_conflict(view, r, info, at_once=at_once) for r, info in done.items())
    request.unplace(view, done)
    return fit


def every_way(request: Request, within: NodeSet, room_in: WhatIf | None = None) -> list[Places]:
    """All the ways in which a gang could sit on its nodes; none if they are too many to try.

    With `room_in`, only ways that have room there count. Each pod set is added to the ways that
    are left for those before it, so a full cluster has few to try.
    """
    nodes = request.cache.nodes
    ways: list[Places] = [{}]
    for pod_set in request.on_nodes:
        large = pod_set.nodes & within & nodes.large_enough(pod_set.need)
        infos = room_in.worth_a_look(large, pod_set.need) if room_in else nodes.each(large)
        names = [info.name for info in islice(infos, _FEW + 1)]
        choices = list(islice(combinations_with_replacement(names, len(pod_set.pods)), _FEW + 1))
        if len(ways) * len(choices) > _FEW:
            return []
        own = [dict(zip(pod_set.pods, choice, strict=True)) for choice in choices]
        ways = [before | added for before, added in product(ways, own)]
        if room_in:
            ways = [
                way
                for way in ways
                if not leaves_a_domain(request, way) and _has_room(request, room_in, way)
            ]
    return [way for way in ways if keeps_to_its_domains(request, way)]


def _has_room(request: Request, view: WhatIf, places: Places) -> bool:
    needs: dict[str, dict[str, Amount]] = {}
    for pod_set in request.on_nodes:
        for name in filter(None, map(places.get, pod_set.pods)):
            add_to(needs.setdefault(name, {}), pod_set.need)
    by_name = request.cache.nodes.by_name
    return all(fits(need, view.free_on(by_name[name])) for name, need in needs.items())


def could_ever_place(request: Request) -> bool:
    """False if its pods would not fit on the nodes even if those were empty."""
    if request.needs_a_domain and too_large(request, request.required_groups, EVERYWHERE):
        return False
    sizes = ((pod_set, len(pod_set.pods)) for pod_set in request.on_nodes)
    return all(most_placed(request, pod_set, EVERYWHERE, size) == size for pod_set, size in sizes)


def emptiest_places(request: Request, since: float = math.inf) -> Places | None:
    """Where the pods would go once those nodes had drained, preferring the nearest to that.

    Best are nodes where only pods that started `since` it began to wait are in its way.
    """
    view = WhatIf(request.cache)
    fill = partial(_emptiest_within, view, since)
    seating = Seating(request, view, fill, partial(emptiest_first, view))
    return seating.places(request.required_groups, EVERYWHERE)


def _emptiest_within(
    view: WhatIf, since: float, request: Request, within: NodeSet
) -> Places | None:
    nodes, wanted = request.cache.nodes, sum(len(each.pods) for each in request.on_nodes)
    places: Places = {}
    for pod_set in request.on_nodes:
        need, pods = pod_set.need, list(pod_set.pods)
        large = nodes.each(pod_set.nodes & within & nodes.large_enough(need))
        for info in sorted(large, key=partial(_nearness, need, since), reverse=True):
            while pods and fits(total([need, view.placed_on(info.name)]), info.allocatable):
                if is_ruled_out(view, pods[-1], info):
                    break
                view.place(pods[-1], info.name, need)
                places[pods.pop()] = info.name
            if not pods:
                break
    request.unplace(view, places)
    return places if len(places) == wanted else None


def started_since(info: NodeInfo, time: float) -> Iterator[PodRecord]:
    return (r for r in info.pods if (r.admitted_at or 0) >= time and not r.is_terminating)


def _place_within(request: Request, view: WhatIf, at_once: bool, within: NodeSet) -> Places | None:
    pod_sets = request.on_nodes
    places = place_some(request, view, at_once, within)
    if len(places) == sum(len(pod_set.pods) for pod_set in pod_sets):
        return places
    # Taking pods in turn finds a way for pods that are alike, if there is one. For others not.
    return _any_way(request, view, at_once, within) if len(pod_sets) > 1 else None


def _any_way(request: Request, view: WhatIf, at_once: bool, within: NodeSet) -> Places | None:
    ways = every_way(request, within, view)
    return next((way for way in ways if all_fit(request, view, way, at_once=at_once)), None)


def _nodes_to_try(pod_set: PodSet, view: WhatIf, within: NodeSet) -> Iterator[NodeInfo]:
    nodes, need, among = view.cache.nodes, pod_set.need, pod_set.nodes & within
    packed = nodes.fullness.packs(pod_set.pods[0].pod.placement, need)
    if not packed:
        return view.worth_a_look(among, need)

    def free(info: NodeInfo) -> list[Amount]:
        return [view.free_on(info).get(resource, 0) for resource in packed]

    # The books have the nodes in order already, but for those that the view changes.
    in_use = among & nodes.fullness.in_use
    changed = in_use & nodes.named(name for layer in view.layers for name in layer.nodes)
    sets = (each & in_use & ~changed for each in nodes.fullness.fullest_first(need))
    by_books = (info for each in sets if each for info in nodes.with_room(each, need))
    fullest = heapq.merge(sorted(view.worth_a_look(changed, need), key=free), by_books, key=free)
    return chain(fullest, view.worth_a_look(among & ~in_use, need))


def _nearness(need: Amounts, since: float, info: NodeInfo) -> tuple[bool, int]:
    passed = started_since(info, since)
    free = total([info.later, *(footprint(record.requests) for record in passed)])
    part_free = weight({r: min(info.later.get(r, 0), amount) for r, amount in need.items()}, need)
    return fits(need, free), part_free
