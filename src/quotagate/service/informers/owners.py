"""The watches of owners, and of the other objects of projects that a cluster may not have."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from quotagate.api.objects import PodObject
from quotagate.kube.resources import Resource
from quotagate.service.informers.informer import Wiring
from quotagate.service.informers.optional import OptionalInformers
from quotagate.service.tasks import Pacer, Signal, run_together
from quotagate.state.cluster import ClusterState
from quotagate.state.store import Store
from quotagate.workloads.pod_links import read_ties

_REST = 10
_LONGEST_REST_SECONDS = 2


class OwnerInformers(OptionalInformers):
    def __init__(self, state: ClusterState, stores: Iterable[Store[Any]], wiring: Wiring) -> None:
        super().__init__(stores, wiring, self._reconsider)
        self._state, self._workloads, self._health = state, state.workloads, wiring.health
        self._news: asyncio.Event | None = None
        self._staleness = Signal()

    def note_news(self) -> None:
        """Call it when an owner, which may be a pod, has come or changed."""
        if self._workloads.stale:
            self._staleness.notify()
        if self._news:
            self._news.set()
            self._news = None

    async def quota_for(self, manifest: PodObject, patience: float) -> str | None:
        """The quota that a new pod or its owners name. Its owner may be a moment behind it."""
        reader = self._state.reader
        if read_ties(manifest, reader) is None:
            return None
        base = reader.pod(manifest)
        pod, missing = self._workloads.preview(base, manifest)
        if missing:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    while missing:
                        self._news = self._news or asyncio.Event()
                        await self._news.wait()
                        pod, missing = self._workloads.preview(base, manifest)
        return pod.quota

    async def run(self) -> None:
        await run_together(self._refresh, self._notice_refusals)

    def _reconsider(self, resource: Resource) -> None:
        with self._health.guarded():
            self._state.pass_on(self._workloads.reconsider(resource))
        self._health.stirred.notify()

    async def _refresh(self) -> None:
        """In small steps and with rests, so that an owner that keeps changing slows nobody."""
        while True:
            await self._staleness.wait()
            began, pacer = time.process_time(), Pacer()
            with self._health.guarded():
                for pods in self._workloads.refresh():
                    self._state.pass_on(pods)
                    await pacer.breathe()
            self._health.stirred.notify()
            await asyncio.sleep(min((time.process_time() - began) * _REST, _LONGEST_REST_SECONDS))

    async def _notice_refusals(self) -> None:
        """A refusal comes with no event."""
        refused: set[Resource] = set()
        while True:
            await asyncio.sleep(1)
            before, refused = (
                refused,
                {r for r, each in self.by_resource.items() if each.is_refused},
            )
            for resource in refused - before:
                self._reconsider(resource)
