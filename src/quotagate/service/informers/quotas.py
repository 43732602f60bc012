"""The watch of quotas, which the webhook sometimes has to run ahead of."""

from quotagate.kube.objects import Json
from quotagate.kube.watcher import Applied, Deleted, Event, RelistStarted
from quotagate.service.informers.informer import Informer, Wiring
from quotagate.state.quotas import QuotaStore
from quotagate.state.store import identity_of


class QuotaInformer(Informer[Json]):
    def __init__(self, store: QuotaStore, wiring: Wiring) -> None:
        super().__init__(store, wiring)
        # The version at which each key was fetched, while the watch has yet to get there.
        self._ahead: dict[str, int] = {}

    def version(self, namespace: str, name: str) -> int:
        """0 if there is no such object."""
        return int(self._versions.get(f"{namespace}/{name}") or 0)

    def follow_restart(self) -> None:
        """The store has told the new engine at once, so that the webhook can go on binding pods."""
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
            if self.store.key(identity) in self._ahead:
                return
        super().handle(event)
