"""Replaying a trace through the engine, with a cluster that acts on each decision at once."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quotagate.common.processes import Progress
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Cause, PodEviction, Release
from quotagate.engine.model.objects import NO_LABELS, GangSpec, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy
from quotagate.simulation.scheduler import Scheduler, as_released
from quotagate.simulation.study.hardware import ONE_POOL, Hardware, pools_by_quota
from quotagate.simulation.study.policies import MEMBER, NO_POLICIES, Policies
from quotagate.simulation.trace.rows import Row, Trace

# With nothing running and nothing to come, pods that wait this long will never start.
_PATIENCE_SECONDS = 24 * 3600
# But a budget may renew, or a window open, next month.
_CALENDAR_PATIENCE_SECONDS = 32 * 24 * 3600
_PROGRESS_STEPS = 100


class Scenario(NamedTuple):
    quotas: Sequence[QuotaSpec]
    # With the capacity.
    policy: Policy
    hardware: Hardware = ONE_POOL
    policies: Policies = NO_POLICIES

    def without_policies(self) -> "Scenario":
        return self._replace(
            policy=self.policy._replace(usage_half_life=None), policies=NO_POLICIES
        )

    def engine(self) -> Engine:
        nodes, flavors = self.hardware
        # No autoscaler adds to the nodes, so they alone give the capacity.
        policy = self.policy
        engine = Engine(
            policy._replace(capacity={}) if nodes else policy._replace(check_nodes=False)
        )
        for node in nodes:
            engine.set_node(node)
        for flavor in flavors:
            engine.set_flavor(flavor._replace(capacity=None))
        for spec in self.quotas:
            # A trace has no namespaces to check.
            engine.set_quota(spec._replace(open_to=None))
        return engine


class Stint(NamedTuple):
    """A time in which the pod of a row ran, after waiting since `asked`."""

    row: int
    asked: float
    start: float
    end: float
    # Why it was evicted, and had to start over.
    cause: Cause | None = None

    @property
    def evicted(self) -> bool:
        return self.cause is not None


class Replay:
    def __init__(self, trace: Trace, scenario: Scenario) -> None:
        self.trace = trace
        self.stints: list[Stint] = []
        # By row: since when it waits.
        self.waiting: dict[int, float] = {}
        self._waited = [0.0] * len(trace.rows)
        self._engine = scenario.engine()
        self._scheduler = Scheduler(scenario.hardware.nodes) if scenario.hardware.nodes else None
        self._pools = pools_by_quota(scenario.quotas)
        # The released pods that have found no node, and whether a pod has left one since.
        self._unplaced: dict[str, Release] = {}
        self._has_new_room = False
        self._now = trace.rows[0].submit
        self._timekeeper = scenario.policies.timekeeper(self._engine, self._now)
        calendar = scenario.policies.follow_the_calendar
        self._patience = _CALENDAR_PATIENCE_SECONDS if calendar else _PATIENCE_SECONDS
        self._submitted = self._finished = self._pods_made = 0
        self._row_of: dict[str, int] = {}
        self._running: dict[str, tuple[Pod, Stint]] = {}
        self._ends: list[tuple[float, str]] = []
        self._gang_sizes = Counter((row.quota, row.gang) for row in trace.rows if row.gang)
        self._succeeded: dict[tuple[str, str], list[str]] = defaultdict(list)

    def run(self) -> Iterator[float]:
        """Yields the part that is done, a hundred times or so."""
        events = 2 * len(self.trace.rows)
        told = 0.0
        busy_until = self._now
        while (now := self._next_moment(busy_until)) < math.inf:
            self._now = now
            before = (self._submitted, self._finished)
            # A pod that ends at a moment frees its room before one submitted then asks.
            self._finish_due()
            self._timekeeper.advance(now)
            self._submit_due()
            self._decide()
            if before != (self._submitted, self._finished):
                busy_until = now
            done = (self._submitted + self._finished) / events
            if done >= told + 1 / _PROGRESS_STEPS:
                yield (told := done)
        self._now = math.inf
        yield 1

    def waits(self) -> list[float]:
        """By row, all the time waited so far. In the end: infinite for a pod that still waits."""
        waits = list(self._waited)
        for row, since in self.waiting.items():
            waits[row] += self._now - since
        return waits

    def why_stuck(self) -> Iterator[tuple[Row, str]]:
        for uid, row in self._row_of.items():
            if wait := self._engine.why(uid, 0):
                yield self.trace.rows[row], wait.clause

    def _next_moment(self, busy_until: float) -> float:
        rows, ends = self.trace.rows, self._ends
        while ends and ends[0][1] not in self._running:
            heapq.heappop(ends)
        event = min(
            rows[self._submitted].submit if self._submitted < len(rows) else math.inf,
            ends[0][0] if ends else math.inf,
        )
        decision = self._engine.next_decision
        if event < math.inf or self.waiting:
            decision = min(math.inf if decision is None else decision, self._timekeeper.due)
        if decision is None or (event == math.inf and decision > busy_until + self._patience):
            return event
        return max(self._now, min(event, decision))

    def _submit_due(self) -> None:
        rows = self.trace.rows
        while self._submitted < len(rows) and rows[self._submitted].submit <= self._now:
            self._create(self._submitted)
            self._submitted += 1

    def _create(self, index: int) -> None:
        row = self.trace.rows[index]
        self._pods_made += 1
        placement, gang = row.placement, None
        if pool := self._pools.get(row.quota):
            placement = placement._replace(node_selector=placement.node_selector + pool)
        if row.gang:
            topology = row.topology if self._scheduler else None
            size = self._gang_sizes[row.quota, row.gang]
            gang = GangSpec(size, topology=topology, topology_required=bool(topology))
        pod = Pod(
            uid=str(self._pods_made),
            namespace=row.quota,
            name=row.name,
            requests=row.requests,
            charge=row.requests,
            quota=row.quota,
            priority=row.priority,
            created=self._now,
            owner=f"Job/{row.gang or row.name}",
            gang=row.gang,
            gang_spec=gang,
            placement=placement,
            labels={MEMBER: row.member} if row.member else NO_LABELS,
            max_run_time=row.max_run_time,
            # An evicted pod leaves at once.
            grace=0,
        )
        self._row_of[pod.uid] = index
        self.waiting.setdefault(index, self._now)
        self._engine.set_pod(pod, self._now)

    def _decide(self) -> None:
        engine = self._engine
        self._place_unplaced()
        while (due := engine.next_decision) is not None and due <= self._now:
            for action in list(filter(None, engine.decide(self._now))):
                if isinstance(action, Release):
                    self._place(as_released(action))
                else:
                    for eviction in action.per_pod():
                        self._evict(eviction)
            self._place_unplaced()

    def _place(self, release: Release) -> None:
        pod = release.pod
        if node := self._scheduler.node_for(release) if self._scheduler else "any":
            self._unplaced.pop(pod.uid, None)
            self._start(pod._replace(stage=Stage.RUNNING, node=node, since=self._now))
        elif pod.uid not in self._unplaced:
            self._unplaced[pod.uid] = release
            self._engine.set_pod(
                pod._replace(stage=Stage.UNSCHEDULABLE, since=self._now), self._now
            )

    def _place_unplaced(self) -> None:
        if self._has_new_room:
            self._has_new_room = False
            for release in sorted(self._unplaced.values(), key=lambda each: -each.pod.priority):
                self._place(release)

    def _start(self, pod: Pod) -> None:
        now, index = self._now, self._row_of[pod.uid]
        asked, end = self.waiting.pop(index), now + self.trace.rows[index].duration
        self._waited[index] += now - asked
        self._running[pod.uid] = pod, Stint(index, asked, now, end)
        heapq.heappush(self._ends, (end, pod.uid))
        self._timekeeper.count(pod, 1, now)
        if self._scheduler:
            self._scheduler.add(pod)
        self._engine.set_pod(pod, now)

    def _stop(self, uid: str) -> tuple[Pod, Stint]:
        pod, stint = self._running.pop(uid)
        self._timekeeper.count(pod, -1, self._now)
        if self._scheduler:
            self._scheduler.remove(pod)
            self._has_new_room = True
        return pod, stint._replace(end=self._now)

    def _evict(self, eviction: PodEviction) -> None:
        """Its controller makes another, which starts over, unless its time was up."""
        uid = eviction.pod.uid
        if self._unplaced.pop(uid, None) is None:
            pod, stint = self._stop(uid)
            if eviction.cause is Cause.RUN_TIME_LIMIT:
                self._finish(pod, stint)
                return
            self.stints.append(stint._replace(cause=eviction.cause))
        self._engine.remove_pod(uid, self._now)
        self._create(self._row_of.pop(uid))

    def _finish_due(self) -> None:
        while self._ends and self._ends[0][0] <= self._now:
            if (uid := heapq.heappop(self._ends)[1]) in self._running:
                self._finish(*self._stop(uid))

    def _finish(self, pod: Pod, stint: Stint) -> None:
        self.stints.append(stint)
        self._finished += 1
        del self._row_of[pod.uid]
        if pod.gang is None:
            self._engine.remove_pod(pod.uid, self._now)
            return
        # A member that is done counts toward its gang's minimum until all are.
        self._engine.set_pod(pod._replace(stage=Stage.SUCCEEDED), self._now)
        gang = (pod.namespace, pod.gang)
        self._succeeded[gang].append(pod.uid)
        if len(self._succeeded[gang]) == self._gang_sizes[gang]:
            for uid in self._succeeded.pop(gang):
                self._engine.remove_pod(uid, self._now)


def replay(trace: Trace, scenario: Scenario, progress: Progress = lambda _: None) -> Replay:
    played = Replay(trace, scenario)
    for done in played.run():
        progress(done)
    return played
