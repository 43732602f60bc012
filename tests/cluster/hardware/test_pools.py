import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster.objects import Q
from tests.support.cluster.pools import make_profile
from tests.support.cluster.sharing import served_with
from tests.support.cluster.waiting import wait_for

served, cluster = served_with()


def wait_min(cluster, quota, expected):
    wait_for(lambda: cluster.get_quota(quota)["spec"]["min"], expected)


def required_terms(pod):
    affinity = pod["spec"]["affinity"]["nodeAffinity"]
    return affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]


def test_teams_in_a_pool_divide_that_pool_alone_and_run_on_it(cluster):
    small = cluster.node(cpu=10, labels={"pool": "x"})
    cluster.node(cpu=90, labels={"pool": "y"})
    make_profile(cluster, "x")
    make_profile(cluster, "y")
    wait_min(cluster, "x-root", {"cpu": "10"})
    for team in "ab":
        cluster.quota(team, 0, 100, parent="x-root")
        cluster.pods(team, 10, team)
    for team in "ab":
        assert {cluster.node_of(pod) for pod in cluster.wait_running(team, 5)} == {small}
        wait_for(lambda team=team: cluster.amounts(team, "runtime"), {"cpu": "5"})


def test_the_root_quota_follows_its_profile_and_nodes_and_outlives_the_profile(cluster):
    first, second = cluster.nodes(2, cpu=10, memory="10Gi", labels={"pool": "x"})
    cluster.node(cpu=4, memory="4Gi")
    serve = cluster.replicas[0]
    make_profile(cluster, "x", resourceRatio="0.5")
    make_profile(cluster, "y", labels={Q + "tree-id": "why"})
    wait_min(cluster, "x-root", {"cpu": "10"})
    wait_min(cluster, "y-root", {"cpu": "0"})
    root = cluster.get_quota("x-root")
    tree = cluster.get(kinds.QUOTA_PROFILES, "x")["metadata"]["labels"][Q + "tree-id"]
    assert tree.isdigit()
    own = {Q + "tree-id": tree, Q + "profile": "x", Q + "is-root": "true", Q + "is-parent": "true"}
    assert own.items() <= root["metadata"]["labels"].items()
    assert root["spec"]["max"] == {"cpu": "4611686018427387"}
    assert cluster.quota("a", 10, parent="x-root")["metadata"]["labels"][Q + "tree-id"] == tree

    cluster.cordon(first)
    wait_for(lambda: cluster.amounts("x-root", "unschedulable-resource").get("cpu"), "5")
    cluster.patch(kinds.NODES, second, {"metadata": {"labels": {"pool": "y"}}})
    wait_min(cluster, "x-root", {"cpu": "5"})
    wait_min(cluster, "y-root", {"cpu": "10"})
    wait_for(lambda: serve.metric("quotagate_capacity", tree="", resource="cpu"), 9000)
    unschedulable = {"name": "x-root", "field": "unschedulable-resource", "resource": "cpu"}
    assert serve.metric("scheduler_elastic_quota_status", **unschedulable) == 5000
    in_tree = serve.json(f"/apis/v1/plugins/ElasticQuota/quotas?tree={tree}")
    assert sorted(in_tree) == ["a", "x-root"]

    shared = {"spec": {"quotaLabels": {Q + "ignore-default-tree": "true"}}}
    cluster.patch(kinds.QUOTA_PROFILES, "y", shared)
    wait_for(lambda: serve.metric("quotagate_capacity", tree="", resource="cpu"), 19000)

    cluster.delete(kinds.QUOTA_PROFILES, "y")
    cluster.delete(kinds.NODES, first)
    wait_min(cluster, "x-root", {"cpu": "0"})
    assert cluster.get_quota("y-root")["spec"]["min"] == {"cpu": "10"}


def test_the_pool_joins_every_affinity_term_even_of_a_pod_older_than_its_quota(cluster):
    inside = cluster.node(labels={"pool": "x", "zone": "a"})
    cluster.nodes(2, cpu=500, labels={"zone": "a"})
    cluster.pod("early", "a")
    make_profile(cluster, "x")
    wait_min(cluster, "x-root", {"cpu": "64"})
    cluster.quota("a", 8, parent="x-root")
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "ab"]
    terms = {"nodeSelectorTerms": [{"matchExpressions": [zone]} for zone in zones]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    pod = cluster.pod("zoned", "a", spec={"affinity": affinity})
    pool = {"key": "pool", "operator": "In", "values": ["x"]}
    assert required_terms(pod) == [{"matchExpressions": [zone, pool]} for zone in zones]
    assert {cluster.node_of(name) for name in cluster.wait_running("", 2)} == {inside}
    assert required_terms(cluster.get_pod("early")) == [{"matchExpressions": [pool]}]
    cluster.daemon_set("agent", "a")
    cluster.wait_running("agent", 3)


def test_overlaps_and_roots_that_cannot_be_written_are_reported(cluster):
    cluster.node("both", cpu=8, labels={"pool": "x"})
    cluster.quota("taken-root", 1, namespace="elsewhere")
    make_profile(cluster, "x")
    wait_min(cluster, "x-root", {"cpu": "8"})
    cluster.quota("child", 1, parent="x-root")
    make_profile(cluster, "twin", "x")
    make_profile(cluster, "x-again", "z", quotaName="x-root")
    make_profile(cluster, "taken", resourceRatio="half")
    more_keys = {Q + "resource-keys": '["cpu","memory"]'}
    cluster.patch(kinds.QUOTA_PROFILES, "x", {"metadata": {"annotations": more_keys}})
    for name, reason, words in (
        ("twin", "PoolsOverlap", "both pools count both"),
        ("x", "PoolsOverlap", "default/twin"),
        ("x-again", "CreateQuotaFailed", "profile default/x makes quota x-root"),
        ("taken", "CreateQuotaFailed", "name-taken"),
        ("taken", "Malformed", "resourceRatio"),
        ("x", "UpdateQuotaFailed", "--change-resource-keys"),
    ):
        assert words in wait_for(lambda n=name, r=reason: cluster.events(n, r))[0]["message"]
    cluster.node(cpu=2, labels={"pool": "x"})
    wait_for(lambda: cluster.amounts("x-root", "total-resource")["cpu"], "10")
    with pytest.raises(ApiError, match="tree-changed"):
        cluster.edit_quota("child", labels={Q + "tree-id": "other"})
