"""The leader's job: follow each workload, and save the records now and then."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from quotagate.common.errors import InputError
from quotagate.common.steps import Steps
from quotagate.engine.model.decisions import PodEviction
from quotagate.engine.model.objects import Pod
from quotagate.history.ledger import Ledger
from quotagate.history.records import HISTORY, PART_LINES, Workload, as_lines, pack
from quotagate.history.store import HistoryArchive
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.service import clock
from quotagate.service import settings as own
from quotagate.service.controllers.history.observer import Observer
from quotagate.service.controllers.idle.watch import IdleWatch
from quotagate.service.controllers.recorders import BaseRecorder
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.usage.finished import finished_after
from quotagate.service.metrics.usage import storage_gauges
from quotagate.service.tasks import Signal, paced, wait_until
from quotagate.settings.model import Values
from quotagate.status.evictions import Evicted, evicted, recent_evictions
from quotagate.usage.daily import day_of
from quotagate.usage.records import Stored, day_in
from quotagate.usage.size_limit import nearly_full

log = logging.getLogger(__name__)

# An eviction is saved early, but saving takes at most a fiftieth of the time.
_LEAST_REST_SECONDS, _REST_AFTER_SAVING = 1, 50
_LINES_A_STEP = 500


class HistoryRecorder(BaseRecorder):
    def __init__(self, settings: Values, idle: IdleWatch) -> None:
        super().__init__("history", settings)
        self.gpu_readings = idle.readings

    async def record(self, term: Term) -> None:
        await self._keep_up(lambda: _Recording(term, self).run())


class _Recording:
    def __init__(self, term: Term, recorder: HistoryRecorder) -> None:
        self._term, self._state, self._recorder = term, term.state, recorder
        self._settings = settings = recorder.settings
        self._archive = HistoryArchive(term.client, settings[own.NAMESPACE], log.warning, wary=True)
        self._ledger = Ledger()
        self._observer = Observer(term.state, self._ledger)
        # The last sheet's records, and after them those that are closed and not saved yet.
        self._closed: list[Workload] = []
        self._saved_lines = 0
        # What happens while the stored records are read. None once it has been taken in.
        self._backlog: list[tuple[str, Pod | Evicted | None, int]] | None = []
        self._fault: Exception | None = None
        self._quotas, self._are_quotas_new = term.state.quota_names(), False
        self._claimed, self._warned_on = False, ""
        self._wanted, self._busy = Signal(), asyncio.Lock()

    async def run(self) -> None:
        term, interval = self._term, self._settings[own.USAGE_INTERVAL]
        with ExitStack() as stack:
            stack.enter_context(self._state.pods.listeners.including(self._note))
            stack.enter_context(term.evictions.listeners.including(self._note_eviction))
            stack.enter_context(self._state.quotas.listeners.including(self._note_quota))
            stack.enter_context(self._state.quotas.binding_listeners.including(self._note_binding))
            term.last_writes.append(self._finish)
            stack.callback(term.last_writes.remove, self._finish)
            async with self._busy:
                await self._open()
            stack.enter_context(self._recorder.gpu_readings.including(self._ledger.measure))
            due = time.monotonic() + interval
            while True:
                await self._wanted.wait(due - time.monotonic())
                await wait_until(lambda: self._state.current)
                started, is_due = time.thread_time(), time.monotonic() >= due
                if is_due or self._are_quotas_new:
                    due = time.monotonic() + interval if is_due else due
                    self._quotas, self._are_quotas_new = self._state.quota_names(), False
                    await paced(self._observer.look_at_all())
                if self._fault:
                    raise self._fault
                if is_due or self._ledger.has_changed:
                    await self._try_saving()
                rest = max(_LEAST_REST_SECONDS, _REST_AFTER_SAVING * (time.thread_time() - started))
                await asyncio.sleep(min(rest, due - time.monotonic()))

    def _note(self, uid: str, news: Pod | Evicted | None, at: int | None = None) -> None:
        if at is None:
            at = int(clock.now())
            if self._backlog is not None:
                self._backlog.append((uid, news, at))
                return
        try:
            if isinstance(news, Evicted):
                self._observer.evict(uid, news)
                self._wanted.notify()
            else:
                self._observer.see(uid, news, at)
        except Exception as error:
            # Raised here, it would be taken for a fault in the books, and stop admissions.
            self._fault = error
            self._wanted.notify()

    def _note_quota(self, name: str) -> None:
        if name not in self._quotas:
            self._note_binding()

    def _note_binding(self) -> None:
        """Pods that run already may have got a quota."""
        self._are_quotas_new = True
        self._wanted.notify()

    def _note_eviction(self, eviction: PodEviction) -> None:
        self._note(eviction.pod.uid, evicted(self._state, eviction))

    async def _open(self) -> None:
        archive, client, now = self._archive, self._term.client, int(clock.now())
        is_new = not await archive.load()
        damage = archive.damage
        await archive.claim(now)
        self._claimed, index = True, archive.index
        if damage:
            self._tell("HistoryIndexRebuilt", f"{damage}; made it again from the parts")
        stored = await self._read(index.earlier)
        self._closed = await self._read(index.days.get(max(index.days, default="")))
        self._saved_lines = len(self._closed)
        self._ledger = await asyncio.to_thread(Ledger, stored, index.until)
        self._observer = Observer(self._state, self._ledger)
        finished = [] if is_new else await finished_after(client, self._state.reader, index.until)
        # The last leader listed each eviction at once, and may have died before its next save.
        with suppress(InputError):
            for each in reversed(await recent_evictions(client, self._settings[own.NAMESPACE])):
                if each.time >= index.until and each.uid is not None:
                    self._note("", each, each.time)
        await wait_until(lambda: self._state.current)
        await paced(self._observer.recall(finished, index.until, now))
        await paced(self._take_backlog())
        self._wanted.notify()
        self._publish()

    async def _read(self, where: Stored | None) -> list[Workload]:
        found, problems = await self._archive.sheet(where) if where else ([], [])
        for problem in problems:
            log.warning("the history is incomplete: %s", problem)
        return found

    def _take_backlog(self) -> Steps[None]:
        # It may grow at each pause.
        for uid, news, at in self._backlog or ():
            self._note(uid, news, at)
            yield
        self._backlog = None

    async def _finish(self) -> None:
        with suppress(KubeError):
            await self._try_saving(is_last=True)

    async def _try_saving(self, *, is_last: bool = False) -> None:
        """What cannot be saved now stays for next time."""
        async with self._busy:
            if self._backlog is not None or self._fault:
                return
            try:
                if is_last:
                    await paced(self._observer.look_at_all())
                await self._save()
            except KubeError as error:
                self._ledger.has_changed = True
                self._recorder.failed(error)
                if error.status in (404, 409):
                    raise

    async def _save(self) -> None:
        archive, ledger = self._archive, self._ledger
        if not self._claimed:
            await archive.claim(int(clock.now()))
        now = max(int(clock.now()), archive.index.until)
        self._closed += ledger.close(now, self._observer.owner_of)
        has_changed, ledger.has_changed = ledger.has_changed, False
        still_open = await _packed(ledger.records) if has_changed else None
        sheets = self._sheets(day_of(now))
        days = {title: await _packed(workloads) for title, workloads in sheets.items()}
        self._claimed, before = False, archive.index
        try:
            await archive.save_parts(now, days, still_open, self._settings[own.HISTORY_DAYS])
        finally:
            # They are saved even if deleting what they replace has failed.
            if sheets and archive.index is not before:
                self._closed = sheets[max(sheets)]
                self._saved_lines = len(self._closed)
        self._claimed = True
        self._publish()

    def _sheets(self, today: str) -> dict[str, list[Workload]]:
        """Those to write. A full one is never written again, and each day has at least one."""
        last = max(self._archive.index.days, default="")
        lines, number = self._closed[self._saved_lines :], 0
        if day_in(last) == today:
            if not lines:
                return {}
            number = int(last.rpartition("-")[2])
            if self._saved_lines < PART_LINES:
                lines = self._closed
            else:
                number += 1
        starts = enumerate(range(0, len(lines) or 1, PART_LINES), number)
        return {f"{today}-{n:04}": lines[start : start + PART_LINES] for n, start in starts}

    def _publish(self) -> None:
        index = self._archive.index
        self._recorder.saved(storage_gauges(index, HISTORY))
        if (warning := nearly_full(index, HISTORY)) and self._warned_on != day_of(index.until):
            self._warned_on = day_of(index.until)
            self._tell("HistoryNearlyFull", warning)

    def _tell(self, reason: str, message: str) -> None:
        log.warning("%s", message, extra={"reason": reason})
        self._term.events.emit(CONFIG_MAPS, self._archive.identity, reason, message)


async def _packed(workloads: Sequence[Workload]) -> list[bytes]:
    """The records change between steps, so only their text goes to another thread."""

    def lines() -> Steps[bytes]:
        pieces = []
        for start in range(0, len(workloads), _LINES_A_STEP):
            pieces.append(as_lines(workloads[start : start + _LINES_A_STEP]))
            yield
        return b"".join(pieces)

    return await asyncio.to_thread(pack, await paced(lines()))
