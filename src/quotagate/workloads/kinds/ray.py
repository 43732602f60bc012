"""The pods of a RayCluster or a RayJob."""

from quotagate.api.objects import Json
from quotagate.workloads import keys
from quotagate.workloads.fields import MAX_INT32, Tree
from quotagate.workloads.model import Numbering, PodSet, Reference, Shape

# The node type of the pod that clears a deleted cluster's data from Redis.
REDIS_CLEANUP = "redis-cleanup"
# What KubeRay asks for where a RayJob has no submitterPodTemplate.
_SUBMITTER_SIZE = {"requests": {"cpu": "500m", "memory": "200Mi"}}
_SUBMITTER = Tree({"spec": {"containers": [{"resources": _SUBMITTER_SIZE}]}})
# And where autoscalerOptions has no resources.
_AUTOSCALER_SIZE = {"requests": {"cpu": "500m", "memory": "512Mi"}}


def ray_cluster(owner: Tree) -> Shape:
    return Shape(_cluster(owner.part("spec")))


def ray_job(owner: Tree) -> Shape:
    if selector := owner.part("spec.clusterSelector").value:
        cluster_name = str(selector.get(keys.RAY_CLUSTER, ""))
        return Shape(
            [],
            unsuspendable="KubeRay cannot suspend a RayJob that has a clusterSelector",
            runs_on=Reference("ray.io/v1", "RayCluster", cluster_name),
        )
    if not (cluster := owner.part("spec.rayClusterSpec")):
        return Shape([])
    head, *workers = _cluster(cluster)
    if owner.text("spec.submissionMode") == "SidecarMode":
        head = head._replace(template=_with_container(head.template, _SUBMITTER_SIZE))
    # In a phase of its own, so that it waits for no gang: it comes when the others have gone.
    cleanup = PodSet(REDIS_CLEANUP, 0, Tree({}), {keys.RAY_NODE_TYPE: REDIS_CLEANUP}, phase="end")
    sets = [head._replace(vital={}), *workers, cleanup]
    if owner.text("spec.submissionMode", "K8sJobMode") == "K8sJobMode":
        template = owner.part("spec.submitterPodTemplate") or _SUBMITTER
        sets.append(PodSet("submitter", 1, template, leader={}, staged=True))
    return Shape(sets, unsuspendable=_why_unsuspendable(owner))


def _why_unsuspendable(job: Tree) -> str | None:
    if not job.flag("spec.shutdownAfterJobFinishes"):
        return "KubeRay suspends a RayJob only if it has shutdownAfterJobFinishes: true"
    if job.text("spec.submissionMode") == "InteractiveMode":
        return "after a suspension, nothing would submit a job in InteractiveMode again"
    return None


def _cluster(spec: Tree) -> list[PodSet]:
    template = spec.part("headGroupSpec.template")
    if autoscaled := spec.flag("enableInTreeAutoscaling"):
        is_sized = spec.get("autoscalerOptions.resources") is not None
        size = spec.part("autoscalerOptions.resources").value if is_sized else _AUTOSCALER_SIZE
        template = _with_container(template, size)
    sets = [PodSet("head", 1, template, {keys.RAY_NODE_TYPE: "head"}, leader={})]
    for group in spec.entries("workerGroupSpecs"):
        name, hosts = group.text("groupName"), group.count("numOfHosts", 1)
        least = group.count("minReplicas", 0)
        replicas = min(
            group.count("replicas", least), group.count("maxReplicas", MAX_INT32, MAX_INT32)
        )
        replicas = max(replicas, least)
        # A replica of several hosts dies with any one of them.
        if not autoscaled and (hosts > 1 or not least):
            least = replicas
        if group.flag("suspend"):
            least = replicas = 0
        sets.append(
            PodSet(
                f"worker-{name}",
                replicas * hosts,
                group.part("template"),
                {keys.RAY_NODE_TYPE: "worker", keys.RAY_GROUP: name},
                minimum=least * hosts,
                # With no autoscaler, the cluster is not ready until all its workers are.
                start=0 if autoscaled else replicas * hosts,
                numbering=_by_replica(hosts) if hosts > 1 else Numbering(keys.RAY_REPLICA_INDEX),
            )
        )
    return sets


def _with_container(template: Tree, resources: Json) -> Tree:
    """One that KubeRay adds to the head."""
    if not (spec := template.part("spec")):
        return template
    containers = [*(each.value for each in spec.entries("containers")), {"resources": resources}]
    return template.with_field("spec", spec.value | {"containers": containers})


def _by_replica(hosts: int) -> Numbering:
    return Numbering(keys.RAY_HOST_INDEX, 0, 0, hosts, keys.RAY_REPLICA_INDEX, keys.RAY_REPLICA)
