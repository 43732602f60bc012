"""With the sandbox's stand-in for cluster-autoscaler."""

from quotagate.api.autoscalers.cluster_autoscaler import SCALE_DOWN_DISABLED
from quotagate.kube import resources as kinds
from quotagate.sandbox.autoscalers.running import CLUSTER_AUTOSCALER
from quotagate.sandbox.nodes import GPU
from tests.support.cluster.cloud import autoscaling, change_cloud, define, gpu_type
from tests.support.cluster.hardware import wait_capacity
from tests.support.cluster.waiting import wait_for

ZONE = "topology.kubernetes.io/zone"


def made_by_us(cluster):
    found = cluster.list(kinds.PROVISIONING_REQUESTS) + cluster.list(kinds.POD_TEMPLATES)
    return sorted(each["metadata"]["uid"] for each in found)


def kept(cluster):
    nodes = (each["metadata"] for each in cluster.list(kinds.NODES))
    return {
        n["name"]: mark
        for n in nodes
        if (mark := n.get("annotations", {}).get(SCALE_DOWN_DISABLED))
    }


def test_a_gang_asks_for_its_nodes_in_one_zone_through_a_crash_and_uninstall_cleans_up(cluster):
    define(cluster, CLUSTER_AUTOSCALER)
    east, west = (
        gpu_type(zone, most, labels={ZONE: zone}) for zone, most in (("east", 3), ("west", 7))
    )
    for kind in (east, west):
        cluster.create(kinds.NODES, kind.manifest(f"{kind.name}-1"))
    serve = cluster.serve()
    with autoscaling(cluster, CLUSTER_AUTOSCALER, east, west, delay="1h", out_of_stock="west"):
        wait_capacity(cluster, {GPU: 80})
        cluster.quota("a", {GPU: 0})
        options = {"gpu": 8, "gang_size": 4, "annotations": {"quotagate.io/topology": ZONE}}

        refused = cluster.pods("refused", 4, "a", gang="refused", **options)
        cluster.wait_reason(refused[0], "NoNode", saying="were refused (CapacityIsNotFound)")
        wait_for(lambda: made_by_us(cluster), [])
        for name in refused:
            cluster.delete_pod(name)

        change_cloud(cluster, out_of_stock="")
        gang = cluster.pods("gang", 4, "a", gang="g", **options)
        cluster.wait_reason(gang[0], "NodesRequested", saying="on their way")
        wait_for(lambda: kept(cluster), {"west-1": "true"})
        assert "once its new nodes have come" in cluster.quotagate("explain", gang[0]).stdout
        before = made_by_us(cluster)
        serve.process.kill()
        cluster.replicas.remove(serve)
        cluster.serve()
        for number in (2, 3):
            cluster.create(kinds.NODES, west.manifest(f"west-{number}"))
        cluster.wait_reason(gang[0], "NodesRequested", saying="1 of the 4 pods")
        assert (cluster.gated("gang"), made_by_us(cluster)) == (gang, before)
        cluster.create(kinds.NODES, west.manifest("west-4"))
        cluster.wait_running("gang", 4)
        wait_for(lambda: (made_by_us(cluster), kept(cluster)), ([], {}))

        admins = {"metadata": {"annotations": {SCALE_DOWN_DISABLED: "false"}}}
        cluster.patch(kinds.NODES, "west-1", admins)
        cluster.pods("last", 3, "a", gang="last", **options | {"gang_size": 3})
        wait_for(lambda: len(made_by_us(cluster)) == 2 and "east-1" in kept(cluster))
        cluster.replicas[0].process.kill()
        cluster.quotagate("uninstall", "--yes")
        assert (made_by_us(cluster), kept(cluster)) == ([], {"west-1": "false"})
