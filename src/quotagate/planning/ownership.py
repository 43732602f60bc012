"""The owners in a snapshot, and which pods are theirs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from quotagate.engine.model.objects import Pod
from quotagate.workloads.model import Owner
from quotagate.workloads.names import WorkloadName, workload_of


class Ownership(NamedTuple):
    owners: Mapping[WorkloadName, Owner] = {}
    # By pod UID: its known owners, from its controller up.
    chains: Mapping[str, Sequence[Owner]] = {}

    def top(self, pod: Pod) -> WorkloadName:
        """What its user submitted, as far as that is known."""
        chain = self.chains.get(pod.uid)
        return name_of(chain[-1]) if chain else workload_of(pod)

    def all_names(self, pod: Pod) -> Iterator[WorkloadName]:
        """Everything that the pod is part of, itself included."""
        namespace = pod.namespace
        yield WorkloadName(namespace, "Pod", pod.name)
        yield workload_of(pod)
        if pod.gang:
            yield WorkloadName(namespace, "Gang", pod.gang)
        if pod.deployment:
            yield WorkloadName(namespace, "Deployment", pod.deployment)
        if pod.owner:
            kind, _, name = pod.owner.partition("/")
            yield WorkloadName(namespace, kind, name)
        for owner in self.chains.get(pod.uid, ()):
            yield name_of(owner)
            if owner.controller:
                yield WorkloadName(namespace, owner.controller.kind, owner.controller.name)

    def overlaid(self, other: "Ownership") -> "Ownership":
        return Ownership({**self.owners, **other.owners}, {**self.chains, **other.chains})


def name_of(owner: Owner) -> WorkloadName:
    return WorkloadName(owner.namespace, owner.kind.resource.kind, owner.name)
