"""The workloads that wait. A request costs its page, plus one paced walk."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from quotagate.engine.model.amounts import add_to
from quotagate.engine.model.objects import Pod
from quotagate.kube.objects import Json
from quotagate.planning.ownership import name_of
from quotagate.service import clock
from quotagate.service.dashboard.paging import page_of
from quotagate.service.dashboard.scope import Scope
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.shadow.wording import hypothetical
from quotagate.service.tasks import Pacer
from quotagate.workloads.names import WorkloadName, stands_alone, workload_of

_PODS_NAMED = 3


@dataclass(slots=True)
class _Row:
    """A workload's waiting pods, or pods without an owner that wait for one reason."""

    quota: str
    pods: list[Pod] = field(default_factory=list)


async def waiting_counts(view: ClusterView) -> dict[str, int]:
    counts, pacer = {}, Pacer()
    for name in view.quota_names():
        if count := sum(map(len, view.books.engine.waiting_groups(name))):
            counts[name] = count
        await pacer.breathe()
    return counts


async def waiting(view: ClusterView, scope: Scope, offset: int, role: str) -> Json:
    rows, pacer = list[_Row](), Pacer()
    for quota in sorted(await waiting_counts(view)):
        if (search := scope.rest(view.books.engine, quota)) is not None:
            rows += await _rows(view, quota, search, pacer)
    shown, page = page_of(rows, offset)
    described = [await _describe(view, row, role, pacer) for row in shown]
    return page | {"rows": list(filter(None, described))}


async def _rows(view: ClusterView, quota: str, search: str, pacer: Pacer) -> list[_Row]:
    engine, rows = view.books.engine, dict[Hashable, _Row]()
    for number, group in enumerate([list(each) for each in engine.waiting_groups(quota)]):
        for pod in filter(None, map(engine.pod, group)):
            workload = _workload(view, pod)
            if not search or search in pod.key or search in str(workload).lower():
                key = number if stands_alone(pod) else workload
                rows.setdefault(key, _Row(quota)).pods.append(pod)
            await pacer.breathe()
    return sorted(rows.values(), key=lambda row: _order(row.pods[0]))


def _order(pod: Pod) -> tuple[int, float]:
    return -pod.priority, _since(pod)


def _workload(view: ClusterView, pod: Pod) -> WorkloadName:
    owner = view.owners.top(pod.uid)
    return name_of(owner) if owner else workload_of(pod)


def _since(pod: Pod) -> float:
    return pod.queued_at or pod.created


async def _describe(view: ClusterView, row: _Row, role: str, pacer: Pacer) -> Json | None:
    first, asks = row.pods[0], dict[str, int]()
    since = _since(first)
    for pod in row.pods:
        add_to(asks, pod.charge)
        since = min(since, _since(pod))
        await pacer.breathe()
    wait = view.books.engine.why(first.uid, clock.now())
    if wait is None:
        return None
    if role == "shadow":
        wait = hypothetical(wait)
    # Only the leader knows its plans, but it writes them on the pod.
    said = (view.pods.statements.get(first.uid) if role == "follower" else None) or wait
    return {
        "quota": row.quota,
        "workload": None if stands_alone(first) else str(_workload(view, first)),
        "count": len(row.pods),
        "pods": [pod.key for pod in row.pods[:_PODS_NAMED]],
        "asks": {name: amount for name, amount in sorted(asks.items()) if amount},
        "since": since,
        "starts_by": wait.starts_by,
        "reason": said.reason,
        "message": said.message,
    }
