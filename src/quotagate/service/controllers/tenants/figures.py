"""The leader's job: keep each namespace's copy of its own quotas' figures current."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from quotagate.api.own_objects import MY_QUOTAS
from quotagate.common.encoding import to_json
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import Amounts
from quotagate.service import clock
from quotagate.service.controllers.status.allowance import Allowance
from quotagate.service.controllers.tenants.copies import Copies
from quotagate.service.controllers.tenants.tenancy import MOST_QUOTAS, Tenancy
from quotagate.service.controllers.term import Term
from quotagate.service.loans import RecentLoans
from quotagate.service.tasks import Pacer, paced, persist, wait_until
from quotagate.status.quotas import status_of
from quotagate.status.tenant import OwnQuota, TenantReport, places_by_namespace, read_report
from quotagate.status.to_come import totals_to_come

_TICK_SECONDS = 2
_BURST_PAUSE_SECONDS = 0.5
# Looking for changes may take a fiftieth of the time, however many pods there are.
_REST_AFTER_SCAN = 50
# What a quota lends, and its budget, can change when nothing of its own does.
_FULL_SCAN_SECONDS = 20


class FigureCopies:
    def __init__(self, term: Term, tenancy: Tenancy) -> None:
        # Set once the tenancy is known.
        self.has_looked = asyncio.Event()
        self._term = term
        self._state = term.state
        self._tenancy = tenancy
        self._copies = Copies(term.client, MY_QUOTAS)
        self._loans = RecentLoans(term.state)
        self._allowance = Allowance(time.monotonic(), term.state.pods.events)
        # By quota, for one scan.
        self._places: dict[str, dict[str, dict[str, int]]] = {}
        self._to_come: dict[str, Amounts] = {}
        self._changed: set[str] = set()
        self._remembered: dict[str, set[str]] = defaultdict(set)

    async def run(self) -> None:
        state = self._state
        with (
            self._term.change_listeners.including(self._changed.update),
            state.quotas.listeners.including(self._changed.add),
        ):
            await persist("list the tenants' copies of their quotas", self._recall)
            self._changed.update(state.quota_names())
            await self._keep_current()

    async def _recall(self) -> None:
        for stored in await self._copies.stored():
            with suppress(InputError):
                for quota in read_report(stored).quotas[:MOST_QUOTAS]:
                    self._remembered[quota.name].add(stored["metadata"]["namespace"])

    async def _keep_current(self) -> None:
        full_scan_at = 0.0
        while True:
            await wait_until(lambda: self._state.current)
            started = time.monotonic()
            stale = await self._look_at_changes() | self._copies.overdue()
            self.has_looked.set()
            rest = _REST_AFTER_SCAN * (time.monotonic() - started)
            tenants = self._tenancy.namespaces
            if started >= full_scan_at:
                stale, full_scan_at = tenants, started + _FULL_SCAN_SECONDS + len(tenants) / 10
            pacer, self._places = Pacer(), {}
            self._to_come = totals_to_come(self._state.engine) if stale else {}
            for namespace in sorted(stale & tenants):
                await self._give_way_to_a_burst()
                await wait_until(lambda: self._state.current)
                await self._write(namespace)
                await pacer.breathe()
            await self._copies.keep_only(tenants)
            await asyncio.sleep(max(_TICK_SECONDS, min(rest, _FULL_SCAN_SECONDS)))

    async def _look_at_changes(self) -> set[str]:
        touched, pacer = set[str](), Pacer()
        changed = list(self._changed)
        self._changed.clear()
        for quota in changed:
            await wait_until(lambda: self._state.current)
            also = self._remembered.pop(quota, ())
            touched |= self._tenancy.look_at(self._state.engine, quota, also)
            await pacer.breathe()
        self._remembered.clear()
        return touched

    async def _write(self, namespace: str) -> None:
        quotas = [
            await self._own_quota(name, namespace) for name in self._tenancy.quotas_of(namespace)
        ]
        bound_to = self._state.engine.membership(namespace, None).quota
        report = TenantReport(list(filter(None, quotas)), bound_to)
        digest = hash(to_json(report))
        report.time = int(clock.now())
        if await self._copies.write(namespace, {"data": report.as_data()}, digest):
            self._allowance.spend(1)

    async def _give_way_to_a_burst(self) -> None:
        while True:
            if self._allowance.available(time.monotonic(), self._state.pods.events):
                return
            await asyncio.sleep(_BURST_PAUSE_SECONDS)

    async def _own_quota(self, name: str, namespace: str) -> OwnQuota | None:
        state, loans = self._state, await self._loans.get()
        if name not in self._places:
            self._places[name] = await paced(places_by_namespace(state, name))
        if name not in state.engine.quotas:
            return None
        status, places = status_of(state, name, loans, self._to_come), self._places[name]
        return OwnQuota.of(status, state.engine.waiting_count(name), places.get(namespace, {}))
