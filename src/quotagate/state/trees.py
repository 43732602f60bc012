"""The QuotaTrees. Every replica reads them itself, so each change takes effect in one step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from quotagate.api import keys
from quotagate.api.quotas.quota import Problem
from quotagate.api.trees.last_good import LastGood, unpack
from quotagate.api.trees.tree import Tree, TreeQuota, problem, read_tree
from quotagate.common.listeners import Listeners
from quotagate.engine.model.objects import namespaces_of
from quotagate.kube.objects import Identity, Json, Malformed
from quotagate.kube.resources import QUOTA_TREES
from quotagate.state.flavors import FlavorStore
from quotagate.state.policies import PolicyStore
from quotagate.state.quotas import QuotaStore
from quotagate.state.store import EngineHolder, Identified, Store, identity_of
from quotagate.state.tree_manifests import TreeManifests


@dataclass
class StoredTree:
    identity: Identity
    generation: int
    status: Json
    # As it is stored, and what comes of that.
    version: LastGood
    read: Tree
    problems: list[Problem] = field(default_factory=list)
    # The last version that had no problem.
    good: LastGood | None = None
    quotas: dict[str, TreeQuota] = field(default_factory=dict)


class TreeStore(Store[Json]):
    def __init__(
        self,
        holder: EngineHolder,
        quotas: QuotaStore,
        policies: PolicyStore,
        flavors: FlavorStore,
        home: str,
    ) -> None:
        super().__init__(QUOTA_TREES, Json, holder)
        self.by_name: dict[str, StoredTree] = {}
        self._manifests = manifests = TreeManifests(holder, quotas, policies, home)
        # By quota: what is in force, and the objects that should be stored for that.
        self.made: dict[str, TreeQuota] = {}
        self.quota_manifests, self.policy_manifests = manifests.of_quotas, manifests.of_policies
        # Each is told when any of the above may have changed.
        self.listeners: Listeners[[]] = Listeners()
        self._quotas, self._policies, self._flavors = quotas, policies, flavors
        flavors.listeners.append(self._flavors_changed)
        quotas.object_listeners.append(self._quota_changed)
        policies.object_listeners.append(self._policy_changed)

    @property
    def in_force(self) -> set[str]:
        return {name for name, tree in self.by_name.items() if tree.good}

    def put(self, key: str, stored: Json) -> str | None:
        identity, old = identity_of(stored), self.by_name.get(key)
        generation, status = stored["metadata"].get("generation", 0), stored.get("status") or {}
        version = LastGood(stored.get("spec") or {}, self.flavor_resources())
        if old and old.version == version:
            old.identity, old.generation, old.status = identity, generation, status
            self.listeners.tell()
            return self._summary(old)
        read = read_tree(key, stored.get("spec"), version.flavors)
        tree = self.by_name[key] = StoredTree(identity, generation, status, version, read)
        if old:
            tree.good, tree.quotas = old.good, old.quotas
        self._settle()
        return self._summary(tree)

    def drop(self, key: str) -> None:
        if self.by_name.pop(key, None):
            self._settle()

    def report(self, key: str, identity: Identified, problem: str | None) -> None:
        """With no log: until the Flavors are listed, a good tree has problems too."""
        self.malformed.pop(key, None)
        if problem:
            self.malformed[key] = Malformed(Identity(identity.name, "", identity.uid), problem)

    def read_again(self) -> None:
        """Some resource is now counted under another name."""
        self._manifests.outdate_all()
        self._settle()

    def flavor_resources(self) -> dict[str, str]:
        return {name: flavor.resource for name, flavor in self._flavors.by_name.items()}

    def conflicts(self, name: str, tree: Tree) -> Iterator[Problem]:
        """With the quotas and policies that are not this tree's."""
        for quota in tree.quotas.values():
            if cause := self._name_conflict(quota):
                yield problem("name-taken", quota.name, cause)
            for namespace in quota.namespaces:
                others = self._quotas.index.claimants(namespace)
                others = [each for each in others if each not in tree.quotas]
                if other := next((each for each in others if self.owner_of(each) != name), None):
                    cause = (
                        f"namespaces: quota {other}, which is not in this tree, takes {namespace}"
                    )
                    yield problem("namespace-taken", quota.name, cause)

    def owner_of(self, quota: str) -> str | None:
        """The tree that has it, or had it until it was changed or deleted."""
        return self.made[quota].tree if quota in self.made else self._quotas.made_from(quota)

    def _name_conflict(self, quota: TreeQuota) -> str | None:
        name, tree = quota.name, quota.tree
        if (made := self.made.get(name)) and made.tree != tree:
            return f"QuotaTree {made.tree} has a quota of that name"
        stored, namespace = self._quotas.stored(name), self._manifests.namespace_of(name)
        is_adopted = bool(stored and stored.quota.annotations.get(keys.ADOPT) == tree)
        if stored and stored.quota.spec.tree:
            return "an ElasticQuota of a node pool has that name, and a tree cannot adopt those"
        if stored and not (is_adopted or self._quotas.made_from(name) == tree):
            return _to_adopt("ElasticQuota", name, namespace, tree)
        key, policies = f"{namespace}/{name}", self._policies
        is_given = is_adopted or tree in (policies.made_from.get(key), policies.adopters.get(key))
        if quota.entry.policy and key in policies.stored and not is_given:
            return "policy: " + _to_adopt("QuotaPolicy", name, namespace, tree)
        return None

    def _settle(self) -> None:
        """One tree may let go of a name or a namespace that another is waiting for."""
        before = None
        while before != self.made:
            before = self.made
            for name, tree in self.by_name.items():
                self._choose_version(name, tree)
                self.report(name, tree.identity, self._summary(tree))
                self.made = self._all_quotas()
            self.made = self._all_quotas()
            self._enforce([*self.made, *self.quota_manifests.keys() - self.made.keys()])
            if not any(tree.problems for tree in self.by_name.values()):
                break

    def _all_quotas(self) -> dict[str, TreeQuota]:
        return {name: each for tree in self.by_name.values() for name, each in tree.quotas.items()}

    def _choose_version(self, name: str, tree: StoredTree) -> None:
        tree.problems = tree.read.problems or list(self.conflicts(name, tree.read))
        if not tree.problems:
            tree.good, tree.quotas = tree.version, dict(tree.read.quotas)
        elif tree.good is None or (tree.good is tree.version and not self._was_seen_whole(tree)):
            # Objects are listed in any order, so it may have looked good only for lack of one.
            tree.good = unpack(tree.status.get("lastGood"))
            last = tree.good and read_tree(name, tree.good.spec, tree.good.flavors)
            tree.quotas = dict(last.quotas) if last else {}
            tree.good = None if last and last.problems else tree.good

    def _was_seen_whole(self, tree: StoredTree) -> bool:
        return unpack(tree.status.get("lastGood")) == tree.version

    def _enforce(self, names: list[str]) -> None:
        self._manifests.enforce(names, self.made, self.in_force)
        self.listeners.tell()

    def _flavors_changed(self) -> None:
        flavors = self.flavor_resources()
        stale = {
            name: tree for name, tree in self.by_name.items() if tree.version.flavors != flavors
        }
        for name, tree in stale.items():
            tree.version = LastGood(tree.version.spec, flavors)
            tree.read = read_tree(name, tree.version.spec, flavors)
        if stale:
            self._settle()

    def _quota_changed(self, name: str) -> None:
        """Most changes are our own writes, and cost next to nothing here."""
        is_dropped = name not in self.made and self._quotas.made_from(name) in self.in_force
        if is_dropped or not self.by_name:
            return
        made, stored = self.made.get(name), self._quotas.stored(name)
        is_ours = made and (stored is None or self._quotas.made_from(name) == made.tree)
        if not is_ours and self._could_conflict(name):
            # A conflict is looked up in the index, which has yet to hear of this one.
            self._quotas.follow_trees({name: None} if made is None else {}, self.in_force)
            self._settle()
        elif self._manifests.is_outdated(name, made):
            self._enforce([name])

    def _could_conflict(self, name: str) -> bool:
        """Or cease to. A change of its figures alone cannot."""
        stored, counted = self._quotas.stored(name), self._quotas.get(name)
        if any(name in tree.read.quotas for tree in self.by_name.values()):
            return True
        before, now = counted and counted.spec, stored and stored.quota.spec
        return namespaces_of(before) != namespaces_of(now)

    def _policy_changed(self) -> None:
        """It may have been in a tree's way."""
        if any(tree.problems for tree in self.by_name.values()):
            self._settle()

    def _summary(self, tree: StoredTree) -> str | None:
        return f"{tree.problems[0].message}; it is not in force" if tree.problems else None


def _to_adopt(kind: str, name: str, namespace: str, tree: str) -> str:
    command = f"kubectl -n {namespace} annotate {kind.lower()} {name} {keys.ADOPT}={tree}"
    return f"{kind} {namespace}/{name} exists already; to let the tree take it over: {command}"
