"""Nodes are drained."""

import time

import pytest

from quotagate.engine.model.wording import instant
from quotagate.sandbox.nodes import GPU
from tests.support.cluster import objects
from tests.support.cluster.hardware import H100, MODEL, flavor, wait_capacity
from tests.support.cluster.operators import assert_unharmed
from tests.support.cluster.policies import set_policy
from tests.support.cluster.waiting import wait_for


def test_the_rest_of_a_gang_that_has_lost_a_node_leaves_and_its_gpus_are_lent(cluster):
    cluster.serve()
    drained, _ = cluster.nodes(2, gpu=8)
    cluster.quota("a", {GPU: 16})
    cluster.quota("b", {GPU: 0})
    timeout = {objects.G + "waiting-time": "3s"}
    cluster.job("train", "a", 2, gpu=8, gang="train", gang_size=2, annotations=timeout)
    cluster.wait_running("train", 2)
    # Times of creation have whole seconds, and tell a replacement from a founder.
    began = time.time()
    wait_for(lambda: time.time() > began + 1)
    cluster.kubectl("drain", drained, "--force")
    cluster.wait_gated("train", 2)
    cluster.pod("loan", "b", gpu=8)
    cluster.wait_running("loan")
    assert_unharmed(cluster)
    cluster.cordon(drained, False)
    cluster.wait_running("train", 2)


@pytest.mark.parametrize(("priority", "of_a", "of_b"), [(0, 1, 1), (10, 0, 2)])
def test_mins_shrink_once_the_nodes_are_out(cluster, priority, of_a, of_b):
    replica = cluster.serve()
    nodes = cluster.nodes(4, gpu=8, labels={MODEL: "H100"})
    flavor(cluster, "h100")
    for name in "ab":
        cluster.quota(name, {GPU: 16, H100: 16})
    set_policy(cluster, "b", priority=priority)
    for node in nodes[2:]:
        cluster.cordon(node)
    cluster.deployment("a", "a", 2, gpu=8)
    cluster.wait_running("a", 2)
    cluster.deployment("b", "b", 2, gpu=8)
    for name in cluster.wait_gated("b", 2):
        cluster.wait_reason(name, "NoNode")
    assert cluster.evictions() == []
    replica.stop()
    replica.restart("--node-grace", "1s")
    cluster.wait_running("b", of_b)
    cluster.wait_gated("a", 2 - of_a)
    assert len(cluster.running("a")) == of_a
    assert "as 2 nodes are out" in cluster.quotagate("tree", "--node-grace", "1s").stdout


def test_a_window_has_whole_nodes_when_it_opens_against_flavor_mins_and_gangs(cluster):
    cluster.serve()
    cluster.nodes(8, gpu=8, labels={MODEL: "H100"})
    flavor(cluster, "h100")
    cluster.quota("a", {GPU: 0})
    cluster.quota("b", {GPU: 64, H100: 64})
    wait_capacity(cluster, {GPU: 64, H100: 64})
    for index in range(8):
        name = f"old{index}"
        cluster.job(name, "b", 2, gpu=4, gang=name, gang_size=2)
    cluster.wait_running("old", 16)
    opens = time.time() + 60
    window = {"from": instant(opens), "to": instant(opens + 3600), "min": {GPU: 48}}
    set_policy(cluster, "a", windows=[window])
    cluster.wait_gated("old", 12)
    evicted = len(cluster.evictions())
    cluster.pods("night", 6, "a", gpu=8)
    cluster.wait_running("night", 6)
    assert (len(cluster.evictions()), len(cluster.running("old"))) == (evicted, 4)
