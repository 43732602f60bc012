"""Each eviction for a waiting workload: its notice, its time, its rate and the choice of victim."""

import math

from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import Stage
from tests.engine.simulation.makers import RESOURCES

FOR_A_POD = (Cause.RECLAIMED, Cause.DISPLACED, Cause.MOVED)
_HOUR = 3600
# A pod whose eviction the API server has refused is no victim for this long.
_LEFT_ALONE = 30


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
            notice = world.engine.notice(pod.uid)
            if notice and notice.cause in FOR_A_POD:
                self._told[pod.uid] = (since, math.inf)
                if world.is_calm and since > world.edited_at:
                    self._check_wait_is_bounded(world, notice)
            elif until == math.inf:
                self._told[pod.uid] = (since, world.now)

    def check(self, world, plain, batch):
        """The first evictions of these pods, all for one owner."""
        self._follow_restart(world)
        owner, policy = batch[0].for_pod, plain.policy
        causes = {eviction.cause for eviction in batch}
        assert policy.reclaim != "off" or Cause.RECLAIMED not in causes, "reclaim is off"
        assert policy.displace or Cause.DISPLACED not in causes, "displacing is off"
        if causes in ({Cause.RECLAIMED}, {Cause.MOVED}):
            self._check_rate(plain, len(batch))
        running = [e.pod for e in batch if e.pod.node and e.pod.grace_ends is None]
        # A plan keeps the times with which it was made, whatever a policy says afterwards.
        is_current = all(self._told_since(pod, plain.now) > world.edited_at for pod in running)
        self._seen[
            "excused: its notice began before a policy or quota was edited"
        ] += not is_current
        if is_current:
            for pod in running:
                self._check_times(plain, owner, pod)
        if world.is_calm and Cause.MOVED not in causes:
            if is_current:
                self._check_patience(plain, owner, running)
            # Rule 10: once it has won room and lost it, other winners may be out of its reach.
            spared = world.judge.winning_pods if world.judge.has_lost(owner) else ()
            for pod in running:
                self._check_order(world, plain, pod, spared)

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
        if protected := plain.setting(pod.quota, "min_run_time"):
            self._seen["minimum run times"] += 1
            assert pod.since + protected <= plain.now, "a victim had not run its minimum"
        delay = plain.setting(owner.quota, "reclaim_delay")
        # One that landed during the notice has next to nothing to save.
        if delay and self._runs_since.get(pod.uid, plain.now) + delay < plain.now:
            self._seen["notices"] += 1
            told = self._told_since(pod, plain.now)
            assert told + delay <= plain.now, f"{pod.name} was evicted without its notice"

    def _check_patience(self, plain, owner, victims):
        """A share alone does not take hours of work at the first notice."""
        gpus, delay = owner.charge["gpu"], plain.setting(owner.quota, "reclaim_delay")
        # With no min of GPUs that could cover it, no min of cores gives it a better right.
        by_min = plain.minimum(owner.quota, "gpu") >= gpus
        if by_min or owner.gang or not (gpus and delay):
            return
        old = [p for p in victims if p.quota != owner.quota and p.since + 4 * _HOUR < plain.now]
        if any(pod.charge["gpu"] >= gpus for pod in old):
            self._seen["patient plans"] += 1
            assert plain.now >= owner.created + 3 * delay, "hours of work went with no patience"

    def _check_wait_is_bounded(self, world, notice):
        policy = world.policy
        if policy.evictions_per_minute > 100:
            longest = max(policy.max_patience, policy.reclaim_deadline or 0)
            assert notice.at <= world.now + longest, "a plan waits for longer than --max-patience"

    def _check_order(self, world, plain, victim, spared):
        """Against a pod that differed from it in nothing but priority, when it was chosen."""
        chosen_at = self._told_since(victim, plain.now)
        protected = plain.setting(victim.quota, "min_run_time")
        shielded = {budget.name for budget in plain.budgets}
        has_rules = (
            victim.gang or victim.shared_claims or any(p.placement.peers for p in plain.pods)
        )
        for pod in plain.admitted:
            is_taken = plain.is_leaving(pod) or self._told.get(pod.uid, (0, 0))[1] >= chosen_at
            was_refused = world.refused_at.get(pod.uid, 0) + _LEFT_ALONE > chosen_at
            is_taken = is_taken or was_refused or pod.uid in spared
            is_free = not (is_taken or pod in plain.planned or pod.labels["app"] in shielded)
            if is_free and _likeness(pod) == _likeness(victim) and not has_rules:
                self._seen["choices of victim"] += 1
                was_there = max(pod.since + protected, victim.since) < chosen_at
                if pod.priority < victim.priority and was_there:
                    assert pod.uid in world.named_in_cycle, "victims out of order"
                    self._seen["excused: a cheaper victim was another plan's in that cycle"] += 1


def _likeness(pod):
    size = tuple(pod.requests[resource] for resource in RESOURCES)
    is_running = pod.stage is Stage.RUNNING and pod.grace_ends is None
    kind = (pod.gang, pod.preemptible, pod.fragile, pod.shared_claims)
    return pod.quota, pod.node, size, pod.grace, kind, is_running
