"""Joining a whole snapshot at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from quotagate.api.objects import Json, Metadata, PodObject, typed
from quotagate.engine.model.objects import GangSpec, Pod
from quotagate.kube.resources import Resource
from quotagate.workloads.groups import VOLCANO_POD_GROUPS
from quotagate.workloads.model import Owner
from quotagate.workloads.owners import read_owner
from quotagate.workloads.reader import WorkloadReader
from quotagate.workloads.registry import Sight, Workloads, key_of


class Joined(NamedTuple):
    pods: list[Pod]
    pod_groups: dict[str, GangSpec]
    # Its `owners_of` and `pods_of` say what belongs to what.
    workloads: Workloads


def owner_from(manifest: Json, reader: WorkloadReader) -> Owner | None:
    """None for a kind that is not in the table. Raises InputError for bad metadata only."""
    kind = reader.kinds.find(manifest["apiVersion"], manifest["kind"])
    if kind is None:
        return None
    metadata = typed(manifest.get("metadata", {}), Metadata)
    metadata.namespace = metadata.namespace or "default"
    return read_owner(kind, metadata, manifest, reader)


def join_all(
    reader: WorkloadReader,
    owners: Iterable[Owner],
    pods: Sequence[tuple[Pod, PodObject]],
    pod_groups: Mapping[str, GangSpec],
    layers: Mapping[str, str] | None = None,
) -> Joined:
    """References go by name, since files have no UIDs. An owner not given is passed over."""
    by_uid = {pod.uid: pod for pod, _ in pods}
    uids = {(pod.namespace, pod.name): pod.uid for pod, _ in pods}

    def sight(resource: Resource, _: bool) -> Sight:
        return Sight.WATCHED if resource is VOLCANO_POD_GROUPS and pod_groups else Sight.BLIND

    workloads = Workloads(reader, by_uid.get, sight, pod_groups.get)
    workloads.set_layers(layers or {})
    for owner in owners:
        key = key_of(owner)
        owner.uid = owner.uid or key
        owner.controller = owner.controller and owner.controller._replace(uid="")
        workloads.set_owner(key, owner)
    for pod, stored in pods:
        stored.metadata.owner_references = tuple(
            msgspec.structs.replace(
                each, uid=uids.get((pod.namespace, each.name), "") if each.kind == "Pod" else ""
            )
            for each in stored.metadata.owner_references
        )
        by_uid.update((each.uid, each) for each in workloads.set_pod(pod, stored))
    groups = {key: workloads.amended(key, spec) for key, spec in pod_groups.items()}
    return Joined(list(by_uid.values()), groups, workloads)
