"""Nodes, disruption budgets and PodGroups."""

import pickle
from collections.abc import Callable
from typing import NamedTuple

from quotagate.api.disruption_budgets import read_budget
from quotagate.api.objects import Metadata, NodeObject
from quotagate.api.reader import Reader
from quotagate.engine.model.objects import GangSpec
from quotagate.kube.client import Client
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import DISRUPTION_BUDGETS, NODES, Resource
from quotagate.service.informers.informer import Feed, identity_of
from quotagate.state.holder import Books
from quotagate.workloads.groups import read_group


class NodeFeed(Feed[NodeObject]):
    def __init__(self, client: Client, books: Books, reader: Reader) -> None:
        super().__init__(client, NODES, NodeObject, books)
        self._reader = reader
        self._catalog = reader.related.catalog
        # Pickled, and only in a cluster that has a DeviceClass.
        self.objects: dict[str, bytes] | None = None

    def keep_objects(self) -> None:
        """So that a node can be read again when its ResourceSlices change."""
        if self.objects is None:
            self.objects = {}
            self.refill()

    def read_again(self, key: str) -> None:
        if self.objects and key in self.objects:
            self.put(key, pickle.loads(self.objects[key]))

    def identify(self, stored: NodeObject) -> Metadata:
        return stored.metadata

    def put(self, key: str, stored: NodeObject) -> str | None:
        if self.objects is not None:
            self._catalog.anchor = self._catalog.anchor or key
        node, fault = self._reader.node(stored)
        if self.objects is not None:
            self.objects[key] = pickle.dumps(stored)
        self._books.engine.set_node(node)
        return fault

    def drop(self, key: str) -> None:
        self._books.engine.remove_node(key)
        if self.objects:
            self.objects.pop(key, None)
        if self._catalog.anchor == key:
            self._catalog.anchor = next(iter(self.objects or ()), None)
            self.read_again(self._catalog.anchor or "")


class BudgetFeed(Feed[Json]):
    def __init__(self, client: Client, books: Books) -> None:
        super().__init__(client, DISRUPTION_BUDGETS, Json, books)

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> None:
        self._books.engine.set_disruption_budget(read_budget(stored))

    def drop(self, key: str) -> None:
        self._books.engine.remove_disruption_budget(*key.split("/"))


class StoredGroup(NamedTuple):
    identity: Identity
    spec: GangSpec
    status: Json


class PodGroupFeed(Feed[Json]):
    def __init__(
        self, client: Client, resource: Resource, books: Books, changed: Callable[[str], None]
    ) -> None:
        super().__init__(client, resource, Json, books)
        self.groups: dict[str, StoredGroup] = {}
        self._changed = changed

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> None:
        _, spec = read_group(stored)
        self.groups[key] = StoredGroup(identity_of(stored), spec, stored.get("status") or {})
        self._changed(key)

    def drop(self, key: str) -> None:
        self.groups.pop(key, None)
        self._changed(key)
