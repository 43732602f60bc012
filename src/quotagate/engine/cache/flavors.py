"""Flavors: which nodes have which, and which of them a pod accepts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from quotagate.engine.cache.node_groups import NodeGroups
from quotagate.engine.cache.nodes import Nodes, NodeSet
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amount, Amounts, add_to
from quotagate.engine.model.autoscaling import INSTANCE_TYPE
from quotagate.engine.model.objects import Flavor, Node
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import Placement, Requirement, Selector


class Choice(NamedTuple):
    """One flavor of a resource or, with None, the nodes that have the resource in no flavor."""

    flavor: Flavor | None
    nodes: NodeSet
    # What a release must require, and the nodes that meet that and yet have another flavor.
    require: Selector
    strays: NodeSet = 0


class Flavors:
    def __init__(self, nodes: Nodes, groups: NodeGroups, policy: Policy) -> None:
        self.by_name: dict[str, Flavor] = {}
        # The flavors of each resource, by name. Where they overlap, a node has the first.
        self.by_resource: dict[str, list[Flavor]] = {}
        self._nodes, self._groups = nodes, groups
        self._policy = policy
        self._present: dict[str, Amount] = {}
        self._choices: dict[str, list[Choice]] = {}
        # By key: the instance types that its nodes have had, also of those that have gone.
        self._instance_types: dict[str, set[str]] = {}
        # By key: how many quotas and policies have a min of it.
        self._guarantees: Counter[str] = Counter()

    def change_guarantees(self, old: Iterable[str], new: Iterable[str]) -> bool:
        """Given the resources of one min. Returns whether other flavors now need a min."""
        before = set(self._guarantees)
        self._guarantees += Counter(key for key in new if key.startswith(FLAVOR_PREFIX))
        self._guarantees -= Counter(key for key in old if key.startswith(FLAVOR_PREFIX))
        return before != self._guarantees.keys()

    def needs_no_min(self, resource: str) -> bool:
        """A flavor that no min names is never taken back, so any pod may stay on it."""
        return resource.startswith(FLAVOR_PREFIX) and resource not in self._guarantees

    def change(self, name: str, flavor: Flavor | None) -> None:
        if old := self.by_name.pop(name, None):
            self._instance_types.pop(old.key, None)
        self.by_name.update({name: flavor} if flavor else {})
        self.by_resource, self._present, self._choices = {}, {}, {}
        for _, each in sorted(self.by_name.items()):
            self.by_resource.setdefault(each.resource, []).append(each)
        for info in self._nodes.by_name.values():
            self.count(info.node, 1)

    def count(self, node: Node | None, sign: int) -> None:
        self._choices.clear()
        if node is not None:
            amounts = node.counted_capacity
            for flavor in self.on(node, amounts):
                present = self._present.get(flavor.key, 0)
                self._present[flavor.key] = present + sign * amounts[flavor.resource]
                if INSTANCE_TYPE in node.labels:
                    self._instance_types.setdefault(flavor.key, set()).add(
                        node.labels[INSTANCE_TYPE]
                    )

    def on(self, node: Node, amounts: Amounts) -> tuple[Flavor, ...]:
        """The node's flavor of each of these resources that has one."""
        return self._having(node.labels, amounts)

    def by_instance_type(self, flavor: Flavor, known: Selector) -> Selector | None:
        """Picks out its nodes with only `known` of its labels, if their instance types do."""
        types = tuple(sorted(self._instance_types.get(flavor.key, ())))
        selector = (*known, Requirement(INSTANCE_TYPE, "In", types))
        others = self._nodes.having(flavor.resource) & ~self.nodes_of(flavor)
        is_shared = any(
            not self._instance_types.get(other.key, set()).isdisjoint(types)
            and all(r.accepts(v) for r in known for k, v in other.node_labels if k == r.key)
            for other in self.by_resource[flavor.resource]
            if other != flavor
        )
        return (
            selector
            if types and not (is_shared or others & self._nodes.selected(selector))
            else None
        )

    def headroom(self, flavor: Flavor) -> Amount:
        """How much of it an autoscaler can still add."""
        if flavor.capacity is not None:
            return max(flavor.capacity - self._present.get(flavor.key, 0), 0)
        if (declared := self._policy.capacity.get(flavor.resource)) is not None:
            return max(declared - self._nodes.capacity.get(flavor.resource, 0), 0)
        return self._groups.room(self._groups.that_may_have(flavor), flavor.resource)

    def capacity(self) -> dict[str, Amount]:
        """The nodes' total, with each flavor's, and with what autoscalers can add."""
        total = dict(self._nodes.capacity)
        for flavor in self.by_name.values():
            headroom = self.headroom(flavor)
            total[flavor.key] = self._present.get(flavor.key, 0) + headroom
            if flavor.capacity is not None:
                total[flavor.resource] = total.get(flavor.resource, 0) + headroom
        if self._groups.all:
            add_to(total, self._groups.undeclared(self._groups.all, self.by_name.values()))
        return total

    def accepted(self, resource: str, placement: Placement, allowed: NodeSet) -> list[Choice]:
        """Cheapest first, with the nodes that have no flavor last."""
        return [
            choice
            for choice in self._all(resource)
            if choice.nodes & allowed or self._could_come(resource, choice, placement)
        ]

    def required_by(self, placement: Placement, amounts: Amounts) -> tuple[Flavor, ...]:
        """Those that a release has written into the pod's selector, whatever nodes there are."""
        selector = (each for each in placement.node_selector if each.operator == "In")
        return self._having({r.key: r.values[0] for r in selector if len(r.values) == 1}, amounts)

    def _having(self, labels: Mapping[str, str], amounts: Amounts) -> tuple[Flavor, ...]:
        found = (
            next((f for f in flavors if all(labels.get(k) == v for k, v in f.node_labels)), 0)
            for resource, flavors in self.by_resource.items()
            if amounts.get(resource)
        )
        return tuple(flavor for flavor in found if isinstance(flavor, Flavor))

    def nodes_of(self, flavor: Flavor) -> NodeSet:
        return next((each.nodes for each in self._all(flavor.resource) if each.flavor == flavor), 0)

    def unflavored(self, resource: str) -> Choice:
        return self._all(resource)[-1]

    def _all(self, resource: str) -> list[Choice]:
        if resource not in self._choices:
            self._choices[resource] = self._divide(resource)
        return self._choices[resource]

    def _could_come(self, resource: str, choice: Choice, placement: Placement) -> bool:
        """For a flavor with no node for the pod yet: whether one that is added would suit it."""
        flavor = choice.flavor
        if flavor is None:
            groups = self._groups.with_none_of(self.by_resource[resource], resource)
            return any(group.suits(placement, ()) for group in groups)
        has_a_group = any(g.suits(placement, ()) for g in self._groups.that_may_have(flavor))
        if (choice.nodes and not has_a_group) or not self.headroom(flavor):
            return False
        return _admits(placement, dict(flavor.node_labels)) and not self._wants_another_type(
            flavor, placement
        )

    def _wants_another_type(self, flavor: Flavor, placement: Placement) -> bool:
        """It selects an instance type that another flavor has had, and none of this one's."""

        def admits_one_of(each: Flavor) -> bool:
            types = self._instance_types.get(each.key, ())
            return any(_admits(placement, {INSTANCE_TYPE: name}) for name in types)

        is_choosy = not _admits(placement, {INSTANCE_TYPE: ""})
        others = self.by_resource[flavor.resource]
        return is_choosy and not admits_one_of(flavor) and any(map(admits_one_of, others))

    def _divide(self, resource: str) -> list[Choice]:
        nodes, choices = self._nodes, []
        rest = nodes.having(resource)
        taken = 0
        for flavor in self.by_resource[resource]:
            require = flavor.selector
            labelled = nodes.selected(require)
            choices.append(Choice(flavor, labelled & rest, require, labelled & taken))
            taken |= labelled & rest
            rest &= ~labelled
        # To keep off a flavor, rule out the one of its labels that the fewest other nodes have.
        telling = [
            min(choice.require, key=lambda r: (nodes.selected((r,)) & rest).bit_count())
            for choice in choices
            if choice.require
        ]
        others = tuple(requirement._replace(operator="NotIn") for requirement in telling)
        choices.sort(key=lambda choice: choice.flavor.cost if choice.flavor else 0)
        return [*choices, Choice(None, rest & nodes.selected(others), others)]


def _admits(placement: Placement, labels: Mapping[str, str]) -> bool:
    """Whether a node with these labels could suit it, whatever its other labels are."""
    return any(
        all(r.accepts(labels[r.key]) for r in placement.node_selector + term if r.key in labels)
        for term in placement.affinity or [()]
    )


def with_flavors(amounts: Amounts, flavors: tuple[Flavor, ...]) -> Amounts:
    if not flavors:
        return amounts
    return {**amounts, **{flavor.key: amounts.get(flavor.resource, 0) for flavor in flavors}}
