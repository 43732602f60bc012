"""KAI Scheduler's Queues."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from quotagate.api import keys
from quotagate.api.gpus.table import GPU
from quotagate.api.objects import Fields
from quotagate.common.durations import format_duration, parse_duration
from quotagate.common.errors import InputError, within
from quotagate.common.quantities import ONE, parse_nanos, to_amount
from quotagate.engine.model.amounts import Amount
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft
from quotagate.importers.fields import listed, read
from quotagate.importers.trees import complete, link, open_to_all, weights

_UNLIMITED = -ONE
# KAI's name, ours, and how many of our units are one of KAI's: millicores, megabytes and GPUs.
_RESOURCES = (("cpu", "cpu", 1), ("memory", "memory", 10**6), ("gpu", GPU, 1))
_INSTEAD = {
    "priority": "spare room is shared by weight alone",
    "displayName": "a quota has only its name",
}


class _Share(Fields):
    quota: Any = 0
    limit: Any = 0
    over_quota_weight: Any = 0


class _Resources(Fields):
    cpu: _Share | None = None
    memory: _Share | None = None
    gpu: _Share | None = None


class _Spec(Fields):
    parent_queue: str = ""
    resources: _Resources = msgspec.field(default_factory=_Resources)
    reclaim_min_runtime: str = "0s"
    preempt_min_runtime: str = "0s"


class _Queue(Fields):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def convert_kai(sources: Sequence[Source], namespace: str, notes: list[str]) -> list[Draft]:
    if not sources:
        return []
    specs = []
    for source in sources:
        with within(source.place):
            specs.append(read(source, _Queue, notes, _INSTEAD).spec)
    stated = [r for r in _RESOURCES if any(getattr(spec.resources, r[0]) for spec in specs)]
    governed = [r for r in stated if not all(_is_free(getattr(s.resources, r[0])) for s in specs)]
    parents = {s.name: spec.parent_queue for s, spec in zip(sources, specs, strict=True)}
    drafts, shares = {}, {}
    for source, spec in zip(sources, specs, strict=True):
        drafts[source.name] = draft = Draft(source.name, namespace)
        shares[source.name] = weight = dict[str, Amount]()
        with within(source.place):
            said = list(_min_run_time(draft, spec))
            for theirs, ours, unit in governed:
                share = getattr(spec.resources, theirs) or _Share()
                with within(f"spec.resources.{theirs}"):
                    said += (f"{theirs}: {note}" for note in _bound(draft, share, ours, unit))
                    weight |= weights(_number(share, "over_quota_weight"), [ours])
        notes += (f"{source.place}: {note}" for note in said)
    tops = link(drafts, {name: parent for name, parent in parents.items() if parent}, notes)
    complete(tops, "KAI", notes)
    for source, spec in zip(sources, specs, strict=True):
        free = (getattr(spec.resources, r[0]) for r in stated if r not in governed)
        if any(str(share.over_quota_weight) not in ("0", "1", "1.0") for share in free):
            notes.append(f"{source.place}: overQuotaWeight is left out where no queue has a bound")
    for name, draft in drafts.items():
        draft.weight = {r: shares[name].get(r, n) for r, n in draft.weight.items()}
    if unstated := [r[0] for r in _RESOURCES if r not in stated]:
        notes.append(
            f"no queue sets {listed(unstated)}: KAI then allows none, quotagate any amount"
        )
    open_to_all(tops, "KAI", notes)
    notes += (
        f"a pod names its quota in the label {keys.QUOTA_NAME}, in place of kai.scheduler/queue",
        "KAI never evicts a pod of priority 100 or more; for that, label the pod "
        f'{keys.PREEMPTIBLE}: "false"',
    )
    return tops


def _is_free(share: _Share | None) -> bool:
    return share is not None and {str(share.quota), str(share.limit)} <= {"-1", "-1.0"}


def _number(share: _Share, field: str) -> int:
    with within(share.__struct_encode_fields__[share.__struct_fields__.index(field)]):
        nanos = parse_nanos(value := getattr(share, field))
        if str(value)[-1].isalpha():
            raise InputError(f"KAI takes a plain number here, not {value}")
        if nanos < 0 and nanos != _UNLIMITED:
            raise InputError(f"{value} is below zero, and only -1 means no limit")
    return nanos


def _bound(draft: Draft, share: _Share, resource: str, unit: int) -> Iterator[str]:
    """Sets the min and max, and yields what is lost."""
    quota, limit = _number(share, "quota"), _number(share, "limit")
    if not limit:
        limit = quota
        here = "it is not limited" if quota == _UNLIMITED else "its max is its min"
        yield f"it has no limit, so KAI starts no pod that asks for it; here {here}"
    if quota == _UNLIMITED:
        quota = limit
    if quota == _UNLIMITED:
        yield "a quota of -1 has no equivalent: its min is its children's, or 0"
    else:
        draft.min[resource] = _amount(quota * unit, resource)
    if limit != _UNLIMITED:
        draft.max[resource] = _amount(limit * unit, resource)
    if limit != quota and not _number(share, "over_quota_weight"):
        yield "an overQuotaWeight of 0 has no equivalent: it borrows, with the least weight"


def _amount(nanos: int, resource: str) -> Amount:
    """A GPU keeps its fraction. `nanos` counts our own units."""
    return to_amount(GPU, nanos) if resource == GPU else nanos // ONE


def _min_run_time(draft: Draft, spec: _Spec) -> Iterator[str]:
    with within("spec.reclaimMinRuntime"):
        reclaim = parse_duration(spec.reclaim_min_runtime)
    with within("spec.preemptMinRuntime"):
        preempt = parse_duration(spec.preempt_min_runtime)
    if longer := max(reclaim, preempt):
        draft.policy["minRunTime"] = format_duration(longer)
    if reclaim != preempt:
        yield "reclaimMinRuntime and preemptMinRuntime become one minRunTime, the longer of them"
