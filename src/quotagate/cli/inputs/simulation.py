"""Checking a trace against the nodes, the capacity and the quotas that it is replayed on."""

from collections.abc import Sequence

import click

from quotagate.cli.render.output import warn
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amounts, format_amounts
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec
from quotagate.engine.model.policy import AUTO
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
    return Hardware(nodes, list(state.flavors.by_name.values()), state.profiles.profiles())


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
    if unlimited := sorted(set(trace.resources) - limited):
        warn(f"no quota's max names {', '.join(unlimited)}, so no pod waits for any")
