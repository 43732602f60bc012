"""The ElasticQuotas and QuotaPolicies that the trees in force stand for."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.quotas.quota import Quota
from quotagate.api.trees.made import weight_of
from quotagate.api.trees.tree import TreeQuota
from quotagate.common.quantities import Nanos
from quotagate.kube.objects import Json
from quotagate.policies.model import QuotaPolicy
from quotagate.state.policies import PolicyStore
from quotagate.state.quotas import QuotaStore
from quotagate.state.store import EngineHolder


class _Basis(NamedTuple):
    """All that a quota's manifests are made from."""

    quota: TreeQuota
    namespace: str
    # An adopted quota keeps its own.
    weight: Nanos | None


class TreeManifests:
    """Builds those whose basis has changed, and has the stores count them."""

    def __init__(
        self, holder: EngineHolder, quotas: QuotaStore, policies: PolicyStore, home: str
    ) -> None:
        # By quota.
        self.of_quotas: dict[str, Json] = {}
        self.of_policies: dict[str, Json] = {}
        self._holder, self._quotas, self._policies, self._home = holder, quotas, policies, home
        self._read_policies: dict[str, QuotaPolicy] = {}
        self._built_from: dict[str, _Basis] = {}

    def enforce(self, names: Iterable[str], made: Mapping[str, TreeQuota], trees: set[str]) -> None:
        """For the quotas of these names. `made` has all that the `trees` in force have."""
        outdated = [name for name in names if self.is_outdated(name, made.get(name))]
        changed = {name: self._build(name, made.get(name)) for name in outdated}
        # Policies first, so that a new quota is known to have one.
        self._policies.follow_trees({p.key: p for p in self._read_policies.values()}, trees)
        self._quotas.follow_trees(changed, trees)

    def is_outdated(self, name: str, quota: TreeQuota | None) -> bool:
        return (quota and self._basis(quota)) != self._built_from.get(name)

    def outdate_all(self) -> None:
        self._built_from.clear()

    def namespace_of(self, name: str) -> str:
        stored = self._quotas.stored(name)
        return stored.identity.namespace if stored else self._home

    def _basis(self, quota: TreeQuota) -> _Basis:
        stored = self._quotas.stored(quota.name)
        is_adopted = stored and stored.quota.annotations.get(keys.ADOPT) == quota.tree
        weight = weight_of(stored.quota) if stored and is_adopted else None
        return _Basis(quota, self.namespace_of(quota.name), weight)

    def _build(self, name: str, quota: TreeQuota | None) -> Quota | None:
        for known in (self._built_from, self.of_quotas, self.of_policies, self._read_policies):
            known.pop(name, None)
        if quota is None:
            return None
        _, namespace, weight = self._built_from[name] = self._basis(quota)
        self.of_quotas[name] = manifest = quota.manifest(namespace, weight)
        if policy := quota.policy_manifest(namespace):
            self.of_policies[name] = policy
            self._read_policies[name] = self._policies.read(policy)._replace(tree=quota.tree)
        return self._holder.reader.quota(manifest)
