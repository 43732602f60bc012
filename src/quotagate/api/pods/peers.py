"""What a pod requires of the pods around it: host ports, affinity, anti-affinity and spread."""

from collections.abc import Callable, Mapping
from typing import Annotated

import msgspec

from quotagate.api.objects import Fields, PodObject, PodSpec, decode
from quotagate.api.pods.placement import REQUIRED, LabelSelector
from quotagate.common.errors import InputError, within
from quotagate.common.interning import shared
from quotagate.engine.model.selectors import (
    HostPort,
    Peers,
    PodSelector,
    Requirement,
    Selector,
    Spread,
)

# Each is checked on every node, whenever a pod that it is about comes or goes.
MAX_RULES = 32
_Positive = Annotated[int, msgspec.Meta(ge=1)]


class _Rule(Fields):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def selector(self, labels: Mapping[str, str]) -> Selector | None:
        if self.label_selector is None:
            return None
        selector = self.label_selector.selector()
        for operator, keys in (("In", self.match_label_keys), ("NotIn", self.mismatch_label_keys)):
            # The API server writes these into the selector, but only after the webhooks have run.
            written = {each.key for each in selector if each.operator == operator}
            selector += tuple(
                Requirement(key, operator, (labels[key],))
                for key in keys
                if key in labels and key not in written
            )
        return selector


class _Term(_Rule):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class _Terms(Fields):
    required: tuple[_Term, ...] = msgspec.field(default=(), name=REQUIRED)


class _Affinity(Fields):
    pod_affinity: _Terms = msgspec.field(default_factory=_Terms)
    pod_anti_affinity: _Terms = msgspec.field(default_factory=_Terms)


class _Spread(_Rule):
    max_skew: _Positive = 1
    when_unsatisfiable: str = "DoNotSchedule"
    min_domains: _Positive | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


def read_peers(pod: PodObject, namespaces: Callable[[Selector], frozenset[str]]) -> Peers | None:
    """`namespaces` gives the names of those that a selector selects."""
    labels, own = pod.metadata.labels, frozenset([pod.metadata.namespace])

    def pods(term: _Term) -> PodSelector:
        named: frozenset[str] | None = frozenset(term.namespaces) or own
        if term.namespace_selector:
            selector = term.namespace_selector.selector()
            named = namespaces(selector).union(term.namespaces) if selector else None
        return PodSelector(term.topology_key, term.selector(labels), named)

    with within("spec.affinity"):
        affinity = decode(pod.spec.affinity, _Affinity)
        near = tuple(map(pods, affinity.pod_affinity.required))
        apart = tuple(map(pods, affinity.pod_anti_affinity.required))
    with within("spec.topologySpreadConstraints"):
        spread = tuple(
            Spread(
                PodSelector(each.topology_key, each.selector(labels), own),
                each.max_skew,
                each.min_domains or 1,
                each.node_affinity_policy != "Ignore",
                each.node_taints_policy == "Honor",
            )
            for each in decode(pod.spec.topology_spread_constraints or b"[]", list[_Spread])
            if each.when_unsatisfiable == "DoNotSchedule"
        )
    is_placed = pod.spec.node_name and pod.metadata.creation_timestamp
    if (count := len(near) + len(apart) + len(spread)) > MAX_RULES and not is_placed:
        raise InputError(
            f"spec.affinity and spec.topologySpreadConstraints: {count} required rules "
            f"about other pods, where the limit is {MAX_RULES}"
        )
    peers = Peers(_host_ports(pod.spec), near, apart, spread)
    return _one_copy(peers) if any(peers) else None


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [each for each in spec.init_containers if each.restart_policy == "Always"]
    return tuple(
        HostPort(number, port.protocol, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


@shared
def _one_copy(peers: Peers) -> Peers:
    return peers
