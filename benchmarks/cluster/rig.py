"""A fresh control plane, a tenant that creates pods in it, and a watch that times them."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TypeVar

import msgspec
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cluster import workload
from benchmarks.cluster.workload import Sizes
from quotagate.kube.client import Client, connect
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS, Resource
from quotagate.kube.watcher import Applied, Deleted, Event, Watcher
from quotagate.sandbox.nodes import node_manifest
from quotagate.sandbox.plane import ControlPlane, Options, control_plane
from quotagate.service.tasks import cancel

T = TypeVar("T")

_RBAC = "rbac.authorization.k8s.io"
_ROLES = Resource(_RBAC, "v1", "clusterroles", "ClusterRole", False)
_ROLE_BINDINGS = Resource(_RBAC, "v1", "clusterrolebindings", "ClusterRoleBinding", False)
_WRITES = {"POST", "PUT", "PATCH", "APPLY", "DELETE"}
PATIENCE_SECONDS = 120
# Longer than quotagate waits before it takes a burst to be over and writes what is due.
_QUIET_SECONDS = 1.6


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""
    scheduling_gates: list[msgspec.Raw] = []


class _Pod(msgspec.Struct):
    metadata: Identity
    spec: _Spec


class Observer:
    """When each pod, by name, was first seen with no gate, on a node, and gone."""

    def __init__(self) -> None:
        self.ungated: dict[str, float] = {}
        self.bound: dict[str, float] = {}
        self.gone: dict[str, float] = {}
        self._changed = asyncio.Event()
        self._awaited: dict[str, asyncio.Future[None]] = {}

    def notice(self, event: Event[_Pod]) -> None:
        now = time.perf_counter()
        if isinstance(event, Deleted):
            self.gone[event.object.metadata.name] = now
            self._tell(event.object.metadata.name)
        elif isinstance(event, Applied):
            name, spec = event.object.metadata.name, event.object.spec
            if not spec.scheduling_gates:
                self.ungated.setdefault(name, now)
            if spec.node_name:
                self.bound.setdefault(name, now)
                self._tell(name)
        self._changed.set()

    def _tell(self, name: str) -> None:
        if (news := self._awaited.pop(name, None)) and not news.done():
            news.set_result(None)

    async def news_of(self, name: str) -> None:
        """Until it is next seen on a node, or gone. For one task a pod, and wakes no other."""
        self._awaited[name] = asyncio.get_running_loop().create_future()
        await self._awaited[name]

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._changed.clear()
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._changed.wait()

    async def all_bound(self, pods: Iterable[Json]) -> float:
        """When the last of them was."""
        names = [pod["metadata"]["name"] for pod in pods]
        for name in names:
            await self.until(lambda name=name: name in self.bound)
        return max(self.bound[name] for name in names)


class Rig:
    def __init__(self, plane: ControlPlane, admin: Client, tenant: Client, sizes: Sizes) -> None:
        self.plane = plane
        self.admin = admin
        self.sizes = sizes
        self.seen = Observer()
        # The contender's own.
        self.processes: list[psutil.Process] = []
        self._tenant = tenant

    async def each(self, act: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
        remaining = iter(items)

        async def client() -> None:
            for item in remaining:
                await act(item)

        await asyncio.gather(*(client() for _ in range(self.sizes.clients)))

    async def create_all(self, resource: Resource, bodies: Iterable[Json]) -> None:
        await self.each(lambda body: self.admin.create(resource, body), bodies)

    async def add_nodes(self, count: int, cores: int) -> None:
        room = workload.amounts(cores) | {"pods": cores}
        await self.create_all(NODES, (node_manifest(f"node-{n}", room) for n in range(count)))

    async def submit(self, pod: Json) -> None:
        await self._tenant.request("POST", PODS.path(namespace=pod["metadata"]["namespace"]), pod)

    async def run(self, pods: list[Json]) -> float:
        """Seconds from the first create to the last bind."""
        began = time.perf_counter()
        await self.each(self.submit, pods)
        return await self.seen.all_bound(pods) - began

    async def set_phase(self, pod: Json, phase: str) -> None:
        """As its kubelet would."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        status = {"status": {"phase": phase}}
        await self._tenant.patch(PODS, name, namespace, status, subresource="status")

    async def delete(self, pod: Json) -> bool:
        """False if it was not there."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        return await self._tenant.delete(PODS, name, namespace)

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def api_server_seconds(self) -> float:
        pid = self.plane.supervisor.processes["kube-apiserver"].pid
        return sum(psutil.Process(pid).cpu_times()[:2])

    def memory(self) -> int:
        return sum(process.memory_info().rss for process in self.processes)

    async def writes(self) -> Counter[str]:
        """All so far by resource, refused ones too, as the API server counts them."""
        lines = (await self.admin.request("GET", "/metrics")).decode().splitlines()
        wanted = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
        counts = Counter[str]()
        for family in text_string_to_metric_families(wanted):
            for _, labels, value, *_ in family.samples:
                if labels["verb"] in _WRITES and not labels["dry_run"]:
                    counts[labels["resource"]] += int(value)
        # Heartbeats go by the clock, not by the pod.
        del counts["leases"]
        return counts

    async def settled_writes(self) -> Counter[str]:
        """The same, once those that trail a scenario have been made."""
        last, counts = None, await self.writes()
        while counts != last:
            await asyncio.sleep(_QUIET_SECONDS)
            last, counts = counts, await self.writes()
        return counts


@asynccontextmanager
async def fresh_rig(sizes: Sizes) -> AsyncIterator[Rig]:
    """With no kubelet or controllers, whose work would hide some of a contender's cost."""
    with control_plane(Options(controller_manager=False, kubelet=False)) as plane:
        async with (
            connect(source=plane.credentials) as admin,
            connect(source=replace(plane.credentials, authorization=_tenant(plane))) as tenant,
        ):
            rig = Rig(plane, admin, tenant, sizes)
            await rig.create_all(NAMESPACES, ({"metadata": {"name": t}} for t in workload.TEAMS))
            watcher = Watcher(admin, PODS, _Pod, rig.seen.notice)
            watching = asyncio.create_task(watcher.run())
            try:
                await watcher.wait_synced()
                yield rig
                plane.supervisor.check()
            finally:
                await cancel(watching)


def _tenant(plane: ControlPlane) -> str:
    """The authorization of an account with no right beyond pods, so that the guards bind it."""
    name = {"name": "tenant"}
    verbs = ["create", "patch", "delete"]
    rule = {"apiGroups": [""], "resources": ["pods", "pods/status"], "verbs": verbs}
    account = name | {"namespace": "default"}
    plane.create(SERVICE_ACCOUNTS, {"metadata": account})
    plane.create(_ROLES, {"metadata": name, "rules": [rule]})
    binding = {
        "roleRef": name | {"apiGroup": _RBAC, "kind": _ROLES.kind},
        "subjects": [account | {"kind": SERVICE_ACCOUNTS.kind}],
    }
    plane.create(_ROLE_BINDINGS, {"metadata": name} | binding)
    token = plane.api.post(SERVICE_ACCOUNTS.path("tenant", "default", "token"), {"spec": {}})
    return f"Bearer {token['status']['token']}"
