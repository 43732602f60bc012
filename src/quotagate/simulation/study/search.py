"""The least capacity at which waits meet a target."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from quotagate.common.durations import format_duration, parse_duration
from quotagate.common.errors import InputError, quoted
from quotagate.common.processes import Progress
from quotagate.engine.model.amounts import Amount, Amounts
from quotagate.engine.model.fractions import common_step
from quotagate.simulation.study.measures import STATISTICS, rank
from quotagate.simulation.study.replay import Replay, Scenario
from quotagate.simulation.trace.demand import peak
from quotagate.simulation.trace.rows import Trace

# The trace's peak is this many steps.
STEPS = 200
MOST_TIMES_PEAK = 16

_USUAL_TRIALS = 10


class WaitTarget(NamedTuple):
    statistic: str
    seconds: float

    @classmethod
    def parse(cls, text: str) -> "WaitTarget":
        statistic, _, duration = text.rpartition("=")
        if statistic and statistic not in STATISTICS:
            raise InputError(f"{quoted(statistic)} is not one of {', '.join(STATISTICS)}")
        return cls(statistic or "p95", parse_duration(duration))

    def __str__(self) -> str:
        return f"{self.statistic} wait of at most {format_duration(self.seconds)}"


class Least(NamedTuple):
    capacity: Amounts
    # As a part of the trace's peak.
    of_peak: float


class Unmet(NamedTuple):
    """No capacity will do."""

    # At the largest that was tried.
    cause: str


def least_capacity(
    trace: Trace,
    scenario_at: Callable[[Amounts], Scenario],
    base: Amounts,
    varied: Collection[str],
    target: WaitTarget,
    progress: Progress,
) -> Least | Unmet:
    """By bisection, with the varied resources in the proportion of their peaks.

    What it returns met the target in a replay, and one step less did not.
    """
    peaks = peak(trace.rows, varied)
    # No pod could use a finer part.
    grains = {r: common_step({row.requests.get(r, 0) for row in trace.rows}) or 1 for r in peaks}
    verdicts: dict[tuple[Amount, ...], Unmet | None] = {}

    def capacity_at(steps: int) -> Amounts:
        return {
            **base,
            **{r: n * steps // (STEPS * grains[r]) * grains[r] for r, n in peaks.items()},
        }

    def show(done: float) -> None:
        progress(min((len(verdicts) + done) / _USUAL_TRIALS, 0.99))

    def unmet_at(steps: int) -> Unmet | None:
        capacity = capacity_at(steps)
        key = tuple(capacity.values())
        if key not in verdicts:
            verdicts[key] = _unmet(Replay(trace, scenario_at(capacity)), target, show)
        return verdicts[key]

    too_few, enough = 0, STEPS
    while unmet := unmet_at(enough):
        if enough >= STEPS * MOST_TIMES_PEAK:
            return unmet
        too_few, enough = enough, enough * 2
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (middle, enough) if unmet_at(middle) else (too_few, middle)
    found = capacity_at(enough)
    return Least(found, max((found[r] / n for r, n in peaks.items() if n), default=0))


def _unmet(replay: Replay, target: WaitTarget, progress: Progress) -> Unmet | None:
    """Gives up as soon as too many pods are late. A pod that never starts fails any target."""
    pods = len(replay.trace.rows)
    may_be_late = pods - rank(STATISTICS[target.statistic], pods)
    for done in replay.run():
        progress(done)
        if sum(wait > target.seconds for wait in replay.waits()) > may_be_late:
            return _cause(replay)
    return _cause(replay) if replay.waiting else None


def _cause(replay: Replay) -> Unmet:
    for row, why in replay.why_stuck():
        return Unmet(f"{row.name}, on line {row.line}, still waits: {why}")
    waits = replay.waits()
    row = replay.trace.rows[waits.index(longest := max(waits))]
    wait = format_duration(longest, rounded=True)
    return Unmet(f"{row.name}, on line {row.line}, still waits for {wait} in quota {row.quota}")
