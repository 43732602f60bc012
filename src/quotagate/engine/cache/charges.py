"""What one pod is charged: its own size, any growth that it was promised, claims and flavors."""

from collections.abc import Callable

from quotagate.engine.cache.flavors import Flavors, with_flavors
from quotagate.engine.cache.nodes import Nodes, NodeSet
from quotagate.engine.cache.pods import PodRecord, charge_with
from quotagate.engine.model.amounts import larger


def set_amounts(
    record: PodRecord, flavors: Flavors, nodes: Nodes, allowed_nodes: Callable[[PodRecord], NodeSet]
) -> None:
    """A pod on a node is charged that node's flavors, and any other the ones chosen for it."""
    pod = record.pod
    amounts = pod.charge
    if record.promised and record.promised[0] is not amounts:
        amounts = larger(amounts, record.promised[0])
    if record.borne:
        amounts = charge_with(pod._replace(charge=amounts), record.borne)
    if flavors.by_name and (pod.requests or record.borne):
        info = nodes.by_name.get(pod.node or "")
        if info and info.node:
            record.flavors = flavors.on(info.node, amounts)
        elif not record.flavors and (record.borne or not _has_chosen(record)):
            allowed = allowed_nodes(record)
            wanted = filter(amounts.get, flavors.by_resource)
            first = (flavors.accepted(r, pod.placement, allowed)[:1] for r in wanted)
            record.flavors = tuple(c.flavor for each in first for c in each if c.flavor)
            if record.is_admitted and not record.flavors:
                record.flavors = flavors.required_by(pod.placement, amounts)
    record.amounts = with_flavors(amounts, record.flavors)


def _has_chosen(record: PodRecord) -> bool:
    """Its flavors, be they none. A claim that passes to it afterwards still needs one."""
    return bool(any(record.start or ()) or record.nomination or record.pod.node)
