"""The leader's job: keep the list of the latest evictions."""

import asyncio
import logging
from collections import deque

import msgspec

from quotagate.api.own_objects import own_metadata
from quotagate.engine.model.decisions import PodEviction
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.service.controllers.term import Term
from quotagate.service.tasks import Signal, persist
from quotagate.status.evictions import KEY, NAME, Evicted, evicted, recent_evictions
from quotagate.usage.records import LaterFormat

log = logging.getLogger(__name__)

MOST = 100
# Between saves. What a crash loses is at most this much, and the write under way.
_PAUSE_SECONDS = 0.25


async def keep_evictions(namespace: str, term: Term) -> None:
    unsaved, arrived, busy = deque[Evicted](maxlen=MOST), Signal(), asyncio.Lock()

    def note(eviction: PodEviction) -> None:
        unsaved.appendleft(evicted(term.state, eviction))
        arrived.notify()

    async def save() -> None:
        async with busy:
            if batch := list(unsaved):
                await _prepend(term.client, namespace, batch)
                while unsaved and unsaved[-1] in batch:
                    unsaved.pop()

    async def save_once() -> None:
        try:
            await save()
        except KubeError as error:
            log.warning("cannot save the latest evictions: %s", error)

    term.last_writes.append(save_once)
    try:
        with term.evictions.listeners.including(note):
            while True:
                await arrived.wait()
                await persist("save the latest evictions", save)
                await asyncio.sleep(_PAUSE_SECONDS)
    finally:
        term.last_writes.remove(save_once)


async def _prepend(client: Client, namespace: str, batch: list[Evicted]) -> None:
    try:
        older = [each for each in await recent_evictions(client, namespace) if each not in batch]
    except LaterFormat as error:
        log.info("not saving the latest evictions: %s", error)
        return
    data = {KEY: msgspec.json.encode([*batch, *older][:MOST]).decode()}
    await client.apply(CONFIG_MAPS, {"metadata": own_metadata(NAME, namespace), "data": data})
