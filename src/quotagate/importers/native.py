"""Kubernetes' own ResourceQuotas."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from quotagate.api.objects import Fields, Json
from quotagate.api.quotas.quota import is_pod_resource
from quotagate.common.errors import within
from quotagate.engine.model.amounts import Amount
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, read_amounts, tighter
from quotagate.importers.fields import read


class _Spec(Fields):
    hard: Json = msgspec.field(default_factory=dict)
    scopes: Any = None
    scope_selector: Any = None


class _Quota(Fields):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def convert_native(
    sources: Iterable[Source], governed: Collection[str], notes: list[str]
) -> list[Draft]:
    """One quota a namespace, unless another quota in the input governs that namespace."""
    drafts: dict[str, Draft] = {}
    for source in sources:
        with within(source.place):
            spec = read(source, _Quota, notes).spec
            limits = _request_limits(spec.hard)
        if any(map(_counts_pods, spec.hard)):
            notes.append(
                f"{source.place}: a ResourceQuota counts gated pods, so it blocks queueing and "
                "borrowing; once the ElasticQuota is applied, remove its limits on pods and their "
                "resources"
            )
        if source.namespace in governed:
            notes.append(f"{source.place}: left out; another quota governs its namespace")
            continue
        if spec.scopes or spec.scope_selector:
            notes.append(f"{source.place}: left out; scopes have no equivalent")
            continue
        if others := sorted(key for key in spec.hard if not _requested(key)):
            notes.append(f"{source.place}: no equivalent for {', '.join(others)}")
        if limits:
            name = source.namespace
            draft = drafts.setdefault(name, Draft(name, name, namespaces=[name]))
            draft.allowed_namespaces = []
            draft.min = draft.max = tighter(draft.max, limits)
    if drafts:
        notes.append("each hard limit became both min and max; raise a max to let a team borrow")
    return list(drafts.values())


def _request_limits(hard: Json) -> dict[str, Amount]:
    limits: dict[str, Amount] = {}
    for key, quantity in hard.items():
        if resource := _requested(key):
            limits = tighter(limits, read_amounts("spec.hard", {resource: quantity}))
    return limits


def _requested(key: str) -> str | None:
    """The resource whose requests this key limits, if it does."""
    resource = key.removeprefix("requests.")
    return resource if is_pod_resource(resource) and (resource != key or "/" not in key) else None


def _counts_pods(key: str) -> bool:
    return bool(_requested(key)) or key.startswith("limits.") or key in ("pods", "count/pods")
