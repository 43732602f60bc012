"""An autoscaler for a replay. Each flavor with a capacity grows by copies of its first node."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from quotagate.api.flavors.flavor import has_labels
from quotagate.engine.model.objects import Flavor, Node
from quotagate.engine.model.selectors import HOSTNAME
from quotagate.simulation.cluster import SimulatedCluster
from quotagate.simulation.scheduler import Scheduler

# cluster-autoscaler's default.
_UNNEEDED_SECONDS = 600


class Growing(NamedTuple):
    flavor: Flavor
    like: Node

    @property
    def most_nodes(self) -> int:
        return int((self.flavor.capacity or 0) // self.like.counted_capacity[self.flavor.resource])


def growing(flavors: list[Flavor], nodes: list[Node]) -> Iterator[Growing]:
    """Those that have a capacity, and a node to copy."""
    for flavor in (each for each in flavors if each.capacity is not None):
        own = (
            n for n in nodes if has_labels(n, flavor) and n.counted_capacity.get(flavor.resource)
        )
        if like := next(own, None):
            yield Growing(flavor, like)


class Autoscaler:
    def __init__(self, cluster: SimulatedCluster, delay: float) -> None:
        self._cluster, self._delay = cluster, delay
        nodes, flavors = cluster.engine.nodes, sorted(cluster.engine.flavors.values(), key=_cost)
        self._growing = list(growing(flavors, nodes))
        # By node: its flavor, and since when it is paid for. Ordered ones are among them.
        self._paid = {
            node.name: (each.flavor.name, cluster.now)
            for each in self._growing
            for node in nodes
            if has_labels(node, each.flavor)
        }
        self._ordered: dict[str, tuple[float, Node]] = {}
        self._empty_since: dict[str, float] = {}
        self._spells: list[tuple[str, float, float]] = []
        self._numbers = count(1)

    @property
    def due(self) -> float:
        """When a node next arrives or goes."""
        arrives = min((time for time, _ in self._ordered.values()), default=math.inf)
        return min(arrives, min(self._empty_since.values(), default=math.inf) + _UNNEEDED_SECONDS)

    def follow_clock(self) -> None:
        cluster = self._cluster
        for name in [name for name, (time, _) in self._ordered.items() if time <= cluster.now]:
            cluster.set_node(self._ordered.pop(name)[1])
        for name, since in list(self._empty_since.items()):
            if since + _UNNEEDED_SECONDS <= cluster.now:
                del self._empty_since[name]
                self._spells.append((*self._paid.pop(name), cluster.now))
                cluster.remove_node(name)

    def act(self) -> None:
        """Once the cluster has settled."""
        cluster = self._cluster
        empty = (cluster.empty_nodes() - cluster.engine.held_nodes()) & self._paid.keys()
        self._empty_since = {
            name: self._empty_since.get(name, cluster.now) for name in sorted(empty)
        }
        coming = Scheduler(node for _, node in self._ordered.values())
        sizes = Counter(flavor for flavor, _ in self._paid.values())
        for release in cluster.unplaced.values():
            with_room = (
                each for each in self._growing if sizes[each.flavor.name] < each.most_nodes
            )
            if not coming.node_for(release):
                copies = ((each.flavor.name, self._copy(each)) for each in with_room)
                suitable = (copy for copy in copies if Scheduler([copy[1]]).node_for(release))
                for flavor, node in filter(None, [next(suitable, None)]):
                    self._ordered[node.name] = (cluster.now + self._delay, node)
                    self._paid[node.name] = (flavor, cluster.now)
                    sizes[flavor] += 1
                    coming.set_node(node)
            if name := coming.node_for(release):
                coming.add(release.pod._replace(node=name))

    def node_hours(self, until: float) -> dict[str, float]:
        """By flavor, from each node's order to its removal."""
        hours = dict.fromkeys((each.flavor.name for each in self._growing), 0.0)
        for flavor, since, end in (
            *self._spells,
            *((*each, until) for each in self._paid.values()),
        ):
            hours[flavor] += max(min(end, until) - since, 0) / 3600
        return hours

    def _copy(self, of: Growing) -> Node:
        name = f"{of.flavor.name} {next(self._numbers)}"
        return of.like._replace(name=name, labels={**of.like.labels, HOSTNAME: name})


def _cost(flavor: Flavor) -> tuple[float, str]:
    return flavor.cost, flavor.name
