"""The evictions that a plan makes, and what each one says."""

import math
from collections.abc import Iterator

from quotagate.engine.cache.gangs import LIVE
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.fit.request import Request
from quotagate.engine.model.decisions import Cause, Evict, Notice
from quotagate.engine.model.policy import TIME_TO_STOP
from quotagate.engine.preemption.plans import Plan
from quotagate.engine.preemption.victims import Victim


def evict_victims(plan: Plan, evictor: Evictor) -> list[Evict]:
    return [eviction for victim in plan.victims for eviction in _evict(victim, plan, evictor)]


def notice_of(record: PodRecord, plan: Plan, due: float) -> Notice:
    victim = next(victim for victim in plan.victims if record in victim.records)
    eviction = _eviction(record, plan.request, victim)
    return Notice(due, eviction.cause, eviction.message, eviction.for_pod)


def _evict(victim: Victim, plan: Plan, evictor: Evictor) -> Iterator[Evict]:
    cache, timing = plan.request.cache, plan.timing
    pods = [record for record in victim.records if not record.placeholder]
    gangs = cache.gangs.group(pods[0].gang_key or "") if victim.candidate.whole_gang else []
    is_whole = sum(gang.count(*LIVE) for gang in gangs) == len(pods)
    for record in victim.records:
        if record.placeholder:
            cache.remove(record)
            continue
        eviction = _eviction(record, plan.request, victim)._replace(whole=is_whole)
        if timing.forced_at is not None:
            left, pod = max(math.floor(timing.horizon - cache.now), TIME_TO_STOP), record.pod
            is_slow = (pod.grace_ends or cache.now + pod.grace) > cache.now + left
            force = timing.forced_at <= cache.now and not record.quota.keeps_budgets
            eviction = eviction._replace(grace=left if is_slow else None, force=force)
        yield evictor.evict(record, eviction, insist=bool(gangs), is_reclaim=plan.is_reclaim)


def _eviction(record: PodRecord, preemptor: Request, victim: Victim) -> Evict:
    first, quota = preemptor.first, record.quota.name
    is_for_pod = not first.placeholder
    message = f"Evicted to make room for {f'pod {first.pod.key}' if is_for_pod else first.pod.name}"
    cause = Cause.DISPLACED if victim.candidate.own else Cause.RECLAIMED
    if victim.candidate.own:
        message += f", whose priority {first.pod.priority} in the same quota is above its own"
    elif victim.candidate.trespasser:
        message += f": its node is in the pool of quota {preemptor.quota.name}"
    elif not victim.candidate.holds_devices and preemptor.first.holds_devices:
        message += (
            f": quota {preemptor.quota.name} needs the node for its devices, and no min of quota "
            f"{quota} covers this pod"
        )
    elif victim.candidate.preference.ground.only_above_min:
        message += (
            f": quota {preemptor.quota.name} is within its min, and quota {quota} is above its own"
        )
    else:
        message += f": quota {preemptor.quota.name} takes back what quota {quota} borrowed"
    return Evict(record.pod, quota, cause, message, first.pod if is_for_pod else None)
