"""A stand-in for cluster-autoscaler 1.36, with `--enable-provisioning-requests`."""

import time
from collections.abc import Sequence

import yaml

from quotagate.api.autoscalers.cluster_autoscaler import SCALE_DOWN_DISABLED
from quotagate.api.autoscalers.provisioning import ATOMIC_SCALE_UP
from quotagate.api.objects import PodObject, typed
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.wording import instant
from quotagate.kube import resources as kinds
from quotagate.kube.objects import Json
from quotagate.sandbox.autoscalers.cloud import Cloud, Host, InstanceType

_LOWEST_PRIORITY = -10
_CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
_RETRY_SECONDS = 60


class ClusterAutoscaler:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        # The real one ends a back-off by the clock. Here it lasts while the stock is out.
        self._backed_off: set[str] = set()
        # By group: the last node that it had, which new ones are taken to be like.
        self._samples: dict[str, dict[str, str]] = {}
        self._tried_at: dict[str, float] = {}
        self._status: Json = {}

    async def act(self) -> None:
        cloud = self._cloud
        self._backed_off &= cloud.out_of_stock
        for host in cloud.hosts:
            if host.node.name not in cloud.orders:
                self._samples[host.instance_type] = dict(host.node.labels)
        for pod, stored in cloud.unschedulable:
            is_ignored = pod.priority < _LOWEST_PRIORITY or _CONSUMES in stored.metadata.annotations
            if not (is_ignored or pod.nominated_node):
                self._scale_up([pod])
        async for request in cloud.client.items(kinds.PROVISIONING_REQUESTS):
            if request["spec"]["provisioningClassName"] == ATOMIC_SCALE_UP:
                await self._provision(request)
        names = {kind.name for kind in cloud.types}
        await cloud.remove_empty(
            (h for h in cloud.hosts if h.instance_type in names), SCALE_DOWN_DISABLED
        )
        await self._write_status()

    def _lacking_nodes(self, pods: Sequence[Pod]) -> list[Pod]:
        return [pod for pod in pods if not any(host.takes(pod) for host in self._cloud.hosts)]

    def _scale_up(self, pods: Sequence[Pod]) -> bool:
        """For all of them, in one group, or for none."""
        cloud, lacking = self._cloud, self._lacking_nodes(pods)
        for kind in cloud.types if lacking else ():
            hosts = self._new_hosts(kind, lacking)
            if not hosts or self._size_of(kind) + len(hosts) > kind.most:
                continue
            if kind.name in cloud.out_of_stock:
                self._backed_off.add(kind.name)
                continue
            for host in hosts:
                cloud.order(host, kind.manifest(host.node.name))
            return True
        return not lacking

    def _new_hosts(self, kind: InstanceType, pods: Sequence[Pod]) -> list[Host]:
        """None unless they would take every pod."""
        hosts: list[Host] = []
        for pod in pods:
            if not any(host.takes(pod) for host in hosts):
                name = self._cloud.new_name(kind)
                labels = self._samples.get(kind.name, {}) | {"kubernetes.io/hostname": name}
                hosts.append(self._cloud.host(kind.manifest(name, labels, has_booted=False)))
                if not hosts[-1].takes(pod):
                    return []
        return hosts

    def _size_of(self, kind: InstanceType) -> int:
        return sum(host.instance_type == kind.name for host in self._cloud.hosts)

    async def _provision(self, request: Json) -> None:
        client, metadata, pods = self._cloud.client, request["metadata"], []
        conditions = request.get("status", {}).get("conditions", ())
        true = {each["type"] for each in conditions if each["status"] == "True"}
        for pod_set in () if "Failed" in true else request["spec"]["podSets"]:
            name = pod_set["podTemplateRef"]["name"]
            if not (stored := await client.find(kinds.POD_TEMPLATES, name, metadata["namespace"])):
                await self._answer(request, ("Failed", "True", "FailedToCreatePods"))
                return
            pods += [self._cloud.pod(typed(stored["template"], PodObject))] * pod_set["count"]
        if "Provisioned" in true:
            # Its room is booked.
            self._lacking_nodes(pods)
        elif (
            pods
            and self._tried_at.get(metadata["uid"], -_RETRY_SECONDS) + _RETRY_SECONDS
            <= time.monotonic()
        ):
            self._tried_at[metadata["uid"]] = time.monotonic()
            result = (
                ("True", "CapacityIsProvisioned")
                if self._scale_up(pods)
                else ("False", "CapacityIsNotFound")
            )
            await self._answer(request, ("Accepted", "True", "Accepted"), ("Provisioned", *result))

    async def _answer(self, request: Json, *conditions: tuple[str, str, str]) -> None:
        now, metadata = instant(time.time()), request["metadata"]
        written = [
            {"type": kind, "status": status, "reason": reason, "lastTransitionTime": now}
            for kind, status, reason in conditions
        ]
        where = (kinds.PROVISIONING_REQUESTS, metadata["name"], metadata["namespace"])
        await self._cloud.client.patch(*where, {"status": {"conditions": written}})

    async def _write_status(self) -> None:
        status = {
            "autoscalerStatus": "Running",
            "nodeGroups": list(map(self._group, self._cloud.types)),
        }
        if status != self._status:
            metadata = {"name": kinds.AUTOSCALER_STATUS_NAME, "namespace": "kube-system"}
            body = {"metadata": metadata, "data": {"status": yaml.safe_dump(status)}}
            await self._cloud.client.apply(kinds.CONFIG_MAPS, body)
            self._status = status

    def _group(self, kind: InstanceType) -> Json:
        cloud = self._cloud
        ordered = (
            h for h in cloud.hosts if h.node.name in cloud.orders and h.instance_type == kind.name
        )
        scale_up: Json = {"status": "InProgress" if any(ordered) else "NoActivity"}
        if kind.name in self._backed_off:
            scale_up = {"status": "Backoff", "backoffInfo": {"errorCode": "OUT_OF_STOCK"}}
        health = {"status": "Healthy", "minSize": 0, "maxSize": kind.most}
        health["cloudProviderTarget"] = self._size_of(kind)
        return {"name": kind.name, "health": health, "scaleUp": scale_up}
