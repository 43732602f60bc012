"""What stops a pod that no amount of quota would help."""

from collections.abc import Iterable, Mapping

from quotagate.engine.model.objects import Pod, QuotaSpec, Stage
from quotagate.engine.model.selectors import NODE_NAME, Placement, Requirement, Selector, selects
from quotagate.files.sources import Source
from quotagate.planning.scene import Scene

_DEFAULT_SCHEDULER = "default-scheduler"
_OPERATORS = {"In": "in", "NotIn": "notin", "Gt": ">", "Lt": "<"}


def awaited_schedulers(sources: Iterable[Source]) -> dict[str, str]:
    """By pod UID, for the pods with no node and no gate that no scheduler has looked at."""
    found = {}
    for source in sources:
        spec = source.manifest["spec"] if source.kind == "Pod" else None
        if spec and not (spec.get("nodeName") or spec.get("schedulingGates")):
            conditions = source.manifest.get("status", {}).get("conditions", ())
            reasons = {each.get("reason") for each in conditions if each["type"] == "PodScheduled"}
            if reasons <= {"SchedulingGated"}:
                found[source.metadata["uid"]] = spec.get("schedulerName", _DEFAULT_SCHEDULER)
    return found


def missing_scheduler(pods: Iterable[Pod], awaited: Mapping[str, str]) -> str | None:
    for pod in pods:
        scheduler = awaited.get(pod.uid)
        if scheduler and pod.stage in (Stage.RELEASED, Stage.UNMANAGED) and not pod.grace_ends:
            head = f"no quota holds {pod.name} back, but no scheduler has looked at it"
            if scheduler == _DEFAULT_SCHEDULER:
                return f"{head} yet. If this lasts, check that kube-scheduler runs."
            return (
                f"{head}. Its spec.schedulerName is {scheduler}: check that this scheduler runs, "
                "or create the pod again without that field."
            )
    return None


def pool_conflict(scene: Scene, pod: Pod, quota: QuotaSpec | None) -> str | None:
    """A pool's pods run on its nodes alone, whatever else they ask for."""
    profiles = scene.snapshot.profiles
    profile = next((each for each in profiles if quota and each.tree == quota.tree), None)
    if quota is None or profile is None:
        return None
    pool = profile.selector
    nodes = [node for node in scene.snapshot.nodes if selects(pool, node.labels)]
    if not nodes or any(pod.placement.selects(node.name, node.labels) for node in nodes):
        return None
    return (
        f"quota {quota.name} is in the node pool {profile.quota_name}, so its pods run only on "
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
