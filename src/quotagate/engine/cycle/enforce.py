"""Step 5: evictions that no waiting workload asks for. Each states its own reason."""

import math
from collections.abc import Iterable, Iterator, Mapping

from quotagate.engine.cache.accounts import ByAccount, summed_upward
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import LIVE, Gang
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.shares import floor, runtime
from quotagate.engine.cache.times import NOTICE
from quotagate.engine.cycle.evictor import Evictor, leaver
from quotagate.engine.cycle.lineup import Lineups, awaits_founder, lacks_a_replacement, may_leave
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.decisions import Cause, Evict, Leaver, Notice, Reason, Wait
from quotagate.engine.model.policy import TIME_TO_STOP
from quotagate.engine.model.wording import Text, instant, named
from quotagate.engine.preemption.candidates import Candidates
from quotagate.engine.preemption.obstacles import Obstacles
from quotagate.engine.preemption.preference import cheapness
from quotagate.engine.preemption.rules import Rights, can_be_evicted
from quotagate.engine.preemption.timing import Timing
from quotagate.engine.preemption.victims import Victim, VictimSet
from quotagate.engine.queue.backoff import GangTimedOut
from quotagate.engine.queue.pending import Lineup, Queue

_DAY = 24 * 3600
_SWEEP_EVERY = 1


class Enforcer:
    def __init__(self, cache: Cache, queue: Queue, evictor: Evictor) -> None:
        self._cache = cache
        self._queue = queue
        self._evictor = evictor
        self._noticed_until = -math.inf
        self._drains_at: float | None = None

    @property
    def next_deadline(self) -> float | None:
        limited = self._cache.limited
        ends = (when for when, _, record in limited if record not in self._queue.backoff.entries)
        notice = limited.first_after(self._noticed_until)
        times = (next(ends, None), notice and notice - NOTICE, self._drains_at)
        return min((time for time in times if time is not None), default=None)

    @property
    def is_pausing(self) -> bool:
        return self._drains_at is not None

    def over_max(self, suspects: dict[PodRecord, None]) -> Iterator[Evict]:
        """Pods that came in ungated and turned out not to fit under a max, newest first."""
        while suspects:
            record = suspects.popitem()[0]
            is_there = record.is_admitted and not (
                record.is_terminating or record.quota.is_unsettled
            )
            levels = summed_upward(Load([record]).charge) if is_there else {}
            if over := next(
                (a for a in levels if a.quota and a.used - a.terminating > a.max), None
            ):
                how = (
                    "it was admitted at creation, but grew afterwards or outlived its reservation"
                    if record.pod.fast
                    else "it got in while quotagate could not hold it back"
                )
                grounds = (
                    f"because it takes quota {over.quota} above its max of "
                    f"{format_amount(over.resource, over.max)} {over.resource}: {how}"
                )
                whole = self._gang_needs(record)
                pods = self._with_its_gang(record) if whole else [record]
                leavers = tuple(map(leaver if record.pod.fast else self._without_delay, pods))
                eviction = Evict(leavers, Cause.OVER_MAX, grounds, whole=whole)
                yield self._evictor.evict(eviction, insist=True)

    def gang_timeouts(self, lineups: Lineups) -> Iterator[Evict]:
        cache, queue = self._cache, self._queue
        for key in list(queue.gang_timers.due(cache.now)):
            cache.gangs.changed[key] = None
            gang, lineup = cache.gangs.by_key.get(key), queue.lineups.get(key)
            deadline = gang and lineups.deadline(gang)
            if not (gang and lineup and gang.spec and deadline and deadline <= cache.now):
                continue
            lineup.short_since = None
            is_new = awaits_founder(gang) and not lineup.was_whole
            if not (is_new or self._should_leave(gang, lineup)):
                continue
            if lineup.node_waiter and lineup.node_waiter.nomination:
                continue
            group = cache.gangs.group(key)
            pods = [r for each in group for r in each.each(*LIVE) if can_be_evicted(cache, r)]
            if not pods:
                continue
            for each in group if is_new else ():
                self._back_off(GangTimedOut(each.key, lineup.awaits_growth), gang.spec.timeout)
            fault = "was not wholly placed" if is_new else "lost a member, and was not whole again"
            grounds = ("because ", named("gang", key), f" {fault} within its timeout")
            is_whole = len(pods) == sum(each.count(*LIVE) for each in group)
            yield self._evict(pods, Cause.GANG_TIMEOUT, grounds, whole=is_whole, gang=key)

    def _should_leave(self, gang: Gang, lineup: Lineup) -> bool:
        """What is left of a gang does no work. It stays if the room for the rest is coming."""
        is_coming = lineup.waiter and lineup.waiter.nomination
        return not is_coming and lacks_a_replacement(gang) and may_leave(self._cache, gang)

    def run_time_limits(self) -> Iterator[Evict]:
        cache = self._cache
        if (cache.limited.first or 0) > cache.now + NOTICE:
            return
        for _, _, record in cache.limited.between(self._noticed_until, cache.now + NOTICE):
            cache.noticed.add(record.pod.uid)
        self._noticed_until = cache.now + NOTICE
        for _, _, record in cache.limited.between(-math.inf, cache.now):
            notice = self.notice(record)
            if notice and record not in self._queue.backoff.entries:
                pods = self._with_its_gang(record)
                yield self._evict(pods, notice.cause, notice.grounds, whole=True)

    def notice(self, record: PodRecord) -> Notice | None:
        cache = self._cache
        ends_at = cache.limited.entries.get(record, (math.inf,))[0]
        if ends_at > cache.now + NOTICE:
            return None
        grounds = f"at its run-time limit of {cache.times.run_time_of(record) or 0:g} s"
        return Notice(ends_at, Cause.RUN_TIME_LIMIT, grounds)

    def drain(self, to_drain: dict[PodRecord, None]) -> Iterator[Evict]:
        self._drains_at = None
        for record in list(to_drain):
            quota = next((level for level in record.quota.path if level.terms.drain), None)
            if quota and self._may_stop(record) and record not in self._queue.backoff.entries:
                pods = self._with_its_gang(record)
                if (allowed_at := self._evictor.earliest(len(pods))) > self._cache.now:
                    self._drains_at = allowed_at
                    return
                grounds = f"because quota {quota.name} is draining"
                yield self._evict(pods, Cause.DRAINED, grounds, whole=bool(record.pod.gang))
            to_drain.pop(record, None)

    def insist(self, record: PodRecord, suspects: dict[PodRecord, None]) -> Iterator[Evict]:
        """An eviction was refused or lost. Make it again if what it was for still holds."""
        insisted = self._evictor.insisted
        if record not in insisted or not self._has_stayed(record):
            return
        eviction = insisted[record]
        if eviction.cause is Cause.OVER_MAX:
            suspects[record] = None
        elif record.is_admitted and (key := record.gang_key):
            # It was to leave with its whole gang, and the rest is no use without the others.
            gangs = self._cache.gangs.group(key)
            rest = tuple(self._rest_of(eviction, {gang.key for gang in gangs}))
            if any(any(gang.lacking().values()) for gang in gangs):
                # They stay insisted on under the first eviction, which is what ties them together.
                yield self._evictor.evict(eviction._replace(leavers=rest), insist=False)
                return
        del insisted[record]

    def _rest_of(self, eviction: Evict, gangs: set[str]) -> Iterator[Leaver]:
        cache, insisted = self._cache, self._evictor.insisted
        for each in eviction.leavers:
            record = cache.ledger.records.get(each.pod.uid)
            if record and record.gang_key in gangs and insisted.get(record) is eviction:
                # Its eviction may have timed out at this same moment.
                cache.refresh(record)
                if record.is_admitted and self._has_stayed(record):
                    yield each._replace(pod=record.pod)

    def _has_stayed(self, record: PodRecord) -> bool:
        """It is not leaving, and may be asked to again."""
        return not (record.is_terminating or self._queue.backoff.get(record, self._cache.now))

    def _may_stop(self, record: PodRecord) -> bool:
        pod = record.pod
        is_ours = record.is_managed and not (pod.critical or pod.adopted or record.is_terminating)
        return is_ours and record.is_admitted and record not in self._cache.assumed

    def _without_delay(self, record: PodRecord) -> Leaver:
        """No budget or long grace period keeps room that was never granted."""
        if self._cache.policy.reclaim_deadline is None:
            return leaver(record)
        grace = TIME_TO_STOP if record.pod.grace > TIME_TO_STOP else None
        return leaver(record, grace, force=not record.quota.keeps_budgets)

    def _gang_needs(self, record: PodRecord) -> bool:
        if (gang := self._cache.gangs.of(record)) is None:
            return False
        role = gang.role_of(record)
        is_needed = record.pod.leader or bool(gang.spec and gang.spec.leaves_whole)
        return is_needed or gang.count(*LIVE, role=role.name) <= role.minimum

    def _with_its_gang(self, record: PodRecord) -> list[PodRecord]:
        group = self._cache.gangs.group(key) if (key := record.gang_key) else []
        pods = [member for gang in group for member in gang.each(*LIVE)] or [record]
        return [record, *(each for each in pods if each is not record and self._may_stop(each))]

    def _evict(
        self,
        pods: Iterable[PodRecord],
        cause: Cause,
        grounds: Text,
        *,
        whole: bool,
        gang: str | None = None,
    ) -> Evict:
        eviction = Evict(tuple(map(leaver, pods)), cause, grounds, whole=whole, gang=gang)
        return self._evictor.evict(eviction, insist=True)

    def _back_off(self, key: GangTimedOut, timeout: float) -> None:
        """Twice as long after each timeout, so that a gang that cannot be placed calms down."""
        backoff = self._queue.backoff
        due = self._cache.now + backoff.next_length(key, 2 * max(timeout, 1))
        text = ("the scheduler did not place all of ", named("gang", key.gang), " in time")
        advice = f"it tries again at {instant(due)}"
        wait = Wait(Reason.UNSCHEDULABLE, text, due=due, gang=key.gang, advice=advice)
        backoff.set(key, wait, remember=_DAY)


class Revoker:
    """Brings a quota down to its runtime once it has been above it for `revoke_after`."""

    def __init__(self, cache: Cache, queue: Queue, evictor: Evictor) -> None:
        self._cache = cache
        self._queue = queue
        self._evictor = evictor
        self._delay = cache.policy.revoke_after if cache.policy.enforce_runtime else None
        self._over_since: dict[Quota, float] = {}
        self._last_sweep = -math.inf
        self._version_swept = 0
        self._deadline = math.inf

    @property
    def next_sweep(self) -> float | None:
        if self._delay is not None and self._cache.version != self._version_swept:
            return min(self._deadline, self._last_sweep + _SWEEP_EVERY)
        return None if self._deadline == math.inf else self._deadline

    def sweep(self) -> Iterator[Evict | None]:
        cache, due = self._cache, self.next_sweep
        if self._delay is None or due is None or due > cache.now:
            return
        self._last_sweep, self._deadline, self._version_swept = cache.now, math.inf, cache.version
        earlier, self._over_since = self._over_since, {}
        for quota in list(cache.tree.quotas.values()):
            is_exempt = quota.outside or not quota.priorities or quota.is_unsettled
            if over := {} if is_exempt else _excess(quota, cache.tree.flavored):
                since = self._over_since[quota] = earlier.get(quota, cache.now)
                if since + self._delay <= cache.now:
                    yield from self._revoke(quota, over)
                else:
                    self._deadline = min(self._deadline, since + self._delay)
            yield None

    def _revoke(self, quota: Quota, over: ByAccount) -> list[Evict]:
        cache, view, rights = self._cache, WhatIf(self._cache), Rights(displaces_below=math.inf)
        timing = Timing(cache.now)
        candidates = Candidates(view, self._queue.backoff, quota, rights, timing)
        chosen = VictimSet(view, candidates, {}, over, Obstacles())
        pool = [each for each in candidates.of(quota) if not each.choices[0][0].pod.adopted]
        pool.sort(key=cheapness)
        for candidate in sorted(pool, key=lambda c: (c.preference, c.whole_gang)):
            if candidate.own:
                for pods in candidate.choices:
                    if candidate.relief.keys().isdisjoint(chosen.short_levels()):
                        break
                    if (ready_at := max(map(candidates.ready_at, pods))) > cache.now:
                        self._deadline = min(self._deadline, ready_at)
                    elif candidate.whole_gang or pods[0] not in chosen.victim_of:
                        chosen.take(victim := Victim(candidate, pods, cache.now))
                        if not chosen.is_permitted():
                            chosen.drop(victim)
        chosen.spare(list(chosen.victims))
        excess = ", ".join(f"{format_amount(a.resource, n)} {a.resource}" for a, n in over.items())
        grounds = f"because quota {quota.name} stayed above its runtime, by {excess}"
        evictions = []
        for victim in chosen.victims:
            if (allowed_at := self._evictor.earliest(len(victim.records))) > cache.now:
                self._deadline = min(self._deadline, allowed_at)
                break
            whole = victim.candidate.whole_gang and victim.records[0].pod.gang is not None
            if leavers := tuple(leaver(r) for r in victim.records if not r.placeholder):
                eviction = Evict(leavers, Cause.OVER_RUNTIME, grounds, whole=whole)
                evictions.append(self._evictor.evict(eviction, insist=whole))
        return self._evictor.by_workload(evictions)


def _excess(quota: Quota, flavored: Mapping[str, str]) -> ByAccount:
    """A parent's pods answer only for what its children's do not."""
    excess = {
        account: account.used
        - account.terminating
        - runtime(account)
        - sum(max(c.used - c.terminating - runtime(c), 0) for c in account.children)
        for account in quota.accounts.values()
        if account.is_shared and account.resource not in flavored
    }
    # A flavor's share is no limit, and its min covers the plain resource too.
    for key, resource in flavored.items():
        if (plain := quota.accounts.get(resource)) and (flavor := quota.accounts.get(key)):
            excess[plain] -= min(flavor.used - flavor.terminating, floor(flavor))
    return {account: amount for account, amount in excess.items() if amount > 0}
