"""The nodes that a trace is replayed on."""

from collections.abc import Sequence
from typing import NamedTuple

from quotagate.api.pools.profile import Profile
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import total
from quotagate.engine.model.objects import Flavor, Node
from quotagate.engine.model.policy import AUTO
from quotagate.simulation.trace.rows import Trace


class Hardware(NamedTuple):
    """With no nodes, the capacity is one pool that nothing fragments."""

    nodes: Sequence[Node] = ()
    flavors: Sequence[Flavor] = ()
    pools: Sequence[Profile] = ()

    def describe(self, packed: Sequence[str]) -> str:
        if not self.nodes:
            return "The capacity is one pool, with no nodes to fragment it."
        names = ", ".join("the devices that quotas name" if r == AUTO else r for r in packed)
        how = f"packed by {names}" if packed else "spread as kube-scheduler does"
        return f"Pods are placed on {len(self.nodes):,} nodes, {how}."

    def check(self, trace: Trace) -> None:
        """Raises InputError if no pod of some kind could ever be placed."""
        present = total(node.allocatable for node in self.nodes)
        if missing := [name for name in trace.resources if not present.get(name)]:
            raise InputError(f"the trace asks for {', '.join(missing)}, and no node lists any")


ONE_POOL = Hardware()
