"""The nodes that a trace is replayed on."""

from collections.abc import Sequence
from typing import NamedTuple

from quotagate.api.gpus.pods import cards_in_slices
from quotagate.api.gpus.table import GPU
from quotagate.api.pools.profile import Profile
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import total
from quotagate.engine.model.objects import Flavor, Node
from quotagate.engine.model.policy import AUTO
from quotagate.engine.model.selectors import Toleration
from quotagate.simulation.trace.rows import Row, Trace


class Hardware(NamedTuple):
    """With no nodes, the capacity is one pool that nothing fragments."""

    nodes: Sequence[Node] = ()
    flavors: Sequence[Flavor] = ()
    pools: Sequence[Profile] = ()
    # If set, flavors grow to their capacity, and a node takes this long to arrive.
    node_delay: float | None = None

    def describe(self, packed: Sequence[str], trace: Trace) -> str:
        if not self.nodes:
            return "The capacity is one pool, with no nodes to fragment it."
        packed = [name for name in packed if name in (AUTO, *trace.resources)]
        names = ", ".join("the devices that quotas name" if r == AUTO else r for r in packed)
        how = f"packed by {names}" if packed else "spread as kube-scheduler does"
        at_first = "" if self.node_delay is None else " at first, and on those that are added"
        return f"Pods are placed on {len(self.nodes):,} nodes{at_first}, {how}."

    def check(self, trace: Trace) -> None:
        """Raises InputError if no pod of some kind could ever be placed."""
        present = total(node.allocatable for node in self.nodes)
        if missing := [name for name in trace.resources if not present.get(name)]:
            raise InputError(f"the trace asks for {', '.join(missing)}, and no node lists any")


def tolerating_devices(trace: Trace, nodes: Sequence[Node]) -> Trace:
    """A pod tolerates the taint that is named for a resource that it asks for, as GPU pods do."""
    tainted = {taint.key for node in nodes for taint in node.taints}.intersection(trace.resources)

    def tolerating(row: Row) -> Row:
        tolerations = (
            Toleration(name, "Exists") for name in sorted(tainted) if name in row.requests
        )
        return row._replace(placement=row.placement._replace(tolerations=tuple(tolerations)))

    return trace._replace(rows=list(map(tolerating, trace.rows))) if tainted else trace


def counting_slices(trace: Trace) -> Trace:
    """With a row's MIG slices in its GPUs too, which is how quotas count them."""
    if not cards_in_slices(dict.fromkeys(trace.resources, 1)):
        return trace

    def counted(row: Row) -> Row:
        return row._replace(requests=total([row.requests, {GPU: cards_in_slices(row.requests)}]))

    return Trace(list(map(counted, trace.rows)), tuple(dict.fromkeys((GPU, *trace.resources))))


ONE_POOL = Hardware()
