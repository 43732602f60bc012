"""The tree and its shares, worked out the slow and obvious way with no engine code."""

from collections import Counter
from functools import cached_property

from quotagate.engine.model.terms import NO_TERMS
from tests.engine.simulation.makers import POOL

_NO_MAX = 1 << 62
# Above the top-level quotas: of the default tree, and of the pool's.
ROOT, POOL_ROOT = "(root)", "(root of the pool)"


class Shares:
    """A subclass gives `policy`, `nodes`, `flavors`, `resources`, `used` and `demand`."""

    def __init__(self, quotas, terms):
        self.quotas, self.terms = quotas, terms
        self.parent = {name: self._parent_of(spec) for name, spec in quotas.items()}
        self.children = {name: [] for name in (ROOT, POOL_ROOT, *quotas)}
        for name in sorted(quotas):
            self.children[self.parent[name]].append(name)
        self._paths = {name: self._path(name) for name in quotas}
        # By parent and resource: who gained a unit by name alone, and who missed one so.
        self.ties = {}

    def path(self, name):
        """Itself and its ancestors. Empty for a pod outside every quota."""
        return self._paths.get(name, ())

    def root_of(self, name):
        path = self.path(name)
        return self.parent[path[-1]] if path else ROOT

    def terms_of(self, name):
        return [self.terms.get(level, NO_TERMS) for level in self.path(name)]

    def setting(self, name, field):
        stated = (getattr(terms, field) for terms in self.terms_of(name))
        return next(
            (each for each in stated if each is not None), getattr(self.policy, field, None)
        )

    def minimum(self, name, resource):
        stated = self.quotas[name].min.get(resource, 0)
        return self.terms.get(name, NO_TERMS).min.get(resource, stated)

    def weight(self, name, resource):
        weights = {**self.quotas[name].max, **self.quotas[name].weight}
        return weights.get(resource, weights["gpu"])

    def limit(self, name, resource):
        if name in self.quotas:
            return self.quotas[name].max.get(resource, _NO_MAX)
        pool = self.quotas[POOL].pool_capacity if POOL in self.quotas else {}
        if name == POOL_ROOT:
            return pool.get(resource, self.capacity[resource])
        left = max(self.capacity[resource] - pool.get(resource, 0), 0)
        return left - self.used["outside", resource]

    @cached_property
    def capacity(self):
        there = Counter()
        for node in self.nodes.values():
            there.update(node.allocatable)
            for flavor in self.flavors:
                there[flavor.key] += node.allocatable["gpu"] * (node.labels["model"] == flavor.name)
        headroom = max(self.policy.capacity.get("gpu", 0) - there["gpu"], 0)
        there.update({flavor.key: headroom for flavor in self.flavors})
        return Counter({**there, **self.policy.capacity})

    def unlent(self, name, resource):
        least, limits = self.minimum(name, resource), self.terms.get(name, NO_TERMS).lending_limit
        lends = self.quotas[name].lend and not self.policy.guarantee_usage
        return max(least - limits.get(resource, least), 0) if lends else least

    def kept(self, name, resource):
        """What others may not use even while it is idle."""
        if not (unlent := self.unlent(name, resource)):
            return 0
        return min(unlent, self._assured(name, resource), self.limit(name, resource))

    @cached_property
    def request(self):
        request = Counter(self.demand)
        for name in sorted(self.quotas, key=lambda name: -len(self.path(name))):
            for r in self.resources:
                request[name, r] = max(request[name, r], self.unlent(name, r))
                request[self.parent[name], r] += min(request[name, r], self.limit(name, r))
        return request

    def floor(self, name, resource, total=None):
        parent = self.parent[name]
        if total is None:
            total = self.runtime[parent, resource]
            if parent in self.quotas:
                claimable = min(self.floor(parent, resource), self.limit(parent, resource))
                total = max(total, claimable)
        mins = sum(self.minimum(each, resource) for each in self.children[parent])
        least = self.minimum(name, resource)
        is_scaled = (
            self.policy.scale_min and total < mins and mins and self._is_known(parent, resource)
        )
        return max(total, 0) * least // mins if is_scaled else least

    def share(self, name, resource):
        """With no weight and idle siblings, a runtime can be below the guarantee."""
        return max(self.runtime[name, resource], self.floor(name, resource))

    @cached_property
    def runtime(self):
        runtime = {}
        for root in (ROOT, POOL_ROOT):
            for resource in self.resources:
                runtime[root, resource] = self.limit(root, resource)
                self._divide(root, resource, runtime)
        return runtime

    def _is_known(self, parent, resource):
        """Mins of a resource that no node names are not scaled."""
        return parent != ROOT or resource in self.capacity or POOL in self.quotas

    def _parent_of(self, spec):
        if spec.parent in self.quotas:
            return spec.parent
        return POOL_ROOT if spec.tree else ROOT

    def _path(self, name):
        return (name, *self._path(self.parent[name])) if name in self.quotas else ()

    def _guaranteed(self, name, resource):
        if not self.policy.guarantee_usage:
            return 0
        below = [self._guaranteed(child, resource) for child in self.children[name]]
        return max(self.minimum(name, resource), sum(below) if below else self.used[name, resource])

    def _assured(self, name, resource):
        parent = self.parent[name]
        total = self.limit(parent, resource)
        if parent in self.quotas:
            above = self._assured(parent, resource)
            total = above if above < self.minimum(parent, resource) else total
        return self.floor(name, resource, total)

    def _divide(self, parent, r, runtime):
        names, total = self.children[parent], runtime[parent, r]
        if not any(self.request[n, r] or self.policy.guarantee_usage for n in names):
            self.ties[parent, r] = set(), set()
            for name in names:
                runtime[name, r] = 0
                self._divide(name, r, runtime)
            return
        want = {n: min(self.request[n, r], self.limit(n, r)) for n in names}
        weight = {n: self.weight(n, r) for n in names}
        given = {
            n: max(min(self.floor(n, r, total), want[n]), self._guaranteed(n, r)) for n in names
        }
        winners, losers = self.ties[parent, r] = set(), set()
        while (pool := total - sum(given.values())) > 0:
            hungry = [n for n in names if given[n] < want[n] and weight[n]]
            if not hungry:
                break
            whole = sum(weight[n] for n in hungry)
            rest = {n: pool * weight[n] % whole for n in hungry}
            lucky = sorted(hungry, key=lambda n: (-rest[n], n))[: sum(rest.values()) // whole]
            for n in hungry:
                given[n] = min(want[n], given[n] + pool * weight[n] // whole + (n in lucky))
                if any(rest[m] == rest[n] and (m in lucky) != (n in lucky) for m in hungry):
                    (winners if n in lucky else losers).add(n)
        for name in names:
            runtime[name, r] = given[name]
            if self.children[name]:
                self._divide(name, r, runtime)
