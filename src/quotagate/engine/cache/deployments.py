"""The replicas of each Deployment, and which surge pod may count as the pod that it replaces."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.model.amounts import Amount, count_in

# A surge pod has this long to become ready.
SURGE_SECONDS = 600
# A Deployment has that right for one rollout in this time.
ROLLOUT_EVERY = 3600

_Key = tuple[str, str]


class _Rollout(NamedTuple):
    """The last one of a Deployment that used the right."""

    replica_set: str | None
    began: float
    # By when the new pod that it waits for must be ready. Making that pod anew gains no time.
    ready_by: float = math.inf


class _Deployment:
    __slots__ = ("by_replica_set", "key", "replicas", "rollout")

    def __init__(self, key: _Key) -> None:
        self.key = key
        self.replicas: dict[PodRecord, str | None] = {}
        self.by_replica_set: dict[str | None, int] = {}
        self.rollout: _Rollout | None = None


def rollouts_of(quota: Quota) -> Hashable:
    """It is signalled whenever a surge pod of that quota may have gained the right."""
    return quota, "rollouts"


class Deployments:
    def __init__(self, signal: Callable[[Hashable], None]) -> None:
        self._signal = signal
        self._by_key: dict[_Key, _Deployment] = {}
        self._filed: dict[PodRecord, _Deployment] = {}
        # The one pod of each quota that uses the right.
        self.surges: dict[Quota, PodRecord] = {}

    def replicas_of(self, record: PodRecord) -> Iterable[PodRecord]:
        return self._filed[record].replicas if record in self._filed else ()

    def is_rolling_out(self, record: PodRecord) -> bool:
        return record in self._filed and len(self._filed[record].by_replica_set) > 1

    def knows(self, record: PodRecord) -> bool:
        return record in self._filed

    def file(self, record: PodRecord, now: float) -> None:
        """After any change to a pod of a Deployment."""
        pod, was_rolling = record.pod, self.is_rolling_out(record)
        is_there = pod.deployment and record.state <= State.BOUND
        if record in self._filed:
            deployment = self._filed[record]
            if not is_there or deployment.replicas[record] != pod.owner:
                self._remove(record)
        if is_there and record not in self._filed:
            key = pod.namespace, pod.deployment or ""
            deployment = self._by_key.get(key) or self._by_key.setdefault(key, _Deployment(key))
            self._filed[record] = deployment
            deployment.replicas[record] = pod.owner
            count_in(deployment.by_replica_set, pod.owner, 1)
        if record.replaces and record.state > State.GATED and record in self._filed:
            self._grant(record, now)
        if surge := self.surges.get(record.quota):
            self._follow(surge, now)
        if was_rolling or self.is_rolling_out(record):
            self._signal(rollouts_of(record.quota))

    def replaced_by(self, record: PodRecord, now: float) -> PodRecord | None:
        """The old pod that waits for this gated one to be ready, if it may have the right."""
        if not self.is_rolling_out(record) or self.why_no_surge(record, now):
            return None
        old, is_granted = None, self._is_granted(record)
        for other in self.replicas_of(record):
            if other.is_terminating and not is_granted:
                # The rollout goes on by itself.
                return None
            if other.pod.owner == record.pod.owner or other.pod.created > record.pod.created:
                if other.is_admitted and not (other.is_ready or other.is_terminating):
                    return None
            elif other.is_admitted and not other.is_leaving and other.quota is record.quota:
                old = old or other
        return old

    def why_no_surge(self, record: PodRecord, now: float) -> str | None:
        rollout = self._filed[record].rollout
        if rollout and rollout.replica_set == record.pod.owner and rollout.ready_by <= now:
            return f"a new pod was not ready within {SURGE_SECONDS // 60} minutes"
        if rollout and not self._is_granted(record) and now < rollout.began + ROLLOUT_EVERY:
            return "it has had room taken back for a rollout within the hour"
        if self.surges.get(record.quota, record) is not record:
            return "another new pod of its quota has that room for now"
        return None

    def next_change(self, record: PodRecord, now: float) -> float | None:
        rollout = self._filed[record].rollout if record in self._filed else None
        if rollout is None:
            return None
        if self.surges.get(record.quota) is record:
            ends = min(rollout.ready_by, (record.admitted_at or math.inf) + SURGE_SECONDS)
        else:
            ends = rollout.began + ROLLOUT_EVERY if record.state is State.GATED else now
        return ends if now < ends < math.inf else None

    def surge_under(self, level: Account) -> Amount:
        """What admitted surge pods add to it. No share takes that back."""
        return sum(
            record.amounts.get(level.resource, 0)
            for quota, record in self.surges.items()
            if record.is_admitted and (own := quota.accounts.get(level.resource))
            if level in own.levels
        )

    def _is_granted(self, record: PodRecord) -> bool:
        rollout = self._filed[record].rollout
        return rollout is not None and rollout.replica_set == record.pod.owner

    def _grant(self, record: PodRecord, now: float) -> None:
        if self.surges.setdefault(record.quota, record) is not record:
            record.replaces = None
        elif not self._is_granted(record):
            self._filed[record].rollout = _Rollout(record.pod.owner, now)

    def _follow(self, surge: PodRecord, now: float) -> None:
        """The right ends with its plan, once an old pod makes way, or when its time is up."""
        deployment = self._filed[surge]
        assert deployment.rollout is not None
        ready_by = deployment.rollout.ready_by
        if surge.admitted_at is not None:
            ready_by = (
                math.inf if surge.is_ready else min(ready_by, surge.admitted_at + SURGE_SECONDS)
            )
        deployment.rollout = deployment.rollout._replace(ready_by=ready_by)
        is_late = min(ready_by, (surge.admitted_at or now) + SURGE_SECONDS) <= now
        has_taken_over = not self.is_rolling_out(surge) or (
            surge.is_ready and any(other.is_terminating for other in self.replicas_of(surge))
        )
        if is_late or has_taken_over or surge.state is State.GATED or surge.is_terminating:
            self._end(surge)

    def _end(self, surge: PodRecord) -> None:
        del self.surges[surge.quota]
        if surge.state is not State.GATED:
            surge.replaces = None
        self._signal(rollouts_of(surge.quota))

    def _remove(self, record: PodRecord) -> None:
        deployment = self._filed[record]
        surge = self.surges.get(record.quota)
        if surge and (surge is record or (surge.is_ready and surge in deployment.replicas)):
            self._end(surge)
        del self._filed[record]
        count_in(deployment.by_replica_set, deployment.replicas.pop(record), -1)
        if not deployment.replicas:
            del self._by_key[deployment.key]
