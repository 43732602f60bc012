"""Nodes that have been cordoned or not ready for long. What is idle on them is no capacity."""

from collections.abc import Iterator

from quotagate.engine.cache.flavors import Flavors, with_flavors
from quotagate.engine.cache.node_groups import NodeGroups
from quotagate.engine.cache.nodes import NodeInfo, Nodes
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cache.tree import Tree
from quotagate.engine.model.amounts import Amount, Amounts, add_to, total
from quotagate.engine.model.objects import Node
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import selects


class Outages:
    def __init__(self, policy: Policy, nodes: Nodes, groups: NodeGroups) -> None:
        self._policy, self._nodes, self._groups = policy, nodes, groups
        # By name: what is idle on each node that is out.
        self.out: dict[str, Amounts] = {}
        # Nodes that were drained and then deleted, as in an upgrade. Each counts until another
        # like it has come, or its grace is over.
        self.being_replaced: dict[str, Node] = {}
        self.timers: Timers[str] = Timers()
        # Cordoned or not ready, for however long.
        self.unavailable: set[str] = set()

    def change(self, name: str, old: Node | None, new: Node | None, now: float) -> None:
        self.out.pop(name, None)
        self.being_replaced.pop(name, None)
        if new and not old:
            alike = (
                n for n, node in self.being_replaced.items() if node.allocatable == new.allocatable
            )
            self.being_replaced.pop(next(alike, name), None)
        self.unavailable.discard(name)
        if new and new.unavailable_since is not None:
            self.unavailable.add(name)
        node = new or old
        since = node.unavailable_since if node else None
        ends = None if since is None else since + self._policy.node_grace
        is_over = ends is not None and ends <= now
        self.timers.set(name, None if is_over else ends)
        if is_over and new:
            self.out[name] = _idle_on(self._nodes.by_name[name])
        elif ends is not None and not is_over and old and not new and self._policy.check_nodes:
            self.being_replaced[name] = old

    def follow_clock(self, now: float) -> bool:
        """Returns whether the capacity has changed."""
        names = list(self.timers.due(now))
        for name in names:
            info = self._nodes.by_name.get(name)
            if not self.being_replaced.pop(name, None) and info and info.node:
                self.out[name] = _idle_on(info)
        return bool(names)

    def follow_pods(self, name: str) -> bool:
        """After a change to a pod on a node that is out. Returns the same."""
        before, self.out[name] = self.out[name], _idle_on(self._nodes.by_name[name])
        return before != self.out[name]

    def set_capacity(self, tree: Tree, flavors: Flavors) -> None:
        capacity = flavors.capacity()
        by_pool: dict[str, dict[str, Amount]] = {name: {} for name in tree.pools}
        for node, amounts, sign in self._corrections():
            add_to(capacity, with_flavors(amounts, flavors.on(node, amounts)), sign)
            for name, pool in tree.pools.items():
                if pool.pool_nodes is not None and selects(pool.pool_nodes, node.labels):
                    add_to(by_pool[name], amounts, sign)
        for name, pool in tree.pools.items() if self._groups.all else ():
            if (selector := pool.pool_nodes) is not None:
                groups = [group for group in self._groups.all if group.can_meet(selector)]
                room = self._groups.undeclared(groups, ())
                add_to(
                    by_pool[name], {r: n for r, n in room.items() if r not in pool.pool_grows_to}
                )
        tree.set_node_total(capacity, by_pool)

    def _corrections(self) -> Iterator[tuple[Node, Amounts, int]]:
        """What to add to the nodes' total, how many times, and the node that it is of."""
        for name, idle in self.out.items():
            if node := self._nodes.by_name[name].node:
                yield node, idle, -1
        for node in self.being_replaced.values():
            yield node, node.counted_capacity, 1


def _idle_on(info: NodeInfo) -> Amounts:
    assert info.node is not None
    used = total(r.pod.charge for r in info.pods if r.is_admitted and r.pod.node)
    return {r: max(amount - used.get(r, 0), 0) for r, amount in info.node.counted_capacity.items()}
