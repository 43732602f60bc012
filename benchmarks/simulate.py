"""How the time of a replay grows with the trace.

    python benchmarks/simulate.py TRACE.csv QUOTAS.yaml

Replays the trace at its peak capacity, and then ten times the rows in two ways: ten copies one
after the other, and ten copies at once with ten times the quotas and capacity. Times are CPU time.
"""

import gc
import sys
import time

from quotagate.cli.inputs.files import state_of_files
from quotagate.settings.model import Values
from quotagate.simulation.study.measures import measure
from quotagate.simulation.study.replay import Scenario, replay
from quotagate.simulation.trace.demand import peak
from quotagate.simulation.trace.reading import Vocabulary, read_trace

TIMES = 10


def longer(trace, quotas):
    first, last = trace.span
    shifts = [copy * (last - first) for copy in range(TIMES)]
    rows = [row._replace(submit=row.submit + shift) for shift in shifts for row in trace.rows]
    return trace._replace(rows=rows), quotas


def wider(trace, quotas):
    rows = [row._replace(quota=f"{row.quota}-{n}") for row in trace.rows for n in range(TIMES)]
    copies = [
        spec._replace(name=f"{spec.name}-{n}", parent=spec.parent and f"{spec.parent}-{n}")
        for spec in quotas
        for n in range(TIMES)
    ]
    return trace._replace(rows=rows), copies


def timed(trace, quotas, policy):
    capacity = peak(trace.rows, trace.resources)
    # As the command does.
    gc.freeze()
    started = time.process_time()
    played = replay(trace, Scenario(quotas, policy._replace(capacity=capacity)))
    total = measure(played, capacity).total
    return time.process_time() - started, total


def main(trace_file, quota_file):
    state, _ = state_of_files([quota_file], Values())
    given = (
        read_trace(trace_file, Vocabulary(), print),
        [quota.spec for quota in state.quotas.index],
    )
    base = None
    for name, scale in (("as given", lambda *same: same), ("longer", longer), ("wider", wider)):
        seconds, total = timed(*scale(*given), state.policy)
        base = base or seconds
        print(
            f"{name:9}{len(total.waits):9,} rows {seconds:6.1f} s {seconds / base:5.1f}x "
            f"{total.waited:,} waited {total.evictions:,} evictions",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
