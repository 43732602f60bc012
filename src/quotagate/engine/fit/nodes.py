"""Finding a node for each pod of a workload, within one topology domain if it asks for that."""

import heapq
import math
from collections.abc import Container, Iterator
from functools import partial
from itertools import chain, combinations_with_replacement, filterfalse, islice, product

from quotagate.engine.cache.gangs import LIVE, Phase
from quotagate.engine.cache.nodes import NodeInfo, NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.filters import has_conflict
from quotagate.engine.fit.request import PodSet, Request
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amounts, total, weight

Places = dict[PodRecord, str]

EVERYWHERE: NodeSet = -1
# Up to this many ways of placing a gang are all tried.
_FEW = 128


def place(request: Request, view: WhatIf, *, at_once: bool, within: NodeSet = -1) -> Places | None:
    """A node for every pod, if there is one."""
    spec = request.gang and request.gang.spec
    if spec and spec.topology and request.on_nodes:
        tries = (_place_near(request, view, at_once, within & d) for d in domains(request, view))
        places = next((places for places in tries if places is not None), None)
        if places is not None or spec.topology_required:
            return places
    return _place_near(request, view, at_once, within)


def _place_near(request: Request, view: WhatIf, at_once: bool, within: NodeSet) -> Places | None:
    places = _place_within(request, view, at_once, within)
    peers = request.first.pod.placement.peers
    if places is None and peers and peers.affinity and len(request.workload) > 1:
        # Pods that attract each other follow the first, which may have gone where few fit.
        each = request.cache.nodes.domains(peers.affinity[0].topology).values()
        tries = (_place_within(request, view, at_once, within & d) for d in each if within & d)
        return next(filter(None, tries), None)
    return places


def domains(request: Request, view: WhatIf) -> list[NodeSet]:
    """The topology domains that its gang may use: its own if it has one, else the fullest first."""
    gang, nodes = request.gang, request.cache.nodes
    label = gang and gang.spec and gang.spec.topology
    if not gang or not label:
        return [EVERYWHERE]
    for member in gang.each(*LIVE, Phase.HELD):
        info = member.slot and member not in request.amounts and nodes.by_name.get(member.slot.node)
        if info and info.node and label in info.node.labels:
            return [nodes.domains(label)[info.node.labels[label]]]
    first, each = request.on_nodes[0], nodes.domains(label).values()
    if gang.spec and gang.spec.topology_required:
        for member in filterfalse(request.amounts.__contains__, gang.each(Phase.UNPLACED)):
            # It was released into one domain, though it finds no node there.
            release = member.start and member.start.release
            sent_to = nodes.selected(release.require if release else ())
            return [d for d in each if d & sent_to & nodes.matching(member.pod.placement)]
    roomy = nodes.named(info.name for info in view.worth_a_look(first.nodes, first.need))
    usable = (domain for domain in each if domain & first.nodes)
    return sorted(usable, key=lambda domain: (domain & roomy).bit_count())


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
        _unplace(request, view, places)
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
                _unplace(request, view, done)
                return False
            view.place(record, info.name, pod_set.need)
            done[record] = info
    # Only with all in place: a rule may need another of them.
    fit = not any(has_conflict(view, r, info, at_once=at_once) for r, info in done.items())
    _unplace(request, view, done)
    return fit


def every_way(request: Request, within: NodeSet) -> list[Places]:
    """All the ways in which a gang could sit on its nodes; none if they are too many to try."""
    nodes, ways = request.cache.nodes, []
    for pod_set in request.on_nodes:
        large = pod_set.nodes & within & nodes.large_enough(pod_set.need)
        names = [info.name for info in islice(nodes.each(large), _FEW + 1)]
        ways.append(list(islice(combinations_with_replacement(names, len(pod_set.pods)), _FEW + 1)))
        if math.prod(map(len, ways)) > _FEW:
            return []
    pods = [record for pod_set in request.on_nodes for record in pod_set.pods]
    return [dict(zip(pods, chain(*choice), strict=True)) for choice in product(*ways)]


def could_ever_place(request: Request, within: NodeSet = EVERYWHERE) -> bool:
    """False if its pods would not fit on these nodes even if they were empty."""
    return all(most_placed(request, s, within) == len(s.pods) for s in request.on_nodes)


def most_placed(request: Request, pod_set: PodSet, within: NodeSet = EVERYWHERE) -> int:
    """How many of these pods would fit on these nodes if they were empty."""
    nodes, wanted = request.cache.nodes, len(pod_set.pods)
    large = pod_set.nodes & within & nodes.large_enough(pod_set.need)
    if large.bit_count() >= wanted:
        return wanted
    each = (min(i.allocatable[r] // n for r, n in pod_set.need.items()) for i in nodes.each(large))
    return min(sum(each), wanted)


def emptiest_places(request: Request, within: NodeSet, since: float = math.inf) -> Places | None:
    """Where the pods would go once those nodes had drained, preferring the nearest to that.

    Best are nodes where only pods that started `since` it began to wait are in its way.
    """
    nodes = request.cache.nodes
    places: Places = {}
    left: dict[NodeInfo, Amounts] = {}
    view = WhatIf(request.cache)
    for pod_set in request.on_nodes:
        need, pods = pod_set.need, list(pod_set.pods)
        large = nodes.each(pod_set.nodes & within & nodes.large_enough(need))
        for info in sorted(large, key=partial(_nearness, need, since), reverse=True):
            while pods and fits(need, free := left.get(info, info.allocatable)):
                if has_conflict(view, pods[-1], info, at_once=False):
                    break
                view.place(pods[-1], info.name, need)
                places[pods.pop()] = info.name
                left[info] = {r: amount - need.get(r, 0) for r, amount in free.items()}
            if not pods:
                break
        else:
            return None
    return places


def started_since(info: NodeInfo, time: float) -> Iterator[PodRecord]:
    return (r for r in info.pods if (r.admitted_at or 0) >= time and not r.is_terminating)


def _place_within(request: Request, view: WhatIf, at_once: bool, within: NodeSet) -> Places | None:
    pod_sets = request.on_nodes
    places = place_some(request, view, at_once, within)
    if len(places) == sum(len(pod_set.pods) for pod_set in pod_sets):
        return places
    # Taking pods in turn finds a way for pods that are alike, if there is one. For others not.
    ways = every_way(request, within) if len(pod_sets) > 1 else []
    return next((way for way in ways if all_fit(request, view, way, at_once=at_once)), None)


def _nodes_to_try(pod_set: PodSet, view: WhatIf, within: NodeSet) -> Iterator[NodeInfo]:
    nodes, need, among = view.cache.nodes, pod_set.need, pod_set.nodes & within
    packed = nodes.fullness.packs(pod_set.pods[0].pod.placement, need)
    if not packed:
        return view.worth_a_look(among, need)

    def free(info: NodeInfo) -> list[int]:
        return [view.free_on(info).get(resource, 0) for resource in packed]

    # The books have the nodes in order already, but for those that the view changes.
    in_use = among & nodes.fullness.in_use
    changed = in_use & nodes.named(name for layer in view.layers for name in layer.nodes)
    sets = (each & in_use & ~changed for each in nodes.fullness.fullest_first(need))
    by_books = (info for each in sets if each for info in nodes.with_room(each, need))
    fullest = heapq.merge(sorted(view.worth_a_look(changed, need), key=free), by_books, key=free)
    return chain(fullest, view.worth_a_look(among & ~in_use, need))


def _unplace(request: Request, view: WhatIf, places: Container[PodRecord]) -> None:
    for pod_set in request.on_nodes:
        for record in pod_set.pods:
            if record in places:
                view.unplace(record, pod_set.need)


def _nearness(need: Amounts, since: float, info: NodeInfo) -> tuple[bool, int]:
    passed = started_since(info, since)
    free = total([info.later, *(footprint(record.requests) for record in passed)])
    part_free = weight({r: min(info.later.get(r, 0), amount) for r, amount in need.items()}, need)
    return fits(need, free), part_free
