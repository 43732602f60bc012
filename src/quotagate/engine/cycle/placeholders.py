"""Pods that stand in for a gang's pods to come."""

from collections import Counter
from itertools import count, islice
from typing import NamedTuple

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import LIVE, Gang, Phase
from quotagate.engine.cache.nodes import Nodes
from quotagate.engine.cache.parts import priced
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.amounts import NOTHING, Amount, add_to
from quotagate.engine.model.objects import GangSpec, Pod, PodTemplate, Role, Stage
from quotagate.engine.model.selectors import ANYWHERE
from quotagate.engine.queue.pending import Lineup

# The role of the placeholder for an amount, such as what `min_resources` asks beyond the members.
REST = "(rest)"
# To a Gang, "" means every role, so the placeholders of a role with no name go by this.
_UNNAMED = "(unnamed)"
# One small pod can name a huge job. Beyond this many pods, only their quota room is held.
_MOST_PLACEHOLDERS = 128
_NUMBERS = count()


class _ToCome(NamedTuple):
    pods: int
    template: PodTemplate
    # What its placeholders have otherwise than the gang's first pod.
    role: Role | None = None
    ordinal: int = 0


def stand_in(
    cache: Cache, gang: Gang, lineup: Lineup, starting: dict[Role, int]
) -> list[PodRecord]:
    """Keep a placeholder for each pod to come. Returns those whose pods have now come."""
    is_starting = any(starting.values())
    first = next(gang.each(*LIVE), None)
    if first is None:
        _remove(cache, list(gang.each(Phase.HELD)))
        first = next(gang.each(Phase.WAITING), None) if is_starting else None
    wanted: dict[str, _ToCome] = {}
    if gang.spec and first and lineup.is_staged:
        wanted = _pods_to_come(cache.nodes, gang, gang.spec, first, starting)
        lineup.is_staged = bool(wanted) or is_starting
    replaced: list[PodRecord] = []
    for role in dict.fromkeys([*wanted, *gang.placeholder_roles]):
        spare, missing = _keep_those_wanted(cache, gang, role, wanted.get(role))
        replaced += spare
        for _ in range(missing):
            assert first is not None
            cache.add_placeholder(_to_come(first.pod, role, wanted[role]))
    if lineup.is_staged and (is_starting or gang.count(Phase.EXPECTED)):
        return replaced
    _remove(cache, replaced)
    return []


def placeholder_for(first: Pod, role: str, template: PodTemplate) -> Pod:
    return Pod(
        f"placeholder-{next(_NUMBERS)}",
        first.namespace,
        f"{first.gang} (a pod still to come)",
        template.requests,
        template.charge,
        Stage.GATED,
        quota=first.quota,
        priority=first.priority,
        created=first.created,
        preemptible=first.preemptible,
        may_displace=first.may_displace,
        placement=template.placement,
        labels=first.labels,
        gang=first.gang,
        role=role,
        max_run_time=first.max_run_time,
        parts=template.parts,
    )


def _to_come(first: Pod, name: str, wanted: _ToCome) -> Pod:
    pod, role = placeholder_for(first, name, wanted.template), wanted.role
    if role is None:
        return pod
    shared = (each for each in first.topologies if not (each.group and role.template))
    labels = {key: value for key, value in first.labels.items() if key != role.slice_label}
    return pod._replace(
        topologies=(*role.topologies, *shared),
        ordinal=wanted.ordinal,
        labels=labels if role.slice_label else first.labels,
    )


def first_members(gang: Gang, starting: dict[Role, int]) -> list[PodRecord]:
    """Leaders, then by priority and age; but one that could never start holds up nobody."""

    def turn(record: PodRecord) -> tuple[object, ...]:
        # Whole replicas and slices, rather than a part of each.
        pod = record.pod
        together = pod.replica.name if pod.replica else "", pod.ordinal
        return not pod.leader, _is_outsized(record, 1), -pod.priority, together, record.order

    return [
        record
        for role, number in starting.items()
        if number
        for record in sorted(gang.each(Phase.WAITING, role=role.name), key=turn)[:number]
    ]


def _pods_to_come(
    nodes: Nodes, gang: Gang, spec: GangSpec, first: PodRecord, starting: dict[Role, int]
) -> dict[str, _ToCome]:
    """By role."""
    wanted = _staged_pods(gang, first, starting) if any(r.staged for r in spec.roles) else {}
    charges = {
        role: priced(placeholder_for(first.pod, role, each.template), nodes).charge
        for role, each in wanted.items()
    }
    rest = _rest(gang, spec, starting) if spec.min_resources else {}
    for role, each in wanted.items():
        add_to(rest, charges[role], -each.pods)
    rest = {resource: amount for resource, amount in rest.items() if amount > 0}
    left = _MOST_PLACEHOLDERS
    for role, each in wanted.items():
        wanted[role] = each._replace(pods=min(each.pods, left))
        add_to(rest, charges[role], max(each.pods - left, 0))
        left = max(left - each.pods, 0)
    if rest := {resource: amount for resource, amount in rest.items() if amount}:
        wanted[REST] = _ToCome(1, PodTemplate(NOTHING, rest, ANYWHERE))
    return wanted


def _staged_pods(gang: Gang, first: PodRecord, starting: dict[Role, int]) -> dict[str, _ToCome]:
    wanted: dict[str, _ToCome] = {}
    for role, lacking in gang.lacking().items():
        missing = lacking - starting.get(role, 0) if role.staged else 0
        if missing <= 0 or (role.template is None and _is_outsized(first, 1 + role.minimum)):
            continue
        whole = _ToCome(missing, role.template or first.pod.template, role)
        if any(each.slice_size for each in role.topologies):
            wanted |= _by_slice(gang, role, starting.get(role, 0), whole)
        else:
            wanted[role.name or _UNNAMED] = whole
    return wanted


def _by_slice(gang: Gang, role: Role, starting: int, whole: _ToCome) -> dict[str, _ToCome]:
    """The placeholders of each slice have a role of their own, since each has its own domain."""
    size = min(each.slice_size for each in role.topologies if each.slice_size)
    there = (
        *gang.each(*LIVE, Phase.SUCCEEDED, role=role.name),
        *first_members(gang, {role: starting}),
    )
    ordinals = range(role.first_ordinal, role.first_ordinal + role.minimum)
    lacking = Counter(ordinal // size for ordinal in ordinals)
    lacking -= Counter(record.pod.ordinal // size for record in there)
    wanted, left = {}, whole.pods
    for number, missing in lacking.items():
        if pods := min(missing, left):
            wanted[f"{role.name}/{number}"] = whole._replace(pods=pods, ordinal=number * size)
            left -= pods
    return wanted


def _rest(gang: Gang, spec: GangSpec, starting: dict[Role, int]) -> dict[str, Amount]:
    rest = dict(spec.min_resources)
    for record in (*gang.each(*LIVE, Phase.SUCCEEDED), *first_members(gang, starting)):
        add_to(rest, record.pod.charge, -1)
    return rest


def _keep_those_wanted(
    cache: Cache, gang: Gang, role: str, wanted: _ToCome | None
) -> tuple[list[PodRecord], int]:
    """Returns the placeholders whose held room is spare, and how many new ones the role needs."""
    missing, unwanted = wanted.pods if wanted else 0, {}
    for phase in (Phase.HELD, Phase.EXPECTED):
        there, sample = gang.count(phase, role=role), next(gang.each(phase, role=role), None)
        kept = min(there, missing) if sample and wanted and _is_like(sample, wanted.template) else 0
        unwanted[phase] = list(islice(gang.each(phase, role=role), there - kept))
        missing -= kept
    _remove(cache, unwanted[Phase.EXPECTED])
    return unwanted[Phase.HELD], missing


def _remove(cache: Cache, placeholders: list[PodRecord]) -> None:
    for record in placeholders:
        cache.remove(record)


def _is_outsized(record: PodRecord, times: int) -> bool:
    accounts, charge = record.quota.accounts.items(), record.pod.charge
    return any(times * charge.get(r, 0) > level.max for r, a in accounts for level in a.levels)


def _is_like(record: PodRecord, template: PodTemplate) -> bool:
    return record.pod.template == template
