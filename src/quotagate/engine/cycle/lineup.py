"""Which members of a gang start together."""

import math

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import LIVE, MAX_LINKED_GANGS, Gang, Phase
from quotagate.engine.cache.nodes import fits
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cycle import expiry
from quotagate.engine.cycle.placeholders import REST, first_members, stand_in
from quotagate.engine.cycle.replicas import queue_replicas
from quotagate.engine.cycle.restarts import Restarts
from quotagate.engine.model.amounts import Amounts, total
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import GangSpec, Role
from quotagate.engine.model.wording import named
from quotagate.engine.queue.backoff import GangTimedOut
from quotagate.engine.queue.pending import LATENESS, Lineup, Queue
from quotagate.engine.queue.waiters import Waiter


class Lineups:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache = cache
        self._queue = queue
        self.restarts = Restarts(cache, queue)

    def update(self, key: str) -> None:
        cache, queue = self._cache, self._queue
        group = cache.gangs.group(key)
        lineups = {gang: queue.lineups.setdefault(gang.key, Lineup()) for gang in group}
        for gang in group:
            self.restarts.follow(gang)
        started = any(gang.count(*LIVE) for gang in group)
        starting = {gang: self._starting(gang, lineups[gang]) for gang in group}
        if not started and (stop := next(filter(None, (x.wait for x in lineups.values())), None)):
            for gang, lineup in lineups.items():
                lineup.wait, starting[gang] = lineup.wait or stop, {}
        replaced = [r for g in group for r in stand_in(cache, g, lineups[g], starting[g])]
        self._queue_together(lineups, starting, replaced, started)
        is_complete = not any(any(each.values()) for each in starting.values())
        for gang, lineup in lineups.items():
            if lineup.is_elastic != (is_elastic := is_complete and lineup.wait is None):
                lineup.is_elastic = is_elastic
                cache.changes.pods.update(dict.fromkeys(gang.each(Phase.WAITING)))
            queue_replicas(queue, gang, lineup)
            queue.wakeups.signal(gang)
            self._queue_for_nodes(lineup)
            self._set_timer(gang, lineup)
            if gang.key not in cache.gangs.by_key:
                del queue.lineups[gang.key]
            elif member := next(gang.each(Phase.WAITING, Phase.OTHER), None):
                queue.reconsidered.add(member.quota.name)

    def deadline(self, gang: Gang) -> float | None:
        """When it must give its room back, if it holds some and is not wholly placed."""
        lineup, spec = self._queue.lineups.get(gang.key), gang.spec
        if lineup is None or lineup.short_since is None or spec is None:
            return None
        # By then a member that waits for a new node has had its chance to reclaim one instead.
        patience = self._cache.policy.unschedulable_timeout + LATENESS
        return lineup.short_since + min(
            spec.timeout, patience if lineup.awaits_growth else math.inf
        )

    def _starting(self, gang: Gang, lineup: Lineup) -> dict[Role, int]:
        """How many waiting members of each role start together. Notes what stops them."""
        spec, is_live = gang.spec, bool(gang.count(*LIVE))
        if not is_live:
            lineup.is_staged = True
        elif (expiry.of_pods_to_come(self._cache, gang) or math.inf) <= self._cache.now:
            lineup.is_staged = False
        waited, lineup.wait = lineup.wait, None if spec and is_live else self._not_declared(gang)
        if lineup.wait and lineup.wait.reason is Reason.NEVER_FITS and waited != lineup.wait:
            self._cache.gangs.touch_links(gang)
        if spec is None or lineup.wait:
            return {}
        if gang.count(Phase.WAITING):
            return self._of_those_waiting(gang, spec, lineup)
        if not is_live and any(gang.lacking().values()):
            lineup.wait = self._incomplete(gang, gang.lacking(), {})
        return {}

    def _not_declared(self, gang: Gang) -> Wait | None:
        """What is wrong with its settings, or those of the gangs that it is linked to."""
        gangs = self._cache.gangs
        if gang.spec is None:
            cause = "no PodGroup of that name exists" if gang.members else "it has no pods yet"
            return _waiting_for(gang.key, cause)
        if gangs.has_too_many_links(gang):
            rest = f" is in a group of more than {MAX_LINKED_GANGS} gangs, which is the limit"
            text = ("it can never start: ", named("gang", gang.key), rest)
            return Wait(Reason.NEVER_FITS, text, gang=gang.key, advice="link fewer gangs")
        if other := gangs.awaited(gang):
            return _waiting_for(other, "it has no pods or no PodGroup yet")
        if (other := gang.spec.follows) and not gangs.has_started(other):
            return _waiting_for(other, "it must start first")
        return None

    def _of_those_waiting(self, gang: Gang, spec: GangSpec, lineup: Lineup) -> dict[Role, int]:
        lacking = gang.lacking()
        starting = {r: min(n, gang.count(Phase.WAITING, role=r.name)) for r, n in lacking.items()}
        is_short = any(starting[r] < n for r, n in lacking.items() if not r.staged)
        if is_short and not (spec.once_satisfied and gang.count(*LIVE)):
            lineup.wait = self._incomplete(gang, lacking, starting)
            return {}
        if not any(starting.values()) and gang.count(Phase.HELD, role=REST):
            # One at a time, each member takes over its part of the room that is held.
            return {gang.role_of(next(gang.each(Phase.WAITING))): 1}
        return starting

    def _incomplete(self, gang: Gang, lacking: dict[Role, int], have: dict[Role, int]) -> Wait:
        needed = sum(role.minimum for role in lacking if not role.staged)
        missing = sum(n - have.get(role, 0) for role, n in lacking.items() if not role.staged)
        return _waiting_for(
            gang.key, f"it has {needed - missing} of the {needed} pods that it needs"
        )

    def _queue_together(
        self,
        lineups: dict[Gang, Lineup],
        starting: dict[Gang, dict[Role, int]],
        replaced: list[PodRecord],
        started: bool,
    ) -> None:
        queue = self._queue
        basis = [(g.key, starting[g], g.count(Phase.EXPECTED)) for g in lineups]
        known = [lineup for gang, lineup in lineups.items() if gang.members or lineup.waiter]
        kept = [r for gang in lineups for r in self.restarts.taken_over(gang, starting[gang])]
        if self._cache.moves.steps:
            kept += self._cache.moves.room_for(_pods_that_start(starting))
        if self._is_current(known, basis, len(replaced), kept):
            return
        for old in filter(None, [lineup.waiter for lineup in known]):
            queue.dissolve(old)
        pods = _pods_that_start(starting)
        for record in pods:
            queue.leave(record)
        # A job that restarts goes first, but only for as much as it had.
        is_restart = bool(kept) and fits(_charge_of(pods), _charge_of(kept))
        # As a single pod does, a gang that others were evicted for keeps its place at the front.
        has_won = all(record.win is not None for record in pods if not record.placeholder)
        under_way = started or is_restart or (has_won and any(record.win for record in pods))
        waiter = queue.join_together(tuple(pods), under_way=under_way) if pods else None
        if waiter is not None:
            waiter.replaces = (*replaced, *kept)
        for lineup in lineups.values():
            lineup.waiter, lineup.basis = waiter, basis

    def _is_current(
        self, lineups: list[Lineup], basis: object, replaced: int, kept: list[PodRecord]
    ) -> bool:
        """Whether they share one waiter, which is for the same pods as a new one would be."""
        waiters = {lineup.waiter for lineup in lineups}
        if len(waiters) != 1 or (waiter := waiters.pop()) is None or not self._queue.has(waiter):
            return False
        # Once it is nominated it replaces nothing, and those placeholders are gone.
        is_same_room = len(waiter.replaces) == replaced + len(kept) and _kept_for(waiter) == kept
        return is_same_room and all(lineup.basis == basis for lineup in lineups)

    def _queue_for_nodes(self, lineup: Lineup) -> None:
        queue, waiter = self._queue, lineup.node_waiter
        if waiter and queue.has(waiter):
            if waiter.nomination or len(waiter.together) == len(lineup.needing_nodes):
                return
            queue.dissolve(waiter)
        pods = tuple(sorted(lineup.needing_nodes, key=lambda record: record.order))
        lineup.node_waiter = queue.join_together(pods, under_way=True) if pods else None

    def _set_timer(self, gang: Gang, lineup: Lineup) -> None:
        queue, spec, is_live = self._queue, gang.spec, bool(gang.count(*LIVE))
        if not is_live:
            lineup.was_whole = lineup.awaits_growth = False
        elif not lineup.was_whole:
            lacking = gang.lacking((Phase.PLACED,))
            lineup.was_whole = not any(n for role, n in lacking.items() if not role.staged)
            if lineup.was_whole:
                self._forget_timeouts(gang)
        # A gang that waits for new nodes holds none until its first member has one.
        holds_nothing = lineup.awaits_growth and not gang.count(Phase.PLACED)
        is_new = is_live and not lineup.was_whole and awaits_founder(gang)
        is_short = is_new or (lacks_a_replacement(gang) and may_leave(self._cache, gang))
        if not is_short or holds_nothing or spec is None:
            lineup.short_since = None
        elif lineup.short_since is None and self._could_time_out(gang):
            lineup.short_since = self._cache.now
        table, ends = self._cache.reservations, expiry.of_pods_to_come(self._cache, gang)
        for reservation in filter(None, map(table.ready.get, gang.each(Phase.HELD))):
            table.timers.set(reservation, ends)
        # Placeholders that still wait for their room have no reservation, and end at the same time.
        times = [self.deadline(gang), ends if gang.count(Phase.EXPECTED) else None]
        queue.gang_timers.set(gang.key, min(filter(None, times), default=None))

    def _forget_timeouts(self, gang: Gang) -> None:
        """Linked gangs time out together, so it takes all of them to be placed."""
        queue, keys = self._queue, [each.key for each in self._cache.gangs.group(gang.key)]
        if all(key in queue.lineups and queue.lineups[key].was_whole for key in keys):
            for key in keys:
                queue.backoff.clear(GangTimedOut(key, for_growth=False))
                queue.backoff.clear(GangTimedOut(key, for_growth=True))

    def _could_time_out(self, gang: Gang) -> bool:
        """With no member that may be evicted, a timer would only come round again."""
        pods = (r.pod for each in self._cache.gangs.group(gang.key) for r in each.each(*LIVE))
        return any(pod.preemptible and not pod.critical for pod in pods)


def awaits_founder(gang: Gang) -> bool:
    """Whether a member that the gang was released with has no node yet.

    A pod created after the gang began to run is a replacement. This tells the two apart after a
    restart too.
    """
    began = math.inf if gang.began is None else gang.began
    pending = gang.each(Phase.UNPLACED, Phase.WAITING)
    return any(record.is_managed and record.pod.created <= began for record in pending)


def lacks_a_replacement(gang: Gang) -> bool:
    """It has run, is below its minimum, and a member that was made again has no node."""
    if gang.began is None or not gang.count(Phase.UNPLACED, Phase.WAITING):
        return False
    short = (role for role, n in gang.lacking((Phase.PLACED,)).items() if n and not role.staged)
    pending = (
        r for role in short for r in gang.each(Phase.UNPLACED, Phase.WAITING, role=role.name)
    )
    return any(record.is_managed and record.pod.created > gang.began for record in pending)


def may_leave(cache: Cache, gang: Gang) -> bool:
    """Unharmed, and as a whole. A pause, or a budget that is spent, evicts nobody."""
    members = [r for each in cache.gangs.group(gang.key) for r in each.each(*LIVE)]
    levels = {level for record in members for level in record.quota.path}
    is_safe = all(record.pod.preemptible and not record.pod.fragile for record in members)
    return is_safe and not any(level.terms.stop for level in levels)


def _pods_that_start(starting: dict[Gang, dict[Role, int]]) -> list[PodRecord]:
    pods = [record for gang, roles in starting.items() for record in first_members(gang, roles)]
    pods += [record for gang in starting for record in gang.each(Phase.EXPECTED)]
    return sorted((r for r in pods if r.is_managed), key=lambda r: (r.placeholder, r.order))


def _charge_of(pods: list[PodRecord]) -> Amounts:
    return total(record.pod.charge for record in pods)


def _kept_for(waiter: Waiter) -> list[PodRecord]:
    """The room of a restart is held outside the gang, which may have no member left."""
    return [record for record in waiter.replaces if record.pod.gang is None]


def _waiting_for(gang: str, cause: str) -> Wait:
    text = ("waiting for ", named("gang", gang), f": {cause}")
    return Wait(Reason.GANG_INCOMPLETE, text, gang=gang, advice="create what is missing")
