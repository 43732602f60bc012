"""One trace on one pool and on nodes: the time of each replay, and what it comes to.

    python -m benchmarks.on_nodes TRACE.csv QUOTAS.yaml NODES.yaml

Times are CPU time. Fixed quotas own their mins.
"""

import math
import sys

from benchmarks.engine import GPU, cpu_seconds
from benchmarks.report import Table, progress
from quotagate.cli.inputs.files import state_of_files
from quotagate.common.durations import format_duration
from quotagate.settings.model import Values
from quotagate.simulation.study.fixed import fixed_at_min
from quotagate.simulation.study.hardware import Hardware
from quotagate.simulation.study.measures import measure
from quotagate.simulation.study.replay import Replay, Scenario
from quotagate.simulation.trace.reading import Vocabulary, read_trace

_HEADER = ("", "Replay", "Ratio", "Mean wait", "p95 wait", "Worst", "Unfinished", "GPU-hours lost")


def compare(trace_file: str, quota_file: str, node_file: str) -> Table:
    state, _ = state_of_files([quota_file, node_file], Values())
    trace, nodes = read_trace(trace_file, Vocabulary(), progress), state.engine.nodes
    capacity = {r: sum(node.allocatable[r] for node in nodes) for r in trace.resources}
    pool = Scenario(
        [quota.spec for quota in state.quotas.index], state.policy._replace(capacity=capacity)
    )
    packed = pool._replace(hardware=Hardware(nodes, list(state.flavors.by_name.values())))
    scenarios = {
        "Elastic, one pool": pool,
        "Fixed": fixed_at_min(packed),
        "Elastic": packed,
        "Elastic, --pack none": packed._replace(policy=packed.policy._replace(pack=())),
    }
    rows, base = [], None
    for title, scenario in scenarios.items():
        played = Replay(trace, scenario)
        seconds = cpu_seconds(lambda played=played: list(played.run()))
        base = base or seconds
        total = measure(played, capacity).total
        finite = [wait for wait in total.waits if wait < math.inf]
        waits = (sum(finite) / len(finite), total.wait("p95"), finite[-1])
        lost = total.lost_hours[GPU] / total.resource_hours[GPU]
        shown = [format_duration(round(wait)) if wait < math.inf else "never" for wait in waits]
        times = f"{seconds:.1f} s", f"{seconds / base:.1f}"
        rows.append((title, *times, *shown, str(total.never_finished), f"{lost:.1%}"))
        progress(" | ".join(rows[-1]))
    return Table(f"{len(trace.rows):,} pods on {len(nodes):,} nodes", _HEADER, rows)


if __name__ == "__main__":
    print(compare(*sys.argv[1:]))
