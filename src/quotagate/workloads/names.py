"""What people call the thing that a pod is part of."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from quotagate.engine.model.objects import Pod
from quotagate.workloads.model import Owner


class WorkloadName(NamedTuple):
    namespace: str
    # As Kubernetes spells it, or Gang for pods that only a group name holds together.
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def workload_of(pod: Pod) -> WorkloadName:
    """From the pod alone. An inferred gang is named `Kind/name`, perhaps with more after it."""
    if pod.gang and "/" not in pod.gang and not pod.owner:
        return WorkloadName(pod.namespace, "Gang", pod.gang)
    if pod.deployment:
        return WorkloadName(pod.namespace, "Deployment", pod.deployment)
    title = pod.gang if pod.gang and "/" in pod.gang else pod.owner or f"Pod/{pod.name}"
    kind, name, *_ = title.split("/")
    return WorkloadName(pod.namespace, kind, name)


def stands_alone(pod: Pod) -> bool:
    return not (pod.gang or pod.owner)


def name_of(owner: Owner) -> WorkloadName:
    return WorkloadName(owner.namespace, owner.kind.resource.kind, owner.name)


def all_names(pod: Pod, owners: Iterable[Owner]) -> Iterator[WorkloadName]:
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
    for owner in owners:
        yield name_of(owner)
        if owner.controller:
            yield WorkloadName(namespace, owner.controller.kind, owner.controller.name)
