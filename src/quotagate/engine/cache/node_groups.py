"""The node groups that autoscalers may grow, and what they add to the capacity."""

from collections.abc import Collection, Iterable, Iterator

from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.autoscaling import UNBOUNDED, NodeGroup
from quotagate.engine.model.objects import RESERVED_QUOTAS, Flavor, QuotaSpec
from quotagate.engine.model.policy import Policy


class NodeGroups:
    def __init__(self, policy: Policy) -> None:
        self.all: tuple[NodeGroup, ...] = ()
        # Whether gangs can ask for their nodes with a request.
        self.takes_requests = False
        self._policy = policy
        # The sum over the top-level quotas.
        self._maxes: dict[str, Amount] = {}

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
        return (group for group in supplying if group.may_have(flavor.selector))

    def with_none_of(self, flavors: Collection[Flavor], resource: str) -> Iterator[NodeGroup]:
        supplying = (group for group in self.all if resource in group.room)
        return (g for g in supplying if not any(g.may_have(each.selector) for each in flavors))

    def undeclared(
        self, groups: Collection[NodeGroup], flavors: Collection[Flavor]
    ) -> dict[str, Amount]:
        """What they add. A capacity that is declared, for the cluster or their flavors, wins."""

        def is_declared(group: NodeGroup, resource: str) -> bool:
            own = [f for f in flavors if f.resource == resource and group.may_have(f.selector)]
            return bool(own) and all(flavor.capacity is not None for flavor in own)

        resources = {r for group in groups for r in group.room} - self._policy.capacity.keys()
        return {
            resource: self.room((g for g in groups if not is_declared(g, resource)), resource)
            for resource in sorted(resources)
        }
