"""With the sandbox's stand-in for Karpenter, and nothing declared."""

from functools import partial

from quotagate.api import keys
from quotagate.api.autoscalers.karpenter import DO_NOT_DISRUPT
from quotagate.kube import resources as kinds
from quotagate.sandbox.autoscalers.running import KARPENTER
from quotagate.sandbox.nodes import GPU, MODEL
from tests.support.cluster.cloud import autoscaling, change_cloud, define, gpu_type
from tests.support.cluster.hardware import H100, flavor, wait_capacity
from tests.support.cluster.sharing import served_with
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.autoscalers import IN_POOL, node_pool

served, cluster = served_with(
    "--unschedulable-timeout", "3s", first=partial(define, autoscaler=KARPENTER)
)

KIND = "karpenter.sh/capacity-type"


def nodes(cluster):
    return {each["metadata"]["name"]: each["metadata"] for each in cluster.list(kinds.NODES)}


def test_pods_are_released_up_to_a_pools_limit_and_not_pinned_to_a_label_that_it_lacks(cluster):
    h100 = gpu_type(boot_labels={MODEL: "H100"})
    with autoscaling(cluster, KARPENTER, h100):
        cluster.create(kinds.NODE_POOLS, node_pool({GPU: 32}))
        flavor(cluster, "h100")
        wait_capacity(cluster, {GPU: 32, H100: 32})
        cluster.quota("a", {GPU: 0})
        cluster.pod("a-first", "a", gpu=8)
        cluster.wait_running("a")
        # From here on the flavor is limited, so its pods must be pinned: by the instance type.
        cluster.edit_quota("a", max={GPU: 99, H100: 99})
        wait_for(lambda: H100 in cluster.used("a"))
        cluster.pods("a", 4, "a", gpu=8)
        cluster.wait_running("a", 4)
        cluster.wait_reason(*cluster.wait_gated("a"), saying="capacity of 32")
        assert len(nodes(cluster)) == 4
        assert f'"{GPU}": 32' in cluster.quotagate("tree", "-o", "json").stdout


def test_when_spot_is_out_of_stock_jobs_run_on_demand_with_no_failure_counted(cluster):
    spot = gpu_type(labels={KIND: "spot"})
    with autoscaling(cluster, KARPENTER, spot, out_of_stock="gpu"):
        cluster.create(kinds.NODE_POOLS, node_pool({GPU: 32}, labels={KIND: "spot"}))
        cluster.node("steady", gpu=8, labels={KIND: "on-demand"})
        for cost, kind in enumerate(("spot", "on-demand")):
            flavor(cluster, kind, nodeLabels={KIND: kind}, cost=cost)
        wait_capacity(cluster, {"flavor.quotagate.io/spot": 32})
        cluster.quota("b", {GPU: 0})
        cluster.pod("fill", "b", gpu=8)
        cluster.wait_running("fill")
        cluster.job("single", "b", gpu=4, job_spec={"podFailurePolicy": None})
        cluster.job("pair", "b", 2, gpu=2, gang="pair", gang_size=2)
        wait_for(lambda: len(cluster.in_state("Pending")), 3)
        cluster.delete_pod("fill")
        running = cluster.wait_running("single") + cluster.wait_running("pair", 2)
        assert {cluster.node_of(name) for name in running} == {"steady"}
        assert [job["status"].get("failed", 0) for job in cluster.list(kinds.JOBS)] == [0, 0]
        assert wait_for(lambda: cluster.events(reason="StockOut"))


def test_nodes_that_were_cleared_for_a_gang_are_kept_until_it_starts(cluster):
    with autoscaling(cluster, KARPENTER, gpu_type()):
        cluster.create(kinds.NODE_POOLS, node_pool({GPU: 32}))
        names = [cluster.node(gpu=8, labels=IN_POOL) for _ in range(4)]
        wait_capacity(cluster, {GPU: 32})
        cluster.quota("owner", {GPU: 32})
        cluster.quota("b", {GPU: 0})
        cluster.pod("b-slow", "b", gpu=8, terminate_after="never", grace=600)
        cluster.pods("b", 3, "b", gpu=8)
        cluster.wait_running("b", 4)
        cluster.pods("gang", 4, "owner", gpu=8, gang="g", gang_size=4)

        def kept():
            return [
                n
                for n, node in nodes(cluster).items()
                if DO_NOT_DISRUPT in node.get("annotations", {})
            ]

        wait_for(lambda: (sorted(kept()), list(cluster.states("b"))), (sorted(names), ["b-slow"]))
        # Once a node that nobody holds has been removed, the three would have been too.
        spare = cluster.node(labels=IN_POOL)
        change_cloud(cluster, unneeded="0s")
        wait_for(lambda: spare not in nodes(cluster))
        assert sorted(nodes(cluster)) == sorted(names)
        change_cloud(cluster, unneeded="1h")
        cluster.delete_pod("b-slow", grace_seconds=0)
        cluster.wait_running("gang", 4)
        wait_for(kept, [])
        assert not any(keys.KEPT in node.get("annotations", {}) for node in nodes(cluster).values())
