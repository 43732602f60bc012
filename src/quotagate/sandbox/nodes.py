"""Simulated nodes."""

from collections.abc import Mapping

from quotagate.kube.objects import Json

GPU = "nvidia.com/gpu"
MODEL = "nvidia.com/gpu.product"
RACK = "example.com/rack"
# How many of each an A100 of 80 GB is cut into.
MIG_PROFILES = {"1g.10gb": 7, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1}


def cut_into(profile: str, gpus: int) -> tuple[dict[str, str], dict[str, str]]:
    """The resources and labels of a node whose GPUs are all cut alike, in the strategy `mixed`."""
    labels = {MODEL: "NVIDIA-A100-SXM4-80GB", "nvidia.com/gpu.memory": "81920"}
    labels["nvidia.com/mig.strategy"] = "mixed"
    return {f"nvidia.com/mig-{profile}": str(gpus * MIG_PROFILES[profile])}, labels


def node_labels(
    count: int, models: Mapping[str, int], rack_size: int | None
) -> list[dict[str, str]]:
    """For each node. `models`, if there are any, replace the count, and no rack mixes them."""
    groups = [({MODEL: name}, nodes) for name, nodes in models.items()] or [({}, count)]
    labelled, racks = [], 0
    for labels, nodes in groups:
        for number in range(nodes):
            racks += bool(rack_size and number % rack_size == 0)
            labelled.append(labels | ({RACK: f"rack-{racks}"} if rack_size else {}))
    return labelled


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
