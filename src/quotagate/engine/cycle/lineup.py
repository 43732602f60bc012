"""Which members of a gang start together, and which placeholders stand in for pods to come."""

import math
from itertools import islice

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import LIVE, MAX_LINKED_GANGS, Gang, Phase
from quotagate.engine.cache.nodes import NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord, Start
from quotagate.engine.cycle.placeholders import placeholder_for
from quotagate.engine.cycle.restarts import Restarts
from quotagate.engine.fit.nodes import place
from quotagate.engine.fit.request import requests_of
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import NOTHING, add_to, total
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import GangSpec, PodTemplate, Role
from quotagate.engine.model.selectors import ANYWHERE
from quotagate.engine.queue.backoff import GangTimedOut
from quotagate.engine.queue.pending import LATENESS, Lineup, Queue
from quotagate.engine.queue.waiters import Waiter

# The role of the placeholder for an amount, such as what `min_resources` asks beyond the members.
_REST = "(rest)"
# To a Gang, "" means every role, so the placeholders of a role with no name go by this.
_UNNAMED = "(unnamed)"
# One small pod can name a huge job. Beyond this many pods, only their quota room is held.
_MOST_PLACEHOLDERS = 128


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
        replaced = [r for g in group for r in self._stand_in(g, lineups[g], starting[g])]
        self._queue_together(lineups, starting, replaced, started)
        is_complete = not any(any(each.values()) for each in starting.values())
        for gang, lineup in lineups.items():
            if lineup.is_elastic != (is_elastic := is_complete and lineup.wait is None):
                lineup.is_elastic = is_elastic
                cache.changes.pods.update(dict.fromkeys(gang.each(Phase.WAITING)))
            self._queue_for_nodes(lineup)
            self._set_timer(gang, lineup)
            if gang.key not in cache.gangs.by_key:
                del queue.lineups[gang.key]
            elif member := next(gang.each(Phase.WAITING, Phase.OTHER), None):
                queue.reconsidered.add(member.quota.name)

    def deadline(self, gang: Gang) -> float | None:
        """When it must give its room back, if it was released and is not wholly placed."""
        lineup, spec = self._queue.lineups.get(gang.key), gang.spec
        if lineup is None or lineup.short_since is None or spec is None:
            return None
        # By then a member that waits for a new node has had its chance to reclaim one instead.
        patience = self._cache.policy.unschedulable_timeout + LATENESS
        return lineup.short_since + min(
            spec.timeout, patience if lineup.awaits_growth else math.inf
        )

    def move_placeholders(self, lost: NodeSet) -> None:
        """A pod has landed in held room, often the leader itself. Its own place may be free."""
        cache = self._cache
        for info in list(cache.nodes.each(lost)):
            for record in [r for r in info.pods if r in cache.held and not r.is_leaving]:
                if all(info.later[resource] >= 0 for resource in footprint(record.pod.requests)):
                    continue
                (view := WhatIf(cache)).remove(Load([record]))
                requests = (r for r in requests_of(cache, (record,)) if r.flavors == record.flavors)
                if places := next((place(r, view, at_once=False) for r in requests), None):
                    record.start = Start(None, places[record])
                    cache.refresh(record)

    def _starting(self, gang: Gang, lineup: Lineup) -> dict[Role, int]:
        """How many waiting members of each role start together. Notes what stops them."""
        spec, is_live = gang.spec, bool(gang.count(*LIVE))
        began, waited, lineup.wait = gang.began, lineup.wait, None
        if not is_live:
            lineup.is_staged = True
        elif spec and began is not None and began + self._hold_time(spec) <= self._cache.now:
            lineup.is_staged = False
        if spec is None:
            cause = "no PodGroup of that name exists" if gang.members else "it has no pods yet"
            lineup.wait = Wait(Reason.GANG_INCOMPLETE, f"waiting for gang {gang.key}: {cause}")
        elif not is_live and self._cache.gangs.has_too_many_links(gang):
            message = f"gang {gang.key} is in a group of more than {MAX_LINKED_GANGS} gangs"
            lineup.wait = Wait(Reason.NEVER_FITS, f"{message}, which is the limit")
            if waited != lineup.wait:
                self._cache.gangs.touch_links(gang)
        elif not is_live and (other := self._cache.gangs.awaited(gang)):
            message = f"waiting for gang {other}: it has no pods or no PodGroup yet"
            lineup.wait = Wait(Reason.GANG_INCOMPLETE, message)
        if spec is None or lineup.wait or not gang.count(Phase.WAITING):
            if spec and not is_live and not lineup.wait and any(gang.lacking().values()):
                lineup.wait = self._incomplete(gang, gang.lacking(), {})
            return {}
        lacking = gang.lacking()
        starting = {r: min(n, gang.count(Phase.WAITING, role=r.name)) for r, n in lacking.items()}
        is_short = any(starting[r] < n for r, n in lacking.items() if not r.staged)
        if is_short and not (spec.once_satisfied and is_live):
            lineup.wait = self._incomplete(gang, lacking, starting)
            return {}
        if not any(starting.values()) and gang.count(Phase.HELD, role=_REST):
            # One at a time, each member takes over its part of the room that is held.
            return {gang.role_of(next(gang.each(Phase.WAITING))): 1}
        return starting

    def _hold_time(self, spec: GangSpec) -> float:
        return min(spec.timeout, self._cache.policy.max_gang_hold)

    def _incomplete(self, gang: Gang, lacking: dict[Role, int], have: dict[Role, int]) -> Wait:
        needed = sum(role.minimum for role in lacking if not role.staged)
        missing = sum(n - have.get(role, 0) for role, n in lacking.items() if not role.staged)
        message = f"gang {gang.key} has {needed - missing} of the {needed} pods that it needs"
        return Wait(Reason.GANG_INCOMPLETE, message)

    def _stand_in(self, gang: Gang, lineup: Lineup, starting: dict[Role, int]) -> list[PodRecord]:
        """Keep a placeholder for each pod to come. Returns those whose pods have now come."""
        spec = gang.spec
        for record in [] if gang.count(*LIVE) else list(gang.each(Phase.HELD)):
            self._cache.remove(record)
        wanted: dict[str, tuple[int, PodTemplate]] = {}
        first = next(gang.each(*LIVE, *([Phase.WAITING] if any(starting.values()) else [])), None)
        if spec and first and lineup.is_staged:
            staged = [role for role in spec.roles if role.staged]
            for role, lacking in gang.lacking().items() if staged else ():
                if role.staged and (missing := lacking - starting.get(role, 0)) > 0:
                    like_first = PodTemplate(
                        first.pod.requests, first.pod.charge, first.pod.placement
                    )
                    if role.template or not _is_outsized(first, 1 + role.minimum):
                        wanted[role.name or _UNNAMED] = (missing, role.template or like_first)
            rest = _rest(gang, starting, wanted) if spec.min_resources else {}
            left = _MOST_PLACEHOLDERS
            for name, (missing, like) in wanted.items():
                wanted[name] = (min(missing, left), like)
                add_to(rest, like.charge, max(missing - left, 0))
                left = max(left - missing, 0)
            if rest := {resource: amount for resource, amount in rest.items() if amount}:
                wanted[_REST] = (1, PodTemplate(NOTHING, rest, ANYWHERE))
            lineup.is_staged = bool(wanted or any(starting.values()))
        if not (wanted or gang.count(Phase.HELD, Phase.EXPECTED)):
            return []
        replaced: list[PodRecord] = []
        for name in dict.fromkeys([*wanted, *gang.placeholder_roles]):
            number, template = wanted.get(name, (0, None))
            held, expected = (gang.count(p, role=name) for p in (Phase.HELD, Phase.EXPECTED))
            sample = next(gang.each(Phase.HELD, role=name), None)
            usable = min(held, number) if sample and template and _is_like(sample, template) else 0
            replaced += islice(gang.each(Phase.HELD, role=name), held - usable)
            sample = next(gang.each(Phase.EXPECTED, role=name), None)
            kept = min(expected, number - usable) if sample and _is_like(sample, template) else 0
            for record in list(islice(gang.each(Phase.EXPECTED, role=name), expected - kept)):
                self._cache.remove(record)
            for _ in range(number - usable - kept):
                assert first is not None and template is not None
                self._cache.add_placeholder(placeholder_for(first.pod, name, template))
        if lineup.is_staged and (any(starting.values()) or gang.count(Phase.EXPECTED)):
            return replaced
        for record in replaced:
            self._cache.remove(record)
        return []

    def _queue_together(
        self,
        lineups: dict[Gang, Lineup],
        starting: dict[Gang, dict[Role, int]],
        replaced: list[PodRecord],
        started: bool,
    ) -> None:
        queue = self._queue
        basis = [(g.key, starting[g], g.count(Phase.EXPECTED), len(replaced)) for g in lineups]
        known = [lineup for gang, lineup in lineups.items() if gang.members or lineup.waiter]
        waiters = {lineup.waiter: None for lineup in known}
        kept = [r for gang in lineups for r in self.restarts.taken_over(gang, starting[gang])]
        is_current = all(
            x.waiter and x.basis == basis and queue.has(x.waiter) and _kept_for(x.waiter) == kept
            for x in known
        )
        if is_current and len(waiters) == 1:
            return
        for old in filter(None, waiters):
            queue.dissolve(old)
        pods = [r for gang in lineups for r in _first_members(gang, starting[gang])]
        pods += [record for gang in lineups for record in gang.each(Phase.EXPECTED)]
        pods = sorted((r for r in pods if r.is_managed), key=lambda r: (r.placeholder, r.order))
        for record in pods:
            queue.leave(record)
        # A job that restarts goes first, but only for as much as it had.
        is_restart = kept and fits(
            total(r.pod.charge for r in pods), total(r.pod.charge for r in kept)
        )
        under_way = started or bool(is_restart)
        waiter = queue.join_together(tuple(pods), under_way=under_way) if pods else None
        if waiter is not None:
            waiter.replaces = (*replaced, *kept)
        for lineup in lineups.values():
            lineup.waiter, lineup.basis = waiter, basis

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
            for for_growth in (False, True) if lineup.was_whole else ():
                queue.backoff.clear(GangTimedOut(gang.key, for_growth))
        # A gang that waits for new nodes holds none until its first member has one.
        holds_nothing = lineup.awaits_growth and not gang.count(Phase.PLACED)
        if lineup.was_whole or not is_live or holds_nothing or spec is None:
            lineup.short_since = None
        elif lineup.short_since is None and awaits_founder(gang):
            lineup.short_since = self._cache.now
        times = [self.deadline(gang), self.restarts.deadline(gang)]
        if spec and gang.began is not None and gang.count(Phase.HELD, Phase.EXPECTED):
            times.append(gang.began + self._hold_time(spec))
        queue.gang_timers.set(gang.key, min(filter(None, times), default=None))


def awaits_founder(gang: Gang) -> bool:
    """Whether a member that the gang was released with has no node yet.

    A pod created after the gang began to run is a replacement, and the running members do not
    pay for its wait. This tells the two apart after a restart too.
    """
    began = math.inf if gang.began is None else gang.began
    pending = gang.each(Phase.UNPLACED, Phase.WAITING)
    return any(record.is_managed and record.pod.created <= began for record in pending)


def _kept_for(waiter: Waiter) -> list[PodRecord]:
    """The room of a restart is held outside the gang, which may have no member left."""
    return [record for record in waiter.replaces if record.pod.gang is None]


def _first_members(gang: Gang, starting: dict[Role, int]) -> list[PodRecord]:
    """Leaders, then by priority and age; but one that could never start holds up nobody."""

    def turn(record: PodRecord) -> tuple[object, ...]:
        return not record.pod.leader, _is_outsized(record, 1), record.order

    return [
        record
        for role, number in starting.items()
        if number
        for record in sorted(gang.each(Phase.WAITING, role=role.name), key=turn)[:number]
    ]


def _is_outsized(record: PodRecord, times: int) -> bool:
    accounts, charge = record.quota.accounts.items(), record.pod.charge
    return any(times * charge.get(r, 0) > level.max for r, a in accounts for level in a.levels)


def _rest(
    gang: Gang, starting: dict[Role, int], wanted: dict[str, tuple[int, PodTemplate]]
) -> dict[str, int]:
    rest = dict(gang.spec.min_resources if gang.spec else NOTHING)
    for record in (*gang.each(*LIVE, Phase.SUCCEEDED), *_first_members(gang, starting)):
        add_to(rest, record.pod.charge, -1)
    for number, template in wanted.values():
        add_to(rest, template.charge, -number)
    return {resource: amount for resource, amount in rest.items() if amount > 0}


def _is_like(record: PodRecord, template: PodTemplate | None) -> bool:
    return (record.pod.requests, record.pod.charge, record.pod.placement) == template
