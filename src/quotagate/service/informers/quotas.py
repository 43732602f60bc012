"""The stored quotas: one tree for the engine, the defaults and the rules alike."""

from collections.abc import Callable
from typing import NamedTuple

from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Quota
from quotagate.api.reader import Reader
from quotagate.kube.client import Client
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import ELASTIC_QUOTAS
from quotagate.kube.watcher import Applied, Deleted, Event, RelistStarted
from quotagate.service.informers.informer import Feed, identity_of
from quotagate.state.holder import Books
from quotagate.state.tree_changes import Settler


class StoredQuota(NamedTuple):
    identity: Identity
    created: str
    quota: Quota


class QuotaFeed(Feed[Json]):
    """Of several quotas with one name, which only an outage lets in, the oldest counts."""

    def __init__(self, client: Client, books: Books, reader: Reader) -> None:
        super().__init__(client, ELASTIC_QUOTAS, Json, books)
        self.index = QuotaIndex()
        # Each is told the name of a quota that was stored, changed or deleted.
        self.listeners: list[Callable[[str], None]] = []
        self.on_bindings: Callable[[], None] = lambda: None
        self.settler = Settler(self.index, books)
        self.settler.on_change = self._notice_settled
        self._reader = reader
        self._namesakes: dict[str, dict[str, StoredQuota]] = {}
        # The version at which each key was fetched, while the watch has yet to get there.
        self._ahead: dict[str, int] = {}

    def stored(self, name: str) -> StoredQuota | None:
        namesakes = self._namesakes.get(name, {}).values()
        return min(namesakes, key=lambda each: (each.created, each.identity.uid), default=None)

    def version(self, namespace: str, name: str) -> int:
        """0 if there is no such object."""
        return int(self._versions.get(f"{namespace}/{name}") or 0)

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> str | None:
        quota = self._reader.quota(stored)
        entry = StoredQuota(identity_of(stored), stored["metadata"]["creationTimestamp"], quota)
        self._namesakes.setdefault(quota.name, {})[key] = entry
        self._elect(quota.name)
        return self._problem(entry)

    def drop(self, key: str) -> None:
        name = key.partition("/")[2]
        if self._namesakes.get(name, {}).pop(key, None):
            if not self._namesakes[name]:
                del self._namesakes[name]
            self._elect(name)

    def refill(self) -> None:
        """At once, so that the webhook can go on binding pods."""
        self.settler.refill()
        self.watcher.relist()

    async def fetch(self, namespace: str, name: str) -> None:
        """Learn of one quota without waiting for the watch."""
        key = f"{namespace}/{name}"
        selector = f"metadata.name={name}"
        async for batch in self._client.batches(self.resource, Json, namespace, fields=selector):
            version = int(batch.resource_version)
            if version > max(int(self.watcher.resource_version or 0), self._ahead.get(key, 0)):
                self._ahead[key] = version
                gone = {"metadata": {"namespace": namespace, "name": name}}
                super().handle(Applied(batch.items[0]) if batch.items else Deleted(gone))

    def handle(self, event: Event[Json]) -> None:
        if isinstance(event, RelistStarted):
            self._ahead.clear()
        elif self._ahead and isinstance(event, Applied | Deleted):
            identity = identity_of(event.object)
            version = int(identity.resource_version)
            self._ahead = {key: at for key, at in self._ahead.items() if at >= version}
            if self.key(identity) in self._ahead:
                return
        super().handle(event)

    def _problem(self, entry: StoredQuota) -> str | None:
        counted = self.stored(entry.quota.name)
        if counted and counted is not entry:
            return f"the quota in namespace {counted.identity.namespace} had this name first"
        return "; ".join(map(str, entry.quota.flaws)) or None

    def _elect(self, name: str) -> None:
        for key, entry in self._namesakes.get(name, {}).items():
            self._report(key, entry.identity, self._problem(entry))
        before, counted = self.index.get(name), self.stored(name)
        if counted:
            self.index.put(counted.quota)
        else:
            self.index.remove(name)
        if name not in self.settler.notice(name, before):
            self._tell(name)

    def _notice_settled(self, name: str, rebound: bool) -> None:
        if rebound:
            self.on_bindings()
        self._tell(name)

    def _tell(self, name: str) -> None:
        for listener in self.listeners:
            listener(name)
