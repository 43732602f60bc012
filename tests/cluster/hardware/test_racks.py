"""Each role, job and replica gets the hardware that it asks for."""

from contextlib import closing

import pytest

from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU
from quotagate.workloads import keys
from tests.support.cluster.hardware import models_of, only, two_models, wait_capacity
from tests.support.cluster.operators import RAY_CLUSTERS, Operators
from tests.support.cluster.other_webhook import other_webhook
from tests.support.cluster.readers import name_of
from tests.support.cluster.waiting import wait_for
from tests.support.manifests import owners

IN_ONE_RACK = {"annotations": {"quotagate.io/topology": "rack"}}


@pytest.fixture
def operators(cluster):
    with closing(Operators(cluster)) as made:
        yield made


def racks(cluster, *names, nodes=2):
    for name in names:
        cluster.nodes(nodes, gpu=8, labels={"rack": name})


def racks_of(cluster, prefix, count):
    nodes = map(cluster.node_of, cluster.wait_running(prefix, count))
    return {cluster.get(kinds.NODES, node)["metadata"]["labels"].get("rack") for node in nodes}


def test_a_launcher_runs_on_a_cpu_node_and_its_workers_in_one_rack(cluster, operators):
    cluster.serve()
    racks(cluster, "small", nodes=1)
    racks(cluster, "large")
    cpu_node = cluster.node(labels={"kind": "cpu"})
    cluster.quota("a", {GPU: 24})
    launcher = owners.replicated_job("launcher", 1, spec=None, on=cpu_node)
    workers = owners.replicated_job("workers", 2, gpu=8, **IN_ONE_RACK)
    operators.submit(owners.job_set("train", launcher, workers, quota="a"))
    assert racks_of(cluster, "train-workers", 2) == {"large"}
    assert racks_of(cluster, "train-launcher", 1) == {None}


def test_two_roles_each_get_a_rack_of_their_own(cluster, operators):
    cluster.serve()
    racks(cluster, "x", "y")
    cluster.quota("a", {GPU: 32})
    roles = (owners.replicated_job(name, 2, gpu=8, **IN_ONE_RACK) for name in ("one", "two"))
    operators.submit(owners.job_set("train", *roles, quota="a"))
    found = racks_of(cluster, "train-one", 2), racks_of(cluster, "train-two", 2)
    assert sorted(map(sorted, found)) == [["x"], ["y"]]


def test_a_role_that_takes_any_model_leaves_the_pinned_one_its_own(cluster, operators):
    cluster.serve()
    two_models(cluster, h100=1, a100=2)
    cluster.quota("a", {GPU: 24})
    pinned = owners.replicated_job("pinned", 2, gpu=4)
    pinned["template"]["spec"]["template"]["spec"] |= only("H100")
    operators.submit(
        owners.job_set("train", owners.replicated_job("any", 4, gpu=4), pinned, quota="a")
    )
    assert set(models_of(cluster, cluster.wait_running("train-pinned", 2))) == {"h100"}
    assert set(models_of(cluster, cluster.wait_running("train-any", 4))) == {"a100"}


def test_jobs_that_each_need_a_rack_to_themselves_start_all_or_none(cluster, operators, tmp_path):
    cluster.serve()
    racks(cluster, "x", "y", nodes=3)
    cluster.quota("a", {GPU: 48})
    jobs = owners.replicated_job("slice", 2, replicas=3, gpu=8)
    exclusive = {keys.JOBSET_EXCLUSIVE: "rack"}
    with other_webhook(cluster, tmp_path):
        operators.submit(owners.job_set("train", jobs, quota="a", annotations=exclusive))
        for name in cluster.wait_gated("train", 3):
            cluster.wait_reason(name, "NeverFits")
        racks(cluster, "z")
        found = [racks_of(cluster, f"train-slice-{index}", 2) for index in range(3)]
    assert sorted(map(sorted, found)) == [["x"], ["y"], ["z"]]


def test_replicas_of_several_hosts_start_and_leave_whole(cluster, operators):
    cluster.serve()
    cluster.nodes(10, gpu=1)
    cluster.quota("ray", {GPU: 0})
    cluster.quota("owner", {GPU: 3})
    wait_capacity(cluster, {GPU: 10})
    spec = owners.ray_spec(3, 0, autoscaled=True, hosts=4, gpu=1)
    spec["headGroupSpec"]["template"] = owners.template()
    operators.submit(owners.ray_cluster("ray", spec, quota="ray"))
    cluster.wait_running("ray-worker", 8)
    for name in cluster.wait_gated("ray-worker", 4):
        cluster.wait_reason(name)
    cluster.pod_group("mine", 3)
    cluster.pods("mine", 3, "owner", gpu=1, gang="mine")
    cluster.wait_running("mine", 3)
    wait_for(lambda: len(cluster.gated("ray-worker")), 8)
    running = (p for p in cluster.list(kinds.PODS) if name_of(p) in cluster.running("ray-worker"))
    replicas = [pod["metadata"]["labels"][keys.RAY_REPLICA] for pod in running]
    assert len(replicas) == 4 and len(set(replicas)) == 1
    assert not cluster.get(RAY_CLUSTERS, "ray")["spec"].get("suspend")
