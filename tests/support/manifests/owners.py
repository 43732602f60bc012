"""Owners as their users write them. `pod` takes the options of `objects.pod`."""

from quotagate.workloads import keys
from tests.support.cluster import objects


def template(**pod):
    made = objects.pod("", **pod)
    del made["metadata"]["name"], made["metadata"]["namespace"]
    return made


def owner(api_version, kind, name, spec, *, quota=None, annotations=None, namespace="default"):
    metadata = objects.metadata(name, namespace, {objects.Q + "name": quota}, annotations)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def job_spec(pods, *, distributed=False, spec=None, **pod):
    """One that a single failure fails, with nothing in it for quotagate's sake."""
    made = template(**pod)
    made["spec"]["restartPolicy"] = "Never" if "podFailurePolicy" in (spec or {}) else "OnFailure"
    if distributed:
        made["spec"]["subdomain"] = "peers"
    sizes = {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}
    return sizes | {"backoffLimit": 0, "template": made} | (spec or {})


def job(name, pods, *, quota=None, annotations=None, namespace="default", **options):
    spec = job_spec(pods, **options)
    where = {"quota": quota, "annotations": annotations, "namespace": namespace}
    return owner("batch/v1", "Job", name, spec, **where)


def replicated_job(name, pods, replicas=1, depends_on=None, **pod):
    needs = [{"name": other, "status": status} for other, status in (depends_on or {}).items()]
    spec = job_spec(pods, **pod)
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, "dependsOn": needs}


def job_set(name, *jobs, spec=None, **metadata):
    spec = {"replicatedJobs": list(jobs)} | (spec or {})
    return owner("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec, **metadata)


def running(*command):
    """Options for a pod with this command."""
    (container,) = template()["spec"]["containers"]
    return {"spec": {"containers": [container | {"command": list(command)}]}}


def training_job(kind, name, counts, *, policy=None, spec=None, pod=None, **metadata):
    """One of the training operator's. `policy` is the restartPolicy of every role."""
    field = {"XGBoostJob": "xgb"}.get(kind, kind.removesuffix("Job").lower()) + "ReplicaSpecs"
    restarts = {"restartPolicy": policy} if policy else {}
    specs = {
        role: {"replicas": n, "template": template(**pod or {})} | restarts
        for role, n in counts.items()
    }
    return owner("kubeflow.org/v1", kind, name, {field: specs} | (spec or {}), **metadata)


def pytorch_job(name, workers, *, master=True, **options):
    counts = {"Master": 1, "Worker": workers} if master else {"Worker": workers}
    return training_job("PyTorchJob", name, counts, **options)


def dask_cluster(name, workers, *, pod=None, **metadata):
    """`pod` is for its workers."""
    spec = {"scheduler": template(), "worker": template(**pod or {}) | {"replicas": workers}}
    return owner("kubernetes.dask.org/v1", "DaskCluster", name, spec, **metadata)


def dask_job(name, workers, *, pod=None, runner=None, **metadata):
    cluster = {"spec": dask_cluster(name, workers, pod=pod)["spec"]}
    spec = {"job": template(**runner or {}), "cluster": cluster}
    return owner("kubernetes.dask.org/v1", "DaskJob", name, spec, **metadata)


def ray_job(name, spec=None, *, workers=2, **metadata):
    spec = {"rayClusterSpec": ray_spec(workers, workers)} | (spec or {})
    return owner("ray.io/v1", "RayJob", name, spec, **metadata)


def failure_policy(*rules):
    """For a Job's spec. A rule is its action, and a pod condition or an operator and exit codes."""

    def rule(action, subject, *codes):
        if codes:
            return {"action": action, "onExitCodes": {"operator": subject, "values": list(codes)}}
        return {"action": action, "onPodConditions": [{"type": subject}]}

    return {"podFailurePolicy": {"rules": [rule(*each) for each in rules]}}


def ray_spec(workers, least, *, autoscaled=False, hosts=1, **pod):
    group = {"groupName": "small", "replicas": workers, "minReplicas": least, "numOfHosts": hosts}
    return {
        "enableInTreeAutoscaling": autoscaled,
        "headGroupSpec": {"template": template(**pod)},
        "workerGroupSpecs": [group | {"template": template(**pod)}],
    }


def ray_cluster(name, spec, **metadata):
    return owner("ray.io/v1", "RayCluster", name, spec, **metadata)


def leader_worker_set(name, groups, size, policy, pod, **metadata):
    group = {"size": size, "workerTemplate": template(**pod)}
    spec = {"replicas": groups, "startupPolicy": policy, "leaderWorkerTemplate": group}
    return owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec, **metadata)


def spark_labels(application, role):
    return {keys.SPARK_APP: application, keys.SPARK_ROLE: role}


def reference(stored):
    named = {field: stored["metadata"].get(field, "") for field in ("name", "uid")}
    return {"apiVersion": stored["apiVersion"], "kind": stored["kind"], "controller": True} | named


def owned(manifest, stored):
    manifest["metadata"]["ownerReferences"] = [reference(stored)]
    return manifest
