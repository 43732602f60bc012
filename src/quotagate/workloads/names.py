"""What people call the thing that a pod is part of."""

from typing import NamedTuple

from quotagate.engine.model.objects import Pod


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
