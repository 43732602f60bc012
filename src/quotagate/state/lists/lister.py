"""Listing a cluster once, or again at each change."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from quotagate.kube.client import Client
from quotagate.kube.errors import tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import Resource
from quotagate.kube.watcher import Applied, Deleted, Event, RelistDone, RelistStarted, Watcher
from quotagate.state.cluster import ClusterState
from quotagate.state.lists.listing import Listing
from quotagate.state.lists.reach import FIELDS, Reach
from quotagate.state.store import identify

_LEAST_PAUSE_SECONDS = 0.5
# Showing a change may take a fifth of the time, however large the cluster is.
_REST_AFTER_SHOWING = 4
# Ages move on even if nothing changes.
_SHOW_AGAIN_SECONDS = 30


class Lister:
    """`like` is any state with the same settings. It says how each kind is decoded."""

    def __init__(self, client: Client, reach: Reach, like: ClusterState) -> None:
        self._client, self._scopes = client, reach.scopes
        self._types = {store.resource: store.stored_as for store in like.stores}

    async def list(self) -> Listing:
        lists = await asyncio.gather(*(self._list(*scope) for scope in self._scopes.items()))
        return Listing(dict(zip(self._scopes, lists, strict=True)), time.time())

    async def follow(self, show: Callable[[Listing, str | None], None]) -> NoReturn:
        """Calls `show` on each change, with the objects and why they may be stale, if they may."""
        mirror = _Mirror()
        watchers = [
            Watcher(
                self._client,
                resource,
                self._types.get(resource, Json),
                partial(mirror.notice, resource),
                namespace=namespace,
                fields=FIELDS.get(resource, ""),
            )
            for resource, namespace in self._scopes.items()
        ]
        tasks = [asyncio.create_task(watcher.run()) for watcher in watchers]
        shown: tuple[int, str | None, float] | None = None
        try:
            while True:
                started = time.monotonic()
                trouble = next((str(watcher.error) for watcher in watchers if watcher.error), None)
                news = mirror.changes, trouble, started // _SHOW_AGAIN_SECONDS
                if (trouble or all(watcher.synced for watcher in watchers)) and shown != news:
                    shown = news
                    show(mirror.listing(), trouble)
                rest = max(_LEAST_PAUSE_SECONDS, (time.monotonic() - started) * _REST_AFTER_SHOWING)
                for ended in (await asyncio.wait(tasks, timeout=rest))[0]:
                    ended.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _list(self, resource: Resource, namespace: str) -> Any:
        stored_as, fields = self._types.get(resource, Json), FIELDS.get(resource, "")
        batches = self._client.batches(resource, stored_as, namespace, fields=fields)
        with tolerating(404):
            return [item async for batch in batches for item in batch.items]
        return []


class _Mirror:
    def __init__(self) -> None:
        self.changes = 0
        self._known: dict[Resource, dict[str, Any]] = {}
        self._relisted: dict[Resource, dict[str, Any]] = {}

    def listing(self) -> Listing:
        return Listing({kind: [*each.values()] for kind, each in self._known.items()}, time.time())

    def notice(self, resource: Resource, event: Event[Any]) -> None:
        self.changes += 1
        current = self._relisted.get(resource, self._known.setdefault(resource, {}))
        match event:
            case RelistStarted():
                self._relisted[resource] = {}
            case RelistDone():
                self._known[resource] = self._relisted.pop(resource)
            case Applied(item):
                current[identify(item).uid] = item
            case Deleted(item):
                current.pop(identify(item).uid, None)
