"""Which pods the rules among pods are about, and on which nodes those are."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from quotagate.engine.cache.ledger import Ledger
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.selectors import Peers, PodSelector

ByNode = dict[str, dict[PodRecord, None]]
Port = tuple[int, str]
# A namespace and a label by which a rule is found. None stands for any.
_Anchor = tuple[str | None, tuple[str, str] | None]
_MOST_NAMESPACES = 8


class Rule:
    """A set of pods that some pod on the books has a rule about."""

    __slots__ = ("members", "pods", "repelled_by", "repelling", "users")

    def __init__(self, pods: PodSelector) -> None:
        self.pods = pods
        # How many pods have the rule, and how many of those as an anti-affinity.
        self.users = self.repelling = 0
        # Those on a node, be they bound, assumed or nominated. None until somebody asks.
        self.members: ByNode | None = None
        self.repelled_by: ByNode = {}


class _Entry(NamedTuple):
    node: str
    # The subjects to signal when it changes, each with the list that it is in.
    lists: dict[tuple[Hashable, bool], ByNode]
    state: object


class PeerIndex:
    def __init__(self, ledger: Ledger, signal: Callable[[Hashable], None]) -> None:
        self.rules: dict[PodSelector, Rule] = {}
        self.ports: dict[Port, ByNode] = {}
        self._ledger = ledger
        self._signal = signal
        self._anchored: dict[_Anchor, dict[Rule, None]] = {}
        self._peers: dict[PodRecord, Peers] = {}
        self._entries: dict[PodRecord, _Entry] = {}

    def concerns(self, pod: Pod) -> bool:
        """Whether other pods can keep it off a node that has room."""
        return pod.placement.peers is not None or bool(self.rules and self.against(pod))

    def about(self, pod: Pod) -> list[Rule]:
        anchors = product((pod.namespace, None), (None, *pod.labels.items())) if self.rules else ()
        near = [rule for anchor in anchors for rule in self._anchored.get(anchor, ())]
        return [rule for rule in near if rule.pods.has(pod.namespace, pod.labels)]

    def against(self, pod: Pod) -> list[Rule]:
        return [rule for rule in self.about(pod) if rule.repelling]

    def subjects(self, pod: Pod) -> Iterator[Hashable]:
        """One of these is signalled whenever a pod that matters to this one comes or goes."""
        peers = pod.placement.peers or Peers()
        yield from (port[:2] for port in peers.ports)
        yield from _sets_of(peers)
        yield from (rule.pods for rule in self.against(pod))

    def members(self, pods: PodSelector) -> ByNode:
        rule = self.rules.get(pods) or Rule(pods)
        if rule.members is None:
            rule.members = {}
            for record in self._ledger.of_namespaces(pods.namespaces):
                if (slot := record.slot) and pods.has(record.pod.namespace, record.pod.labels):
                    rule.members.setdefault(slot.node, {})[record] = None
                    if rule.users:
                        entry = self._entries.setdefault(record, _entry(record, slot.node))
                        entry.lists[pods, False] = rule.members
        return rule.members

    def sync(self, record: PodRecord, *, gone: bool = False) -> None:
        """After any change to a pod."""
        peers = None if gone else record.pod.placement.peers
        if not (peers or self.rules or record in self._peers):
            return
        if peers != (old_peers := self._peers.get(record)):
            self._register(peers, 1)
            self._register(old_peers, -1)
            self._peers.pop(record, None)
            self._peers.update({record: peers} if peers else {})
        old, slot = self._entries.get(record), record.slot
        if old and slot and old.state == _entry(record, slot.node).state:
            return
        if old:
            self._post(record, self._entries.pop(record), -1)
        if slot and (lists := dict(self._lists(record.pod))):
            self._entries[record] = entry = _entry(record, slot.node)._replace(lists=lists)
            self._post(record, entry, 1)

    def _lists(self, pod: Pod) -> Iterator[tuple[tuple[Hashable, bool], ByNode]]:
        for rule in self.about(pod):
            if rule.members is not None:
                yield (rule.pods, False), rule.members
        if peers := pod.placement.peers:
            for pods in peers.anti_affinity:
                yield (pods, True), self.rules[pods].repelled_by
            for port in peers.ports:
                yield (port[:2], True), self.ports.setdefault(port[:2], {})

    def _post(self, record: PodRecord, entry: _Entry, sign: int) -> None:
        for (subject, _), by_node in entry.lists.items():
            self._signal(subject)
            if sign > 0:
                by_node.setdefault(entry.node, {})[record] = None
                continue
            del by_node[entry.node][record]
            if not by_node[entry.node]:
                del by_node[entry.node]
            if not by_node and isinstance(subject, tuple) and subject in self.ports:
                del self.ports[subject]

    def _register(self, peers: Peers | None, sign: int) -> None:
        if peers:
            for pods in _sets_of(peers):
                rule = self.rules.get(pods) or self.rules.setdefault(pods, Rule(pods))
                rule.users += sign
                rule.repelling += sign * (peers is not None and pods in peers.anti_affinity)
                for anchor in _anchors(pods):
                    self._anchored.setdefault(anchor, {})[rule] = None
                    if not rule.users:
                        del self._anchored[anchor][rule]
                        if not self._anchored[anchor]:
                            del self._anchored[anchor]
                if not rule.users:
                    del self.rules[pods]
                    for record in [r for each in (rule.members or {}).values() for r in each]:
                        del self._entries[record].lists[pods, False]
                        if not self._entries[record].lists:
                            del self._entries[record]


def _entry(record: PodRecord, node: str) -> _Entry:
    pod = record.pod
    return _Entry(node, {}, (record.slot, pod.labels, pod.placement.peers, pod.grace_ends is None))


def _sets_of(peers: Peers) -> Iterable[PodSelector]:
    return dict.fromkeys((*peers.affinity, *peers.anti_affinity, *(s.pods for s in peers.spread)))


def _anchors(pods: PodSelector) -> Iterable[_Anchor]:
    is_narrow = pods.namespaces is not None and len(pods.namespaces) <= _MOST_NAMESPACES
    listed = next((each for each in pods.selector or () if each.operator == "In"), None)
    labels = {(listed.key, value) for value in listed.values} if listed else [None]
    return product(pods.namespaces or () if is_narrow else [None], labels)
