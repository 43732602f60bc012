"""Which pods share a topology domain, and which domain those that have started are in."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from quotagate.engine.cache.gangs import Gang
from quotagate.engine.cache.nodes import Nodes, NodeSet
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.model.objects import Topology


class Slice(NamedTuple):
    topology: Topology
    # Always 0 where the topology has no slices.
    number: int


# The sets of pods that a pod shares a domain with, widest first. Each prefix names one set.
Nesting = tuple[Slice, ...]


def nesting_of(record: PodRecord, gang: Gang | None) -> Nesting:
    pod, spec = record.pod, gang.spec if gang else None
    topologies = pod.topologies
    if gang and spec:
        of_role = gang.role_of(record).topologies if spec.roles else ()
        topologies = (*spec.topologies, *of_role, *topologies)
    if not topologies:
        return ()
    return tuple(
        Slice(each, pod.ordinal // each.slice_size if each.slice_size else 0)
        for each in sorted(dict.fromkeys(topologies), key=_narrowness)
    )


def _narrowness(topology: Topology) -> tuple[bool, int, bool]:
    return bool(topology.slice_size), -topology.slice_size, bool(topology.group)


def domain_of(record: PodRecord, topology: Topology, nodes: Nodes) -> NodeSet | None:
    """Where the pod is, or has been sent. None if that is still open."""
    info = nodes.by_name.get(record.slot.node) if record.slot else None
    if info and info.node and topology.label in info.node.labels:
        return nodes.domains(topology.label)[info.node.labels[topology.label]]
    if record.pod.node or not (topology.required and record.is_admitted):
        return None
    release = record.start.release if record.start else None
    written = (*(release.require if release else ()), *record.pod.placement.node_selector)
    sent_to = tuple(each for each in written if each.key == topology.label)
    return nodes.selected(sent_to) if sent_to else None


class DomainMates:
    """The pods of no gang that have a topology, and a node or the promise of one."""

    def __init__(self, signal: Callable[[Hashable], None]) -> None:
        self._signal = signal
        self._by_key: dict[Hashable, dict[PodRecord, None]] = {}
        self._filed: dict[PodRecord, Hashable] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def of(self, record: PodRecord) -> Iterable[PodRecord]:
        return self._by_key.get(self.key_of(record), ())

    @staticmethod
    def key_of(record: PodRecord) -> Hashable:
        """It is signalled whenever one of them leaves."""
        return record.pod.namespace, nesting_of(record, None)[:1]

    def file(self, record: PodRecord) -> None:
        pod = record.pod
        has_started = State.GATED < record.state <= State.BOUND and not record.is_terminating
        new = self.key_of(record) if pod.topologies and has_started and not pod.gang else None
        if new == (old := self._filed.get(record)):
            return
        if old is not None:
            del self._filed[record], self._by_key[old][record]
            if not self._by_key[old]:
                del self._by_key[old]
            self._signal(old)
        if new is not None:
            self._filed[record] = new
            self._by_key.setdefault(new, {})[record] = None
