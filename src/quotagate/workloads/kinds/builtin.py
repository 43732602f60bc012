"""The pods that each built-in kind makes. Dask, Kubeflow, Ray and Spark have their own files."""

from quotagate.common.errors import InputError
from quotagate.workloads import keys
from quotagate.workloads.failure_policy import read_failure_policy
from quotagate.workloads.fields import Tree
from quotagate.workloads.model import PodSet, Shape

_INT32 = 2**31 - 1


def job(owner: Tree) -> Shape:
    spec = owner.part("spec")
    size, completions = _job_size(spec)
    done = owner.count("status.succeeded", 0, _INT32)
    done += _count_indexes(owner.text("status.failedIndexes"))
    indexed = spec.text("completionMode") == "Indexed"
    together = (
        indexed
        and spec.count("parallelism", 1, _INT32) == completions
        and bool(spec.text("template.spec.subdomain"))
    )
    stated = spec.count("scheduling.schedulingPolicy.gang.minCount", 0)
    pods = PodSet(
        "",
        size,
        spec.part("template"),
        minimum=stated or None,
        index_label=keys.JOB_INDEX if indexed else "",
        # Until its last wave, each pod that ends is followed by another.
        succeeded=max(done - (completions - size), 0),
        failure_policy=read_failure_policy(spec),
    )
    return Shape([pods], together or bool(stated), declared=bool(stated))


def _job_size(spec: Tree) -> tuple[int, int]:
    """The pods that a Job has at once, and in all."""
    parallelism = spec.count("parallelism", 1, _INT32)
    completions = spec.count("completions", parallelism, _INT32)
    return min(parallelism, completions), completions


def _count_indexes(text: str) -> int:
    """Of a list such as `1,3-5`."""
    spans = [span.split("-") for span in text.split(",") if span]
    try:
        return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    except ValueError:
        raise InputError("status.failedIndexes is not a list of indexes") from None


def stateful_set(owner: Tree) -> Shape:
    pods = PodSet(
        "",
        owner.count("spec.replicas", 1, _INT32),
        owner.part("spec.template"),
        staged=owner.text("spec.podManagementPolicy") != "Parallel",
        index_label=keys.POD_INDEX,
    )
    return Shape([pods], together=False)


def job_set(owner: Tree) -> Shape:
    in_order = owner.text("spec.startupPolicy.startupPolicyOrder") == "InOrder"
    sets: list[PodSet] = []
    # By replicated job: all those that must be complete before it is created.
    after: dict[str, frozenset[str]] = {}
    for entry in owner.entries("spec.replicatedJobs"):
        name = entry.text("name")
        needs = {each.text("name"): each.text("status") for each in entry.entries("dependsOn")}
        complete = {other for other, status in needs.items() if status == "Complete"}
        after[name] = frozenset(complete).union(*(after.get(other, ()) for other in needs))
        annotations = {
            *owner.part("metadata.annotations").value,
            *entry.part("template.metadata.annotations").value,
        }
        exclusive = (
            keys.JOBSET_EXCLUSIVE in annotations and keys.JOBSET_NODE_SELECTOR not in annotations
        )
        sets.append(
            PodSet(
                name,
                entry.count("replicas", 1) * _job_size(entry.part("template.spec"))[0],
                entry.part("template.spec.template"),
                {keys.REPLICATED_JOB: name},
                leader={} if name == "launcher" else None,
                staged=exclusive or len(complete) < len(needs) or (in_order and bool(sets)),
                phase="+".join(sorted(after[name])),
                failure_policy=read_failure_policy(entry.part("template.spec")),
            )
        )
    return Shape(sets)


def train_job(owner: Tree) -> Shape:
    """Its runtime, which is another object, may add to this."""
    trainer = owner.part("spec.trainer")
    container = {"name": "node", "resources": trainer.part("resourcesPerNode").value}
    template = Tree({"spec": {"containers": [container]}}, "spec.trainer.resourcesPerNode: ")
    nodes = PodSet("node", trainer.count("numNodes", 1), template, {keys.REPLICATED_JOB: "node"})
    return Shape([nodes])


def leader_worker_set(owner: Tree) -> Shape:
    group = owner.part("spec.leaderWorkerTemplate")
    template = group.part("workerTemplate")
    leader = PodSet(
        "leader",
        1,
        group.part("leaderTemplate") or template,
        {keys.LWS_WORKER_INDEX: "0"},
        leader={},
    )
    staged = (
        owner.text("spec.startupPolicy") == "LeaderReady"
        or keys.LWS_EXCLUSIVE in owner.part("metadata.annotations").value
    )
    workers = PodSet("worker", max(group.count("size", 1) - 1, 0), template, staged=staged)
    return Shape([leader, workers], groups=owner.count("spec.replicas", 1))


def native_workload(owner: Tree) -> Shape:
    """Kubernetes 1.35's Workload owns no pod. Each pod names one of its groups."""
    sets = [
        PodSet(each.text("name"), each.count("policy.gang.minCount", 0), Tree({}))
        for each in owner.entries("spec.podGroups")
    ]
    return Shape(sets, declared=True, groups=0)
