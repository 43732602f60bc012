"""No promised start time is missed while its assumptions hold."""

from quotagate.engine.model.decisions import Binds, Cause, Reason, ReservationState
from quotagate.engine.model.objects import Stage
from tests.engine.simulation.held import gathering, holds_against
from tests.engine.simulation.makers import RESOURCES


class StartTimes:
    """Those behind the first in a quota assume more, and test_start_times.py checks them."""

    def __init__(self, seen, winners):
        # Both are the judge's, which keeps them current.
        self.seen, self._winners = seen, winners
        # By UID: the pod, its time, and whether that assumes that the cluster has room.
        self._promised = {}
        self._done = set()
        # By UID: the pods that had a hold before it, and the pods that it must be near.
        self._older, self._partners = {}, {}
        # By UID: how many pods the time was for.
        self._sizes = {}
        # By UID: those that have had a plan since.
        self._had_a_plan = set()

    def saw_rest(self, world):
        if not (world.has_policies and world.is_calm and world.now < world.watched_from):
            return
        rows = world.engine.reservations()
        for row in gathering(rows):
            pod = row.pods[0].pod
            if row.starts_by and pod.uid not in self._done:
                self.seen["start times"] += 1
                self._done.add(pod.uid)
                self._promised[pod.uid] = (pod, row.starts_by, row.binds is Binds.OWN_QUEUE)
                older = gathering(rows)[: gathering(rows).index(row)]
                self._older[pod.uid] = [each.pods[0].pod for each in older]
                self._sizes[pod.uid] = len(row.pods)
                self._partners[pod.uid] = world.plain(true=True).partners_of(pod)
        for uid, (pod, starts_by, is_local) in list(self._promised.items()):
            # Its queue priority may have changed since.
            pod = world.truth["pod"].get(uid, pod)
            self._promised[uid] = (pod, starts_by, is_local)
            is_waiting = uid in world.truth["pod"] and world.truth["pod"][uid].stage is Stage.GATED
            if not is_waiting or _is_overtaken(world, rows, pod, is_local):
                del self._promised[uid]
            elif self._has_lost_a_partner(world, pod):
                self.seen["excused: a start time rested on a partner that was ended"] += 1
                del self._promised[uid]
            elif len(world.plain().unit_of(pod) or ()) > self._sizes[uid]:
                self.seen["excused: a start time was for a gang that has since lost members"] += 1
                del self._promised[uid]
            elif self._has_lost_its_plan_with_its_share(world, rows, pod):
                self.seen["excused: a start time was given up for a plan, and its share fell"] += 1
                del self._promised[uid]
            else:
                assert world.now < starts_by, f"{pod.name} missed its start"

    def _has_lost_its_plan_with_its_share(self, world, rows, pod):
        own = [row.state for row in rows if any(each.pod.uid == pod.uid for each in row.pods)]
        if ReservationState.PLANNED in own:
            self._had_a_plan.add(pod.uid)
        elif pod.uid in self._had_a_plan and pod.uid not in self._winners:
            plain = world.plain()
            return pod not in plain.held and not plain.within_share(plain.unit_of(pod) or [pod])
        return False

    def _has_lost_a_partner(self, world, pod):
        """Not to a run-time limit, which the engine can foresee."""
        limited = {e.pod.uid for e in world.judge.evictions if e.cause is Cause.RUN_TIME_LIMIT}
        return self._partners[pod.uid] - world.plain(true=True).partners_of(pod) - limited

    def saw_start(self, plain, started):
        """A start time assumes that nothing with a better right takes the room."""
        for uid, (pod, time, is_local) in list(self._promised.items()):
            is_under_way = len(plain.gang_of(started)) > 1 and started.gang != pod.gang
            # An older hold that loses its room takes that of a younger one.
            is_better = _has_a_better_right(plain, started, pod, time, is_local) or any(
                started.labels["app"] == older.labels["app"]
                or _has_a_better_right(plain, started, older, time)
                for older in self._older[uid]
            )
            if is_better or is_under_way or started.uid in self._winners:
                del self._promised[uid]


def _has_a_better_right(plain, started, pod, time, is_local=False):
    if started.quota == pod.quota:
        return plain.is_ahead(started, pod)
    # Its quota's leaving pods would not have counted against it by the promised time.
    gone = [p for p in plain.admitted if plain.is_leaving(p) and _ends_by(plain, p, time)]
    later, flavor = plain.without(gone + plain.replaced_by(started)), plain.flavor_of(started)
    asks = [r for r in plain.asks([started]) if r in RESOURCES]
    return (
        is_local
        or later.without([started]).has_devices_within_min([started], flavor)
        or all(later.used[started.quota, r] <= plain.share(started.quota, r) for r in asks)
    )


def _ends_by(plain, pod, time):
    return (pod.grace_ends or plain.now + pod.grace) <= time


def _is_overtaken(world, rows, pod, is_local):
    """Room may also be held for a better right that has yet to start."""
    plain, wait = world.plain(), world.engine.why(pod.uid, world.now)
    others = [row for row in rows if all(each.pod.uid != pod.uid for each in row.pods)]
    return (
        any(row.state is not ReservationState.GATHERING for row in others)
        # A pod that is released already takes whatever node it finds.
        or any(other.node is None for other in plain.admitted)
        # Where only its own max was in the way, nothing was promised of the cluster's room.
        or (is_local and (wait.reason is not Reason.AT_MAX or not any(plain.seatings([pod]))))
        or wait.reason is Reason.GANG_INCOMPLETE
        or holds_against(plain, rows, [pod])[0]
    )
