"""The quota trees: their shape, their capacity, and the accounts that hang on them."""

from collections.abc import Iterable, Iterator, Mapping

from sortedcontainers import SortedList

from quotagate.engine.cache.accounts import Account, ByAccount, Tally
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.shares import scaled_min
from quotagate.engine.model.amounts import (
    FLAVOR_PREFIX,
    NOTHING,
    Amount,
    Amounts,
    add_to,
)
from quotagate.engine.model.objects import (
    DEFAULT_QUOTA,
    MAX_DEPTH,
    ROOT_QUOTA,
    SYSTEM_QUOTA,
    QuotaSpec,
)
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.terms import NO_TERMS, ComingWindow, Terms

_NO_MAX = 1 << 62


class Tree:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.specs: dict[str, QuotaSpec] = {}
        self.quotas = {
            name: Quota(QuotaSpec(name), outside=True) for name in (DEFAULT_QUOTA, SYSTEM_QUOTA)
        }
        self.roots = {"": Quota(QuotaSpec(ROOT_QUOTA))}
        self.terms: dict[str, Terms] = {}
        # The resource behind each flavor's key. Every quota in a tree has an account for each.
        self.flavored: Mapping[str, str] = {}
        # Quotas whose totals changed, with their ancestors, until somebody takes the set.
        self.touched: dict[Quota, None] = {}
        # Goes up with each change that could move a share or a usage, but for what plans hold.
        self.certain_changes = 0
        self._named_as_parent: dict[str, dict[Quota, None]] = {}
        self.pools: dict[str, QuotaSpec] = {}
        # By pool: what its nodes have today of the resources in which it can grow.
        self.pool_totals: dict[str, Amounts] = {}
        self._pool_by_tree: dict[str, QuotaSpec] = {}
        self._node_total: Amounts = NOTHING
        self._outages: Mapping[str, Amounts] = {}
        self._capacities: dict[str, Amounts] = {"": policy.capacity}
        self._keepers: dict[Account, Quota] = {}
        # When each coming window opens, and the name of its quota.
        self._coming: SortedList[tuple[float, str]] = SortedList()
        self._kept_for: object = None
        self._kept_under: ByAccount = {}

    def capacity(self, tree: str) -> Amounts:
        return self._capacities.get(tree, NOTHING)

    def set_node_total(self, total: Amounts, outages: Mapping[str, Amounts]) -> None:
        """`outages` has, by pool, what nodes that are out or yet to come add to that total."""
        self._node_total, self._outages = total, outages
        self._share_out_capacity()

    def post(self, quota: Quota, tally: Tally, amounts: Amounts, sign: int) -> None:
        own, accounts = quota.own[tally], quota.accounts
        for resource, amount in amounts.items():
            own[resource] = balance = own.get(resource, 0) + (change := sign * amount)
            if balance < 0:
                raise ArithmeticError(f"{tally} {resource} of quota {quota.name} fell below zero")
            if account := accounts.get(resource):
                account.post(tally, change)
        if quota.outside and tally == "used":
            self.post(self.roots[""], "outside", amounts, sign)
            self.touch(self.roots[""])

    def touch(self, quota: Quota) -> None:
        self.touched[quota] = None
        for level in quota.ancestors:
            self.touched[level] = None

    def resources_of(self, accounts: Iterable[Account]) -> set[str]:
        """With the plain resource behind each flavor."""
        names = {account.resource for account in accounts}
        return names | {self.flavored[name] for name in names if name in self.flavored}

    def pool_of(self, quota: Quota) -> QuotaSpec | None:
        return self._pool_by_tree.get(quota.ancestors[-1].spec.tree) if quota.ancestors else None

    def set_terms(self, name: str, terms: Terms) -> None:
        self.certain_changes += 1
        if before := self.terms.get(name, NO_TERMS).coming:
            self._coming.remove((before.opens_at, name))
        if terms.coming:
            self._coming.add((terms.coming.opens_at, name))
        if terms == NO_TERMS:
            self.terms.pop(name, None)
        else:
            self.terms[name] = terms
        if quota := self.quotas.get(name):
            quota.terms = terms
            if quota.parent:
                for account in quota.accounts.values():
                    self._tune(quota, account)
            self.touch(quota)

    def set_flavors(self, resources: Mapping[str, str]) -> list[Quota]:
        """Given each flavor's key and resource. Returns the quotas whose accounts were replaced."""
        if resources == self.flavored:
            return []
        self.flavored = resources
        self.certain_changes += 1
        tops = [quota for root in self.roots.values() for quota in root.children]
        for top in tops:
            self._detach(top)
        return [quota for top in tops for quota in self._attach(top)]

    def change(self, name: str, spec: QuotaSpec | None) -> list[Quota]:
        """Set or remove a quota. Returns every quota whose accounts were replaced."""
        self._kept_for = None
        self.certain_changes += 1
        if spec is None:
            del self.specs[name]
        else:
            self.specs[name] = spec
        quota = self.quotas.get(name)
        if quota is not None and quota.outside:
            self._change_outside(quota, spec or QuotaSpec(name))
            return [quota]

        tops = [*([quota] if quota else []), *self._named_as_parent.get(name, ())]
        tops += self._change_pools(name, spec)
        moved = [each for top in tops for each in self._detach(top)]
        if quota is not None and quota.spec.parent is not None:
            self._forget_parent(quota, quota.spec.parent)
        if spec is None:
            del self.quotas[name]
        else:
            quota = self.quotas.setdefault(name, Quota(spec))
            quota.spec, quota.terms = spec, self.terms.get(name, NO_TERMS)
            tops.insert(0, quota)
            if spec.parent is not None:
                self._named_as_parent.setdefault(spec.parent, {})[quota] = None
        moved += [each for top in tops for each in self._attach(top)]
        return list(dict.fromkeys(moved + tops))

    def windows_opening(self, before: float) -> Iterator[tuple[Quota, ComingWindow]]:
        """The soonest first."""
        for _, name in self._coming.irange(maximum=(before, "")):
            if (quota := self.quotas.get(name)) and quota.terms.coming:
                yield quota, quota.terms.coming

    @property
    def keeps_any(self) -> bool:
        """Whether some quota does not lend all of its idle min."""
        return bool(self._keepers)

    def settle(self) -> None:
        """Bring up to date what quotas keep unlent, which shrinks with scaled mins."""
        if not self._keepers:
            return
        basis = [
            min(account.limit, account.children_min)
            for root in self.roots.values()
            for account in root.accounts.values()
        ]
        if basis != self._kept_for:
            self._kept_for = basis
            for account, quota in self._keepers.items():
                kept = min(_assured_min(account), account.unlent, account.max)
                if kept != account.kept:
                    account.keep(kept)
                    self.touch(quota)
            self._kept_under = _kept_under(self._keepers)

    def is_kept_from(self, asked: ByAccount) -> bool:
        """Whether what other quotas keep would leave too little for this, with nothing running."""
        if not self._keepers:
            return False
        taken = {level: self._kept_under.get(level, 0) for level in asked}
        for level in asked:
            for above in level.levels[1:]:
                taken[above] -= max(level.kept - self._kept_under.get(level, 0), 0)
        return any(amount and taken[level] + amount > level.max for level, amount in asked.items())

    def _forget_parent(self, quota: Quota, parent: str) -> None:
        del self._named_as_parent[parent][quota]
        if not self._named_as_parent[parent]:
            del self._named_as_parent[parent]

    def _change_outside(self, quota: Quota, spec: QuotaSpec) -> None:
        quota.spec = spec
        quota.accounts = {}
        if quota.name == DEFAULT_QUOTA and self._policy.cap_default_quota:
            for resource, maximum in spec.max.items():
                account = Account(quota.name, resource, minimum=maximum, maximum=maximum)
                _load(quota, account)
        self.touch(quota)

    def _change_pools(self, name: str, spec: QuotaSpec | None) -> list[Quota]:
        """Returns the top-level quotas that must move to another root."""
        if spec is not None and spec.pool_capacity is not None and spec.tree and not spec.parent:
            self.pools[name] = spec
        elif self.pools.pop(name, None) is None:
            return []
        trees = {"", *(pool.tree for pool in self.pools.values())}
        changed = trees ^ self.roots.keys()
        movers = [
            quota
            for root in (self.roots.values() if changed else ())
            for quota in root.children
            if quota.spec.tree in changed
        ]
        self.roots = {
            tree: self.roots.get(tree) or Quota(QuotaSpec(ROOT_QUOTA, tree=tree))
            for tree in sorted(trees)
        }
        self._share_out_capacity()
        return movers

    def _share_out_capacity(self) -> None:
        self.certain_changes += 1
        self._pool_by_tree = pools = {pool.tree: pool for _, pool in sorted(self.pools.items())}
        rest = {**self._node_total, **self._policy.capacity}
        # A pool's nodes decide which flavors it has, so its tree needs no total of its own.
        flavors = {key: n for key, n in rest.items() if key.startswith(FLAVOR_PREFIX)}
        for pool in pools.values():
            if not pool.pool_is_shared:
                add_to(rest, self._taken_by(pool), -1)
        self._capacities = {
            tree: {**flavors, **self._capacity_of(pool)} for tree, pool in pools.items()
        }
        self._capacities[""] = {resource: max(amount, 0) for resource, amount in rest.items()}
        for root in self.roots.values():
            for account in root.accounts.values():
                self._size_root(root, account)
            self.touch(root)

    def _capacity_of(self, pool: QuotaSpec) -> Amounts:
        stated, outages = pool.pool_capacity or NOTHING, self._outages.get(pool.name, NOTHING)
        return {r: max(stated.get(r, 0) + outages.get(r, 0), 0) for r in {**outages, **stated}}

    def _taken_by(self, pool: QuotaSpec) -> Amounts:
        """What a pool can only grow to is no part of the nodes' total."""
        present = self.pool_totals.get(pool.name, NOTHING)
        outages = self._outages.get(pool.name, NOTHING)
        return {
            r: amount if r in self._policy.capacity else present.get(r, amount) + outages.get(r, 0)
            for r, amount in {**dict.fromkeys(outages, 0), **(pool.pool_capacity or {})}.items()
        }

    def _size_root(self, root: Quota, account: Account) -> None:
        capacity = self.capacity(root.spec.tree)
        account.max = capacity.get(account.resource, 0)
        account.scales_mins = self._policy.scale_min and account.resource in capacity
        account.forget_division()

    def _detach(self, top: Quota) -> list[Quota]:
        if top.parent is None:
            return []
        self.touch(top)
        del top.parent.children[top]
        quotas = top.subtree()
        for quota in reversed(quotas):
            for account in quota.accounts.values():
                account.close()
                self._keepers.pop(account, None)
            quota.accounts, quota.children, quota.parent, quota.ancestors = {}, {}, None, ()
        return quotas

    def _attach(self, top: Quota) -> list[Quota]:
        attached = []
        pending = [top]
        while pending:
            quota = pending.pop()
            if parent := self._place_for(quota):
                quota.parent, quota.ancestors = parent, parent.path
                parent.children[quota] = None
                for resource in dict.fromkeys([*quota.spec.max, *self.flavored]):
                    self._open(quota, parent, resource)
                self.touch(quota)
                attached.append(quota)
                pending.extend(self._named_as_parent.get(quota.name, ()))
        return attached

    def _place_for(self, quota: Quota) -> Quota | None:
        """Where a loose quota hangs. Nowhere, if it is faulty, too deep or in a cycle."""
        if quota.parent or quota.spec.fault or self.quotas.get(quota.name) is not quota:
            return None
        parent = self.quotas.get(quota.spec.parent or "")
        if parent is None or parent.outside:
            return self.roots.get(quota.spec.tree) or self.roots[""]
        return parent if parent.parent is not None and len(parent.ancestors) < MAX_DEPTH else None

    def _open(self, quota: Quota, parent: Quota, resource: str) -> None:
        spec, policy = quota.spec, self._policy
        account = Account(spec.name, resource, maximum=spec.max.get(resource, _NO_MAX))
        account.lends = spec.lend and not policy.guarantee_usage
        account.is_shared = self.flavored.get(resource, resource) not in spec.only_capped
        account.guarantees_usage = policy.guarantee_usage
        account.scales_mins = policy.scale_min
        account.open(self._account_at_or_above(parent, resource))
        self._tune(quota, account)
        _load(quota, account)

    def _tune(self, quota: Quota, account: Account) -> None:
        spec, terms, resource = quota.spec, quota.terms, account.resource
        minimum = terms.min.get(resource, spec.min.get(resource, 0))
        weights = {**spec.max, **(spec.weight if any(spec.weight.values()) else {}), **terms.weight}
        # A flavor that it does not name is weighted as the plain resource is.
        weight = weights.get(resource, weights.get(self.flavored.get(resource, ""), 1))
        lent = terms.lending_limit.get(resource, minimum) if account.lends else 0
        unlent = max(minimum - lent, 0)
        if (minimum, unlent, terms.priority) != (account.min, account.unlent, account.priority):
            self._kept_for = None
        account.tune(minimum, weight, unlent, terms.priority)
        if unlent and self._policy.enforce_runtime:
            self._keepers[account] = quota
        elif self._keepers.pop(account, None):
            account.keep(0)

    def _account_at_or_above(self, quota: Quota, resource: str) -> Account:
        while resource not in quota.accounts and quota.parent is not None:
            quota = quota.parent
        if resource not in quota.accounts:
            account = Account(None, resource)
            self._size_root(quota, account)
            _load(quota, account)
        return quota.accounts[resource]


def _load(quota: Quota, account: Account) -> None:
    quota.accounts[account.resource] = account
    for tally, amounts in quota.own.items():
        account.post(tally, amounts.get(account.resource, 0))


def _kept_under(keepers: Iterable[Account]) -> ByAccount:
    """At each level, what the quotas under it keep."""
    under: ByAccount = {}
    for account in sorted(keepers, key=lambda each: len(each.levels), reverse=True):
        more = max(account.kept - under.get(account, 0), 0)
        for level in account.levels[1:]:
            under[level] = under.get(level, 0) + more
    return under


def _assured_min(account: Account) -> Amount:
    """The min that the account gets whatever anybody asks for."""
    parent = account.parent
    if parent is None:
        return account.min
    above = _assured_min(parent)
    return scaled_min(account, parent, above if above < parent.min else parent.limit)
