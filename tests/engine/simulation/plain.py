"""The books and the admission rule, worked out the slow and obvious way with no engine code."""

import math
from collections import Counter
from copy import copy
from functools import cached_property
from itertools import combinations_with_replacement, permutations
from typing import NamedTuple

from quotagate.engine.model.amounts import FLAVOR_PREFIX
from quotagate.engine.model.objects import Stage
from tests.engine.simulation import scheduler
from tests.engine.simulation.makers import POOL, POOL_NODE, RESOURCES
from tests.engine.simulation.shares import ROOT, Shares


class Decided(NamedTuple):
    """What the engine has decided and the pods do not show yet. All but `held` are by UID."""

    released: dict = {}  # noqa: RUF012
    evicted: frozenset = frozenset()
    # The flavor of each pod that has no node.
    flavors: dict = {}  # noqa: RUF012
    # Pods with a notice.
    noticed: frozenset = frozenset()
    # Pods with their nodes: those whose room is certain, and those whose plan may be dropped.
    held: tuple = ()
    pledged: tuple = ()
    # Stand-ins for pods to come.
    expected: tuple = ()
    # The pods that others were evicted for.
    winners: frozenset = frozenset()
    # Each quota with a window, and a node that is reserved for it.
    window_nodes: tuple = ()
    # By a stand-in's UID: the moved pod whose replacement it keeps room for.
    replaces: dict = {}  # noqa: RUF012


class Plain(Shares):
    """A cluster at one moment."""

    def __init__(self, policy, objects, now=0, flavors=(), decided=Decided()):  # noqa: B008
        super().__init__(objects["quota"], objects["terms"])
        self.policy, self.now, self.flavors, self.decided = policy, now, flavors, decided
        self.nodes, self.budgets = objects["node"], list(objects["disruption_budget"].values())
        named = [r for r in RESOURCES if any(r in spec.max for spec in self.quotas.values())]
        self.resources = (*named, *(flavor.key for flavor in flavors))
        self.all_pods = list(objects["pod"].values())
        pods = [pod for pod in self.all_pods if pod.stage is not Stage.SUCCEEDED]
        self.on_nodes = [(pod, pod.node) for pod in pods if pod.node]
        self.on_nodes += [(p, node) for p, node in (*decided.held, *decided.pledged) if node]
        self.pods = [pod for pod in pods if not self._is_stuck(pod)]
        self.admitted = [p for p in self.pods if self.is_admitted(p)]
        self.held = [pod for pod, _ in decided.held if not self.is_admitted(pod)]
        self.pledged = [pod for pod, _ in decided.pledged if not self.is_admitted(pod)]
        self.gathering = []
        self.expected = list(decided.expected)
        self.planned = [pod for pod in self.admitted if pod.uid in decided.noticed]
        # Released pods that have been without a node for so long that the capacity ignores them.
        self.overdue = [pod for pod in self.admitted if self._is_overdue(pod)]
        self._bearers = self._find_bearers()

    def is_admitted(self, pod):
        return pod.stage is not Stage.GATED or pod.uid in self.decided.released

    def is_leaving(self, pod):
        return pod.grace_ends is not None or pod.uid in self.decided.evicted

    def _is_stuck(self, pod):
        ends = pod.grace_ends
        return ends is not None and ends + self.policy.terminating_timeout <= self.now

    def _is_overdue(self, pod):
        since = self.decided.released.get(pod.uid, self.now)
        is_unplaced = pod.node is None and pod.stage is not Stage.GATED
        is_late = since + self.policy.unschedulable_timeout <= self.now
        return is_unplaced and is_late and not self.is_leaving(pod)

    def without(self, gone, *, held=(), flavors=None):
        """With the shares of today, these pods gone, and room held for these pods and nodes."""
        if not (gone or held):
            return self
        runtime, other = self.runtime, copy(self)
        other.runtime = runtime
        for name in ("admitted", "held", "pledged", "planned", "overdue"):
            setattr(other, name, [pod for pod in getattr(self, name) if pod not in gone])
        other.decided = self.decided._replace(flavors=self.decided.flavors | (flavors or {}))
        other.gathering = [*self.gathering, *(pod for pod, _ in held)]
        other.held += [pod for pod, _ in held]
        other.on_nodes = [each for each in self.on_nodes if each[0] not in gone]
        other.on_nodes += [each for each in held if each[1]]
        other.used = other.sums(other.admitted)
        other.taken = other.used + other.sums([*other.held, *other.pledged])
        return other

    # Charges

    def _find_bearers(self):
        """By UID, the pods that are charged for their shared claim, and whether for certain."""
        bearers = {}
        users = [pod for pod in self.pods if pod.shared_claims]
        for key in {pod.shared_claims[0].key for pod in users}:
            own = [pod for pod in users if pod.shared_claims[0].key == key]
            staying = [p for p in own if p in self.admitted and not self.is_leaving(p)]
            if staying:
                bearers[min(staying, key=lambda pod: pod.node is None).uid] = True
                continue
            # One that was evicted this moment bore it until then.
            leaving = sorted(filter(self.is_admitted, own), key=lambda p: bool(p.grace_ends))[:1]
            held = [pod for pod in own if pod in self.held or pod in self.pledged][:1]
            bearers |= {pod.uid: True for pod in (*leaving, *held)}
            waiting = [pod for pod in own if not (held or pod in self.admitted)]
            # Any of them would pay for it, but it is asked for once.
            bearers |= {pod.uid: not (leaving or index) for index, pod in enumerate(waiting)}
        return bearers

    def bears_its_claim(self, pod):
        return pod.uid in self._bearers

    def gpus(self, pod):
        borne = pod.shared_claims[0].charge["gpu"] if pod.uid in self._bearers else 0
        return pod.charge.get("gpu", 0) + borne

    def flavor_of(self, pod):
        if not (self.flavors and self.gpus(pod)):
            return None
        if pod.node in self.nodes:
            return self.nodes[pod.node].labels["model"]
        if pod.shared_claims and pod.uid not in self.decided.flavors:
            pods = self.admitted if self.is_admitted(pod) else self.pods
            users = (p for p in pods if p.shared_claims == pod.shared_claims)
            return next(filter(None, (self.decided.flavors.get(p.uid) for p in users)), None)
        return self.decided.flavors.get(pod.uid)

    def charge(self, pod, flavor=None):
        gpus = self.gpus(pod)
        flavor = gpus and self.flavors and (flavor or self.flavor_of(pod))
        keys = {each.key: gpus for each in self.flavors if each.name == flavor}
        return {**pod.charge, "gpu": gpus, **keys} if keys or pod.shared_claims else pod.charge

    def sums(self, pods, flavor=None):
        """By quota and resource, with each pod counted at its ancestors too."""
        sums = Counter()
        for pod in pods:
            levels = self.path(pod.quota) or ["outside"]
            for resource, amount in self.charge(pod, flavor).items():
                if amount:
                    for level in levels:
                        sums[level, resource] += amount
        return sums

    @cached_property
    def used(self):
        return self.sums(self.admitted)

    @cached_property
    def taken(self):
        return self.used + self.sums([*self.held, *self.pledged])

    @cached_property
    def demand(self):
        demand = Counter()
        # A moved pod, or its replacement, is counted already.
        to_come = (pod for pod in self.expected if pod.uid not in self.decided.replaces)
        for pod in (*self.pods, *to_come):
            is_extra = self._bearers.get(pod.uid) is False
            for resource, amount in (pod.charge if is_extra else self.charge(pod)).items():
                demand[pod.quota, resource] += amount
        return demand

    def asks(self, unit, flavor=None):
        sums = self.sums(unit, flavor)
        return {r: n for r in self.resources if (n := sums[unit[0].quota, r])}

    # Admission

    @cached_property
    def _keeps_any(self):
        return any(self.unlent(name, r) for name in self.quotas for r in self.resources)

    def _out_of_reach(self, name, resource, taken, own_path):
        if not self._keeps_any:
            tops = (name,) if name in self.quotas else self.children[name]
            return sum(taken[each, resource] for each in tops)
        below = self.children[name]
        amount = sum(self._out_of_reach(each, resource, taken, own_path) for each in below)
        if name in self.quotas:
            amount += taken[name, resource] - sum(taken[each, resource] for each in below)
        if name not in self.quotas or name in own_path:
            return amount
        return max(amount, self.kept(name, resource))

    def claimed(self, name, resource, used):
        """Its usage, and what the quotas under it keep idle."""
        return self._out_of_reach(name, resource, used, (name,))

    def levels_lack(self, unit, flavor, gone=()):
        """The resources of which some level has too little."""
        path, root = self.path(unit[0].quota), self.root_of(unit[0].quota)
        # A hold is counted on top of what its quota keeps.
        on_top = self.sums(self.gathering)
        taken, ignored = self.taken - self.sums(gone) - on_top, Counter()
        for (level, resource), amount in on_top.items():
            ignored[level, resource] -= amount
            if self.parent.get(level) == root:
                ignored[root, resource] -= amount
        for pod in self.overdue:
            levels = self.path(pod.quota)
            lends = levels and all(self.quotas[name].lend for name in levels)
            if lends and pod not in gone and not self.policy.guarantee_usage:
                its_root = self.root_of(pod.quota)
                ignored.update({(its_root, r): n for r, n in self.charge(pod).items()})
        return {
            resource
            for resource, amount in self.asks(unit, flavor).items()
            for level in (*path, root)
            if self._out_of_reach(level, resource, taken, path) + amount - ignored[level, resource]
            > self.limit(level, resource)
        }

    def needs_a_min(self, resource):
        """For a non-preemptible pod. A flavor does only if some min names it."""
        is_stated = any(resource in spec.min for spec in self.quotas.values())
        is_by_policy = any(resource in terms.min for terms in self.terms.values())
        return is_stated or is_by_policy or not resource.startswith(FLAVOR_PREFIX)

    def is_barred(self, unit, flavor):
        """Whether something other than room keeps it out: min, or a policy."""
        first, asks = unit[0], self.asks(unit, flavor)
        there = (*self.admitted, *self.held, *self.pledged)
        if not first.preemptible:
            pinned = self.sums(pod for pod in there if not pod.preemptible)
            bound = filter(self.needs_a_min, asks)
            if any(pinned[first.quota, r] + asks[r] > self.minimum(first.quota, r) for r in bound):
                return True
        for level, terms in zip(self.path(first.quota), self.terms_of(first.quota), strict=True):
            borrows = any(self.taken[level, r] + asks[r] > self.minimum(level, r) for r in asks)
            if terms.stop or (terms.stop_borrowing and borrows):
                return True
            for resource, most in terms.member_max.items():
                own = self.sums(p for p in there if p.labels.get("user") == first.labels["user"])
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
        """A role that has started stays in its flavor, and a new one joins its gang's."""
        if not (self.flavors and self.gpus(unit[0])):
            return [None]
        gang = self.gang_of(unit[0], held=True)
        of_its_role = [pod for pod in gang if pod.role == unit[0].role]
        started = set(map(self.flavor_of, of_its_role or gang))
        return sorted(started - {None}) or [flavor.name for flavor in self.flavors]

    def trespasses(self, pod, on_pool_of):
        """Whether it is of another tree, and on a node of that quota's pool or may land there."""
        is_pooled = self.root_of(on_pool_of) != ROOT and self.root_of(pod.quota) == ROOT
        nodes = [self.nodes.get(node) for each, node in self.on_nodes if each.uid == pod.uid]
        if not nodes:
            nodes = [node for node in self.nodes.values() if scheduler.selects(pod, node)]
        return is_pooled and any(node and "pool" in node.labels for node in nodes)

    def is_out_of_bounds(self, unit, seating):
        """Whether it would be in a pool that is not its own."""
        is_outsider = self.root_of(unit[0].quota) == ROOT and POOL in self.quotas
        return is_outsider and POOL_NODE in seating

    def replaced_by(self, pod):
        """An old replica that a Deployment's new pod may count as."""
        own = (p for p in self.admitted if pod.deployment and p.deployment == pod.deployment)
        return [p for p in own if p.owner != pod.owner and not self.is_leaving(p)][:1]

    def has_a_surge(self, quota):
        """Whether a new pod under one of its levels may still count as an old one."""
        young = (p for p in self.admitted if self.decided.released.get(p.uid, 0) + 600 > self.now)
        surges = (pod for pod in young if self.replaced_by(pod))
        return any(set(self.path(quota)) & set(self.path(pod.quota)) for pod in surges)

    def partners_of(self, pod):
        """By UID, the running pods that it must be near."""
        terms = pod.placement.peers.affinity if pod.placement.peers else ()
        running = (p for p in self.all_pods if p.stage is Stage.RUNNING and not p.grace_ends)
        return {p.uid for p in running if any(term.has(p.namespace, p.labels) for term in terms)}

    # Nodes

    def nodes_lack(self, unit, seating, gone=()):
        """By node, what it lacks for the pods, all alike, that are seated there."""
        lacks, first = {}, unit[0]
        if first.shared_claims and self.bears_its_claim(first):
            # It does not take over the devices of a user that is leaving.
            unit = [first._replace(shared_claims=(first.shared_claims[0]._replace(key="anew"),))]
        for node, count in Counter(seating).items():
            there = [pod for pod, on in self.on_nodes if on == node and pod not in gone]
            if short := scheduler.lacks(self.nodes[node], unit[:count], there):
                lacks[node] = short
        return lacks

    def is_closed(self, node, pod):
        """Whether its GPUs are kept for another quota's window."""
        quotas = {quota for quota, name in self.decided.window_nodes if name == node}
        is_bound = (self.gpus(pod) or pod.shared_claims) and pod.stage is Stage.GATED
        return bool(is_bound and quotas.difference(self.path(pod.quota)))

    def seatings(self, unit, flavor=None, gone=()):
        first = unit[0]
        nodes = [
            node.name
            for node in self.nodes.values()
            if flavor in (None, node.labels["model"]) and scheduler.selects(first, node)
            if not (self.is_closed(node.name, first) or self.nodes_lack(unit, [node.name], gone))
        ]
        in_one_rack = first.gang_spec and any(t.required for t in first.gang_spec.topologies)
        started = [pod.node for pod in self.gang_of(first) if pod.node and pod not in gone]
        unplaced = (pod for pod in self.gang_of(first) if not (pod.node or pod in (*gone, *unit)))
        selectors = (each for pod in unplaced for each in pod.placement.node_selector)
        sent_to = {each.values[0] for each in selectors if each.key == "rack"}
        for seating in combinations_with_replacement(nodes, len(unit)):
            racks = {self.nodes[n].labels["rack"] for n in (*seating, *started) if n in self.nodes}
            is_allowed = not (in_one_rack and len(racks | sent_to) > 1)
            has_room = is_allowed and not self.nodes_lack(unit, seating, gone)
            # Linked gangs have other labels, so it matters which pod has which seat.
            is_mixed = has_room and len({pod.gang for pod in unit}) > 1
            orders = dict.fromkeys(permutations(seating)) if is_mixed else [seating]
            if has_room and any(self._suits_its_peers(unit, each, gone) for each in orders):
                yield seating

    def _suits_its_peers(self, unit, seating, gone):
        if not any(pod.placement.peers for pod in (unit[0], *(p for p, _ in self.on_nodes))):
            return True
        placed = [(p, self.nodes[n]) for p, n in self.on_nodes if p not in gone and n in self.nodes]
        # A partner must do whether or not the pods that are on their way in, or out, are there.
        sure = [
            (p, n) for p, n in placed if p.node and not (self.is_leaving(p) or p in self.planned)
        ]
        seats = zip(unit, map(self.nodes.get, seating), strict=True)
        # The scheduler tries again, so pods that need partners can come after them.
        for pod, node in sorted(seats, key=lambda seat: _needs_another(seat[0])):
            if scheduler.is_repelled(pod, node, placed):
                return False
            if not all(scheduler.has_its_partners(pod, node, each) for each in (placed, sure)):
                return False
            placed.append((pod, node))
            sure.append((pod, node))
        return True

    def has_room(self, unit, flavor, gone=()):
        return not self.levels_lack(unit, flavor, gone) and any(self.seatings(unit, flavor, gone))

    # Gangs

    def gang_of(self, pod, *, held=False):
        pods = (*self.admitted, *(p for p in self.expected if held and p in self.held))
        return [p for p in pods if pod.gang and p.gang == pod.gang and p.grace_ends is None]

    def gangs_with(self, pod):
        """Its gang and, if both name each other, the other of the two."""
        named = pod.gang_spec.group if pod.gang_spec else ()
        is_mutual = f"{pod.namespace}/{pod.gang}" in named
        return [key.split("/")[1] for key in named] if is_mutual else [pod.gang]

    def unit_of(self, pod):
        """The pods that must start with it, or None if its gang lacks some."""
        if pod.gang is None:
            return [pod]
        gangs, unit = self.gangs_with(pod), []
        is_live = any(p.gang in gangs for p in self.admitted if not p.grace_ends)
        for gang in gangs:
            live = [p for p in self.admitted if p.gang == gang and p.grace_ends is None]
            done = sum(p.gang == gang and p.stage is Stage.SUCCEEDED for p in self.all_pods)
            gated = [p for p in self.pods if p.gang == gang and p not in self.admitted]
            gated += [p for p in self.expected if p.gang == gang and p not in self.held]
            lacking = max(pod.gang_spec.min_members - len(live) - done, 0)
            lacks_its_leader = pod.gang_spec.roles and not any(p.leader for p in gated)
            if (len(gated) < lacking or lacks_its_leader) and not is_live:
                return None
            unit += gated[:lacking]
        named = [key.split("/")[1] for key in pod.gang_spec.group]
        if not is_live and not all(any(p.gang == gang for p in self.all_pods) for gang in named):
            return None
        return unit or [pod]

    def _completes_its_gang(self, pod):
        """The gang, or one that it is linked to, runs, and it lacks its minimum."""
        if not pod.gang or not pod.gang_spec:
            return False
        live = [p for p in self.admitted if p != pod and not self.is_leaving(p)]
        is_short = sum(p.gang == pod.gang for p in live) < pod.gang_spec.min_members
        return is_short and any(p.gang in self.gangs_with(pod) for p in live)

    def is_ahead(self, other, pod):
        """Whether it may come before that pod in their quota's queue."""
        takes_turns = any(terms.members_by for terms in self.terms_of(pod.quota))
        is_first = other.uid in self.decided.winners or self._completes_its_gang(other)
        place = (-math.inf, 0) if takes_turns or is_first else self._place_of(other)
        is_ahead = (-other.priority, place) <= (-pod.priority, (-pod.queue_priority, pod.created))
        return other.quota == pod.quota and is_ahead

    def _place_of(self, pod):
        gang = [p for p in self.pods if pod.gang and p.gang in self.gangs_with(pod)]
        return -max(p.queue_priority for p in (pod, *gang)), pod.created


def _needs_another(pod):
    terms = pod.placement.peers.affinity if pod.placement.peers else ()
    return not all(term.has(pod.namespace, pod.labels) for term in terms)
