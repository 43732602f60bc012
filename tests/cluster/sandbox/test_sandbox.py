import json
from ipaddress import ip_address

import pytest

from quotagate.kube.resources import CONFIG_MAPS, JOBS, NODES, PODS
from quotagate.sandbox.kubelet import SIGTERM_EXIT_CODE
from quotagate.sandbox.nodes import node_manifest
from tests.support.cluster import objects
from tests.support.cluster.readers import condition_of
from tests.support.cluster.waiting import wait_for


def evict(cluster, name):
    uid = cluster.get_pod(name)["metadata"]["uid"]
    cluster.api.run(cluster.api.client.evict(name, "default", uid))


def watch(cluster, resource, query, seconds=1):
    path = f"{resource.path(namespace='default')}?watch=1&timeoutSeconds={seconds}&{query}"
    return [json.loads(line) for line in cluster.plane.api.request("GET", path)[1].splitlines()]


def job_is(cluster, name, kind):
    return condition_of(cluster.get(JOBS, name), kind)


def test_pods_run_where_they_fit_and_finish_as_told(cluster):
    cluster.node(gpu=1)
    cluster.pod("forever", gpu=1, priority=10, namespace="team")
    cluster.pod("too-big", gpu=2)
    cluster.pod("good", run_for="100ms")
    cluster.pod("bad", run_for="0s", exit_code=3)
    cluster.pod("misspelt", run_for="soon")
    wanted = {"forever": "Running", "too-big": "Pending", "good": "Succeeded", "bad": "Failed"}
    wait_for(cluster.states, wanted | {"misspelt": "Running"})
    assert cluster.condition("forever", "Ready")["status"] == "True"
    [container] = cluster.get_pod("bad")["status"]["containerStatuses"]
    assert container["state"]["terminated"]["exitCode"] == 3
    cluster.finish("forever")
    cluster.wait_state("Succeeded", "forever")


def test_a_deleted_pod_goes_promptly_slowly_or_never(cluster):
    cluster.node()
    cluster.pod("never", terminate_after="never", grace=1)
    cluster.pod("slow", terminate_after="1h", grace=1)
    cluster.pod("prompt", grace=600)
    for name in cluster.wait_running(count=3):
        cluster.delete_pod(name)
    wait_for(cluster.states, {"never": "Terminating"})


def test_a_dead_node_takes_no_pods_and_ends_none_until_it_is_back(cluster):
    dead, alive = cluster.nodes(2)
    cluster.pod("stuck", on=dead)
    cluster.wait_running("stuck")
    cluster.set_ready(dead, False)
    cluster.delete_pod("stuck")
    names = cluster.pods("new", 4)
    cluster.wait_running("new", 4)
    assert {cluster.node_of(name) for name in names} == {alive}
    assert cluster.states("stuck") == {"stuck": "Terminating"}
    cluster.set_ready(dead, True)
    cluster.wait_gone("stuck")


def test_an_evicted_pod_fails_as_on_a_real_node(cluster):
    cluster.node()
    kept = objects.pod("a")
    kept["metadata"]["finalizers"] = ["test.quotagate.io/keep"]
    cluster.create(PODS, kept)
    cluster.wait_running("a")
    evict(cluster, "a")
    wait_for(lambda: cluster.get_pod("a")["status"]["phase"], "Failed")
    assert cluster.condition("a", "DisruptionTarget")["status"] == "True"
    assert "terminated" in cluster.get_pod("a")["status"]["containerStatuses"][0]["state"]
    wait_for(cluster.evictions, ["a"])


@pytest.mark.parametrize(
    ("options", "phase", "exit_code"),
    [
        ({}, "Failed", 143),
        ({"annotations": {SIGTERM_EXIT_CODE: "0"}}, "Succeeded", 0),
        ({"annotations": {SIGTERM_EXIT_CODE: "0"}, "terminate_after": "1h"}, "Failed", 137),
    ],
)
def test_a_deleted_pod_is_seen_terminating_then_ended_then_gone(cluster, options, phase, exit_code):
    cluster.node()
    cluster.pod("a", grace=1, **options)
    cluster.wait_running("a")
    version = cluster.get_pod("a")["metadata"]["resourceVersion"]
    cluster.delete_pod("a")
    cluster.wait_gone("a")
    terminating, ended, *_, gone = watch(cluster, PODS, f"resourceVersion={version}")
    assert terminating["object"]["status"]["phase"] == "Running"
    assert (ended["type"], ended["object"]["status"]["phase"]) == ("MODIFIED", phase)
    [container] = ended["object"]["status"]["containerStatuses"]
    assert container["state"]["terminated"]["exitCode"] == exit_code
    assert gone["type"] == "DELETED"


def test_a_pod_that_is_deleted_before_it_starts_fails_whatever_it_does_on_sigterm(cluster):
    node = cluster.node()
    cluster.set_ready(node, False)
    kept = objects.pod("a", annotations={SIGTERM_EXIT_CODE: "0"}, spec={"nodeName": node})
    kept["metadata"]["finalizers"] = ["test.quotagate.io/keep"]
    cluster.create(PODS, kept)
    cluster.delete_pod("a")
    cluster.set_ready(node, True)
    wait_for(lambda: cluster.get_pod("a")["status"]["phase"], "Failed")
    [container] = cluster.get_pod("a")["status"]["containerStatuses"]
    assert container["state"]["terminated"]["reason"] == "ContainerStatusUnknown"


def test_each_pod_has_an_address_of_its_own_unless_it_shares_its_nodes(cluster):
    one, other = cluster.nodes(2)
    cluster.pod("a", on=one)
    cluster.pod("b", on=one)
    cluster.pod("c", on=other, spec={"hostNetwork": True})
    a, b, c = (cluster.get_pod(name)["status"] for name in cluster.wait_running(count=3))
    assert len({a["podIP"], b["podIP"], a["hostIP"], c["hostIP"]}) == 4
    assert (a["hostIP"], c["podIP"]) == (b["hostIP"], c["hostIP"])
    assert a["podIPs"] == [{"ip": a["podIP"]}]
    assert ip_address(a["podIP"]).is_loopback


def test_the_stand_in_leaves_the_pods_of_a_real_kubelet_alone(cluster):
    real = node_manifest("real", {"cpu": 8})
    cluster.plane.api.post(f"{NODES.path()}?fieldManager=kubelet", real)
    cluster.pod("real", spec={"nodeName": "real"})
    cluster.pod("simulated", on=cluster.node(), run_for="200ms")
    cluster.wait_state("Succeeded", "simulated")
    assert cluster.states("real") == {"real": "Pending"}


def test_a_watch_needs_no_resource_version(cluster):
    cluster.create(CONFIG_MAPS, {"metadata": objects.metadata("a")})
    cluster.node()  # A later write, of another kind, which the cache of ConfigMaps never sees.
    [event] = watch(cluster, CONFIG_MAPS, "fieldSelector=metadata.name=a", seconds=4)
    assert event["type"] == "ADDED", event


def test_an_eviction_fails_a_job_unless_its_policy_ignores_that(cluster):
    cluster.node()
    cluster.job("quick", pods=2, run_for="0s")
    cluster.job("patient")
    cluster.job("brittle", job_spec={"podFailurePolicy": None})
    evict(cluster, *cluster.wait_running("patient"))
    evict(cluster, *cluster.wait_running("brittle"))
    wait_for(lambda: job_is(cluster, "quick", "Complete") and job_is(cluster, "brittle", "Failed"))
    cluster.wait_gone("patient")
    assert "failed" not in cluster.get(JOBS, "patient")["status"]


def test_deployments_daemon_sets_and_budgets_work(cluster):
    cluster.nodes(2)
    cluster.daemon_set("agent")
    cluster.deployment("web", replicas=3)
    cluster.wait_running("agent", 2)
    victim = cluster.wait_running("web", 3)[0]
    cluster.budget("web", {"app": "web"}, minAvailable=2, allows=1)
    evict(cluster, victim)
    cluster.wait_gone(victim)
    cluster.wait_running("web", 3)


def test_a_pod_is_resized_in_place(cluster):
    cluster.needs_kubernetes(33)
    cluster.node()
    cluster.pod("a")
    cluster.wait_running("a")
    cluster.resize("a", cpu=2)

    def reported():
        return cluster.get_pod("a")["status"]["containerStatuses"][0]["resources"]["requests"]

    wait_for(reported, {"cpu": "2"})


def test_the_cluster_keeps_its_objects_and_works_on_after_restarts(cluster):
    node = cluster.node()
    cluster.plane.restart_etcd()
    cluster.plane.restart_apiserver()
    assert cluster.get(NODES, node)
    cluster.pod("a")
    cluster.wait_running("a")
