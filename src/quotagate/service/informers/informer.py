"""From a watch to the engine: what every kind of object has in common."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import msgspec

from quotagate.common.errors import InputError
from quotagate.kube.client import Client
from quotagate.kube.objects import Identity, Json, Malformed
from quotagate.kube.resources import Resource
from quotagate.kube.watcher import (
    Applied,
    Deleted,
    Event,
    RelistDone,
    RelistStarted,
    State,
    Watcher,
)
from quotagate.state.holder import Books

log = logging.getLogger(__name__)

T = TypeVar("T")


class Identified(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def uid(self) -> str: ...
    @property
    def resource_version(self) -> str: ...


class _Listed(msgspec.Struct, gc=False):
    metadata: Identity


def identity_of(stored: Json) -> Identity:
    return msgspec.convert(stored["metadata"], Identity)


class Feed(ABC, Generic[T]):
    """Tells the engine of each object that appears, changes or goes, by event or by relist."""

    def __init__(self, client: Client, resource: Resource, into: type[T], books: Books) -> None:
        self.resource = resource
        self.watcher = Watcher(client, resource, into, self.handle)
        # The objects that cannot be read, and why, by key.
        self.malformed: dict[str, Malformed] = {}
        # Is told how many seconds each event of the watch took.
        self.observe: Callable[[float], None] = lambda _: None
        self._client = client
        self._books = books
        self._versions: dict[str, str] = {}
        self._unlisted: set[str] = set()
        self._touched: set[str] | None = None

    @abstractmethod
    def identify(self, stored: T) -> Identified: ...

    @abstractmethod
    def put(self, key: str, stored: T) -> str | None:
        """Returns what is wrong with it; on InputError the last version stands."""

    @abstractmethod
    def drop(self, key: str) -> None: ...

    def listed(self) -> None:
        """Called at the end of each whole list."""

    async def run(self) -> None:
        await self.watcher.run()

    def key(self, identity: Identified) -> str:
        return f"{identity.namespace}/{identity.name}" if identity.namespace else identity.name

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

    def version_of(self, key: str) -> str | None:
        """The resourceVersion at which the object was last read."""
        return self._versions.get(key) or None

    def catch_up(self) -> None:
        """Make sure of all that was stored before now."""
        self.watcher.relist()

    def refill(self) -> None:
        """Tell a new engine everything."""
        self.read_all_again()

    def read_all_again(self) -> None:
        self._versions = dict.fromkeys(self._versions, "")
        self.watcher.relist()

    def handle(self, event: Event[T]) -> None:
        started = time.perf_counter()
        try:
            self._take(event)
        except Exception as error:
            self._books.fail(error)
        self._books.stirred.notify()
        if self.watcher.state is not State.LISTING:
            self.observe(time.perf_counter() - started)

    def _take(self, event: Event[T]) -> None:
        # Nearly every event is one of these, and `match` is slow.
        if isinstance(event, Applied):
            identity = self.identify(event.object)
            if key := self._note(identity):
                try:
                    problem = self.put(key, event.object)
                except InputError as error:
                    problem = str(error)
                if problem or self.malformed:
                    self._report(key, identity, problem)
            return
        match event:
            case Deleted(stored):
                self._forget(self.key(self.identify(stored)))
            case Malformed(deleted=True):
                self._forget(self.key(event.identity))
            case Malformed():
                if key := self._note(event.identity):
                    self._report(key, event.identity, event.problem)
            case RelistStarted():
                self._unlisted = set(self._versions)
            case RelistDone():
                unlisted, self._unlisted = self._unlisted, set()
                for key in unlisted:
                    self._forget(key)
                self.listed()

    def _note(self, identity: Identified) -> str | None:
        """The object's key, or None if this version is known already."""
        key = self.key(identity)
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
        self.malformed.pop(key, None)
        self._versions.pop(key, None)
        self.drop(key)

    def _report(self, key: str, identity: Identified, problem: str | None) -> None:
        known = self.malformed.pop(key, None)
        if problem is None:
            return
        plain = Identity(identity.name, identity.namespace, identity.uid)
        self.malformed[key] = found = Malformed(plain, problem)
        if found != known:
            where = {"namespace": identity.namespace, "object": identity.name}
            log.warning("malformed %s: %s", self.resource.kind, problem, extra=where)

    async def audit(self, patience: float) -> set[str]:
        """The keys that a fresh list shows otherwise, and that no event explains in time."""
        touched = self._touched = set()
        try:
            unlisted, suspects = set(self._versions), set()
            async for batch in self._client.batches(self.resource, _Listed):
                for item in batch.items:
                    key = self.key(item.metadata)
                    unlisted.discard(key)
                    if self._versions.get(key) != item.metadata.resource_version:
                        suspects.add(key)
            suspects |= unlisted
            if suspects - touched:
                await asyncio.sleep(patience)
            return suspects - touched
        finally:
            self._touched = None
