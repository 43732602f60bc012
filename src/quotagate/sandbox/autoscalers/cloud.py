"""A cloud on paper, and what both stand-ins see of the cluster in one round."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count

import msgspec

from quotagate.api.objects import Fields, NodeObject, PodObject, decode, typed
from quotagate.common.durations import parse_duration
from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.autoscaling import INSTANCE_TYPE
from quotagate.engine.model.objects import FINISHED, Node, Pod
from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.kube.resources import CONFIG_MAPS, NODES, PODS
from quotagate.sandbox.nodes import node_manifest
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values

log = logging.getLogger("autoscaler")

# It is read in each round, so that a user can change the stock.
CLOUD = ("sandbox-cloud", "kube-system")


class InstanceType(Fields):
    """Under cluster-autoscaler, each is a node group."""

    name: str
    resources: dict[str, str]
    most: int
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    # Those that a node gets once it runs, as from GPU Feature Discovery.
    boot_labels: dict[str, str] = msgspec.field(default_factory=dict)

    def manifest(
        self, name: str, labels: Mapping[str, str] = {}, *, has_booted: bool = True
    ) -> Json:
        own = {INSTANCE_TYPE: self.name, **self.labels, **(self.boot_labels if has_booted else {})}
        return node_manifest(name, self.resources, {**own, **labels})


def cloud_manifest(types: Iterable[InstanceType], delay: str, unneeded: str) -> Json:
    data = {"delay": delay, "unneeded": unneeded, "out-of-stock": ""}
    data["types"] = msgspec.json.encode(list(types)).decode()
    return {"metadata": {"name": CLOUD[0], "namespace": CLOUD[1]}, "data": data}


@dataclass
class Host:
    """A node that is there, has been ordered, or is only being tried."""

    node: Node
    manifest: Json
    free: dict[str, Amount] = field(default_factory=dict)
    is_empty: bool = True

    @property
    def instance_type(self) -> str:
        return self.node.labels.get(INSTANCE_TYPE, "")

    def takes(self, pod: Pod) -> bool:
        """And if so, counts the pod as being there."""
        node = self.node
        if not pod.placement.allows(node.name, node.labels, node.taints) or any(
            amount > self.free.get(resource, 0) for resource, amount in pod.requests.items()
        ):
            return False
        add_to(self.free, pod.requests, -1)
        self.is_empty = False
        return True


class Cloud:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.types: list[InstanceType] = []
        self.out_of_stock: set[str] = set()
        self.hosts: list[Host] = []
        # The scheduler has turned these down, which it never does to a gated pod.
        self.unschedulable: list[tuple[Pod, PodObject]] = []
        self._reader = build_reader(Values())
        self._delay = self._unneeded = 0.0
        # By name: when it arrives, and how it looks before and after that.
        self.orders: dict[str, tuple[float, Json, Json]] = {}
        self._empty_since: dict[str, float] = {}
        self._numbers = count(int(time.time()) % 100_000)

    async def look(self) -> None:
        data = (await self.client.get(CONFIG_MAPS, *CLOUD))["data"]
        self.types = decode(data["types"].encode(), list[InstanceType])
        self.out_of_stock = {name.strip() for name in data.get("out-of-stock", "").split(",")}
        self._delay, self._unneeded = map(parse_duration, (data["delay"], data["unneeded"]))
        for name, (due, _, manifest) in list(self.orders.items()):
            if due <= time.monotonic():
                del self.orders[name]
                await self.client.create(NODES, manifest)
        pods = [
            each async for batch in self.client.batches(PODS, PodObject) for each in batch.items
        ]
        nodes = [each async for each in self.client.items(NODES)]
        self.hosts = [*map(self.host, nodes), *(self.host(o[1]) for o in self.orders.values())]
        on_node, self.unschedulable = defaultdict(list), []
        for stored in pods:
            pod, scheduled = self.pod(stored), stored.condition("PodScheduled")
            if pod.node and pod.stage not in FINISHED and not (pod.daemon or pod.exempt):
                on_node[pod.node].append(pod)
            elif (
                scheduled
                and scheduled.reason == "Unschedulable"
                and not (pod.node or pod.grace_ends)
            ):
                self.unschedulable.append((pod, stored))
        for host in self.hosts:
            for pod in on_node[host.node.name]:
                add_to(host.free, pod.requests, -1)
                host.is_empty = False

    def pod(self, stored: PodObject) -> Pod:
        return self._reader.pod(stored)

    def host(self, manifest: Json) -> Host:
        node = self._reader.node(typed(manifest, NodeObject))[0]
        return Host(node, manifest, dict(node.allocatable))

    def new_name(self, kind: InstanceType) -> str:
        return f"{kind.name}-{next(self._numbers)}"

    def order(self, host: Host, booted: Json) -> None:
        log.info("ordered node %s", host.node.name)
        self.orders[host.node.name] = (time.monotonic() + self._delay, host.manifest, booted)
        self.hosts.append(host)

    async def remove_empty(self, own: Iterable[Host], kept_by: str) -> None:
        """Those that have been empty for long enough, and lack that annotation."""
        now, empty = time.monotonic(), {}
        for host in own:
            metadata = host.manifest["metadata"]
            is_kept = metadata.get("annotations", {}).get(kept_by) == "true"
            if host.is_empty and not is_kept and host.node.name not in self.orders:
                empty[host.node.name] = self._empty_since.get(host.node.name, now)
        self._empty_since = empty
        for name in [name for name, since in empty.items() if since + self._unneeded <= now]:
            log.info("removing node %s", name)
            await self.client.delete(NODES, name)
