"""Manifests as a user would write them, and a reader for them."""

from quotagate.api.objects import NodeObject, PodObject, typed
from quotagate.settings import decisions
from quotagate.settings.build import build_reader
from quotagate.settings.model import resolve

Q = "quota.scheduling.koordinator.sh/"


def settings(**flags):
    return resolve(decisions.SETTINGS, {k.replace("_", "-"): v for k, v in flags.items()}, {})


def read_pod(manifest, **flags):
    return build_reader(settings(**flags)).pod(typed(manifest, PodObject))


def read_node(manifest, **flags):
    return build_reader(settings(**flags)).node(typed(manifest, NodeObject))


def read_quota(manifest, **flags):
    return build_reader(settings(**flags)).quota(manifest)


def resources(value):
    """A number stands for that much cpu."""
    return value if isinstance(value, dict) else {"cpu": value}


def quota(name, min=0, max=100, *, namespace=None, notes=None, **labels):
    """Keyword arguments are Koordinator's labels, and `notes` its annotations."""
    metadata = {
        "name": name,
        "namespace": namespace or name,
        "labels": {Q + key.replace("_", "-"): value for key, value in labels.items()},
        "annotations": {k if "/" in k else Q + k: v for k, v in (notes or {}).items()},
    }
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": metadata,
        "spec": {"min": resources(min), "max": resources(max)},
    }


def pod(name="p", namespace="a", requests=1, *, node=None, status=None, metadata=None, **spec):
    container = {"name": "main", "resources": {"requests": resources(requests)}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, **(metadata or {})},
        "spec": {"containers": [container], **({"nodeName": node} if node else {}), **spec},
        "status": status or ({"phase": "Running"} if node else {}),
    }


def node(name, allocatable, *, labels=None, annotations=None, conditions=(), **spec):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": spec,
        "status": {"allocatable": resources(allocatable), "conditions": conditions},
    }


def profile(name, pool, **spec):
    return {
        "apiVersion": "quota.koordinator.sh/v1alpha1",
        "kind": "ElasticQuotaProfile",
        "metadata": {"name": name, "namespace": "quotas"},
        "spec": {
            "quotaName": f"{name}-root",
            "quotaLabels": {Q + "is-parent": "true"},
            "nodeSelector": {"matchLabels": {"pool": pool}},
            **spec,
        },
    }
