"""What fairness over time and backfill each change for one trace.

    python -m benchmarks.policies_on_a_trace TRACE.csv QUOTAS.yaml [NODES.yaml]

Without nodes, the capacity is the sum of the mins. For backfill each pod states a limit of twice
its real duration, rounded up to a whole hour, which is how people guess.
"""

import math
import statistics
import sys

from benchmarks.engine import GPU
from benchmarks.report import Table, progress
from quotagate.cli.inputs.files import state_of_files
from quotagate.engine.model.amounts import total
from quotagate.settings.model import Values
from quotagate.simulation.study.hardware import Hardware
from quotagate.simulation.study.measures import measure
from quotagate.simulation.study.replay import Scenario, replay
from quotagate.simulation.trace.reading import Vocabulary, read_trace

HOUR = 3600
_HEADER = ("", "Mean wait", "p95", "Worst", "Worst team's mean", "Evictions", "GPU-hours lost")


def compare(trace_file: str, *files: str) -> Table:
    state, _ = state_of_files(files, Values())
    trace, quotas = (
        read_trace(trace_file, Vocabulary(), progress),
        [quota.spec for quota in state.quotas.index],
    )
    capacity = total(spec.min for spec in quotas if spec.parent is None)
    plain = Scenario(quotas, state.policy._replace(capacity=capacity), Hardware(state.engine.nodes))
    fair = plain._replace(policy=plain.policy._replace(usage_half_life=168 * HOUR))
    limits = [r._replace(max_run_time=math.ceil(2 * r.duration / HOUR) * HOUR) for r in trace.rows]
    rows = []
    for title, given, scenario in (
        ("Neither", trace, plain),
        ("Half-life of 168h", trace, fair),
        ("Run-time limits", trace._replace(rows=limits), plain),
    ):
        result = measure(replay(given, scenario), capacity)
        whole = result.total
        waits = (
            *(statistics.fmean(whole.waits), whole.wait("p95"), whole.wait("worst")),
            max(statistics.fmean(each.waits) for each in result.quotas.values() if each.waits),
        )
        lost = whole.lost_hours[GPU] / whole.resource_hours[GPU]
        minutes = (f"{wait / 60:,.1f} min" for wait in waits)
        rows.append((title, *minutes, f"{whole.evictions:,}", f"{lost:.1%}"))
        progress(" | ".join(rows[-1]))
    return Table(f"{len(trace.rows):,} pods", _HEADER, rows)


if __name__ == "__main__":
    print(compare(*sys.argv[1:]))
