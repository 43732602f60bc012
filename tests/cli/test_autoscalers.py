"""Nodes that do not exist yet, with nothing declared."""

import json
import random

import pytest

from quotagate.api.autoscalers.cluster_autoscaler import GroupStatus, group_of
from quotagate.engine.model.objects import Node
from tests.support.commands import plan, run, saved
from tests.support.manifests import cards
from tests.support.manifests.autoscalers import (
    IN_POOL,
    capacity_quota,
    node_pool,
    requirement,
    status,
)
from tests.support.manifests.claimed import from_template, option, template
from tests.support.manifests.written import node, pod, profile, quota

GPU, MODEL, ZONE = "nvidia.com/gpu", "nvidia.com/gpu.product", "topology.kubernetes.io/zone"
TYPE = "node.kubernetes.io/instance-type"
TEAM = quota("a", {GPU: 0}, {GPU: 64})
OWNED = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": True}]}


def asking(count=10, gpus=8, **spec):
    return [pod(f"p{number}", "a", {GPU: gpus, "cpu": 1}, **spec) for number in range(count)]


def gpu_node(name="gpu-1", **labels):
    return node(name, {GPU: 8, "cpu": 64}, labels=labels)


def flavor(name, **labels):
    spec = {"resource": GPU, "nodeLabels": labels}
    return {
        "apiVersion": "quotagate.io/v1alpha1",
        "kind": "Flavor",
        "metadata": {"name": name},
        "spec": spec,
    }


def released(*given, flags=()):
    """How many pods start, or are released for a node to come."""
    outcome = plan([TEAM, *given], *flags)
    return len(outcome["start"]) + sum(
        each["reason"] == "Unschedulable" for each in outcome["wait"]
    )


def messages(*given):
    return " ".join(each["message"] for each in plan([TEAM, *given])["wait"])


@pytest.mark.parametrize(
    ("given", "pods"),
    [
        ([node_pool({GPU: 32})], 4),
        ([node_pool({GPU: 32}), gpu_node(**IN_POOL)], 4),
        ([node_pool({GPU: 32}), gpu_node()], 5),
        ([node_pool({GPU: 16}), node_pool({GPU: 8}, name="other")], 3),
        # With no bound, the quota's max is the bound.
        ([node_pool(), gpu_node(**IN_POOL)], 8),
        (
            [node_pool(None, requirement("karpenter.k8s.aws/instance-gpu-manufacturer", "nvidia"))],
            8,
        ),
        # Nothing says that these have GPUs, or may grow.
        ([node_pool({"cpu": 1000})], 0),
        ([node_pool({GPU: 32}, replicas=2)], 0),
        (
            [
                node_pool({GPU: 32})
                | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
            ],
            0,
        ),
        ([node_pool({GPU: 32, "cpu": 64}), gpu_node(**IN_POOL)], 1),
        ([node_pool({GPU: 32, "nodes": 1}), gpu_node(**IN_POOL)], 1),
        ([node_pool({GPU: 32}, taints=[{"key": "reserved", "effect": "NoSchedule"}])], 0),
        ([status(gpu=3), gpu_node()], 3),
        ([status(gpu=3, cpu=9), gpu_node(), node("cpu-1", {"cpu": 8})], 3),
        ([status(gpu=3), node("cpu-1", {"cpu": 8})], 0),
        ([status(gpu=3), capacity_quota({GPU: 16})], 2),
        ([status(gpu=6), gpu_node(), capacity_quota({GPU: 16})], 2),
        ([status(gpu=6), gpu_node(), capacity_quota({"nodes": 3})], 3),
        ([status(gpu=6), gpu_node(), capacity_quota({GPU: 8}, {"team": "other"})], 6),
        ([status(gpu=3, scale_up={"status": "Backoff"}), gpu_node()], 1),
        # Any tenant can write one.
        ([status(namespace="a", gpu=3), gpu_node()], 1),
    ],
)
def test_pods_within_quota_are_released_up_to_what_may_come(given, pods):
    assert released(*given, *asking()) == pods


def test_a_declared_capacity_wins():
    assert released(node_pool({GPU: 32}), *asking(), flags=("--capacity", f"{GPU}=16")) == 2


@pytest.mark.parametrize(
    ("selector", "pods"),
    [
        ({ZONE: "z1"}, 1),
        ({ZONE: "z3"}, 0),
        ({TYPE: "p5"}, 1),
        ({"team": "a"}, 1),
        ({MODEL: "H100"}, 0),
    ],
)
def test_no_pod_is_released_for_a_node_that_karpenter_would_not_make(selector, pods):
    pool = node_pool({GPU: 32}, requirement(ZONE, "z1", "z2"), labels={"team": "a"})
    assert released(pool, *asking(1, nodeSelector=selector)) == pods


def test_karpenter_is_not_counted_on_for_a_pod_that_claims_devices():
    wanted = cards.nvidia_class("gpu", GPU), template("t", option(of=cards.NVIDIA), namespace="a")
    assert released(node_pool({GPU: 32}), *wanted, pod("p", "a", {}, **from_template("t"))) == 0


def test_a_pod_that_is_larger_than_a_groups_nodes_never_fits():
    assert released(status(gpu=9), gpu_node(), *asking(1, gpus=16)) == 0


def test_a_pool_of_nodes_grows_by_the_groups_that_it_selects():
    made = profile("h100", "h100")
    ((key, value),) = made["spec"]["nodeSelector"]["matchLabels"].items()
    pools = node_pool({GPU: 16}, labels={key: value}), node_pool({GPU: 8}, name="other")
    # The default tree keeps what the other may add.
    assert released(made, *pools, *asking()) == 1


def test_the_reason_says_whether_a_node_was_asked_for_is_on_its_way_or_was_refused():
    pool, full = node_pool({GPU: 32}), [gpu_node(), pod("there", "a", {GPU: 8}, node="gpu-1")]
    assert "A node of NodePool gpu was asked for" in messages(pool, *asking(1))
    assert "is on its way" in messages(pool | {"status": {"nodes": 1}}, *asking(1))
    backoff = {"status": "Backoff", "backoffInfo": {"errorCode": "STOCKOUT"}}
    assert "refused a node: STOCKOUT" in messages(
        status(gpu=3, scale_up=backoff), *full, *asking(1)
    )


def test_a_flavor_whose_label_karpenter_does_not_know_is_not_pinned_where_it_is_limited():
    given = [node_pool({GPU: 32}), flavor("h100", **{MODEL: "H100"}), *asking(1, metadata=OWNED)]
    assert released(*given) == 1
    limited = quota("a", {GPU: 0}, {GPU: 64, "flavor.quotagate.io/h100": 8})
    assert f"puts the label {MODEL} in a NodePool" in messages(*given, limited)
    assert released(*given, limited, node_pool({GPU: 32}, labels={MODEL: "H100"})) == 1


@pytest.mark.parametrize("most", [0, 16])
def test_a_pod_that_selects_an_instance_type_gets_the_flavor_of_that_type(most):
    given = [
        node_pool({GPU: 64}),
        flavor("a100", **{MODEL: "A100"}),
        flavor("h100", **{MODEL: "H100"}),
    ]
    for model, kind in (("A100", "p4d"), ("H100", "p5")):
        given.append(gpu_node(kind, **IN_POOL, **{MODEL: model, TYPE: kind}))
    team = quota("a", {GPU: 0}, {GPU: 64, "flavor.quotagate.io/h100": most})
    outcome = plan([team, *given, *asking(3, nodeSelector={TYPE: "p5"}, metadata=OWNED)])
    reasons = sorted(each["reason"] for each in outcome["wait"])
    assert reasons == (["AtMax", "Unschedulable"] if most else ["NeverFits"] * 3)
    assert "p4d" not in json.dumps(outcome["wait"])


def test_a_limit_of_slices_supplies_their_cards():
    halves = [pod(f"p{number}", "a", {cards.MIG_HALF: 1}) for number in range(6)]
    assert released(node_pool({cards.MIG_HALF: 4}), *halves) == 4


def test_a_pod_is_told_why_no_node_is_added_for_it():
    tainted = node_pool({GPU: 32}, taints=[{"key": "reserved", "effect": "NoSchedule"}])
    assert "has the taint reserved" in messages(tainted, *asking(1))
    full = gpu_node(**{MODEL: "H100"}), *asking(2, nodeSelector={MODEL: "H100"})
    assert f"does not know the label {MODEL}" in messages(node_pool({GPU: 32}), *full)


def test_a_gang_grows_within_one_zone():
    annotations = {
        "gang.scheduling.koordinator.sh/name": "g",
        "gang.scheduling.koordinator.sh/min-available": "3",
        "quotagate.io/topology": ZONE,
    }
    gang = asking(3, metadata={"annotations": annotations})
    nodes = gpu_node("east-1", **{ZONE: "east"}), gpu_node("west-1", **{ZONE: "west"})
    assert released(status(east=2, west=2), *nodes, *gang) == 0
    outcome = plan([TEAM, status(east=2, west=3), *nodes, *gang])
    assert (len(outcome["start"]), [each["reason"] for each in outcome["wait"]]) == (
        1,
        ["Unschedulable"] * 2,
    )


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        (node_pool({GPU: "lots"}, name="bad"), f"NodePool bad: spec.limits: {GPU}"),
        (
            node_pool(None, requirement("a", operator="Near"), name="bad"),
            "'Near' is not an operator",
        ),
        (status() | {"data": {"status": "Cluster-wide: [Health"}}, "data.status"),
        (capacity_quota({"cpu": -1}), "spec.limits.resources: cpu"),
    ],
)
def test_what_cannot_be_read_is_named_and_affects_only_its_own_growth(broken, said):
    given = [node_pool({GPU: 16}), broken, *asking()]
    assert released(*given) == 2
    assert said in " ".join(run("plan", "-", given=[TEAM, *given]).stderr.split())


@pytest.mark.parametrize("seed", range(10))
def test_no_value_of_any_field_breaks_a_plan(seed):
    rng = random.Random(seed)
    pool = node_pool({GPU: 8}, requirement(ZONE, "z"), name="odd", taints=[{"key": "k"}])
    field = rng.choice([pool, capacity_quota({GPU: 8}, {"a": "b"})])
    odd, parent, key = field, field, "spec"
    while isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.8:
        parent = parent[key]
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    parent[key] = rng.choice([None, -1, "x", [], {}, [1], 1e30, True])
    assert released(node_pool({GPU: 16}), odd, *asking()) >= 2


@pytest.mark.parametrize(
    ("group", "name", "labels"),
    [
        (
            "https://example.com/instanceGroups/gke-prod-gpu-1a2b3c4d-grp",
            "gke-prod-gpu-1a2b3c4d-x7",
            {},
        ),
        ("aks-gpu-12345678-vmss", "aks-gpu-12345678-vmss000003", {}),
        ("eks-gpu-0ac1f2e3-aaaa", "ip-10-0-0-1", {"eks.amazonaws.com/nodegroup": "gpu"}),
        ("MachineDeployment/prod/gpu", "gpu-7d9f8-abcde", {}),
    ],
)
def test_each_clouds_nodes_are_found_in_their_group(group, name, labels):
    groups = [
        GroupStatus(each, 1, False, "") for each in ("eks-gpu-large-0ac1f2e3-aaaa", group, "other")
    ]
    assert group_of(Node(name, {}, labels=labels), groups) == group
    assert group_of(Node(name, {}, labels=labels), groups[::2]) is None


def test_simulate_grows_and_shrinks_a_flavor_and_counts_its_node_hours(tmp_path):
    trace = tmp_path / "trace.csv"
    rows = [f"early{n},a,0,3600,8" for n in range(4)] + ["late,a,36000,3600,8"]
    trace.write_text("\n".join([f"name,quota,submit,duration,{GPU}", *rows]))
    spot = flavor("spot", kind="spot")
    spot["spec"]["capacity"] = 24
    files = ("--quotas", saved(tmp_path / "q.json", [TEAM]), "--fixed", "none")
    files += ("--nodes", saved(tmp_path / "n.json", [spot, gpu_node(kind="spot")]))
    result = json.loads(run("simulate", trace, *files, "--autoscale", "6m", "-o", "json").stdout)
    # Two nodes come after 6 minutes, the fourth job waits for the first, and the last for a node.
    assert (result["never_finished"], result["wait_seconds"]) == (
        0,
        {"median": 360, "p95": 3600, "worst": 3600},
    )
    idle = 10 / 60
    assert result["node_hours"] == {"spot": pytest.approx(2 + idle + 2 * (1.1 + idle) + 1.1)}
    assert "Node-hours, spot" in run("simulate", trace, *files, "--autoscale", "6m").stdout
    assert "nothing would grow" in run("simulate", trace, "--autoscale", "6m").output
