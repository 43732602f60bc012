"""The settings that stand for Koordinator's plug-in arguments and feature gates."""

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.plugin_package.installing import install_into
from tests.support.cluster import objects
from tests.support.cluster.objects import Q
from tests.support.cluster.pools import make_profile
from tests.support.cluster.waiting import wait_for


def test_resource_keys_and_terminating_pods_follow_their_options(cluster):
    cluster.node()
    serve = cluster.serve()
    limits = {"cpu": 4, "memory": "4Gi"}
    cluster.quota("parent", limits, limits, is_parent=True)
    cluster.quota("a", limits, limits, parent="parent")
    with pytest.raises(ApiError, match="--change-resource-keys"):
        cluster.edit_quota("parent", max={"gpu": 8})
    cluster.deployment("a", "a", 4, grace=300, terminate_after="300s")
    cluster.delete_pod(cluster.wait_running("a", 4)[0])
    cluster.wait_reason(*cluster.wait_gated("a"), "AtMax", saying="terminating")

    serve.restart("--change-resource-keys", "--ignore-terminating")
    cluster.wait_running("a", 4)
    assert len(cluster.in_state("Terminating")) == 1
    for name in ("parent", "a"):
        cluster.edit_quota(name, max={"gpu": 8})
    wait_for(lambda: cluster.used("a").get("nvidia.com/gpu"), "0")


def test_with_refusal_at_creation_no_burst_gets_past_the_limit_on_any_replica(cluster):
    cluster.node(cpu=3)
    cluster.serve("--refuse-at-creation")
    follower = cluster.serve("--refuse-at-creation")
    assert follower.http.request("GET", "/apis/v1/plugins/ElasticQuota/quotas")[0] == 503
    assert follower.metric("scheduler_elastic_quota_status") is None
    cluster.quota("a", 0, 100, annotations={Q + "admission": '{"cpu":"8"}'})
    cluster.quota("b", 0, 1)
    burst = [objects.pod(f"a-{n}", "a") for n in range(30)]
    results = cluster.create_all(kinds.PODS, burst, return_exceptions=True)
    refusals = [each.message for each in results if isinstance(each, ApiError)]
    assert len(refusals) == 22
    expected = "exceeded quota: default/a, requested: cpu=1, used: cpu=8, limited: cpu=8"
    assert all(message.endswith(expected) for message in refusals)
    cluster.pod("memory-alone", "a", memory="1Gi")
    cluster.delete_pod(cluster.wait_gated("a-", 5)[0])
    wait_for(lambda: cluster.amounts("a", "child-request"), {"cpu": "7"})
    cluster.pod("again", "a")
    with pytest.raises(ApiError, match="limited: cpu=1"):
        cluster.pod("b", "b", cpu=2)
    with pytest.raises(ApiError, match="'absent' does not exist"):
        cluster.pod("lost", "absent")
    cluster.pod("outside", cpu=1000)


def test_a_pod_is_refunded_in_full_after_its_plug_in_was_changed_or_removed(cluster, tmp_path):
    cluster.node()
    plug_in = ("--plugins", "sandbox-memory", "--plugin-options", "{sandbox-memory: {bytes: 100}}")
    serve = cluster.serve(*plug_in, env={"PYTHONPATH": str(install_into(tmp_path))})
    cluster.quota("a", {"memory": 10_000})
    cluster.pods("a", 2, "a", memory=1)

    def wait_used(amount):
        wait_for(lambda: cluster.used("a"), {"memory": str(amount)})

    wait_used(202)
    timed = {"plugin": "sandbox-memory", "operation": "charge"}
    assert serve.metric("scheduler_elastic_quota_hook_plugin_latency_count", **timed)
    more = {"metadata": {"annotations": {"example.com/sandbox-bytes": "500"}}}
    cluster.patch(kinds.PODS, "a-0", more)
    wait_used(602)
    cluster.delete_pod("a-0")
    wait_used(101)
    serve.restart("--plugins", "", "--plugin-options", "{}")
    cluster.delete_pod("a-1")
    wait_used(0)


def test_koordinators_other_gates_have_their_settings(cluster):
    cluster.node(cpu=8)
    cluster.serve(
        *("--guarantee-usage", "--pods-in-parents", "--unknown-quota", "default"),
        *("--no-bind-namespaces", "--no-rewrite-koord-scheduler"),
        *("--reserved-namespace", "default"),
        *("--default-quota-max", "cpu=50", "--system-quota-max", "cpu=60"),
    )
    for name, cpu in (("koordinator-default-quota", "50"), ("koordinator-system-quota", "60")):
        assert cluster.get(kinds.ELASTIC_QUOTAS, name)["spec"]["max"] == {"cpu": cpu}
    cluster.quota("p", 4, 8, is_parent=True)
    cluster.quota("a", 1, 8, parent="p", namespaces=["default"])
    cluster.pod("in-parent", "p")
    cluster.pod("in-child", "a", cpu=2)
    cluster.pod("unlabelled")
    cluster.pod("unknown", "absent")
    kept = cluster.pod("theirs", "a", memory=1, spec={"schedulerName": "koord-scheduler"})
    assert kept["spec"]["schedulerName"] == "koord-scheduler"
    wait_for(lambda: cluster.used("koordinator-default-quota").get("cpu"), "2")
    wait_for(lambda: cluster.used("p"), {"cpu": "3"})
    for key in ("allocated", "guaranteed"):
        wait_for(lambda key=key: cluster.amounts("a", key), {"cpu": "2"})
    wait_for(lambda: cluster.amounts("p", "guaranteed"), {"cpu": "4"})


def test_with_runtime_off_only_max_binds(cluster):
    cluster.node(cpu=4)
    cluster.serve("--no-enforce-runtime")
    cluster.quota("idle", 3, 3, lends=False)
    cluster.quota("a", 0, 3)
    cluster.pods("a", 4, "a")
    cluster.wait_running("a", 3)
    cluster.wait_reason(*cluster.wait_gated("a"), "AtMax")


def test_a_team_right_behind_its_profile_waits_for_the_pools_root(cluster, proxy):
    cluster.node(cpu=8, labels={"pool": "x"})
    cluster.serve(kubeconfig=proxy.kubeconfig)
    delay = proxy.fail(429, "POST", "/namespaces/default/elasticquotas", times=1, retry_after=1)
    make_profile(cluster, "x", labels={Q + "tree-id": "pool"})
    wait_for(lambda: delay.remaining, 0)
    team = cluster.quota("a", 8, parent="x-root")
    assert team["metadata"]["labels"][Q + "tree-id"] == "pool"
