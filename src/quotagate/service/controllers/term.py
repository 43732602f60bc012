"""One spell of leading. Everything in it starts afresh with the next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from quotagate.common.listeners import Listeners
from quotagate.kube.client import Client
from quotagate.service.controllers.decider import Decider
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.eviction.claim_growth import evict_outgrown
from quotagate.service.controllers.eviction.evictions import Evictions
from quotagate.service.controllers.release.releases import Releases
from quotagate.service.controllers.side_jobs import attempt, on_the_side
from quotagate.service.controllers.status.class_names import record_class_names
from quotagate.service.controllers.status.conditions import Conditions
from quotagate.service.controllers.status.statuses import (
    StatusWriter,
    pod_group_update,
    quota_update,
)
from quotagate.service.controllers.warnings.concerns import raise_concerns
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import Job, run_together, wait_until

_CHANGES_SECONDS = 0.1
_LAST_WRITES_SECONDS = 5

# Runs from when the view is current until the term ends, which cancels it.
LeaderJob = Callable[["Term"], Awaitable[None]]


class Term:
    """`client` sends no write once the lease may have lapsed."""

    def __init__(
        self,
        client: Client,
        state: LiveState,
        metrics: Metrics,
        condition_rate: float,
        jobs: Sequence[LeaderJob],
    ) -> None:
        self.client = client
        self.state = state
        self._metrics = metrics
        self._jobs = jobs
        self.events = Events(client)
        # Each is told the quotas whose figures may have moved.
        self.change_listeners: Listeners[[set[str]]] = Listeners()
        # These save what is only in memory, before the lease is handed over.
        self.last_writes: list[Job] = []
        self._releases = releases = Releases(client, state, metrics)
        self.evictions = Evictions(client, state, self.events, metrics)
        self._decider = Decider(state, releases.submit, self.evictions.submit)
        self._conditions = Conditions(
            client, state, self.events, condition_rate, lambda: releases.queue.backlogged
        )
        self._quota_statuses = StatusWriter(
            client, state, quota_update, metrics.status_seconds.observe
        )
        self._group_statuses = StatusWriter(client, state, pod_group_update)

    @property
    def is_releasing(self) -> bool:
        return not self._releases.idle

    async def run(self) -> None:
        side_jobs: tuple[Callable[[], Awaitable[None]], ...] = (
            self.evictions.notices.run,
            self.events.run,
            self._conditions.run,
            self._quota_statuses.run,
            self._group_statuses.run,
            partial(evict_outgrown, self.client, self.state, self.events),
            partial(record_class_names, self.client, self.state.reader.related.catalog.names),
            partial(raise_concerns, self.state, self.events),
            *(partial(job, self) for job in self._jobs),
        )
        # If one of these four fails, a decision is lost, and only a rebuild brings it back.
        await run_together(
            self._decider.run,
            self._releases.run,
            self.evictions.run,
            self._pass_on_changes,
            *(on_the_side(self.state.health, self._metrics, job) for job in side_jobs),
        )

    async def wind_down(self) -> bool:
        """Decide no more, and finish what was decided. False if some of it is left."""
        self._decider.stop()
        parts = (self._decider, self._releases, self.evictions, self.events)
        settled = await wait_until(lambda: all(part.idle for part in parts), _LAST_WRITES_SECONDS)
        writes = [attempt(self.state.health, self._metrics, write) for write in self.last_writes]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*writes), _LAST_WRITES_SECONDS)
        return settled

    async def _pass_on_changes(self) -> None:
        state = self.state
        self._quota_statuses.mark_all(state.quota_names())
        self._group_statuses.mark_all(state.groups.own)
        with (
            state.quotas.listeners.including(self._quota_statuses.mark),
            state.groups.listeners.including(self._group_statuses.mark),
        ):
            while True:
                changed = state.engine.take_changed()
                self._quota_statuses.mark_all(changed.quotas)
                self._group_statuses.mark_all(changed.gangs)
                self._conditions.mark(changed.queues)
                self.evictions.notices.mark(changed.notices)
                self.change_listeners.tell(changed.quotas)
                await asyncio.sleep(_CHANGES_SECONDS)
