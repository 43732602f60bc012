"""The owners of pods, and the other objects of projects that a cluster may not have."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic

from quotagate.api.objects import Fields, Metadata, PodObject
from quotagate.engine.model.objects import GangSpec, Pod
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import PODS, Resource
from quotagate.kube.watcher import Event, RelistDone, State
from quotagate.service.informers.informer import Feed, Identified, T, identity_of
from quotagate.service.tasks import Pacer, Signal, run_together
from quotagate.state.holder import Books
from quotagate.workloads import groups
from quotagate.workloads.kinds.table import JOB
from quotagate.workloads.model import Kind, Owner
from quotagate.workloads.owners import read_owner
from quotagate.workloads.pod_links import read_ties
from quotagate.workloads.reader import WorkloadReader
from quotagate.workloads.registry import Sight, Workloads, owner_key

# A pod that names an absent kind makes us look at once, so the poll can be slow.
_ABSENT_POLL_SECONDS = 60
_FRESH_SECONDS = 0.5
# Another project's conversion webhook can hang a list, and must not stop every decision.
_STALL_SECONDS = 15
_REST = 10
_LONGEST_REST_SECONDS = 2


class OptionalFeed(Feed[T], Generic[T]):
    """A kind that may be absent, forbidden or broken, which only its own pods wait for."""

    def __init__(self, owners: "Owners", resource: Resource, into: type[T]) -> None:
        super().__init__(owners.client, resource, into, owners.books)
        self.watcher.absent_poll = _ABSENT_POLL_SECONDS
        self._owners = owners
        self._heard = time.monotonic()
        self._absent = self._looking = False

    @property
    def is_stuck(self) -> bool:
        return self.watcher.error is not None or time.monotonic() - self._heard > _STALL_SECONDS

    @property
    def forbidden(self) -> bool:
        return isinstance(self.watcher.error, ApiError) and self.watcher.error.status == 403

    def sight(self, fresh: bool) -> Sight:
        if fresh and self._absent and not self.forbidden:
            if not self._looking and time.monotonic() - self._heard > _FRESH_SECONDS:
                self._looking = True
                self.watcher.relist()
            if self._looking:
                return Sight.WATCHED
        return Sight.BLIND if self._absent or self.forbidden else Sight.WATCHED

    def catch_up(self) -> None:
        """A pod waits for an owner that the watch has yet to show, so no list is needed."""

    def refill(self) -> None:
        """What it has read is kept outside the engine."""

    def handle(self, event: Event[T]) -> None:
        self._heard = time.monotonic()
        super().handle(event)
        if isinstance(event, RelistDone):
            self._owners.unlisted.discard(self)
            self._looking = False
            self._absent = self.watcher.state is State.ABSENT
            self._owners.reconsider(self.resource)


class StoredOwner(Fields):
    metadata: Metadata
    spec: Any = None
    status: Any = None


class OwnerFeed(OptionalFeed[StoredOwner]):
    def __init__(self, owners: "Owners", kind: Kind) -> None:
        super().__init__(owners, kind.resource, StoredOwner)
        self._kind = kind

    def key(self, identity: Identified) -> str:
        return owner_key(self.resource, identity.namespace, identity.name)

    def identify(self, stored: StoredOwner) -> Metadata:
        return stored.metadata

    def put(self, key: str, stored: StoredOwner) -> str | None:
        body = {"spec": stored.spec, "status": stored.status}
        owner = read_owner(self._kind, stored.metadata, body, self._owners.reader)
        self._owners.put(key, owner)
        return "; ".join(filter(None, (owner.fault, *owner.wishes.warnings))) or None

    def drop(self, key: str) -> None:
        self._owners.drop(key)

    def refill(self) -> None:
        for key, owner in self._owners.workloads.owners.items():
            if owner.kind is self._kind:
                self._books.engine.set_restartable(key, owner.restartable_groups)


class ForeignGroupFeed(OptionalFeed[Json]):
    """PodGroups whose status is another scheduler's to write."""

    def __init__(self, owners: "Owners", resource: Resource) -> None:
        super().__init__(owners, resource, Json)
        self.specs: dict[str, GangSpec] = {}

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> None:
        self.specs[key] = groups.read_group(stored)[1]
        self._publish(key)

    def drop(self, key: str) -> None:
        self.specs.pop(key, None)
        self._publish(key)

    def refill(self) -> None:
        for key in self.specs:
            self._owners.on_group(key)

    def _publish(self, key: str) -> None:
        self._owners.on_group(key)
        if self.resource is groups.KAI_POD_GROUPS:
            self._owners.pass_on(self._owners.workloads.regroup(key))


class LayerFeed(OptionalFeed[Json]):
    def __init__(self, owners: "Owners", resource: Resource) -> None:
        super().__init__(owners, resource, Json)
        self.layers: dict[str, dict[str, str]] = {}

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> None:
        layers = groups.read_layers(stored)
        if self.layers.get(key) != layers:
            self.layers[key] = layers
            self._owners.publish_layers()

    def drop(self, key: str) -> None:
        self.layers.pop(key, None)
        self._owners.publish_layers()


class Owners:
    def __init__(self, client: Client, books: Books, reader: WorkloadReader) -> None:
        self.client, self.books, self.reader = client, books, reader
        # These are told of a pod that reads otherwise, and of such a PodGroup's key.
        self.on_pod: Callable[[Pod], None] = lambda _: None
        self.on_group: Callable[[str], None] = lambda _: None
        self.find_pod: Callable[[str], Pod | None] = lambda _: None
        self.workloads = Workloads(reader, lambda uid: self.find_pod(uid), self._sight, self.group)
        # Those that have the mark of our suspension, by key.
        self.marked: dict[str, Owner] = {}
        # Those whose `suspend` is a field of some CRD, which may lack it.
        self.custom: dict[str, Owner] = {}
        self._groups = [ForeignGroupFeed(self, each) for each in groups.FOREIGN_POD_GROUPS]
        self._topologies = [LayerFeed(self, each) for each in groups.TOPOLOGIES]
        self._layers: dict[str, str] = {}
        owners = [OwnerFeed(self, kind) for kind in reader.kinds]
        self.feeds: list[OptionalFeed[Any]] = [*owners, *self._groups, *self._topologies]
        self.unlisted = set(self.feeds)
        self._by_resource = {feed.resource: feed for feed in self.feeds}
        self._news: asyncio.Event | None = None
        self._staleness = Signal()

    @property
    def current(self) -> bool:
        """Whether each kind has been listed once, or is not worth waiting for."""
        return not self.unlisted or all(feed.is_stuck for feed in self.unlisted)

    @property
    def is_awaited(self) -> bool:
        """Whether the webhook waits for an owner, which may be a pod."""
        return self._news is not None

    def group(self, key: str) -> GangSpec | None:
        return next((feed.specs[key] for feed in self._groups if key in feed.specs), None)

    def top(self, uid: str) -> Owner | None:
        owners = self.workloads.owners_of(uid)
        return owners[-1] if owners else None

    def put(self, key: str, owner: Owner) -> None:
        if owner.mark is None:
            self.marked.pop(key, None)
        else:
            self.marked[key] = owner
        if owner.kind.suspend and owner.kind is not JOB:
            self.custom[key] = owner
        self.books.engine.set_restartable(key, owner.restartable_groups)
        self.pass_on(self.workloads.set_owner(key, owner))

    def drop(self, key: str) -> None:
        self.marked.pop(key, None)
        self.custom.pop(key, None)
        self.books.engine.set_restartable(key, 0)
        self.pass_on(self.workloads.remove_owner(key))

    def publish_layers(self) -> None:
        found = [each for feed in self._topologies for each in feed.layers.values()]
        merged = {name: label for each in found for name, label in each.items()}
        if merged != self._layers:
            self._layers = merged
            self.pass_on(self.workloads.set_layers(merged))
            for key in [key for feed in self._groups for key in feed.specs]:
                self.on_group(key)

    def reconsider(self, resource: Resource) -> None:
        with self.books.guarded():
            self.pass_on(self.workloads.reconsider(resource))
        self.books.stirred.notify()

    def pass_on(self, pods: list[Pod]) -> None:
        for pod in pods:
            self.on_pod(pod)
        while self.workloads.changed_groups:
            self.on_group(self.workloads.changed_groups.pop())
        if self.workloads.stale:
            self._staleness.notify()
        if self._news:
            self._news.set()
            self._news = None

    async def quota_for(self, manifest: PodObject, patience: float) -> str | None:
        """The quota that a new pod or its owners name. Its owner may be a moment behind it."""
        if read_ties(manifest, self.reader) is None:
            return None
        base = self.reader.pod(manifest)
        pod, missing = self.workloads.preview(base, manifest)
        if missing:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    while missing:
                        self._news = self._news or asyncio.Event()
                        await self._news.wait()
                        pod, missing = self.workloads.preview(base, manifest)
        return pod.quota

    async def run(self) -> None:
        await run_together(self._refresh, self._notice_refusals)

    async def _refresh(self) -> None:
        """In small steps and with rests, so that an owner that keeps changing slows nobody."""
        while True:
            await self._staleness.wait()
            began, pacer = time.process_time(), Pacer()
            with self.books.guarded():
                for pods in self.workloads.refresh():
                    self.pass_on(pods)
                    await pacer.breathe()
            self.books.stirred.notify()
            await asyncio.sleep(min((time.process_time() - began) * _REST, _LONGEST_REST_SECONDS))

    async def _notice_refusals(self) -> None:
        """A refusal comes with no event."""
        forbidden: set[Resource] = set()
        while True:
            await asyncio.sleep(1)
            before, forbidden = forbidden, {feed.resource for feed in self.feeds if feed.forbidden}
            for resource in forbidden - before:
                self.reconsider(resource)

    def _sight(self, resource: Resource, fresh: bool) -> Sight:
        return Sight.WATCHED if resource is PODS else self._by_resource[resource].sight(fresh)
