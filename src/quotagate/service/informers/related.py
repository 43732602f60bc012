"""Devices, volumes and namespaces: each kind is watched only once a pod or a class needs it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from quotagate.api.objects import Metadata
from quotagate.api.related import (
    CLASS,
    CLASSES_CHANGED,
    KINDS,
    SLICE,
    VOLUME_CLAIM,
    Change,
    Related,
)
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.kube.resources import RELATED, Resource
from quotagate.kube.watcher import Watcher, all_current
from quotagate.service.informers.informer import Feed
from quotagate.service.informers.pods import PodFeed
from quotagate.service.tasks import Pacer, Signal, run_together
from quotagate.state.holder import Books
from quotagate.state.nodes import NodeFeed

# Reading again may take a fifth of the time, however often the devices change.
_REST_AFTER_READING = 4
_RIGHTS_SECONDS = 0.25


class _KindFeed(Feed[Any]):
    def __init__(
        self, client: Client, resource: Resource, books: Books, owner: "RelatedFeeds"
    ) -> None:
        super().__init__(client, resource, KINDS[resource.kind].stored_as, books)
        self.wanted = asyncio.Event()
        # While we may not read the kind, only the pods that refer to it are affected.
        self.forbidden = False
        self._owner = owner

    @property
    def lets_decide(self) -> bool:
        return self.forbidden or self.current

    @property
    def current(self) -> bool:
        return not self.wanted.is_set() or (super().current and not self.forbidden)

    @property
    def served(self) -> bool:
        return self.wanted.is_set() and super().served

    async def run(self) -> None:
        await self.wanted.wait()
        await run_together(super().run, self._follow_rights)

    async def _follow_rights(self) -> None:
        while True:
            await asyncio.sleep(_RIGHTS_SECONDS)
            error = self.watcher.error
            is_refused = isinstance(error, ApiError) and error.status == 403
            if self.watcher.current if self.forbidden else is_refused:
                self.forbidden = is_refused
                self._owner.listed(self.resource.kind)
                self._books.stirred.notify()

    def identify(self, stored: Any) -> Metadata:
        metadata: Metadata = stored.metadata
        return metadata

    def put(self, key: str, stored: Any) -> str | None:
        return self._owner.store(self.resource.kind, key, stored)

    def drop(self, key: str) -> None:
        self._owner.store(self.resource.kind, key, None)

    def listed(self) -> None:
        self._owner.listed(self.resource.kind)


class RelatedFeeds:
    """Keeps `Related` current, and has the pods and nodes that a change touches read again."""

    def __init__(
        self, client: Client, books: Books, related: Related, pods: PodFeed, nodes: NodeFeed
    ) -> None:
        self.feeds = {each.kind: _KindFeed(client, each, books, self) for each in RELATED}
        self._books, self._related, self._pods, self._nodes = books, related, pods, nodes
        self._stale_nodes: set[str] = set()
        self._change = Signal()
        self._touched: set[tuple[str, str]] = set()
        self._all_nodes_stale = False
        self._catching_up = False
        self._wanted: set[Watcher[Any]] = set()
        # Has all else that names a resource read again.
        self.on_renamed: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
        related.defers_names = True
        pods.dependents.on_first_use = self.want
        self.want(CLASS)

    @property
    def current(self) -> bool:
        """False during a list, and until its pods and nodes have been read again."""
        return not self._catching_up and (
            all_current(self._wanted) or all(feed.lets_decide for feed in self.feeds.values())
        )

    def want(self, kind: str) -> None:
        self.feeds[kind].wanted.set()
        self._wanted.add(self.feeds[kind].watcher)
        if kind == VOLUME_CLAIM:
            self._related.has_volumes = not self.feeds[kind].forbidden

    def store(self, kind: str, key: str, stored: Any) -> str | None:
        change = self._related.store(kind, key, stored)
        if kind == CLASS and stored is not None:
            self.want(SLICE)
            self._nodes.keep_objects()
            self._catching_up |= self._related.catalog.names.pending
        self._note(change)
        return change.problem

    def listed(self, kind: str) -> None:
        """Also called when we lose or gain the right to list it."""
        feed = self.feeds[kind]
        if kind == CLASS:
            self._related.has_devices = feed.served
        elif kind == VOLUME_CLAIM:
            self._related.has_volumes = not feed.forbidden
        self._pods.dependents.forbidden = {k for k, each in self.feeds.items() if each.forbidden}
        self._touched.update(self._pods.dependents.references_to(kind))
        if self._touched or self._stale_nodes or self._all_nodes_stale:
            self._catching_up = True
            self._change.notify()

    def _note(self, change: Change) -> None:
        dependents = self._pods.dependents
        self._touched.update(filter(dependents.refer_to, change.references))
        self._all_nodes_stale |= None in change.nodes
        self._stale_nodes.update(filter(None, change.nodes))
        if self._touched or change.nodes:
            self._change.notify()

    async def run(self) -> None:
        while True:
            await self._change.wait()
            await self._follow_names()
            started = time.monotonic()
            await self._read_again()
            if not (self._touched or self._stale_nodes or self._all_nodes_stale):
                self._catching_up = False
            self._books.stirred.notify()
            if not self._catching_up:
                await asyncio.sleep((time.monotonic() - started) * _REST_AFTER_READING)

    async def _follow_names(self) -> None:
        """Between two decisions: a pod under one name would pass a quota under the other."""
        names = self._related.catalog.names
        if names.pending:
            async with self._books.turn:
                names.enforce()
                self._note(CLASSES_CHANGED)
                await self.on_renamed()

    async def _read_again(self) -> None:
        nodes, self._stale_nodes = self._stale_nodes, set()
        if self._all_nodes_stale:
            nodes, self._all_nodes_stale = set(self._nodes.objects or ()), False
        touched, self._touched = self._touched, set()
        pacer = Pacer()
        for feed, keys in ((self._nodes, nodes), (self._pods, self._pods.dependents.on(touched))):
            for key in keys:
                with self._books.guarded():
                    feed.read_again(key)
                await pacer.breathe()
