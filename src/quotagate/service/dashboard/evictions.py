"""The latest evictions, kept in a ConfigMap so that every replica can show them."""

import asyncio
import logging
from collections import deque
from contextlib import suppress

import msgspec

from quotagate.engine.model.decisions import Evict
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.planning.workload_names import stands_alone, workload_of
from quotagate.service import clock
from quotagate.service.control.term import Term
from quotagate.service.names import own_metadata
from quotagate.service.tasks import Signal, persist
from quotagate.service.usage.records import LaterFormat, check_format

log = logging.getLogger(__name__)

NAME = "quotagate-evictions"
MOST = 100
_KEY = "evictions.json"
_LONGEST_MESSAGE = 1024
_TOGETHER_SECONDS = 10
# Between saves. What a crash loses is at most this much, and the write under way.
_PAUSE_SECONDS = 0.25


class Evicted(msgspec.Struct):
    time: int
    pod: str
    quota: str
    cause: str
    message: str
    for_pod: str | None = None
    # None for a pod that stands alone.
    workload: str | None = None


async def recent_evictions(client: Client, namespace: str) -> list[Evicted]:
    """Newest first."""
    return _read(await client.find(CONFIG_MAPS, NAME, namespace))


def by_workload(evictions: list[Evicted]) -> list[Json]:
    """The pods that one workload lost at about one time, for one cause, share a row."""
    rows: list[Json] = []
    latest: dict[tuple[str | None, str], Json] = {}
    for each in evictions:
        row = latest.get((each.workload, each.cause)) if each.workload else None
        if row is None or row["time"] - each.time > _TOGETHER_SECONDS:
            row = msgspec.structs.asdict(each) | {"pods": [each.pod], "count": 0}
            latest[each.workload, each.cause] = row
            rows.append(row)
        row["count"] += 1
    return rows


def _read(stored: Json | None) -> list[Evicted]:
    if stored:
        check_format(stored)
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(stored.get("data", {}).get(_KEY, ""), type=list[Evicted])
    return []


async def keep_evictions(namespace: str, term: Term) -> None:
    unsaved, arrived, busy = deque[Evicted](maxlen=MOST), Signal(), asyncio.Lock()

    def note(eviction: Evict) -> None:
        pod, quota, cause, message, for_pod, *_ = eviction
        beneficiary = for_pod.key if for_pod else None
        text = message[:_LONGEST_MESSAGE]
        part_of = None if stands_alone(pod) else str(workload_of(pod))
        unsaved.appendleft(
            Evicted(int(clock.now()), pod.key, quota, cause, text, beneficiary, part_of)
        )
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

    term.evictions.listeners.append(note)
    term.last_writes.append(save_once)
    try:
        while True:
            await arrived.wait()
            await persist("save the latest evictions", save)
            await asyncio.sleep(_PAUSE_SECONDS)
    finally:
        term.evictions.listeners.remove(note)
        term.last_writes.remove(save_once)


async def _prepend(client: Client, namespace: str, batch: list[Evicted]) -> None:
    try:
        older = [each for each in await recent_evictions(client, namespace) if each not in batch]
    except LaterFormat as error:
        log.info("not saving the latest evictions: %s", error)
        return
    data = {_KEY: msgspec.json.encode([*batch, *older][:MOST]).decode()}
    await client.apply(CONFIG_MAPS, {"metadata": own_metadata(NAME, namespace), "data": data})
