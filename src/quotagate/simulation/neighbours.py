"""The stand-in scheduler's filters on other pods: host ports, pod affinity and topology spread."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from quotagate.engine.model.objects import Node, Pod
from quotagate.engine.model.selectors import HostPort, Peers, PodSelector, Spread

Filter = Callable[[Node], bool]

_NO_PEERS = Peers()


class Neighbours:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self._placed: dict[str, tuple[Pod, Node]] = {}
        # The few that have rules of their own, which hold against newcomers too.
        self._demanding: dict[str, tuple[Peers, Node]] = {}

    def add(self, pod: Pod) -> None:
        node = self.nodes[pod.node or ""]
        self._placed[pod.uid] = pod, node
        if pod.placement.peers:
            self._demanding[pod.uid] = pod.placement.peers, node

    def remove(self, pod: Pod) -> None:
        self._placed.pop(pod.uid, None)
        self._demanding.pop(pod.uid, None)

    def filter_for(self, pod: Pod) -> Filter | None:
        """None if any node will do."""
        if not (pod.placement.peers or self._demanding):
            return None
        peers = pod.placement.peers or _NO_PEERS
        filters = [self._apart(pod, peers), *(self._spread(pod, s, peers) for s in peers.spread)]
        if peers.affinity:
            filters.append(self._together(pod, peers.affinity))
        return lambda node: all(accepts(node) for accepts in filters)

    def _nodes_of(self, *sets: PodSelector) -> Iterator[Node]:
        """One for each pod that is in all of the sets."""
        for pod, node in self._placed.values():
            if all(each.has(pod.namespace, pod.labels) for each in sets):
                yield node

    def _apart(self, pod: Pod, peers: Peers) -> Filter:
        repelling = [(s.topology, node) for s in peers.anti_affinity for node in self._nodes_of(s)]
        port_taken = set()
        for theirs, node in self._demanding.values():
            repelling += [
                (each.topology, node)
                for each in theirs.anti_affinity
                if each.has(pod.namespace, pod.labels)
            ]
            if any(_clash(ours, other) for ours in peers.ports for other in theirs.ports):
                port_taken.add(node.name)
        domains = {(key, node.labels[key]) for key, node in repelling if key in node.labels}
        return lambda node: node.name not in port_taken and domains.isdisjoint(node.labels.items())

    def _together(self, pod: Pod, sets: tuple[PodSelector, ...]) -> Filter:
        keys = [each.topology for each in sets]
        domains = {(k, n.labels[k]) for n in self._nodes_of(*sets) for k in keys if k in n.labels}
        # The first of pods that attract each other may go anywhere.
        if not domains and all(each.has(pod.namespace, pod.labels) for each in sets):
            return lambda node: all(key in node.labels for key in keys)
        return lambda node: all((key, node.labels.get(key)) in domains for key in keys)

    def _spread(self, pod: Pod, rule: Spread, peers: Peers) -> Filter:
        key, placement = rule.pods.topology, pod.placement
        eligible = {
            node.name: node.labels[key]
            for node in self.nodes.values()
            if all(each.pods.topology in node.labels for each in peers.spread)
            and (not rule.honors_affinity or placement.selects(node.name, node.labels))
            and (not rule.honors_taints or placement.tolerates(node.taints))
        }
        # The scheduler counts no terminating pod, and no pod at all for an empty selector.
        counts = Counter(
            eligible[node.name]
            for other, node in (self._placed.values() if rule.pods.selector else ())
            if node.name in eligible
            and other.grace_ends is None
            and rule.pods.has(other.namespace, other.labels)
        )
        domains = set(eligible.values())
        least = min(counts[d] for d in domains) if len(domains) >= max(rule.min_domains, 1) else 0
        most = least + rule.max_skew - rule.pods.has(pod.namespace, pod.labels)
        return lambda node: key in node.labels and counts[node.labels[key]] <= most


def _clash(ours: HostPort, theirs: HostPort) -> bool:
    same_address = ours.address == theirs.address or not (ours.address and theirs.address)
    return ours.port == theirs.port and ours.protocol == theirs.protocol and same_address
