"""Jobs as files for `plan`."""

from tests.support.manifests.written import node, quota

TEAM = [node("n", 8), quota("a", 4, 4)]


def template(cpu=1, **spec):
    container = {"name": "main", "resources": {"limits": {"cpu": str(cpu)}}}
    return {"spec": {"containers": [container], **spec}}


def owner(api_version, kind, name, spec, **metadata):
    metadata = {"name": name, "namespace": "a"} | metadata
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def job(name, size, together=False, cpu=1, **metadata):
    spec = {"parallelism": size, "completions": size, "template": template(cpu)}
    if together:
        spec |= {"completionMode": "Indexed", "template": template(cpu, subdomain=name)}
    return owner("batch/v1", "Job", name, spec, **metadata)


def pytorch(name, workers):
    parts = {"Master": 1, "Worker": workers}
    specs = {role: {"replicas": n, "template": template()} for role, n in parts.items()}
    return owner("kubeflow.org/v1", "PyTorchJob", name, {"pytorchReplicaSpecs": specs})


def job_set(name, size):
    part = {"name": "workers", "template": {"spec": job(name, size)["spec"]}}
    return owner("jobset.x-k8s.io/v1alpha2", "JobSet", name, {"replicatedJobs": [part]})
