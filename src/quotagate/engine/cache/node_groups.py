"""The node groups that autoscalers may grow, and what they add to the capacity."""

from collections.abc import Collection, Iterable, Iterator

from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.autoscaling import UNBOUNDED, Labels, NodeGroup
from quotagate.engine.model.objects import RESERVED_QUOTAS, Flavor, QuotaSpec
from quotagate.engine.model.policy import Policy


class NodeGroups:
    def __init__(self, policy: Policy) -> None:
        self.all: tuple[NodeGroup, ...] = ()
        # Whether gangs can ask for their nodes with a request.
        self.takes_requests = False
        self._policy = policy
        # By group: its labels, and which flavors those allow. Its room changes far more often.
        self._flavors: dict[str, tuple[Labels, dict[Flavor, bool]]] = {}
        # The sum over the top-level quotas.
        self._maxes: dict[str, Amount] = {}

    def set(self, groups: tuple[NodeGroup, ...]) -> None:
        self.all, before, self._flavors = groups, self._flavors, {}
        for group in groups:
            known = before.get(group.name)
            is_same = known and (known[0] is group.labels or known[0] == group.labels)
            self._flavors[group.name] = known if known and is_same else (group.labels, {})

    def may_have(self, group: NodeGroup, flavor: Flavor) -> bool:
        known = self._flavors[group.name][1]
        if flavor not in known:
            known[flavor] = group.may_have(flavor.selector)
        return known[flavor]

    def count(self, spec: QuotaSpec | None, sign: int) -> bool:
        """Returns whether that may have changed the capacity."""
        if spec is None or spec.parent or spec.name in RESERVED_QUOTAS:
            return False
        add_to(self._maxes, spec.max, sign)
        return any(UNBOUNDED in group.room.values() for group in self.all)

    def room(self, groups: Iterable[NodeGroup], resource: str) -> Amount:
        amount = sum(group.room.get(resource, 0) for group in groups)
        return amount if amount < UNBOUNDED else min(self._maxes.get(resource, 0), UNBOUNDED)

    def that_may_have(self, flavor: Flavor) -> Iterator[NodeGroup]:
        supplying = (group for group in self.all if flavor.resource in group.room)
        return (group for group in supplying if self.may_have(group, flavor))

    def with_none_of(self, flavors: Collection[Flavor], resource: str) -> Iterator[NodeGroup]:
        supplying = (group for group in self.all if resource in group.room)
        return (g for g in supplying if not any(self.may_have(g, each) for each in flavors))

    def undeclared(
        self, groups: Collection[NodeGroup], flavors: Collection[Flavor]
    ) -> dict[str, Amount]:
        """What they add. A capacity that is declared, for the cluster or their flavors, wins."""

        declared = {flavor.resource for flavor in flavors if flavor.capacity is not None}

        def is_declared(group: NodeGroup, resource: str) -> bool:
            if resource not in declared:
                return False
            own = [f for f in flavors if f.resource == resource and self.may_have(group, f)]
            return bool(own) and all(flavor.capacity is not None for flavor in own)

        resources = {r for group in groups for r in group.room} - self._policy.capacity.keys()
        return {
            resource: self.room((g for g in groups if not is_declared(g, resource)), resource)
            for resource in sorted(resources)
        }
