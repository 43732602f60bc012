"""The flat ElasticQuotas of scheduler-plugins, `scheduling.x-k8s.io`."""

from collections.abc import Iterable
from typing import Any

import msgspec

from quotagate.api.objects import Fields
from quotagate.api.quotas.quota import NATIVE_RESOURCES
from quotagate.common.errors import within
from quotagate.engine.model.amounts import Amount, total
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, read_amounts
from quotagate.importers.fields import read

_PARENT = "elastic-quotas"


class _Spec(Fields):
    min: Any = None
    max: Any = None


class _Quota(Fields):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def convert_upstream(sources: Iterable[Source], namespace: str, notes: list[str]) -> list[Draft]:
    """Together they may use the sum of their mins, which a parent quota expresses."""
    drafts: dict[str, Draft] = {}
    for source in sources:
        if source.namespace in drafts:
            notes.append(f"{source.place}: left out; only a namespace's first quota has effect")
            continue
        with within(source.place):
            spec = read(source, _Quota, notes).spec
            bounds = read_amounts("spec.min", spec.min), read_amounts("spec.max", spec.max)
        draft = Draft(source.name, source.namespace, *bounds, namespaces=[source.namespace])
        draft.allowed_namespaces = []
        drafts[source.namespace] = draft
    if not drafts:
        return []
    children = list(drafts.values())
    resources = sorted({name for draft in children for name in (*draft.min, *draft.max)})
    pool = dict.fromkeys(resources, 0) | total(draft.min for draft in children)
    for draft in children:
        _complete(draft, pool, notes)
    notes.append(
        f"the parent quota {_PARENT} holds the sum of the mins, which is all that upstream lends; "
        "raise its max to lend the cluster's other idle room too"
    )
    notes.append("spare room is now shared in proportion to max, not first come, first served")
    return [Draft(_PARENT, namespace, pool, pool, children, is_parent=True)]


def _complete(draft: Draft, pool: dict[str, Amount], notes: list[str]) -> None:
    """Every child's max must name the same resources."""
    limited = bool(draft.max)
    for name, everything in pool.items():
        if name not in draft.max:
            draft.max[name] = 0 if limited and name in NATIVE_RESOURCES else everything
            if not draft.max[name]:
                notes.append(f"{draft.name}: its max of {name} is 0, as it is upstream")
        if draft.min.get(name, 0) > draft.max[name]:
            draft.min[name] = draft.max[name]
            notes.append(f"{draft.name}: its min of {name} is lowered to its max")
