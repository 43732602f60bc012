"""What makes pods alike: one answer holds for all pods with the same signature."""

from typing import NamedTuple

from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.selectors import Placement

Items = frozenset[tuple[str, Amount]]


class Signature(NamedTuple):
    quota: str
    priority: int
    requests: Items
    placement: Placement
    # All else that a decision reads.
    rest: tuple[object, ...]

    @property
    def shape(self) -> tuple[Items, Placement]:
        """The part that nodes care about."""
        return self.requests, self.placement

    @property
    def kind(self) -> tuple[int, Items]:
        """The part that an evicted pod is sure to have again when it comes back."""
        return self.priority, self.requests


def signature_of(pod: Pod, quota: str) -> Signature:
    rest = (
        None if pod.charge == pod.requests else frozenset(pod.charge.items()),
        pod.preemptible,
        pod.may_displace,
        pod.blocked_elsewhere,
        pod.deployment and (pod.namespace, pod.owner),
        pod.gang and (pod.namespace, pod.gang, pod.role, pod.leader, pod.replica),
        pod.topologies and (pod.namespace, pod.topologies),
        pod.max_run_time,
        pod.grace,
        pod.daemon,
        pod.has_claims,
        pod.uses and not pod.node and (pod.uses, pod.parts),
    )
    return Signature(quota, pod.priority, frozenset(pod.requests.items()), pod.placement, rest)
