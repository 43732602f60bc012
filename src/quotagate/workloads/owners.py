"""From an owner's manifest to the little that we keep of it."""

from collections.abc import Sequence

from quotagate.api import keys as ours
from quotagate.api.objects import Json, Metadata
from quotagate.api.pods.gangs import parse_count
from quotagate.common.errors import InputError, within
from quotagate.common.interning import shared, shared_text
from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.decisions import STOPS
from quotagate.workloads import keys
from quotagate.workloads.annotations import combined, read_wishes
from quotagate.workloads.domains import for_role, why_no_slices
from quotagate.workloads.fields import MAX_PODS, Tree, check_role_names
from quotagate.workloads.kinds.table import JOB
from quotagate.workloads.model import (
    Deadline,
    Kind,
    Layout,
    Owner,
    Part,
    PodSet,
    Reference,
    Shape,
    Wishes,
)
from quotagate.workloads.progress import says_ended, says_suspended
from quotagate.workloads.reader import WorkloadReader, labels_of

_UNREAD = Layout()
_shared_layout = shared(Layout)
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_DEADLINES = (
    "spec.preRunningDeadlineSeconds",
    "spec.activeDeadlineSeconds",
    "spec.runPolicy.activeDeadlineSeconds",
)


def controller_of(metadata: Metadata) -> Reference | None:
    for owner in metadata.owner_references:
        if owner.controller:
            return Reference(
                shared_text(owner.api_version),
                shared_text(owner.kind),
                shared_text(owner.name),
                shared_text(owner.uid),
            )
    return None


def read_owner(kind: Kind, metadata: Metadata, body: Json, reader: WorkloadReader) -> Owner:
    """`body` has its `spec` and `status`. Never raises: what is wrong becomes its `fault`."""
    created, labels = metadata.creation_timestamp, metadata.labels
    owner = Owner(
        kind,
        shared_text(metadata.namespace),
        metadata.name,
        metadata.uid,
        created.timestamp() if created else 0,
        _UNREAD,
        controller_of(metadata),
        shared_text(labels.get(ours.QUOTA_NAME, "")) or None,
        read_wishes(metadata.annotations),
        part_of=shared_text(labels.get(keys.REPLICATED_JOB, "")),
        mark=metadata.annotations.get(ours.SUSPENDED),
        refusal=metadata.annotations.get(ours.CANNOT_SUSPEND),
        is_stopped=ours.STOPPED in metadata.annotations,
    )
    tree = tree_of(metadata, body)
    try:
        owner.suspended = bool(kind.suspend) and tree.flag(kind.suspend or "")
        owner.stays_suspended = owner.suspended and owner.mark in STOPS
        owner.halted = owner.suspended and says_suspended(tree)
        owner.ended = metadata.deletion_timestamp is not None or says_ended(tree)
        _read_shape(owner, kind.shape(tree), metadata, reader)
        owner.deadline = _deadline(tree)
        if kind is JOB:
            owner.managed_elsewhere = tree.text("spec.managedBy") not in ("", _JOB_CONTROLLER)
    except InputError as error:
        owner.fault = str(error)
    except RecursionError:
        # A value can be shallow enough to decode, and too deep to quote.
        owner.fault = "one of its fields is nested too deeply"
    return owner


def tree_of(metadata: Metadata, body: Json) -> Tree:
    own = {"labels": metadata.labels, "annotations": metadata.annotations}
    return Tree(body | {"metadata": own})


def _deadline(tree: Tree) -> Deadline | None:
    for path in _DEADLINES:
        if isinstance(seconds := tree.get(path), int) and seconds > 0:
            return Deadline(path.rpartition(".")[2], seconds)
    return None


def _read_shape(owner: Owner, shape: Shape, metadata: Metadata, reader: WorkloadReader) -> None:
    sets = shape.sets
    owner.unsuspendable, owner.runs_on = shape.unsuspendable, shape.runs_on
    owner.groups, owner.hazard, owner.why_no_gang = shape.groups, shape.hazard, shape.why_no_gang
    owner.ended, owner.switched_off = owner.ended or shape.ended, shape.switched_off
    if len(sets) > 1:
        check_role_names(each.name for each in sets)
    for key in (keys.VOLCANO_MIN_MEMBER, keys.KAI_MIN_MEMBER):
        if stated := metadata.annotations.get(key):
            with within(f"annotation {key}"):
                sets = _with_minimum(sets, parse_count(stated))
            shape = shape._replace(together=True, declared=True)
    owner.leaves_whole = shape.leaves_whole
    warnings = list(shape.warnings)
    for each in sets:
        wishes = _wishes_of(each)
        wanted = (*owner.wishes.topologies, *wishes.topologies)
        warnings += (*wishes.warnings, *why_no_slices(wanted, each.numbering))
        if wishes.gang is not None:
            owner.wishes = combined(owner.wishes, Wishes(wishes.gang))
    if warnings:
        owner.wishes = combined(owner.wishes, Wishes(warnings=tuple(dict.fromkeys(warnings))))
    owner.succeeded = tuple((each.name, each.succeeded) for each in sets if each.succeeded)
    if owner.wishes.gang is False or not (shape.together or owner.wishes.gang):
        parts = tuple(_part(each._replace(staged=False), owner, reader) for each in sets)
        owner.layout = _shared_layout(parts, shape.together, False)
        return
    if (size := sum(max(_minimum(each), each.start) for each in sets)) > MAX_PODS:
        raise InputError(f"it names a gang of {size} pods, and the most is {MAX_PODS}")
    parts = tuple(_part(each, owner, reader) for each in sets)
    if any(each.start > _minimum(each) for each in sets):
        needed: dict[str, Amount] = {}
        for each in sets:
            if count := max(_minimum(each), each.start):
                add_to(needed, reader.template(each.template.value, owner.namespace).charge, count)
        owner.layout = Layout(parts, shape.together, shape.declared, needed)
    elif any(each.template for each in parts):
        owner.layout = Layout(parts, shape.together, shape.declared)
    else:
        owner.layout = _shared_layout(parts, shape.together, shape.declared)


def _wishes_of(pods: PodSet) -> Wishes:
    return read_wishes(labels_of(pods.template.value, "annotations"))


def _with_minimum(sets: Sequence[PodSet], left: int) -> list[PodSet]:
    shares = {}
    for each in sorted(sets, key=lambda each: each.leader is None):
        shares[each.name] = min(left, each.replicas)
        left -= shares[each.name]
    return [each._replace(minimum=shares[each.name], start=0) for each in sets]


def _minimum(pods: PodSet) -> int:
    return pods.replicas if pods.minimum is None else pods.minimum


def _part(pods: PodSet, owner: Owner, reader: WorkloadReader) -> Part:
    template = None
    if pods.staged and pods.template:
        with within(f"the template of {pods.name or 'its pods'}"):
            template = reader.template(pods.template.value, owner.namespace)
    labels, domain = labels_of(pods.template.value), pods.made_like or pods.name
    return Part(
        pods.name,
        _minimum(pods),
        tuple(pods.labels.items()),
        None if pods.leader is None else tuple(pods.leader.items()),
        pods.staged,
        template,
        pods.phase,
        str(labels.get(ours.QUOTA_NAME) or "") or None,
        None if pods.vital is None else tuple(pods.vital.items()),
        pods.failure_policy,
        labels.get(ours.PREEMPTIBLE) != "false",
        pods.numbering,
        (*pods.topologies, *for_role(_wishes_of(pods).topologies, domain, pods.numbering)),
        domain,
    )
