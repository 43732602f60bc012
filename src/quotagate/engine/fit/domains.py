"""Choosing a topology domain for each group of a workload's pods."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping

from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.pod_sets import Group, PodSet
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import WhatIf

Places = dict[PodRecord, str]
# Finds nodes among those given for all the pods of a request, and leaves the view as it was.
Fill = Callable[[Request, NodeSet], Places | None]
# The domains to try for a group, among the nodes given.
Ranker = Callable[[Group, NodeSet], Iterable[NodeSet]]

# How often a group that found no domain is given the first pick.
_REORDERINGS = 4


class Seating:
    """Groups take domains in turn. For groups that are alike, that finds a way if one exists."""

    def __init__(self, request: Request, view: WhatIf, fill: Fill, ranker: Ranker) -> None:
        self._request, self._view, self._fill, self._ranker = request, view, fill, ranker

    def places(self, groups: Group, within: NodeSet) -> Places | None:
        places = self._seat(groups, within)
        self._unplace(groups.pod_sets if places else [])
        return places

    def _seat(self, group: Group, within: NodeSet) -> Places | None:
        """Its pods stay in the view if all of them find a node."""
        if not group.children:
            return self._seat_own(group, within)
        rest = Group(None)
        rest.pod_sets = rest.own = group.own
        order = [*group.children, *([rest] if group.own else [])]
        for _ in range(_REORDERINGS):
            places, failed = self._in_turn(order, within)
            if failed is None:
                return places
            if failed.likeness == order[0].likeness:
                break
            alike = [each for each in order if each.likeness == failed.likeness]
            order = list(dict.fromkeys([*alike, *order]))
        return None

    def _seat_own(self, group: Group, within: NodeSet) -> Places | None:
        part = self._request.only(group.own)
        if (places := self._fill(part, within)) is not None:
            part.place(self._view, places)
        return places

    def _in_turn(self, order: list[Group], within: NodeSet) -> tuple[Places, Group | None]:
        """The places, or else the first group that found none."""
        places: Places = {}
        to_try: dict[Hashable, deque[NodeSet]] = {}
        exclusive: NodeSet = 0
        for number, group in enumerate(order):
            found, topology = None, group.topology
            if topology is not None:
                if group.likeness not in to_try:
                    to_try[group.likeness] = deque(self._ranker(group, within & group.nodes))
                domains = to_try[group.likeness]
                left = within & ~exclusive if topology.exclusive else within
                while domains and (found := self._seat(group, left & domains[0])) is None:
                    domains.popleft()
                exclusive |= domains[0] if domains and topology.exclusive else 0
            if found is None and not (topology and topology.required):
                found = self._seat(group, within)
            if found is None:
                self._unplace([pod_set for each in order[:number] for pod_set in each.pod_sets])
                return {}, group
            places |= found
        return places, None

    def _unplace(self, pod_sets: list[PodSet]) -> None:
        self._request.only(pod_sets).unplace(self._view, self._view.placed)


def with_room(view: WhatIf, group: Group, among: NodeSet) -> list[NodeSet]:
    """The fullest first. A pod of no gang takes the emptiest, since others will follow it."""
    assert group.topology is not None
    first, domains = group.pod_sets[0], view.cache.nodes.domains(group.topology.label)
    room = _room_by_value(view, group.topology.label, first, among)
    values = sorted(value for value, pods in room.items() if pods >= len(first.pods))
    values.sort(key=room.__getitem__, reverse=first.pods[0].pod.gang is None)
    return [domains[value] for value in values]


def emptiest_first(view: WhatIf, group: Group, among: NodeSet) -> list[NodeSet]:
    assert group.topology is not None
    domains = view.cache.nodes.domains(group.topology.label)
    room = _room_by_value(view, group.topology.label, group.pod_sets[0], among)
    values = sorted((v for v, nodes in domains.items() if nodes & among), key=lambda v: -room[v])
    return [domains[value] for value in values]


def _room_by_value(view: WhatIf, label: str, pod_set: PodSet, among: NodeSet) -> Counter[str]:
    """For how many such pods each domain has room."""
    room: Counter[str] = Counter()
    for info in view.worth_a_look(among & pod_set.nodes, pod_set.need):
        if info.node and label in info.node.labels:
            free = view.free_on(info)
            pods = min(free.get(resource, 0) // n for resource, n in pod_set.need.items())
            room[info.node.labels[label]] += max(int(pods), 0)
    return room


def keeps_to_its_domains(request: Request, places: Mapping[PodRecord, str]) -> bool:
    exclusive = set()
    for group in request.required_groups.walk() if request.has_topology else ():
        assert group.topology is not None
        values = values_of(request, group, places)
        key = (group.topology.label, *values)
        if len(values) != 1 or (group.topology.exclusive and key in exclusive):
            return False
        if group.topology.exclusive:
            exclusive.add(key)
    return True


def leaves_a_domain(request: Request, some_places: Mapping[PodRecord, str]) -> bool:
    """Whether these pods of a group are in two domains already, wherever the rest may go."""
    groups = request.required_groups.walk() if request.has_topology else ()
    return any(len(values_of(request, group, some_places) - {None}) > 1 for group in groups)


def values_of(request: Request, group: Group, places: Mapping[PodRecord, str]) -> set[str | None]:
    """Of the group's label, on the nodes of its pods."""
    assert group.topology is not None
    names = {places.get(record, "") for pod_set in group.pod_sets for record in pod_set.pods}
    infos = map(request.cache.nodes.by_name.get, names)
    return {i.node.labels.get(group.topology.label) if i and i.node else None for i in infos}


def too_large(request: Request, parent: Group, within: NodeSet) -> list[Group]:
    """Groups that are alike, and that the domains could not hold even if they were empty."""
    alike: dict[Hashable, list[Group]] = {}
    for group in parent.children:
        alike.setdefault(group.likeness, []).append(group)
    for groups in alike.values():
        group, lacking = groups[0], len(groups)
        assert group.topology is not None
        for domain in request.cache.nodes.domains(group.topology.label).values():
            lacking -= times_it_fits(request, group, domain & within, lacking)
            if lacking <= 0:
                break
        else:
            return groups
    return []


def times_it_fits(request: Request, group: Group, domain: NodeSet, most: int = 1) -> int:
    """In that domain, if it were empty."""
    if not domain & group.nodes:
        return 0
    most = 1 if group.topology and group.topology.exclusive else most
    for pod_set in group.pod_sets:
        size = len(pod_set.pods)
        most = most_placed(request, pod_set, domain, most * size) // size
    return most if most and not too_large(request, group, domain) else 0


def most_placed(request: Request, pod_set: PodSet, within: NodeSet, wanted: int) -> int:
    """How many of so many such pods would fit on these nodes if they were empty."""
    nodes = request.cache.nodes
    large = pod_set.nodes & within & nodes.large_enough(pod_set.need)
    if large.bit_count() >= wanted:
        return wanted
    each = (min(i.allocatable[r] // n for r, n in pod_set.need.items()) for i in nodes.each(large))
    return min(int(sum(each)), wanted)
