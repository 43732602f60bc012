import json

from quotagate.sandbox.nodes import GPU
from tests.support.cluster.hardware import wait_capacity


def test_small_pods_share_one_node_and_leave_the_rest_whole(cluster):
    cluster.serve()
    cluster.nodes(4, gpu=8)
    cluster.quota("small", {GPU: 0})
    cluster.quota("large", {GPU: 24})
    wait_capacity(cluster, {GPU: 32})
    cluster.pods("small", 8, "small", gpu=1)
    assert len(set(map(cluster.node_of, cluster.wait_running("small", 8)))) == 1
    cluster.pods("large", 3, "large", gpu=8)
    cluster.wait_running("large", 3)
    assert cluster.evictions() == []


def test_gated_pods_are_packed_too_and_a_pod_that_asks_to_be_spread_is_left_alone(cluster):
    cluster.serve()
    cluster.nodes(4, gpu=8)
    cluster.pods("gated", 4, "late", gpu=1)
    cluster.wait_gated("gated", 4)
    cluster.quota("late", {GPU: 0})
    assert len(set(map(cluster.node_of, cluster.wait_running("gated", 4)))) == 1
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
    }
    cluster.pod("spread", "late", gpu=1, spec={"topologySpreadConstraints": [spread]})
    cluster.wait_running("spread")
    assert "affinity" not in cluster.get_pod("spread")["spec"]


def test_explain_suggests_packing_where_spread_pods_keep_a_large_one_out(cluster):
    cluster.serve("--pack", "none")
    nodes = cluster.nodes(4, gpu=8)
    cluster.quota("small", {GPU: 4})
    cluster.quota("large", {GPU: 8})
    for node in nodes:
        cluster.pod(f"small-{node}", "small", gpu=1, on=node)
    cluster.wait_running("small", 4)
    cluster.pod("large", "large", gpu=8)
    cluster.wait_reason("large", "NoNode")
    answer = json.loads(cluster.quotagate("explain", "large", "-o", "json").stdout)
    assert [note for note in answer["notes"] if f"--pack {GPU}" in note]
