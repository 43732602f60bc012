"""The leader's job: read what changed once a second, and save the sheets now and then."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack

from quotagate.common.errors import InputError
from quotagate.common.steps import Steps
from quotagate.engine.engine import Engine
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.policies.budgets import DAY
from quotagate.policies.rulings import Rulings
from quotagate.service import clock
from quotagate.service import settings as own
from quotagate.service.controllers.recorders import BaseRecorder
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.usage.finished import Finished, finished_after
from quotagate.service.controllers.usage.readings import Readings
from quotagate.service.metrics.usage import exposition, summed
from quotagate.service.tasks import paced
from quotagate.settings.model import Values
from quotagate.usage.daily import Sheet, day_of
from quotagate.usage.meter import Meter
from quotagate.usage.size_limit import nearly_full
from quotagate.usage.store import Archive

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
# Readings that lie further apart than this leave a gap.
_LONGEST_SILENCE = 30


class Recorder(BaseRecorder):
    def __init__(self, settings: Values) -> None:
        super().__init__("usage", settings)

    async def record(self, term: Term) -> None:
        await self._keep_up(lambda: _Recording(term, self).run())


class _Recording:
    def __init__(self, term: Term, recorder: Recorder) -> None:
        settings = recorder.settings
        self._term = term
        self._state = term.state
        self._interval = settings[own.USAGE_INTERVAL]
        self._days = settings[own.USAGE_DAYS]
        self._recorder = recorder
        self._archive = Archive(term.client, settings[own.NAMESPACE], log.warning, wary=True)
        self._meter = Meter(0, {})
        self._readings = Readings(self._meter)
        self._rulings: Rulings = {}
        self._earlier = Sheet()
        self._changed: set[str] = set()
        self._read_at = 0
        self._warned_on = ""
        self._watching = self._claimed = False
        self._busy = asyncio.Lock()

    async def run(self) -> None:
        term = self._term
        with term.change_listeners.including(self._note), ExitStack() as stack:
            await self._open()
            term.last_writes.append(self._finish)
            stack.callback(term.last_writes.remove, self._finish)
            due = time.monotonic() + self._interval
            while True:
                async with self._busy:
                    await self._read()
                    if time.monotonic() >= due:
                        await self._try_saving()
                        due = time.monotonic() + self._interval
                await asyncio.sleep(_TICK_SECONDS)

    def _note(self, quotas: set[str]) -> None:
        self._changed |= quotas

    async def _open(self) -> None:
        archive, now = self._archive, int(clock.now())
        if not await archive.load():
            self._watching, self._changed = True, self._state.quota_names()
        today = day_of(archive.index.until)
        loaded = archive.index
        sheet, self._earlier = await archive.day(today), await archive.earlier()
        if archive.index != loaded:
            raise InputError("another replica is still writing the records")
        damage = archive.damage
        await archive.claim(now)
        if damage:
            days = len(archive.index.days)
            self._tell(
                "UsageIndexRebuilt", f"{damage}; made it again from the parts of {days} days"
            )
        self._claimed, until = True, archive.index.until
        self._meter = Meter(until, {today: sheet} if today in archive.index.days else {})
        self._readings = Readings(self._meter)
        # What would be dropped at once is not worth working out.
        self._read_at = max(until, now - self._days * DAY)
        await self._publish(self._state.quota_names())

    async def _read(self) -> None:
        if not self._state.current or clock.now() - self._read_at > _LONGEST_SILENCE:
            self._watching = False
        finished: list[Finished] = []
        if self._state.current and not self._watching:
            try:
                finished = await finished_after(
                    self._term.client, self._state.reader, self._read_at
                )
            except KubeError as error:
                self._recorder.failed(error)
                return
        if not self._state.current:
            return
        now = int(clock.now())
        engine, rulings = self._state.engine, self._state.rulings
        if rulings is not self._rulings:
            terms = {name: ruling.terms for name, ruling in rulings.items()}
            self._rulings, moved = rulings, self._readings.follow(terms)
            self._changed |= _with_descendants(engine, moved)
        names, self._changed = self._changed, set()
        if not self._watching:
            await asyncio.to_thread(self._meter.lose_sight, self._read_at, now)
            await paced(self._recall(engine, finished, now))
        else:
            await paced(self._readings.take(engine, names, now))
        self._read_at, self._watching = now, True

    def _recall(self, engine: Engine, finished: list[Finished], now: int) -> Steps[None]:
        by_quota = defaultdict(list)
        for each in finished:
            by_quota[engine.membership(each.pod.namespace, each.pod.quota).quota].append(each)
        for name in self._state.quota_names():
            yield from self._readings.recall(engine, name, now, by_quota[name])
        yield from self._readings.resume(engine, now)

    async def _finish(self) -> None:
        async with self._busy:
            await self._read()
            try:
                await self._save()
            except KubeError as error:
                self._recorder.failed(error)

    async def _try_saving(self) -> None:
        """What cannot be saved now stays in the meter for next time."""
        try:
            await self._save()
        except KubeError as error:
            if error.status in (404, 409):
                raise
            self._recorder.failed(error)

    async def _save(self) -> None:
        meter, existing = self._meter, self._state.quota_names()
        if not self._claimed:
            await self._archive.claim(self._read_at)
        await asyncio.to_thread(meter.advance, self._read_at)
        closed = [day for day in meter.sheets if day < day_of(meter.until)]
        earlier = None
        if closed:
            sheets = [self._earlier, *(meter.sheets[day] for day in closed)]
            earlier = await asyncio.to_thread(summed, sheets, existing)
        self._claimed = False
        await self._archive.save(meter.until, meter.sheets, earlier, self._days)
        self._claimed, self._earlier = True, earlier or self._earlier
        for day in closed:
            del meter.sheets[day]
        await self._publish(existing)

    async def _publish(self, existing: set[str]) -> None:
        sheets, until = self._meter.sheets.values(), self._meter.until
        totals = await asyncio.to_thread(summed, [self._earlier, *sheets], existing)
        unknown = sum(sheet.unknown_seconds for sheet in sheets)
        index = self._archive.index
        self._recorder.saved(await asyncio.to_thread(exposition, totals, unknown, index))
        if (warning := nearly_full(index)) and self._warned_on != day_of(until):
            self._warned_on = day_of(until)
            self._tell("UsageNearlyFull", warning)

    def _tell(self, reason: str, message: str) -> None:
        log.warning("%s", message, extra={"reason": reason})
        self._term.events.emit(CONFIG_MAPS, self._archive.identity, reason, message)


def _with_descendants(engine: Engine, names: Iterable[str]) -> set[str]:
    found, pending = set[str](), list(names)
    while pending:
        if (name := pending.pop()) not in found and name in engine.quotas:
            found.add(name)
            pending += engine.children(name)
    return found
