"""Stands in for the kubelet of each node that has none: it runs and stops pods, on paper.

Each write carries the version that it was decided on. A stale one is refused, and the event that
made it stale brings the next decision.
"""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import uvloop

from quotagate.common.durations import parse_duration
from quotagate.kube.client import Client, Patch, connect
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.kube.resources import NODES, PODS
from quotagate.kube.watcher import Applied, Deleted, Event, RelistDone, RelistStarted, Watcher
from quotagate.sandbox import pod_status
from quotagate.sandbox.addresses import Addresses

log = logging.getLogger("kubelet")

RUN_FOR = "sandbox.quotagate.io/run-for"
EXIT_CODE = "sandbox.quotagate.io/exit-code"
TERMINATE_AFTER = "sandbox.quotagate.io/terminate-after"
SIGTERM_EXIT_CODE = "sandbox.quotagate.io/sigterm-exit-code"
NOT_READY_TAINT = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_KILLED_BY_SIGTERM = 143
# Controllers see a real pod as Terminating, then as Failed or Succeeded, and only then as gone.
_STOP_SECONDS = 0.5
_CLEAN_UP_SECONDS = 0.3
_RETRY_SECONDS = 0.5

Write = Callable[[], Awaitable[object]]


@dataclass(slots=True)
class _Tracked:
    object: Json
    listed: bool = True
    timer: asyncio.TimerHandle | None = None
    stages: dict[str, float] = field(default_factory=dict)

    def seconds_in(self, stage: str) -> float:
        now = time.monotonic()
        return now - self.stages.setdefault(stage, now)


class Kubelet:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._pods: dict[str, _Tracked] = {}
        self._nodes: dict[str, _Tracked] = {}
        self._alive: set[str] = set()
        self._addresses = Addresses()
        self._writes: asyncio.Queue[Write] = asyncio.Queue()

    async def run(self) -> None:
        pods = Watcher(self._client, PODS, Json, self._on_pod, fields="spec.nodeName!=")
        nodes = Watcher(self._client, NODES, Json, self._on_node)
        await asyncio.gather(pods.run(), nodes.run(), *(self._write() for _ in range(16)))

    def _on_pod(self, event: Event[Json]) -> None:
        if tracked := _track(self._pods, "uid", event):
            self._tend(tracked)

    def _on_node(self, event: Event[Json]) -> None:
        tracked = _track(self._nodes, "name", event)
        if tracked is None:
            self._alive.intersection_update(self._nodes)
            return
        name, ready = tracked.object["metadata"]["name"], _is_ready(tracked.object)
        if _has_real_kubelet(tracked.object):
            self._alive.discard(name)
            return
        self._taint(tracked.object, ready)
        if not ready:
            self._alive.discard(name)
        elif name not in self._alive:
            self._alive.add(name)
            for pod in self._pods.values():
                if pod.object["spec"]["nodeName"] == name:
                    self._tend(pod)

    def _taint(self, node: Json, ready: bool) -> None:
        """Keep the scheduler off a dead node, as the node-lifecycle controller would."""
        taints = node.get("spec", {}).get("taints", [])
        others = [taint for taint in taints if not NOT_READY_TAINT.items() <= taint.items()]
        wanted = others if ready else [*others, NOT_READY_TAINT]
        if len(wanted) != len(taints):
            patch = {"metadata": _version(node), "spec": {"taints": wanted}}
            name = node["metadata"]["name"]
            self._writes.put_nowait(partial(self._client.patch, NODES, name, "", patch))

    def _tend(self, tracked: _Tracked) -> None:
        if tracked.timer:
            tracked.timer.cancel()
        pod = tracked.object
        if pod["spec"]["nodeName"] not in self._alive:
            return
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            is_deleted = pod["metadata"].get("deletionGracePeriodSeconds")
            if is_deleted and self._has_spent(tracked, "cleaning up", _CLEAN_UP_SECONDS):
                self._remove(pod)
        elif "deletionTimestamp" in pod["metadata"]:
            self._finish(tracked, "terminating", *_how_it_stops(pod))
        elif pod["status"].get("phase") != "Running":
            node = self._nodes[pod["spec"]["nodeName"]].object
            self._report(pod, pod_status.running(pod) | self._addresses.assign(pod, node))
        elif status := pod_status.resized(pod):
            self._report(pod, status)
        else:
            run_for = _annotation(pod, RUN_FOR, _seconds, math.inf)
            exit_code = int(_annotation(pod, EXIT_CODE, _exit_code, 0))
            self._finish(tracked, "running", run_for, exit_code)

    def _finish(self, tracked: _Tracked, stage: str, after: float, exit_code: int) -> None:
        if self._has_spent(tracked, stage, after):
            self._report(tracked.object, pod_status.finished(tracked.object, exit_code))

    def _has_spent(self, tracked: _Tracked, stage: str, seconds: float) -> bool:
        """If not, the pod is tended again when it has."""
        remaining = seconds - tracked.seconds_in(stage)
        if 0 < remaining < math.inf:
            tracked.timer = asyncio.get_running_loop().call_later(remaining, self._tend, tracked)
        return remaining <= 0

    def _report(self, pod: Json, status: Json) -> None:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        patch = {"metadata": _version(pod), "status": status}
        send = partial(self._client.patch, kind=Patch.STRATEGIC, subresource="status")
        self._writes.put_nowait(partial(send, PODS, name, namespace, patch))

    def _remove(self, pod: Json) -> None:
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        self._writes.put_nowait(
            partial(self._client.delete, PODS, name, namespace, uid=uid, grace_seconds=0)
        )

    async def _write(self) -> None:
        while True:
            write = await self._writes.get()
            try:
                await write()
            except KubeError as error:
                status = error.status
                if status not in (404, 409):
                    log.warning("%s", error)
                if status not in (400, 404, 409, 422):
                    loop = asyncio.get_running_loop()
                    loop.call_later(_RETRY_SECONDS, self._writes.put_nowait, write)


def _track(known: dict[str, _Tracked], key: str, event: Event[Json]) -> _Tracked | None:
    """Bring `known` up to date, and return the entry that was added or changed."""
    gone: list[str] = []
    match event:
        case Applied(object=seen):
            tracked = known.setdefault(seen["metadata"][key], _Tracked(seen))
            tracked.object, tracked.listed = seen, True
            return tracked
        case Deleted(object=seen):
            gone = [seen["metadata"][key]]
        case RelistStarted():
            for tracked in known.values():
                tracked.listed = False
        case RelistDone():
            gone = [name for name, tracked in known.items() if not tracked.listed]
    for name in gone:
        if (dropped := known.pop(name, None)) and dropped.timer:
            dropped.timer.cancel()
    return None


def _version(seen: Json) -> Json:
    return {"resourceVersion": seen["metadata"]["resourceVersion"]}


def _is_ready(node: Json) -> bool:
    conditions = node.get("status", {}).get("conditions", [])
    return all(each["status"] == "True" for each in conditions if each["type"] == "Ready")


def _has_real_kubelet(node: Json) -> bool:
    """By who wrote it, since a copy of a real node's manifest has every other sign."""
    return any(
        each.get("manager") == "kubelet" for each in node["metadata"].get("managedFields", [])
    )


def _how_it_stops(pod: Json) -> tuple[float, int]:
    """The seconds that a deleted pod takes to stop, and its exit code."""
    seconds = _annotation(pod, TERMINATE_AFTER, _seconds, _STOP_SECONDS)
    grace: int = pod["metadata"].get("deletionGracePeriodSeconds", 0)
    if grace < seconds < math.inf:
        return grace, pod_status.KILLED
    return seconds, int(_annotation(pod, SIGTERM_EXIT_CODE, _exit_code, _KILLED_BY_SIGTERM))


def _annotation(pod: Json, key: str, parse: Callable[[str], float], default: float) -> float:
    metadata = pod["metadata"]
    text = metadata.get("annotations", {}).get(key)
    try:
        return default if text is None else parse(text)
    except ValueError as error:
        log.warning(
            "pod %s/%s: ignoring %s: %s", metadata["namespace"], metadata["name"], key, error
        )
        return default


def _seconds(text: str) -> float:
    return math.inf if text == "never" else parse_duration(text)


def _exit_code(text: str) -> int:
    if not 0 <= int(text) <= 255:
        raise ValueError(f"{text} is not from 0 to 255")
    return int(text)


async def _main(kubeconfig: str) -> None:
    async with connect(kubeconfig) as client:
        await Kubelet(client).run()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    uvloop.run(_main(sys.argv[1]))
