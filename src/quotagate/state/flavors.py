"""The stored Flavors."""

from typing import NamedTuple

from quotagate.api.flavors.checks import flavor_problems
from quotagate.api.flavors.flavor import read_flavor
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Problem
from quotagate.api.reader import Reader
from quotagate.engine.model.objects import Flavor, QuotaSpec
from quotagate.kube.client import Client
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import FLAVORS
from quotagate.service.informers.informer import Feed, identity_of
from quotagate.state.holder import Books


class Deletion(NamedTuple):
    identity: Identity
    flavor: Flavor
    # The quotas whose pods were charged to it.
    users: list[str]


class FlavorFeed(Feed[Json]):
    def __init__(self, client: Client, books: Books, reader: Reader) -> None:
        super().__init__(client, FLAVORS, Json, books)
        self._reader = reader
        self.by_name: dict[str, Flavor] = {}
        self.identities: dict[str, Identity] = {}
        self.deleted_in_use: dict[str, Deletion] = {}

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> None:
        self.by_name[key] = flavor = self._reader.related.catalog.names.flavor(read_flavor(stored))
        self.identities[key] = identity_of(stored)
        self.deleted_in_use.pop(key, None)
        self._books.engine.set_flavor(flavor)

    def drop(self, key: str) -> None:
        if flavor := self.by_name.pop(key, None):
            engine, identity = self._books.engine, self.identities.pop(key)
            if users := sorted(q for q in engine.quotas if engine.own_used(q).get(flavor.key)):
                self.deleted_in_use[key] = Deletion(identity, flavor, users)
            engine.remove_flavor(key)

    def problems_of(self, spec: QuotaSpec, quotas: QuotaIndex) -> list[Problem]:
        parent = quotas.get(spec.parent or "")
        return flavor_problems(spec, parent.spec if parent else None, self.by_name)
