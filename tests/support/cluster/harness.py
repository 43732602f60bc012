"""What a test can do to the cluster. `objects` lists the options of each kind of object."""

import json
import os
import subprocess
import sys

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from quotagate.kube.errors import ApiError
from quotagate.sandbox.kubelet import EXIT_CODE, NOT_READY_TAINT, RUN_FOR
from quotagate.sandbox.nodes import node_manifest
from tests.support.cluster import objects
from tests.support.cluster.readers import Readers, condition_of, name_of
from tests.support.cluster.replica import Replica
from tests.support.cluster.reset import CUSTOM, LIFT_GUARD, STORED_BY_SERVE
from tests.support.cluster.waiting import wait_for

# Only times may differ from what is shipped. A test's own flag comes later, and wins.
SHORTER_TIMES = ("--reclaim-delay", "0s")


class Cluster(Readers):
    def __init__(self, plane, api, audit, cleaner):
        super().__init__(api, audit)
        self.plane = plane
        self.replicas = []
        self._cleaner = cleaner
        self._client = api.client
        self._namespaces = {"default"}
        self._served = set()
        self._wrote_crds = False
        self._nodes_made = 0

    def serve(self, *flags, wait=True, kubeconfig=None, **options):
        """Start a replica of quotagate. Options are `env`, `port` and `webhook_port`."""
        kubeconfig = kubeconfig or self.plane.serve_kubeconfig
        replica = Replica(self.plane.supervisor, kubeconfig, [*SHORTER_TIMES, *flags], **options)
        self.replicas.append(replica)
        if wait:
            # While Python starts. Otherwise the last test's guards could answer for the new ones.
            self._cleaner.wait_for_old_policies_to_lapse()
            replica.wait_ready()
        return replica

    def needs_kubernetes(self, minor):
        if self.plane.binaries.minor < minor:
            pytest.skip(f"needs Kubernetes 1.{minor}")

    def kubectl(self, *arguments, **options):
        return self.run([self.plane.binaries["kubectl"], *arguments], **options)

    def kubectl_replace(self, manifest):
        """It reads and then updates, so it is tried again if a status was written in between."""

        def without_conflict():
            done = self.kubectl("replace", "-f-", input=manifest, check=False)
            assert "the object has been modified" not in done.stderr
            return done

        done = wait_for(without_conflict)
        assert not done.returncode, done.stderr

    def shell(self, script):
        """With this cluster's kubectl on the path. It stops at the first command that fails."""
        path = f"{self.plane.binaries.directory}:{os.environ['PATH']}"
        return self.run(["sh", "-ec", script], env={"PATH": path})

    def helm(self, *arguments, **options):
        return self.run([self.plane.binaries["helm"], *arguments], **options)

    def quotagate(self, *arguments, **options):
        return self.run([sys.executable, "-m", "quotagate", *arguments], **options)

    def run(self, command, *, input=None, check=True, kubeconfig=None, env=None):
        __tracebackhide__ = True
        self._cleaner.wait_for_old_policies_to_lapse()
        own_env = {
            "KUBECONFIG": str(kubeconfig or self.plane.kubeconfig),
            "KUBECACHEDIR": str(self.plane.supervisor.directory / "kubectl-cache"),
        }
        done = subprocess.run(
            command,
            input=json.dumps(input) if isinstance(input, dict) else input or "",
            env=os.environ | own_env | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and done.returncode), f"{command[1:]}: {done.stdout}{done.stderr}"
        return done

    def create(self, resource, body, **options):
        """Create an object, and first its namespace, priority class or CRD. Raises ApiError."""
        self._prepare(resource, [body])
        return self.api.run(self._client.create(resource, body, **options))

    def create_all(self, resource, bodies, **options):
        """Create concurrently. With return_exceptions=True, a refusal takes its object's place."""
        self._prepare(resource, bodies)
        return self.api.run_all([self._client.create(resource, b) for b in bodies], **options)

    def patch(self, resource, name, body, namespace="default", kind=Patch.MERGE, subresource=""):
        self._wrote_crds |= resource is kinds.CRDS
        return self.api.run(
            self._client.patch(resource, name, namespace, body, kind, subresource=subresource)
        )

    def update(self, resource, name, edit, namespace="default"):
        """Read, let `edit` change it in place, and write; again if somebody wrote in between."""

        def written():
            edit(stored := self.get(resource, name, namespace))
            try:
                return self.api.run(self._client.replace(resource, stored))
            except ApiError as error:
                if error.status != 409:
                    raise
                return None

        return wait_for(written)

    def delete(self, resource, name, namespace="default", **options):
        self._wrote_crds |= resource is kinds.CRDS
        return self.api.run(self._client.delete(resource, name, namespace, **options))

    def delete_anyway(self, resource, name):
        """A CRD, Flavor or namespace that a guard protects."""
        self.patch(resource, name, LIFT_GUARD)
        return self.delete(resource, name)

    def remove_crds(self):
        """For a test that starts from a cluster that has never seen quotagate."""
        self._cleaner.remove(kinds.CRDS)
        self._served.clear()

    def namespace(self, name, labels=None):
        self.api.run(
            self._client.apply(
                kinds.NAMESPACES, {"metadata": {"name": name, "labels": labels or {}}}
            )
        )
        self._namespaces.add(name)

    def node(
        self, name=None, *, cpu=64, memory="1Ti", gpu=None, resources=None, labels=None, **spec
    ):
        """Returns the name, by default node-1 and so on. `spec` takes taints or unschedulable."""
        self._nodes_made += 1
        name = name or f"node-{self._nodes_made}"
        size = {"cpu": cpu, "memory": memory, "gpu": gpu, "pods": 1000} | (resources or {})
        self.create(
            kinds.NODES, node_manifest(name, objects.amounts(size), labels) | {"spec": spec}
        )
        return name

    def nodes(self, count, **options):
        return [self.node(**options) for _ in range(count)]

    def cordon(self, node, cordoned=True):
        self.patch(kinds.NODES, node, {"spec": {"unschedulable": cordoned}})

    def set_ready(self, node, ready):
        """On a node that is not ready, pods neither start nor finish terminating."""
        status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        self.patch(kinds.NODES, node, {"status": status}, subresource="status")
        wait_for(
            lambda: NOT_READY_TAINT in self.get(kinds.NODES, node)["spec"].get("taints", []),
            not ready,
        )

    def quota(self, name, *limits, **options):
        return self.create(kinds.ELASTIC_QUOTAS, objects.quota(name, *limits, **options))

    def edit_quota(self, name, *, min=None, max=None, labels=None, annotations=None):
        limits = {"min": min, "max": max}
        patch = {
            "metadata": {"labels": labels or {}, "annotations": annotations or {}},
            "spec": {key: objects.amounts(n) for key, n in limits.items() if n is not None},
        }
        namespace = self.get_quota(name)["metadata"]["namespace"]
        return self.patch(kinds.ELASTIC_QUOTAS, name, patch, namespace)

    def pod(self, name, quota=None, **options):
        return self.create(kinds.PODS, objects.pod(name, quota, **options))

    def pods(self, prefix, count, quota=None, *, at_once=16, **options):
        """A concurrent burst of PREFIX-0, PREFIX-1 and so on; in order with at_once=1."""
        bodies = [objects.pod(f"{prefix}-{n}", quota, **options) for n in range(count)]
        return [name_of(pod) for pod in self.create_all(kinds.PODS, bodies, at_once=at_once)]

    def finish(self, name, exit_code=0):
        """Make a running pod's containers exit."""
        annotations = {RUN_FOR: "0s", EXIT_CODE: str(exit_code)}
        namespace = self.get_pod(name)["metadata"]["namespace"]
        self.patch(kinds.PODS, name, {"metadata": {"annotations": annotations}}, namespace)

    def resize(self, name, **requests):
        container = {"name": "main", "resources": {"requests": objects.amounts(requests)}}
        namespace = self.get_pod(name)["metadata"]["namespace"]
        patch = {"spec": {"containers": [container]}}
        return self.patch(kinds.PODS, name, patch, namespace, Patch.STRATEGIC, "resize")

    def delete_pod(self, name, **options):
        self.delete(kinds.PODS, name, self.get_pod(name)["metadata"]["namespace"], **options)

    def job(self, name, *arguments, **options):
        return self.create(kinds.JOBS, objects.job(name, *arguments, **options))

    def deployment(self, name, *arguments, **options):
        return self.create(kinds.DEPLOYMENTS, objects.deployment(name, *arguments, **options))

    def daemon_set(self, name, *arguments, **options):
        return self.create(kinds.DAEMON_SETS, objects.daemon_set(name, *arguments, **options))

    def pod_group(self, name, min_member, *, namespace="default", annotations=None, **spec):
        metadata = objects.metadata(name, namespace, annotations=annotations)
        body = {"metadata": metadata, "spec": {"minMember": min_member} | spec}
        return self.create(kinds.POD_GROUPS, body)

    def budget(self, name, labels, *, allows=None, namespace="default", **spec):
        """A PodDisruptionBudget, such as minAvailable=3. Waits until it allows `allows`."""
        spec |= {"selector": {"matchLabels": labels}}
        self.create(
            kinds.DISRUPTION_BUDGETS, {"metadata": objects.metadata(name, namespace), "spec": spec}
        )

        def counted():
            status = self.get(kinds.DISRUPTION_BUDGETS, name, namespace)["status"]
            return status.get("observedGeneration") and allows in (
                None,
                status["disruptionsAllowed"],
            )

        wait_for(counted)

    def close(self):
        self._end_replicas()
        self.plane.revive()
        self._cleaner.reset(crds=self._wrote_crds)
        self.audit.forget()

    def _end_replicas(self):
        while self.replicas:
            self.plane.supervisor.discard(self.replicas.pop().process)

    def _prepare(self, resource, bodies):
        self._wrote_crds |= resource is kinds.CRDS
        if resource in CUSTOM:
            self._need_crd(resource)
        elif resource is not kinds.NODES:
            self._cleaner.wait_for_old_policies_to_lapse()
        for namespace in {body["metadata"].get("namespace") for body in bodies}:
            if namespace and namespace not in self._namespaces:
                if not self.get(kinds.NAMESPACES, namespace):
                    self.namespace(namespace)
                self._namespaces.add(namespace)
        specs = [body.get("spec", {}) for body in bodies]
        pod_specs = [spec.get("template", {}).get("spec", spec) for spec in specs]
        for name in {spec.get("priorityClassName", "") for spec in pod_specs}:
            if name.startswith(objects.PRIORITY_CLASS_PREFIX):
                self._need_priority_class(name)

    def _need_crd(self, resource):
        """Quotas may come before `serve` in a test, whether or not another test has run it."""
        if resource in self._served:
            return
        if not self.replicas and not self.get(kinds.CRDS, str(resource)):
            self.serve()
            self._end_replicas()
            self._cleaner.remove_admission()
            self._cleaner.remove(*STORED_BY_SERVE)
        wait_for(lambda: self._established(resource))
        self._served.add(resource)

    def _established(self, resource):
        found = condition_of(self.get(kinds.CRDS, str(resource)) or {}, "Established")
        return found and found["status"] == "True"

    def _need_priority_class(self, name):
        if self.get(kinds.PRIORITY_CLASSES, name):
            return
        value = int(name.removeprefix(objects.PRIORITY_CLASS_PREFIX))
        self.create(kinds.PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value})
        probe = objects.pod("probe", priority=value, namespace="kube-system")

        def known_to_admission():
            try:
                return self.api.run(self._client.create(kinds.PODS, probe, dry_run=True))
            except ApiError as error:
                return "no PriorityClass" not in error.message

        wait_for(known_to_admission)
