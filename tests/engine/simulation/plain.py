"""The books and the admission rule, worked out the slow and obvious way with no engine code."""

from collections import Counter
from copy import copy
from functools import cached_property
from itertools import combinations_with_replacement

from quotagate.engine.model.objects import Stage
from quotagate.engine.model.terms import NO_TERMS
from tests.engine.simulation.makers import RESOURCES

_NO_MAX = 1 << 62


class Plain:
    """A cluster at one moment. Pods without a quota are outside every quota.

    `admitted` are gated pods whose release has been decided, and `chosen` gives the flavor of each
    pod that has no node. `held` is room held for pods that have not started: (pod, node) pairs.
    """

    def __init__(self, policy, objects, admitted=(), now=0, flavors=(), chosen=None, held=()):
        self.policy, self.now, self.flavors, self.chosen = policy, now, flavors, chosen or {}
        self.quotas, self.nodes, self.terms = objects["quota"], objects["node"], objects["terms"]
        self.budgets = list(objects["disruption_budget"].values())
        named = [r for r in RESOURCES if any(r in spec.max for spec in self.quotas.values())]
        self.resources = (*named, *(flavor.key for flavor in flavors))
        self.all_pods = list(objects["pod"].values())
        pods = [pod for pod in self.all_pods if pod.stage is not Stage.SUCCEEDED]
        self.on_nodes = [(pod, pod.node) for pod in pods if pod.node] + [h for h in held if h[1]]
        self.pods = [pod for pod in pods if not self._is_stuck(pod)]
        self.admitted = [p for p in self.pods if p.stage is not Stage.GATED or p.uid in admitted]
        self.held = [pod for pod, _ in held if pod.stage is Stage.GATED]
        self.expected = [pod for pod, _ in held if pod.uid not in objects["pod"]]
        # Released pods that have been without a node for so long that the capacity ignores them.
        self.overdue = []
        # Victims that are yet to be evicted. Their room is in `held` already.
        self.planned = []
        # Held pods for whose sake no running pod of their quota is owed.
        self.may_give_way = []
        self.paths = {None: []}
        self.children = {name: [] for name in (None, *self.quotas)}
        for name in sorted(self.quotas):
            self.children[self.quotas[name].parent].append(name)
            self.paths[name] = self._path(name)

    def _is_stuck(self, pod):
        ends = pod.grace_ends
        return ends is not None and ends + self.policy.terminating_timeout <= self.now

    def once_others_have_left(self, quota):
        """With the shares of today. A quota's own leaving pods count until they are gone."""
        later = copy(self)
        leaving = [pod for pod, _ in self.on_nodes if pod.grace_ends] + self.planned
        gone = [pod for pod in leaving if pod.quota != quota]
        later.runtime = self.runtime
        later.may_give_way = [pod for pod in self.held if pod not in self.expected]
        later.admitted = [pod for pod in self.admitted if pod not in gone]
        later.on_nodes = [(pod, node) for pod, node in self.on_nodes if pod not in gone]
        later.used = later.sums(later.admitted)
        later.taken = later.used + later.sums(later.held)
        return later

    def _path(self, name):
        return [] if name is None else [name, *self._path(self.quotas[name].parent)]

    def flavor_of(self, pod):
        if not (self.flavors and pod.charge["gpu"]):
            return None
        return self.nodes[pod.node].labels["model"] if pod.node else self.chosen.get(pod.uid)

    def charge(self, pod, flavor=None):
        flavor = pod.charge["gpu"] and (flavor or self.flavor_of(pod))
        keys = {each.key: pod.charge["gpu"] for each in self.flavors if each.name == flavor}
        return {**pod.charge, **keys} if keys else pod.charge

    def sums(self, pods, flavor=None):
        """By quota and resource, with each pod counted at its ancestors too."""
        sums = Counter()
        for pod in pods:
            for resource, amount in self.charge(pod, flavor).items():
                for level in self.paths[pod.quota] or ["outside"]:
                    sums[level, resource] += amount
        return sums

    @cached_property
    def used(self):
        return self.sums(self.admitted)

    @cached_property
    def taken(self):
        return self.used + self.sums(self.held)

    def minimum(self, name, resource):
        return self.quotas[name].min.get(resource, 0)

    def limit(self, name, resource):
        if name is not None:
            return self.quotas[name].max.get(resource, _NO_MAX)
        return self.capacity[resource] - self.used["outside", resource]

    @cached_property
    def capacity(self):
        there = Counter()
        for node in self.nodes.values():
            there.update(node.allocatable)
            for flavor in self.flavors:
                there[flavor.key] += node.allocatable["gpu"] * (node.labels["model"] == flavor.name)
        headroom = max(self.policy.capacity.get("gpu", 0) - there["gpu"], 0)
        there.update({flavor.key: headroom for flavor in self.flavors})
        return {**there, **self.policy.capacity}

    # Shares

    def unlent(self, name, resource):
        least, limits = self.minimum(name, resource), self.terms.get(name, NO_TERMS).lending_limit
        lends = self.quotas[name].lend and not self.policy.guarantee_usage
        return max(least - limits.get(resource, least), 0) if lends else least

    @cached_property
    def request(self):
        request = Counter()
        for pod in (*self.pods, *self.expected):
            request.update({(pod.quota, r): n for r, n in self.charge(pod).items()})
        for name in sorted(self.quotas, key=lambda name: -len(self.paths[name])):
            for r in self.resources:
                request[name, r] = max(request[name, r], self.unlent(name, r))
                request[self.quotas[name].parent, r] += min(request[name, r], self.limit(name, r))
        return request

    def _guaranteed(self, name, resource):
        if not self.policy.guarantee_usage:
            return 0
        below = [self._guaranteed(child, resource) for child in self.children[name]]
        return max(self.minimum(name, resource), sum(below) if below else self.used[name, resource])

    def floor(self, name, resource, total=None):
        parent = self.quotas[name].parent
        if total is None:
            total = self.runtime[parent, resource]
            if parent is not None:
                claimable = min(self.floor(parent, resource), self.limit(parent, resource))
                total = max(total, claimable)
        mins = sum(self.minimum(each, resource) for each in self.children[parent])
        least = self.minimum(name, resource)
        is_scaled = self.policy.scale_min and total < mins and mins
        return max(total, 0) * least // mins if is_scaled else least

    @cached_property
    def runtime(self):
        runtime = {}
        for resource in self.resources:
            runtime[None, resource] = self.limit(None, resource)
            self._divide(None, resource, runtime)
        return runtime

    def _divide(self, parent, r, runtime):
        names, total = self.children[parent], runtime[parent, r]
        want = {n: min(self.request[n, r], self.limit(n, r)) for n in names}
        weights = {n: {**self.quotas[n].max, **self.quotas[n].weight} for n in names}
        weight = {n: weights[n].get(r, weights[n]["gpu"]) for n in names}
        given = {
            n: max(min(self.floor(n, r, total), want[n]), self._guaranteed(n, r)) for n in names
        }
        while (pool := total - sum(given.values())) > 0:
            hungry = [n for n in names if given[n] < want[n] and weight[n]]
            if not hungry:
                break
            whole = sum(weight[n] for n in hungry)
            left = pool - sum(pool * weight[n] // whole for n in hungry)
            lucky = sorted(hungry, key=lambda n: (-(pool * weight[n] % whole), n))[:left]
            for n in hungry:
                given[n] = min(want[n], given[n] + pool * weight[n] // whole + (n in lucky))
        for name in names:
            runtime[name, r] = given[name]
            if self.children[name]:
                self._divide(name, r, runtime)

    # Admission

    def _assured(self, name, resource):
        parent = self.quotas[name].parent
        total = self.limit(parent, resource)
        if parent and (above := self._assured(parent, resource)) < self.minimum(parent, resource):
            total = above
        return self.floor(name, resource, total)

    def _out_of_reach(self, name, resource, taken, own_path):
        below = [self._out_of_reach(n, resource, taken, own_path) for n in self.children[name]]
        amount = sum(below) if below else taken[name, resource]
        if name is None or name in own_path or not (unlent := self.unlent(name, resource)):
            return amount
        return max(amount, min(unlent, self._assured(name, resource), self.limit(name, resource)))

    def asks(self, unit, flavor=None):
        sums = self.sums(unit, flavor)
        return {r: n for r in self.resources if (n := sums[unit[0].quota, r])}

    def levels_lack(self, unit, flavor, gone=()):
        """The resources of which some level has too little."""
        path, taken = self.paths[unit[0].quota], self.taken - self.sums(gone)
        ignored = Counter()
        for pod in self.overdue:
            lends = all(self.quotas[name].lend for name in self.paths[pod.quota])
            if lends and pod not in gone and not self.policy.guarantee_usage:
                ignored.update({(None, r): n for r, n in self.charge(pod).items()})
        return {
            resource
            for resource, amount in self.asks(unit, flavor).items()
            for level in (*path, None)
            if self._out_of_reach(level, resource, taken, path) + amount - ignored[level, resource]
            > self.limit(level, resource)
        }

    def is_barred(self, unit, flavor):
        """Whether something other than room keeps it out: min, or a policy."""
        first, asks = unit[0], self.asks(unit, flavor)
        there = (*self.admitted, *self.held)
        pinned = self.sums(pod for pod in there if not pod.preemptible)
        for resource, amount in asks.items() if not first.preemptible else ():
            if pinned[first.quota, resource] + amount > self.minimum(first.quota, resource):
                return True
        for level in self.paths[first.quota]:
            terms = self.terms.get(level, NO_TERMS)
            borrows = any(
                self.taken[level, r] + n > self.minimum(level, r) for r, n in asks.items()
            )
            if terms.stop or (terms.stop_borrowing and borrows):
                return True
            for resource, most in terms.member_max.items():
                own = self.sums(
                    p for p in there if p.labels["user"] == first.labels["user"] if p.quota
                )
                if resource in asks and own[level, resource] + asks[resource] > most:
                    return True
        return False

    def within_share(self, unit):
        quota = unit[0].quota
        asks = {r: n for r, n in self.asks(unit).items() if r in RESOURCES}
        return all(self.taken[quota, r] + n <= self.runtime[quota, r] for r, n in asks.items())

    def within_min(self, unit):
        quota = unit[0].quota
        asks = {r: n for r, n in self.asks(unit).items() if r in RESOURCES}
        fits = all(self.taken[quota, r] + n <= self.minimum(quota, r) for r, n in asks.items())
        return fits and self.within_share(unit)

    def within_flavor_min(self, unit, flavor):
        quota, asks = unit[0].quota, self.asks(unit, flavor)
        keys = [key for key in asks if key not in RESOURCES]
        return any(self.taken[quota, key] + asks[key] <= self.floor(quota, key) for key in keys)

    def has_devices_within_min(self, unit, flavor):
        quota, gpus = unit[0].quota, self.asks(unit).get("gpu")
        bound = min(self.minimum(quota, "gpu"), self.runtime[quota, "gpu"])
        is_covered = gpus and self.taken[quota, "gpu"] + gpus <= bound
        return bool(is_covered) or self.within_flavor_min(unit, flavor)

    def flavors_for(self, unit):
        """A gang that has started stays in its flavor."""
        if not (self.flavors and unit[0].charge["gpu"]):
            return [None]
        started = {self.flavor_of(pod) for pod in self.gang_of(unit[0], held=True)}
        return sorted(started - {None}) or [flavor.name for flavor in self.flavors]

    def nodes_lack(self, unit, seating, gone=()):
        """By node, what it lacks for the pods, all alike, that are seated there."""
        lacks = {}
        for node, count in Counter(seating).items():
            there = [pod for pod, on in self.on_nodes if on == node and pod not in gone]
            has = self.nodes[node].allocatable
            asks = ((r, n) for r, n in unit[0].requests.items() if n)
            if short := {
                r for r, n in asks if count * n + sum(p.requests[r] for p in there) > has[r]
            }:
                lacks[node] = short
        return lacks

    def seatings(self, unit, flavor=None, gone=()):
        first = unit[0]
        nodes = [
            node.name
            for node in self.nodes.values()
            if node.usable and flavor in (None, node.labels["model"])
            if first.placement.allows(node.name, node.labels, node.taints)
            if not self.nodes_lack(unit, [node.name], gone)
        ]
        in_one_rack = first.gang_spec and first.gang_spec.topology_required
        started = [pod.node for pod in self.gang_of(first) if pod.node and pod not in gone]
        for seating in combinations_with_replacement(nodes, len(unit)):
            racks = {self.nodes[name].labels["rack"] for name in (*seating, *started)}
            if not (in_one_rack and len(racks) > 1) and not self.nodes_lack(unit, seating, gone):
                yield seating

    def has_room(self, unit, flavor, gone=()):
        return not self.levels_lack(unit, flavor, gone) and any(self.seatings(unit, flavor, gone))

    # Gangs

    def gang_of(self, pod, *, held=False):
        pods = (*self.admitted, *self.expected) if held else self.admitted
        return [p for p in pods if pod.gang and p.gang == pod.gang and p.grace_ends is None]

    def gangs_with(self, pod):
        """Its gang and, if both name each other, the other of the two."""
        named = pod.gang_spec.group if pod.gang_spec else ()
        is_mutual = f"{pod.namespace}/{pod.gang}" in named
        return [key.split("/")[1] for key in named] if is_mutual else [pod.gang]
