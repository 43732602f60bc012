"""Simulated nodes."""

from collections.abc import Mapping

from quotagate.kube.objects import Json

GPU = "nvidia.com/gpu"


def node_manifest(
    name: str, resources: Mapping[str, object], labels: Mapping[str, str] | None = None
) -> Json:
    """A Ready node with `resources` allocatable."""
    capacity = {"pods": "110"} | {key: str(amount) for key, amount in resources.items()}
    well_known = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    return {
        "metadata": {"name": name, "labels": well_known | dict(labels or {})},
        "spec": {},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }
