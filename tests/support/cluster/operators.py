"""Stand-ins for operators that cannot be installed here. They create, order and delete pods, Jobs
and StatefulSets as the real ones do, and fail or complete a job when the real ones would."""

import asyncio
import copy
from contextlib import contextmanager, suppress

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from quotagate.workloads import keys
from quotagate.workloads.kinds.table import resource
from tests.support.cluster import objects
from tests.support.cluster.other_webhook import PLACED_EXCLUSIVELY
from tests.support.cluster.readers import condition_of, is_terminating, name_of
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.owners import owned, spark_labels

JOB_SETS = resource("jobset.x-k8s.io/v1alpha2", "JobSet")
PYTORCH_JOBS = resource("kubeflow.org/v1", "PyTorchJob")
RAY_CLUSTERS = resource("ray.io/v1", "RayCluster")
RAY_JOBS = resource("ray.io/v1", "RayJob")
DASK_CLUSTERS = resource("kubernetes.dask.org/v1", "DaskCluster")
DASK_JOBS = resource("kubernetes.dask.org/v1", "DaskJob")
LEADER_WORKER_SETS = resource("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
# On a Spark driver: how many executors it asks for, and the CPUs of each.
EXECUTORS = "test/executors"
RESTART_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# What an operator makes of other kinds.
_MAKES = {RAY_JOBS: RAY_CLUSTERS, DASK_JOBS: DASK_CLUSTERS}


def install(cluster, kind, known=None):
    """With `known`, the CRD drops every other field of `spec`."""
    schema = {"openAPIV3Schema": _ANYTHING}
    if known:
        fields = {name: {"x-kubernetes-preserve-unknown-fields": True} for name in known}
        spec = {"type": "object", "properties": fields}
        schema = {"openAPIV3Schema": _ANYTHING | {"properties": {"spec": spec}}}
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.kind, "plural": kind.plural},
        "versions": [{"name": kind.version, "served": True, "storage": True, "schema": schema}],
    }
    if not cluster.get(kinds.CRDS, str(kind)):
        # A group under k8s.io needs this.
        annotations = {"api-approved.kubernetes.io": "unapproved"}
        metadata = {"name": str(kind), "annotations": annotations}
        cluster.create(kinds.CRDS, {"metadata": metadata, "spec": spec})

    def is_served():
        with suppress(ApiError):
            return cluster.list(kind) is not None

    wait_for(is_served)


class Operators:
    def __init__(self, cluster):
        self._cluster = cluster
        self._client = cluster.api.client
        self._kinds = {}
        self._executors_made = 0
        self._task = cluster.api.run(self._start())

    def submit(self, manifest):
        """Installs the kind's CRD first, if it is not there."""
        kind = resource(manifest["apiVersion"], manifest["kind"])
        for each in filter(None, (kind, _MAKES.get(kind))) if kind != kinds.JOBS else ():
            install(self._cluster, each)
            is_training = each.api_version == "kubeflow.org/v1"
            name = "training_job" if is_training else each.kind.lower()
            self._kinds[each] = getattr(self, f"_{name}", None)
        return self._cluster.create(kind, manifest)

    def spark_submit(self, name, quota, cpu, executors, executor_cpu):
        self._kinds[kinds.PODS] = self._driver
        annotations = {EXECUTORS: f"{executors} {executor_cpu}"}
        labels = spark_labels(name, "driver")
        self._cluster.pod(f"{name}-driver", quota, cpu=cpu, labels=labels, annotations=annotations)

    @contextmanager
    def paused(self):
        self._cluster.api.run(self._stop())
        try:
            yield
        finally:
            self._task = self._cluster.api.run(self._start())

    def close(self):
        self._cluster.api.run(self._stop())
        self._cluster._cleaner.remove(*self._kinds.keys() - {kinds.PODS}, kinds.STATEFUL_SETS)

    async def _start(self):
        return asyncio.create_task(self._run())

    async def _stop(self):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    async def _run(self):
        while True:
            for kind, reconcile in list(self._kinds.items()):
                with suppress(ApiError):
                    for stored in await self._list(kind) if reconcile else ():
                        await reconcile(stored)
            await asyncio.sleep(0.2)

    async def _list(self, kind, under=None):
        typed = {"apiVersion": kind.api_version, "kind": kind.kind}
        found = [each | typed async for each in self._client.items(kind)]
        if under is None:
            return found
        uid = under["metadata"]["uid"]
        return [
            each
            for each in found
            if any(o["uid"] == uid for o in each["metadata"].get("ownerReferences", ()))
        ]

    async def _create(self, kind, parent, name, body, labels=None):
        body = copy.deepcopy(body)
        metadata = body.setdefault("metadata", {})
        metadata |= {"name": name, "namespace": parent["metadata"]["namespace"]}
        metadata["labels"] = metadata.get("labels", {}) | (labels or {})
        await self._client.create(kind, owned(body, parent))

    async def _report(self, stored, **conditions):
        listed = [{"type": name, "status": str(on)} for name, on in conditions.items()]
        await self._set_status(stored, conditions=listed)

    async def _set_status(self, stored, **status):
        if any(stored.get("status", {}).get(name) != value for name, value in status.items()):
            kind = resource(stored["apiVersion"], stored["kind"])
            await self._client.patch(kind, *_place(stored), {"status": status})

    async def _delete_with_dependents(self, kind, stored):
        """The object stays until they have gone, so nothing can take its name meanwhile."""
        if not is_terminating(stored):
            options = {"propagationPolicy": "Foreground"}
            await self._client.request("DELETE", kind.path(*_place(stored)), options)

    async def _keep_pods(self, stored, wanted, suspended):
        """`wanted` has the template and labels of each name."""
        pods = {name_of(pod): pod for pod in await self._list(kinds.PODS, stored)}
        for name, pod in pods.items():
            if (suspended or name not in wanted) and not is_terminating(pod):
                await self._client.delete(kinds.PODS, *_place(pod))
        for name in () if suspended else sorted(wanted.keys() - pods.keys()):
            await self._create(kinds.PODS, stored, name, *wanted[name])

    async def _jobset(self, stored):
        """A failed Job restarts all of them, up to maxRestarts, and then fails it for good."""
        jobs = {name_of(job): job for job in await self._list(kinds.JOBS, stored)}
        suspended = bool(stored["spec"].get("suspend"))
        attempt = stored.get("status", {}).get("restarts", 0)
        policy = stored["spec"].get("failurePolicy", {})
        old = [j for j in jobs.values() if j["metadata"]["labels"][RESTART_ATTEMPT] != str(attempt)]
        for job in old:
            await self._delete_with_dependents(kinds.JOBS, job)
        if old and policy.get("restartStrategy") == "BlockingRecreate":
            return
        failed = any(condition_of(job, "Failed") for job in jobs.values() if job not in old)
        if failed and attempt < policy.get("maxRestarts", 0):
            await self._set_status(stored, restarts=attempt + 1)
            return
        ready = set()
        for entry in stored["spec"]["replicatedJobs"]:
            if any(need["name"] not in ready for need in entry.get("dependsOn", ())):
                continue
            names = [f"{name_of(stored)}-{entry['name']}-{n}" for n in range(entry["replicas"])]
            labels = {keys.REPLICATED_JOB: entry["name"], RESTART_ATTEMPT: str(attempt)}
            for name in (name for name in names if name not in jobs):
                job = copy.deepcopy(entry["template"])
                labels |= {keys.JOBSET_JOB_INDEX: str(names.index(name)), keys.JOBSET_JOB_KEY: name}
                if label := stored["metadata"].get("annotations", {}).get(keys.JOBSET_EXCLUSIVE):
                    job["metadata"] = {"annotations": {keys.JOBSET_EXCLUSIVE: label}}
                    job["spec"]["template"]["metadata"]["annotations"][keys.JOBSET_EXCLUSIVE] = (
                        label
                    )
                    labels |= PLACED_EXCLUSIVELY
                job["spec"]["suspend"] = suspended
                job["spec"]["template"]["metadata"]["labels"] |= labels
                await self._create(kinds.JOBS, stored, name, job, labels)
            size = entry["template"]["spec"]["parallelism"]
            if all(jobs.get(name, {}).get("status", {}).get("ready") == size for name in names):
                ready.add(entry["name"])
        for job in jobs.values():
            if job["spec"]["suspend"] != suspended:
                await self._client.patch(kinds.JOBS, *_place(job), {"spec": {"suspend": suspended}})
        await self._report(stored, Suspended=suspended, Failed=failed)

    async def _training_job(self, stored):
        """Unless it is suspended, a Terminating pod has failed, and a Succeeded one is done."""
        if says(stored, "Failed") or says(stored, "Succeeded"):
            return
        spec = stored["spec"]
        (roles,) = (value for field, value in spec.items() if field.endswith("ReplicaSpecs"))
        wanted = {
            f"{name_of(stored)}-{name.lower()}-{index}": (
                role["template"],
                {keys.REPLICA_TYPE: name.lower(), keys.REPLICA_INDEX: str(index)},
            )
            for name, role in roles.items()
            for index in range(role["replicas"])
        }
        suspended = bool(spec.get("runPolicy", {}).get("suspend"))
        failed = succeeded = False
        for pod in [] if suspended else await self._list(kinds.PODS, stored):
            name, phase = _label(pod, keys.REPLICA_TYPE).title(), pod["status"]["phase"]
            if phase == "Succeeded":
                succeeded |= (
                    name in ("Master", "Chief") if len(roles) > 1 else "elasticPolicy" in spec
                )
            elif phase == "Failed" or (phase == "Running" and is_terminating(pod)):
                policy = roles[name].get("restartPolicy", "OnFailure")
                is_spare = stored["kind"] == "PyTorchJob" and policy != "Never"
                if is_spare and not is_terminating(pod):
                    await self._client.delete(kinds.PODS, *_place(pod))
                failed |= not is_spare
        if not (failed or succeeded):
            await self._keep_pods(stored, wanted, suspended)
        await self._report(stored, Suspended=suspended, Failed=failed, Succeeded=succeeded)

    async def _raycluster(self, stored):
        spec, name = stored["spec"], name_of(stored)
        wanted = {f"{name}-head": (spec["headGroupSpec"]["template"], {keys.RAY_NODE_TYPE: "head"})}
        for group in spec["workerGroupSpecs"]:
            labels = {keys.RAY_NODE_TYPE: "worker", keys.RAY_GROUP: group["groupName"]}
            hosts = group.get("numOfHosts", 1)
            for index in range(group["replicas"] * hosts):
                of_replica = {
                    keys.RAY_REPLICA: f"{group['groupName']}-{index // hosts}",
                    keys.RAY_REPLICA_INDEX: str(index // hosts),
                    keys.RAY_HOST_INDEX: str(index % hosts),
                }
                own = labels | of_replica if hosts > 1 else labels
                wanted[f"{name}-worker-{index}"] = (group["template"], own)
        await self._keep_pods(stored, wanted, spec.get("suspend"))

    async def _rayjob(self, stored):
        """In HTTPMode, with no submitter. A suspension that KubeRay finds invalid ends it."""
        spec, state = stored["spec"], stored.get("status", {}).get("jobDeploymentStatus")
        if state in ("ValidationFailed", "Failed"):
            return
        clusters = await self._list(RAY_CLUSTERS, stored)
        if not spec.get("suspend"):
            heads = [
                pod
                for cluster in clusters
                for pod in await self._list(kinds.PODS, cluster)
                if _label(pod, keys.RAY_NODE_TYPE) == "head" and _runs(pod)
            ]
            if not clusters and "rayClusterSpec" in spec:
                body = {"spec": spec["rayClusterSpec"]}
                await self._create(RAY_CLUSTERS, stored, name_of(stored), body)
            state = "Running" if heads else "Failed" if state == "Running" else "Initializing"
        elif spec.get("clusterSelector") or not spec.get("shutdownAfterJobFinishes"):
            state = "ValidationFailed"
        else:
            for cluster in clusters:
                # The garbage collector is slow to learn of a new kind.
                await self._keep_pods(cluster, {}, suspended=True)
                await self._client.delete(RAY_CLUSTERS, *_place(cluster))
            state = "Suspending" if clusters else "Suspended"
        await self._set_status(stored, jobDeploymentStatus=state)

    async def _sparkapplication(self, stored):
        """Only its driver, whose loss fails it."""
        suspended, name = bool(stored["spec"].get("suspend")), name_of(stored)
        state = stored.get("status", {}).get("applicationState", {}).get("state")
        runs = any(map(_runs, await self._list(kinds.PODS, stored)))
        if state == "FAILED" or (state == "RUNNING" and not (runs or suspended)):
            state = "FAILED"
        else:
            state = "SUSPENDED" if suspended else "RUNNING" if runs else "SUBMITTED"
            wanted = {f"{name}-driver": (objects.pod(""), spark_labels(name, "driver"))}
            await self._keep_pods(stored, wanted, suspended)
        await self._set_status(stored, applicationState={"state": state})

    async def _daskjob(self, stored):
        """Its cluster and its runner are made once. It says Running if the runner just goes."""
        if "status" not in stored:
            spec, name = stored["spec"], name_of(stored)
            own = stored["metadata"].get("labels", {})
            await self._create(DASK_CLUSTERS, stored, name, spec["cluster"], own)
            labels = own | {keys.DASK_CLUSTER: name, keys.DASK_COMPONENT: "job-runner"}
            await self._create(kinds.PODS, stored, f"{name}-runner", spec["job"], labels)
            await self._set_status(stored, jobStatus="Running")

    async def _daskcluster(self, stored):
        """A Deployment for the scheduler, and one for each worker."""
        spec, cluster = stored["spec"], name_of(stored)
        workers = {f"{cluster}-worker-{n}": "worker" for n in range(spec["worker"]["replicas"])}
        existing = set(map(name_of, await self._list(kinds.DEPLOYMENTS, stored)))
        for name, role in ({f"{cluster}-scheduler": "scheduler"} | workers).items():
            labels = stored["metadata"].get("labels", {}) | {keys.DASK_CLUSTER: cluster}
            labels |= {keys.DASK_COMPONENT: role, "app": name}
            template = {"metadata": {"labels": labels}, "spec": spec[role]["spec"]}
            body = {"spec": {"selector": {"matchLabels": labels}, "template": template}}
            if name not in existing:
                await self._create(kinds.DEPLOYMENTS, stored, name, body)

    async def _leaderworkerset(self, stored):
        """A StatefulSet of leaders, and under each leader pod a StatefulSet of its workers.

        A group that loses a pod is made again. With exclusive topology, workers follow the leader.
        """
        spec, name = stored["spec"], name_of(stored)
        group = spec["leaderWorkerTemplate"]
        existing = set(map(name_of, await self._list(kinds.STATEFUL_SETS)))

        async def make(parent, labels, annotations, selector=None, **fields):
            labels |= {keys.LWS_NAME: name}
            template = copy.deepcopy(group["workerTemplate"])
            template["metadata"]["labels"] |= labels
            template["metadata"]["annotations"] |= annotations | {keys.LWS_SIZE: str(group["size"])}
            if selector:
                template["spec"]["nodeSelector"] = selector
            fields |= {"selector": {"matchLabels": labels}, "podManagementPolicy": "Parallel"}
            body = {"spec": fields | {"template": template}}
            if name_of(parent) not in existing:
                await self._create(kinds.STATEFUL_SETS, parent, name_of(parent), body)

        await make(stored, {keys.LWS_WORKER_INDEX: "0"}, {}, replicas=spec["replicas"])
        pods = [p for p in await self._list(kinds.PODS) if _label(p, keys.LWS_NAME) == name]
        exclusive = stored["metadata"].get("annotations", {}).get(keys.LWS_EXCLUSIVE)
        for leader in (pod for pod in pods if _label(pod, keys.LWS_WORKER_INDEX) == "0"):
            index, node = _label(leader, keys.POD_INDEX), leader["spec"].get("nodeName")
            workers = [pod for pod in pods if _label(pod, keys.LWS_GROUP_INDEX) == index]
            is_due = spec["startupPolicy"] == "LeaderCreated" or _runs(leader)
            if any(map(is_terminating, (leader, *workers))):
                await self._delete_with_dependents(kinds.PODS, leader)
            elif is_due and (node or not exclusive):
                domain = exclusive and _label(await self._client.get(kinds.NODES, node), exclusive)
                await make(
                    leader,
                    {keys.LWS_GROUP_INDEX: index},
                    {keys.LWS_LEADER_NAME: name_of(leader)},
                    {exclusive: domain} if exclusive else None,
                    replicas=group["size"] - 1,
                    ordinals={"start": 1},
                )

    async def _driver(self, stored):
        """A running driver makes its executors, and replaces a lost one under a new name."""
        wish = stored["metadata"].get("annotations", {}).get(EXECUTORS)
        if not (wish and _runs(stored)):
            return
        count, cpu = wish.split()
        labels = stored["metadata"]["labels"]
        application = labels[keys.SPARK_APP]
        live = [pod for pod in await self._list(kinds.PODS, stored) if not is_terminating(pod)]
        for _ in range(int(count) - len(live)):
            self._executors_made += 1
            body = objects.pod("", labels.get(objects.Q + "name"), cpu=cpu)
            name = f"{application}-exec-{self._executors_made}"
            await self._create(
                kinds.PODS, stored, name, body, spark_labels(application, "executor")
            )


def _place(stored):
    return name_of(stored), stored["metadata"]["namespace"]


def _label(stored, key):
    return stored["metadata"].get("labels", {}).get(key)


def says(stored, condition):
    return (condition_of(stored, condition) or {}).get("status") == "True"


def _runs(pod):
    return pod["status"]["phase"] == "Running" and not is_terminating(pod)


def uids(cluster, prefix):
    pods = cluster.list(kinds.PODS)
    return {pod["metadata"]["uid"] for pod in pods if name_of(pod).startswith(prefix)}


def wait_replaced(cluster, prefix, old, count):
    """Until the old pods are gone, and as many new ones wait."""
    __tracebackhide__ = True
    wait_for(lambda: uids(cluster, prefix) & old, set())
    return cluster.wait_gated(prefix, count)


def messages(cluster, about, reason):
    return " ".join(event["message"] for event in cluster.events(about, reason))


def assert_unharmed(cluster):
    """No Job has counted a failure, and nothing is suspended or marked."""
    __tracebackhide__ = True

    def check():
        for job in cluster.list(kinds.JOBS):
            assert not job["status"].get("failed") and not condition_of(job, "Failed"), job
            assert not job["spec"]["suspend"], job
            assert "quotagate.io/suspended" not in job["metadata"].get("annotations", {}), job
        return True

    wait_for(check)
