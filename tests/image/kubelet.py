"""Runs the pods of one node with buildah, as their spec says, and reports what its probes find.

All pods share this network, and have the address ::1. The Service leads to the ready ones.
"""

import asyncio
import random
import signal
import subprocess
from contextlib import suppress

import aiohttp
import psutil

from quotagate.kube.client import Patch
from quotagate.kube.errors import ApiError
from quotagate.kube.resources import PODS
from quotagate.sandbox import pod_status
from quotagate.sandbox.processes import LOOPBACK
from tests.cluster.faults.balancer import Balancer

NODE = "buildah"
POD_IP = "::1"
# /var/run is a link to /run, which buildah does not follow inside the image.
_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


class Kubelet:
    def __init__(self, cluster, directory):
        self.service = Balancer(random.Random(1))
        self.service.port = 443
        self.containers = {}  # By pod name.
        self._plane = cluster.plane
        self._client = cluster.api.client
        self._directory = directory

    async def run(self):
        async with aiohttp.ClientSession() as self._http, asyncio.TaskGroup() as group:
            group.create_task(self.service.run())
            while True:
                async for pod in self._client.items(PODS, fields=f"spec.nodeName={NODE}"):
                    if (name := pod["metadata"]["name"]) not in self.containers:
                        self.containers[name] = Container(self._plane, pod, self._directory / name)
                        group.create_task(self._tend(pod, self.containers[name]))
                await asyncio.sleep(0.1)

    async def _tend(self, pod, container):
        where = (PODS, pod["metadata"]["name"], pod["metadata"]["namespace"])
        await asyncio.to_thread(container.start)
        await self._report(where, pod_status.running(pod) | _readiness(False))
        stopping, was_ready = None, False
        while container.process.exit_code is None:
            if "deletionTimestamp" in (await self._client.get(*where))["metadata"]:
                stopping = stopping or asyncio.create_task(container.stop())
            ready = not stopping and await self._probe(container, "readinessProbe")
            if ready != was_ready:
                assert not ready or await self._probe(container, "livenessProbe")
                self.service.ready ^= {container.ports["webhook"]}
                await self._report(where, _readiness(was_ready := ready))
            await asyncio.sleep(0.1)
        pod = await self._client.find(*where) or pod  # Now it has a start time.
        await self._report(where, pod_status.finished(pod, container.process.exit_code))
        if stopping:
            await self._client.delete(*where, grace_seconds=0)

    async def _probe(self, container, kind):
        if get := container.spec.get(kind, {}).get("httpGet"):
            url = f"http://[{POD_IP}]:{container.ports[get['port']]}{get['path']}"
            with suppress(aiohttp.ClientError):
                async with self._http.get(url) as answer:
                    return answer.ok
        return False

    async def _report(self, where, status):
        with suppress(ApiError):
            patch = {"status": status}
            await self._client.patch(*where, patch, Patch.STRATEGIC, subresource="status")


def _readiness(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}


class Container:
    def __init__(self, plane, pod, directory):
        [self.spec] = pod["spec"]["containers"]
        self.ports = {each["name"]: each["containerPort"] for each in self.spec.get("ports", ())}
        self.process = self.name = None
        self._plane, self._pod, self._directory = plane, pod, directory

    def start(self):
        image = self.spec["image"]
        self.name = buildah("from", "--pull-never", image)
        entrypoint = buildah(
            "inspect",
            "--type=image",
            "--format={{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}",
            image,
        )
        flags = [f"--env={name}={value}" for name, value in self._environment().items()]
        flags += [f"--volume={volume}" for volume in self._volumes()]
        flags += [
            f"--cap-drop={each}" for each in self.spec["securityContext"]["capabilities"]["drop"]
        ]
        command = [
            "buildah",
            "run",
            *flags,
            self.name,
            "--",
            *entrypoint.split(),
            *self.spec["args"],
        ]
        self.process = self._plane.supervisor.start(self._pod["metadata"]["name"], command)

    @property
    def main(self):
        """The container's own process, below buildah's."""
        below = psutil.Process(self.process.pid).children(recursive=True)
        [main] = [each for each in below if each.name() == "quotagate"]
        return main

    async def stop(self):
        await asyncio.sleep(self.spec["lifecycle"]["preStop"]["sleep"]["seconds"])
        self.main.send_signal(signal.SIGTERM)

    def remove(self):
        if self.process and self.process.exit_code is None:
            self.main.kill()
            self.process.wait(30)
        if self.name:
            buildah("rm", self.name)

    def _environment(self):
        fields = {"status.podIP": POD_IP}
        given = {
            each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            for each in self.spec.get("env", ())
        }
        api = {"KUBERNETES_SERVICE_HOST": LOOPBACK, "KUBERNETES_SERVICE_PORT": self._plane.api.port}
        return api | given

    def _volumes(self):
        namespace, account = self._pod["metadata"]["namespace"], self._directory / "account"
        account.mkdir(parents=True)
        token = self._plane.service_account_token(
            self._pod["spec"]["serviceAccountName"], namespace
        )
        (account / "token").write_text(token)
        (account / "namespace").write_text(namespace)
        (account / "ca.crt").write_bytes(self._plane.access.certificate.read_bytes())
        yield f"{account}:{_ACCOUNT}:ro"
        mounts = {each["mountPath"]: each["name"] for each in self.spec.get("volumeMounts", ())}
        # buildah has no read-only root. These are the only places where the image's user may write.
        for path in {"/tmp", "/var/tmp", *mounts}:
            source = self._directory / path.replace("/", "-")
            source.mkdir()
            source.chmod(0o777 if path in mounts else 0o555)
            yield f"{source}:{path}"
