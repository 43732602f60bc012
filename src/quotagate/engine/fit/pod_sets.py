"""A workload's pods, in sets that are alike, and those in groups that share a topology domain."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.domains import Nesting, domain_of, nesting_of
from quotagate.engine.cache.flavors import Choice
from quotagate.engine.cache.gangs import Phase
from quotagate.engine.cache.nodes import NodeSet, footprint
from quotagate.engine.cache.pods import PodRecord, Workload, requests_with
from quotagate.engine.model.amounts import Amount, Amounts, add_to, total, weight
from quotagate.engine.model.objects import Flavor, Pod, SharedClaim, Topology

EVERYWHERE: NodeSet = -1

# The domain of each set of pods of which some have started.
Settled = Mapping[Nesting, NodeSet]


class PodSet(NamedTuple):
    """The pods of a workload that any node treats alike."""

    pods: list[PodRecord]
    need: Amounts
    nodes: NodeSet
    choices: tuple[Choice, ...] = ()
    # The shared claims that its one pod would bear.
    claims: tuple[SharedClaim, ...] = ()
    nesting: Nesting = ()

    @property
    def flavors(self) -> tuple[Flavor, ...]:
        return tuple(choice.flavor for choice in self.choices if choice.flavor)


class Group:
    """Pod sets that share a domain. With no topology, it is only a list of them."""

    def __init__(self, topology: Topology | None, settled: NodeSet = EVERYWHERE) -> None:
        self.topology = topology
        self.settled = settled
        self.pod_sets: list[PodSet] = []
        # Each of those is either in one narrower group, or one of its own.
        self.children: list[Group] = []
        self.own: list[PodSet] = []

    @cached_property
    def need(self) -> Amounts:
        need: dict[str, Amount] = {}
        for pod_set in self.pod_sets:
            add_to(need, pod_set.need, len(pod_set.pods))
        return need

    @cached_property
    def nodes(self) -> NodeSet:
        nodes = 0
        for pod_set in self.pod_sets:
            nodes |= pod_set.nodes
        return nodes & self.settled

    @cached_property
    def likeness(self) -> Hashable:
        """A domain that is too full for one group is too full for all that are like it."""
        sizes = tuple((len(s.pods), frozenset(s.need.items()), s.nodes) for s in self.pod_sets)
        return self.topology, self.settled, sizes

    def walk(self) -> Iterator["Group"]:
        for child in self.children:
            yield child
            yield from child.walk()


def grouped(pod_sets: list[PodSet], settled: Settled, *, only_required: bool) -> Group:
    """Those that have a domain already come first."""
    groups: dict[Nesting, Group] = {(): Group(None)}
    for pod_set in pod_sets:
        group = groups[()]
        group.pod_sets.append(pod_set)
        for key in _prefixes(pod_set.nesting):
            if only_required and not key[-1].topology.required:
                continue
            if key not in groups:
                groups[key] = Group(key[-1].topology, settled.get(key, EVERYWHERE))
                group.children.append(groups[key])
            group = groups[key]
            group.pod_sets.append(pod_set)
        group.own.append(pod_set)
    for group in groups.values():
        group.children.sort(key=lambda child: child.settled == EVERYWHERE)
    return groups[()]


def pod_sets_of(cache: Cache, workload: Workload) -> tuple[list[PodSet], Settled]:
    """Those with the fewest nodes to choose from first, and then the largest."""
    paying = cache.claims.to_pay(workload) if cache.claims else {}
    first = workload[0]
    if len(workload) == 1 and not (paying or first.pod.gang or first.pod.topologies):
        return [PodSet([first], footprint(first.pod.requests), cache.allowed_nodes(first))], {}
    pod_sets = _alike(cache, workload, paying)
    settled: Settled = {}
    if any(pod_set.nesting for pod_set in pod_sets):
        settled = _settled(cache, workload, pod_sets)
        pod_sets = [_confined(cache, pod_set, settled) for pod_set in pod_sets]
    whole = total(pod_set.need for pod_set in pod_sets)
    return sorted(pod_sets, key=lambda s: (s.nodes.bit_count(), -weight(s.need, whole))), settled


def _alike(
    cache: Cache, workload: Workload, paying: Mapping[PodRecord, tuple[SharedClaim, ...]]
) -> list[PodSet]:
    alike: dict[object, PodSet] = {}
    for record in workload:
        pod, nodes, claims = record.pod, cache.allowed_nodes(record), paying.get(record, ())
        nesting = nesting_of(record, cache.gangs.of(record)) if cache.policy.check_nodes else ()
        shape = (record.signature.shape, nodes, record.placeholder, _is_its_own_partner(pod))
        repelled_by = frozenset(cache.peers.against(pod))
        role = pod.role if cache.flavors.by_name else ""
        key = record if claims else (shape, repelled_by, nesting, role)
        if key not in alike:
            need = footprint(requests_with(pod, claims))
            alike[key] = PodSet([], need, nodes, (), claims, nesting)
        alike[key].pods.append(record)
    return list(alike.values())


def _is_its_own_partner(pod: Pod) -> bool:
    """Such a pod can be placed first, and the rest near it."""
    peers = pod.placement.peers
    return not peers or all(term.has(pod.namespace, pod.labels) for term in peers.affinity)


def _prefixes(nesting: Nesting) -> Iterator[Nesting]:
    return (nesting[: depth + 1] for depth in range(len(nesting)))


def _settled(cache: Cache, workload: Workload, pod_sets: list[PodSet]) -> Settled:
    still_open = {key for pod_set in pod_sets for key in _prefixes(pod_set.nesting)}
    settled: dict[Nesting, NodeSet] = {}
    own = set(workload)
    for mate in _mates(cache, workload[0]):
        if mate in own:
            continue
        for key in still_open.intersection(_prefixes(nesting_of(mate, cache.gangs.of(mate)))):
            if (domain := domain_of(mate, key[-1].topology, cache.nodes)) is not None:
                settled[key] = domain
                still_open.remove(key)
        if not still_open:
            break
    return settled


def _mates(cache: Cache, record: PodRecord) -> Iterator[PodRecord]:
    """The pods that may have settled its domain, those on nodes first."""
    if record.gang_key is None:
        yield from cache.domain_mates.of(record)
        return
    gangs = cache.gangs.group(record.gang_key)
    for followed in {gang.spec.follows for gang in gangs if gang.spec and gang.spec.follows}:
        gangs += cache.gangs.group(followed)
    for phase in (Phase.PLACED, Phase.UNPLACED, Phase.HELD):
        for gang in gangs:
            yield from gang.each(phase)
    for nomination in cache.reservations.by_quota.get(record.quota, ()):
        if nomination.workload[0].gang_key == record.gang_key:
            yield from nomination.workload


def _confined(cache: Cache, pod_set: PodSet, settled: Settled) -> PodSet:
    nodes = pod_set.nodes
    for key in _prefixes(pod_set.nesting):
        if (topology := key[-1].topology).required:
            nodes &= settled.get(key, cache.nodes.labelled(topology.label))
    return pod_set._replace(nodes=nodes)
