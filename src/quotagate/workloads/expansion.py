"""The pods that an owner would make, so that a plan needs none."""

from collections.abc import Iterator

from quotagate.api.objects import Json, Metadata, typed
from quotagate.common.errors import InputError
from quotagate.workloads import keys
from quotagate.workloads.fields import MAX_PODS, Tree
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
            labels[keys.LWS_GROUP_KEY] = f"{metadata.namespace}.{stem}"
        for each in shape.sets:
            for pod in _pods(kind, manifest["metadata"], each, stem):
                pod["metadata"]["labels"] |= labels
                pod["metadata"]["annotations"] |= annotations
                _keep_others_out(pod, each, metadata.annotations.get(keys.LWS_EXCLUSIVE))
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
        numbered = pods.numbering.labels(index, f"{owner.get('namespace', '')}.{stem}-{pods.name}")
        labels: Json = labels_of(template) | dict(pods.labels) | numbered
        metadata: Json = {
            "name": "-".join(filter(None, (stem, pods.name, str(index)))),
            "labels": labels,
            "annotations": dict(labels_of(template, "annotations")),
            "ownerReferences": [reference],
            **{name: owner[name] for name in ("namespace", "creationTimestamp") if name in owner},
        }
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _keep_others_out(pod: Json, pods: PodSet, of_whole_group: str | None) -> None:
    """The anti-affinity that JobSet and LeaderWorkerSet give the first pod of an exclusive set."""
    labels, numbering = pod["metadata"]["labels"], pods.numbering
    key = numbering.batch_key or keys.LWS_GROUP_KEY
    exclusive = (each.label for each in pods.topologies if each.exclusive and numbering.batch_key)
    label = next(exclusive, of_whole_group)
    if not (label and key in labels and labels.get(numbering.label) == "0"):
        return
    others = [
        {"key": key, "operator": "Exists"},
        {"key": key, "operator": "NotIn", "values": [labels[key]]},
    ]
    term: Json = {"labelSelector": {"matchExpressions": others}, "topologyKey": label}
    if numbering.batch_key:
        term["namespaceSelector"] = {}
    spec, required = Tree(pod["spec"], "spec."), "requiredDuringSchedulingIgnoredDuringExecution"
    rules = spec.part("affinity.podAntiAffinity")
    rules = Tree(
        rules.value | {required: [*(each.value for each in rules.entries(required)), term]}
    )
    affinity = spec.part("affinity").value | {"podAntiAffinity": rules.value}
    pod["spec"] = spec.value | {"affinity": affinity}
