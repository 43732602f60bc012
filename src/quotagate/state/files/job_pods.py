"""Adding to some files the pods that their Jobs and other owners would make."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from quotagate.api import keys
from quotagate.api.objects import Json, Metadata, typed
from quotagate.common.errors import InputError, within
from quotagate.files.documents import Warn
from quotagate.files.sources import Source
from quotagate.kube.resources import DEPLOYMENTS
from quotagate.workloads.expansion import expand
from quotagate.workloads.fields import Tree
from quotagate.workloads.model import Kind, PodSet, Shape
from quotagate.workloads.owners import controller_of, owner_from
from quotagate.workloads.reader import WorkloadReader

MOST_PODS = 150_000
# Stands for the hash in the name of a Deployment's ReplicaSet.
_HASH = "planned"


def _deployment(owner: Tree) -> Shape:
    replicas, template = owner.count("spec.replicas", 1), owner.part("spec.template")
    return Shape([PodSet("", replicas, template, {keys.TEMPLATE_HASH: _HASH})], together=False)


_DEPLOYMENT = Kind(DEPLOYMENTS, _deployment)


def with_their_pods(sources: Sequence[Source], reader: WorkloadReader, warn: Warn) -> list[Source]:
    """Only a new owner makes pods: one with no status, no owner of its own and no pods given."""
    sources = [_named(each, number, reader) for number, each in enumerate(sources)]
    kinds = ((each, _kind_of(each, reader)) for each in sources)
    owners = {(s.namespace, s.kind, s.name): (s, kind) for s, kind in kinds if kind}
    if not owners:
        return sources
    parents, arrival = set(_parents(sources)), _after_every_pod(sources)
    made: list[Source] = []
    for key, (source, kind) in owners.items():
        if key in parents or source.metadata.get("ownerReferences") or _is_stored(source):
            continue
        with within(source.place):
            for pod in _pods(source, kind, reader, warn):
                if arrival and not pod["metadata"].get("creationTimestamp"):
                    pod["metadata"]["creationTimestamp"] = arrival
                made.append(Source(source.place, pod))
            if len(made) > MOST_PODS:
                raise InputError(f"with it the files would make more than {MOST_PODS} pods")
    return [*sources, *made]


def _kind_of(source: Source, reader: WorkloadReader) -> Kind | None:
    if (source.group, source.kind) == (DEPLOYMENTS.group, DEPLOYMENTS.kind):
        return _DEPLOYMENT
    return reader.kinds.find(source.manifest["apiVersion"], source.kind)


def _named(source: Source, number: int, reader: WorkloadReader) -> Source:
    stem = source.metadata.get("generateName")
    if stem and not source.name and _kind_of(source, reader):
        return source.with_metadata(name=f"{stem}{number}")
    return source


def _is_stored(source: Source) -> bool:
    return bool(source.metadata.get("uid") and source.manifest.get("status"))


def _parents(sources: Sequence[Source]) -> Iterator[tuple[str, str, str]]:
    for source in sources:
        if source.metadata.get("ownerReferences"):
            with within(source.place):
                parent = controller_of(typed(source.metadata, Metadata))
            if parent:
                yield source.namespace, parent.kind, parent.name
            if parent and parent.kind == "ReplicaSet":
                yield source.namespace, DEPLOYMENTS.kind, parent.name.rpartition("-")[0]


def _after_every_pod(sources: Sequence[Source]) -> str | None:
    """A new job joins the end of the queue."""
    stamps = (s.metadata.get("creationTimestamp") for s in sources if s.kind == "Pod")
    with suppress(ValueError, OverflowError):
        latest = datetime.fromisoformat(max(str(each) for each in stamps if each))
        return (latest + timedelta(seconds=1)).isoformat()
    return None


def _pods(source: Source, kind: Kind, reader: WorkloadReader, warn: Warn) -> list[Json]:
    if not source.name:
        raise InputError("metadata.name is missing")
    owner = owner_from(source.manifest, reader)
    if owner and owner.fault:
        raise InputError(owner.fault)
    if owner and owner.suspended:
        warn(f"{source.place}: it is suspended; this is what would happen once it is resumed")
    if kind.estimated:
        warn(f"{source.place}: its size is an estimate, since its runtime may add to it")
    pods = expand(kind, source.manifest)
    if kind is _DEPLOYMENT:
        for pod in pods:
            controller = pod["metadata"]["ownerReferences"][0]
            name = f"{source.name}-{_HASH}"
            pod["metadata"]["ownerReferences"] = [controller | {"kind": "ReplicaSet", "name": name}]
    return pods
