"""What a workload asks for, once for each choice of flavors that it accepts."""

from functools import cached_property
from itertools import product
from typing import NamedTuple

from quotagate.engine.cache.accounts import ByAccount, summed_upward
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.flavors import Choice, with_flavors
from quotagate.engine.cache.gangs import LIVE, Gang, Phase
from quotagate.engine.cache.nodes import NodeSet, footprint
from quotagate.engine.cache.pods import PodRecord, Workload, charge_with, requests_with
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.model.amounts import Amounts, total, weight
from quotagate.engine.model.objects import Flavor, Pod, SharedClaim
from quotagate.engine.model.selectors import PodSelector


class PodSet(NamedTuple):
    """The pods of a workload that any node treats alike."""

    pods: list[PodRecord]
    need: Amounts
    nodes: NodeSet
    choices: tuple[Choice, ...] = ()
    # The shared claims that its one pod would bear.
    claims: tuple[SharedClaim, ...] = ()

    @property
    def flavors(self) -> tuple[Flavor, ...]:
        return tuple(choice.flavor for choice in self.choices if choice.flavor)


class Request:
    """Valid until the quotas or the nodes change."""

    def __init__(self, cache: Cache, workload: Workload, pod_sets: list[PodSet]) -> None:
        self.cache = cache
        self.workload = workload
        self.first = workload[0]
        self.quota = self.first.quota
        self.gang = cache.gangs.of(self.first)
        # Its pods are charged already, and lack only nodes.
        self.released = self.first.is_admitted
        self.pod_sets = pod_sets
        self.priority = self.first.pod.priority
        # Whether other pods can keep one of its pods off a node that has room.
        self.minds_peers = False
        self.amounts: dict[PodRecord, Amounts] = {}
        # At the pods' own quotas, the same for non-preemptible pods, and summed up the tree.
        self.needs: ByAccount = {}
        self.pinned: ByAccount = {}
        for pod_set in pod_sets:
            flavors = pod_set.flavors if pod_set.choices else ()
            for record in pod_set.pods:
                amounts = record.amounts
                self.priority = min(self.priority, record.pod.priority)
                self.minds_peers = self.minds_peers or cache.peers.concerns(record.pod)
                if record.pod.shared_claims or (pod_set.choices and flavors != record.flavors):
                    amounts = with_flavors(charge_with(record.pod, pod_set.claims), flavors)
                self.amounts[record] = amounts
                record.quota.add_own(self.needs, amounts)
                if not (record.pod.preemptible or self.released):
                    record.quota.add_own(self.pinned, amounts)
        for account in [a for a in self.pinned if cache.flavors.needs_no_min(a.resource)]:
            del self.pinned[account]
        if self.released:
            self.needs = dict.fromkeys(self.needs, 0)
        self.asked = summed_upward(self.needs)
        # A placeholder that stands for an amount, and not for a pod, takes no node.
        checked = pod_sets if cache.policy.check_nodes else []
        self.on_nodes = [s for s in checked if s.pods[0].pod.requests or not s.pods[0].placeholder]

    @cached_property
    def quotas(self) -> set[Quota]:
        return {record.quota for record in self.workload}

    @cached_property
    def _affinity(self) -> set[PodSelector]:
        rules = (record.pod.placement.peers for record in self.workload)
        return {term for peers in rules if peers for term in peers.affinity}

    @property
    def has_its_flavors(self) -> bool:
        """Those that its pods count in now, or are nominated for."""
        return set(self.flavors) == {each for record in self.workload for each in record.flavors}

    @property
    def needs_partners(self) -> bool:
        """Whether one of its pods must be near other pods."""
        return self.minds_peers and bool(self._affinity)

    def must_be_near(self, other: PodRecord) -> bool:
        """Or near another such pod."""
        return any(term.has(other.pod.namespace, other.pod.labels) for term in self._affinity)

    @property
    def flavors(self) -> tuple[Flavor, ...]:
        return tuple(dict.fromkeys(f for pod_set in self.pod_sets for f in pod_set.flavors))


def requests_of(cache: Cache, workload: Workload) -> list[Request]:
    """Cheapest flavors first."""
    pod_sets = _pod_sets(cache, workload)
    if not cache.flavors.by_name or workload[0].is_admitted:
        return [Request(cache, workload, pod_sets)]
    accepted = [_accepted(cache, pod_set) for pod_set in pod_sets]
    resources = list(dict.fromkeys(resource for each in accepted for resource in each))
    settled = _settled_flavors(cache.gangs.of(workload[0]))
    shared = [_shared([each[r] for each in accepted if r in each], settled) for r in resources]
    requests = []
    for chosen in product(*shared):
        narrowed = []
        for pod_set, own in zip(pod_sets, accepted, strict=True):
            choices = [c or own[r][0] for r, c in zip(resources, chosen, strict=True) if r in own]
            nodes = pod_set.nodes
            for choice in choices:
                nodes &= choice.nodes
            narrowed.append(pod_set._replace(nodes=nodes, choices=tuple(choices)))
        requests.append(Request(cache, workload, narrowed))
    return requests


def _pod_sets(cache: Cache, workload: Workload) -> list[PodSet]:
    """Those with the fewest nodes to choose from first, and then the largest."""
    paying = cache.claims.to_pay(workload) if cache.claims else {}
    if len(workload) == 1 and not paying:
        (record,) = workload
        return [PodSet([record], footprint(record.pod.requests), cache.allowed_nodes(record))]
    alike: dict[object, PodSet] = {}
    for record in workload:
        nodes = cache.allowed_nodes(record)
        claims = paying.get(record, ())
        shape = (record.signature.shape, nodes, record.placeholder, _is_its_own_partner(record.pod))
        repelled_by = frozenset(cache.peers.against(record.pod))
        key = record if claims else (shape, repelled_by)
        if key not in alike:
            alike[key] = PodSet([], footprint(requests_with(record.pod, claims)), nodes, (), claims)
        alike[key].pods.append(record)
    whole = total(pod_set.need for pod_set in alike.values())
    return sorted(alike.values(), key=lambda s: (s.nodes.bit_count(), -weight(s.need, whole)))


def _is_its_own_partner(pod: Pod) -> bool:
    """Such a pod can be placed first, and the rest near it."""
    peers = pod.placement.peers
    return not peers or all(term.has(pod.namespace, pod.labels) for term in peers.affinity)


def _accepted(cache: Cache, pod_set: PodSet) -> dict[str, list[Choice]]:
    pod = pod_set.pods[0].pod
    charge = charge_with(pod, pod_set.claims)
    wanted = filter(charge.get, cache.flavors.by_resource if pod.requests or pod_set.claims else ())
    found = {r: cache.flavors.accepted(r, pod.placement, pod_set.nodes) for r in wanted}
    if pod.node:
        found = {r: [choice for choice in choices if choice.nodes] for r, choices in found.items()}
    # A pod that suits no flavor can only wait for a node that has none.
    return {r: choices or [cache.flavors.unflavored(r)] for r, choices in found.items()}


def _shared(accepted: list[list[Choice]], settled: set[Flavor]) -> list[Choice | None]:
    """A gang gets one flavor. None leaves each pod its own, where they have none in common."""
    common = [choice for choice in accepted[0] if all(choice in each for each in accepted[1:])]
    return [*([choice for choice in common if choice.flavor in settled] or common)] or [None]


def _settled_flavors(gang: Gang | None) -> set[Flavor]:
    if gang is None:
        return set()
    started = (next(gang.each(*LIVE, Phase.HELD, role=role.name), None) for role in gang.roles)
    return {flavor for record in started if record for flavor in record.flavors}
