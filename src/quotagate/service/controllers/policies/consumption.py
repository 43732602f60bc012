"""Reads the usage records into a History, for budgets and for fairness over time."""

import asyncio
import logging
from collections.abc import Mapping
from typing import NamedTuple

from quotagate.common.errors import InputError
from quotagate.common.steps import Steps
from quotagate.engine.model.amounts import Amount, total
from quotagate.engine.model.objects import QuotaSpec
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.policies.budgets import DAY, period_at
from quotagate.policies.history import HALF_LIVES_KEPT, History
from quotagate.policies.model import NO_USAGE, Span, Usage
from quotagate.policies.rulings import applies
from quotagate.service import clock
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import Signal, paced
from quotagate.usage import daily
from quotagate.usage.daily import Split, by_name, day_of, rolled_up, start_of
from quotagate.usage.records import Stored
from quotagate.usage.store import Archive

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 15


class _Counted(NamedTuple):
    """How much of one day is in the history."""

    where: Stored
    until: float
    # Kept only while the day may still grow.
    totals: Mapping[str, daily.Usage] | None


class Consumption:
    """What the records lack counts as not used, so that their loss locks nobody out."""

    def __init__(self, client: Client, state: LiveState, home: str, keep_days: int) -> None:
        # None until the records have been read.
        self.usage: Usage | None = None
        # Is notified when `doubt` may have a new answer.
        self.changed = Signal()
        self._state = state
        self._keep_days = keep_days
        self._half_life = state.policy.usage_half_life
        self._warnings: list[str] = []
        self._archive = Archive(client, home, self._warnings.append)
        self._history: History | None = None
        self._counted: dict[str, _Counted] = {}
        # A device class may have been recorded under another name than it has now.
        self._renames: dict[str, str] = {}
        self._damaged: dict[str, str] = {}
        self._unreadable: str | None = None

    def doubt(self, period: Span) -> str | None:
        """Why the usage of this period may be higher than was counted."""
        if self._unreadable:
            return f"the usage records cannot be read: {self._unreadable}"
        first = day_of(int(period.start))
        if damaged := [problem for day, problem in self._damaged.items() if day >= first]:
            return damaged[0]
        if period.end - period.start > self._keep_days * DAY:
            return f"--usage-days keeps only {self._keep_days} days, less than the budget's period"
        return None

    async def run(self, interval: float) -> None:
        state = self._state
        try:
            while True:
                wanted = self._half_life or any(each.budget for each in state.policies.policies())
                if wanted and state.current:
                    await self._refresh()
                await asyncio.sleep(min(interval / 2, _LONGEST_PAUSE))
        finally:
            state.terms.measure(None)

    async def _refresh(self) -> None:
        before = self._unreadable, dict(self._damaged)
        try:
            self.usage, self._unreadable = await self._read(), None
        except KubeError as error:
            log.info("cannot read the usage records, still trying: %s", error)
            return
        except InputError as error:
            if self._unreadable != str(error):
                log.warning("budgets and fairness over time are off for now: %s", error)
            self.usage, self._unreadable, self._history = NO_USAGE, str(error), None
        self._state.terms.measure(self.usage)
        if before != (self._unreadable, self._damaged):
            self.changed.notify()

    async def _read(self) -> Usage:
        await self._archive.load()
        now, state = clock.now(), self._state
        quotas = dict(state.engine.quotas)
        oldest = [period_at("month", now).start, period_at("week", now).start]
        first = day_of(int(max(min(*oldest, now - HALF_LIVES_KEPT * (self._half_life or 0)), 0)))
        self._counted = {day: each for day, each in self._counted.items() if day >= first}
        if self._renames != (renames := state.reader.related.catalog.names.renames({})):
            self._renames, self._history = renames, None
        if self._history is None or not await self._count(self._history, first, quotas):
            written = await paced(state.policies.written_usage())
            self._counted, self._damaged = {}, {}
            self._history = History(self._half_life, now, written.weights)
            await self._count(self._history, first, quotas)
        policies = [p for p in state.policies.policies() if applies(p, quotas.get(p.name))]
        return await paced(self._history.usage(now, quotas.values(), policies))

    async def _count(self, history: History, first: str, quotas: Mapping[str, QuotaSpec]) -> bool:
        """Add what is new. False if the records no longer hold what was added before."""
        archive = self._archive
        if self._counted.keys() - archive.index.days.keys():
            return False
        for day in sorted(day for day in archive.index.days if day >= first):
            before = self._counted.get(day)
            if before and before.where == archive.index.days.get(day):
                continue
            self._warnings.clear()
            sheet = await archive.day(day)
            if self._warnings:
                log.warning("%s", self._damaged.setdefault(day, self._warnings[0]))
            if (where := archive.index.days.get(day)) is None:
                continue
            start, until = start_of(day), archive.index.until
            span = Span(before.until if before else start, min(until, start + DAY))
            totals = await asyncio.to_thread(lambda each: by_name(rolled_up([each])), sheet)
            old = before.totals if before else {}
            if old is None or not await paced(
                _add(history, span, totals, old, quotas, self._renames)
            ):
                return False
            self._counted[day] = _Counted(where, span.end, totals if until <= start + DAY else None)
        return True


def _add(
    history: History,
    span: Span,
    totals: Mapping[str, daily.Usage],
    before: Mapping[str, daily.Usage],
    quotas: Mapping[str, QuotaSpec],
    renames: Mapping[str, str],
) -> Steps[bool]:
    """False if a figure has gone down."""

    def as_named_now(amounts: Mapping[str, Amount]) -> dict[str, Amount]:
        return total({renames.get(name, name): amount} for name, amount in amounts.items())

    if before.keys() - totals.keys():
        return False
    for name, usage in totals.items():
        spec, old = quotas.get(name), before.get(name, {})
        used, borrowed = {}, {}
        for resource, split in usage.items():
            earlier = old.get(resource, Split())
            used[resource] = sum(split) - sum(earlier)
            borrowed[resource] = split.borrowed - earlier.borrowed
            if used[resource] < 0:
                return False
            if spec and spec.is_parent:
                # What its children lend each other is no loan from its siblings.
                own = int(
                    spec.min.get(renames.get(resource, resource), 0) * (span.end - span.start)
                )
                borrowed[resource] = min(borrowed[resource], max(used[resource] - own, 0))
        history.add(name, span, as_named_now(used), as_named_now(borrowed))
        yield
    return True
