"""PodDisruptionBudgets."""

import re
from collections.abc import Iterable

import msgspec

from quotagate.api.objects import Fields, Json, Metadata, typed
from quotagate.api.pods.placement import LabelSelector
from quotagate.common.errors import InputError, quoted, within
from quotagate.engine.model.objects import DisruptionBudget, Pod, Stage
from quotagate.engine.model.selectors import Requirement, Selector, selects

_NO_POD: Selector = (Requirement("", "In"),)


class _Spec(Fields):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class _Status(Fields):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0


class _Budget(Fields):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def read_budget(manifest: Json, pods: Iterable[Pod] = ()) -> DisruptionBudget:
    """A budget with no status, as in a file, allows what it would among its namespace's `pods`."""
    budget = typed(manifest, _Budget)
    with within("spec.selector"):
        selector = budget.spec.selector.selector() if budget.spec.selector else _NO_POD
    allowed = budget.status.disruptions_allowed
    if allowed is None:
        allowed = _allowed(budget.spec, [pod for pod in pods if selects(selector, pod.labels)])
    status, metadata = budget.status, budget.metadata
    # By default a pod that is not Ready is let go only while the others meet the budget.
    is_met = status.current_healthy >= status.desired_healthy > 0
    lets_unready_go = is_met or budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    return DisruptionBudget(
        metadata.namespace, metadata.name, selector, max(allowed, 0), lets_unready_go
    )


def _allowed(spec: _Spec, pods: list[Pod]) -> int:
    healthy = sum(pod.stage is Stage.RUNNING and pod.ready and not pod.grace_ends for pod in pods)
    if spec.max_unavailable is not None:
        with within("spec.maxUnavailable"):
            return healthy - len(pods) + _count(spec.max_unavailable, len(pods))
    with within("spec.minAvailable"):
        return healthy - _count(spec.min_available or 0, len(pods))


def _count(value: int | str, pods: int) -> int:
    if isinstance(value, int):
        return value
    if not re.fullmatch(r"[0-9]{1,3}%", value):
        raise InputError(f"{quoted(value)} is neither a number nor a percentage")
    return -(-int(value[:-1]) * pods // 100)
