"""What a trace asks for if nobody waits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from quotagate.engine.model.amounts import Amount, Amounts
from quotagate.simulation.study.measures import means
from quotagate.simulation.trace.rows import Row, Trace


def peak(rows: Sequence[Row], resources: Iterable[str]) -> Amounts:
    return {resource: _peak(rows, resource) for resource in resources}


def _peak(rows: Sequence[Row], resource: str) -> Amount:
    changes: dict[float, Amount] = defaultdict(int)
    for row in rows:
        amount = row.requests.get(resource, 0)
        changes[row.submit] += amount
        changes[row.submit + row.duration] -= amount
    return max(accumulate(changes[time] for time in sorted(changes)), default=0)


def mean(rows: Sequence[Row], resource: str, seconds: float) -> float:
    return sum(row.requests.get(resource, 0) * row.duration for row in rows) / seconds


def over_time(trace: Trace, resource: str) -> list[float]:
    spells = ((r.submit, r.submit + r.duration, r.requests.get(resource, 0)) for r in trace.rows)
    return means(trace.span, spells)
