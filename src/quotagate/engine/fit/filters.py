"""The filters on other pods: host ports, pod affinity and anti-affinity, spread, and cards."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

from quotagate.engine.cache.nodes import NodeInfo, NodeSet
from quotagate.engine.cache.peers import ByNode
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.cards import in_the_way
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.selectors import HostPort, Peers, PodSelector, Spread

T = TypeVar("T")

NO_PARTNER = "its pod affinity is not met"
NO_CARD = "no single card has room for it"
_NO_PEERS = Peers()


class Conflict(NamedTuple):
    """A rule that keeps a pod off a node until so many of these pods have gone."""

    rule: str
    # Empty where no eviction would help.
    pods: list[PodRecord]
    excess: int


class _Spreading(NamedTuple):
    rule: Spread
    by_domain: dict[str, list[PodRecord]]
    # The most pods that a domain may have before this one comes.
    most: int


class Filter:
    """For one pod, while the view stays as it is. It looks ahead as the view does, or at `now`."""

    def __init__(self, view: WhatIf, record: PodRecord, *, now: bool) -> None:
        self._view, self._record, self._now = view, record, now
        self._nodes, self._index = view.cache.nodes, view.cache.peers
        self._pod = record.pod
        self._peers = record.pod.placement.peers or _NO_PEERS
        self._against = self._index.against(record.pod)
        self._repelling: dict[tuple[PodSelector, bool, str], list[PodRecord]] = {}
        self._partnered: dict[tuple[NodeSet, bool], bool] = {}

    def conflicts(self, info: NodeInfo) -> Iterator[Conflict]:
        yield from self.by_rules(info)
        view, record = self._view, self._record
        for gpu in filter(self._pod.requests.get, view.cache.cards.gpus):
            there = [*filter(self._is_there, info.pods), *view.pods_on.get(info.name, ())]
            others = (other for other in there if other is not record)
            if (pods := in_the_way(view, record, gpu, info, others)) is not None:
                yield Conflict(NO_CARD, pods, 1)

    def by_rules(self, info: NodeInfo) -> Iterator[Conflict]:
        labels = info.node.labels if info.node else {}
        for port in self._peers.ports:
            users = self._index.ports.get(port[:2], {})
            if pods := self._find(users, info.bit, _uses, port):
                yield Conflict(f"host port {port.port} is taken", pods, len(pods))
        for pods_in, is_own in (
            *((each, True) for each in self._peers.anti_affinity),
            *((rule.pods, False) for rule in self._against),
        ):
            domain = labels.get(pods_in.topology)
            if domain is not None and (pods := self._repelled(pods_in, is_own, domain)):
                whose = "its" if is_own else "another pod's"
                yield Conflict(f"{whose} anti-affinity forbids it", pods, len(pods))
        # A placeholder has no labels, so nothing tells whether its pods will attract each other.
        for each in () if self._record.placeholder else self._peers.affinity:
            domain = labels.get(each.topology)
            nodes = 0 if domain is None else self._nodes.domains(each.topology)[domain]
            if not (nodes and self._is_attracted_to(nodes)):
                yield Conflict(NO_PARTNER, [], 1)
        for rule, by_domain, most in self._spreading:
            domain = labels.get(rule.pods.topology)
            pods = [] if domain is None else by_domain.get(domain, [])
            if domain is None or len(pods) > most:
                excess = 1 if domain is None else len(pods) - most
                yield Conflict(f"its spread over {rule.pods.topology} forbids it", pods, excess)

    def _repelled(self, pods: PodSelector, is_own: bool, domain: str) -> list[PodRecord]:
        if (key := (pods, is_own, domain)) not in self._repelling:
            nodes = self._nodes.domains(pods.topology)[domain]
            if is_own:
                self._repelling[key] = self._find(self._index.members(pods), nodes, _is_in, pods)
            else:
                by_node = self._index.rules[pods].repelled_by
                self._repelling[key] = self._find(by_node, nodes, _repels, pods)
        return self._repelling[key]

    def _is_attracted_to(self, nodes: NodeSet) -> bool:
        """The rule must hold with the pods that may not be there by then, and without them."""
        return all(self._has_partner(nodes, each) or self._is_first(each) for each in (True, False))

    def _has_partner(self, nodes: NodeSet, with_doubtful: bool) -> bool:
        """A partner must match every term."""
        if (key := (nodes, with_doubtful)) not in self._partnered:
            first, *_ = terms = self._peers.affinity
            found = self._each(self._index.members(first), nodes, _is_in_all, terms)
            self._partnered[key] = any(with_doubtful or self._is_sure(r) for _, r in found)
        return self._partnered[key]

    def _is_sure(self, partner: PodRecord) -> bool:
        is_doubtful = partner.is_leaving or partner.nomination or partner.placeholder
        return partner in self._view.placed or not is_doubtful

    def _is_first(self, with_doubtful: bool) -> bool:
        """The first of pods that attract each other may go anywhere."""
        terms = self._peers.affinity
        return _is_in_all(self._pod, terms) and not any(
            self._has_partner(self._nodes.labelled(each.topology), with_doubtful) for each in terms
        )

    @cached_property
    def _spreading(self) -> list[_Spreading]:
        nodes, placement, found = self._nodes, self._pod.placement, []
        for rule in self._peers.spread:
            counted = nodes.all
            for each in self._peers.spread:
                counted &= nodes.labelled(each.pods.topology)
            if rule.honors_affinity:
                counted &= nodes.selected(placement.node_selector)
                counted &= nodes.selected_by_any(placement.affinity) if placement.affinity else -1
            if rule.honors_taints:
                counted &= nodes.tolerated(placement)
            by_domain: dict[str, list[PodRecord]] = defaultdict(list)
            # The scheduler counts no terminating pod, and no pod at all for an empty selector.
            members = self._index.members(rule.pods)
            for info, other in self._each(members, counted, _is_in, rule.pods):
                if info.node and rule.pods.selector and other.pod.grace_ends is None:
                    by_domain[info.node.labels[rule.pods.topology]].append(other)
            domains = nodes.count_domains(rule.pods.topology, counted)
            is_everywhere = len(by_domain) == domains >= rule.min_domains
            least = min(map(len, by_domain.values())) if is_everywhere else 0
            most = least + rule.max_skew - _is_in(self._pod, rule.pods)
            found.append(_Spreading(rule, by_domain, most))
        return found

    def _find(
        self, by_node: ByNode, nodes: NodeSet, belongs: Callable[[Pod, T], bool], to: T
    ) -> list[PodRecord]:
        return [record for _, record in self._each(by_node, nodes, belongs, to)]

    def _each(
        self, by_node: ByNode, nodes: NodeSet, belongs: Callable[[Pod, T], bool], to: T
    ) -> Iterator[tuple[NodeInfo, PodRecord]]:
        """The pods on these nodes: of those in the books, and of those that the view has placed."""
        for source in (by_node, self._view.pods_on):
            is_few = nodes.bit_count() < len(source)
            infos = self._nodes.each(nodes) if is_few else map(self._nodes.by_name.get, source)
            for info in infos:
                if not (info and info.bit & nodes):
                    continue
                for record in source.get(info.name, ()):
                    is_there = source is not by_node or self._is_there(record)
                    if is_there and record is not self._record and belongs(record.pod, to):
                        yield info, record

    def _is_there(self, record: PodRecord) -> bool:
        view, slot = self._view, record.slot
        if slot is None or record in view.placed or _comes_after(record, self._record):
            return False
        if self._now:
            return slot.now
        return record in view.back or (slot.later and record not in view.gone)


def conflicts(view: WhatIf, record: PodRecord, info: NodeInfo, *, at_once: bool) -> list[Conflict]:
    """What keeps the pod off the node once leaving pods have gone and, if `at_once`, now too."""
    for each in _filters(view, record, at_once):
        if found := list(each.conflicts(info)):
            return found
    return []


def has_conflict(view: WhatIf, record: PodRecord, info: NodeInfo, *, at_once: bool) -> bool:
    """It stops at the first, so a pod's many rules cost little where one of them keeps it off."""
    return any(any(each.conflicts(info)) for each in _filters(view, record, at_once))


def is_ruled_out(view: WhatIf, record: PodRecord, info: NodeInfo) -> bool:
    """By a rule among pods. Cards only lack room, and that a hold can gather."""
    return any(any(each.by_rules(info)) for each in _filters(view, record, False))


def _filters(view: WhatIf, record: PodRecord, at_once: bool) -> Iterator[Filter]:
    cache = view.cache
    if not cache.minds_others(record.pod):
        return
    for now in (False, True) if at_once else (False,):
        if (key := (record, now, cache.version)) not in view.derived:
            view.derived[key] = Filter(view, record, now=now)
        yield view.derived[key]


def _comes_after(other: PodRecord, record: PodRecord) -> bool:
    """A nomination answers only to earlier ones, or two could spoil each other's spread in turn."""
    theirs, ours = other.nomination, record.nomination
    return bool(theirs and ours and theirs.number > ours.number)


def _is_in(pod: Pod, pods: PodSelector) -> bool:
    return pods.has(pod.namespace, pod.labels)


def _is_in_all(pod: Pod, terms: tuple[PodSelector, ...]) -> bool:
    return all(_is_in(pod, each) for each in terms)


def _repels(pod: Pod, pods: PodSelector) -> bool:
    return pods in (pod.placement.peers or _NO_PEERS).anti_affinity


def _uses(pod: Pod, port: HostPort) -> bool:
    return any(
        each[:2] == port[:2]
        and (each.address == port.address or "" in (each.address, port.address))
        for each in (pod.placement.peers or _NO_PEERS).ports
    )
