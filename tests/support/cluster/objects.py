"""Manifests for tests. A bare amount means cpu; in a dict, "gpu" means nvidia.com/gpu."""

import json

from quotagate.sandbox.kubelet import EXIT_CODE, RUN_FOR, TERMINATE_AFTER
from quotagate.sandbox.nodes import GPU

Q = "quota.scheduling.koordinator.sh/"
G = "gang.scheduling.koordinator.sh/"
POD_GROUP = "pod-group.scheduling.sigs.k8s.io"
GATE = "quotagate.io/quota"
ALLOWED = "quotagate.io/allowed-namespaces"
ADMITTED = "quotagate.io/Admitted"
PRIORITY_CLASS_PREFIX = "test-priority-"


def amounts(given):
    named = given if isinstance(given, dict) else {"cpu": given}
    return {GPU if key == "gpu" else key: str(n) for key, n in named.items() if n is not None}


def _present(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


def _text(value):
    return None if value is None else str(value).lower()


def metadata(name, namespace="default", labels=None, annotations=None):
    return {
        "name": name,
        "namespace": namespace,
        "labels": _present(labels or {}),
        "annotations": _present(annotations or {}),
    }


def quota(
    name,
    min=0,
    max=None,
    *,
    parent=None,
    is_parent=None,
    lends=None,
    weight=None,
    namespaces=None,
    allows=None,
    namespace="default",
    labels=None,
    annotations=None,
):
    """With no `max`, it is more than any test's cluster has of each resource in `min`."""
    if max is None:
        max = {key: "1Pi" if key == "memory" else 1000 for key in amounts(min)}
    own_labels = {
        Q + "parent": parent,
        Q + "is-parent": _text(is_parent),
        Q + "allow-lent-resource": _text(lends),
    }
    own_annotations = {
        Q + "shared-weight": None if weight is None else json.dumps(amounts(weight)),
        Q + "namespaces": None if namespaces is None else json.dumps(namespaces),
        ALLOWED: None if allows is None else json.dumps(allows),
    }
    return {
        "metadata": metadata(
            name, namespace, own_labels | (labels or {}), own_annotations | (annotations or {})
        ),
        "spec": {"min": amounts(min), "max": amounts(max)},
    }


def pod(
    name,
    quota=None,
    *,
    cpu=None,
    gpu=None,
    memory=None,
    resources=None,
    priority=None,
    preemptible=None,
    gang=None,
    gang_size=None,
    run_for=None,
    exit_code=None,
    terminate_after=None,
    grace=None,
    on=None,
    namespace="default",
    labels=None,
    annotations=None,
    spec=None,
):
    """One container that asks for what is named, or for 1 cpu if nothing is.

    `gang` alone names a PodGroup; with `gang_size` the gang is declared by annotations.
    `on` steers the pod to a node through the scheduler.
    """
    requests = amounts({"cpu": cpu, "gpu": gpu, "memory": memory} | (resources or {}))
    requests = requests or {"cpu": "1"}
    limits = {key: amount for key, amount in requests.items() if "/" in key}
    own_labels = {
        Q + "name": quota,
        Q + "preemptible": _text(preemptible),
        POD_GROUP: None if gang_size else gang,
    }
    own_annotations = {
        G + "name": gang if gang_size else None,
        G + "min-available": _text(gang_size),
        RUN_FOR: run_for,
        EXIT_CODE: _text(exit_code),
        TERMINATE_AFTER: terminate_after,
    }
    own_spec = {
        "containers": [
            {"name": "main", "image": "none", "resources": {"requests": requests, "limits": limits}}
        ],
        "priorityClassName": None if priority is None else f"{PRIORITY_CLASS_PREFIX}{priority}",
        "terminationGracePeriodSeconds": grace,
        "nodeSelector": on and {"kubernetes.io/hostname": on},
    }
    return {
        "metadata": metadata(
            name, namespace, own_labels | (labels or {}), own_annotations | (annotations or {})
        ),
        "spec": _present(own_spec | (spec or {})),
    }


def workload(name, quota, pod_options, spec):
    """A controller whose pods carry the label app=NAME."""
    template = pod(name, quota, **pod_options)
    del template["metadata"]["name"]
    namespace = template["metadata"].pop("namespace")
    template["metadata"]["labels"]["app"] = name
    return {"metadata": metadata(name, namespace), "spec": {"template": template} | spec}


def job(name, quota=None, pods=1, *, job_spec=None, **pod_options):
    """A Job that any failure fails, except an eviction."""
    ignore_evictions = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    spec = {
        "parallelism": pods,
        "completions": pods,
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": [ignore_evictions]},
    }
    made = workload(name, quota, pod_options, _present(spec | (job_spec or {})))
    made["spec"]["template"]["spec"].setdefault("restartPolicy", "Never")
    return made


def deployment(name, quota=None, replicas=1, *, strategy=None, **pod_options):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "strategy": strategy}
    return workload(name, quota, pod_options, _present(spec))


def daemon_set(name, quota=None, **pod_options):
    return workload(name, quota, pod_options, {"selector": {"matchLabels": {"app": name}}})
