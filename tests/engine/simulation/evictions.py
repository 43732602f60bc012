"""Each eviction for a waiting workload: its right, notice, rate and choice of victim."""

import math

from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import Stage
from quotagate.engine.model.terms import NO_TERMS
from tests.engine.simulation import brute
from tests.engine.simulation.makers import RESOURCES


class Evictions:
    def __init__(self, seen):
        self._seen = seen
        self._engine = None

    def saw_notices(self, world):
        """After each cycle. A new engine knows nothing of what the old one announced or did."""
        self._follow_restart(world)
        running = [p for p in world.view["pod"].values() if p.node and p.grace_ends is None]
        self._runs_since = {p.uid: self._runs_since.get(p.uid, world.now) for p in running}
        for pod in running:
            since, until = self._told_since(pod, world.now), self._told.get(pod.uid, (0, 0))[1]
            if world.engine.notice(pod.uid):
                self._told[pod.uid] = (since, math.inf)
            elif until == math.inf:
                self._told[pod.uid] = (since, world.now)

    def check(self, world, plain, batch):
        """The first evictions of these pods, all for one owner."""
        self._follow_restart(world)
        owner, policy = batch[0].for_pod, plain.policy
        causes = {eviction.cause for eviction in batch}
        assert policy.reclaim != "off" or Cause.RECLAIMED not in causes, "reclaim is off"
        assert policy.displace or Cause.DISPLACED not in causes, "displacing is off"
        if causes == {Cause.RECLAIMED}:
            self._check_rate(plain, len(batch))
        running = [e.pod for e in batch if e.pod.node and e.pod.grace_ends is None]
        # A plan keeps the times with which it was made, whatever a policy says afterwards.
        if not (world.edits_quotas and world.has_policies):
            for pod in running:
                self._check_times(plain, owner, pod)
        if world.is_calm:
            for pod in running:
                self._check_order(plain, pod, running)

    def check_right(self, plain, owner, piece, left, not_counted):
        """A share reaches quotas above their share. Only a min reaches further."""
        asked = [r for r in plain.resources if plain.taken[owner.quota, r]]

        def is_within(bound, resource):
            taken = plain.taken[owner.quota, resource] - not_counted[resource]
            return taken <= bound(owner.quota, resource)

        self._seen["rights"] += 1
        by_min = any(is_within(plain.minimum, r) for r in asked)
        by_share = plain.policy.reclaim == "share" and any(
            is_within(lambda *key: plain.runtime[key], r)
            and brute.is_above(plain, owner, piece, left, r, lambda *key: plain.runtime[key])
            for r in asked
        )
        assert by_min or by_share, "promise 9: the preemptor had no right to that victim"

    def _follow_restart(self, world):
        if self._engine is not world.engine:
            self._engine, self._reclaims = world.engine, []
            self._runs_since, self._told = {}, {}

    def _told_since(self, pod, now):
        """A notice that is withdrawn for no more than a second still counts."""
        since, until = self._told.get(pod.uid, (now, now))
        return since if now <= until + 1 else now

    def _check_rate(self, plain, count):
        recent = [time for time in self._reclaims if time + 60 > plain.now]
        most = plain.policy.evictions_per_minute
        assert not recent or len(recent) + count <= most, "too many evictions in a minute"
        self._reclaims = recent + [plain.now] * count

    def _check_times(self, plain, owner, pod):
        if protected := _setting(plain, pod, "min_run_time"):
            self._seen["minimum run times"] += 1
            assert pod.since + protected <= plain.now, "a victim had not run its minimum"
        delay = _setting(plain, owner, "reclaim_delay")
        # One that landed during the notice has next to nothing to save.
        if delay and self._runs_since.get(pod.uid, plain.now) + delay < plain.now:
            self._seen["notices"] += 1
            told = self._told_since(pod, plain.now)
            assert told + delay <= plain.now, f"{pod.name} was evicted without its notice"

    def _check_order(self, plain, victim, victims):
        """Against a pod that differed from it in nothing but priority, when it was chosen."""
        chosen_at = self._told_since(victim, plain.now)
        protected = _setting(plain, victim, "min_run_time")
        shielded = {budget.name for budget in plain.budgets}
        for pod in plain.admitted:
            is_free = not (pod in victims or pod in plain.planned or pod.labels["app"] in shielded)
            if is_free and _likeness(pod) == _likeness(victim) and pod.gang is None:
                self._seen["choices of victim"] += 1
                was_there = pod.since + protected < chosen_at
                assert pod.priority >= victim.priority or not was_there, "victims out of order"


def _setting(plain, pod, name):
    terms = (getattr(plain.terms.get(level, NO_TERMS), name) for level in plain.paths[pod.quota])
    return next((each for each in terms if each is not None), getattr(plain.policy, name))


def _likeness(pod):
    size = tuple(pod.requests[resource] for resource in RESOURCES)
    is_running = pod.stage is Stage.RUNNING and pod.grace_ends is None
    return pod.quota, pod.node, size, pod.grace, pod.gang, pod.preemptible, pod.fragile, is_running
