"""Starts and ends terms as the lease, the off switch and the books allow."""

import asyncio
import logging
import time
from collections.abc import Callable

from quotagate.api.own_objects import LEASE
from quotagate.kube.client import Client
from quotagate.kube.lease import Elector, Succession
from quotagate.service.controllers.side_jobs import on_the_side
from quotagate.service.controllers.term import Term
from quotagate.service.informers.live_state import LiveState
from quotagate.service.install.removal import remove_everything
from quotagate.service.install.switch import Switch
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import Job, Signal, cancel, persist, run_together, wait_until

log = logging.getLogger(__name__)

_FORGET_CHANGES_SECONDS = 60


class Leadership:
    def __init__(
        self,
        client: Client,
        state: LiveState,
        metrics: Metrics,
        switch: Switch,
        identity: str,
        lease_duration: float,
        upkeep: Callable[[Client], list[Job]],
        new_term: Callable[[Client], Term],
    ) -> None:
        self.elector = Elector(
            client, LEASE, switch.namespace, identity, self._notice, duration=lease_duration
        )
        self.client = client.fenced(self.elector.is_leading)
        self._upkeep = upkeep
        self._state = state
        self._metrics = metrics
        self._switch = switch
        self._new_term = new_term
        self._term: Term | None = None
        self._closing = False
        self._landed_at = 0.0
        self._changed = Signal()
        state.health.listeners.append(self._interrupt)
        switch.listeners.append(self._interrupt)

    @property
    def deciding(self) -> bool:
        return self._term is not None

    def may_admit(self) -> bool:
        """Whether the webhook may charge the engine now."""
        return (
            self._term is not None
            and not self._closing
            and self.elector.is_leading()
            and self._state.current
        )

    def other_leader(self) -> str | None:
        holder = self.elector.holder
        return holder if holder and holder != self.elector.identity else None

    async def run(self) -> None:
        await run_together(self.elector.run, self._supervise, self._forget_changes)

    async def hand_over(self) -> None:
        """Close the fast path, see its reservations settled, and free the lease."""
        self._closing = True
        settled = await wait_until(
            lambda: self._term is None or not self._state.engine.assumed_pods,
            self._state.policy.reservation_timeout + 1,
        )
        if self._term:
            settled &= await self._term.wind_down()
        if self._term and self._term.is_releasing:
            self._interrupt()
        await self._let_releases_land()
        await self.elector.resign(settled=settled)

    def _notice(self, succession: Succession | None) -> None:
        if succession:
            log.info("leading", extra={"succession": succession.name.lower()})
        else:
            log.log(logging.INFO if self._closing else logging.WARNING, "no longer leading")
        self._interrupt()

    def _interrupt(self) -> None:
        if self._term and self._term.is_releasing:
            self._landed_at = time.monotonic() + self.elector.landing_seconds
        self._term = None
        self._changed.notify()

    async def _let_releases_land(self) -> None:
        """A list that overtook a release of the last term would show that pod's room as free."""
        await asyncio.sleep(max(self._landed_at - time.monotonic(), 0))

    async def _supervise(self) -> None:
        while True:
            async with asyncio.TaskGroup() as group:
                acting = group.create_task(self._act())
                await self._changed.wait()
                await cancel(acting)
            self._term = None
            with self._state.guarded():
                self._state.engine.stand_down()

    async def _act(self) -> None:
        if not self.elector.is_leading():
            return
        if self._switch.off:
            kinds = self._state.reader.kinds
            await persist("switch off", lambda: remove_everything(self.client, kinds))
        else:
            jobs = self._upkeep(self.client)
            upkeep = (on_the_side(self._state.health, self._metrics, job) for job in jobs)
            await run_together(*upkeep, self._lead)

    async def _lead(self) -> None:
        if self._state.health.broken or self._closing:
            return
        await self._let_releases_land()
        await self._state.catch_up()
        self._term = self._new_term(self.client)
        with self._state.guarded():
            await self._term.run()

    async def _forget_changes(self) -> None:
        """Nobody takes a follower's changes, and the names of long-gone gangs would pile up."""
        while True:
            await asyncio.sleep(_FORGET_CHANGES_SECONDS)
            if self._term is None:
                with self._state.guarded():
                    self._state.engine.take_changed()
