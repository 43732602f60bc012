"""The workloads that wait, quota by quota, in the order in which they are tried."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from quotagate.api.objects import Json
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amounts, total
from quotagate.engine.model.objects import DEFAULT_QUOTA, Pod
from quotagate.engine.model.wording import instant
from quotagate.explain.inquiry import Evidence
from quotagate.explain.record import UNSAID
from quotagate.explain.settling import best_statement, settled_engine
from quotagate.explain.subject import in_queue_order
from quotagate.planning.scene import Scene
from quotagate.status.tenant import LONGEST_QUEUE
from quotagate.workloads.names import WorkloadName


class Queued(NamedTuple):
    quota: str
    # Of its first pod. A gang takes one place, and so does each pod outside a gang.
    # None if other namespaces wait there too, and the leader has not told this one.
    place: int | None
    workload: WorkloadName
    # Those that wait, and their sum.
    pods: int
    asks: Amounts
    # 0 if its pods do not say.
    since: float
    reason: str
    message: str
    starts_by: str | None

    def as_data(self) -> Json:
        fields = self._asdict() | {"since": instant(self.since) if self.since else None}
        del fields["workload"]
        return self.workload._asdict() | fields


@dataclass
class _Line:
    quota: str
    place: int | None
    workload: WorkloadName
    pods: list[Pod] = field(default_factory=list)


def queues(
    evidence: Evidence, quota: str | None, namespace: str | None, *, must_exist: bool = True
) -> list[Queued]:
    """Of a quota and those under it, or of all. Raises InputError if there is no such quota."""
    scene = evidence.scene
    # The order is that before any decision: a copy lacks the leader's holds, and may release more.
    engine = scene.engine()
    settled = settled_engine(scene) if evidence.is_whole else None
    chosen = set(evidence.standings(engine).under([quota])) if quota else None
    found: list[Queued] = []
    for name, pods in sorted(_by_quota(scene, engine).items()):
        if chosen is None or name in chosen:
            found += _described(_lines(evidence, engine, name, pods), evidence, settled)
    if quota and must_exist and not found and quota not in engine.quotas:
        hint = did_you_mean(quota, engine.quotas)
        raise InputError(f"no quota that you can see is named {quoted(quota)}{hint}")
    return [each for each in found if namespace in (None, each.workload.namespace)]


def _by_quota(scene: Scene, engine: Engine) -> dict[str, list[Pod]]:
    by_quota = defaultdict(list)
    for pod in in_queue_order(scene.snapshot.pods):
        charged = engine.quota_of(pod.uid)
        # Its label may name a quota that does not exist, or that the user cannot see.
        by_quota[pod.quota if pod.quota and charged == DEFAULT_QUOTA else charged].append(pod)
    return by_quota


def _lines(evidence: Evidence, engine: Engine, quota: str, pods: list[Pod]) -> list[_Line]:
    scene = evidence.scene
    if evidence.is_whole:
        order = at_once(engine.queue(engine.quota_of(pods[0].uid)))
        ranks = {pod.uid: rank for rank, each in enumerate(order) for pod in each}
        pods = sorted(pods, key=lambda pod: ranks.get(pod.uid, len(order)))
    lines: dict[WorkloadName, _Line] = {}
    places: dict[object, int] = {}
    for pod in pods:
        unit = (pod.namespace, pod.gang) if pod.gang else pod.uid
        place, workload = (
            places.setdefault(unit, len(places) + 1),
            scene.snapshot.ownership.top(pod),
        )
        lines.setdefault(workload, _Line(quota, place, workload)).pods.append(pod)
    own = evidence.own_quota(quota)
    if own and (own.places or own.waiting_pods > max(LONGEST_QUEUE, len(pods))):
        for line in lines.values():
            line.place = own.place_of(line.pods)
    return sorted(lines.values(), key=lambda line: line.place or math.inf)


def _described(lines: list[_Line], evidence: Evidence, settled: Engine | None) -> Iterator[Queued]:
    for line in lines:
        said = evidence.statements.get(line.pods[0].uid)
        statement = said or UNSAID
        if settled:
            statement = best_statement(settled.why(line.pods[0].uid, evidence.scene.now), said)
        asks = total(pod.charge for pod in line.pods)
        yield Queued(
            line.quota,
            line.place,
            line.workload,
            len(line.pods),
            {resource: asks[resource] for resource in sorted(asks) if asks[resource]},
            min(pod.queued_at or pod.created for pod in line.pods),
            statement.reason,
            statement.message,
            statement.outlook.starts_by,
        )
