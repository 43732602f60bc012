"""Checking a trace against the nodes, the capacity and the quotas that it is replayed on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import click

from quotagate.api.flavors.flavor import has_labels
from quotagate.api.gpus.pods import cards_in_slices
from quotagate.api.gpus.table import GPU
from quotagate.cli.render.output import warn
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amounts, format_amounts
from quotagate.engine.model.objects import RESERVED_QUOTAS, Node, QuotaSpec
from quotagate.engine.model.policy import AUTO
from quotagate.engine.model.selectors import CORDON
from quotagate.engine.model.wording import some_of
from quotagate.simulation.study.autoscaler import growing
from quotagate.simulation.study.hardware import ONE_POOL, Hardware
from quotagate.simulation.study.search import WaitTarget
from quotagate.simulation.trace.demand import peak
from quotagate.simulation.trace.rows import Trace
from quotagate.state.cluster import ClusterState


def hardware_of(node_files: Sequence[str], state: ClusterState, trace: Trace) -> Hardware:
    if not node_files:
        if state.flavors.by_name or set(state.policy.pack) - {AUTO}:
            warn("flavors and --pack have no effect without --nodes")
        if any(row.topology or row.placement.node_selector for row in trace.rows):
            warn("the trace's node selectors and topology have no effect without --nodes")
        return ONE_POOL
    if not (nodes := state.engine.nodes):
        raise InputError(f"--nodes: there is no Node in {', '.join(node_files)}")
    _check_packed(state.policy.pack, trace)
    pools, usable = state.profiles.profiles(), []
    closed = defaultdict(list)
    for node in nodes:
        if cause := _closed_by(node, trace, has_pools=bool(pools)):
            closed[cause].append(node.name)
        else:
            usable.append(node)
    for cause, names in closed.items():
        warn(f"--nodes: left out {len(names):,} that {cause}: {some_of(names)}")
    if not usable:
        raise InputError(f"--nodes: no node can take a pod, since they {' or '.join(closed)}")
    return Hardware(usable, list(state.flavors.by_name.values()), pools)


def with_autoscaler(hardware: Hardware, delay: float) -> Hardware:
    flavors = list(hardware.flavors)
    grown = {each.flavor for each in growing(flavors, list(hardware.nodes))}
    for flavor in flavors:
        if flavor.capacity is not None and flavor not in grown:
            raise InputError(f"flavor {flavor.name} has no node to copy: give one in --nodes")
    if not grown:
        raise InputError("nothing would grow: give --nodes, with a Flavor that has spec.capacity")
    return hardware._replace(node_delay=delay)


def nodes_to_come(hardware: Hardware) -> Iterator[Node]:
    """As one node for each flavor that grows."""
    flavors = [] if hardware.node_delay is None else list(hardware.flavors)
    for each in growing(flavors, list(hardware.nodes)):
        more = max(each.most_nodes - sum(has_labels(n, each.flavor) for n in hardware.nodes), 0)
        yield Node(each.flavor.name, {r: n * more for r, n in each.like.counted_capacity.items()})


def _closed_by(node: Node, trace: Trace, *, has_pools: bool) -> str | None:
    """Why no pod of a trace could run there. Those of a pool are given its tolerations."""
    if CORDON in node.taints:
        return "are cordoned"
    if not node.usable:
        return "are not ready"
    for taint in node.taints:
        if not (has_pools or taint.effect == "PreferNoSchedule" or taint.key in trace.resources):
            return f"have the taint {taint.key}"
    return None


def _check_packed(packed: Sequence[str], trace: Trace) -> None:
    if packed and {AUTO, *trace.resources}.isdisjoint(packed):
        asked = ", ".join(trace.resources)
        raise InputError(f"--pack: no pod asks for {quoted(packed[0])}; the trace has {asked}")


def check_varied(varied: Sequence[str], trace: Trace, target: WaitTarget | None) -> None:
    if varied and target is None:
        raise click.UsageError("--vary needs --wait-target")
    for name in sorted(set(varied).difference(trace.resources)):
        hint = did_you_mean(name, trace.resources)
        raise InputError(f"--vary: the trace has no column {quoted(name)}{hint}")


def capacity_for(trace: Trace, declared: Amounts) -> Amounts:
    peaks = peak(trace.rows, [name for name in trace.resources if name not in declared])
    if peaks:
        warn(f"no --capacity for these, so the trace's peak is used: {format_amounts(peaks)}")
    return {name: declared.get(name, peaks.get(name, 0)) for name in trace.resources}


def warn_of_unused(trace: Trace, quotas: Sequence[QuotaSpec], capacity: Amounts) -> None:
    limited = {r for spec in quotas if spec.name not in RESERVED_QUOTAS for r in spec.max}
    limited = {name for name in limited if not name.startswith(FLAVOR_PREFIX)}
    if unasked := sorted((limited | capacity.keys()).difference(trace.resources)):
        warn(f"the trace has no column for {', '.join(unasked)}, so no pod asks for any")
    slices = {name for name in trace.resources if GPU in limited and cards_in_slices({name: 1})}
    if unlimited := sorted(set(trace.resources) - limited - slices):
        warn(f"no quota's max names {', '.join(unlimited)}, so no pod waits for any")
