"""The stored QuotaPolicies."""

from collections.abc import Iterable
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.policies.policy import read_policy
from quotagate.api.policies.status import read_percents, read_spent
from quotagate.api.quotas.index import QuotaIndex
from quotagate.common.errors import InputError
from quotagate.common.listeners import Listeners
from quotagate.common.steps import Steps
from quotagate.engine.model.objects import QuotaSpec
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import QUOTA_POLICIES
from quotagate.policies.model import QuotaPolicy, Spent, Usage, Window
from quotagate.policies.rulings import applies
from quotagate.state.store import EngineHolder, Store, identity_of

NO_EFFECT = "; the policy has no effect"


class StoredPolicy(NamedTuple):
    identity: Identity
    generation: int
    # None if it is malformed. It then has no effect, before a restart as after one.
    policy: QuotaPolicy | None
    status: Json
    spent: Spent | None


class PolicyStore(Store[Json]):
    def __init__(self, holder: EngineHolder, quotas: QuotaIndex) -> None:
        super().__init__(QUOTA_POLICIES, Json, holder)
        self.stored: dict[str, StoredPolicy] = {}
        # Each is told whether more than a status changed.
        self.listeners: Listeners[[bool]] = Listeners()
        # These are told first, and only of a stored object.
        self.object_listeners: Listeners[[]] = Listeners()
        # By key: the tree that each is made from, and the one that may adopt it.
        self.made_from: dict[str, str] = {}
        self.adopters: dict[str, str] = {}
        self._made: dict[str, QuotaPolicy] = {}
        self._trees: frozenset[str] = frozenset()
        self._quotas = quotas

    @property
    def has_work(self) -> bool:
        """Whether any quota can have terms."""
        return bool(self.stored or self._made or self._holder.engine.policy.usage_half_life)

    def policies(self) -> list[QuotaPolicy]:
        return list(filter(None, map(self.in_force, {**self.stored, **self._made})))

    def in_force(self, key: str) -> QuotaPolicy | None:
        """A QuotaTree's word comes before that of the objects which are stored for it."""
        if key in self._made or self.made_from.get(key) in self._trees:
            return self._made.get(key)
        return self.stored[key].policy if key in self.stored else None

    def windows_of(self, quota: QuotaSpec) -> tuple[Window, ...]:
        policy = self.in_force(f"{quota.namespace}/{quota.name}")
        return policy.windows if policy else ()

    def read(self, manifest: Json) -> QuotaPolicy:
        """Raises InputError."""
        reader = self._holder.reader
        return read_policy(manifest, reader.related.catalog.names.renames(reader.quota_renames))

    def follow_trees(self, made: dict[str, QuotaPolicy], trees: Iterable[str]) -> None:
        if (made, frozenset(trees)) != (self._made, self._trees):
            self._made, self._trees = made, frozenset(trees)
            self.listeners.tell(True)

    def put(self, key: str, stored: Json) -> str | None:
        policy, problem, metadata = None, None, stored["metadata"]
        self._forget_marks(key)
        if tree := (metadata.get("labels") or {}).get(keys.MADE_FROM):
            self.made_from[key] = tree
        if tree := (metadata.get("annotations") or {}).get(keys.ADOPT):
            self.adopters[key] = tree
        try:
            policy = self.read(stored)
        except InputError as error:
            problem = f"{error}{NO_EFFECT}"
        status, generation = stored.get("status") or {}, stored["metadata"].get("generation", 0)
        old, identity = self.stored.get(key), identity_of(stored)
        self.stored[key] = StoredPolicy(identity, generation, policy, status, read_spent(status))
        is_edit = old is None or (old.identity.uid, old.generation) != (identity.uid, generation)
        self.object_listeners.tell()
        self.listeners.tell(is_edit)
        return problem

    def drop(self, key: str) -> None:
        self.stored.pop(key, None)
        self._forget_marks(key)
        self.object_listeners.tell()
        self.listeners.tell(True)

    def _forget_marks(self, key: str) -> None:
        self.made_from.pop(key, None)
        self.adopters.pop(key, None)

    def written_usage(self) -> Steps[Usage]:
        """What the leader last wrote of the past, on the policies and the quotas."""
        spent, weights, engine = {}, {}, self._holder.engine
        for _, _, policy, _, found in list(self.stored.values()):
            if policy and found and applies(policy, engine.quotas.get(policy.name)):
                spent[policy.name] = found
            yield
        if engine.policy.usage_half_life:
            for quota in list(self._quotas):
                if percents := read_percents(quota.annotations):
                    weights[quota.name] = percents
                yield
        return Usage(spent, weights)
