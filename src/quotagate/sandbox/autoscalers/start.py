"""Gives a sandbox its cloud, its first nodes and a stand-in autoscaler."""

import re
import sys
from collections.abc import Mapping, Sequence

from quotagate.api.autoscalers.karpenter import NODE_POOL
from quotagate.common.quantities import parse_quantity, to_quantities
from quotagate.kube.resources import CONFIG_MAPS, CRDS, NODE_POOLS, NODES
from quotagate.sandbox.autoscalers.cloud import InstanceType, cloud_manifest
from quotagate.sandbox.autoscalers.running import KARPENTER, SERVED, crd_of
from quotagate.sandbox.nodes import MODEL
from quotagate.sandbox.plane import ControlPlane

_UNNEEDED = "60s"
_POOL = "default"


def instance_types(
    models: Sequence[str], resources: dict[str, str], labels: Mapping[str, str], most: int
) -> list[InstanceType]:
    boot_labels = [{**labels, MODEL: model} for model in models] or [dict(labels)]
    names = [re.sub("[^a-z0-9]+", "-", model.lower()) for model in models] or ["node"]
    pairs = zip(names, boot_labels, strict=True)
    return [InstanceType(name, resources, most, boot_labels=each) for name, each in pairs]


def start_autoscaler(
    plane: ControlPlane,
    autoscaler: str,
    first_nodes: Sequence[tuple[InstanceType, int]],
    delay: str,
) -> None:
    types = [kind for kind, _ in first_nodes]
    plane.create(CONFIG_MAPS, cloud_manifest(types, delay, _UNNEEDED))
    plane.create(CRDS, {"apiVersion": CRDS.api_version, "kind": CRDS.kind} | crd_of(autoscaler))
    for kind, count in first_nodes:
        for number in range(1, count + 1):
            labels = {NODE_POOL: _POOL} if autoscaler == KARPENTER else {}
            plane.create(NODES, kind.manifest(f"{kind.name}-{number}", labels))
    command = [
        sys.executable,
        "-m",
        "quotagate.sandbox.autoscalers.running",
        plane.kubeconfig,
        autoscaler,
    ]
    process = plane.supervisor.start(autoscaler, list(map(str, command)))
    process.wait_until(lambda: plane.api.serves(SERVED[autoscaler].path()))
    if autoscaler == KARPENTER:
        size = types[0].resources
        limits = {
            r: parse_quantity(amount, r) * types[0].most * len(types) for r, amount in size.items()
        }
        spec = {"template": {"spec": {"requirements": []}}, "limits": to_quantities(limits)}
        kind_of = {"apiVersion": NODE_POOLS.api_version, "kind": NODE_POOLS.kind}
        plane.create(NODE_POOLS, kind_of | {"metadata": {"name": _POOL}, "spec": spec})
