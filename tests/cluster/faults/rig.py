"""Two replicas with the chart's rights, between a balancer and a proxy, under load and watched."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import KubeError
from quotagate.sandbox.processes import free_port
from tests.cluster.faults import tenants
from tests.cluster.faults.balancer import Balancer
from tests.cluster.faults.checker import Checker
from tests.cluster.faults.load import QUOTAS, Load
from tests.support.chart import CHART, HOME, container_of, only, rendered
from tests.support.cluster import objects
from tests.support.cluster.proxy import Proxy
from tests.support.cluster.tenant import refusal, token_of
from tests.support.cluster.waiting import wait_for

# Longer than a silent watch and a lost reservation take to be noticed.
PATIENCE = 90
RESIDENT = "resident"
# As the chart sets it.
_FLAGS = (f"--reserved-namespace={HOME}",)
_RIGHTS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")


class Version(NamedTuple):
    chart: Path
    # Makes Python find that version's code.
    env: dict


CURRENT = Version(CHART, {})


class Rig:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.proxy = Proxy(cluster.plane)
        self.balancer = Balancer(random.Random(seed))
        self.checker = Checker(QUOTAS)
        self.load = Load(cluster.api.client, self.checker, random.Random(seed))
        self.tenants = tenants.Tenants(self, PATIENCE)
        # By what an administrator deleted: how often, and how often the books recovered.
        self.deletions, self.recoveries = Counter(), Counter()
        self.token = None
        self.replicas = []
        self._retired = []
        self._ports = {}
        self._canaries = count()
        self._tasks = []

    def start(self, *flags, version=CURRENT, with_tenants=False):
        cluster = self.cluster
        cluster.api.run(self.proxy.start())
        self._apply_chart(version)
        self.new_token()
        cluster.node(cpu=64)
        self._in_background(self.balancer.run(), self.checker.watch(cluster.api.client))
        self.replicas = [self._replica(flags, version) for _ in range(2)]
        self.enlist(*self.replicas)
        for replica in self.replicas:
            replica.wait_ready()
        if with_tenants:
            self.checker.quotas = QUOTAS | tenants.QUOTAS
        self.make_quotas()
        if with_tenants:
            self.tenants.move_in()
        cluster.pod(RESIDENT, "canary")
        self._in_background(self.load.run())

    def stop(self):
        async def cancel():
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.proxy.close()

        self.cluster.api.run(cancel())

    def _in_background(self, *coroutines):
        async def start():
            self._tasks += map(asyncio.create_task, coroutines)

        self.cluster.api.run(start())

    def _apply_chart(self, version):
        manifests = rendered(version.chart)
        rights = [each for each in manifests if each["kind"] in _RIGHTS]
        self.cluster.kubectl(
            "apply", "-f-", input={"apiVersion": "v1", "kind": "List", "items": rights}
        )
        container = container_of(only("Deployment", manifests))
        self._readiness = container["readinessProbe"]["httpGet"]["path"]

    def roll_to(self, version, *flags):
        """As Helm does: the rights first, and a new replica before an old one goes."""
        self._apply_chart(version)
        for old in list(self.replicas):
            self.replicas.append(new := self._replica(flags, version))
            self.enlist(new)
            self.delist(old)
            assert old.stop() == 0
            self.replicas.remove(old)
            self._retired.append(old)

    def _replica(self, flags, version):
        port = free_port()
        replica = self.cluster.serve(
            *(*_FLAGS, *flags, f"--webhook-listen=127.0.0.1:{port}"),
            kubeconfig=self.proxy.kubeconfig,
            webhook_port=self.balancer.port,
            env=version.env,
            wait=False,
        )
        self._ports[replica] = port
        return replica

    def new_token(self):
        self.token = token_of(self.cluster, "quotagate", HOME)
        config = json.loads(self.proxy.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": self.token}
        draft = self.proxy.kubeconfig.with_suffix(".draft")
        draft.write_text(json.dumps(config))
        draft.rename(self.proxy.kubeconfig)

    def make_quotas(self):
        quotas = self.checker.quotas
        parents = {limits.parent for limits in quotas.values()}
        for name, (least, most, parent, gpus) in quotas.items():
            most = {"cpu": most} | (gpus or {})
            body = objects.quota(name, least, most, parent=parent, is_parent=name in parents)
            self.until_stored(kinds.ELASTIC_QUOTAS, body)

    def until_stored(self, resource, body):
        def stored():
            try:
                self.cluster.api.run(self.cluster.api.client.create(resource, body))
            except KubeError as error:
                assert "already exists" in str(error), error
            return True

        wait_for(stored, timeout=PATIENCE)

    def enlist(self, *replicas):
        """As their readiness probes would: side by side, since one may wait for another."""

        def all_ready():
            for replica in replicas:
                replica.process.check()
                if replica.http.serves(self._readiness):
                    self.balancer.ready.add(self._ports[replica])
            return all(self._ports[replica] in self.balancer.ready for replica in replicas)

        wait_for(all_ready, timeout=PATIENCE)

    def delist(self, replica):
        self.balancer.ready.discard(self._ports[replica])

    def leader(self, among=None):
        def leading():
            alive = [each for each in among or self.replicas if each.http.serves("/healthz")]
            return [each for each in alive if each.metric("quotagate_leader")]

        return wait_for(leading, timeout=PATIENCE)[0]

    def others(self, replica):
        return [each for each in self.replicas if each is not replica]

    def kill(self, replica):
        replica.kill()
        self.checker.leader_lost()
        self.delist(replica)

    def revive(self, replica):
        replica.restart(wait=False)
        self.enlist(replica)

    def await_release(self):
        """A pod that comes with the gate starts only if a leader sees it and writes."""
        name = f"canary-{next(self._canaries)}"
        gate = {"schedulingGates": [{"name": objects.GATE}]}
        self.until_stored(kinds.PODS, objects.pod(name, "canary", spec=gate, grace=0))
        wait_for(
            lambda: name in self.checker.pods and not self.checker.pods[name].gated,
            timeout=PATIENCE,
        )
        self.cluster.delete(kinds.PODS, name)

    def await_webhook(self):
        probe = objects.pod("probe", "quick")

        def gated():
            return "schedulingGates" in self.cluster.create(kinds.PODS, probe, dry_run=True)["spec"]

        wait_for(lambda: refusal(gated) is None and gated(), timeout=PATIENCE)

    def suffer(self, fault):
        """Returns the seconds from the fault's start until pods are released again."""
        started = time.monotonic()
        fault(self)
        self.await_release()
        seconds = time.monotonic() - started
        if deleted := self.checker.deleted:
            self.checker.restored()
            self.deletions[deleted] += 1
            self.recoveries[deleted] += self.audit()
        return seconds

    def promise(self, promise, subject, check):
        """Wait until `check` passes its assertions. What it still says in the end is a breach."""
        with suppress(pytest.fail.Exception):
            wait_for(check, timeout=PATIENCE)
        try:
            check()
        except AssertionError as error:
            self.checker.breach(promise, f"{subject} {error}")

    def audit(self, left=(RESIDENT,)):
        """Let the stream run dry, which shows that no pod is stuck. Are the books exact?"""
        self.load.paused = True
        left = sorted(filter(None, (*left, self.tenants.held)))
        wait_for(lambda: self.load.idle and sorted(self.checker.pods), left, timeout=PATIENCE)

        def differences():
            return self.checker.differences({q: self.cluster.used(q) for q in self.checker.quotas})

        with suppress(pytest.fail.Exception):
            wait_for(differences, [], timeout=PATIENCE)
        for difference in (found := differences()):
            self.checker.breach("exact books", difference)
        self.load.paused = False
        return not found

    def finish(self):
        """Take the last pod away, and then quotagate with pods waiting."""
        self.cluster.delete(kinds.PODS, RESIDENT)
        self.audit(left=())
        wait_for(lambda: set(self.cluster.gated()) - {self.tenants.held})
        self.checker.uninstalling = True
        self.cluster.quotagate("uninstall", "--yes")
        for name in self.cluster.gated():
            self.checker.breach("harmless", f"{name} is still gated after uninstalling")

    def findings(self):
        """The checker's breaches, and errors that a rebuild of the books would have hidden."""
        for task in self._tasks:
            if task.done():
                task.result()
        for replica in self.replicas:
            replica.process.check()
        lines = [
            line for each in self.replicas + self._retired for line in each.logs().splitlines()
        ]
        errors = [line for line in lines if '"level":"error"' in line or not line.startswith("{")]
        return self.checker.breaches + errors


@contextmanager
def rig_on(cluster, seed, *flags, **options):
    rig = Rig(cluster, seed)
    try:
        rig.start(*flags, **options)
        yield rig
    finally:
        rig.stop()
