"""Reclaim for pods that care about their volumes, and about the pods around them."""

import pytest

from quotagate.api.pods.placement import REQUIRED
from quotagate.kube import resources as kinds
from tests.support.manifests.claimed import bound_volume, mounting

HOST = "kubernetes.io/hostname"
_OWN_KIND = {"labelSelector": {"matchLabels": {"app": "srv"}}, "topologyKey": HOST}
_ONE_PER_NODE = {
    "anti-affinity": {"affinity": {"podAntiAffinity": {REQUIRED: [_OWN_KIND]}}},
    "spread": {
        "topologySpreadConstraints": [
            _OWN_KIND | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ]
    },
}


def fill(cluster, nodes):
    """Quota b borrows all 4 GPUs of each node, with pods named after it."""
    cluster.serve()
    cluster.quota("a", {"gpu": 2 * len(nodes)})
    cluster.quota("b", {"gpu": 0})
    for node in nodes:
        cluster.pods(f"b-{node}", 4, "b", gpu=1, on=node)
    cluster.wait_running("b", 4 * len(nodes))


def nodes_of_victims(cluster):
    return sorted(name.removeprefix("b-").rpartition("-")[0] for name in cluster.evictions())


@pytest.mark.parametrize(
    ("rule", "size", "replicas"),
    [("anti-affinity", 4, 4), ("anti-affinity", 3, 2), ("spread", 3, 3)],
)
def test_replicas_that_repel_each_other_take_one_victim_on_each_node(cluster, rule, size, replicas):
    fill(cluster, cluster.nodes(size, gpu=4))
    cluster.deployment("srv", "a", replicas, gpu=1, spec=_ONE_PER_NODE[rule])
    homes = sorted(map(cluster.node_of, cluster.wait_running("srv", replicas)))
    assert nodes_of_victims(cluster) == homes == sorted(set(homes))


def test_room_is_made_by_a_pods_volume_and_on_a_cordoned_node_that_it_tolerates(cluster):
    first, second, third = nodes = cluster.nodes(3, gpu=4)
    volume, claim = bound_volume("data", HOST, [second])
    cluster.create(kinds.VOLUMES, volume)
    fill(cluster, nodes)
    cluster.pod("db", "a", gpu=1, spec=mounting("data"))
    cluster.wait_reason("db", saying="PersistentVolumeClaim data does not exist")
    cluster.create(kinds.VOLUME_CLAIMS, claim)
    cluster.wait_running("db")
    cluster.cordon(third)
    cluster.pod("repair", "a", gpu=1, on=third, spec={"tolerations": [{"operator": "Exists"}]})
    cluster.wait_running("repair")
    assert nodes_of_victims(cluster) == [second, third]
    assert cluster.running(f"b-{first}") == [f"b-{first}-{n}" for n in range(4)]
