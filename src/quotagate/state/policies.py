"""The stored QuotaPolicies."""

from collections.abc import Callable
from typing import NamedTuple

from quotagate.api.policies.policy import read_policy
from quotagate.api.policies.status import read_spent
from quotagate.api.reader import Reader
from quotagate.common.errors import InputError
from quotagate.kube.client import Client
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import QUOTA_POLICIES
from quotagate.policies.model import QuotaPolicy, Spent
from quotagate.service.informers.informer import Feed, identity_of
from quotagate.state.holder import Books


class StoredPolicy(NamedTuple):
    identity: Identity
    generation: int
    # None if it is malformed. It then has no effect, before a restart as after one.
    policy: QuotaPolicy | None
    status: Json
    spent: Spent | None


class PolicyFeed(Feed[Json]):
    def __init__(self, client: Client, books: Books, reader: Reader) -> None:
        super().__init__(client, QUOTA_POLICIES, Json, books)
        self.stored: dict[str, StoredPolicy] = {}
        # Is told whether more than a status changed.
        self.on_change: Callable[[bool], None] = lambda _: None
        self._reader = reader

    def policies(self) -> list[QuotaPolicy]:
        return [each.policy for each in self.stored.values() if each.policy]

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> str | None:
        policy, problem = None, None
        try:
            renames = self._reader.related.catalog.names.renames(self._reader.quota_renames)
            policy = read_policy(stored, renames)
        except InputError as error:
            problem = f"{error}; the policy has no effect"
        status, generation = stored.get("status") or {}, stored["metadata"].get("generation", 0)
        old = self.stored.get(key)
        new = StoredPolicy(identity_of(stored), generation, policy, status, read_spent(status))
        self.stored[key] = new
        same = old is not None and (old.identity.uid, old.generation) == (
            new.identity.uid,
            generation,
        )
        self.on_change(not same)
        return problem

    def drop(self, key: str) -> None:
        self.stored.pop(key, None)
        self.on_change(True)
