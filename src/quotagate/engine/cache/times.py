"""A pod's times: how long it may run, how long it is protected, and when it will be gone."""

import math

from quotagate.engine.cache.gangs import Gangs
from quotagate.engine.cache.pods import ADMITTED, UNPLACED, PodRecord, State
from quotagate.engine.cache.tree import Tree
from quotagate.engine.model.policy import Policy

# An eviction that the watch has not shown by then is taken as lost.
EVICTION_TIMEOUT = 60
# How long before its run-time limit a pod is told.
NOTICE = 300


class PodTimes:
    def __init__(self, policy: Policy, tree: Tree, gangs: Gangs) -> None:
        self._policy = policy
        self._tree = tree
        self._gangs = gangs

    def run_time_of(self, record: PodRecord) -> float | None:
        """The limit that the pod states, or its quota's, whichever is shorter."""
        pod = record.pod
        if pod.critical or pod.adopted or (pod.daemon and pod.is_agent):
            return None
        own = pod.max_run_time or None
        most = record.quota.inherited("max_run_time") if self._tree.terms else None
        return min(own or most, most) if most else own

    def limit_ends_at(self, record: PodRecord) -> float | None:
        """For a pod that is on its node. A gang's limit counts from its first member."""
        if not (limit := self.run_time_of(record)):
            return None
        gang = self._gangs.of(record)
        return ((gang and gang.began) or record.pod.since or record.admitted_at or 0) + limit

    def protected_until(self, record: PodRecord) -> float:
        """When its minimum run time is over."""
        pod = record.pod
        run_time = record.quota.inherited("min_run_time") if self._tree.terms else None
        run_time = self._policy.min_run_time if run_time is None else run_time
        if not run_time or pod.node is None or record.is_terminating:
            return -math.inf
        return (pod.since or record.admitted_at or 0) + run_time

    def gone_at(self, record: PodRecord, now: float) -> float:
        """For a terminating pod."""
        pod = record.pod
        gone_at = pod.grace_ends or (record.evicted_at or 0) + (pod.grace if pod.node else 0)
        is_cut_short = record.gone_by and record.gone_by + EVICTION_TIMEOUT > now
        return min(gone_at, record.gone_by or 0) if is_cut_short else gone_at

    def next_change(self, record: PodRecord, now: float) -> float | None:
        """When its state or its charge changes with no new fact."""
        state, grace_ends, times = record.state, record.pod.grace_ends, []
        if state in UNPLACED:
            times.append((record.admitted_at or 0) + self._policy.unschedulable_timeout)
        if state in ADMITTED and grace_ends is not None:
            times.append(grace_ends + self._policy.terminating_timeout)
        elif state in ADMITTED and record.evicted_at is not None:
            times.append(record.evicted_at + EVICTION_TIMEOUT)
        if state in ADMITTED and record.gone_by:
            times.append(record.gone_by + EVICTION_TIMEOUT)
        if record.promised and state is not State.FINISHED:
            times.append(record.promised[1])
        return min((time for time in times if time > now), default=None) if times else None
