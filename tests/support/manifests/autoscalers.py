"""What Karpenter and cluster-autoscaler store."""

import yaml

from quotagate.api.autoscalers.karpenter import NODE_POOL

IN_POOL = {NODE_POOL: "gpu"}


def requirement(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def node_pool(limits=None, *requirements, name="gpu", labels=None, taints=(), **spec):
    template = {"metadata": {"labels": labels or {}}}
    template["spec"] = {"requirements": list(requirements), "taints": list(taints)}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": template, **({"limits": limits} if limits else {}), **spec},
    }


def status(namespace="kube-system", scale_up=None, **max_sizes):
    groups = [
        {"name": name, "health": {"maxSize": most}, "scaleUp": scale_up or {}}
        for name, most in max_sizes.items()
    ]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "cluster-autoscaler-status", "namespace": namespace},
        "data": {"status": yaml.safe_dump({"autoscalerStatus": "Running", "nodeGroups": groups})},
    }


def capacity_quota(limits, labels=None):
    return {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityQuota",
        "metadata": {"name": "gpus"},
        "spec": {"limits": {"resources": limits}, "selector": {"matchLabels": labels or {}}},
    }
