"""One trace on nodes with default settings: as it is, and with each team's part of it turned.

    python -m benchmarks.turned_traces TRACE.csv QUOTAS.yaml NODES.yaml [TURNS]

A replay on nodes is chaotic, so a rule is judged by its mean over the turns. In turn N, each team's
jobs come later by some whole days, drawn with the seed N. Those past the end come at the start.
"""

import random
import sys
from statistics import fmean
from typing import NamedTuple

from benchmarks.engine import GPU
from benchmarks.report import Table, progress
from quotagate.cli.inputs.files import state_of_files
from quotagate.settings.model import Values
from quotagate.simulation.study.fixed import fixed_at_min
from quotagate.simulation.study.hardware import Hardware
from quotagate.simulation.study.measures import Result, measure
from quotagate.simulation.study.replay import Replay, Scenario, replay
from quotagate.simulation.trace.columns import Vocabulary
from quotagate.simulation.trace.reading import read_trace
from quotagate.simulation.trace.rows import Trace

DAY = 86_400
_HEADER = (
    "Turn",
    "GPU-hours lost",
    "Mean delay, min",
    "Mean wait within min, s",
    "Teams worse off",
)


class Figures(NamedTuple):
    lost: float
    delay: float
    wait_within_min: float
    # Than under their fixed quota, by over 10% and 5 minutes.
    worse_off: float

    def row(self, title: str) -> tuple[str, ...]:
        waits = f"{self.delay / 60:.1f}", f"{self.wait_within_min:.1f}"
        return title, f"{self.lost:.2%}", *waits, f"{self.worse_off:g}"


def turned(trace: Trace, seed: int) -> Trace:
    rng, first = random.Random(seed), trace.rows[0].submit
    days = int((trace.rows[-1].submit - first) // DAY) + 1
    shifts = {team: DAY * rng.randrange(days) for team in sorted({r.quota for r in trace.rows})}
    rows = (
        row._replace(submit=first + (row.submit - first + shifts[row.quota]) % (days * DAY))
        for row in trace.rows
    )
    return trace._replace(rows=sorted(rows, key=lambda row: row.submit))


def wait_within_min(played: Replay) -> float:
    """Of the pods that came while their team asked for no more than its min, until that changed."""
    rows, quotas = played.trace.rows, played.engine.quotas
    events = [(s.end, 0, s.row) for s in played.stints if not s.evicted]
    events += [(row.submit, 1, index) for index, row in enumerate(rows)]
    starts = {stint.row: stint.start for stint in reversed(played.stints)}
    asked, waits = dict.fromkeys(quotas, 0), []
    covered: dict[str, list[int]] = {name: [] for name in quotas}
    for time, arrives, index in sorted(events):
        team = rows[index].quota
        asked[team] += rows[index].requests.get(GPU, 0) * (1 if arrives else -1)
        if arrives and asked[team] <= quotas[team].min[GPU]:
            covered[team].append(index)
        elif arrives:
            ended = (each for each in covered[team] if rows[each].submit < time)
            waits += (min(starts.get(each, time), time) - rows[each].submit for each in ended)
            covered[team] = []
    waits += (starts[each] - rows[each].submit for rest in covered.values() for each in rest)
    return fmean(waits)


def figures_of(trace: Trace, scenario: Scenario, fixed: Result | None = None) -> Figures:
    played = replay(trace, scenario)
    result = measure(played, scenario.policy.capacity)
    delays = [
        (result.quotas[team].mean_delay, each.mean_delay)
        for team, each in (fixed.quotas.items() if fixed else ())
    ]
    return Figures(
        result.total.lost_hours[GPU] / result.total.resource_hours[GPU],
        result.total.mean_delay,
        wait_within_min(played),
        sum(elastic > max(1.1 * own, own + 300) for elastic, own in delays),
    )


def load(trace_file: str, quota_file: str, node_file: str) -> tuple[Trace, Scenario]:
    state, _ = state_of_files([quota_file, node_file], Values())
    trace, nodes = read_trace(trace_file, Vocabulary(), progress), state.engine.nodes
    capacity = {r: sum(node.allocatable[r] for node in nodes) for r in trace.resources}
    specs = [quota.spec for quota in state.quotas.index]
    return trace, Scenario(specs, state.policy._replace(capacity=capacity), Hardware(nodes))


def compare(trace_file: str, quota_file: str, node_file: str, turns: str = "4") -> Table:
    trace, scenario = load(trace_file, quota_file, node_file)
    found = []
    for each in (trace, *(turned(trace, seed) for seed in range(1, int(turns) + 1))):
        fixed = measure(replay(each, fixed_at_min(scenario)), scenario.policy.capacity)
        found.append(figures_of(each, scenario, fixed))
        progress(" | ".join(found[-1].row(str(len(found) - 1))))
    rows = [each.row(str(turn or "As it is")) for turn, each in enumerate(found)]
    if found[1:]:
        rows.append(Figures(*map(fmean, zip(*found[1:], strict=True))).row("Mean of the turns"))
    return Table(f"{len(trace.rows):,} pods on {len(scenario.hardware.nodes)} nodes", _HEADER, rows)


if __name__ == "__main__":
    print(compare(*sys.argv[1:]))
