"""`plan` on roles, slices and Kubernetes' own PodGroups, which need no control plane."""

import pytest

from quotagate.workloads import keys
from tests.support.commands import plan, run
from tests.support.manifests.jobs import job, owner, template
from tests.support.manifests.written import node, pod, quota

TOPOLOGY = "quotagate.io/topology"


def racks(*sizes):
    """Of nodes with 4 cores each."""
    nodes = [
        node(f"r{rack}-{index}", 4, labels={"rack": f"r{rack}"})
        for rack, size in enumerate(sizes)
        for index in range(size)
    ]
    return [*nodes, quota("a", 0, 100)]


def counts(manifests):
    outcome = plan(manifests)
    return len(outcome["start"]), len(outcome["wait"])


def job_set(replicas, pods, annotations=None, on_pods=None):
    spec = job("x", pods, together=True, cpu=4)["spec"]
    spec["template"]["metadata"] = {"annotations": on_pods or {}}
    part = {"name": "workers", "replicas": replicas, "template": {"spec": spec}}
    spec = {"replicatedJobs": [part]}
    return owner("jobset.x-k8s.io/v1alpha2", "JobSet", "x", spec, annotations=annotations or {})


def native(kind, name, policy, **spec):
    version = "v1beta1" if kind == "PodGroup" else "v1alpha3"
    spec["schedulingPolicy"] = {"gang": policy}
    return owner(f"scheduling.k8s.io/{version}", kind, name, spec)


def pod_group(name, size, **spec):
    members = (
        pod(f"{name}{n}", "a", 4, schedulingGroup={"podGroupName": name}) for n in range(size)
    )
    return [native("PodGroup", name, {"minCount": size}, **spec), *members]


IN_ONE_RACK = {"schedulingConstraints": {"topology": [{"key": "rack"}]}}


@pytest.mark.parametrize(("sizes", "started"), [((4,), 4), ((2, 2), 0)])
def test_on_an_owner_a_rack_is_for_all_its_pods(sizes, started):
    assert counts([*racks(*sizes), job_set(2, 2, {TOPOLOGY: "rack"})]) == (started, 4 - started)


@pytest.mark.parametrize(("sizes", "started"), [((2, 2), 4), ((4,), 4), ((3, 1), 0)])
def test_each_slice_has_a_rack(sizes, started):
    sliced = job_set(2, 2, on_pods={keys.KUEUE_SLICE_TOPOLOGY: "rack"})
    assert counts([*racks(*sizes), sliced]) == (started, 4 - started)


@pytest.mark.parametrize(("sizes", "started"), [((2, 2, 2), 6), ((4, 4), 0)])
def test_exclusive_jobs_share_no_rack(sizes, started):
    exclusive = job_set(3, 2, {keys.JOBSET_EXCLUSIVE: "rack"})
    assert counts([*racks(*sizes), exclusive]) == (started, 6 - started)


def test_a_job_that_is_no_gang_keeps_to_one_rack():
    assert counts([*racks(1, 2), job("x", 3, cpu=4, annotations={TOPOLOGY: "rack"})]) == (2, 1)


@pytest.mark.parametrize(("sizes", "started"), [((2,), 2), ((1, 1), 0)])
def test_a_native_pod_group_keeps_to_its_topology(sizes, started):
    assert counts([*racks(*sizes), *pod_group("x", 2, **IN_ONE_RACK)]) == (started, 2 - started)


@pytest.mark.parametrize(
    ("needed", "sizes", "started"), [(2, (2, 2), 4), (2, (2, 1), 0), (1, (2, 1), 2), (3, (4, 4), 0)]
)
def test_so_many_groups_of_a_composite_start_together(needed, sizes, started):
    root = native("CompositePodGroup", "root", {"minGroupCount": needed})
    under = IN_ONE_RACK | {"parentCompositePodGroupName": "root"}
    groups = [*pod_group("x", 2, **under), *pod_group("y", 2, **under)]
    assert counts([*racks(*sizes), root, *groups]) == (started, 4 - started)


@pytest.mark.parametrize(
    ("annotations", "warning"),
    [
        ({TOPOLOGY: "no label!"}, "is not the key of a node label"),
        ({keys.KUEUE_SLICE_SIZE: "2"}, "it needs the annotation"),
        ({TOPOLOGY: "rack", keys.KUEUE_TOPOLOGY: "zone"}, "is given too"),
    ],
)
def test_an_annotation_that_cannot_be_honoured_gets_a_warning(annotations, warning):
    result = run("plan", "-", given=[*racks(4), job_set(2, 2, on_pods=annotations)])
    assert warning in result.stderr


def test_plan_says_who_would_be_moved_and_where_to():
    parent = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "controller": True}
    metadata = {"ownerReferences": [parent | {"uid": "1"}], "labels": {"pod-template-hash": "1"}}
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    replicas = (
        pod(f"web-1-{n}", "a", node=f"n{n}", metadata=metadata, status=ready) for n in range(2)
    )
    cluster = [node("n0", 4), node("n1", 4), quota("a", 2), quota("b", 6), *replicas]
    outcome = plan([*cluster, pod("large", "b", 4)])
    assert [each["pod"] for each in outcome["start"]] == ["b/large"]
    (moved,) = outcome["go"]
    assert (moved["pod"], moved["to"]) in [("a/web-1-0", "n1"), ("a/web-1-1", "n0")]


def test_a_rack_on_a_deployment_itself_gets_a_warning():
    spec = {"replicas": 2, "template": template()}
    web = owner("apps/v1", "Deployment", "web", spec, annotations={TOPOLOGY: "rack"})
    assert "put it on its pod template" in run("plan", "-", given=[*racks(4), web]).stderr
