"""When held room ends.

A reservation ends at once when its pods start or go, when its room is taken, or when a better
right needs it. Otherwise it ends when its timer runs out, which is set here:

    Gathering   after as long as its workload had waited, or just after its start time
    Planned     when it is due. If that is far off, sooner, so that it is planned again
    Draining    a little after its victims should have gone. Then it is planned again
    Ready       after 30 s for released pods; `--max-gang-hold` for pods to come; and five minutes
                in all for a job's restarts (`restarts.py`)
"""

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import Gang
from quotagate.engine.cache.pods import Clock
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.queue.holds import LONGEST_HOLD
from quotagate.engine.queue.pending import LATENESS
from quotagate.engine.queue.waiters import Waiter

_SHORTEST_HOLD, _SHORTEST_IN_HOLD_AFTERS = 60, 4
_AFTER_START_TIME = 60
# A plan that must wait long is made again this often, in case something sooner has turned up.
_REPLAN_EVERY = 30
# One that waits by choice, for its victims to end by themselves, is made this many times at most,
# and this far apart: any sooner, the same victims nearly always come out.
_PATIENT_LOOKS, _PATIENT_GAP = 3, 180
# The scheduler backs off for 10 seconds at most.
_TIME_TO_LAND = 30


def length_of_hold(cache: Cache, waiter: Waiter) -> float:
    """As long as it has waited, so that in the end a hold outlasts any pod that passed it."""
    waited = min(cache.now - waiter.stalled_since, LONGEST_HOLD)
    return max(waited, _SHORTEST_IN_HOLD_AFTERS * cache.policy.hold_after, _SHORTEST_HOLD)


def of_start_time(starts_by: float) -> float:
    return starts_by + _AFTER_START_TIME


def of_planned(
    cache: Cache, plan: Nomination, clock: Clock, *, notice: float, notice_ends: float
) -> float:
    wait = plan.due - (clock.planned or cache.now)
    gap = max(wait / _PATIENT_LOOKS, _PATIENT_GAP) if plan.is_patient else _REPLAN_EVERY
    replan = max(cache.now + gap, notice_ends)
    # A new plan may have other victims, and they must have time for their notice.
    return plan.due if plan.due - replan <= max(notice, 1) else replan


def of_draining(cache: Cache, nomination: Nomination, clock: Clock) -> float:
    replan = cache.now + max(cache.now - clock.entitled, _REPLAN_EVERY)
    # A share can be gone when it plans again, and the start time that it was promised with it.
    keeps_a_promise = (
        nomination.tier >= Tier.SHARE and (clock.starts_by or 0) >= nomination.ready_at
    )
    if not (nomination.has_evicted or keeps_a_promise) and replan < nomination.ready_at:
        # It waits for pods that leave anyway, and a quicker way may turn up meanwhile.
        return replan
    # Others may swap it room that comes that much later, and that room may be late too.
    return max(nomination.ready_at, cache.now) + 2 * LATENESS


def of_released_pods(cache: Cache) -> float:
    return cache.now + min(_TIME_TO_LAND, cache.policy.unschedulable_timeout)


def of_pods_to_come(cache: Cache, gang: Gang) -> float | None:
    """None until its first pod has a node. Until then the gang's timeout applies."""
    if gang.spec is None or gang.began is None:
        return None
    return gang.began + min(gang.spec.timeout, cache.policy.max_gang_hold)
