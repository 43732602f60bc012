"""Held room. Which nodes it is on is the engine's choice. The rest is worked out here: who has a
right to it, how much it is, and for how long."""

from collections import Counter

from quotagate.engine.model.decisions import Binds, ReservationState
from tests.engine.simulation import scheduler

DAY = 24 * 3600
# A node is kept for this long for a released pod, and room for victims that are late.
_BRIEFLY = 30


def gathering(rows):
    return [row for row in rows if row.state is ReservationState.GATHERING]


def holds_against(plain, rows, unit):
    """The holds that bind the workload in any case, and those that bind it if it borrows."""
    uids = {pod.uid for pod in unit}
    others = [row for row in gathering(rows) if uids.isdisjoint(p.pod.uid for p in row.pods)]
    own = [row for row in others if any(plain.is_ahead(p.pod, unit[0]) for p in row.pods)]
    rest = [row for row in others if row.binds is Binds.BORROWERS and row not in own]
    return own, rest


def beside(plain, holds):
    """The books with that room taken."""
    flavors = {each.pod.uid: f for row in holds for each in row.pods for f in each.flavors}
    return plain.without((), held=pods_of(holds), flavors=flavors)


def _key(row):
    return row.state, row.pods[0].pod.uid


def pods_of(rows):
    return [(each.pod, each.node) for row in rows for each in row.pods]


class HeldRoom:
    def __init__(self, seen):
        self._seen = seen
        self._engine = None

    def saw_cycle(self, world):
        if self._engine is not world.engine:
            self._engine, self._since, self._first_wait = world.engine, {}, {}
        if self._since:
            # One that has ended and comes back is a new one.
            keys = set(map(_key, world.engine.reservations()))
            self._since = {key: since for key, since in self._since.items() if key in keys}
        for pod in world.view["pod"].values():
            if pod.node is None:
                self._first_wait.setdefault(pod.quota, world.told_at[pod.uid])

    def check(self, world, plain, rows):
        """At rest."""
        keys = list(map(_key, rows))
        self._since = {key: self._since.get(key, world.now) for key in keys}
        checks = {
            ReservationState.GATHERING: self._check_gathering,
            ReservationState.PLANNED: self._check_planned,
            ReservationState.DRAINING: self._check_draining,
            ReservationState.READY: self._check_ready,
        }
        for key, row in zip(keys, rows, strict=True):
            self._seen[f"{row.state} reservations"] += 1
            for each in row.pods:
                is_there = each.is_placeholder or each.pod == world.view["pod"].get(each.pod.uid)
                assert is_there and each.pod.node is None, "room is held for a pod that needs none"
            checks[row.state](world, plain, row, world.now - self._since[key])
        holders = Counter(row.pods[0].quota for row in gathering(rows))
        assert max(holders.values(), default=0) <= 1, "a quota has two holds"
        noticed = {pod.uid for row in rows for pod in row.victims}
        assert plain.decided.noticed <= noticed, "a victim has notice, and no room is held for it"
        self._check_pods_to_come(plain)

    def _check_gathering(self, world, plain, row, age):
        waited = world.now - self._first_wait.get(row.pods[0].quota, world.now)
        has_a_right = waited >= plain.policy.hold_after or world.has_policies
        assert has_a_right, "room is held before --hold-after"
        assert age <= DAY or row.starts_by, "promise 4: a hold has lasted for over a day"

    def _check_planned(self, world, plain, row, age):
        victims = [pod for pod in row.victims if pod.uid in world.view["pod"]]
        assert all(pod.uid in plain.decided.noticed for pod in victims), "a victim has no notice"
        assert row.victims or plain.planned, "room is held for a plan that has no victims"

    def _check_draining(self, world, plain, row, age):
        is_draining = any(plain.is_leaving(pod) for pod, _ in plain.on_nodes)
        is_late = world.now - world.last_ended > 2 * _BRIEFLY and age > 3 * _BRIEFLY
        assert is_draining or not is_late, "promise 4: room is held, and no pod is leaving"

    def _check_ready(self, world, plain, row, age):
        first = row.pods[0]
        if not first.is_placeholder:
            assert age <= _BRIEFLY, "promise 4: a node is kept for a pod that does not land"
        elif not first.pod.namespace:
            _check_window(plain, row)
        elif leader := next((p for p in plain.gang_of(first.pod) if p.leader and p.node), None):
            most = min(leader.gang_spec.timeout, plain.policy.max_gang_hold)
            assert world.now <= leader.since + most, (
                "promise 4: room is held for pods that never come"
            )

    def _check_pods_to_come(self, plain):
        for gang, count in Counter(pod.gang for pod in plain.expected if pod.gang).items():
            members = [p for p in plain.pods if p.gang == gang and p.grace_ends is None]
            assert members, "a gang that has no pods has stand-ins"
            workers = sum(not pod.leader and plain.is_admitted(pod) for pod in members)
            assert count <= members[0].gang_spec.min_members - 1 - workers, "too many stand-ins"


def _check_window(plain, row):
    quota = row.pods[0].quota
    assert plain.terms_of(quota)[0].calls_in_loans, "nodes are reserved for a closed window"
    free = sum(
        plain.nodes[node].allocatable["gpu"]
        - scheduler.taken_by([pod for pod, name in plain.on_nodes if name == node])["gpu"]
        for node in {each.node for each in row.pods}
    )
    staying = plain.used - plain.sums(filter(plain.is_leaving, plain.admitted))
    idle = plain.kept(quota, "gpu") - staying[quota, "gpu"]
    assert free <= max(idle, 0), "promise 4: a window has more nodes than its min"
