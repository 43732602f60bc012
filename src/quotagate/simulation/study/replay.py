"""Replaying a trace through the engine, with a cluster that acts on each decision at once."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from quotagate.api.gpus.pods import as_parts
from quotagate.api.quotas.rules import Rules
from quotagate.common.processes import Progress
from quotagate.engine.model.decisions import Cause, PodEviction, Release
from quotagate.engine.model.objects import NO_LABELS, GangSpec, Pod, QuotaSpec, Stage, Topology
from quotagate.engine.model.policy import Policy
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from quotagate.simulation.cluster import SimulatedCluster
from quotagate.simulation.study.autoscaler import Autoscaler
from quotagate.simulation.study.hardware import ONE_POOL, Hardware
from quotagate.simulation.study.policies import MEMBER, NO_POLICIES, Policies
from quotagate.simulation.trace.rows import Row, Trace
from quotagate.state.cluster import ClusterState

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

    def state(self) -> ClusterState:
        """With no pods."""
        nodes, flavors, pools, node_delay = self.hardware
        # The nodes give the capacity, with the flavors that grow.
        changes: dict[str, Any] = {"capacity": {}} if nodes else {"check_nodes": False}
        state = ClusterState(self.policy._replace(**changes), build_reader(Values()), Rules())
        for node in nodes:
            state.nodes.set(node)
        for flavor in flavors:
            state.flavors.set(flavor._replace(capacity=None) if node_delay is None else flavor)
        for pool in pools:
            state.profiles.set(pool)
        for spec in self.quotas:
            # A trace has no namespaces to check.
            state.quotas.set_spec(spec._replace(open_to=None))
        return state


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


class Replay(SimulatedCluster):
    def __init__(self, trace: Trace, scenario: Scenario) -> None:
        super().__init__(scenario.state())
        self.trace = trace
        self.stints: list[Stint] = []
        # By row: since when it waits.
        self.waiting: dict[int, float] = {}
        self._waited = [0.0] * len(trace.rows)
        self.now = trace.rows[0].submit
        self._timekeeper = scenario.policies.timekeeper(self.engine, self.now)
        delay = scenario.hardware.node_delay
        self.autoscaler = None if delay is None else Autoscaler(self, delay)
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
        busy_until = self.now
        while (now := self._next_moment(busy_until)) < math.inf:
            self.now = now
            before = (self._submitted, self._finished)
            # A pod that ends at a moment frees its room before one submitted then asks.
            self._finish_due()
            self._timekeeper.advance(now)
            self._submit_due()
            if self.autoscaler:
                self.autoscaler.follow_clock()
            self.settle()
            if self.autoscaler:
                self.autoscaler.act()
            if before != (self._submitted, self._finished):
                busy_until = now
            done = (self._submitted + self._finished) / events
            if done >= told + 1 / _PROGRESS_STEPS:
                yield (told := done)
        self.now = math.inf
        yield 1

    def waits(self) -> list[float]:
        """By row, all the time waited so far. In the end: infinite for a pod that still waits."""
        waits = list(self._waited)
        for row, since in self.waiting.items():
            waits[row] += self.now - since
        return waits

    def why_stuck(self) -> Iterator[tuple[Row, str]]:
        for uid, row in self._row_of.items():
            if uid not in self._running and (wait := self.engine.why(uid, 0)):
                yield self.trace.rows[row], wait.clause

    def _next_moment(self, busy_until: float) -> float:
        rows, ends = self.trace.rows, self._ends
        while ends and ends[0][1] not in self._running:
            heapq.heappop(ends)
        event = min(
            rows[self._submitted].submit if self._submitted < len(rows) else math.inf,
            ends[0][0] if ends else math.inf,
        )
        decision = self.engine.next_decision
        if event < math.inf or self.waiting:
            decision = min(math.inf if decision is None else decision, self._timekeeper.due)
            decision = min(decision, self.autoscaler.due) if self.autoscaler else decision
        if decision is None or (event == math.inf and decision > busy_until + self._patience):
            return event
        return max(self.now, min(event, decision))

    def _submit_due(self) -> None:
        rows = self.trace.rows
        while self._submitted < len(rows) and rows[self._submitted].submit <= self.now:
            self._create(self._submitted)
            self._submitted += 1

    def _create(self, index: int) -> None:
        row = self.trace.rows[index]
        self._pods_made += 1
        gang = None
        if row.gang:
            topology = row.topology if self._scheduler else None
            size = self._gang_sizes[row.quota, row.gang]
            gang = GangSpec(size, topologies=(Topology(topology),) if topology else ())
        requests, parts = as_parts(row.requests)
        pod = Pod(
            uid=str(self._pods_made),
            namespace=row.quota,
            name=row.name,
            requests=requests,
            charge=requests,
            parts=parts,
            quota=row.quota,
            priority=row.priority,
            created=self.now,
            owner=f"Job/{row.gang or row.name}",
            is_job=True,
            gang=row.gang,
            gang_spec=gang,
            placement=row.placement,
            labels={MEMBER: row.member} if row.member else NO_LABELS,
            max_run_time=row.max_run_time,
            # An evicted pod leaves at once.
            grace=0,
        )
        self._row_of[pod.uid] = index
        self.waiting.setdefault(index, self.now)
        self.engine.set_pod(pod, self.now)

    def _started(self, release: Release) -> None:
        now, pod, index = self.now, release.pod, self._row_of[release.pod.uid]
        asked, end = self.waiting.pop(index), now + self.trace.rows[index].duration
        self._waited[index] += now - asked
        self._running[pod.uid] = pod, Stint(index, asked, now, end)
        heapq.heappush(self._ends, (end, pod.uid))
        self._timekeeper.count(pod, 1, now)

    def _stop(self, uid: str) -> tuple[Pod, Stint]:
        pod, stint = self._running.pop(uid)
        self._timekeeper.count(pod, -1, self.now)
        return pod, stint._replace(end=self.now)

    def _evicted(self, eviction: PodEviction, pod: Pod) -> None:
        """Its controller makes another, which starts over, unless its time was up."""
        if pod.uid in self._running:
            pod, stint = self._stop(pod.uid)
            if eviction.cause is Cause.RUN_TIME_LIMIT:
                self._finish(pod, stint)
                return
            self.stints.append(stint._replace(cause=eviction.cause))
        self.engine.remove_pod(pod.uid, self.now)
        self._create(self._row_of.pop(pod.uid))

    def _finish_due(self) -> None:
        while self._ends and self._ends[0][0] <= self.now:
            if (uid := heapq.heappop(self._ends)[1]) in self._running:
                pod, stint = self._stop(uid)
                self.vacate(pod)
                self._finish(pod, stint)

    def _finish(self, pod: Pod, stint: Stint) -> None:
        self.stints.append(stint)
        self._finished += 1
        del self._row_of[pod.uid]
        if pod.gang is None:
            self.engine.remove_pod(pod.uid, self.now)
            return
        # A member that is done counts toward its gang's minimum until all are.
        self.engine.set_pod(pod._replace(stage=Stage.SUCCEEDED), self.now)
        gang = (pod.namespace, pod.gang)
        self._succeeded[gang].append(pod.uid)
        if len(self._succeeded[gang]) == self._gang_sizes[gang]:
            for uid in self._succeeded.pop(gang):
                self.engine.remove_pod(uid, self.now)


def replay(trace: Trace, scenario: Scenario, progress: Progress = lambda _: None) -> Replay:
    played = Replay(trace, scenario)
    for done in played.run():
        progress(done)
    return played
