"""No autoscaler runs here. A test adds the node, and checks the pod as each one's source does."""

import json

from quotagate.api.crd_schema import definition, fields
from quotagate.api.objects import PodSpec, typed
from quotagate.api.pods.placement import read_placement
from quotagate.kube import resources as kinds
from quotagate.kube.resources import Resource
from quotagate.sandbox.nodes import GPU, MODEL
from tests.support.cluster import objects
from tests.support.cluster.hardware import (
    H100,
    flavor,
    only,
    required_terms,
    wait_capacity,
    wait_used,
)
from tests.support.cluster.objects import Q
from tests.support.cluster.sharing import served_with
from tests.support.cluster.waiting import wait_for

served, cluster = served_with("--unschedulable-timeout", "3s")

HOSTNAME = "kubernetes.io/hostname"
NODE_POOLS = Resource("karpenter.sh", "v1", "nodepools", "NodePool", namespaced=False)


def unschedulable(cluster, name):
    wait_for(lambda: (cluster.condition(name, "PodScheduled") or {}).get("reason"), "Unschedulable")
    return cluster.get_pod(name)


def karpenter_acts_on(pod):
    terms = required_terms(pod)
    keys = [each["key"] for term in terms for each in term.get("matchExpressions", ())]
    by_name = HOSTNAME in (*keys, *pod["spec"].get("nodeSelector", ()))
    return not by_name and not any("matchFields" in term for term in terms)


def cluster_autoscaler_would_add(pod, labels):
    """It tries the pod on a copy of a node, with only the name and the hostname changed."""
    placement = read_placement(typed(pod["spec"], PodSpec))
    return placement.selects("template", labels | {HOSTNAME: "template"})


def pool(cluster, name, model, annotations=None):
    spec = {
        "quotaName": name,
        "quotaLabels": {Q + "is-parent": "true"},
        "nodeSelector": {"matchLabels": {MODEL: model}},
    }
    annotations = {Q + "resource-keys": json.dumps([GPU])} | (annotations or {})
    metadata = objects.metadata(name, annotations=annotations)
    cluster.create(kinds.QUOTA_PROFILES, {"metadata": metadata, "spec": spec})
    return wait_for(lambda: cluster.get_quota(name))["metadata"]["labels"][Q + "tree-id"]


def test_a_flavor_and_a_pool_grow_from_no_node_up_to_what_they_declare(cluster):
    cluster.node(gpu=8, labels={MODEL: "A100"})
    flavor(cluster, "h100", capacity=16)
    tree = pool(cluster, "spot", "SPOT", {"quotagate.io/capacity": json.dumps({GPU: 16})})
    wait_capacity(cluster, {GPU: 16}, tree)
    wait_capacity(cluster, {H100: 16})
    cluster.quota("a", {GPU: 0})
    cluster.quota("b", {GPU: 16}, parent="spot")
    for quota, model in (("a", "H100"), ("b", "SPOT")):
        pods = cluster.pods(
            quota, 3, quota, gpu=8, at_once=1, spec=only(model) if quota == "a" else None
        )
        for name in pods[:2]:
            pod = unschedulable(cluster, name)
            assert karpenter_acts_on(pod)
            assert cluster_autoscaler_would_add(pod, {MODEL: model})
        cluster.wait_reason(pods[2])
        cluster.nodes(2, gpu=8, labels={MODEL: model})
        assert cluster.wait_running(quota, 2) == pods[:2]
        assert cluster.gated(quota) == pods[2:]
    cluster.pod("plain", "a", gpu=8, spec=only("A100"))
    cluster.wait_running("plain")


def test_when_no_node_comes_an_owner_reclaims_and_a_half_placed_gang_leaves(cluster):
    cluster.node(gpu=8, labels={MODEL: "H100"})
    flavor(cluster, "h100", capacity=64)
    wait_capacity(cluster, {H100: 64})
    cluster.quota("owner", {GPU: 8, H100: 8})
    cluster.quota("b", {GPU: 0})
    cluster.pod("borrower", "b", gpu=8)
    cluster.wait_running("borrower")
    cluster.pod("owner", "owner", gpu=8)
    cluster.wait_running("owner")
    assert cluster.evictions() == ["borrower"]

    cluster.delete_pod("owner")
    cluster.wait_gone("owner")
    patience = {objects.G + "waiting-time": "3s"}
    members = cluster.pods("gang", 2, "b", gpu=8, gang="g", gang_size=2, annotations=patience)
    wait_for(lambda: sorted(cluster.evictions()), ["borrower", *members])


def urgent_borrower_beside_a_full_node(cluster):
    """The scheduler would preempt the owner for it, so it must be kept off the owner's node."""
    labels = {MODEL: "H100", HOSTNAME: "ip-1"}
    cluster.node("ip-1.internal", gpu=8, labels=labels)
    flavor(cluster, "h100", capacity=16)
    wait_capacity(cluster, {H100: 16})
    cluster.quota("owner", {GPU: 8, H100: 8})
    cluster.quota("b", {GPU: 0})
    cluster.pod("owner", "owner", gpu=8)
    cluster.wait_running("owner")
    cluster.pod("urgent", "b", gpu=8, priority=100)
    pod = unschedulable(cluster, "urgent")
    stored = cluster.get(kinds.NODES, "ip-1.internal")["metadata"]["labels"]
    assert not read_placement(typed(pod["spec"], PodSpec)).selects("ip-1.internal", stored)
    cluster.node(gpu=8, labels={MODEL: "H100"})
    assert cluster.wait_running("", 2) == ["owner", "urgent"]
    return pod, stored


def test_a_node_is_excluded_by_its_hostname_label_for_cluster_autoscaler(cluster):
    pod, labels = urgent_borrower_beside_a_full_node(cluster)
    exclusion = {"key": HOSTNAME, "operator": "NotIn", "values": ["ip-1"]}
    assert required_terms(pod) == [{"matchExpressions": [exclusion]}]
    assert cluster_autoscaler_would_add(pod, labels)
    assert cluster.writes("nodes") == []


def test_a_node_is_excluded_by_a_label_of_ours_where_karpenter_runs(cluster):
    cluster.create(kinds.CRDS, definition(NODE_POOLS, [], fields(), []))
    try:
        wait_for(lambda: "karpenter.sh/v1" in cluster.kubectl("api-versions").stdout)
        pod, _ = urgent_borrower_beside_a_full_node(cluster)
        assert karpenter_acts_on(pod)
    finally:
        cluster.delete(kinds.CRDS, str(NODE_POOLS))
        wait_for(lambda: "karpenter.sh" not in cluster.kubectl("api-versions").stdout)


def test_a_pools_owner_takes_its_nodes_back_from_another_trees_pods(cluster):
    cluster.nodes(2, gpu=8, labels={MODEL: "H100"})
    cluster.nodes(4, gpu=8, labels={MODEL: "A100"})
    pool(cluster, "h100", "H100")
    cluster.quota("c", {GPU: 16}, parent="h100")
    cluster.quota("b", {GPU: 16})
    cluster.deployment("outsider", "b", 2, gpu=8, spec=only("H100"))
    cluster.wait_running("outsider", 2)
    assert "other trees use 16" in cluster.quotagate("tree", env={"COLUMNS": "200"}).stdout
    cluster.pod("owner", "c", gpu=8)
    cluster.wait_running("owner")
    wait_used(cluster, "c", {GPU: 8})
    assert len(cluster.evictions()) == 1


def test_a_root_that_outlives_its_profile_gives_the_nodes_back_and_is_named(cluster):
    cluster.node(gpu=8, labels={MODEL: "H100"})
    pool(cluster, "h100", "H100")
    cluster.quota("left-over", {GPU: 8}, parent="h100")
    cluster.quota("a", {GPU: 8})
    wait_capacity(cluster, {GPU: 0})
    cluster.delete(kinds.QUOTA_PROFILES, "h100")
    cluster.pod("a", "a", gpu=8)
    cluster.wait_running("a")
    [event] = wait_for(lambda: cluster.events("h100", "PoolOrphaned"))
    assert "delete quota h100, or create the profile again" in event["message"]
    pool(cluster, "h100", "H100")
    wait_capacity(cluster, {GPU: 0})
