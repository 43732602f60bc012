"""A stand-in for Karpenter, as of v1.14 with its default flags."""

from quotagate.api.autoscalers.karpenter import DO_NOT_DISRUPT, NODE_POOL, read_node_pool
from quotagate.api.objects import PodObject
from quotagate.engine.model.amounts import total
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.selectors import NODE_NAME, selects
from quotagate.kube.objects import Json
from quotagate.kube.resources import NODE_POOLS
from quotagate.sandbox.autoscalers.cloud import Cloud, Host

_BY_NAME = ("kubernetes.io/hostname", NODE_NAME)


class Karpenter:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud

    async def act(self) -> None:
        cloud = self._cloud
        pools = [each async for each in cloud.client.items(NODE_POOLS)]
        pools.sort(key=lambda pool: -pool["spec"].get("weight", 0))
        for pod, stored in cloud.unschedulable:
            if _acts_on(pod, stored) and not any(host.takes(pod) for host in cloud.hosts):
                any(self._launch(pool, pod) for pool in pools)
        for pool in pools:
            name = pool["metadata"]["name"]
            if (nodes := len(self._hosts_of(name))) != pool.get("status", {}).get("nodes"):
                await cloud.client.patch(NODE_POOLS, name, "", {"status": {"nodes": nodes}})
        await cloud.remove_empty(
            (h for h in cloud.hosts if NODE_POOL in h.node.labels), DO_NOT_DISRUPT
        )

    def _hosts_of(self, pool: str) -> list[Host]:
        return [host for host in self._cloud.hosts if host.node.labels.get(NODE_POOL) == pool]

    def _launch(self, stored: Json, pod: Pod) -> bool:
        """It knows no label that a node gets only once it runs."""
        cloud, pool, template = self._cloud, read_node_pool(stored), stored["spec"]["template"]
        labels = {**template.get("metadata", {}).get("labels", {}), NODE_POOL: pool.name}
        spec = {"spec": {"taints": template.get("spec", {}).get("taints", [])}}
        for kind in (each for each in cloud.types if each.name not in cloud.out_of_stock):
            name = cloud.new_name(kind)
            host = cloud.host(kind.manifest(name, labels, has_booted=False) | spec)
            after = total(
                {**h.node.allocatable, "nodes": 1} for h in (*self._hosts_of(pool.name), host)
            )
            is_within = all(after.get(r, 0) <= limit for r, limit in pool.limits.items())
            if (
                pool.may_grow
                and is_within
                and selects(pool.labels, host.node.labels)
                and host.takes(pod)
            ):
                cloud.order(host, kind.manifest(name, labels) | spec)
                return True
        return False


def _acts_on(pod: Pod, stored: PodObject) -> bool:
    required = (*pod.placement.node_selector, *(r for term in pod.placement.affinity for r in term))
    names_a_node = any(each.key in _BY_NAME for each in required)
    return not (names_a_node or pod.nominated_node or pod.daemon or stored.spec.resource_claims)
