"""Putting an explanation together, from a view of the whole cluster or of one namespace."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from quotagate.api.objects import Json
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Cause, Reason
from quotagate.engine.model.objects import DEFAULT_QUOTA, RESERVED_QUOTAS, Pod
from quotagate.explain import record, room
from quotagate.explain.answer import Explanation, Happening, PlannedEviction, Reclaim
from quotagate.explain.budgets import budget_obstacle
from quotagate.explain.causes import missing_scheduler, pool_conflict
from quotagate.explain.policies import policy_remedies
from quotagate.explain.record import Statement
from quotagate.explain.search import find_remedies
from quotagate.explain.settling import best_statement, settled_waits
from quotagate.explain.subject import Subject, count_states, in_queue_order, state_of
from quotagate.explain.victims import announced_eviction, likely_eviction
from quotagate.planning.scene import Scene
from quotagate.status.quotas import Standings, reported_standings, standings_of
from quotagate.status.tenant import OwnQuota, TenantReport
from quotagate.workloads.model import Owner

_MOST_EVENTS = 10
# No change to a quota helps with these.
_POLICY_REASONS = (Reason.PAUSED, Reason.DRAINING, Reason.MEMBER_AT_MAX)


class Evidence(NamedTuple):
    scene: Scene
    # False if the scene has only one namespace's pods, and perhaps not all quotas.
    is_whole: bool = True
    # By pod UID: what the leader says, and what the scheduler does.
    statements: Mapping[str, Statement] = {}
    scheduler: Mapping[str, Statement] = {}
    # None if they may not be read.
    happenings: Sequence[Happening] | None = ()
    # What the subject's own object says. None if it has none.
    owner: Sequence[str] | None = None
    # What the leader tells the namespace, for somebody who sees no more than that.
    report: TenantReport | None = None
    # By pod UID: when the leader will evict it. None for files, which have no leader.
    notices: Mapping[str, str] | None = None
    # By pod UID: the scheduler that has yet to look at it.
    awaited: Mapping[str, str] = {}

    def standings(self, engine: Engine) -> Standings:
        if self.is_whole:
            return standings_of(engine)
        return reported_standings(self.scene.quotas, self.report)

    def own_quota(self, name: str | None) -> OwnQuota | None:
        own = self.report.quotas if self.report else ()
        return next((quota for quota in own if quota.name == name), None)

    def policies(self, engine: Engine) -> dict[str, Json]:
        if self.is_whole:
            return self.scene.policy_data(engine)
        own = self.report.quotas if self.report else ()
        return {quota.name: quota.policy for quota in own if quota.policy}


def explain(subject: Subject, evidence: Evidence) -> Explanation:
    """Raises InputError if there is no trace of the subject."""
    engine = evidence.scene.engine()
    standings = evidence.standings(engine)
    answer = Explanation(subject.kind.lower(), subject.name, subject.namespace, subject.kind)
    pods = _pods_of(subject, evidence, engine, standings)
    if subject.kind != "Quota":
        snapshot = evidence.scene.snapshot
        owner = snapshot.ownership.owners.get(subject.workload)
        answer.events = _happenings(subject, pods, evidence, answer.notes)
        if not pods and not answer.events and not owner and evidence.owner is None:
            raise subject.not_found(snapshot)
        answer.notes += [*_owner_remarks(owner), *_remarks(pods, evidence, engine)]
        answer.eviction = _planned_eviction(pods, evidence)
        answer.cause = missing_scheduler(pods, evidence.awaited)
    waiting = in_queue_order(pods)
    answer.pods, answer.state = count_states(pods), _state(subject, pods, answer.events)
    if pod := next(iter(waiting or pods), None):
        answer.quota = _quota_of(pod, evidence, engine)
    if subject.kind == "Quota":
        answer.quota, answer.namespace = subject.name, engine.quotas[subject.name].namespace
    if standing := standings.quotas.get(answer.quota or ""):
        answer.path = room.path(standings, standing.spec.name)
        policies = evidence.policies(engine)
        answer.policies = {name: policies[name] for name in answer.path if name in policies}
        answer.figures = standing.columns(sorted(standing.spec.max))
    if waiting:
        answer.pod, answer.asks = waiting[0].key, dict(waiting[0].charge)
    if not evidence.is_whole:
        _from_the_record(answer, next(iter(waiting), None), evidence, engine)
    elif waiting:
        _from_the_engine(answer, waiting[0], evidence, engine, standings)
    elif subject.kind == "Quota" and standing:
        answer.share = room.share(engine, subject.name, standing.spec.max)
        answer.holders = room.holders(engine, standings, subject.name, standing.spec.max)
    return answer


def _pods_of(
    subject: Subject, evidence: Evidence, engine: Engine, standings: Standings
) -> list[Pod]:
    if subject.kind != "Quota":
        snapshot = evidence.scene.snapshot
        return [pod for pod in snapshot.pods if subject.owns(pod, snapshot.ownership)]
    if subject.name not in engine.quotas or subject.name == RESERVED_QUOTAS[0]:
        where = "" if evidence.is_whole else " among those that you may read"
        hint = did_you_mean(subject.name, standings.quotas)
        raise InputError(f"no quota is named {quoted(subject.name)}{where}{hint}")
    return [pod for name in standings.under([subject.name]) for pod in engine.pods(name)]


def _happenings(
    subject: Subject, pods: list[Pod], evidence: Evidence, notes: list[str]
) -> list[Happening]:
    if evidence.happenings is None:
        notes.append("You may not list events here, so evictions are not shown.")
        return []
    own = {pod.name for pod in pods}
    others = {
        p.name for p in evidence.scene.snapshot.pods if p.namespace == subject.namespace
    } - own
    evicted = {
        each.pod: each.time for each in evidence.happenings if each.reason in record.EVICTIONS
    }
    return [
        # Nobody has had the room of an eviction that is only planned.
        replace(each, needed_by=None) if each.reason == record.PLANNED else each
        for each in evidence.happenings
        if each.reason not in record.WAITS
        # The eviction says it all again.
        and not (each.reason == record.PLANNED and each.time <= evicted.get(each.pod, ""))
        and (each.pod in own or (each.pod not in others and subject.may_have_owned(each.pod)))
    ][-_MOST_EVENTS:]


def _planned_eviction(pods: list[Pod], evidence: Evidence) -> PlannedEviction | None:
    if evidence.notices is None:
        return likely_eviction(pods, evidence.scene)
    said = evidence.statements
    waiting = {pod.key: said[pod.uid] for pod in evidence.scene.snapshot.pods if pod.uid in said}
    found = announced_eviction(pods, evidence.notices, evidence.happenings or (), waiting)
    # The leader names no pod of another namespace, but whoever sees them all can work it out.
    if found and not found.needed_by and evidence.is_whole:
        likely = likely_eviction(pods, evidence.scene)
        return replace(found, needed_by=likely.needed_by) if likely else found
    return found


def _owner_remarks(owner: Owner | None) -> Iterable[str]:
    if owner and owner.suspended and owner.mark == Cause.RUN_TIME_LIMIT:
        yield "quotagate has suspended it at its run-time limit. To run it again, resume it."
    elif owner and owner.mark:
        yield "quotagate has suspended it for a reclaim, and resumes it once its pods are gone."
    elif owner and owner.suspended:
        yield "It is suspended."
    if owner and owner.fault:
        yield f"It cannot be read: {owner.fault}"


def _remarks(pods: list[Pod], evidence: Evidence, engine: Engine) -> Iterable[str]:
    if not pods:
        yield from evidence.owner or ()
    if any(state_of(pod) == "Unmanaged" for pod in pods):
        yield "An unmanaged pod never had our gate, so only the scheduler can say why it waits."
    if evidence.is_whole and any(not engine.membership(p.namespace, p.quota).gated for p in pods):
        yield "A pod outside every quota is counted, but never held or evicted."


def _state(subject: Subject, pods: list[Pod], events: list[Happening]) -> str:
    states = count_states(pods)
    if states.keys() <= {"Terminating"} and any(e.reason in record.EVICTIONS for e in events):
        return "Evicted"
    if waiting := in_queue_order(pods):
        return state_of(waiting[0])
    return next(iter(states), "Gone" if subject.kind == "Pod" else "NoPods")


def _quota_of(pod: Pod, evidence: Evidence, engine: Engine) -> str | None:
    bound = engine.membership(pod.namespace, pod.quota).quota
    # It may belong to a quota that the user cannot see.
    return pod.quota or (bound if evidence.is_whole or bound != DEFAULT_QUOTA else None)


def _from_the_record(
    answer: Explanation, pod: Pod | None, evidence: Evidence, engine: Engine
) -> None:
    answer.notes.append(
        "You may not list all pods, nodes and quotas, so this is what quotagate wrote on those "
        "that you can see. With those rights you would also see the arithmetic, who else "
        "holds the room, and the smallest change that helps."
    )
    if pod is None:
        return
    if said := evidence.statements.get(pod.uid):
        answer.reason, answer.message = said.reason, said.message
        if said.reason in record.RECLAIMS:
            answer.reclaim = Reclaim([], said.outlook.evicts_at)
    else:
        answer.notes.append("quotagate has given no reason yet. If this lasts, it may be down.")
    same = [
        each
        for each in evidence.scene.snapshot.pods
        if each.quota == pod.quota or _quota_of(each, evidence, engine) == answer.quota
    ]
    queue = in_queue_order(same)
    answer.place, answer.queue_length = queue.index(pod) + 1, len(queue)
    own = evidence.own_quota(answer.quota)
    if own is None or own.waiting_pods > len(queue):
        answer.notes.append("The place in the queue counts this namespace's pods only.")
    answer.holders = [each for r in sorted(pod.charge) for each in room.largest_pods(same, r)]


def _from_the_engine(
    answer: Explanation, pod: Pod, evidence: Evidence, engine: Engine, standings: Standings
) -> None:
    scene, quota = evidence.scene, engine.quota_of(pod.uid)
    limits = first.limits if (first := engine.why(pod.uid, scene.now)) else ()
    answer.limits = room.binding_limits(standings, limits)
    line = [each.uid for pods in at_once(engine.queue(quota)) for each in pods]
    answer.place, answer.queue_length = line.index(pod.uid) + 1, len(line)
    if not engine.membership(pod.namespace, pod.quota).refusal:
        resources = {limit.resource for limit in limits} or pod.charge.keys()
        answer.share = room.share(engine, quota, resources)
        answer.holders = room.holders_at_limits(engine, standings, limits)
    wait = settled_waits(scene, [pod])[pod.uid]
    said = evidence.statements.get(pod.uid)
    answer.reason, answer.message, _ = best_statement(wait, said)
    if (complaint := evidence.scheduler.get(pod.uid)) and complaint.reason == "Unschedulable":
        answer.notes.append(f"The scheduler says: {complaint.message}")
    if wait and (unpacked := [name for name in wait.fragmented if name not in engine.packed]):
        answer.notes.append(
            f"The nodes have enough free {', '.join(unpacked)} in all, but it is scattered, since "
            "the scheduler spreads pods. To keep whole nodes free as pods come and go, run serve "
            f"with --pack {','.join(unpacked)}."
        )
    if conflict := pool_conflict(scene, pod, engine.quotas.get(quota)):
        answer.cause = conflict
        return
    baseline = scene.outcome()
    victims = sorted(e.pod.key for e in baseline.go if e.for_pod and _is_with(e.for_pod, pod))
    if victims or answer.reason in record.RECLAIMS:
        planned = sorted(each.key for each in wait.victims) if wait else []
        answer.reclaim = Reclaim(planned or victims, said.outlook.evicts_at if said else None)
    if all(each.pod.uid != pod.uid for each in baseline.start):
        answer.changes = [
            *policy_remedies(scene, scene.rulings(engine), pod, answer.path, baseline)
        ]
        if budget := budget_obstacle(scene, pod, baseline, lambda other: _is_with(other, pod)):
            answer.cause = budget.words
            answer.changes.append(budget.remedy)
            if answer.reason == Reason.RECLAIM_DEADLINE:
                answer.notes.append("With no change, the reclaim deadline overrules the budget.")
        elif answer.reclaim and answer.reason in record.RECLAIMS:
            answer.notes.append("No change is needed: it starts once the room is taken back.")
        elif answer.reason not in _POLICY_REASONS:
            answer.changes += find_remedies(scene, pod, limits, baseline, answer.notes.append)
    elif answer.reclaim:
        answer.notes.append("No change is needed: it starts once the room is taken back.")
    elif wait and wait.reason in FOR_LACK_OF_ROOM:
        answer.notes.append("No change is needed: pods that are to go anyway will leave it room.")
    else:
        answer.notes.append(
            "No change is needed: there is room. If it still waits, check that serve runs."
        )


def _is_with(one: Pod, other: Pod) -> bool:
    same_gang = one.gang is not None and (one.namespace, one.gang) == (other.namespace, other.gang)
    return same_gang or one.uid == other.uid
