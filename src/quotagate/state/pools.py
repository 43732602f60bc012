"""The stored ElasticQuotaProfiles."""

from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.pools.profile import Profile, read_profile
from quotagate.engine.model.selectors import Selector
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import QUOTA_PROFILES
from quotagate.state.store import EngineHolder, Store, identity_of


class StoredProfile(NamedTuple):
    identity: Identity
    created: str
    profile: Profile
    shows_tree: bool


class ProfileStore(Store[Json]):
    """Of several profiles with one tree id or one quota name, the oldest counts."""

    def __init__(self, holder: EngineHolder) -> None:
        super().__init__(QUOTA_PROFILES, Json, holder)
        self.by_tree: dict[str, StoredProfile] = {}
        # The profiles that do not count, and why.
        self.passed_over: list[tuple[StoredProfile, str]] = []
        self._stored: dict[str, StoredProfile] = {}

    def profiles(self) -> list[Profile]:
        """Also those that are passed over."""
        return [each.profile for each in self._stored.values()]

    def put(self, key: str, stored: Json) -> str | None:
        metadata, profile = stored["metadata"], read_profile(stored)
        shows_tree = bool(metadata.get("labels", {}).get(keys.TREE_ID))
        created = str(metadata.get("creationTimestamp", ""))
        self._stored[key] = StoredProfile(identity_of(stored), created, profile, shows_tree)
        self._elect()
        return "; ".join(profile.warnings) or None

    def drop(self, key: str) -> None:
        self._stored.pop(key, None)
        self._elect()

    def makes(self, quota: str | None) -> bool:
        return any(each.profile.quota_name == quota for each in self.by_tree.values())

    def pool_of(self, quota: str) -> Profile | None:
        spec = self._holder.engine.quotas.get(quota) if self.by_tree else None
        stored = self.by_tree.get(spec.tree) if spec else None
        return stored.profile if stored else None

    def selector_of(self, quota: str) -> Selector:
        """The nodes that the quota's pods are confined to. Empty outside every pool."""
        pool = self.pool_of(quota)
        return pool.selector if pool else ()

    def set(self, profile: Profile) -> None:
        self._stored[profile.key] = StoredProfile(Identity(), "", profile, shows_tree=True)
        self._elect()

    def _elect(self) -> None:
        self.by_tree, self.passed_over = {}, []
        by_quota: dict[str, StoredProfile] = {}
        for each in sorted(self._stored.values(), key=lambda s: (s.created, s.profile.key)):
            tree, quota = each.profile.tree, each.profile.quota_name
            if first := by_quota.get(quota):
                self.passed_over.append((each, f"profile {first.profile.key} makes quota {quota}"))
            elif first := self.by_tree.get(tree):
                self.passed_over.append((each, f"profile {first.profile.key} has tree-id {tree}"))
            else:
                self.by_tree[tree] = by_quota[quota] = each
