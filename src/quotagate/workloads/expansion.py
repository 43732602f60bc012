"""The pods that an owner would make, so that a plan needs none."""

from collections.abc import Iterator

from quotagate.api.objects import Json, Metadata, typed
from quotagate.common.errors import InputError
from quotagate.workloads import keys
from quotagate.workloads.fields import MAX_PODS
from quotagate.workloads.kinds.table import LEADER_WORKER_SET
from quotagate.workloads.model import Kind, PodSet
from quotagate.workloads.owners import tree_of
from quotagate.workloads.reader import labels_of


def expand(kind: Kind, manifest: Json) -> list[Json]:
    """The Pod manifests that would exist at once, staged ones included. Raises InputError."""
    metadata = typed(manifest.get("metadata", {}), Metadata)
    shape = kind.shape(tree_of(metadata, manifest))
    size = sum(each.replicas for each in shape.sets)
    if size * shape.groups > MAX_PODS:
        raise InputError(f"it would make {size * shape.groups} pods, and the most is {MAX_PODS}")
    pods = []
    for group in range(shape.groups if size else 0):
        labels, annotations, stem = {}, {}, metadata.name
        if kind is LEADER_WORKER_SET:
            labels = {keys.LWS_NAME: metadata.name, keys.LWS_GROUP_INDEX: str(group)}
            annotations, stem = {keys.LWS_SIZE: str(size)}, f"{metadata.name}-{group}"
        for each in shape.sets:
            for pod in _pods(kind, manifest["metadata"], each, stem):
                pod["metadata"]["labels"] |= labels
                pod["metadata"]["annotations"] |= annotations
                pods.append(pod)
    return pods


def _pods(kind: Kind, owner: Json, pods: PodSet, stem: str) -> Iterator[Json]:
    template = pods.template.value
    if pods.replicas and not template.get("spec"):
        raise pods.template.error("spec", "it is missing, so the size of its pods is unknown")
    reference = {
        "apiVersion": kind.resource.api_version,
        "kind": kind.resource.kind,
        "name": owner.get("name", ""),
        "uid": owner.get("uid", ""),
        "controller": True,
    }
    for index in range(pods.replicas):
        numbered = {pods.index_label: str(index)} if pods.index_label else {}
        labels: Json = labels_of(template) | dict(pods.labels) | numbered
        metadata: Json = {
            "name": "-".join(filter(None, (stem, pods.name, str(index)))),
            "labels": labels,
            "annotations": dict(labels_of(template, "annotations")),
            "ownerReferences": [reference],
            **{name: owner[name] for name in ("namespace", "creationTimestamp") if name in owner},
        }
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
