import json

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from quotagate.sandbox.nodes import GPU, MODEL, RACK, node_labels
from tests.support.cluster import objects
from tests.support.cluster.hardware import (
    A100,
    H100,
    flavor,
    models_of,
    only,
    two_models,
    wait_capacity,
    wait_used,
)
from tests.support.cluster.readers import is_gated
from tests.support.cluster.sharing import served_with
from tests.support.cluster.waiting import wait_for
from tests.test_examples import EXAMPLES

served, cluster = served_with()


def test_a_flavor_added_to_a_live_cluster_evicts_nobody_until_its_owner_asks(cluster):
    for number in range(2):
        cluster.node(f"h100-{number}", gpu=8, labels={MODEL: "H100"})
    cluster.quota("b", {GPU: 16})
    cluster.deployment("b", "b", 2, gpu=8)
    before = cluster.wait_running("b", 2)
    for number in range(4):
        cluster.node(f"a100-{number}", gpu=8, labels={MODEL: "A100"})
    cluster.kubectl("apply", "-f", "-", input=cluster.quotagate("flavors").stdout)
    wait_used(cluster, "b", {GPU: 16, H100: 16, A100: 0})
    cluster.quota("a", {GPU: 8, H100: 8})
    wait_used(cluster, "a", {GPU: 0})
    assert (cluster.running("b"), cluster.evictions()) == (before, [])

    cluster.pod("a", "a", gpu=8, spec=only("H100"))
    assert models_of(cluster, cluster.wait_running("a")) == ["h100"]
    wait_for(lambda: models_of(cluster, cluster.running("b")), ["a100", "h100"])
    assert len(cluster.evictions()) == 1
    wait_used(cluster, "b", {GPU: 16, H100: 8, A100: 8})

    serve = cluster.replicas[0]
    wait_for(lambda: serve.metric("quotagate_borrowed", quota="b", resource=H100), 8)
    tree = json.loads(cluster.quotagate("tree", "-o", "json").stdout)
    assert tree["quotas"]["b"]["used"] == {GPU: 16, H100: 8, A100: 8}


def test_a_pod_that_accepts_either_model_takes_the_cheaper_and_then_the_idle_one(cluster):
    two_models(cluster, h100=1, a100=1)
    cluster.quota("a", {GPU: 16})
    wait_used(cluster, "a", {GPU: 0})
    made = [cluster.pod(name, "a", gpu=8) for name in ("first", "second")]
    cluster.wait_running("", 2)
    stored = [cluster.get_pod(name) for name in ("first", "second")]
    assert [pod["spec"]["nodeSelector"] for pod in stored] == [{MODEL: "A100"}, {MODEL: "H100"}]
    assert all(is_gated(pod) or MODEL in pod["spec"]["nodeSelector"] for pod in made)
    wait_used(cluster, "a", {GPU: 16, H100: 8, A100: 8})


def test_the_choice_is_written_both_on_the_fast_path_and_at_a_release(cluster):
    two_models(cluster, h100=1, a100=1)
    cluster.quota("a", {GPU: 16}, {GPU: 16, A100: 0})
    names = iter(range(8))

    def admitted_at_once():
        pod = cluster.pod(f"fast-{next(names)}", "a", gpu=1)
        return not is_gated(pod) and pod

    wait_used(cluster, "a", {GPU: 0})
    assert wait_for(admitted_at_once)["spec"]["nodeSelector"] == {MODEL: "H100"}
    cluster.pod("gated", "a", gpu=1, spec={"schedulingGates": [{"name": objects.GATE}]})
    cluster.wait_running("gated")
    assert cluster.get_pod("gated")["spec"]["nodeSelector"] == {MODEL: "H100"}
    cluster.pod("too-many", "a", gpu=1, spec=only("A100"))
    cluster.wait_reason("too-many", saying="of flavor a100")


def test_a_pod_with_no_gpu_gets_no_selector(cluster):
    two_models(cluster, 1, 1, taints=[{"key": GPU, "effect": "NoSchedule"}])
    plain = cluster.node(cpu=8)
    cluster.quota("a", {"cpu": 4, GPU: 8, H100: 8})
    cluster.pod("web", "a", cpu=1)
    cluster.wait_running("web")
    spec = cluster.get_pod("web")["spec"]
    assert (spec["nodeName"], spec.get("nodeSelector"), spec.get("affinity")) == (plain, None, None)


def test_spot_and_on_demand_are_flavors_of_cpu_counted_in_cores(cluster):
    spot, steady = (f"flavor.quotagate.io/{name}-cpu" for name in ("spot", "on-demand"))
    for name in ("spot", "on-demand"):
        cluster.node(name, cpu=8, labels={"karpenter.sh/capacity-type": name})
    cluster.kubectl("apply", "-f", "-", input=cluster.quotagate("flavors").stdout)
    wait_capacity(cluster, {spot: 8000, steady: 8000})
    cluster.quota("a", 0, {"cpu": 16, spot: 3})
    cluster.pods("a", 3, "a", cpu="1500m", at_once=1)
    nodes = sorted(map(cluster.node_of, cluster.wait_running("a", 3)))
    assert nodes == ["on-demand", "spot", "spot"]
    wait_for(lambda: cluster.used("a"), {"cpu": "4500m", spot: "3", steady: "1500m"})
    with pytest.raises(ApiError, match="must end in -cpu"):
        flavor(cluster, "reserved", resource="cpu")


def test_each_mistake_with_flavors_is_named_and_loses_no_charge(cluster):
    def apply(*arguments):
        manifest = objects.quota(*arguments)
        manifest |= {"apiVersion": kinds.ELASTIC_QUOTAS.api_version, "kind": "ElasticQuota"}
        return cluster.kubectl("apply", "-f", "-", input=manifest).stderr

    def said(name, reason):
        return wait_for(lambda: cluster.events(name, reason))[0]["message"]

    two_models(cluster, 1, 1)
    assert "did you mean h100?" in apply("typo", {GPU: 4, H100 + "0": 4})
    assert "raise that to 8" in apply("a", {GPU: 4, H100: 8}, {GPU: 16})
    cluster.pod("a", "a", gpu=8, spec=only("H100"))
    flavor(cluster, "linux", nodeLabels={"kubernetes.io/os": "linux"})
    assert "no Flavor is named h1000" in said("typo", "UnknownFlavor")
    assert "(h100 8)" in said("a", "FlavorMinsAboveMin")
    assert "on h100-0 counts as h100 alone" in said("h100", "FlavorsOverlap")
    wait_used(cluster, "a", {GPU: 8, H100: 8, "flavor.quotagate.io/linux": 0})

    cluster.delete(kinds.FLAVORS, "linux")
    cluster.delete_anyway(kinds.FLAVORS, "h100")
    assert "while quotas used it (a)" in said("h100", "FlavorDeletedInUse")
    wait_used(cluster, "a", {GPU: 8, H100: 0})
    flavor(cluster, "h100")
    wait_used(cluster, "a", {GPU: 8, H100: 8})
    assert (cluster.running(), cluster.evictions()) == (["a"], [])


def test_one_borrower_goes_to_free_a_rack_and_a_replacement_returns_to_it(cluster):
    nodes = [cluster.node(gpu=8, labels=labels) for labels in node_labels(4, {}, rack_size=2)]
    cluster.quota("owner", {GPU: 16})
    cluster.quota("b", {GPU: 0})
    for node in nodes[::2]:
        cluster.pod(f"b-{node}", "b", gpu=8, on=node)
    cluster.wait_running("b", 2)
    in_one_rack = {"quotagate.io/topology": RACK}
    cluster.deployment("gang", "owner", 2, gpu=8, gang="g", gang_size=2, annotations=in_one_rack)
    members = cluster.wait_running("gang", 2)
    rack = sorted(map(cluster.node_of, members))
    assert rack in (nodes[:2], nodes[2:])
    assert cluster.evictions() == [f"b-{rack[0]}"]

    cluster.delete_pod(members[0])
    cluster.wait_gone(members[0])
    assert sorted(map(cluster.node_of, cluster.wait_running("gang", 2))) == rack


def test_the_two_model_example_plays_out_as_its_comments_say(cluster):
    for number, labels in enumerate(node_labels(0, {"H100": 2, "A100": 4}, rack_size=2)):
        cluster.node(f"{labels[MODEL].lower()}-{number}", gpu=8, labels=labels)
    example = EXAMPLES / "two-models"
    assert cluster.kubectl("apply", "-f", example / "quotas.yaml").stderr == ""
    cluster.kubectl("apply", "-f", example / "batch.yaml")
    cluster.wait_running("embed", 6)
    wait_used(cluster, "batch", {A100: 32, H100: 16})
    cluster.kubectl("apply", "-f", example / "training.yaml")
    assert models_of(cluster, cluster.wait_running("pretrain", 2)) == ["h100"] * 2
    assert models_of(cluster, cluster.wait_running("embed", 4)) == ["a100"] * 4
    assert len(cluster.evictions()) == 2


def test_a_pod_that_names_its_node_is_held_to_that_nodes_flavor(cluster):
    two_models(cluster, h100=1, a100=1)
    cluster.quota("a", {GPU: 16}, {GPU: 16, H100: 2})
    wait_used(cluster, "a", {GPU: 0})
    cluster.pod("within", "a", gpu=2, spec={"nodeName": "h100-0"})
    with pytest.raises(ApiError, match="cannot start it at once"):
        cluster.pod("above", "a", gpu=2, spec={"nodeName": "h100-0"})
    cluster.pod("other", "a", gpu=2, spec={"nodeName": "a100-0"})
    wait_used(cluster, "a", {GPU: 4, H100: 2, A100: 2})
