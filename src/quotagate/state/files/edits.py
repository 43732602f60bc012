"""Laying files over a listed cluster, as `kubectl apply` would."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from quotagate.api import keys
from quotagate.api.annotations import parse_object
from quotagate.api.objects import Json
from quotagate.api.related import CLASS
from quotagate.common.errors import InputError
from quotagate.engine.model.wording import instant
from quotagate.files.documents import Warn
from quotagate.files.sources import Source
from quotagate.kube.resources import DEVICE_CLASSES, ELASTIC_QUOTAS
from quotagate.state.cluster import ClusterState
from quotagate.state.files.apply import Applied, Applier
from quotagate.state.files.job_pods import with_their_pods
from quotagate.state.files.kinds import is_quota, warn_of_skipped
from quotagate.state.lists.listing import Listing, fill_related, fill_rest
from quotagate.workloads.names import WorkloadName


def apply_edits(
    state: ClusterState,
    listing: Listing,
    edits: Sequence[Source],
    deletions: Iterable[str],
    warn: Warn,
) -> Applied:
    """Fills an empty state with the cluster, and then with the edits. Raises InputError."""
    warn_of_skipped(edits, state.reader.kinds, warn)
    stored = _stored_manifests(listing)
    edits = [_merged_with(stored, each) for each in edits]
    applier = Applier(state, _as_new(edits, state, listing.time, warn), warn)
    fill_related(state, listing)
    # An edited class decides the name under which the stored pods, quotas and policies count.
    applier.apply_related()
    fill_rest(state, listing, has_nodes=bool(applier.by_kind["Node"]))
    _drop_replaced(state, edits, applier.by_kind["Pod"], warn)
    applied = applier.apply_rest(deletions)
    state.finish()
    return applied


def _stored_manifests(listing: Listing) -> dict[tuple[str, str, str], Json]:
    """Of the kinds of which an edit need not repeat all."""
    classes = msgspec.json.decode(msgspec.json.encode(listing.objects.get(DEVICE_CLASSES, [])))
    kinds = {ELASTIC_QUOTAS.kind: listing.objects.get(ELASTIC_QUOTAS, []), CLASS: classes}
    return {
        (kind, each["metadata"].get("namespace", ""), each["metadata"]["name"]): each
        for kind, manifests in kinds.items()
        for each in manifests
    }


def _merged_with(stored: Mapping[tuple[str, str, str], Json], edit: Source) -> Source:
    manifest = stored.get((edit.kind, "" if edit.kind == CLASS else edit.namespace, edit.name))
    if manifest is None:
        return edit
    last: Json = {}
    with suppress(InputError):
        annotations = manifest["metadata"].get("annotations", {})
        last = parse_object(annotations.get(keys.LAST_APPLIED, ""), "")
    return Source(edit.origin, merged(manifest, edit.manifest, last))


def _as_new(edits: Sequence[Source], state: ClusterState, now: float, warn: Warn) -> list[Source]:
    """With the pods that they make. All join the end of the queue."""
    created = instant(math.ceil(now))
    return [
        each if is_quota(each) else each.with_metadata(creationTimestamp=created)
        for each in with_their_pods(edits, state.reader, warn)
    ]


def _drop_replaced(
    state: ClusterState, edits: Sequence[Source], pods: Sequence[Source], warn: Warn
) -> None:
    makers, names = {pod.origin for pod in pods}, {f"{p.namespace}/{p.name}" for p in pods}
    remade = {WorkloadName(e.namespace, e.kind, e.name) for e in edits if e.place in makers}
    replaced = set()
    for pod in list(state.pods.by_uid.values()):
        workload = state.workload_of(pod)
        if workload in remade or pod.key in names:
            replaced.add(str(workload) if workload in remade else f"pod {pod.key}")
            state.pods.delete(pod.uid)
    for each in sorted(replaced):
        warn(f"{each} exists already, so this plan replaces it")
    if replaced:
        # The engine would hold room for the deleted pods to come back.
        state.restart(state.policy)


def merged(stored: Any, given: Any, last: Any = None) -> Any:
    """Maps merge. A key goes only if it was applied `last` time and is not given now."""
    if not isinstance(stored, dict) or not isinstance(given, dict):
        return given
    last = last if isinstance(last, dict) else {}
    kept = {key: value for key, value in stored.items() if key not in last}
    return kept | {key: merged(stored.get(key), new, last.get(key)) for key, new in given.items()}
