"""What a replay comes to."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from quotagate.common.units import in_units
from quotagate.engine.model.amounts import Amount, Amounts
from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import QuotaSpec
from quotagate.policies.families import ancestry
from quotagate.simulation.study.replay import Replay, Stint
from quotagate.simulation.trace.rows import Trace

# The part of the pods that wait no longer than the figure.
STATISTICS = {"median": 50, "p95": 95, "worst": 100}
SLOTS = 240

# Of cores, bytes or devices, by resource.
Hours = Mapping[str, float]
Span = tuple[float, float]


class Measures(NamedTuple):
    """For all pods, or for those of one quota."""

    # Each pod's, in order.
    waits: Sequence[float]
    # Those that did not start at once.
    waited: int
    evictions: int
    # The evictions that were moves.
    moves: int
    # Those that were ended at their run-time limit.
    timed_out: int
    # Of the runs that finished, and of those that any eviction, or a reclaim, cut short.
    resource_hours: Hours
    lost_hours: Hours
    lost_to_reclaim_hours: Hours
    # How much later than with no quota a pod ends, by waiting and by starting over.
    mean_delay: float

    @property
    def never_finished(self) -> int:
        return len(self.waits) - bisect_left(self.waits, math.inf)

    @property
    def waited_ever(self) -> int:
        """Before they first started, or after an eviction."""
        return len(self.waits) - bisect_right(self.waits, 0)

    @property
    def finite_waits(self) -> Sequence[float]:
        return self.waits[: len(self.waits) - self.never_finished]

    @property
    def mean_wait(self) -> float:
        """Of the pods that finish, as `longest_wait` and `mean_delay` are."""
        return math.fsum(waits := self.finite_waits) / (len(waits) or 1)

    @property
    def longest_wait(self) -> float:
        return max(self.finite_waits[-1:], default=0)

    def wait(self, statistic: str) -> float:
        return self.percentile(STATISTICS[statistic])

    def percentile(self, percent: int) -> float:
        return self.waits[rank(percent, len(self.waits)) - 1]


class Result(NamedTuple):
    total: Measures
    quotas: Mapping[str, Measures]
    # Each with all the pods below it.
    parents: Mapping[str, Measures]
    # The part of the capacity that did work which was kept, over the trace's span.
    utilisation: Mapping[str, float]
    # From the first submission until the queue has drained.
    span: Span
    # Means for each of SLOTS equal parts of that span. Evictions are a running total.
    used: Mapping[str, Sequence[float]]
    waiting: Sequence[float]
    evictions: Sequence[float]
    # In the trace's order. Infinite for a pod that never finishes.
    waits: Sequence[float]
    # From the first submission. None if no pod ends.
    last_end: float | None
    # Of each flavor that grows, until the queue has drained.
    node_hours: Mapping[str, float]


def rank(percent: int, pods: int) -> int:
    """How many of so many pods wait no longer than that percentile."""
    return -(-pods * percent // 100)


def measure(replay: Replay, capacity: Amounts, tree: Sequence[QuotaSpec] = ()) -> Result:
    trace, waits, stints = replay.trace, replay.waits(), replay.stints
    rows, asked_for = trace.rows, trace.span
    span = asked_for[0], max([asked_for[1], *(stint.end for stint in stints)])
    members: dict[str, list[int]] = defaultdict(list)
    by_quota: dict[str, list[Stint]] = defaultdict(list)
    for index, row in enumerate(rows):
        members[row.quota].append(index)
    for stint in stints:
        by_quota[rows[stint.row].quota].append(stint)

    def of(*names: str) -> Measures:
        theirs = [waits[index] for name in names for index in members[name]]
        return _measures(trace, theirs, [s for name in names for s in by_quota[name]])

    queued = [(s.asked, s.start, 1) for s in stints if s.asked < s.start]
    queued += [(since, span[1], 1) for since in replay.waiting.values()]
    kept = [stint for stint in stints if not stint.evicted]
    useful = {r: sum(_held(trace, asked_for, kept, r)) / SLOTS for r in trace.resources}
    return Result(
        total=of(*members),
        quotas={name: of(name) for name in sorted(members)},
        parents={name: of(*below) for name, below in sorted(_below(tree, members).items())},
        utilisation={r: mean / capacity[r] if capacity[r] else 0 for r, mean in useful.items()},
        span=span,
        used={resource: _held(trace, span, stints, resource) for resource in trace.resources},
        waiting=means(span, queued),
        evictions=means(span, ((s.end, span[1], 1) for s in stints if s.evicted)),
        waits=waits,
        last_end=max((stint.end - span[0] for stint in kept), default=None),
        node_hours=replay.autoscaler.node_hours(span[1]) if replay.autoscaler else {},
    )


def comparable_mean_waits(results: Sequence[Result]) -> list[float]:
    """For each result, that of the pods which finish in all of them."""
    by_pod = zip(*(result.waits for result in results), strict=True)
    finishing = [waits for waits in by_pod if math.inf not in waits]
    return [
        math.fsum(waits[index] for waits in finishing) / (len(finishing) or 1)
        for index in range(len(results))
    ]


def _below(tree: Sequence[QuotaSpec], with_pods: Iterable[str]) -> dict[str, list[str]]:
    """For each parent, the quotas with pods in its subtree."""
    specs = {spec.name: spec for spec in tree}
    below = defaultdict(list)
    for name in with_pods:
        for spec in ancestry(name, specs.get):
            if spec.is_parent:
                below[spec.name].append(name)
    return below


def _measures(trace: Trace, waits: list[float], stints: list[Stint]) -> Measures:
    rows = trace.rows
    kept = [stint for stint in stints if not stint.evicted]
    lost = [stint for stint in stints if stint.evicted]
    prompt = {stint.row for stint in stints if stint.start == rows[stint.row].submit}
    delay = math.fsum(stint.start - rows[stint.row].submit for stint in kept)
    return Measures(
        waits=sorted(waits),
        waited=len(waits) - len(prompt),
        evictions=len(lost),
        moves=sum(stint.cause is Cause.MOVED for stint in lost),
        timed_out=sum(stint.end < stint.start + rows[stint.row].duration for stint in kept),
        resource_hours=_hours(trace, kept),
        lost_hours=_hours(trace, lost),
        lost_to_reclaim_hours=_hours(trace, [s for s in lost if s.cause is Cause.RECLAIMED]),
        mean_delay=delay / (len(kept) or 1),
    )


def _hours(trace: Trace, stints: list[Stint]) -> Hours:
    runs = [(trace.rows[stint.row].requests, stint.end - stint.start) for stint in stints]
    return {
        r: in_units(r, math.fsum(asked.get(r, 0) * seconds for asked, seconds in runs)) / 3600
        for r in trace.resources
    }


def _held(trace: Trace, span: Span, stints: list[Stint], resource: str) -> list[float]:
    rows = trace.rows
    return means(span, ((s.start, s.end, rows[s.row].requests.get(resource, 0)) for s in stints))


def means(span: Span, spells: Iterable[tuple[float, float, Amount]]) -> list[float]:
    """The mean in each slot of the span, of amounts that are each held from a start to an end."""
    first, last = span
    slots_a_second = SLOTS / (last - first)
    # What each slot starts with more than the one before.
    steps = [0.0] * (SLOTS + 2)
    for start, end, amount in spells:
        for time, change in ((start, amount), (end, -amount)):
            if change and time < last:
                position = (time - first) * slots_a_second
                slot = int(position)
                later = change * (position - slot)
                steps[slot] += change - later
                steps[slot + 1] += later
    return [max(level, 0) for level in accumulate(steps[:SLOTS])]
