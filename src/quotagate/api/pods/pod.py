"""Pods. Every event of every pod passes through here, so it is written for speed."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from types import MappingProxyType

from quotagate.api import keys
from quotagate.api.gpus.pods import Conversions, fraction_warnings
from quotagate.api.moves import movable_warnings, read_movable
from quotagate.api.objects import Owner, PodObject
from quotagate.api.plugins.runner import Chain
from quotagate.api.pods.admission_annotation import NO_STAMP, read_stamp
from quotagate.api.pods.gangs import gang_warnings, read_gang
from quotagate.api.pods.requests import Requests, effective_requests
from quotagate.api.pods.shapes import read_shape
from quotagate.api.related import Joined, Related
from quotagate.common.errors import InputError
from quotagate.common.interning import shared_labels, shared_text
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.objects import CRITICAL_PRIORITY, Pod, Stage
from quotagate.engine.model.selectors import ANYWHERE
from quotagate.plugins import PodInfo, Standing

SYSTEM_PRIORITIES = {
    "system-cluster-critical": CRITICAL_PRIORITY,
    "system-node-critical": 2_000_001_000,
}

_FINISHED = {"Succeeded": Stage.SUCCEEDED, "Failed": Stage.FAILED}
_NO_REQUESTS = Requests(NOTHING, NOTHING)

# Stored times have whole seconds, so the pods of a workload can share them.
_seconds = lru_cache(256)(datetime.timestamp)


def read_pod(
    pod: PodObject,
    chain: Chain,
    koord_scheduler_absent: bool,
    system_namespaces: Container[str],
    related: Related,
    gpus: Conversions,
    on_join: Callable[[Joined], object] | None,
) -> Pod:
    """Never raises: a part that cannot be read is left out, and becomes the pod's veto."""
    metadata, spec = pod.metadata, pod.spec
    labels = shared_labels(*metadata.labels, *metadata.labels.values())
    annotations = metadata.annotations
    namespace = shared_text(metadata.namespace)
    requests, placement, gang, gang_spec, fault = _NO_REQUESTS, ANYWHERE, None, None, None
    joined = None
    try:
        requests, placement = read_shape(pod)
        if placement.unmodelled or requests.names_class:
            joined = related.join(pod, requests.total, placement)
            placement, fault = joined.placement, joined.missing
            if on_join:
                on_join(joined)
        gang, gang_spec = read_gang(labels, annotations)
    except InputError as error:
        fault = str(error)
        # A running pod is charged whatever else is wrong with it.
        with suppress(InputError):
            requests = effective_requests(pod)
    deleted, created = metadata.deletion_timestamp, metadata.creation_timestamp
    info = PodInfo(
        namespace,
        labels,
        MappingProxyType(annotations),
        joined.charged if joined else requests.total,
        requests.overhead,
        spec.runtime_class_name,
        spec.priority_class_name,
        deleted is not None,
    )
    priority = spec.priority or 0
    charge, standing, veto = chain.pod(info, Standing(priority, spec.preemption_policy != "Never"))
    size = gpus.read(pod, joined.requests if joined else requests.total, charge, requests)
    # A plug-in may have ended its charge.
    parts = () if deleted and not charge else size.parts + joined.parts if joined else size.parts
    stamp = read_stamp(annotations[keys.ADMISSION]) if keys.ADMISSION in annotations else None
    gates = [gate.name for gate in spec.scheduling_gates] if spec.scheduling_gates else ()
    gated = keys.GATE in gates
    grace, ready = spec.termination_grace_period_seconds, pod.condition("Ready")
    stage, since = _stage(pod, gated, stamp is not None)
    owner, deployment, of_daemon_set = _owner(metadata.owner_references, labels)
    fast, tickets, checked, _, gated_at, narrowed = stamp or NO_STAMP
    is_system, is_critical = namespace in system_namespaces, priority >= CRITICAL_PRIORITY
    stranded = koord_scheduler_absent and spec.scheduler_name == keys.KOORD_SCHEDULER
    return Pod(
        uid=metadata.uid,
        namespace=namespace,
        name=metadata.name or metadata.generate_name,
        requests=size.requests,
        charge=size.charge,
        stage=stage,
        node=shared_text(spec.node_name) if spec.node_name else None,
        quota=labels.get(keys.QUOTA_NAME) or None,
        priority=standing.priority,
        created=_seconds(created) if created else 0,
        since=since,
        grace_ends=deleted.timestamp() if deleted else None,
        preemptible=labels.get(keys.PREEMPTIBLE) != "false",
        may_displace=standing.may_displace,
        exempt=keys.MIRROR in annotations or (of_daemon_set and is_system),
        critical=is_critical and is_system,
        daemon=of_daemon_set and not is_system,
        adopted=(of_daemon_set or is_critical) and not (checked or gated or is_system),
        blocked_elsewhere=stranded and not spec.node_name,
        other_gates=tuple(gate for gate in gates if gate != keys.GATE)
        if len(gates) > gated
        else (),
        grace=30 if grace is None else grace,
        ready=ready is None or ready.status == "True",
        veto=fault or veto,
        placement=placement,
        labels=labels,
        owner=owner,
        deployment=deployment,
        gang=gang,
        gang_spec=gang_spec,
        tickets=tickets,
        fast=fast,
        shared_claims=joined.shared_claims if joined else (),
        nominated_node=None if spec.node_name else pod.status.nominated_node_name or None,
        gated_at=gated_at,
        movable=read_movable(annotations),
        has_local_storage=any(each.is_local for each in spec.volumes) if spec.volumes else False,
        has_claims=bool(spec.resource_claims),
        narrowed=None if spec.node_name else narrowed,
        parts=parts,
        uses=joined.uses if joined else (),
    )


def _stage(pod: PodObject, gated: bool, stamped: bool) -> tuple[Stage, float | None]:
    phase = pod.status.phase
    if phase in _FINISHED:
        began = pod.status.start_time
        return _FINISHED[phase], began.timestamp() if began else None
    scheduled = pod.condition("PodScheduled")
    if pod.spec.node_name or phase == "Running":
        stage = Stage.BOUND if phase in ("Pending", "") else Stage.RUNNING
        since = scheduled.last_transition_time if scheduled and scheduled.status == "True" else None
        since = since or pod.status.start_time or pod.metadata.creation_timestamp
    elif gated:
        return Stage.GATED, None
    elif not stamped:
        return Stage.UNMANAGED, None
    elif scheduled and scheduled.reason == "Unschedulable":
        stage, since = Stage.UNSCHEDULABLE, scheduled.last_transition_time
    else:
        return Stage.RELEASED, None
    return stage, _seconds(since) if since else None


def _owner(
    owners: tuple[Owner, ...], labels: Mapping[str, str]
) -> tuple[str | None, str | None, bool]:
    for owner in owners:
        if owner.controller:
            deployment = None
            if owner.kind == "ReplicaSet":
                stem, _, suffix = owner.name.rpartition("-")
                if suffix == labels.get(keys.TEMPLATE_HASH):
                    deployment = shared_text(stem)
            # Others, such as OpenKruise, have a kind of that name too.
            of_daemon_set = owner.kind == "DaemonSet" and owner.api_version in ("apps/v1", "")
            return shared_text(f"{owner.kind}/{owner.name}"), deployment, of_daemon_set
    return None, None, False


def pod_warnings(pod: PodObject) -> Iterator[str]:
    """What the pod's author should hear about."""
    labels, annotations = pod.metadata.labels, pod.metadata.annotations
    yield from keys.misspellings(labels, annotations)
    yield from gang_warnings(annotations)
    yield from movable_warnings(annotations)
    yield from fraction_warnings(pod)
    if labels.get(keys.PREEMPTIBLE, "true") not in ("true", "false"):
        yield f'label {keys.PREEMPTIBLE} has no effect unless it is exactly "false"'
