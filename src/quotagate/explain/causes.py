"""What stops a pod that no amount of quota would help."""

from collections.abc import Iterable, Mapping

from quotagate.api.objects import PodObject
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.selectors import NODE_NAME, Placement, Requirement, Selector, selects
from quotagate.state.cluster import ClusterState

_DEFAULT_SCHEDULER = "default-scheduler"
_OPERATORS = {"In": "in", "NotIn": "notin", "Gt": ">", "Lt": "<"}


def scheduler_complaint(stored: PodObject) -> str | None:
    said = stored.condition("PodScheduled")
    return said.message if said and said.reason == "Unschedulable" else None


def missing_scheduler(pods: Iterable[Pod], objects: Mapping[str, PodObject]) -> str | None:
    """For a pod with no node and no gate that no scheduler has looked at."""
    for pod in pods:
        stored = objects.get(pod.uid)
        if (
            stored is None
            or stored.spec.node_name
            or stored.spec.scheduling_gates
            or pod.grace_ends
        ):
            continue
        said = stored.condition("PodScheduled")
        is_unseen = said is None or said.reason == "SchedulingGated"
        if is_unseen and pod.stage in (Stage.RELEASED, Stage.UNMANAGED):
            scheduler = stored.spec.scheduler_name or _DEFAULT_SCHEDULER
            head = f"no quota holds {pod.name} back, but no scheduler has looked at it"
            if scheduler == _DEFAULT_SCHEDULER:
                return f"{head} yet. If this lasts, check that kube-scheduler runs."
            return (
                f"{head}. Its spec.schedulerName is {scheduler}: check that this scheduler runs, "
                "or create the pod again without that field."
            )
    return None


def pool_conflict(state: ClusterState, pod: Pod, quota: str) -> str | None:
    """A pool's pods run on its nodes alone, whatever else they ask for."""
    if (profile := state.profiles.pool_of(quota)) is None:
        return None
    pool = profile.selector
    nodes = [node for node in state.engine.nodes if selects(pool, node.labels)]
    if not nodes or any(pod.placement.selects(node.name, node.labels) for node in nodes):
        return None
    return (
        f"quota {quota} is in the node pool {profile.quota_name}, so its pods run only on "
        f"nodes with {_text(pool)}. The pod also asks for {_own_wishes(pod.placement, pool)}, "
        f"which no node of the pool has ({len(nodes)} checked). Remove that from the pod, or use "
        "a quota outside the pool."
    )


def _own_wishes(placement: Placement, pool: Selector) -> str:
    """The webhook has added the pool's selector to the pod's own."""
    selector, *terms = (
        _text(tuple(each for each in term if each not in pool))
        for term in (placement.node_selector, *placement.affinity)
    )
    return " and ".join(filter(None, (selector, " or ".join(filter(None, terms)))))


def _text(selector: Selector) -> str:
    return ",".join(map(_requirement, selector))


def _requirement(requirement: Requirement) -> str:
    """As kubectl's -l takes it."""
    key, operator, values = requirement
    key = "metadata.name" if key == NODE_NAME else key
    if operator in ("Exists", "DoesNotExist"):
        return key if operator == "Exists" else f"!{key}"
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {_OPERATORS.get(operator, operator)} ({','.join(values)})"
