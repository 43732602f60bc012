"""Devices, volumes and namespaces: each kind is watched only once a pod or a class needs it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from quotagate.api.objects import NodeObject
from quotagate.api.related import (
    CLASS,
    CLASSES_CHANGED,
    SLICE,
    VOLUME_CLAIM,
    Change,
)
from quotagate.kube.watcher import Watcher, all_current
from quotagate.service.informers.informer import Informer, Wiring
from quotagate.service.informers.pods import WatchedPods
from quotagate.service.tasks import Pacer, Signal, run_together
from quotagate.state.cluster import ClusterState
from quotagate.state.related import RelatedStore

# Reading again may take a fifth of the time, however often the devices change.
_REST_AFTER_READING = 4
_RIGHTS_SECONDS = 0.25


class _KindInformer(Informer[Any]):
    """`listed` is also called when we lose or gain the right to list the kind."""

    def __init__(self, store: RelatedStore, wiring: Wiring, listed: Callable[[str], None]) -> None:
        super().__init__(store, wiring)
        self.wanted = asyncio.Event()
        # While we may not read the kind, only the pods that refer to it are affected.
        self.forbidden = False
        self._listed = listed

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
            if self.watcher.current if self.forbidden else self.is_refused:
                self.forbidden = self.is_refused
                self.listed()
                self._health.stirred.notify()

    def listed(self) -> None:
        self._listed(self.resource.kind)


class RelatedInformers:
    """Has the pods and nodes that a change touches read again.

    `on_renamed` has all else that names a resource read again.
    """

    def __init__(
        self,
        state: ClusterState,
        pods: WatchedPods,
        nodes: Informer[NodeObject],
        wiring: Wiring,
        on_renamed: Callable[[], Awaitable[None]],
    ) -> None:
        self.by_kind = {
            store.resource.kind: _KindInformer(store, wiring, self._listed)
            for store in state.related
        }
        self._health, self._related, self._on_renamed = (
            wiring.health,
            state.reader.related,
            on_renamed,
        )
        self._pods, self._nodes, self._node_informer = pods, state.nodes, nodes
        self._stale_nodes: set[str] = set()
        self._change = Signal()
        self._touched: set[tuple[str, str]] = set()
        self._all_nodes_stale = False
        self._catching_up = False
        self._wanted: set[Watcher[Any]] = set()
        self._related.defers_names = True
        self.want(CLASS)

    @property
    def current(self) -> bool:
        """False during a list, and until its pods and nodes have been read again."""
        return not self._catching_up and (
            all_current(self._wanted)
            or all(informer.lets_decide for informer in self.by_kind.values())
        )

    def want(self, kind: str) -> None:
        self.by_kind[kind].wanted.set()
        self._wanted.add(self.by_kind[kind].watcher)
        if kind == VOLUME_CLAIM:
            self._related.has_volumes = not self.by_kind[kind].forbidden

    def notice(self, kind: str, change: Change) -> None:
        if kind == CLASS and self._related.catalog.classes:
            self.want(SLICE)
            if self._nodes.objects is None:
                self._nodes.keep_objects()
                self._node_informer.read_all_again()
            self._catching_up |= self._related.catalog.names.pending
        self._note(change)

    def _listed(self, kind: str) -> None:
        informer = self.by_kind[kind]
        if kind == CLASS:
            self._related.has_devices = informer.served
        elif kind == VOLUME_CLAIM:
            self._related.has_volumes = not informer.forbidden
        self._pods.dependents.forbidden = {k for k, each in self.by_kind.items() if each.forbidden}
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
            self._health.stirred.notify()
            if not self._catching_up:
                await asyncio.sleep((time.monotonic() - started) * _REST_AFTER_READING)

    async def _follow_names(self) -> None:
        """Between two decisions: a pod under one name would pass a quota under the other."""
        names = self._related.catalog.names
        if names.pending:
            async with self._health.turn:
                names.enforce()
                self._note(CLASSES_CHANGED)
                await self._on_renamed()

    async def _read_again(self) -> None:
        nodes, self._stale_nodes = self._stale_nodes, set()
        if self._all_nodes_stale:
            nodes, self._all_nodes_stale = set(self._nodes.objects or ()), False
        touched, self._touched = self._touched, set()
        pacer = Pacer()
        for store, keys in ((self._nodes, nodes), (self._pods, self._pods.dependents.on(touched))):
            for key in keys:
                with self._health.guarded():
                    store.read_again(key)
                await pacer.breathe()
