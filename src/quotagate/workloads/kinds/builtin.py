"""The pods that each built-in kind makes. Most other projects have their own files."""

from quotagate.common.errors import InputError, within
from quotagate.engine.model.objects import Topology
from quotagate.workloads import keys
from quotagate.workloads.annotations import read_wishes
from quotagate.workloads.failure_policy import read_failure_policy
from quotagate.workloads.fields import MAX_INT32, Tree
from quotagate.workloads.model import Numbering, PodSet, Shape
from quotagate.workloads.native import leaves_whole, read_constraints
from quotagate.workloads.topology_annotations import node_label

_NO_SUBDOMAIN = "it is Indexed, but has no spec.template.spec.subdomain"


def job(owner: Tree) -> Shape:
    spec = owner.part("spec")
    size, completions = _job_size(spec)
    done = owner.count("status.succeeded", 0, MAX_INT32)
    done += _count_indexes(owner.text("status.failedIndexes"))
    indexed = spec.text("completionMode") == "Indexed"
    runs_at_once = indexed and spec.count("parallelism", 1, MAX_INT32) == completions
    together = runs_at_once and bool(spec.text("template.spec.subdomain"))
    is_declared = spec.get("scheduling.schedulingPolicy.gang") is not None
    stated = spec.count("scheduling.schedulingPolicy.gang.minCount", 0)
    pods = PodSet(
        "",
        size,
        spec.part("template"),
        minimum=stated or None,
        numbering=Numbering(keys.JOB_INDEX if indexed else ""),
        # Until its last wave, each pod that ends is followed by another.
        succeeded=max(done - (completions - size), 0),
        failure_policy=read_failure_policy(spec),
        topologies=read_constraints(spec.part("scheduling")),
    )
    is_one = leaves_whole(spec.part("scheduling"))
    why = _NO_SUBDOMAIN if runs_at_once and size > 1 and not together else None
    return Shape([pods], together or is_declared, is_declared, leaves_whole=is_one, why_no_gang=why)


def _job_size(spec: Tree) -> tuple[int, int]:
    """The pods that a Job has at once, and in all."""
    parallelism = spec.count("parallelism", 1, MAX_INT32)
    completions = spec.count("completions", parallelism, MAX_INT32)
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
        owner.count("spec.replicas", 1, MAX_INT32),
        owner.part("spec.template"),
        staged=owner.text("spec.podManagementPolicy") != "Parallel",
        numbering=Numbering(keys.POD_INDEX),
    )
    return Shape([pods], together=False)


def job_set(owner: Tree) -> Shape:
    in_order = owner.text("spec.startupPolicy.startupPolicyOrder") == "InOrder"
    sets: list[PodSet] = []
    warnings: list[str] = []
    # By replicated job: all those that must be complete before it is created.
    after: dict[str, frozenset[str]] = {}
    for entry in owner.entries("spec.replicatedJobs"):
        name = entry.text("name")
        needs = {each.text("name"): each.text("status") for each in entry.entries("dependsOn")}
        complete = {other for other, status in needs.items() if status == "Complete"}
        after[name] = frozenset(complete).union(*(after.get(other, ()) for other in needs))
        size, of_job = _job_size(entry.part("template.spec"))[0], entry.part("template.metadata")
        wishes = read_wishes(of_job.part("annotations").value)
        warnings += wishes.warnings
        of_each = [each for each in wishes.topologies if not each.slice_size]
        if exclusive := _exclusive_label(owner.part("metadata"), of_job):
            of_each.insert(0, Topology(exclusive, exclusive=True))
        sets.append(
            PodSet(
                name,
                entry.count("replicas", 1) * size,
                entry.part("template.spec.template"),
                {keys.REPLICATED_JOB: name},
                leader={} if name == "launcher" else None,
                staged=bool(exclusive) or len(complete) < len(needs) or (in_order and bool(sets)),
                phase="+".join(sorted(after[name])),
                failure_policy=read_failure_policy(entry.part("template.spec")),
                numbering=Numbering(
                    keys.JOB_INDEX, 0, 0, size, keys.JOBSET_JOB_INDEX, keys.JOBSET_JOB_KEY
                ),
                topologies=tuple(each._replace(group=name, slice_size=size) for each in of_each),
            )
        )
    return Shape(sets, warnings=tuple(warnings))


def _exclusive_label(of_set: Tree, of_job: Tree) -> str | None:
    """None also where an admin has labelled each Job's nodes, and its pods select those."""
    annotations = Tree(of_set.part("annotations").value | of_job.part("annotations").value)
    if keys.JOBSET_NODE_SELECTOR in annotations.value:
        return None
    return _label_in(annotations, keys.JOBSET_EXCLUSIVE)


def _label_in(annotations: Tree, key: str) -> str | None:
    with within(f"annotation {key}"):
        return node_label(str(annotations.value[key])) if key in annotations.value else None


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
    size, annotations = group.count("size", 1), owner.part("metadata.annotations")
    exclusive = _label_in(annotations, keys.LWS_EXCLUSIVE)
    of_group = (Topology(exclusive),) if exclusive else ()
    of_subgroups, shift = _subgroups(
        group, size, _label_in(annotations, keys.LWS_SUBGROUP_EXCLUSIVE)
    )
    is_apart = group.text("subGroupPolicy.subGroupPolicyType") == "LeaderExcluded"
    leader = PodSet(
        "leader",
        1,
        group.part("leaderTemplate") or template,
        {keys.LWS_WORKER_INDEX: "0"},
        leader={},
        numbering=Numbering(keys.LWS_WORKER_INDEX),
        topologies=of_group if is_apart else of_group + of_subgroups,
        made_like=None if group.part("leaderTemplate") else "worker",
    )
    workers = PodSet(
        "worker",
        max(size - 1, 0),
        template,
        staged=owner.text("spec.startupPolicy") == "LeaderReady" or bool(exclusive),
        numbering=Numbering(keys.LWS_WORKER_INDEX, first=1, shift=shift),
        topologies=of_group + of_subgroups,
    )
    return Shape([leader, workers], groups=owner.count("spec.replicas", 1))


def _subgroups(group: Tree, size: int, label: str | None) -> tuple[tuple[Topology, ...], int]:
    """Where the workers alone fill the subgroups, the leader is one too many in the first."""
    if not (label and (pods := group.count("subGroupPolicy.subGroupSize", 0))):
        return (), 1
    slices = Topology(label, group="subgroups", slice_size=pods, exclusive=True)
    return (slices,), int((size - 1) % pods == 0)


def native_workload(owner: Tree) -> Shape:
    """Kubernetes 1.35's Workload owns no pod. Each pod names one of its groups."""
    sets = [
        PodSet(each.text("name"), each.count("policy.gang.minCount", 0), Tree({}))
        for each in owner.entries("spec.podGroups")
    ]
    return Shape(sets, declared=True, groups=0)
