"""From a watch to a store."""

import asyncio
import time
from typing import Generic, NamedTuple, TypeVar

import msgspec

from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.kube.objects import Identity, Malformed
from quotagate.kube.watcher import (
    Applied,
    Deleted,
    Event,
    RelistDone,
    RelistStarted,
    State,
    Watcher,
)
from quotagate.service.informers.health import Health
from quotagate.service.metrics.registry import Metrics
from quotagate.state.store import Identified, Store, identify

T = TypeVar("T")


class _Listed(msgspec.Struct, gc=False):
    metadata: Identity


class Wiring(NamedTuple):
    """What every informer needs."""

    client: Client
    health: Health
    metrics: Metrics


class Informer(Generic[T]):
    """Tells its store of each object that appears, changes or goes, by event or by relist."""

    def __init__(self, store: Store[T], wiring: Wiring) -> None:
        self.store, self.resource = store, store.resource
        self._client, self._health, metrics = wiring
        self.watcher = Watcher(self._client, store.resource, store.stored_as, self.handle)
        self._observe = metrics.process_seconds.labels(f"On{self.resource.kind}Event").observe
        metrics.watch_current.labels(str(self.resource)).set_function(lambda: self.current)
        metrics.malformed.labels(str(self.resource)).set_function(lambda: len(store.malformed))
        self._versions: dict[str, str] = {}
        self._unlisted: set[str] = set()
        self._touched: set[str] | None = None

    async def run(self) -> None:
        await self.watcher.run()

    @property
    def current(self) -> bool:
        return self.watcher.current

    @property
    def count(self) -> int:
        return len(self._versions)

    @property
    def served(self) -> bool:
        """False while the cluster lacks the kind's CRD."""
        return self.watcher.state is not State.ABSENT

    @property
    def is_refused(self) -> bool:
        return isinstance(self.watcher.error, ApiError) and self.watcher.error.status == 403

    def version_of(self, key: str) -> str | None:
        """The resourceVersion at which the object was last read."""
        return self._versions.get(key) or None

    def catch_up(self) -> None:
        """Make sure of all that was stored before now."""
        self.watcher.relist()

    def read_all_again(self) -> None:
        self._versions = dict.fromkeys(self._versions, "")
        self.watcher.relist()

    def follow_restart(self) -> None:
        """The engine is new."""
        self.read_all_again()

    def listed(self) -> None:
        """Called at the end of each whole list."""

    def handle(self, event: Event[T]) -> None:
        started = time.perf_counter()
        try:
            self._take(event)
        except Exception as error:
            self._health.fail(error)
        self._health.stirred.notify()
        if self.watcher.state is not State.LISTING:
            self._observe(time.perf_counter() - started)

    async def audit(self, patience: float) -> set[str]:
        """The keys that a fresh list shows otherwise, and that no event explains in time."""
        touched = self._touched = set()
        try:
            unlisted, suspects = set(self._versions), set()
            async for batch in self._client.batches(self.resource, _Listed):
                for item in batch.items:
                    key = self.store.key(item.metadata)
                    unlisted.discard(key)
                    if self._versions.get(key) != item.metadata.resource_version:
                        suspects.add(key)
            suspects |= unlisted
            if suspects - touched:
                await asyncio.sleep(patience)
            return suspects - touched
        finally:
            self._touched = None

    def _take(self, event: Event[T]) -> None:
        # Nearly every event is one of these, and `match` is slow.
        if isinstance(event, Applied):
            if key := self._note(identify(event.object)):
                self.store.apply(key, event.object)
            return
        match event:
            case Deleted(stored):
                self._forget(self.store.key(identify(stored)))
            case Malformed(deleted=True):
                self._forget(self.store.key(event.identity))
            case Malformed():
                if key := self._note(event.identity):
                    self.store.report(key, event.identity, event.problem)
            case RelistStarted():
                self._unlisted = set(self._versions)
            case RelistDone():
                unlisted, self._unlisted = self._unlisted, set()
                for key in unlisted:
                    self._forget(key)
                self.listed()

    def _note(self, identity: Identified) -> str | None:
        """The object's key, or None if this version is known already."""
        key = self.store.key(identity)
        self._unlisted.discard(key)
        if self._touched is not None:
            self._touched.add(key)
        if self._versions.get(key) == identity.resource_version:
            return None
        self._versions[key] = identity.resource_version
        return key

    def _forget(self, key: str) -> None:
        if self._touched is not None:
            self._touched.add(key)
        self._versions.pop(key, None)
        self.store.delete(key)
