"""A large cluster's objects as JSON text, each made from its number when it is asked for."""

import uuid
from functools import cache
from typing import NamedTuple

import msgspec

from quotagate.api import keys
from quotagate.kube.objects import Json
from quotagate.sandbox.nodes import node_manifest

PODS_A_WORKLOAD = 10
CORES_A_NODE = 30
_TIME = "2025-01-01T00:00:00Z"


class Scale(NamedTuple):
    """Every node is full, and two quotas in three use more than their min."""

    nodes: int = 5000
    quotas: int = 10_000

    @property
    def pods(self) -> int:
        return self.nodes * CORES_A_NODE


def _amounts(cores: int) -> dict[str, str]:
    return {"cpu": str(cores), "memory": f"{4 * cores}Gi", "ephemeral-storage": f"{cores}Gi"}


def _identity(name: str, namespace: str = "") -> Json:
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    stamps = {"resourceVersion": "1", "creationTimestamp": _TIME}
    return {"name": name, "namespace": namespace, "uid": uid} | stamps


def node(number: int, scale: Scale) -> bytes:
    labels = {f"example.com/feature-{each}": "true" for each in range(10)}
    manifest = node_manifest(f"node-{number}", _amounts(CORES_A_NODE), labels)
    manifest["metadata"] |= _identity(f"node-{number}")
    images = [{"names": [f"example.com/image-{each}@sha256:{'0' * 64}"]} for each in range(40)]
    manifest["status"]["images"] = images
    return msgspec.json.encode(manifest)


def quota(number: int, scale: Scale) -> bytes:
    """All are siblings, which is the dearest shape."""
    fair = scale.pods // scale.quotas
    spec = {"min": _amounts(2 * fair if number % 3 == 0 else fair // 3), "max": _amounts(20 * fair)}
    labels = {keys.PARENT: "koordinator-root-quota", keys.IS_PARENT: "false"}
    figures = msgspec.json.encode(_amounts(fair)).decode()
    annotations = dict.fromkeys((keys.REQUEST, keys.CHILD_REQUEST, keys.RUNTIME), figures)
    annotations[keys.SHARED_WEIGHT] = msgspec.json.encode(spec["max"]).decode()
    metadata = _identity(f"team-{number}", f"team-{number}")
    metadata |= {"labels": labels, "annotations": annotations}
    return msgspec.json.encode(
        {"metadata": metadata, "spec": spec, "status": {"used": _amounts(fair)}}
    )


def pod(number: int, scale: Scale) -> bytes:
    """Workloads differ in their labels and owner. In one of five, each pod's labels do too."""
    workload = number // PODS_A_WORKLOAD
    team = workload * PODS_A_WORKLOAD * scale.quotas // scale.pods
    return _pod_template(indexed=workload % 5 == 0) % {
        b"number": number,
        b"workload": workload,
        b"team": team,
        b"node": number * 7919 % scale.nodes,
    }


def waiting_pod(name: str, team: int, cores: int) -> bytes:
    metadata = _identity(name, f"team-{team}") | {"labels": {keys.QUOTA_NAME: f"team-{team}"}}
    container = {"name": "main", "resources": {"requests": _amounts(cores)}}
    spec = {"containers": [container], "schedulingGates": [{"name": keys.GATE}]}
    return msgspec.json.encode({"metadata": metadata, "spec": spec})


@cache
def _pod_template(*, indexed: bool) -> bytes:
    name, owner = "app-%(workload)d-5d9c7b6f4-%(number)d", "app-%(workload)d-5d9c7b6f4"
    labels = {
        keys.QUOTA_NAME: "team-%(team)d",
        "app.kubernetes.io/name": "app-%(workload)d",
        "app.kubernetes.io/component": "worker",
        "app.kubernetes.io/managed-by": "Helm",
        "pod-template-hash": "5d9c7b6f4",
    } | ({"statefulset.kubernetes.io/pod-name": name} if indexed else {})
    fields = {f"f:field-{each}": {".": {}, "f:name": {}, "f:value": {}} for each in range(26)}
    metadata = {
        "name": name,
        "namespace": "team-%(team)d",
        "uid": "00000000-0000-4000-8000-%(number)012d",
        "resourceVersion": "1%(number)08d",
        "creationTimestamp": _TIME,
        "labels": labels,
        "annotations": {keys.ADMISSION: "1;fast;%(number)024d", "checksum/config": "0" * 64},
        "ownerReferences": [{"kind": "ReplicaSet", "name": owner, "controller": True}],
        "managedFields": [
            {"manager": manager, "operation": "Update", "time": _TIME, "fieldsV1": fields}
            for manager in ("kube-controller-manager", "kubelet")
        ],
    }
    return msgspec.json.encode({"metadata": metadata, "spec": _spec(), "status": _status()})


_HALF = {"cpu": "500m", "memory": "2Gi", "ephemeral-storage": "512Mi"}
_CONTAINERS = ("main", "proxy")
# The API server makes up the last name for each pod.
_VOLUMES = ("volume-0", "volume-1", "kube-api-access-%(number)d")
_IMAGE = "example.com/team-%(team)d/app:1.2.3"


def _spec() -> Json:
    container = {
        "image": _IMAGE,
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": "a value of usual length"} for n in range(12)],
        "resources": {"requests": _HALF, "limits": _HALF},
        "volumeMounts": [{"name": v, "mountPath": f"/mnt/{n}"} for n, v in enumerate(_VOLUMES)],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
    }
    return {
        "containers": [{"name": name} | container for name in _CONTAINERS],
        "volumes": [{"name": name, "configMap": {"name": "settings"}} for name in _VOLUMES],
        "nodeName": "node-%(node)d",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "schedulerName": "default-scheduler",
        "priority": 0,
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
    }


def _status() -> Json:
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container = {
        "state": {"running": {"startedAt": _TIME}},
        "image": _IMAGE,
        "imageID": f"{_IMAGE}@sha256:{'0' * 64}",
        "containerID": "containerd://%(number)064d",
        "allocatedResources": _HALF,
        "resources": {"requests": _HALF, "limits": _HALF},
    }
    return {
        "phase": "Running",
        "startTime": _TIME,
        "conditions": [{"type": k, "status": "True", "lastTransitionTime": _TIME} for k in kinds],
        "containerStatuses": [{"name": name} | container for name in _CONTAINERS],
    }
