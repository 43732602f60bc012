"""Which pods share the topology domain that an annotation asks for.

On an owner it is for all of that owner's pods. On a template or a pod it is for that role.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from quotagate.common.interning import shared
from quotagate.engine.model.objects import GangSpec, Pod, Replica, Topology
from quotagate.workloads import keys
from quotagate.workloads.model import Numbering, Owner, Part, Wishes
from quotagate.workloads.parts import part_of, shaper
from quotagate.workloads.topology_annotations import ONE_BATCH, is_level_name

Topologies = tuple[Topology, ...]
# The node label of each level that another project's object names.
Layers = Mapping[str, str]

_INDEX_LABELS = (keys.KUEUE_POD_INDEX, keys.JOB_INDEX, keys.REPLICA_INDEX, keys.POD_INDEX)


def for_role(topologies: Iterable[Topology], role: str, numbering: Numbering) -> Topologies:
    """Without the slices that `why_no_slices` speaks of."""
    return tuple(
        each._replace(
            group=each.group or role,
            slice_size=numbering.batch_size if each.slice_size == ONE_BATCH else each.slice_size,
        )
        for each in topologies
        if not _why_no_slice(each, numbering)
    )


def why_no_slices(topologies: Iterable[Topology], numbering: Numbering) -> Iterator[str]:
    for each in topologies:
        if cause := _why_no_slice(each, numbering):
            yield f"its slices within one {each.label} have no effect: {cause}"


def _why_no_slice(topology: Topology, numbering: Numbering) -> str | None:
    if topology.slice_size == ONE_BATCH and not numbering.batch_size:
        return f"the annotation {keys.KUEUE_SLICE_SIZE} is missing"
    if topology.slice_size and not numbering.label:
        return "its pods are not numbered, as those of an Indexed Job are"
    return None


def _numbering_of(pod: Pod, part: Part | None) -> Numbering:
    if part and part.numbering.label:
        return part.numbering
    return Numbering(next(filter(pod.labels.__contains__, _INDEX_LABELS), ""))


def with_domains(pod: Pod, own: Wishes, owners: Sequence[Owner], part: Part | None) -> Pod:
    """For a pod that has its gang and its role. `own` is from its own annotations."""
    if part and part.numbering.batch_key == keys.RAY_REPLICA and pod.gang:
        name = pod.labels.get(keys.RAY_REPLICA)
        pod = pod._replace(replica=Replica(name, part.numbering.batch_size) if name else None)
    of_owner = _of_owners(owners)
    if not (of_owner or own.topologies or (part and part.topologies)):
        return pod
    numbering, role = _numbering_of(pod, part), part.domain if part else pod.role
    topologies = (
        *pod.topologies,
        *for_role(of_owner, "", numbering),
        *(part.topologies if part else ()),
        *for_role(own.topologies, role, numbering),
    )
    if pod.gang is None:
        whose = owners[-1].title if owners else pod.owner if own.is_for_any_owner else None
        whose = whose or f"Pod/{pod.name}"
        topologies = tuple(each._replace(group=f"{whose}/{each.group}") for each in topologies)
    is_sliced = any(each.slice_size for each in topologies)
    return pod._replace(
        topologies=_one_copy(*dict.fromkeys(topologies)),
        ordinal=numbering.ordinal(pod.labels) if is_sliced else 0,
    )


def _of_owners(owners: Sequence[Owner]) -> Topologies:
    """The highest that asks. What those below the shaper ask for is in its manifest."""
    shaping = shaper(owners)
    for owner in reversed(owners):
        if owner.wishes.topologies or owner is shaping:
            return owner.wishes.topologies
    return ()


@shared
def _one_copy(*topologies: Topology) -> Topologies:
    return topologies


def on_labels(topologies: Topologies, layers: Layers) -> Topologies:
    """A level with no known node label is left to the scheduler that it is meant for."""
    known = (each._replace(label=layers.get(each.label, each.label)) for each in topologies)
    return _one_copy(*(each for each in known if not is_level_name(each.label)))


def spec_on_labels(spec: GangSpec, layers: Layers) -> GangSpec:
    if not (spec.topologies or any(role.topologies for role in spec.roles)):
        return spec
    roles = (role._replace(topologies=on_labels(role.topologies, layers)) for role in spec.roles)
    return spec._replace(topologies=on_labels(spec.topologies, layers), roles=tuple(roles))


def pod_on_labels(pod: Pod, layers: Layers) -> Pod:
    if pod.topologies:
        pod = pod._replace(topologies=on_labels(pod.topologies, layers))
    spec = pod.gang_spec and spec_on_labels(pod.gang_spec, layers)
    return pod if spec is pod.gang_spec else pod._replace(gang_spec=spec)


def without_effect(pod: Pod, own: Wishes, owners: Sequence[Owner], layers: Layers) -> Iterator[str]:
    """A warning for each topology that its own annotations ask for in vain."""
    shaping = shaper(owners)
    part = part_of(pod, shaping.layout) if shaping else None
    yield from why_no_slices(own.topologies, _numbering_of(pod, part))
    for each in own.topologies:
        if is_level_name(each.label) and each.label not in layers:
            name, _, level = each.label.rpartition(":")
            yield f"its topology has no effect: no Topology {name} with the level {level} is known"
